/*
 * Tables in ClickHouse, and their migrations. Each owner has a list of steps, to which it only ever adds. There is no
 * lock: a step does no harm when it is repeated, so servers that start together may all take it.
 *
 * On a cluster a table is a replicated NAME_local on each node, and a Distributed NAME over those. Queries use NAME.
 */
#pragma once

#include "store/clickhouse.h"

/* Creates a table; or, with `alteration`, changes one. */
struct clickhouse_step {
	const char *table;
	const char *columns;	 /* "project String, id UInt64" */
	const char *keys;	 /* "PARTITION BY day ORDER BY (project, id)" */
	const char *shard_key;	 /* an integer expression; rows that replace each other must agree on it */
	const char *replaces_by; /* makes a ReplacingMergeTree with this version column; NULL for a MergeTree */
	const char *alteration;	 /* "ADD COLUMN size UInt64"; 18.16 refuses it on a cluster */
};

struct clickhouse_schema {
	const char *owner; /* stored */
	const struct clickhouse_step *steps;
	size_t count;
};

/* Creates the database if need be, and takes the steps that it lacks. One with more steps is ERROR_UNSUPPORTED. */
struct error *clickhouse_migrate(struct clickhouse *clickhouse, const struct clickhouse_schema *schema);

/* The quoted name of what holds a shard's own rows, for subqueries that stay in the shard. The caller frees it. */
char *clickhouse_local_table(const struct clickhouse *clickhouse, const char *table);
/* On every shard and replica; one that is down does it when it returns. */
struct error *clickhouse_drop_partition(struct clickhouse *clickhouse, const char *table, uint64_t partition);
