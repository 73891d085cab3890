/* A change is a new row with a higher version, and a removal is one with no value. Merges drop the older rows. */
#include "store/records_clickhouse.h"

#include <inttypes.h>

#include "base/text.h"
#include "store/clickhouse_schema.h"

/* A kind is on one shard, so that a change to several records is one block, and is all or none. */
static const struct clickhouse_step steps[] = {
	{ "records", "kind String, project String, key String, version UInt64, value String",
	  "ORDER BY (kind, project, key)", "cityHash64(kind)", .replaces_by = "version" },
};

static const struct clickhouse_schema schema = { "records", steps, COUNT_OF(steps) };

struct shared_records {
	struct records records;
	struct clickhouse *clickhouse;
};

static struct clickhouse *client_of(struct records *records)
{
	return ((struct shared_records *)records)->clickhouse;
}

/* What is NULL in the name matches all. The caller frees it. */
static char *condition_of(struct record_name name)
{
	const char *const columns[][2] = { { "kind", name.kind }, { "project", name.project }, { "key", name.key } };
	struct buffer condition = { 0 };
	for (size_t i = 0; i < COUNT_OF(columns); i++) {
		CLEANUP(freep) char *value = columns[i][1] ? clickhouse_quote(columns[i][1]) : NULL;
		if (value)
			buffer_printf(&condition, "%s%s = %s", i ? " AND " : "", columns[i][0], value);
	}
	return buffer_text(&condition);
}

static struct error *change(struct records *records, const char *kind, const char *project, const json_t *values)
{
	CLEANUP(freep) char *condition = condition_of((struct record_name){ kind, project });
	CLEANUP(buffer_release) struct buffer rows = { 0 };
	uint64_t version;
	/* So that a change follows those before it, even from a server whose clock is behind. */
	TRY(clickhouse_number(client_of(records), &version, "SELECT max(version) FROM records WHERE %s", condition));
	version = MAX(version + 1, (uint64_t)clock_wall_ns());
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)values, key, value) {
		CLEANUP(freep) char *text = json_is_null(value) ? text_copy("") : json_dumps(value, JSON_COMPACT);
		if (!text)
			return error_new(ERROR_SYSTEM, "a record of the kind '%s' is not a JSON object", kind);
		row_put_text(&rows, kind);
		row_put_text(&rows, project);
		row_put_text(&rows, key);
		row_put_u64(&rows, version);
		row_put_text(&rows, text);
	}
	CLEANUP(freep)
	char *proof = text_format("SELECT count() FROM records WHERE %s AND version = %" PRIu64, condition, version);
	return clickhouse_insert(client_of(records),
				 (struct insertion){ "records (kind, project, key, version, value)", &rows, proof });
}

static struct error *gather(struct records *records, struct record_name name, json_t *projects)
{
	CLEANUP(freep) char *condition = condition_of(name);
	CLEANUP(buffer_release) struct buffer rows = { 0 };
	TRY(clickhouse_select(client_of(records), CLICKHOUSE_QUICK_NS, &rows,
			      "SELECT project, key, argMax(value, version) AS latest FROM records WHERE %s"
			      " GROUP BY project, key HAVING latest != '' ORDER BY project, key",
			      condition));
	struct cursor in = cursor_over(rows.bytes, rows.size);
	while (cursor_left(&in)) {
		CLEANUP(freep) char *project = row_text(&in), *key = row_text(&in), *text = row_text(&in);
		json_t *value = json_loads(text, 0, NULL);
		if (!value)
			return rows_check(&in)
				       ?: error_new(ERROR_SYSTEM,
						    "a record of the kind '%s' in ClickHouse cannot be read",
						    name.kind);
		records_add_listed(projects, project, key, value);
	}
	return rows_check(&in);
}

static struct error *get(struct records *records, struct record_name name, json_t **value)
{
	json_auto_t *projects = json_object();
	TRY(gather(records, name, projects));
	*value = json_incref(json_object_get(json_object_get(projects, name.project), name.key));
	return NULL;
}

static struct error *list(struct records *records, const char *kind, const char *project, json_t *projects)
{
	return gather(records, (struct record_name){ kind, project }, projects);
}

static void free_shared(struct records *records)
{
	free(records);
}

struct error *records_open_clickhouse(struct clickhouse *clickhouse, struct records **records)
{
	static const struct records_calls calls = { change, get, list, free_shared };
	TRY(clickhouse_migrate(clickhouse, &schema));
	*records = memory_copy(&(struct shared_records){ { &calls, .are_shared = true }, clickhouse },
			       sizeof(struct shared_records));
	return NULL;
}
