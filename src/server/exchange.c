#include "server/exchange.h"

#include <event2/http.h>
#include <string.h>
#include <sys/mman.h>

#include "base/heap.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/assets.h"

/* What an exchange and a header cost in memory, besides their text. */
#define EXCHANGE_BYTES 2048
#define HEADER_BYTES 128
#define SHORT_REPLY_BYTES (16u << 10)
#define QUESTION_MAX_BYTES (1u << 20)
/* The replies to a whole fleet would not fit in QUOTA_HEADS at once. */
#define POLLS_PER_TURN 256
#define RETRY_AFTER_S "5"

static void respond(struct exchange *exchange);

static void release_request(struct exchange *exchange)
{
	if (exchange->phase == EXCHANGE_POLL) {
		LIST_REMOVE(exchange, poll_link);
		event_del(exchange->answered);
	}
	evhttp_clear_headers(&exchange->request.parameters);
	evhttp_clear_headers(&exchange->request.headers);
	buffer_release(&exchange->request.body);
	buffer_release(&exchange->target);
	if (exchange->uri)
		evhttp_uri_free(TAKE(exchange->uri));
	share_release(&exchange->share);
}

static void exchange_free(struct exchange *exchange)
{
	release_request(exchange);
	if (exchange->answered)
		event_free(exchange->answered);
	evhttp_clear_headers(&exchange->reply.headers);
	buffer_release(&exchange->reply.body);
	if (exchange->reply.file.size)
		munmap((void *)exchange->reply.file.start, exchange->reply.file.size);
	buffer_release(&exchange->method);
	error_free(exchange->error);
	free(exchange);
}

void exchange_drop(struct exchange *exchange)
{
	if (exchange->phase != EXCHANGE_WORK)
		return exchange_free(exchange);
	connection_end_work(TAKE(exchange->connection));
	exchange->is_dropped = true;
}

void exchange_refuse(struct exchange *exchange, int status, struct error *error)
{
	if (exchange->phase > EXCHANGE_BODY)
		return error_free(error);
	exchange->reply.status = status;
	exchange->error = error;
	respond(exchange);
}

static struct error *overload(struct exchange *exchange, const char *what)
{
	exchange->reply.status = 429;
	return error_new(ERROR_UNAVAILABLE, "the server is at its limit on %s: try again in a few seconds", what);
}

static void shed_connection(void *context)
{
	struct exchange *exchange = context;
	connection_abort(exchange->connection);
}

static void shed_body(void *exchange)
{
	exchange_refuse(exchange, 429, overload(exchange, "the bodies that it holds"));
}

/* Receiving */

struct exchange *exchange_new(struct connection *connection)
{
	struct exchange *exchange = NEW(struct exchange);
	exchange->site = connection->site;
	exchange->connection = connection;
	exchange->request.arrival_ns = clock_monotonic_ns();
	exchange->share = (struct share){ .shed = shed_connection, .owner = exchange };
	exchange->request.peer = memcpy(exchange->peer, connection->peer, sizeof(exchange->peer));
	exchange->request.caller = &exchange->caller;
	exchange->request.project = exchange->caller.project;
	TAILQ_INIT(&exchange->request.headers);
	connection_await_head(connection);
	return exchange;
}

bool exchange_count_head(struct exchange *exchange, size_t size)
{
	if (exchange->phase != EXCHANGE_HEAD)
		return false;
	exchange->head_bytes += size;
	if (exchange->head_bytes > HEAD_MAX_BYTES)
		exchange_refuse(exchange, 431,
				error_new(ERROR_LIMIT,
					  "the request is over the limit on the size of its URL and headers, %u KiB: "
					  "shorten them",
					  HEAD_MAX_BYTES >> 10));
	else if (!quota_take(&exchange->site->quotas[QUOTA_HEADS], &exchange->share, size))
		exchange_refuse(exchange, 429, overload(exchange, "the headers that it holds"));
	return exchange->phase == EXCHANGE_HEAD;
}

void exchange_add_header(struct exchange *exchange, const char *name, const char *value)
{
	if (exchange_count_head(exchange, HEADER_BYTES))
		evhttp_add_header(&exchange->request.headers, name, value);
}

static const char *method_of(struct exchange *exchange)
{
	const char *method = buffer_text(&exchange->method);
	return strcmp(method, "HEAD") ? method : "GET";
}

/* A proxy that swaps its prefix for a slash can leave two. */
static const char *past_extra_slashes(const char *path)
{
	while (text_starts_with(path, "//"))
		path++;
	return *path ? path : "/";
}

static struct error *read_target(struct exchange *exchange)
{
	exchange->uri = evhttp_uri_parse_with_flags(past_extra_slashes(buffer_text(&exchange->target)),
						    EVHTTP_URI_NONCONFORMANT);
	if (!exchange->uri ||
	    evhttp_parse_query_str(evhttp_uri_get_query(exchange->uri) ?: "", &exchange->request.parameters))
		return error_new(ERROR_USAGE, "the URL is malformed: write its query as name=value pairs, joined by &");
	return NULL;
}

/* Sets the route, if there is one, and returns the path without any --base-path. */
static const char *find_route(struct exchange *exchange)
{
	const struct site *site = exchange->site;
	const char *path = evhttp_uri_get_path(exchange->uri), *base = site->options->base_path;
	exchange->route = services_find(site->services, method_of(exchange), path, &exchange->request);
	if (exchange->route || !base || !text_starts_with(path, base) || !strchr("/", path[strlen(base)]))
		return path;
	path = past_extra_slashes(path + strlen(base));
	exchange->route = services_find(site->services, method_of(exchange), path, &exchange->request);
	return path;
}

static struct error *refuse_method(struct exchange *exchange, const char *path)
{
	CLEANUP(buffer_release) struct buffer methods = { 0 };
	services_list_methods(exchange->site->services, path, &methods);
	const char *allowed = methods.size ? buffer_text(&methods) : "GET";
	exchange->reply.status = 405;
	reply_add_header(&exchange->reply, "Allow", allowed);
	return error_new(ERROR_USAGE, "%.200s does not take this method: use %s", path, allowed);
}

static struct error *choose_asset(struct exchange *exchange, const struct asset *asset, const char *path)
{
	if (!asset && exchange->wrapping == WRAPPING_GRPC) {
		exchange->reply.status = 501;
		return error_new(ERROR_UNSUPPORTED, "this server has no gRPC method %.200s", path);
	}
	if (!asset)
		return error_new(ERROR_NOT_FOUND,
				 "there is nothing at %.200s: the page is at / and the API under /api/v1/; behind a "
				 "proxy that keeps its prefix, give the server --base-path",
				 path);
	if (strcmp(method_of(exchange), "GET"))
		return refuse_method(exchange, path);
	exchange->reply.content_type = asset->content_type;
	exchange->content = asset->start;
	exchange->content_bytes = asset->end - asset->start;
	return NULL;
}

static bool takes_data(const struct route *route)
{
	return route->lane == LANE_INGEST || route->lane == LANE_BULK;
}

static struct error *check_size(const struct exchange *exchange, uint64_t size)
{
	size_t limit = takes_data(exchange->route) ? BODY_MAX_BYTES : QUESTION_MAX_BYTES;
	if (size > limit)
		return error_new(ERROR_LIMIT,
				 "the request is over the limit on body size, %zu MiB: send less at a time",
				 limit >> 20);
	return NULL;
}

/* The body is counted as it comes, or a client could take all the room by declaring what it never sends. */
static struct error *expect_body(struct exchange *exchange)
{
	const struct request *request = &exchange->request;
	bool is_grpc = exchange->wrapping == WRAPPING_GRPC;
	if (is_grpc && exchange->connection->dialect != &http2_dialect) {
		exchange->wrapping = WRAPPING_NONE;
		return error_new(ERROR_UNSUPPORTED, "gRPC needs HTTP/2: have any proxy speak that to the server");
	}
	TRY(rpc_check(exchange->wrapping, request, exchange->route));
	TRY(encoding_by_name(request_header(request, is_grpc ? "Grpc-Encoding" : "Content-Encoding"),
			     &exchange->encoding));
	if (exchange->encoding && exchange->route->lane == LANE_AT_ONCE)
		return error_new(ERROR_UNSUPPORTED, "%s takes no compressed body: send it as it is",
				 exchange->route->path);
	uint64_t declared = strtoull(request_header(request, "Content-Length") ?: "0", NULL, 10);
	TRY(check_size(exchange, declared));
	struct quota *quota = &exchange->site->quotas[exchange->route->lane];
	size_t head_bytes = EXCHANGE_BYTES + 3 * exchange->head_bytes;
	share_release(&exchange->share);
	exchange->share.shed = shed_body;
	if (!quota_expect(quota, head_bytes + declared) || !quota_take(quota, &exchange->share, head_bytes))
		return overload(exchange, "the bodies that it holds");
	return NULL;
}

/* What is not open asks for a token first, so a stranger cannot even tell which routes there are. */
static struct error *admit(struct exchange *exchange)
{
	exchange->wrapping = rpc_wrapping(&exchange->request, NULL);
	if (exchange->connection->lacks_tls) {
		/* A gRPC client should keep its data until this is mended. */
		exchange->reply.status = exchange->wrapping == WRAPPING_GRPC ? 503 : 400;
		return error_new(ERROR_USAGE, "plain HTTP was sent to an HTTPS port: this server speaks TLS, so use "
					      "https:// and leave out --disable-tls");
	}
	TRY(read_target(exchange));
	const char *path = find_route(exchange);
	const struct route *route = exchange->route;
	const struct asset *asset = asset_find(path);
	exchange->wrapping = rpc_wrapping(&exchange->request, route);
	TRY(gate_check_origin(exchange->site->gate, &exchange->request, method_of(exchange)));
	if (route ? route->access != ACCESS_OPEN : !asset)
		TRY(gate_identify(exchange->site->gate, &exchange->request, &exchange->caller, &exchange->reply));
	if (!route)
		return choose_asset(exchange, asset, path);
	if (strcmp(method_of(exchange), route->method))
		return refuse_method(exchange, path);
	TRY(gate_check_route(&exchange->request, route));
	return expect_body(exchange);
}

void exchange_open(struct exchange *exchange)
{
	connection_end_head(exchange->connection);
	if (exchange->phase != EXCHANGE_HEAD)
		return;
	exchange->phase = EXCHANGE_BODY;
	exchange->error = admit(exchange);
	if (exchange->error || !exchange->route)
		respond(exchange);
}

static struct error *add_to_body(struct exchange *exchange, const void *bytes, size_t size)
{
	struct buffer *body = &exchange->request.body;
	TRY(check_size(exchange, body->size + size));
	if (!quota_take(&exchange->site->quotas[exchange->route->lane], &exchange->share, size))
		return overload(exchange, "the bodies that it holds");
	buffer_append(body, bytes, size);
	exchange->site->traffic.received_bytes += size;
	return exchange->wrapping == WRAPPING_GRPC ? check_size(exchange, grpc_declared_bytes(body)) : NULL;
}

void exchange_receive(struct exchange *exchange, const void *bytes, size_t size)
{
	if (exchange->phase == EXCHANGE_BODY && (exchange->error = add_to_body(exchange, bytes, size)))
		respond(exchange);
}

/* Answering */

static struct error *unpack_body(struct exchange *exchange, struct expansion *expansion)
{
	bool is_compressed = exchange->encoding;
	if (exchange->wrapping == WRAPPING_GRPC)
		TRY(grpc_unwrap(&exchange->request.body, &is_compressed));
	if (!is_compressed)
		return NULL;
	if (!exchange->encoding)
		return error_new(ERROR_CORRUPT, "the gRPC message is compressed: say how, in grpc-encoding");
	struct error *error = expansion_run(expansion, exchange->encoding, &exchange->request.body);
	if (error && error->kind == ERROR_UNAVAILABLE)
		exchange->reply.status = 429;
	return error;
}

static void answer(struct exchange *exchange)
{
	CLEANUP(expansion_release)
	struct expansion expansion = { takes_data(exchange->route) ? BATCH_MAX_EXPANDED_BYTES : QUESTION_MAX_BYTES,
				       &exchange->site->expanded_bytes };
	exchange->error = unpack_body(exchange, &expansion);
	if (!exchange->error)
		exchange->error = services_answer(exchange->site->services, exchange->route, &exchange->request,
						  &exchange->reply);
	buffer_release(&exchange->request.body);
}

static void answer_on_worker(struct task *task, bool is_stopping)
{
	struct exchange *exchange = (struct exchange *)task;
	bool is_query = exchange->route->lane == LANE_QUERY;
	bool has_effect = !is_query && !exchange->site->options->sole_service;
	if (is_stopping)
		exchange->error = error_new(ERROR_UNAVAILABLE, "the server is stopping: try again once it is back");
	else if (has_effect || !exchange->is_dropped)
		answer(exchange);
	event_active(exchange->answered, 0, 0);
	/* Each thread would otherwise keep the memory of its largest query for as long as the server runs. */
	if (is_query)
		heap_give_back();
}

static void on_answered(evutil_socket_t fd, short events, void *context)
{
	(void)fd, (void)events;
	struct exchange *exchange = context;
	if (!exchange->connection)
		return exchange_free(exchange);
	connection_end_work(exchange->connection);
	respond(exchange);
}

static void review_poll(struct exchange *exchange)
{
	exchange->reply.wait_ns = 0;
	answer(exchange);
	if (exchange->error || !exchange->reply.wait_ns)
		respond(exchange);
}

static void on_poll_over(evutil_socket_t fd, short events, void *context)
{
	(void)fd, (void)events;
	struct exchange *exchange = context;
	exchange->request.has_waited = true;
	review_poll(exchange);
}

static void move_poll(struct exchange *exchange, struct poll_list *list)
{
	LIST_REMOVE(exchange, poll_link);
	LIST_INSERT_HEAD(list, exchange, poll_link);
}

bool exchanges_review_polls(struct site *site, bool has_news)
{
	while (has_news && !LIST_EMPTY(&site->polls))
		move_poll(LIST_FIRST(&site->polls), &site->due_polls);
	for (int i = 0; i < POLLS_PER_TURN && !LIST_EMPTY(&site->due_polls); i++) {
		struct exchange *exchange = LIST_FIRST(&site->due_polls);
		move_poll(exchange, &site->polls);
		review_poll(exchange);
	}
	return !LIST_EMPTY(&site->due_polls);
}

/* It does not count as work, so its connection is closed as soon as the client goes away. */
static void begin_poll(struct exchange *exchange)
{
	int64_t wait_ns = exchange->reply.wait_ns;
	struct timeval wait = { wait_ns / SECOND_NS, wait_ns % SECOND_NS / MICROSECOND_NS };
	evhttp_clear_headers(&exchange->request.headers);
	share_release(&exchange->share);
	exchange->share.shed = NULL;
	exchange->answered = event_new(exchange->site->loop, -1, 0, on_poll_over, exchange);
	if (!exchange->answered ||
	    !quota_take(&exchange->site->quotas[QUOTA_POLLS], &exchange->share,
			EXCHANGE_BYTES + 3 * exchange->target.size) ||
	    event_add(exchange->answered, &wait))
		return exchange_refuse(exchange, 429, overload(exchange, "requests that wait for news"));
	exchange->phase = EXCHANGE_POLL;
	LIST_INSERT_HEAD(&exchange->site->polls, exchange, poll_link);
	connection_note_poll(exchange->connection);
}

void exchange_end(struct exchange *exchange)
{
	if (exchange->phase != EXCHANGE_BODY)
		return;
	if (exchange->route->lane == LANE_AT_ONCE) {
		answer(exchange);
		return exchange->reply.wait_ns && !exchange->error ? begin_poll(exchange) : respond(exchange);
	}
	exchange->task.run = answer_on_worker;
	exchange->answered = event_new(exchange->site->loop, -1, 0, on_answered, exchange);
	if (!exchange->answered || !workers_submit(exchange->site->lanes[exchange->route->lane], &exchange->task))
		return exchange_refuse(exchange, 429, overload(exchange, "waiting requests"));
	exchange->phase = EXCHANGE_WORK;
	exchange->share.shed = NULL;
	connection_begin_work(exchange->connection);
}

/* Replying */

static int status_of(const struct error *error)
{
	static const int statuses[] = {
		[ERROR_SYSTEM] = 500,	 [ERROR_NO_SPACE] = 507,    [ERROR_USAGE] = 400,     [ERROR_PERMISSION] = 403,
		[ERROR_NOT_FOUND] = 404, [ERROR_CORRUPT] = 400,	    [ERROR_TRUNCATED] = 400, [ERROR_UNSUPPORTED] = 415,
		[ERROR_LIMIT] = 413,	 [ERROR_UNAVAILABLE] = 503,
	};
	return error ? statuses[error->kind] : 200;
}

static void log_failure(struct site *site, const struct error *error)
{
	if (site->last_failure && !strcmp(site->last_failure, error->message))
		return;
	log_error("%s", error->message);
	free(site->last_failure);
	site->last_failure = text_copy(error->message);
}

static void add_standard_headers(const struct site *site, struct reply *reply)
{
	char date[32];
	evutil_date_rfc1123(date, sizeof(date), NULL);
	const char *const headers[][2] = {
		{ "Date", date },
		{ "Kernlight-Version", KERNLIGHT_VERSION },
		{ "Content-Type", reply->content_type ?: "application/octet-stream" },
		{ "Content-Security-Policy", site->policy },
		{ "X-Content-Type-Options", "nosniff" },
		{ "Cross-Origin-Resource-Policy", "same-origin" },
		{ "Referrer-Policy", "no-referrer" },
		{ "Cache-Control", "no-store" },
	};
	for (size_t i = 0; i < COUNT_OF(headers); i++)
		reply_add_header(reply, headers[i][0], headers[i][1]);
	if (reply->status == 429 || reply->status == 503 || reply->status == 507)
		reply_add_header(reply, "Retry-After", RETRY_AFTER_S);
}

/* One reply may be of any size, and leaves room for those of a page beside it. */
static void hold_reply(struct exchange *exchange)
{
	struct quota *quotas = exchange->site->quotas;
	size_t size = exchange->error ? 0 : exchange->reply.body.size;
	exchange->share.shed = shed_connection;
	if (size > SHORT_REPLY_BYTES) {
		if (quota_take(&quotas[QUOTA_REPLIES], &exchange->share,
			       MIN(size, quotas[QUOTA_REPLIES].limit / 4 * 3)))
			return;
		exchange->error = overload(exchange, "replies that clients have yet to read");
		size = 0;
	}
	if (!quota_take(&quotas[QUOTA_HEADS], &exchange->share, EXCHANGE_BYTES + size))
		connection_abort(exchange->connection);
}

static void set_content(struct exchange *exchange)
{
	struct reply *reply = &exchange->reply;
	if (reply->file.size && !exchange->error) {
		exchange->content = reply->file.start;
		exchange->content_bytes = reply->file.size;
	} else if (!exchange->content) {
		exchange->content = reply->body.bytes;
		exchange->content_bytes = reply->body.size;
	}
	if (exchange->wrapping == WRAPPING_GRPC) {
		exchange->has_grpc_trailer = !exchange->error;
		return;
	}
	CLEANUP(freep) char *length = text_format("%zu", exchange->content_bytes);
	reply_add_header(reply, "Content-Length", length);
	if (!strcmp(buffer_text(&exchange->method), "HEAD"))
		exchange->content_bytes = 0;
}

static void respond(struct exchange *exchange)
{
	struct site *site = exchange->site;
	struct reply *reply = &exchange->reply;
	release_request(exchange);
	exchange->phase = EXCHANGE_REPLY;
	hold_reply(exchange);
	reply->status = reply->status ?: status_of(exchange->error);
	if (exchange->error && (exchange->error->kind == ERROR_SYSTEM || reply->status == 507))
		log_failure(site, exchange->error);
	log_debug("answered %s %s from %s with %d%s%s", buffer_text(&exchange->method),
		  exchange->route ? exchange->route->path : "(no route)", exchange->peer, reply->status,
		  exchange->error ? ": " : "", exchange->error ? exchange->error->message : "");
	traffic_add(&site->traffic, exchange->route, reply->status,
		    clock_monotonic_ns() - exchange->request.arrival_ns);
	rpc_wrap(exchange->wrapping, exchange->error, reply);
	add_standard_headers(site, reply);
	set_content(exchange);
	exchange->connection->dialect->send(exchange->connection, exchange);
	connection_wake(exchange->connection);
}
