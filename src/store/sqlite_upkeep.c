/* The work that no request asks for, and how it keeps out of the way of batches. */
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/text.h"
#include "store/sqlite_store.h"

#define TASK_MAX_NS (5 * SECOND_NS)
/* Under constant load there is always a batch waiting, and upkeep has to happen all the same. */
#define YIELD_MAX_NS (50 * MILLISECOND_NS)
#define LOG_MAX_BYTES (64 << 20)

struct sql *upkeep_begin_step(const struct upkeep *upkeep)
{
	struct sqlite_store *store = upkeep->store;
	int64_t until_ns = clock_monotonic_ns() + YIELD_MAX_NS;
	while (store->waiting_batches && clock_monotonic_ns() < until_ns)
		usleep(1000);
	pthread_mutex_lock(&store->writing);
	sql_execute(&store->writer, "BEGIN IMMEDIATE");
	return &store->writer;
}

struct error *upkeep_end_step(const struct upkeep *upkeep)
{
	struct error *error = sql_finish(&upkeep->store->writer);
	pthread_mutex_unlock(&upkeep->store->writing);
	return error;
}

bool upkeep_has_time(const struct upkeep *upkeep)
{
	return clock_monotonic_ns() < upkeep->deadline_ns;
}

static int64_t size_of(const struct sqlite_store *store, const char *suffix)
{
	CLEANUP(freep) char *path = text_format("%s%s", store->path, suffix);
	struct stat status;
	return stat(path, &status) ? 0 : status.st_size;
}

/* It waits for the reads under way, and holds new ones back, but no batch. A backup's read it cannot wait for. */
static struct error *empty_long_log(const struct upkeep *upkeep)
{
	struct sqlite_store *store = upkeep->store;
	if (size_of(store, "-wal") <= LOG_MAX_BYTES)
		return NULL;
	pthread_rwlock_wrlock(&store->reading);
	pthread_mutex_lock(&store->writing);
	sql_checkpoint(&store->writer);
	struct error *error = upkeep_end_step(upkeep);
	pthread_rwlock_unlock(&store->reading);
	return error;
}

/* Most of the pages in the writer's cache were filled once, and are never read again. */
static void empty_cache(struct sqlite_store *store)
{
	pthread_mutex_lock(&store->writing);
	sqlite3_db_release_memory(store->writer.database);
	pthread_mutex_unlock(&store->writing);
}

static void measure(struct sqlite_store *store)
{
	struct statvfs disk;
	uint64_t free_bytes = statvfs(store->folder, &disk) ? 0 : disk.f_bavail * disk.f_frsize;
	uint64_t size_bytes = size_of(store, "") + size_of(store, "-wal");
	pthread_mutex_lock(&store->counting);
	store->figures.free_bytes = free_bytes;
	store->figures.size_bytes = size_bytes;
	pthread_mutex_unlock(&store->counting);
}

struct error *sqlite_tend(struct store *base, int64_t now_ns)
{
	struct sqlite_store *store = (struct sqlite_store *)base;
	static const struct {
		struct error *(*run)(const struct upkeep *upkeep);
		const char *failure;
	} tasks[] = {
		{ empty_long_log, "cannot shorten the database's log" },
		{ sqlite_apply_retention, "cannot drop old data" },
		{ sqlite_roll_up, "cannot roll samples up" },
	};
	struct error *first = NULL;
	for (size_t i = 0; i < COUNT_OF(tasks); i++) {
		struct error *error =
			tasks[i].run(&(struct upkeep){ store, now_ns, clock_monotonic_ns() + TASK_MAX_NS });
		if (error && !first)
			first = error_wrap(error, "%s", tasks[i].failure);
		else
			error_free(error);
	}
	empty_cache(store);
	measure(store);
	return first;
}
