#include "capture/participant.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "capture/order_feed.h"
#include "capture/pauses.h"
#include "capture/take.h"
#include "formats/prometheus.h"

/* Beyond what the recorders may hold, since all of that can be asked for at once. */
#define OUTBOX_BYTES (64 << 20)
/* Enough for a node's ranks to die together; a job that crashes again and again is then saved this often. */
#define OFFER_BURST 16
#define OFFER_EVERY_NS (300 * SECOND_NS)

struct participant {
	char *node, *kind;
	struct collector *collector;
	struct order_feed *feed;
	struct take_context context;
	struct roster roster;
	struct recorder recorder;
	struct pauses pauses;
	struct steering steering;
	VEC(struct take *) takes; /* oldest first */
	int64_t offers_paid_ns;	  /* when the offers so far will have been made up for */

	/* For other threads. */
	_Atomic int64_t recorder_bytes;
	_Atomic uint64_t crowded_pieces, oversized_pieces, offers, skipped_offers, paused_count;
};

static const struct capture_order *find_order(const struct orders *orders, const char *id)
{
	vec_each(order, &orders->captures)
		if (!strcmp(order->id, id))
			return order;
	return NULL;
}

static bool has_take(const struct participant *participant, const char *id)
{
	vec_each(take, &participant->takes)
		if (take_id(*take) && !strcmp(take_id(*take), id))
			return true;
	return false;
}

/* A finished take stays while it is in the orders, so that it is not done again. `orders` is NULL if unchanged. */
static void follow_takes(struct participant *participant, const struct orders *orders)
{
	size_t kept = 0;
	vec_each(take, &participant->takes) {
		const char *id = take_id(*take);
		const struct capture_order *order = id && orders ? find_order(orders, id) : NULL;
		if (order)
			take_follow(*take, order);
		if (id ? orders && !order : take_is_finished(*take))
			take_free(*take);
		else
			participant->takes.items[kept++] = *take;
	}
	participant->takes.count = kept;
}

static void follow_orders(struct participant *participant)
{
	CLEANUP(orders_freep) struct orders *orders = order_feed_take(participant->feed);
	follow_takes(participant, orders);
	if (!orders)
		return;
	vec_each(order, &orders->captures)
		if (!has_take(participant, order->id))
			vec_push(&participant->takes, take_new(&participant->context, order));
	pauses_follow(&participant->pauses, orders);
}

static bool may_offer(struct participant *participant)
{
	int64_t now_ns = clock_monotonic_ns(), paid_ns = MAX(participant->offers_paid_ns, now_ns) + OFFER_EVERY_NS;
	if (paid_ns - now_ns > OFFER_BURST * OFFER_EVERY_NS)
		return false;
	participant->offers_paid_ns = paid_ns;
	return true;
}

static void mourn(struct participant *participant, struct member *member)
{
	member->was_mourned = true;
	if (may_offer(participant)) {
		participant->offers++;
		vec_push(&participant->takes, take_new_offer(&participant->context, member));
		return;
	}
	participant->skipped_offers++;
	CLEANUP(freep) char *how = member_describe_end(member);
	log_warning("%s (pid %d) %s, and its flight recorder is not saved, because too many have been lately; "
		    "'kernlight capture --last' can still fetch it",
		    member_label(member, "process"), member->pid, how);
}

static void tend_recorders(struct participant *participant)
{
	if (!participant->recorder.options.duration_ns)
		return;
	participant->steering.keeps_spans = true;
	vec_each(member, &participant->roster.members) {
		participant->steering.is_frequent |= (*member)->has_library;
		if ((*member)->has_gpu && !(*member)->was_mourned && member_has_died(*member))
			mourn(participant, *member);
	}
}

static void tick(void *context)
{
	struct participant *participant = context;
	struct steering *steering = &participant->steering;
	follow_orders(participant);
	bool needs_all = false;
	vec_each(take, &participant->takes)
		needs_all |= take_needs_all(*take);
	roster_refresh(&participant->roster, needs_all);
	map_release(&steering->processes);
	steering->cuts.count = 0;
	steering->is_frequent = false;
	tend_recorders(participant);
	vec_each(take, &participant->takes)
		take_tend(*take, steering);
	steering->has_captures = participant->takes.count;
	participant->paused_count = pauses_steer(&participant->pauses, &participant->roster, steering);
	order_feed_confirm(participant->feed, participant->paused_count);
}

static bool is_apart(void *context, pid_t pid)
{
	const struct participant *participant = context;
	const struct member *member = roster_find(&participant->roster, pid);
	return member && (member->uses || (member->has_library && participant->recorder.options.duration_ns));
}

static void share_slice(struct participant *participant, const struct slice *slice)
{
	struct recorder *recorder = &participant->recorder;
	/* A reader stops as soon as its last process has ended, which may have been by dying. */
	if (slice->is_last) {
		roster_settle(&participant->roster);
		tend_recorders(participant);
	}
	if (!recorder->options.duration_ns && !participant->takes.count)
		return;
	CLEANUP(vec_release) piece_list pieces = { 0 };
	participant->oversized_pieces += pieces_split(
		slice, &(struct splitting){ is_apart, participant, recorder->options.duration_ns }, &pieces);
	vec_each(take, &participant->takes)
		take_see(*take, slice, &pieces);
	recorder_add(recorder, &pieces, slice->batch->end_ns);
	participant->recorder_bytes = recorder->size_bytes;
	participant->crowded_pieces = recorder->crowded_pieces;
	vec_each(piece, &pieces)
		piece_unref(*piece);
}

static void see_slice(void *context, const struct slice *slice)
{
	struct participant *participant = context;
	share_slice(participant, slice);
	if (!slice->step_ns)
		return;
	roster_step(&participant->roster, slice->step_ns);
	recorder_step(&participant->recorder, slice->step_ns);
	vec_each(take, &participant->takes)
		take_step(*take, slice->step_ns);
	vec_each(cut_ns, &participant->steering.cuts)
		*cut_ns += slice->step_ns;
}

struct error *participant_new(const struct participant_options *options, struct collector *collector,
			      struct participant **result)
{
	CLEANUP(participant_freep) struct participant *participant = NEW(struct participant);
	participant->node = text_copy(options->node);
	participant->kind = text_copy(options->kind);
	participant->roster = (struct roster){ collector, options->recorder.duration_ns };
	participant->recorder.options = options->recorder;
	participant->steering.keeps_spans = options->recorder.duration_ns;
	participant->context = (struct take_context){ participant->node, participant->kind, &participant->roster,
						      &participant->recorder };
	uint64_t number;
	random_fill(&number, sizeof(number));
	CLEANUP(freep) char *id = text_format("%016" PRIx64, number);
	struct outbox_options outbox = { &options->client, id, options->folder,
					 OUTBOX_BYTES +
						 (options->recorder.duration_ns ? options->recorder.node_bytes : 0) };
	TRY(outbox_new(&outbox, &participant->context.outbox));
	TRY(order_feed_new(&options->client, id, collector, &participant->feed));
	participant->collector = collector;
	collector_watch_slices(collector,
			       (struct slice_watcher){ tick, see_slice, participant, &participant->steering });
	*result = TAKE(participant);
	return NULL;
}

void participant_free(struct participant *participant)
{
	if (!participant)
		return;
	if (participant->collector)
		collector_watch_slices(participant->collector, (struct slice_watcher){ 0 });
	order_feed_free(participant->feed);
	vec_each(take, &participant->takes)
		take_free(*take);
	vec_release(&participant->takes);
	outbox_free(participant->context.outbox);
	pauses_release(&participant->pauses);
	recorder_release(&participant->recorder);
	roster_release(&participant->roster);
	map_release(&participant->steering.processes);
	vec_release(&participant->steering.cuts);
	free(participant->node);
	free(participant->kind);
	free(participant);
}

void participant_write_metrics(struct participant *participant, struct buffer *out)
{
	const struct {
		const char *name, *help;
		double value;
	} metrics[] = {
		{ "kernlight_agent_capture_connected", "1 while it hears the server's orders.",
		  order_feed_is_connected(participant->feed) },
		{ "kernlight_agent_paused_processes", "GPU processes that the server's orders have paused.",
		  (double)participant->paused_count },
		{ "kernlight_agent_flight_recorder_bytes", "What the flight recorders hold.",
		  (double)participant->recorder_bytes },
		{ "kernlight_agent_flight_recorder_batches_dropped_total",
		  "Batches that they let go of early, for their size.",
		  (double)(participant->crowded_pieces + participant->oversized_pieces) },
		{ "kernlight_agent_flight_recorder_saves_total",
		  "Recorders of dead processes that were offered to the server.", (double)participant->offers },
		{ "kernlight_agent_flight_recorder_saves_skipped_total",
		  "Those that were not, because there had been too many.", (double)participant->skipped_offers },
	};
	for (size_t i = 0; i < COUNT_OF(metrics); i++)
		prometheus_plain(out, metrics[i].name, metrics[i].help, metrics[i].value);
	outbox_write_metrics(participant->context.outbox, out);
}
