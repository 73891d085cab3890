/*
 * Dropping data. Taking its project away hides a partition at once; its rows then go a few at a time, so that batches
 * never wait long and a crash only leaves the rest for later. Ages are by arrival: a wrong clock keeps nothing for
 * ever.
 */
#include "store/ladder.h"
#include "store/sqlite_store.h"

#define DROPPED_PARTITIONS "(SELECT id FROM partitions WHERE project IS NULL)"
#define DROPPED_GENERATIONS "(SELECT id FROM generations WHERE project IS NULL)"
/* The rows of a step are few enough for its log to fit in the disk's reserve. */
#define SOME_OF(table, condition) \
	"DELETE FROM " table " WHERE rowid IN (SELECT rowid FROM " table " WHERE " condition " LIMIT 256)"
#define RECEIPTS_IN_A_STEP 8192

/* Each is repeated until it changes nothing, in this order. */
static const char *const sweeps[] = {
	SOME_OF("samples", "part IN " DROPPED_PARTITIONS),
	SOME_OF("losses", "part IN " DROPPED_PARTITIONS),
	SOME_OF("samples",
		"part IN (SELECT id FROM partitions WHERE NOT has_detail) AND level IN (0, 3) AND state = 1"),
	SOME_OF("chunks", "generation IN " DROPPED_GENERATIONS),
	"DELETE FROM generations WHERE project IS NULL",
	("DELETE FROM types WHERE part IN " DROPPED_PARTITIONS),
};
_Static_assert(LEVEL_DETAIL == 0 && LEVEL_MINUTE == 3 && BLOCK_WAITING == 0 && BLOCK_ROLLED == 1,
	       "the statements spell them out");

/* Returns how many rows it changed. */
static int change(struct sql *sql, const char *text, int64_t number)
{
	STATEMENT *statement = sql_prepare(sql, text);
	if (sqlite3_bind_parameter_count(statement))
		SQL_BIND(statement, number);
	sql_step(sql, statement);
	return sql->error ? 0 : sqlite3_changes(sql->database);
}

static bool is_kept(struct sql *sql, const char *text, int64_t id)
{
	STATEMENT *find = sql_prepare(sql, text);
	SQL_BIND(find, id);
	return sql_step(sql, find);
}

/* `hiding` takes the project from some partitions. */
static struct error *hide(const struct upkeep *upkeep, const char *hiding, int64_t number, int *count)
{
	struct sql *sql = upkeep_begin_step(upkeep);
	*count = change(sql, hiding, number);
	if (!*count)
		return upkeep_end_step(upkeep);
	sql_execute(sql, "UPDATE generations SET project = NULL"
			 " WHERE id NOT IN (SELECT generation FROM partitions WHERE project IS NOT NULL)");
	vec_each(intake, &upkeep->store->intakes) {
		summary_release(&intake->known);
		if (!is_kept(sql, "SELECT 1 FROM partitions WHERE id = ? AND project IS NOT NULL",
			     intake->partition.id))
			intake_forget(intake);
	}
	return upkeep_end_step(upkeep);
}

/* Ids are in the order of their batches' times, where those of other partitions lie between. False after the last. */
static bool sweep_receipts(struct sql *sql, int64_t *from_ns, int64_t last_ns)
{
	STATEMENT *find =
		sql_prepare(sql, "SELECT start_ns FROM batches WHERE start_ns >= ? ORDER BY 1 LIMIT 1 OFFSET ?");
	SQL_BIND(find, *from_ns, RECEIPTS_IN_A_STEP);
	int64_t until_ns = sql_step(sql, find) ? MIN(sqlite3_column_int64(find, 0), last_ns) : last_ns;
	sqlite3_reset(find);
	STATEMENT *deletion =
		sql_prepare(sql, "DELETE FROM batches WHERE start_ns BETWEEN ? AND ? AND part IN " DROPPED_PARTITIONS);
	SQL_BIND(deletion, *from_ns, until_ns);
	sql_step(sql, deletion);
	*from_ns = until_ns + (until_ns < last_ns);
	return until_ns < last_ns;
}

/* The partitions' own `first_ns` keeps the place, for the next step or the next call. */
static bool finish_partitions(struct sql *sql)
{
	int64_t from_ns = sql_number(sql, "SELECT min(first_ns) FROM partitions WHERE project IS NULL");
	int64_t last_ns = sql_number(sql, "SELECT max(last_ns) FROM partitions WHERE project IS NULL");
	if (sweep_receipts(sql, &from_ns, last_ns))
		return change(sql, "UPDATE partitions SET first_ns = max(first_ns, ?) WHERE project IS NULL", from_ns);
	sql_execute(sql, "DELETE FROM partitions WHERE project IS NULL");
	return false;
}

/* Gives 1 MiB of free pages back to the file system. */
static bool shrink(struct sql *sql)
{
	int64_t before = sql_number(sql, "PRAGMA freelist_count");
	if (before)
		sql_execute(sql, "PRAGMA incremental_vacuum(256)");
	return sql_number(sql, "PRAGMA freelist_count") < before;
}

/* Everything that is hidden, unless time runs out. */
static struct error *sweep(const struct upkeep *upkeep)
{
	for (size_t i = 0; i < COUNT_OF(sweeps) + 2 && upkeep_has_time(upkeep);) {
		struct sql *sql = upkeep_begin_step(upkeep);
		bool has_more = i < COUNT_OF(sweeps)	? change(sql, sweeps[i], 0)
				: i == COUNT_OF(sweeps) ? finish_partitions(sql)
							: shrink(sql);
		/* So that the next step writes over this one's log, on a disk that may be full. */
		sql_execute(sql, "COMMIT; PRAGMA wal_checkpoint(PASSIVE)");
		TRY(upkeep_end_step(upkeep));
		i += !has_more;
	}
	return NULL;
}

static struct error *drop_for_size(const struct upkeep *upkeep)
{
	static const char hiding[] = "UPDATE partitions SET project = NULL WHERE id = (SELECT id FROM partitions ORDER "
				     "BY written_ns LIMIT 1)"
				     " AND (SELECT (page_count - freelist_count) * page_size"
				     " FROM pragma_page_count, pragma_freelist_count, pragma_page_size) > ?";
	for (int count = 1; count && upkeep->store->options.max_bytes && upkeep_has_time(upkeep);) {
		TRY(hide(upkeep, hiding, upkeep->store->options.max_bytes, &count));
		STORE_COUNT(upkeep->store, dropped_for_size, count);
		TRY(sweep(upkeep));
	}
	return NULL;
}

/* Only once its detail is all rolled up. Later batches then start a new partition. */
static struct error *hide_detail(const struct upkeep *upkeep)
{
	struct sql *sql = upkeep_begin_step(upkeep);
	int64_t before_ns = upkeep->now_ns - upkeep->store->options.detail_retention_ns;
	if (change(sql,
		   "UPDATE partitions SET has_detail = 0 WHERE has_detail AND written_ns < ? AND NOT EXISTS"
		   " (SELECT 1 FROM samples WHERE part = partitions.id AND level IN (0, 3) AND state = 0)",
		   before_ns))
		vec_each(intake, &upkeep->store->intakes)
			if (!is_kept(sql, "SELECT 1 FROM partitions WHERE id = ? AND has_detail", intake->partition.id))
				intake_close_partition(intake);
	return upkeep_end_step(upkeep);
}

struct error *sqlite_apply_retention(const struct upkeep *upkeep)
{
	int count;
	TRY(hide(upkeep, "UPDATE partitions SET project = NULL WHERE project IS NOT NULL AND written_ns < ?",
		 upkeep->now_ns - upkeep->store->options.retention_ns, &count));
	STORE_COUNT(upkeep->store, dropped_for_age, count);
	TRY(hide_detail(upkeep));
	TRY(sweep(upkeep));
	return drop_for_size(upkeep);
}
