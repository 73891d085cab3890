/* Closes each capture once everything has come, or nothing more will. Every step can be taken again after a crash. */
#include "base/log.h"
#include "server/capture_state.h"

/* For a participant that was between two polls. */
#define YOUNGEST_MS 2000
#define LATEST_MS 600000
#define BUSY_PERIOD_NS (100 * MILLISECOND_NS)
/* Other servers may change the records too. */
#define IDLE_PERIOD_NS SECOND_NS

static struct error *find_whether_due(struct captures *captures, struct capture_name name, const json_t *capture,
				      bool *is_due)
{
	int64_t now_ms = capture_now_ms(), late_ms = now_ms - field_number(capture, "end_ms");
	int64_t wait_ns = captures->options->wait_ns, silent_since_ns = clock_monotonic_ns() - wait_ns;
	struct intake *intake;
	TRY(capture_intake_find(captures, name, &intake));
	if (late_ms < 0 || now_ms - field_number(capture, "created_ms") < YOUNGEST_MS)
		return NULL;
	json_auto_t *members = NULL;
	TRY(capture_records_list(captures->records, RECORD_MEMBERS, name, &members));
	/* An offer is followed by a report, as an order is. */
	bool is_whole = json_object_size(members) || !field_is(capture, "kind", "unasked");
	json_each_member(at, members)
		is_whole &= field_flag(json_object_iter_value(at), "done");
	bool is_silent = late_ms > wait_ns / MILLISECOND_NS && intake->arrival_ns < silent_since_ns;
	bool is_awaited =
		!intake->has_all_tallies || capture_board_count_unanswered(captures->board, name.id, silent_since_ns);
	/* A server that was away gives participants the time to find it again. */
	bool is_overdue = MIN(late_ms, now_ms - captures->started_ms) > LATEST_MS;
	*is_due = ((is_whole || is_silent) && !is_awaited) || is_overdue;
	return NULL;
}

static struct error *read_whether_due(struct captures *captures, struct capture_name name, json_t **capture,
				      bool *is_due)
{
	json_decref(TAKE(*capture));
	*is_due = false;
	TRY(capture_record_get(captures->records, RECORD_OPEN, name, capture));
	return *capture && !field_flag(*capture, "sealed") ? find_whether_due(captures, name, *capture, is_due) : NULL;
}

/* Gives the capture as it is now, since the list was read without the locks. */
static struct error *seal_if_due(struct captures *captures, struct capture_name name, json_t **capture)
{
	bool is_due;
	CAPTURES_LOCK(captures);
	TRY(read_whether_due(captures, name, capture, &is_due));
	if (!is_due)
		return NULL;
	CAPTURES_LOCK_PROJECT(captures, name.project);
	TRY(read_whether_due(captures, name, capture, &is_due));
	if (!is_due)
		return NULL;
	field_set_number(*capture, "unanswered", capture_board_count_unanswered(captures->board, name.id, INT64_MIN));
	json_object_set_new(*capture, "sealed", json_true());
	TRY(capture_record_put(captures->records, RECORD_OPEN, name, *capture));
	return captures_publish(captures);
}

static struct error *write_manifest(struct captures *captures, struct capture_name name, const json_t *capture)
{
	json_auto_t *manifest = NULL, *joined = NULL;
	if (captures->peers)
		TRY(capture_pieces_join(captures, name, &joined));
	TRY(capture_manifest_build(captures->context, name, capture, (struct manifest_stage){ true, joined },
				   &manifest));
	field_set_text(manifest, "state", "storing");
	field_set_number(manifest, "closed_ms", capture_now_ms());
	json_auto_t *summary = manifest_summary(manifest);
	TRY(capture_record_put(captures->records, RECORD_MANIFEST, name, manifest));
	TRY(capture_record_put(captures->records, RECORD_SUMMARY, name, summary));
	const json_t *first = json_array_get(json_object_get(capture, "windows"), 0);
	mirror_finish(captures->mirror, name.id, field_text(capture, "title"),
		      (field_number(first, "start_ms") ?: field_number(capture, "created_ms")) * MILLISECOND_NS,
		      field_number(capture, "end_ms") * MILLISECOND_NS);
	captures->closed_total++;
	log_info("closed the capture %s of the project %s (files: %d, failures: %d)", name.id, name.project,
		 (int)field_number(summary, "file_count"), (int)field_number(summary, "failure_count"));
	return NULL;
}

static struct error *close_if_due(struct captures *captures, struct capture_name name)
{
	json_auto_t *capture = NULL, *summary = NULL;
	TRY(seal_if_due(captures, name, &capture));
	if (!field_flag(capture, "sealed"))
		return NULL;
	TRY(capture_record_get(captures->records, RECORD_SUMMARY, name, &summary));
	if (!summary)
		TRY(write_manifest(captures, name, capture));
	TRY(capture_records_clear(captures->records, RECORD_MEMBERS, name));
	TRY(capture_records_clear(captures->records, RECORD_BYSTANDERS, name));
	CAPTURES_LOCK(captures);
	keeper_wake(&captures->storer);
	return capture_record_put(captures->records, RECORD_OPEN, name, NULL);
}

int64_t captures_close_due(struct captures *captures)
{
	if (!capture_peers_is_leader(captures))
		return IDLE_PERIOD_NS;
	struct error *failure = captures->peers ? NULL : captures_refresh(captures);
	json_auto_t *open = captures_posted(captures);
	int64_t rest_ns = IDLE_PERIOD_NS;
	json_each_member(project, open) {
		json_each_member(at, json_object_iter_value(project)) {
			struct capture_name name = { json_object_iter_key(project), json_object_iter_key(at) };
			struct error *error = close_if_due(captures, name);
			int64_t left_ms = field_number(json_object_iter_value(at), "end_ms") - capture_now_ms();
			if (error) {
				error_free(failure);
				failure = error_wrap(error, "cannot close the capture %s yet", name.id);
			} else {
				rest_ns = MIN(rest_ns, MAX(left_ms * MILLISECOND_NS, BUSY_PERIOD_NS));
			}
		}
	}
	keeper_note(&captures->closer, failure);
	return rest_ns;
}
