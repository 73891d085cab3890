#include "capture/outbox_state.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "formats/prometheus.h"
#include "net/backoff.h"

#define LAST_CHANCE_NS (5 * SECOND_NS)
/* The server keeps no capture open for longer after its end. */
#define KEEP_NS (600 * SECOND_NS)
/* A piece moves to disk when a request fails, or when it has waited this long. */
#define SPILL_AFTER_NS (10 * SECOND_NS)

static void parcel_free(struct outbox *outbox, struct parcel *parcel)
{
	outbox->dropped_batches += parcel->recipients.count;
	if (parcel->piece)
		outbox->memory_bytes -= (int64_t)parcel->piece->bytes.size;
	if (parcel->place.size)
		spill_forget(&outbox->spill, parcel->place);
	outbox->disk_bytes = outbox->spill.held_bytes;
	piece_unref(parcel->piece);
	json_decref(parcel->report);
	vec_release(&parcel->recipients);
	free(parcel);
}

static struct parcel *pop(struct delivery *delivery)
{
	DOORBELL_HOLD(&delivery->outbox->bell);
	struct parcel *parcel = delivery->first;
	if (parcel && !(delivery->first = parcel->next))
		delivery->last = NULL;
	return parcel;
}

static void delivery_free(struct delivery *delivery)
{
	if (delivery->first && !delivery->is_gone)
		log_warning("part of %s%s is lost: the server did not take it in time",
			    delivery->capture_id ? "the capture " : "a flight recording", delivery->capture_id ?: "");
	for (struct parcel *parcel; (parcel = pop(delivery));)
		parcel_free(delivery->outbox, parcel);
	json_decref(delivery->offer);
	json_decref(delivery->refusals);
	free(delivery->participant_id);
	free(delivery->capture_id);
	free(delivery);
}

/* Takes one that is over out of the list. */
static struct delivery *take_spent(struct outbox *outbox)
{
	DOORBELL_HOLD(&outbox->bell);
	for (struct delivery **link = &outbox->deliveries, *each; (each = *link); link = &each->next) {
		if (each->closed_ns && (!each->first || each->is_gone || outbox->is_cancelled ||
					clock_monotonic_ns() - each->closed_ns > KEEP_NS)) {
			*link = each->next;
			return each;
		}
	}
	return NULL;
}

/* Whichever has waited longest for its turn; NULL if none has anything to send. Under the lock. */
static struct delivery *next_in_turn(struct outbox *outbox)
{
	struct delivery *chosen = NULL;
	for (struct delivery *each = outbox->deliveries; each; each = each->next)
		if (each->first && !each->is_gone && (!chosen || each->sent_ns < chosen->sent_ns))
			chosen = each;
	return chosen;
}

typedef VEC(struct parcel *) parcel_list;

static void list_in_memory(struct outbox *outbox, int64_t queued_before_ns, parcel_list *parcels)
{
	DOORBELL_HOLD(&outbox->bell);
	for (struct delivery *each = outbox->deliveries; each; each = each->next)
		for (struct parcel *parcel = each->first; parcel && parcel->queued_ns < queued_before_ns;
		     parcel = parcel->next)
			if (parcel->piece)
				vec_push(parcels, parcel);
}

static void move_to_disk(struct outbox *outbox, int64_t queued_before_ns)
{
	CLEANUP(vec_release) parcel_list parcels = { 0 };
	if (outbox->spill.folder)
		list_in_memory(outbox, queued_before_ns, &parcels);
	vec_each(each, &parcels) {
		struct parcel *parcel = *each;
		CLEANUP(error_freep)
		struct error *error = spill_write(&outbox->spill, &parcel->piece->bytes, &parcel->place);
		if (error && !outbox->has_warned_of_disk)
			log_warning("%s (captures wait in memory)", error->message);
		outbox->has_warned_of_disk = error;
		if (error)
			return;
		outbox->memory_bytes -= (int64_t)parcel->place.size;
		outbox->disk_bytes = outbox->spill.held_bytes;
		piece_unref(TAKE(parcel->piece));
	}
}

/* False when the thread is to end. It may return with no delivery, so that those that are over get freed. */
static bool wait_for_turn(struct outbox *outbox, int64_t earliest_ns, struct delivery **delivery,
			  struct parcel **parcel)
{
	DOORBELL_HOLD(&outbox->bell);
	bool was_closing = outbox->is_closing;
	while (!outbox->is_cancelled && outbox->is_closing == was_closing && doorbell_wait(&outbox->bell, earliest_ns))
		continue;
	if (!next_in_turn(outbox) && !outbox->is_closing)
		doorbell_wait(&outbox->bell, clock_monotonic_ns() + KEEP_NS);
	*delivery = next_in_turn(outbox);
	*parcel = *delivery ? (*delivery)->first : NULL;
	return !outbox->is_cancelled && (*delivery || !outbox->is_closing);
}

static void free_spent(struct outbox *outbox)
{
	for (struct delivery *spent; (spent = take_spent(outbox));)
		delivery_free(spent);
}

static void *run(void *context)
{
	struct outbox *outbox = context;
	struct backoff backoff = { 250 * MILLISECOND_NS, PARTICIPANT_LONGEST_RETRY_NS / 2 };
	struct delivery *delivery;
	struct parcel *parcel;
	for (int64_t earliest_ns = 0; wait_for_turn(outbox, earliest_ns, &delivery, &parcel); free_spent(outbox)) {
		if (!delivery)
			continue;
		CLEANUP(error_freep) struct error *error = outbox_send(delivery, parcel);
		delivery->sent_ns = clock_monotonic_ns();
		if (error)
			(backoff.delay_ns ? log_debug : log_warning)("a capture has to wait: %s", error->message);
		else
			parcel_free(outbox, pop(delivery));
		backoff.delay_ns = error ? backoff.delay_ns : 0;
		earliest_ns = error ? delivery->sent_ns + backoff_next_ns(&backoff, 0) : 0;
		move_to_disk(outbox, delivery->sent_ns - (error ? 0 : SPILL_AFTER_NS));
	}
	return NULL;
}

struct error *outbox_new(const struct outbox_options *options, struct outbox **result)
{
	CLEANUP(outbox_freep) struct outbox *outbox = NEW(struct outbox);
	outbox->participant_id = text_copy(options->participant_id);
	outbox->max_memory_bytes = options->memory_bytes;
	outbox->bell = DOORBELL_INITIALIZER;
	spill_init(&outbox->spill, options->folder);
	TRY(http_client_new(options->client, &outbox->client));
	http_client_avoid_http2(outbox->client);
	TRY(thread_start("captures", run, outbox, &outbox->thread));
	outbox->has_thread = true;
	*result = TAKE(outbox);
	return NULL;
}

static void raise_flag(struct outbox *outbox, bool *flag)
{
	DOORBELL_HOLD(&outbox->bell);
	*flag = true;
	doorbell_ring(&outbox->bell);
}

static void stop(struct outbox *outbox)
{
	raise_flag(outbox, &outbox->is_closing);
	int64_t deadline_ns = clock_monotonic_ns() + LAST_CHANCE_NS;
	struct timespec deadline = { deadline_ns / SECOND_NS, deadline_ns % SECOND_NS };
	bool has_ended = !pthread_clockjoin_np(outbox->thread, NULL, CLOCK_MONOTONIC, &deadline);
	raise_flag(outbox, &outbox->is_cancelled);
	http_client_cancel(outbox->client);
	if (!has_ended)
		pthread_join(outbox->thread, NULL);
	free_spent(outbox);
}

void outbox_free(struct outbox *outbox)
{
	if (!outbox)
		return;
	if (outbox->has_thread)
		stop(outbox);
	http_client_free(outbox->client);
	spill_release(&outbox->spill);
	free(outbox->participant_id);
	free(outbox);
}

void outbox_write_metrics(struct outbox *outbox, struct buffer *out)
{
	prometheus_plain(out, "kernlight_agent_capture_batches_sent_total", "Batches that captures have taken.",
			 (double)outbox->sent_batches);
	prometheus_plain(out, "kernlight_agent_capture_batches_dropped_total",
			 "Those that had no room to wait, or that the server did not take.",
			 (double)outbox->dropped_batches);
	prometheus_plain(out, "kernlight_agent_capture_memory_bytes", "What waits for captures in memory.",
			 (double)outbox->memory_bytes);
	prometheus_plain(out, "kernlight_agent_capture_disk_bytes", "What waits for captures on disk.",
			 (double)outbox->disk_bytes);
}

static struct delivery *add_delivery(struct outbox *outbox, struct delivery fields)
{
	struct delivery *delivery = memory_copy(&fields, sizeof(fields));
	delivery->outbox = outbox;
	delivery->refusals = json_object();
	DOORBELL_HOLD(&outbox->bell);
	delivery->next = outbox->deliveries;
	return outbox->deliveries = delivery;
}

struct delivery *outbox_open(struct outbox *outbox, const char *capture_id, struct server_clock clock)
{
	return add_delivery(outbox, (struct delivery){ .participant_id = text_copy(outbox->participant_id),
						       .capture_id = text_copy(capture_id),
						       .clock = clock });
}

/* Offers can share a capture, and each says `done` for itself, so each is a participant of its own. */
struct delivery *outbox_offer(struct outbox *outbox, json_t *offer)
{
	char *participant_id = text_format("%s.%" PRIu64, outbox->participant_id, ++outbox->offers);
	return add_delivery(outbox, (struct delivery){ .participant_id = participant_id, .offer = offer });
}

void delivery_close(struct delivery *delivery)
{
	DOORBELL_HOLD(&delivery->outbox->bell);
	delivery->closed_ns = clock_monotonic_ns();
	doorbell_ring(&delivery->outbox->bell);
}

static void add_parcel(struct delivery *delivery, struct parcel fields)
{
	struct parcel *parcel = memory_copy(&fields, sizeof(fields));
	parcel->queued_ns = clock_monotonic_ns();
	DOORBELL_HOLD(&delivery->outbox->bell);
	*(delivery->last ? &delivery->last->next : &delivery->first) = parcel;
	delivery->last = parcel;
	doorbell_ring(&delivery->outbox->bell);
}

void delivery_add_report(struct delivery *delivery, json_t *report)
{
	add_parcel(delivery, (struct parcel){ .report = report });
}

bool delivery_add_piece(struct delivery *delivery, struct piece *piece, struct window window, int64_t stepped_ns,
			const recipient_list *recipients)
{
	struct outbox *outbox = delivery->outbox;
	if (outbox->memory_bytes + (int64_t)piece->bytes.size > outbox->max_memory_bytes) {
		outbox->dropped_batches += recipients->count;
		return false;
	}
	outbox->memory_bytes += (int64_t)piece->bytes.size;
	struct parcel parcel = { .piece = piece_ref(piece),
				 .window = window_moved(window, -piece->stepped_ns),
				 .shift_ns = piece->stepped_ns - stepped_ns };
	vec_each(recipient, recipients)
		vec_push(&parcel.recipients, *recipient);
	add_parcel(delivery, parcel);
	return true;
}

bool delivery_is_refused(struct delivery *delivery, const char *process_id)
{
	DOORBELL_HOLD(&delivery->outbox->bell);
	return delivery->is_gone || (process_id && json_object_get(delivery->refusals, process_id));
}
