/* What participants send: reports, batches and offers. */
#include <errno.h>
#include <inttypes.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/text.h"
#include "model/batch_format.h"
#include "server/capture_report.h"
#include "server/capture_state.h"

#define MAX_PROCESSES 8192
/* They only serve to explain an empty capture, so a fleet's worth is not written down. */
#define MAX_BYSTANDERS 32
#define OFFER_OPEN_MS 10000
#define OFFER_SLACK_MS 2000
#define OFFER_LONGEST_MS 60000

static uint64_t key_of(const char *id)
{
	return XXH3_64bits(id, strlen(id));
}

static struct error *recount(struct captures *captures, struct capture_name name, struct tally *tally)
{
	json_auto_t *members = NULL, *bystanders = NULL;
	TRY(capture_records_list(captures->records, RECORD_BYSTANDERS, name, &bystanders));
	TRY(capture_records_list(captures->records, RECORD_MEMBERS, name, &members));
	tally->size_bytes = capture_parts_size(captures->context->data_dir, name.id);
	tally->bystanders = json_object_size(bystanders);
	json_each_member(at, members)
		tally->processes += json_object_size(json_object_get(json_object_iter_value(at), "processes"));
	return NULL;
}

struct error *capture_intake_find(struct captures *captures, struct capture_name name, struct intake **intake)
{
	if ((*intake = map_pointer(&captures->intakes, key_of(name.id))))
		return NULL;
	struct intake fresh = { .has_all_tallies = !captures->peers, .arrival_ns = clock_monotonic_ns() };
	/* Among peers, what came before this run is in the others' tallies. */
	if (!captures->peers)
		TRY(recount(captures, name, &fresh.own));
	*intake = map_put(&captures->intakes, key_of(name.id))->pointer = memory_copy(&fresh, sizeof(fresh));
	return NULL;
}

void capture_intakes_prune(struct captures *captures)
{
	struct map kept = { 0 };
	json_each_member(project, captures->posted) {
		json_each_member(at, json_object_iter_value(project)) {
			uint64_t key = key_of(json_object_iter_key(at));
			struct intake *intake = map_pointer(&captures->intakes, key);
			if (intake)
				map_put(&kept, key)->pointer = intake;
			map_remove(&captures->intakes, key);
		}
	}
	map_each(entry, &captures->intakes)
		free(entry->value.pointer);
	map_release(&captures->intakes);
	captures->intakes = kept;
}

static void note_arrival(struct intake *intake)
{
	intake->own.arrivals++;
	intake->arrival_ns = clock_monotonic_ns();
}

struct error *capture_find_taking(struct captures *captures, struct capture_name name, json_t **capture)
{
	TRY(capture_record_get(captures->records, RECORD_OPEN, name, capture));
	if (!*capture || field_flag(*capture, "sealed"))
		return error_new(ERROR_NOT_FOUND, "the capture '%.64s' is closed or unknown, and takes nothing more",
				 name.id);
	return NULL;
}

/* A participant's place in a capture that still takes data. */
struct seat {
	json_t *capture, *entry; /* the entry is empty for a newcomer */
	char *kind;
	const char *file; /* of the process in hand, in the entry */
};

static void seat_release(struct seat *seat)
{
	json_decref(seat->capture);
	json_decref(seat->entry);
	free(seat->kind);
}

static struct error *find_seat(struct captures *captures, struct capture_name name, const char *participant,
			       struct seat *seat)
{
	TRY(participant_check_id("participant", participant));
	TRY(capture_find_taking(captures, name, &seat->capture));
	seat->kind = text_format(RECORD_MEMBERS "%s", name.id);
	TRY(records_get(captures->records, (struct record_name){ seat->kind, name.project, participant },
			&seat->entry));
	seat->entry = seat->entry ?: json_object();
	return NULL;
}

static struct error *keep_bystander(struct captures *captures, struct capture_name name, struct intake *intake,
				    json_t *entry)
{
	if (intake->own.bystanders + intake->others.bystanders >= MAX_BYSTANDERS)
		return NULL;
	CLEANUP(freep) char *kind = text_format(RECORD_BYSTANDERS "%s", name.id);
	intake->own.bystanders++;
	return records_put(captures->records, (struct record_name){ kind, name.project, field_text(entry, "id") },
			   entry);
}

static struct error *write_limit(struct captures *captures, struct capture_name name, const char *message)
{
	json_auto_t *capture = NULL;
	CAPTURES_LOCK_PROJECT(captures, name.project);
	TRY(capture_find_taking(captures, name, &capture));
	field_set_text(capture, "limit", message);
	return capture_record_put(captures->records, RECORD_OPEN, name, capture);
}

/* So that the manifest says what is missing, whatever the participant makes of the refusal. */
static struct error *note_limit(struct captures *captures, struct capture_name name, const json_t *capture,
				struct error *limit)
{
	if (limit->kind == ERROR_LIMIT && !json_object_get(capture, "limit"))
		error_free(write_limit(captures, name, limit->message));
	return limit;
}

static int64_t process_count(const json_t *entry)
{
	return json_object_size(json_object_get(entry, "processes"));
}

struct error *captures_take_report(struct captures *captures, struct capture_name name, const char *participant,
				   const char *peer, const json_t *report)
{
	CLEANUP(seat_release) struct seat seat = { 0 };
	CAPTURES_LOCK(captures);
	TRY(find_seat(captures, name, participant, &seat));
	/* It may be an offer's, or another server may have told of it first. It needs a roll, and its room counted. */
	if (!json_object_get(json_object_get(captures->posted, name.project), name.id))
		TRY(captures_publish(captures));
	struct intake *intake;
	TRY(capture_intake_find(captures, name, &intake));
	int64_t known = process_count(seat.entry);
	struct error *error = capture_report_merge(seat.entry, participant, report);
	int64_t added = process_count(seat.entry) - known;
	if (!error && intake->own.processes + intake->others.processes + added > MAX_PROCESSES)
		error = error_new(ERROR_LIMIT, "the capture is at its limit of %d processes: narrow --where",
				  MAX_PROCESSES);
	if (error)
		return note_limit(captures, name, seat.capture, error);
	field_set_text(seat.entry, "address", peer);
	if (process_count(seat.entry)) {
		TRY(records_put(captures->records, (struct record_name){ seat.kind, name.project, participant },
				seat.entry));
		intake->own.processes += added;
		note_arrival(intake);
	} else {
		TRY(keep_bystander(captures, name, intake, seat.entry));
	}
	capture_board_note_report(captures->board, name.id, participant);
	return NULL;
}

static struct error *add_size(struct captures *captures, struct capture_name name, int64_t *size_bytes)
{
	struct intake *intake;
	TRY(capture_intake_find(captures, name, &intake));
	*size_bytes += intake->own.size_bytes + intake->others.size_bytes;
	return NULL;
}

/* With the lock held. Unasked captures share their room, since any participant can open as many as there may be. */
static struct error *find_room(struct captures *captures, struct capture_name name, const struct seat *seat,
			       struct part_append *part)
{
	int64_t size_bytes = part->size;
	TRY(add_size(captures, name, &size_bytes));
	bool is_unasked = field_is(seat->capture, "kind", "unasked");
	json_each_member(at, is_unasked ? json_object_get(captures->posted, name.project) : NULL) {
		struct capture_name other = { name.project, json_object_iter_key(at) };
		if (field_is(json_object_iter_value(at), "kind", "unasked") && strcmp(other.id, name.id))
			TRY(add_size(captures, other, &size_bytes));
	}
	part->has_room = size_bytes <= captures->options->max_bytes;
	return NULL;
}

/* With the lock held. Takes the error of the attempt to add the part. */
static struct error *count_part(struct captures *captures, struct capture_name name, const struct seat *seat,
				const struct part_append *part, struct error *error)
{
	if (!error && !part->is_known && !part->is_added)
		error = error_new(ERROR_LIMIT,
				  "the capture is at its limit of %" PRId64
				  " bytes%s: capture less, or raise the server's --capture-size",
				  captures->options->max_bytes,
				  field_is(seat->capture, "kind", "unasked") ? ", which open unasked ones share" : "");
	if (error)
		return note_limit(captures, name, seat->capture, error);
	struct intake *intake;
	TRY(capture_intake_find(captures, name, &intake));
	intake->own.size_bytes += part->is_added ? part->size : 0;
	note_arrival(intake);
	return NULL;
}

static struct error *find_file(struct captures *captures, struct capture_name name, const char *participant,
			       const char *process, struct seat *seat)
{
	TRY(find_seat(captures, name, participant, seat));
	seat->file = field_text(json_object_get(json_object_get(seat->entry, "processes"), process), "file");
	if (!*seat->file)
		return error_new(ERROR_USAGE, "the process %s is not in the capture: report it before its batches",
				 process);
	return NULL;
}

static struct error *append(struct captures *captures, struct capture_name name, const char *participant,
			    const char *process, struct seat *seat, struct part_append *part)
{
	CAPTURES_LOCK(captures);
	TRY(find_file(captures, name, participant, process, seat));
	TRY(find_room(captures, name, seat, part));
	return count_part(captures, name, seat, part,
			  capture_part_append(captures->context->data_dir, name.id, seat->file, part));
}

/* The lock is not held over the network. */
static struct error *add_piece(struct captures *captures, struct capture_name name, const char *participant,
			       const char *process, struct seat *seat, struct part_append *part)
{
	TRY(find_file(captures, name, participant, process, seat));
	{
		CAPTURES_LOCK(captures);
		TRY(find_room(captures, name, seat, part));
	}
	struct error *error = capture_piece_add(captures, name, seat->file, part);
	CAPTURES_LOCK(captures);
	return count_part(captures, name, seat, part, error);
}

struct error *captures_take_batch(struct captures *captures, struct capture_name name, const char *participant,
				  const char *process, const struct buffer *bytes, bool *is_new)
{
	CLEANUP(batch_freep) struct batch *batch = NULL;
	CLEANUP(seat_release) struct seat seat = { 0 };
	TRY(participant_check_id("process", process));
	TRY(batch_decode(bytes->bytes, bytes->size, &batch));
	struct part_append part = { bytes->bytes, bytes->size, .fd = -1 };
	struct error *error =
		(captures->peers ? add_piece : append)(captures, name, participant, process, &seat, &part);
	/* Without the lock, and for a known batch too, whose first copy may not have reached the disk yet. */
	if (!error && part.fd >= 0 && fdatasync(part.fd))
		error = error_errno(errno, "cannot write a part of the capture %s", name.id);
	closep(&part.fd);
	if (error && (error->kind == ERROR_NOT_FOUND || error->kind == ERROR_LIMIT))
		captures->refused_batches_total++;
	if ((*is_new = part.is_added)) {
		captures->received_bytes_total += bytes->size;
		mirror_offer(captures->mirror, name.id, field_text(seat.capture, "title"), batch);
	}
	return error;
}

/* Leaves `capture` NULL if there is none. One that has been open long is left to close. */
static struct error *find_offered(struct captures *captures, const char *project, const json_t *key, json_t **capture)
{
	json_auto_t *open = NULL;
	TRY(capture_records_list(captures->records, RECORD_OPEN, (struct capture_name){ project }, &open));
	json_each_member(at, open) {
		json_t *each = json_object_iter_value(at);
		if (!*capture && json_equal(json_object_get(each, "key"), key) && !field_flag(each, "sealed") &&
		    capture_now_ms() - field_number(each, "created_ms") < OFFER_LONGEST_MS)
			*capture = json_incref(each);
	}
	return NULL;
}

struct error *captures_take_offer(struct captures *captures, const char *project, const json_t *offer, json_t **capture)
{
	if (!*field_text(offer, "key"))
		return error_new(ERROR_USAGE, "the offer has no key: send a JSON object with 'key' and 'title'");
	json_auto_t *key = json_shortened(field_text(offer, "key"), TITLE_MAX_BYTES);
	CAPTURES_LOCK(captures);
	int64_t open_ms = MIN(OFFER_OPEN_MS, captures->options->wait_ns / MILLISECOND_NS);
	/* A job's ranks die together, and need not all queue for the other servers. */
	TRY(find_offered(captures, project, key, capture));
	if (field_number(*capture, "end_ms") >= capture_now_ms() + open_ms)
		return NULL;
	json_decref(TAKE(*capture));
	CAPTURES_LOCK_PROJECT(captures, project);
	TRY(find_offered(captures, project, key, capture));
	if (!*capture) {
		TRY(capture_draft(captures, project, "unasked", capture));
		json_object_set(*capture, "key", key);
		json_object_set_new(*capture, "title", json_shortened(field_text(offer, "title"), TITLE_MAX_BYTES));
		field_set_text(*capture, "ended_by", "duration");
		log_info("took the unasked capture %s of the project %s: %s", field_text(*capture, "id"), project,
			 field_text(*capture, "title"));
	}
	field_set_number(*capture, "end_ms", capture_now_ms() + open_ms + (captures->peers ? OFFER_SLACK_MS : 0));
	keeper_wake(&captures->closer);
	return capture_record_put(captures->records, RECORD_OPEN,
				  (struct capture_name){ project, field_text(*capture, "id") }, *capture);
}
