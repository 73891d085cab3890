/*
 * What the files of the ClickHouse store share. docs/reference/clickhouse.md gives the reasons.
 *
 * Each try at storing a batch has a stamp, which all its rows carry, and ends with a receipt. Only the rows of a
 * batch's first receipt count: so a batch is whole or absent, and counts once, with no transaction and no lock.
 * A roll-up sums what arrived in one hour or day, and has a stamp and a receipt likewise.
 */
#pragma once

#include <inttypes.h>
#include <pthread.h>

#include "base/random.h"
#include "store/clickhouse_schema.h"
#include "store/generation.h"
#include "store/series_limit.h"
#include "store/sqlite_export.h"
#include "store/store.h"

#define QUERY_TIMEOUT_NS (60 * SECOND_NS)
/* No receipt is sent later than this after its stamp, so an hour that ended long enough ago gets no more batches. */
#define RECEIPT_DEADLINE_NS (60 * SECOND_NS)
/* SQL. Nor does one count that was held up on its way, since its hour may have been rolled up without it. */
#define IS_ON_TIME "landed_s < sent_s + 120"

/* SQL for a sum that stops at INT64_MAX, as value_add() does. */
#define SUM(column)                                                                                              \
	"toUInt64(if(sum(toFloat64(" column ")) < 1.5e19 AND sum(" column ") < 9223372036854775807, sum(" column \
	"), 9223372036854775807))"

static inline uint64_t level_window_s(enum level level)
{
	return level_window_ns(level) / SECOND_NS;
}

#define END_OF_STAMPS_S UINT32_MAX

/* A stamp is a Unix second by ClickHouse's clock, above 32 random bits. This is the least of a second. */
static inline uint64_t stamp_at(uint64_t time_s)
{
	return time_s << 32;
}

static inline uint64_t stamp_random(uint64_t time_s)
{
	uint32_t serial;
	random_fill(&serial, sizeof(serial));
	return stamp_at(time_s) | serial;
}

static inline uint64_t stamp_time_s(uint64_t stamp)
{
	return stamp >> 32;
}

/* In the order in which a batch is written. */
enum table {
	TABLE_LABEL_SETS,
	TABLE_FRAMES,
	TABLE_STACKS,
	TABLE_SAMPLES,
	TABLE_POINTS,
	TABLE_EXTENTS,
	TABLE_LOSSES,
	TABLE_BATCHES,
	TABLE_ROLLED_SAMPLES,
	TABLE_ROLLED_POINTS,
	TABLE_ROLLED_EXTENTS,
	TABLE_TYPE_CLAIMS,
	TABLE_ROLL_UPS,
	TABLE_COUNT
};

const char *table_name(enum table table);

/* A kind of row that is rolled up. The texts are lists in SQL. */
struct fact {
	enum table detail, rolled;
	const char *keys; /* besides project and time */
	const char *sums;
	const char *spread; /* the key that chooses a sum's shard; its rows lie together, so that it compresses */
};

extern const struct fact sample_fact, point_fact, extent_fact;

struct project_intake {
	char *project;
	struct series_limit series;
	struct summary known; /* the types that are stored, as last read, or claimed here */
	int64_t known_until_ns;
};

struct clickhouse_store {
	struct store store;
	struct clickhouse *clickhouse;
	struct store_options options;

	pthread_mutex_t types_lock; /* for asking ClickHouse about types; taken before the next */

	pthread_mutex_t lock; /* over these */
	pthread_cond_t flushed;
	VEC(struct project_intake) intakes;
	VEC(struct arrival *) waiting;
	bool is_flushing;
	struct store_figures figures;

	/* For the thread that is flushing. */
	struct map written; /* the entries that today's dictionaries are known to have */
	uint64_t written_day;
	int64_t next_flush_ns;
};

struct clickhouse_source {
	struct source source;
	struct clickhouse_store *store;
	char *project;
	char *quoted; /* the project, for SQL */
};

/* clickhouse_slices.c: which rows hold each sample exactly once. */
struct roll_ups {
	VEC(uint64_t) stamps[LEVEL_COUNT]; /* ascending; one for each hour or day in which something arrived */
	/* What arrived before this has a roll-up of the level; or, for LEVEL_DETAIL, has no detail left. */
	uint64_t marks_s[LEVEL_COUNT];
};

struct error *roll_ups_read(struct clickhouse *clickhouse, struct roll_ups *roll_ups);
/* Fits CLEANUP(). */
void roll_ups_release(struct roll_ups *roll_ups);

/* `to` is not included. */
struct seconds {
	uint64_t from, to;
};

/* The rows of a level that arrived in some time. */
struct slice {
	enum level level;
	struct seconds arrival;
};

/* "FROM … WHERE …", for those of a slice's rows that count and pass `test`; NULL if it has none. The caller frees it.
 */
char *slice_source(const struct clickhouse *clickhouse, const struct roll_ups *roll_ups, const struct fact *fact,
		   struct slice slice, const char *test);

/* A GROUP BY over a range of time. The texts are SQL. */
struct grouping {
	const struct fact *fact;
	struct seconds range;
	enum level top_level; /* the coarsest that the question can use */
	const char *test;     /* of the columns that the table is ordered by */
	const char *columns, *keys;
	const char *filter; /* may use the aliases of `columns`; or NULL */
};

/* A subquery with each slice's groups, which are still to be summed. The caller frees it. */
char *grouping_sql(const struct clickhouse *clickhouse, const struct roll_ups *roll_ups,
		   const struct grouping *grouping);
/* SQL for a long list, as an array. ClickHouse reads one text many times faster than it parses its numbers. */
#define ARRAY_OF(type) "CAST('[%s]' AS Array(" type "))"
/* With commas between. */
void list_add(struct buffer *list, uint64_t number);

/* clickhouse_dictionary.c: label sets, frames and stacks, which are known by hashes of their content. */
struct content_hashes {
	uint64_t *label_sets, *frames, *stacks; /* by id */
};

struct content_hashes content_hashes_of(const struct dictionary *dictionary);
/* Fits CLEANUP(). */
void content_hashes_release(struct content_hashes *hashes);

struct table_rows {
	struct buffer unsent;
	size_t count; /* with those that were sent */
};

static inline struct buffer *table_rows_begin(struct table_rows *rows)
{
	rows->count++;
	return &rows->unsent;
}

/* Adds rows for the entries of a batch that `written` lacks. */
struct entry_writer {
	const struct dictionary *dictionary;
	const struct content_hashes *hashes;
	const char *project;
	uint64_t project_hash, stamp;
	struct map *written;
	struct table_rows *tables;
};

/* Each returns the hash. */
uint64_t entry_write_label_set(const struct entry_writer *writer, uint32_t set);
uint64_t entry_write_stack(const struct entry_writer *writer, uint32_t stack);

/* Entries that were read back. */
struct entries {
	struct dictionary dictionary;
	struct map ids; /* by hash: the caller puts the keys, and reading gives them their values */
};

void entries_init(struct entries *entries);
/* Fits CLEANUP(). */
void entries_release(struct entries *entries);
struct error *entries_read_label_sets(const struct clickhouse_source *source, struct entries *entries);
struct error *entries_read_stacks(const struct clickhouse_source *source, struct entries *entries);

static inline uint32_t entries_id(const struct entries *entries, uint64_t hash)
{
	const union map_value *id = map_find(&entries->ids, hash);
	return id ? id->number : 0;
}

/* clickhouse_flush.c. A batch on its way in, which belongs to the thread that waits for it. */
struct arrival {
	const char *project;
	const struct batch *batch;
	struct packed_batch packed; /* in the batch's ids */
	struct content_hashes hashes;
	struct summary extent;
	uint64_t id; /* from receipt_id() */
	bool is_new, is_done;
	struct error *error;
};

/* Stores them with one insert into each table, and sets `is_new`. For one thread at a time. */
struct error *clickhouse_flush(struct clickhouse_store *store, struct arrival *const *arrivals, size_t count);
/* Makes batches count as stored, with no rows. */
struct error *clickhouse_add_receipts(struct clickhouse *clickhouse, const char *project,
				      const struct batch_name *names, size_t count);
uint64_t receipt_id(const char *project, const struct batch_name *name);
struct error *clickhouse_now_s(struct clickhouse *clickhouse, uint64_t *now_s);

/* clickhouse_types.c. The types of a summary as an Array(String): a name, then its unit, and so on. */
void types_write(struct buffer *rows, const struct summary *summary);
struct error *types_read(struct cursor *in, struct summary *summary);
/* Whether the batch's types may be stored beside the project's. */
struct error *clickhouse_admit_types(struct clickhouse_source *source, const struct arrival *arrival);

/* clickhouse_intake.c. The first needs the store's lock, and holds until that is given up. */
struct project_intake *clickhouse_find_intake(struct clickhouse_store *store, const char *project);
struct error *clickhouse_add_batch(struct source *source, const struct batch *batch, bool *is_new);

/* clickhouse_read.c */
struct error *clickhouse_summarize(struct source *source, struct summary *summary);
struct error *clickhouse_find_resolution(struct source *source, const struct scan *scan, int64_t *resolution_ns);
struct error *clickhouse_read_profile(struct source *source, const struct scan *scan, struct profile *profile);
struct error *clickhouse_read_timeline(struct source *source, const struct scan *scan, struct timeline *timeline);
struct error *clickhouse_read_losses(struct source *source, const struct scan *scan, loss_visitor *visit,
				     void *context);
struct error *clickhouse_read_points(struct source *source, const struct scan *scan, struct point_table *table);

/* clickhouse_upkeep.c */
struct error *clickhouse_tend(struct store *store, int64_t now_ns);
