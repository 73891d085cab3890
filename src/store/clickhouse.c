#include "store/clickhouse.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "net/http_client.h"
#include "store/clickhouse_link.h"

/* A replica that has lacked a part for so long is not read. ClickHouse counts it in whole seconds. */
#define STALE_S 3
/* For a replica that dies during a query, or is just catching up. */
#define CLUSTER_TRIES 3

/*
 * Without the first, an error after the first rows would come with status 200. The rest overrule a profile that would
 * give part of an answer, acknowledge an insert early or take it in pieces; and let a large GROUP BY spill to disk.
 */
#define SETTINGS                                                                                           \
	"/?wait_end_of_query=1&skip_unavailable_shards=0&read_overflow_mode=throw&set_overflow_mode=throw" \
	"&group_by_overflow_mode=throw&result_overflow_mode=throw&timeout_overflow_mode=throw"             \
	"&max_bytes_before_external_group_by=2000000000&distributed_aggregation_memory_efficient=1"        \
	"&fallback_to_stale_replicas_for_distributed_queries=0&insert_distributed_sync=1"                  \
	"&max_insert_block_size=100000000&default_format=RowBinary"

/* Those that only later releases have. Without the last, a day of over 50 GB would never be dropped. */
static const char *const later_settings[][2] = {
	{ "async_insert", "0" },
	{ "insert_quorum_parallel", "1" },
	{ "use_query_cache", "0" },
	{ "max_partition_size_to_drop", "0" },
};

struct clickhouse {
	struct clickhouse_link *link;
	char *cluster;
	bool can_sync;
	struct buffer settings; /* the start of every path */
	unsigned min_replicas;
	atomic_uint replicas;	      /* of the shard that has fewest */
	atomic_uint missing_replicas; /* at the last insert */
};

struct statement {
	const char *sql;
	const struct buffer *rows; /* to insert, or NULL */
	int64_t timeout_ns;
	bool is_outside; /* of the database */
	unsigned absent; /* how many replicas of a shard it does without */
};

static char *path_of(struct clickhouse *clickhouse, const struct statement *statement)
{
	struct buffer path = { 0 };
	buffer_append(&path, clickhouse->settings.bytes, clickhouse->settings.size);
	int64_t seconds = statement->timeout_ns / SECOND_NS;
	/* Shards are sent the query as ClickHouse spells it, which is longer. */
	buffer_printf(&path, "&max_execution_time=%" PRId64 "&insert_quorum_timeout=%" PRId64 "&max_query_size=%zu",
		      seconds, seconds * 1000 / 3, 4 * strlen(statement->sql) + (1 << 18));
	int quorum = (int)clickhouse->replicas - (int)statement->absent;
	buffer_printf(&path, "&insert_quorum=%d", quorum > 1 ? quorum : 0);
	if (statement->absent)
		buffer_string(&path, "&distributed_ddl_task_timeout=0");
	http_path_add(&path, "database", statement->is_outside ? NULL : clickhouse_database(clickhouse));
	http_path_add(&path, "query", statement->rows ? statement->sql : NULL);
	return buffer_text(&path);
}

static struct error *send_once(struct clickhouse *clickhouse, const struct statement *statement, struct buffer *reply,
			       struct link_outcome *outcome)
{
	CLEANUP(buffer_release) struct buffer unwanted = { 0 };
	CLEANUP(freep) char *path = path_of(clickhouse, statement);
	const struct buffer *rows = statement->rows;
	struct link_request request = { path, rows ? (const void *)rows->bytes : statement->sql,
					rows ? rows->size : strlen(statement->sql), statement->timeout_ns };
	return clickhouse_link_post(clickhouse->link, request, reply ?: &unwanted, outcome);
}

static void pause_briefly(void)
{
	uint8_t jitter;
	random_fill(&jitter, sizeof(jitter));
	usleep((10 + jitter % 64) * 1000);
}

/* What failed slowly is not tried again, so that a slow ClickHouse gets no more work. */
static int64_t last_try_ns(const struct statement *statement)
{
	return clock_monotonic_ns() + MIN(statement->timeout_ns, CLICKHOUSE_QUICK_NS) / 3;
}

static struct error *read_rows(struct clickhouse *clickhouse, struct statement statement, struct buffer *rows)
{
	size_t tries = clickhouse->cluster ? MAX(CLUSTER_TRIES, clickhouse_link_node_count(clickhouse->link)) : 1;
	for (int64_t end_ns = last_try_ns(&statement);; pause_briefly()) {
		struct link_outcome outcome;
		struct error *error = send_once(clickhouse, &statement, rows, &outcome);
		if (!error || !--tries || clock_monotonic_ns() > end_ns)
			return error;
		error_free(error);
	}
}

#define FORMATTED(format)                                     \
	({                                                    \
		va_list arguments;                            \
		va_start(arguments, format);                  \
		char *text = text_vformat(format, arguments); \
		va_end(arguments);                            \
		text;                                         \
	})

struct error *clickhouse_select(struct clickhouse *clickhouse, int64_t timeout_ns, struct buffer *rows,
				const char *format, ...)
{
	CLEANUP(freep) char *sql = FORMATTED(format);
	return read_rows(clickhouse, (struct statement){ sql, .timeout_ns = timeout_ns }, rows);
}

static struct error *read_number(struct clickhouse *clickhouse, const char *sql, bool is_outside, uint64_t *number)
{
	CLEANUP(buffer_release) struct buffer rows = { 0 };
	TRY(read_rows(clickhouse, (struct statement){ sql, NULL, CLICKHOUSE_QUICK_NS, is_outside }, &rows));
	struct cursor in = cursor_over(rows.bytes, rows.size);
	*number = rows.size ? cursor_u64(&in) : 0;
	return rows_check(&in);
}

struct error *clickhouse_number(struct clickhouse *clickhouse, uint64_t *number, const char *format, ...)
{
	CLEANUP(freep) char *sql = FORMATTED(format);
	return read_number(clickhouse, sql, false, number);
}

struct error *clickhouse_execute(struct clickhouse *clickhouse, int64_t timeout_ns, const char *format, ...)
{
	CLEANUP(freep) char *sql = FORMATTED(format);
	return send_once(clickhouse, &(struct statement){ sql, .timeout_ns = timeout_ns }, NULL,
			 &(struct link_outcome){ 0 });
}

struct error *clickhouse_change(struct clickhouse *clickhouse, int64_t timeout_ns, const char *sql, bool must_wait)
{
	struct statement statement = { sql, NULL, timeout_ns, true, must_wait ? 0 : clickhouse->missing_replicas };
	return send_once(clickhouse, &statement, NULL, &(struct link_outcome){ 0 });
}

/*
 * An insert has one quorum for all shards. So it asks for every replica, and then for one fewer each time that some
 * shard has too few: a shard that has taken the rows knows them again, and ignores them.
 */
static struct error *send_rows(struct clickhouse *clickhouse, struct statement *statement, bool *is_resent,
			       struct link_outcome *outcome)
{
	size_t nodes_left = clickhouse_link_node_count(clickhouse->link);
	for (int64_t end_ns = last_try_ns(statement);; *is_resent = true) {
		struct error *error = send_once(clickhouse, statement, NULL, outcome);
		bool is_in_time = clock_monotonic_ns() < end_ns;
		if (outcome->refusal == REFUSAL_TOO_FEW_LIVE_REPLICAS) {
			if (++statement->absent + clickhouse->min_replicas > clickhouse->replicas)
				return error_wrap(error, "a shard has fewer live replicas than --store-min-replicas");
		} else if (outcome->refusal == REFUSAL_ANOTHER_INSERT && is_in_time) {
			pause_briefly();
		} else if (outcome->refusal != REFUSAL_NO_REPLY || !is_in_time || !--nodes_left) {
			return error;
		}
		error_free(error);
	}
}

/* A shard also ignores rows that it took on a replica which then died, and which it will give up. */
static struct error *prove(struct clickhouse *clickhouse, const char *proof)
{
	for (int try = 0; try < CLUSTER_TRIES; try++, pause_briefly()) {
		uint64_t holds;
		TRY(read_number(clickhouse, proof, false, &holds));
		if (holds)
			return NULL;
	}
	return error_new(ERROR_UNAVAILABLE, "ClickHouse does not have the rows as they were sent: try again");
}

static void note_missing_replicas(struct clickhouse *clickhouse, unsigned missing)
{
	if (atomic_exchange(&clickhouse->missing_replicas, missing) == missing)
		return;
	if (missing)
		log_warning("a shard of ClickHouse has %u of its %u replicas: new data has fewer copies, and roll-ups "
			    "wait, until the rest are started",
			    clickhouse->replicas - missing, clickhouse->replicas);
	else
		log_info("ClickHouse has all its replicas again");
}

struct error *clickhouse_insert(struct clickhouse *clickhouse, struct insertion insertion)
{
	if (!insertion.rows->size)
		return NULL;
	CLEANUP(freep) char *sql = text_format("INSERT INTO %s FORMAT RowBinary", insertion.into);
	struct statement statement = { sql, insertion.rows, CLICKHOUSE_QUICK_NS };
	struct link_outcome outcome;
	bool is_resent = false;
	TRY(send_rows(clickhouse, &statement, &is_resent, &outcome));
	note_missing_replicas(clickhouse, statement.absent);
	bool is_in_doubt = is_resent || (insertion.is_summed && outcome.has_connected);
	return is_in_doubt && insertion.proof ? prove(clickhouse, insertion.proof) : NULL;
}

struct error *clickhouse_count_replicas(struct clickhouse *clickhouse)
{
	uint64_t replicas = 1;
	CLEANUP(freep)
	char *sql = text_format("SELECT min(replicas) FROM (SELECT count() AS replicas FROM system.clusters"
				" WHERE cluster = '%s' GROUP BY shard_num)",
				clickhouse->cluster ?: "");
	if (clickhouse->cluster)
		TRY(read_number(clickhouse, sql, true, &replicas));
	if (!replicas)
		return error_new(ERROR_USAGE,
				 "ClickHouse has no cluster '%s': give --store-cluster a name from system.clusters",
				 clickhouse->cluster);
	if (replicas < clickhouse->min_replicas)
		return error_new(ERROR_USAGE,
				 "--store-min-replicas is %u, but a shard has only %" PRIu64
				 ": lower it, or give --store-cluster a cluster that has more",
				 clickhouse->min_replicas, replicas);
	clickhouse->replicas = replicas;
	return NULL;
}

static struct error *probe(struct clickhouse *clickhouse)
{
	uint64_t is_known;
	for (size_t i = 0; i < COUNT_OF(later_settings); i++) {
		CLEANUP(freep)
		char *sql = text_format("SELECT count() FROM system.settings WHERE name = '%s'", later_settings[i][0]);
		TRY(read_number(clickhouse, sql, true, &is_known));
		if (is_known)
			buffer_printf(&clickhouse->settings, "&%s=%s", later_settings[i][0], later_settings[i][1]);
	}
	TRY(read_number(clickhouse, "SELECT count() FROM system.merge_tree_settings WHERE name = 'fsync_after_insert'",
			true, &is_known));
	clickhouse->can_sync = is_known;
	return clickhouse_count_replicas(clickhouse);
}

struct error *clickhouse_open(const struct clickhouse_options *options, struct clickhouse **result)
{
	CLEANUP(clickhouse_freep) struct clickhouse *clickhouse = NEW(struct clickhouse);
	clickhouse->cluster = options->cluster ? text_copy(options->cluster) : NULL;
	clickhouse->min_replicas = options->min_replicas ?: 1;
	buffer_printf(&clickhouse->settings,
		      SETTINGS "&max_replica_delay_for_distributed_queries=%d&insert_deduplicate=%d", STALE_S,
		      !!options->cluster);
	TRY(clickhouse_link_new(options, &clickhouse->link));
	TRY(probe(clickhouse));
	*result = TAKE(clickhouse);
	return NULL;
}

void clickhouse_free(struct clickhouse *clickhouse)
{
	if (!clickhouse)
		return;
	clickhouse_link_free(clickhouse->link);
	buffer_release(&clickhouse->settings);
	free(clickhouse->cluster);
	free(clickhouse);
}

const char *clickhouse_database(const struct clickhouse *clickhouse)
{
	return clickhouse_link_database(clickhouse->link);
}

const char *clickhouse_cluster(const struct clickhouse *clickhouse)
{
	return clickhouse->cluster;
}

bool clickhouse_can_sync(const struct clickhouse *clickhouse)
{
	return clickhouse->can_sync;
}

unsigned clickhouse_missing_replicas(const struct clickhouse *clickhouse)
{
	return clickhouse->missing_replicas;
}

char *clickhouse_caught_up_sql(const struct clickhouse *clickhouse, const char *table)
{
	if (!clickhouse->cluster)
		return text_copy("1");
	return text_format("0 IN (SELECT throwIf(max(absolute_delay) >= %d) FROM system.replicas"
			   " WHERE database = '%s' AND table = '%s_local')",
			   STALE_S, clickhouse_database(clickhouse), table);
}
