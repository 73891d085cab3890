/* The routes of captures and pauses, for people and for participants: see docs/reference/capture-protocol.md. */
#include "base/text.h"
#include "net/capture_protocol.h"
#include "query/manifest.h"
#include "server/capture_report.h"
#include "server/capture_state.h"

#define MAX_PAUSED_PROCESSES 1000000
/* For a poll that asks not to wait, when the orders have to be read first. */
#define READING_WAIT_S 5

static json_t *body_of(const struct request *request)
{
	return json_loadb((const char *)request->body.bytes, request->body.size, 0, NULL);
}

static struct error *read_wish(const struct request *request, json_t **wish)
{
	*wish = body_of(request);
	if (!json_is_object(*wish))
		return error_new(ERROR_USAGE,
				 "the body is not a JSON object in UTF-8: send one such as {\"where\": \"\"}");
	return NULL;
}

static const struct service_context *context_of(const struct request *request)
{
	return ((struct captures *)request->state)->context;
}

/* Participants */

/* `count` holds the default. */
static struct error *read_count(const struct request *request, const char *name, int max, int64_t *count)
{
	const char *text = request_parameter(request, name);
	if (text && (!text_to_integer(text, count) || *count < 0 || *count > max))
		return error_new(ERROR_USAGE, "'%s' cannot be '%.40s': give a whole number from 0 to %d", name, text,
				 max);
	return NULL;
}

static struct error *get_orders(const struct request *request, struct reply *reply)
{
	struct poll poll = { request->project, request_parameter(request, "participant"),
			     request_parameter(request, "version") ?: "" };
	int64_t wait_s = PARTICIPANT_MAX_WAIT_S;
	TRY(participant_check_id("participant", poll.participant));
	TRY(read_count(request, "wait", PARTICIPANT_MAX_WAIT_S, &wait_s));
	TRY(read_count(request, "paused", MAX_PAUSED_PROCESSES, &poll.paused_processes));
	poll.arrival_ns = request->arrival_ns;
	poll.can_wait = wait_s && !request->has_waited;
	json_t *orders = capture_board_read(captures_board(request->state), &poll);
	if (orders)
		return reply_json(reply, orders);
	if (request->has_waited)
		return error_new(ERROR_UNAVAILABLE, "the server cannot read the orders from its store: see its log");
	reply->wait_ns = (wait_s ?: READING_WAIT_S) * SECOND_NS;
	return NULL;
}

static struct error *get_clock(const struct request *request, struct reply *reply)
{
	(void)request;
	return reply_json(reply, json_pack("{sI}", "now_ns", (json_int_t)clock_wall_ns()));
}

static struct capture_name named_by_parameter(const struct request *request)
{
	return (struct capture_name){ request->project, request_parameter(request, "capture") ?: "" };
}

static struct error *post_report(const struct request *request, struct reply *reply)
{
	json_auto_t *report = body_of(request);
	TRY(captures_take_report(request->state, named_by_parameter(request), request_parameter(request, "participant"),
				 request->peer, report));
	return reply_json(reply, json_object());
}

static struct error *post_batch(const struct request *request, struct reply *reply)
{
	bool is_new;
	TRY(captures_take_batch(request->state, named_by_parameter(request), request_parameter(request, "participant"),
				request_parameter(request, "process"), &request->body, &is_new));
	return reply_json(reply, json_pack("{sb}", "stored", is_new));
}

static struct error *post_offer(const struct request *request, struct reply *reply)
{
	json_auto_t *offer = body_of(request), *capture = NULL;
	TRY(captures_take_offer(request->state, request->project, offer, &capture));
	return reply_json(reply, json_pack("{ss}", "id", field_text(capture, "id")));
}

/* People */

static struct error *list_captures(const struct request *request, struct reply *reply)
{
	json_t *summaries;
	TRY(captures_list(context_of(request), request->project, &summaries));
	return reply_json(reply, json_pack("{so}", "captures", summaries));
}

static struct error *send_capture(const struct request *request, const char *id, struct reply *reply)
{
	json_auto_t *manifest = NULL;
	TRY(captures_describe(context_of(request), (struct capture_name){ request->project, id }, &manifest));
	field_set_number(manifest, "now_ms", capture_now_ms());
	return reply_json(reply, TAKE(manifest));
}

static struct error *create_capture(const struct request *request, struct reply *reply)
{
	json_auto_t *wish = NULL, *capture = NULL;
	TRY(read_wish(request, &wish));
	TRY(captures_create(request->state, request->project, wish, &capture));
	return send_capture(request, field_text(capture, "id"), reply);
}

static struct error *get_capture(const struct request *request, struct reply *reply)
{
	return send_capture(request, request->rest, reply);
}

/* The caller frees the id. */
static char *split_rest(const struct request *request, const char **tail)
{
	char *id = text_copy(request->rest), *slash = strchrnul(id, '/');
	*tail = slash + !!*slash;
	*slash = 0;
	return id;
}

static struct error *step_capture(const struct request *request, struct reply *reply)
{
	const char *step;
	CLEANUP(freep) char *id = split_rest(request, &step);
	json_auto_t *wish = NULL, *capture = NULL;
	if (request->body.size)
		TRY(read_wish(request, &wish));
	TRY(captures_step(request->state, (struct capture_name){ request->project, id }, step, wish, &capture));
	return send_capture(request, id, reply);
}

static struct error *delete_capture(const struct request *request, struct reply *reply)
{
	TRY(captures_delete(request->state, (struct capture_name){ request->project, request->rest }));
	return reply_json(reply, json_pack("{sb}", "deleted", true));
}

static struct error *get_file(const struct request *request, struct reply *reply)
{
	const char *file;
	CLEANUP(freep) char *id = split_rest(request, &file);
	CLEANUP(closep) int fd = -1;
	TRY(captures_open_file(context_of(request), (struct capture_name){ request->project, id }, file, &fd));
	TRY(reply_file(reply, fd));
	CLEANUP(freep) char *disposition = text_format("attachment; filename=\"%s\"", file);
	reply_add_header(reply, "Content-Disposition", disposition);
	return NULL;
}

static struct error *list_pauses(const struct request *request, struct reply *reply)
{
	json_t *rules;
	TRY(captures_list_pauses(request->state, request->project, &rules));
	struct audience audience = captures_audience(request->state, request->project);
	return reply_json(reply,
			  json_pack("{sosIsIsI}", "pauses", rules, "participants", (json_int_t)audience.participants,
				    "up_to_date", (json_int_t)audience.up_to_date, "paused_processes",
				    (json_int_t)audience.paused_processes));
}

static struct error *add_pause(const struct request *request, struct reply *reply)
{
	json_auto_t *wish = NULL;
	TRY(read_wish(request, &wish));
	TRY(captures_add_pause(request->state, request->project, wish));
	return list_pauses(request, reply);
}

static struct error *start(const struct service_context *context, void **state)
{
	return captures_open(context, (struct captures **)state);
}

static void stop(void *captures)
{
	captures_free(captures);
}

static void write_metrics(void *captures, struct buffer *out)
{
	captures_write_metrics(captures, out);
}

/* A capture or a pause changes what workloads do, and every node holds a write token: so both need an admin. */
static const struct route routes[] = {
	{ "GET", PARTICIPANT_ORDERS_PATH, ACCESS_PARTICIPANT, LANE_AT_ONCE, get_orders },
	{ "GET", PARTICIPANT_CLOCK_PATH, ACCESS_PARTICIPANT, LANE_AT_ONCE, get_clock },
	{ "POST", PARTICIPANT_REPORT_PATH, ACCESS_PARTICIPANT, LANE_CONTROL, post_report },
	{ "POST", PARTICIPANT_OFFER_PATH, ACCESS_PARTICIPANT, LANE_CONTROL, post_offer },
	{ "POST", PARTICIPANT_BATCHES_PATH, ACCESS_PARTICIPANT, LANE_INGEST, post_batch },
	{ "GET", CAPTURES_PATH, ACCESS_READ, LANE_CONTROL, list_captures },
	{ "POST", CAPTURES_PATH, ACCESS_ADMIN, LANE_CONTROL, create_capture, .is_for_page = true },
	{ "GET", CAPTURES_PATH "/", ACCESS_READ, LANE_CONTROL, get_capture },
	{ "POST", CAPTURES_PATH "/", ACCESS_ADMIN, LANE_CONTROL, step_capture, .is_for_page = true },
	{ "DELETE", CAPTURES_PATH "/", ACCESS_ADMIN, LANE_CONTROL, delete_capture },
	{ "GET", CAPTURE_FILES_PATH "/", ACCESS_READ, LANE_BULK, get_file },
	{ "GET", PAUSES_PATH, ACCESS_READ, LANE_CONTROL, list_pauses },
	{ "POST", PAUSES_PATH, ACCESS_ADMIN, LANE_CONTROL, add_pause },
	{ 0 },
};

const struct service captures_service = { routes, .needs_store = true, .start = start, .free = stop,
					  .write_metrics = write_metrics };
