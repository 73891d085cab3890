#include "store/clickhouse_schema.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

#define CHANGE_TIMEOUT_NS (60 * SECOND_NS)
#define TRIES 5
#define PAUSE_US 200000

static const struct clickhouse_step versions = { "schema_versions", "owner String, steps UInt64", "ORDER BY owner",
						 "0" };

static char *on_cluster(const struct clickhouse *clickhouse)
{
	const char *cluster = clickhouse_cluster(clickhouse);
	return cluster ? text_format(" ON CLUSTER `%s`", cluster) : text_copy("");
}

char *clickhouse_local_table(const struct clickhouse *clickhouse, const char *table)
{
	return text_format("`%s`.%s%s", clickhouse_database(clickhouse), table,
			   clickhouse_cluster(clickhouse) ? "_local" : "");
}

struct error *clickhouse_drop_partition(struct clickhouse *clickhouse, const char *table, uint64_t partition)
{
	CLEANUP(freep) char *local = clickhouse_local_table(clickhouse, table), *where = on_cluster(clickhouse);
	CLEANUP(freep) char *sql = text_format("ALTER TABLE %s%s DROP PARTITION %" PRIu64, local, where, partition);
	return clickhouse_change(clickhouse, CHANGE_TIMEOUT_NS, sql, false);
}

/* Two servers that make the same change at the same moment can fail each other. */
static struct error *change(struct clickhouse *clickhouse, const char *sql)
{
	for (int try = 1;; try++) {
		struct error *error = clickhouse_change(clickhouse, CHANGE_TIMEOUT_NS, sql, true);
		/* 18.16 has no ADD COLUMN IF NOT EXISTS. */
		bool was_made = error && text_starts_with(sql, "ALTER") && strstr(error->message, "already exists");
		if (!error || (try == TRIES && !was_made))
			return error;
		error_free(error);
		if (was_made)
			return NULL;
		usleep(PAUSE_US * try);
	}
}

static char *engine_of(const struct clickhouse *clickhouse, const struct clickhouse_step *step)
{
	const char *family = step->replaces_by ? "ReplacingMergeTree" : "MergeTree";
	if (!clickhouse_cluster(clickhouse))
		return text_format("%s(%s)", family, step->replaces_by ?: "");
	return text_format("Replicated%s('/clickhouse/tables/{shard}/%s/%s', '{replica}'%s%s)", family,
			   clickhouse_database(clickhouse), step->table, step->replaces_by ? ", " : "",
			   step->replaces_by ?: "");
}

static char *local_statement(const struct clickhouse *clickhouse, const struct clickhouse_step *step)
{
	CLEANUP(freep) char *local = clickhouse_local_table(clickhouse, step->table), *where = on_cluster(clickhouse);
	if (step->alteration)
		return text_format("ALTER TABLE %s%s %s", local, where, step->alteration);
	CLEANUP(freep) char *engine = engine_of(clickhouse, step);
	return text_format(
		"CREATE TABLE IF NOT EXISTS %s%s (%s) ENGINE = %s %s%s", local, where, step->columns, engine,
		step->keys,
		clickhouse_can_sync(clickhouse) ? " SETTINGS fsync_after_insert = 1, fsync_part_directory = 1" : "");
}

static char *distributed_statement(const struct clickhouse *clickhouse, const struct clickhouse_step *step)
{
	const char *database = clickhouse_database(clickhouse), *cluster = clickhouse_cluster(clickhouse);
	if (step->alteration)
		return text_format("ALTER TABLE `%s`.%s ON CLUSTER `%s` %s", database, step->table, cluster,
				   step->alteration);
	return text_format("CREATE TABLE IF NOT EXISTS `%s`.%s ON CLUSTER `%s` (%s)"
			   " ENGINE = Distributed('%s', '%s', '%s_local', toUInt64(%s))",
			   database, step->table, cluster, step->columns, cluster, database, step->table,
			   step->shard_key);
}

static struct error *take_step(struct clickhouse *clickhouse, const struct clickhouse_step *step)
{
	CLEANUP(freep) char *local = local_statement(clickhouse, step);
	TRY(change(clickhouse, local));
	if (!clickhouse_cluster(clickhouse))
		return NULL;
	CLEANUP(freep) char *distributed = distributed_statement(clickhouse, step);
	return change(clickhouse, distributed);
}

/* Tables of one node among those of a cluster would give each node its own answers. */
static struct error *check_layout(struct clickhouse *clickhouse)
{
	uint64_t misfits;
	TRY(clickhouse_number(clickhouse, &misfits,
			      "SELECT count() FROM system.tables WHERE database = '%s' AND name = '%s'"
			      " AND engine %s 'Distributed'",
			      clickhouse_database(clickhouse), versions.table,
			      clickhouse_cluster(clickhouse) ? "!=" : "="));
	if (!misfits)
		return NULL;
	return error_new(ERROR_USAGE, "the database '%s' was made %s --store-cluster: do the same, or name another",
			 clickhouse_database(clickhouse), clickhouse_cluster(clickhouse) ? "without" : "with");
}

static struct error *count_steps(struct clickhouse *clickhouse, const char *owner, uint64_t *taken)
{
	return clickhouse_number(clickhouse, taken, "SELECT max(steps) FROM %s WHERE owner = '%s'", versions.table,
				 owner);
}

/* An existing database is not created again, which needs fewer rights, and no replica that is down. */
static struct error *find_version(struct clickhouse *clickhouse, const char *owner, uint64_t *taken)
{
	CLEANUP(error_freep) struct error *missing = count_steps(clickhouse, owner, taken);
	if (!missing)
		return check_layout(clickhouse);
	CLEANUP(error_freep) struct error *no_database = clickhouse_number(clickhouse, taken, "SELECT toUInt64(0)");
	CLEANUP(freep) char *where = on_cluster(clickhouse);
	CLEANUP(freep)
	char *create = text_format("CREATE DATABASE IF NOT EXISTS `%s`%s", clickhouse_database(clickhouse), where);
	if (no_database || clickhouse_cluster(clickhouse))
		TRY(change(clickhouse, create));
	TRY(check_layout(clickhouse));
	TRY(take_step(clickhouse, &versions));
	return count_steps(clickhouse, owner, taken);
}

struct error *clickhouse_migrate(struct clickhouse *clickhouse, const struct clickhouse_schema *schema)
{
	uint64_t taken;
	TRY(find_version(clickhouse, schema->owner, &taken));
	if (taken > schema->count)
		return error_new(ERROR_UNSUPPORTED,
				 "the %s in ClickHouse's '%s' have schema version %" PRIu64
				 ", newer than this kernlight knows (%zu): upgrade it",
				 schema->owner, clickhouse_database(clickhouse), taken, schema->count);
	if (taken == schema->count)
		return NULL;
	for (; taken < schema->count; taken++)
		TRY(take_step(clickhouse, &schema->steps[taken]));
	CLEANUP(buffer_release) struct buffer row = { 0 };
	row_put_text(&row, schema->owner);
	row_put_u64(&row, taken);
	return clickhouse_insert(clickhouse, (struct insertion){ versions.table, &row });
}
