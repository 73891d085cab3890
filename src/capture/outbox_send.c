#include "base/log.h"
#include "base/text.h"
#include "capture/excerpt.h"
#include "capture/outbox_state.h"
#include "formats/json.h"
#include "model/batch_format.h"

#define TIMEOUT_NS (30 * SECOND_NS)
#define REPLY_MAX_BYTES 65536

/* A refused token may be replaced meanwhile. A proxy's 413 would only come again. */
static bool may_pass(const struct delivery *delivery, const struct error *error)
{
	return error && (error->kind == ERROR_UNAVAILABLE || error->kind == ERROR_PERMISSION) &&
	       transfer_status(http_client_transfer(delivery->outbox->client)) != 413;
}

static struct error *post(struct delivery *delivery, const char *route, const char *process_id,
			  const struct buffer *body, struct buffer *reply)
{
	CLEANUP(buffer_release) struct buffer path = { 0 };
	buffer_string(&path, route);
	http_path_add(&path, "participant", delivery->capture_id ? delivery->participant_id : NULL);
	http_path_add(&path, "capture", delivery->capture_id);
	http_path_add(&path, "process", process_id);
	const char *const headers[] = { process_id ? NULL : "Content-Type: application/json", NULL };
	struct transfer_request request = { "POST",	buffer_text(&path), headers,	    body->bytes,
					    body->size, TIMEOUT_NS,	    REPLY_MAX_BYTES };
	return http_client_request(delivery->outbox->client, &request, reply);
}

static void give_up(struct delivery *delivery, const struct error *error)
{
	log_warning("cannot %s%s: %s", delivery->capture_id ? "add to the capture " : "save a flight recording",
		    delivery->capture_id ?: "", error->message);
	DOORBELL_HOLD(&delivery->outbox->bell);
	delivery->is_gone = true;
}

static struct error *make_offer(struct delivery *delivery)
{
	TRY(server_clock_measure(delivery->outbox->client, &delivery->clock));
	CLEANUP(buffer_release) struct buffer body = { 0 };
	CLEANUP(buffer_release) struct buffer reply = { 0 };
	json_append_line(&body, json_incref(delivery->offer));
	TRY(post(delivery, PARTICIPANT_OFFER_PATH, NULL, &body, &reply));
	json_auto_t *answer = json_loads(buffer_text(&reply), 0, NULL);
	const char *id = json_string_value(json_object_get(answer, "id"));
	if (!id)
		return error_new(ERROR_CORRUPT, "the reply to " PARTICIPANT_OFFER_PATH " names no capture");
	delivery->capture_id = text_copy(id);
	log_info("%s; its flight recorder goes to the capture %s",
		 json_string_value(json_object_get(delivery->offer, "title")), id);
	return NULL;
}

/* A process that the server has refused stays failed, whatever was queued before that was known. */
static void fill_in(struct delivery *delivery, json_t *report)
{
	json_object_set_new(report, "clock_offset_ns", json_integer(delivery->clock.offset_ns));
	json_object_set_new(report, "clock_uncertainty_ns", json_integer(delivery->clock.uncertainty_ns));
	DOORBELL_HOLD(&delivery->outbox->bell);
	size_t index;
	json_t *process;
	json_array_foreach(json_object_get(report, "processes"), index, process) {
		const json_t *reason =
			json_object_get(delivery->refusals, json_string_value(json_object_get(process, "id")));
		if (!reason)
			continue;
		json_object_set_new(process, "state", json_string("failed"));
		json_object_set_new(process, "reason", json_deep_copy(reason));
	}
}

static struct error *send_report(struct delivery *delivery, json_t *report)
{
	fill_in(delivery, report);
	CLEANUP(buffer_release) struct buffer body = { 0 };
	json_append_line(&body, json_incref(report));
	return post(delivery, PARTICIPANT_REPORT_PATH, NULL, &body, NULL);
}

static struct error *send_excerpt(struct delivery *delivery, const struct batch *piece, const struct parcel *parcel,
				  const struct recipient *to)
{
	struct excerpt_options options = { to->pid, parcel->window, delivery->clock.offset_ns + parcel->shift_ns,
					   to->takes_losses };
	CLEANUP(batch_freep) struct batch *excerpt = excerpt_of(piece, &options);
	if (!excerpt)
		return NULL;
	CLEANUP(buffer_release) struct buffer body = { 0 };
	TRY(batch_encode(excerpt, &body));
	TRY(post(delivery, PARTICIPANT_BATCHES_PATH, to->process_id, &body, NULL));
	delivery->outbox->sent_batches++;
	return NULL;
}

static void refuse(struct delivery *delivery, const struct recipient *recipient, const struct error *error)
{
	log_warning("process %d leaves the capture %s: %s", recipient->pid, delivery->capture_id, error->message);
	DOORBELL_HOLD(&delivery->outbox->bell);
	json_object_set_new(delivery->refusals, recipient->process_id, json_text(error->message));
}

static struct error *read_piece(const struct outbox *outbox, const struct parcel *parcel, struct batch **batch)
{
	if (parcel->piece)
		return batch_decode(parcel->piece->bytes.bytes, parcel->piece->bytes.size, batch);
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	TRY(spill_read(&outbox->spill, parcel->place, &bytes));
	return batch_decode(bytes.bytes, bytes.size, batch);
}

static struct error *send_piece(struct delivery *delivery, struct parcel *parcel)
{
	CLEANUP(batch_freep) struct batch *piece = NULL;
	for (; parcel->recipients.count; parcel->recipients.count--) {
		const struct recipient *recipient = &parcel->recipients.items[parcel->recipients.count - 1];
		if (delivery_is_refused(delivery, recipient->process_id)) {
			delivery->outbox->dropped_batches++;
			continue;
		}
		CLEANUP(error_freep) struct error *error = piece ? NULL : read_piece(delivery->outbox, parcel, &piece);
		error = error ?: send_excerpt(delivery, piece, parcel, recipient);
		if (may_pass(delivery, error) || (error && error->kind == ERROR_NOT_FOUND))
			return TAKE(error);
		delivery->outbox->dropped_batches += error != NULL;
		if (error)
			refuse(delivery, recipient, error);
	}
	return NULL;
}

struct error *outbox_send(struct delivery *delivery, struct parcel *parcel)
{
	CLEANUP(error_freep) struct error *error = delivery->capture_id ? NULL : make_offer(delivery);
	error = error ?: parcel->report ? send_report(delivery, parcel->report) : send_piece(delivery, parcel);
	if (!error || may_pass(delivery, error))
		return TAKE(error);
	if (!delivery->capture_id || error->kind == ERROR_NOT_FOUND)
		give_up(delivery, error);
	else
		log_warning("cannot report to the capture %s: %s", delivery->capture_id, error->message);
	return NULL;
}
