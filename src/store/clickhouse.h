/*
 * One database of a ClickHouse node or cluster, over HTTP. Any number of threads may use it at once.
 * Whatever ClickHouse refuses or fails to do is ERROR_UNAVAILABLE, so that no sender gives its data up.
 * SQL must suit 18.16 and current releases, and holds outside text only through clickhouse_quote().
 */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"
#include "base/error.h"
#include "store/clickhouse_options.h"
#include "unwind/cursor.h"

/* For an insert, or a query that reads a few rows. */
#define CLICKHOUSE_QUICK_NS (15 * SECOND_NS)

struct clickhouse;

/* Connects, and learns what the server can do and how many replicas the cluster has. The database need not exist. */
struct error *clickhouse_open(const struct clickhouse_options *options, struct clickhouse **clickhouse);
void clickhouse_free(struct clickhouse *clickhouse);
DEFINE_FREEP(clickhouse)

/* These two are letters, digits, `_` and `-`, and so are safe between backquotes. The cluster is NULL for one node. */
const char *clickhouse_database(const struct clickhouse *clickhouse);
const char *clickhouse_cluster(const struct clickhouse *clickhouse);
/* Whether a table can be told to sync each insert to disk. */
bool clickhouse_can_sync(const struct clickhouse *clickhouse);
/* Learns again how many replicas the cluster gives a shard. */
struct error *clickhouse_count_replicas(struct clickhouse *clickhouse);
/* How many of those the worst shard lacked at the last insert. Never waits. */
unsigned clickhouse_missing_replicas(const struct clickhouse *clickhouse);
/*
 * A query avoids a replica that is behind on the table after FROM. This test fails it if the replica is behind on one
 * that a subquery reads. The caller frees it.
 */
char *clickhouse_caught_up_sql(const struct clickhouse *clickhouse, const char *table);

/* The rows, as RowBinary, replace what `rows` held. They are those of every shard, or it is an error. */
__attribute__((format(printf, 4, 5))) struct error *clickhouse_select(struct clickhouse *clickhouse, int64_t timeout_ns,
								      struct buffer *rows, const char *format, ...);
/* The first column of the first row, which is a UInt64; 0 if there is no row. */
__attribute__((format(printf, 3, 4))) struct error *clickhouse_number(struct clickhouse *clickhouse, uint64_t *number,
								      const char *format, ...);
/* A statement with no result. What it inserts must reach every replica. */
__attribute__((format(printf, 3, 4))) struct error *clickhouse_execute(struct clickhouse *clickhouse,
								       int64_t timeout_ns, const char *format, ...);
/* A change of tables, whose database need not exist. Unless it must wait, it is only queued while a replica is down. */
struct error *clickhouse_change(struct clickhouse *clickhouse, int64_t timeout_ns, const char *sql, bool must_wait);

struct insertion {
	const char *into;	   /* "table" or "table (columns)" */
	const struct buffer *rows; /* RowBinary; none does nothing */
	/* A query for a UInt64 that is 0 unless the rows are there; or NULL. It is run if they were sent twice. */
	const char *proof;
	bool is_summed; /* so that the proof must find each row just once */
};

/* On success every live replica has the rows, so any later query sees them. After an error some may be there. */
struct error *clickhouse_insert(struct clickhouse *clickhouse, struct insertion insertion);

/* A string literal, with its quotes. The caller frees it. */
__attribute__((returns_nonnull)) char *clickhouse_quote(const char *text);

/* RowBinary: numbers are little-endian, and an array is buffer_varint() of its length and then its items. */
void row_put_u32(struct buffer *rows, uint32_t value);
void row_put_u64(struct buffer *rows, uint64_t value);
void row_put_double(struct buffer *rows, double value);
void row_put_text(struct buffer *rows, const char *text);
/* A String's bytes, in place. */
struct cursor row_bytes(struct cursor *in);
/* A copy of a String, which the caller frees. */
__attribute__((returns_nonnull)) char *row_text(struct cursor *in);
/* After the last row: an error if the reply was not what its reader took it for. */
struct error *rows_check(const struct cursor *in);
