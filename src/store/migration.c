#include "store/migration.h"

#include <dirent.h>
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "store/clickhouse_store.h"
#include "store/records_clickhouse.h"
#include "store/sql.h"
#include "store/sqlite_export.h"
#include "store/storage_config.h"

struct migration {
	struct clickhouse *clickhouse;
	struct store *from, *to;
	struct objects *bucket; /* or NULL */
	VEC(char *) projects;
};

static void migration_release(struct migration *migration)
{
	vec_each(project, &migration->projects)
		free(*project);
	vec_release(&migration->projects);
	objects_free(migration->bucket);
	store_free(migration->from);
	store_free(migration->to);
	clickhouse_free(migration->clickhouse);
}

static struct error *copy_batch(void *context, const char *project, const struct batch *batch)
{
	struct migration *migration = context;
	bool is_new;
	CLEANUP(source_freep) struct source *source = store_project(migration->to, project);
	return source->calls->add_batch(source, batch, &is_new);
}

static struct error *copy_names(void *context, const char *project, const struct batch_name *names, size_t count)
{
	struct migration *migration = context;
	if (!migration->projects.count || strcmp(migration->projects.items[migration->projects.count - 1], project))
		vec_push(&migration->projects, text_copy(project));
	return clickhouse_add_receipts(migration->clickhouse, project, names, count);
}

static struct error *read_total(struct source *source, const char *type, int64_t *total)
{
	struct scan all = scan_unfiltered((struct scan){ type, 0, INT64_MAX / DAY_NS * DAY_NS });
	if (strcmp(type, SCAN_POINTS))
		return source->calls->read_timeline(source, &all, &(struct timeline){ 0, all.to_ns, 1, total });
	CLEANUP(point_table_freep)
	struct point_table *table = point_table_new((struct point_shape){ .keys = (const char *[]){ NULL } });
	TRY(source->calls->read_points(source, &all, table));
	vec_each(sum, &table->sums)
		*total += (int64_t)sum->count;
	return NULL;
}

static struct error *compare_total(struct source *from, struct source *to, const char *project, const char *type)
{
	int64_t ours = 0, theirs = 0;
	TRY(read_total(from, type, &ours));
	TRY(read_total(to, type, &theirs));
	const char *what = strcmp(type, SCAN_POINTS) ? type : "points";
	if (ours != theirs)
		return error_new(ERROR_CORRUPT,
				 "project %s has %" PRId64 " of %s in SQLite but %" PRId64
				 " in ClickHouse: migrate into a new database, before any server writes to it",
				 project, ours, what, theirs);
	log_info("project %s has %" PRId64 " of %s in both", project, ours, what);
	return NULL;
}

static struct error *verify(const struct migration *migration, const char *project)
{
	CLEANUP(source_freep) struct source *from = store_project(migration->from, project);
	CLEANUP(source_freep) struct source *to = store_project(migration->to, project);
	CLEANUP(summary_release) struct summary summary = { 0 };
	TRY(from->calls->summarize(from, &summary));
	vec_each(type, &summary.types)
		TRY(compare_total(from, to, project, type->name));
	return compare_total(from, to, project, SCAN_POINTS);
}

/* A record that ClickHouse has already keeps its value. */
static struct error *copy_records(const char *folder, struct clickhouse *clickhouse)
{
	CLEANUP(records_freep) struct records *from = NULL, *to = NULL;
	TRY(records_open(folder, &from));
	TRY(records_open_clickhouse(clickhouse, &to));
	CLEANUP(freep) char *path = text_format("%s/records.db", folder);
	CLEANUP(sql_close) struct sql sql = sql_open(path, SQLITE_OPEN_READONLY);
	STATEMENT *sets = sql_prepare(&sql, "SELECT DISTINCT kind, project FROM records");
	while (sql_step(&sql, sets)) {
		const char *kind = sql_text(sets, 0), *project = sql_text(sets, 1);
		json_auto_t *values = NULL, *present = NULL;
		TRY(records_list_project(from, kind, project, &values));
		TRY(records_list_project(to, kind, project, &present));
		json_object_update(values, present);
		TRY(records_change(to, kind, project, values));
	}
	return sql_finish(&sql);
}

static void note_size(void *sizes, const struct object_info *object)
{
	json_object_set_new(sizes, object->name, json_integer((json_int_t)object->size_bytes));
}

static struct error *list_sizes(struct objects *objects, json_t *sizes)
{
	TRY(objects->calls->list(objects, "captures", note_size, sizes));
	return objects->calls->list(objects, "symbols", note_size, sizes);
}

/* An object appears whole or not at all, and the bucket checks each against its checksum. */
static struct error *copy_objects(const char *folder, struct objects *bucket)
{
	CLEANUP(objects_freep) struct objects *from = NULL;
	json_auto_t *ours = json_object(), *theirs = json_object();
	TRY(objects_open_folder(folder, &from));
	TRY(list_sizes(from, ours));
	if (!json_object_size(ours))
		return NULL;
	if (!bucket) {
		log_warning("%zu files of captures and symbols stay in %s, where only a server with that --data-dir "
			    "finds them: run this again with --storage-config",
			    json_object_size(ours), folder);
		return NULL;
	}
	TRY(list_sizes(bucket, theirs));
	const char *name;
	json_t *size;
	json_object_foreach(ours, name, size) {
		CLEANUP(closep) int fd = -1;
		if (!json_equal(size, json_object_get(theirs, name)))
			TRY(from->calls->get(from, name, &fd) ?: bucket->calls->put(bucket, name, fd));
	}
	log_info("the bucket has all %zu files of captures and symbols", json_object_size(ours));
	return NULL;
}

/* Their batches are in files that only a server by itself reads. */
static struct error *refuse_unstored_captures(const char *folder)
{
	CLEANUP(freep) char *path = text_format("%s/captures", folder);
	DIR *captures = opendir(path);
	const struct dirent *entry = NULL;
	while (captures && (entry = readdir(captures)) && entry->d_name[0] == '.')
		;
	struct error *error = entry ? error_new(ERROR_USAGE,
						"the capture %s is not stored yet: start the server, let the capture "
						"end or delete it, and stop the server again",
						entry->d_name)
				    : NULL;
	if (captures)
		closedir(captures);
	return error;
}

struct error *migration_run(const char *folder, const struct clickhouse_options *destination,
			    const char *storage_config)
{
	CLEANUP(freep) char *database = text_format("%s/kernlight.db", folder);
	if (access(database, F_OK))
		return error_new(ERROR_NOT_FOUND, "there is no %s: give --data-dir a server's folder", database);
	struct store_options options = STORE_DEFAULT_OPTIONS;
	options.max_series = INT64_MAX;
	CLEANUP(migration_release) struct migration migration = { 0 };
	TRY(store_open(folder, &options, &migration.from));
	TRY(refuse_unstored_captures(folder));
	if (storage_config)
		TRY(objects_open_for_server(storage_config, folder, &migration.bucket));
	TRY(clickhouse_open(destination, &migration.clickhouse));
	TRY(store_open_clickhouse(migration.clickhouse, &options, &migration.to));
	struct error *error = sqlite_export(migration.from, (struct export_sink){ copy_batch, copy_names, &migration })
				      ?: copy_objects(folder, migration.bucket);
	if (error)
		return error_remedy(error, "then run the same command, which goes on from here");
	vec_each(project, &migration.projects)
		TRY(verify(&migration, *project));
	TRY(copy_records(folder, migration.clickhouse));
	struct store_figures figures = store_figures(migration.to);
	log_info("copied %" PRIu64 " pieces, and found %" PRIu64 " there already", figures.batches,
		 figures.repeated_batches);
	return NULL;
}
