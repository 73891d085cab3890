/* Requests to the HTTP interface of the nodes that --store names. Any number of threads may use it at once. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "store/clickhouse_options.h"

struct clickhouse_link;

/* Checks the options, and does not connect yet. The caller frees it even after an error. */
struct error *clickhouse_link_new(const struct clickhouse_options *options, struct clickhouse_link **link);
void clickhouse_link_free(struct clickhouse_link *link);

const char *clickhouse_link_database(const struct clickhouse_link *link);
size_t clickhouse_link_node_count(const struct clickhouse_link *link);

struct link_request {
	const char *path;
	const void *body;
	size_t size;
	int64_t timeout_ns;
};

/* The codes of ClickHouse's exceptions that are told apart. */
enum refusal {
	REFUSAL_NO_REPLY = -1,
	REFUSAL_TOO_FEW_LIVE_REPLICAS = 285,
	REFUSAL_ANOTHER_INSERT = 286, /* old releases take one at a time for each table */
	REFUSAL_STALE_REPLICAS = 369,
	REFUSAL_THROW_IF = 395, /* only clickhouse_caught_up_sql() uses it */
};

struct link_outcome {
	enum refusal refusal;
	/* curl sends a request again by itself, on a new connection, if a kept one closes without a reply. */
	bool has_connected;
};

/* Any status but 200 is ERROR_UNAVAILABLE. Requests stay with one node until it gives no reply. */
struct error *clickhouse_link_post(struct clickhouse_link *link, struct link_request request, struct buffer *reply,
				   struct link_outcome *outcome);
