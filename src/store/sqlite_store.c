#include "store/sqlite_store.h"

#include "base/folder.h"
#include "base/text.h"
#include "store/schema.h"

/*
 * `part` is a partition's id, and `dictionary` a dictionary's role. A partition or a generation that is being dropped
 * has no project. A row of `samples` is a block, whose directory is in `labels`. Blocks of points have a row of
 * `types` with a negative number.
 *
 * Blocks and chunks have no version of their own. A step that changes their form marks the old generations, in a new
 * column, for the old reader, and sets their `is_full`.
 */
static const char *const steps[] = {
	"CREATE TABLE generations (id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT, opened_ns INTEGER,"
	" is_full INTEGER DEFAULT 0);"
	"CREATE TABLE chunks (generation INTEGER, dictionary INTEGER, bytes BLOB);"
	"CREATE INDEX chunks_in_order ON chunks (generation, dictionary);"
	"CREATE TABLE partitions (id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT, generation INTEGER,"
	" written_ns INTEGER, batches INTEGER, first_ns INTEGER, last_ns INTEGER, has_detail INTEGER DEFAULT 1);"
	"CREATE TABLE types (part INTEGER, number INTEGER, name TEXT, unit TEXT,"
	" PRIMARY KEY (part, number)) WITHOUT ROWID;"
	"CREATE TABLE batches (start_ns INTEGER, id BLOB, part INTEGER,"
	" PRIMARY KEY (start_ns, id, part)) WITHOUT ROWID;"
	"CREATE TABLE samples (id INTEGER PRIMARY KEY, part INTEGER, level INTEGER, state INTEGER, type INTEGER,"
	" window_number INTEGER, origin INTEGER, labels BLOB, stacks BLOB);"
	"CREATE INDEX samples_by_time ON samples (part, level, state, type, window_number, origin);"
	"CREATE TABLE losses (part INTEGER, start_ns INTEGER, end_ns INTEGER, origin INTEGER, what INTEGER,"
	" why INTEGER, count INTEGER);"
	"CREATE INDEX losses_by_time ON losses (part, end_ns);",
};

static const struct schema schema = { "kernlight.db", 0x4b4c4442 /* "KLDB" */, steps, COUNT_OF(steps) };

static void free_store(struct store *base)
{
	struct sqlite_store *store = (struct sqlite_store *)base;
	vec_each(intake, &store->intakes) {
		intake_forget(intake);
		series_limit_release(&intake->series);
		free(intake->project);
	}
	vec_release(&store->intakes);
	columns_release(&store->columns);
	sql_close(&store->writer);
	closep(&store->lock_fd);
	free(store->path);
	free(store->folder);
	free(store);
}

struct error *store_copy(const char *folder, const char *destination)
{
	return schema_copy(&schema, folder, destination);
}

static struct store_figures read_figures(struct store *base)
{
	struct sqlite_store *store = (struct sqlite_store *)base;
	pthread_mutex_lock(&store->counting);
	struct store_figures figures = store->figures;
	pthread_mutex_unlock(&store->counting);
	return figures;
}

static void free_source(struct source *source)
{
	free(((struct project_source *)source)->project);
	free(source);
}

static struct source *open_project(struct store *base, const char *project)
{
	struct sqlite_store *store = (struct sqlite_store *)base;
	static const struct source_calls calls = {
		.summarize = sqlite_summarize,
		.find_resolution = sqlite_find_resolution,
		.read_profile = sqlite_read_profile,
		.read_timeline = sqlite_read_timeline,
		.read_losses = sqlite_read_losses,
		.read_points = sqlite_read_points,
		.add_batch = sqlite_add_batch,
		.free = free_source,
	};
	struct project_source *source = NEW(struct project_source);
	*source = (struct project_source){ { &calls, level_window_ns(LEVEL_DETAIL) }, store, text_copy(project) };
	return &source->source;
}

struct error *store_open(const char *folder, const struct store_options *options, struct store **result)
{
	static const struct store_calls calls = { open_project, sqlite_tend, read_figures, free_store };
	struct sqlite_store *store = NEW(struct sqlite_store);
	CLEANUP(store_freep) struct store *base = &store->store;
	*store = (struct sqlite_store){
		.store = { &calls },
		.folder = text_copy(folder),
		.path = schema_path(&schema, folder),
		.lock_fd = -1,
		.options = *options,
		.writing = PTHREAD_MUTEX_INITIALIZER,
		.reading = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
		.counting = PTHREAD_MUTEX_INITIALIZER,
	};
	struct error *error = folder_create(folder) ?: folder_lock(folder, &store->lock_fd);
	if (error)
		return error_remedy(error, error->kind == ERROR_UNAVAILABLE
						   ? "stop it, or give another --data-dir"
						   : "give --data-dir a folder that you can write to");
	TRY(schema_open(&schema, store->path, &store->writer));
	CLEANUP(summary_release) struct summary summary = { 0 };
	sqlite_read_summary(&store->writer, PROJECT_DEFAULT, &summary);
	TRY(sql_finish(&store->writer));
	*result = TAKE(base);
	return NULL;
}
