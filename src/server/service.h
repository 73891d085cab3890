/*
 * The API is a list of services: each is a table of routes and the state that they share. Handlers know nothing of
 * connections or tokens, and run on several threads at once.
 */
#pragma once

#include <event2/keyvalq_struct.h>
#include <jansson.h>

#include "base/input.h"
#include "server/server.h"
#include "store/objects.h"
#include "store/records.h"
#include "store/store.h"

/* Who runs a handler. Each kind of work has workers of its own, so that none waits for another. */
enum lane {
	LANE_QUERY,
	LANE_INGEST,
	LANE_BULK,    /* slow work on whole files */
	LANE_CONTROL, /* short work on the records, which must not wait behind data */
	LANE_AT_ONCE, /* the thread that serves connections */
};

/* The scope of token that a route needs. An admin's passes for all, and a writer's for a participant's. */
enum access {
	ACCESS_ADMIN,
	ACCESS_READ,
	ACCESS_WRITE,
	ACCESS_PARTICIPANT, /* in captures */
	ACCESS_OPEN,
};

/* How a route's messages and errors are wrapped. The handler sees and gives bare messages. */
enum protocol {
	PROTOCOL_PLAIN,
	PROTOCOL_RPC, /* a unary call over gRPC or Connect, as the request's content type says */
};

struct request {
	void *state; /* the service's */
	const char *project;
	struct source *source; /* that project's samples */
	const char *peer;      /* the caller's IP address */
	const char *rest;      /* of the path, for a route that ends in a slash */
	struct evkeyvalq parameters, headers;
	struct buffer body; /* expanded already, if its Content-Encoding or gRPC's said so */
	const struct caller *caller;
	int64_t arrival_ns; /* by the monotonic clock */
	bool has_waited;    /* for all of its reply's `wait_ns` */
};

struct reply {
	const char *content_type; /* static; a PROTOCOL_RPC route need not set it */
	struct buffer body;
	/* 0 for the one that suits the error, or its absence. 429, 503 and 507 ask the client to try again. */
	int status;
	struct evkeyvalq headers; /* see reply_add_header() */
	struct bytes file;	  /* instead of the body: see reply_file() */
	/*
	 * Set instead of a reply, on LANE_AT_ONCE, to under a minute. The handler is called again, without the
	 * request's headers and body, after each site_announce(), and last with `has_waited` once that long has passed.
	 */
	int64_t wait_ns;
};

/* A table of these ends with a zeroed one. */
struct route {
	const char *method; /* one for GET serves HEAD too */
	const char *path;   /* one that ends in a slash matches all below it */
	enum access access;
	enum lane lane;
	struct error *(*handle)(const struct request *request, struct reply *reply);
	enum protocol protocol;
	bool is_for_page; /* an admin's session passes, though it can otherwise only read */
};

/* All of it outlives the services. Over files there is no folder, store, records or objects. */
struct service_context {
	const struct server_options *options;
	const char *data_dir;
	struct clickhouse *clickhouse; /* NULL unless --store names it */
	struct store *store;
	struct records *records;
	struct objects *objects;
	struct site *site; /* for the server's own service, and for site_announce() */
};

/* All but `routes` may be NULL. */
struct service {
	const struct route *routes;
	bool needs_store; /* else it serves over files too */
	struct error *(*start)(const struct service_context *context, void **state);
	void (*free)(void *state);
	/* Upkeep, on the bulk lane: at the start, and then at least once a minute. */
	struct error *(*tend)(void *state);
	/* Must not block. A value about one project must have the label `project`, which hides it from the others. */
	void (*write_metrics)(void *state, struct buffer *out);
	/* Takes a request's source, and gives one that owns it. */
	struct source *(*wrap_source)(void *state, const char *project, struct source *source);
};

#define SERVICES(X) \
	X(server)   \
	X(tokens)   \
	X(query)    \
	X(store) X(agents) X(captures) X(symbols) X(profiles) X(pyroscope) X(otlp) X(openapi) X(mcp) X(manifests)

#define DECLARE_SERVICE(name) extern const struct service name##_service;
SERVICES(DECLARE_SERVICE)

/* NULL if absent or empty. */
const char *request_parameter(const struct request *request, const char *name);
const char *request_header(const struct request *request, const char *name);
/* Takes `value`. NULL, which is what jansson makes of text that is not UTF-8, is an error. */
struct error *reply_json(struct reply *reply, json_t *value);
/* Sends a file of any size, which must not shrink meanwhile. The descriptor stays the caller's. */
struct error *reply_file(struct reply *reply, int fd);
void reply_add_header(struct reply *reply, const char *name, const char *value);
/* Makes the reply say what the error does. */
void reply_set_error(struct reply *reply, const struct error *error);
/* From any thread: has the handlers of all waiting requests look again. */
void site_announce(struct site *site);
