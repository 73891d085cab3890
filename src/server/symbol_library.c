#include "server/symbol_library.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/random.h"
#include "base/text.h"
#include "formats/prometheus.h"
#include "server/symbol_courier.h"
#include "symbols/index_job.h"
#include "symbols/symbol_table.h"

#define PREFIX "symbols"
#define DEFAULT_MAX_BYTES (INT64_C(10) << 30)
#define DEFAULT_RETENTION_NS (SECOND_NS * 86400 * 90)
/* A use is made durable once it is this share of the retention later than the last that was. */
#define TOUCH_SHARE 16

/* One project's. It stays, empty or not. */
struct shelf {
	char *project;
	struct map entries; /* by the hash of their keys; owns them */
	uint64_t size_bytes;
};

struct entry {
	struct shelf *shelf;
	uint64_t size_bytes;
	int64_t used_ns, touched_ns;
	enum symbol_quality quality;
	uint64_t listing; /* the last that had it */
	char build_id[BUILD_ID_TEXT_BYTES];
};

typedef VEC(struct entry) entry_copies;

struct symbol_library {
	struct objects *objects;
	struct symbol_courier *courier; /* NULL unless the objects are in a bucket */
	const char *scratch_folder;
	uint64_t max_bytes, seed;
	int64_t retention_ns;
	atomic_bool is_cancelled;
	_Atomic uint64_t evictions, read_failures, cut_tables;
	uint64_t listings;	  /* under `changing` */
	pthread_mutex_t indexing; /* held while a job runs */
	pthread_mutex_t changing; /* held while objects change, and taken before `mutex` */
	pthread_mutex_t mutex;	  /* guards all that follows, and is never held over a disk's work */
	struct map shelves;	  /* by the hash of their projects; owns them */
	uint64_t size_bytes, count;
};

uint64_t symbol_key_hash(struct symbol_key key, uint64_t seed)
{
	seed = XXH3_64bits_withSeed(key.project, strlen(key.project), seed);
	return XXH3_64bits_withSeed(key.build_id, strlen(key.build_id), seed);
}

static char *name_of(struct symbol_key key, enum symbol_quality quality)
{
	struct buffer name = { 0 };
	buffer_string(&name, PREFIX "/");
	object_name_append(&name, key.project);
	buffer_printf(&name, "/%s.%s", key.build_id, symbol_quality_name(quality));
	return buffer_text(&name);
}

static struct symbol_key key_of(const struct entry *entry)
{
	return (struct symbol_key){ entry->shelf->project, entry->build_id };
}

static uint64_t shelf_hash(const struct symbol_library *library, const char *project)
{
	return symbol_key_hash((struct symbol_key){ project, "" }, library->seed);
}

static struct entry *find(const struct symbol_library *library, struct symbol_key key)
{
	const struct shelf *shelf = map_pointer(&library->shelves, shelf_hash(library, key.project));
	return shelf ? map_pointer(&shelf->entries, symbol_key_hash(key, library->seed)) : NULL;
}

/* Adds or replaces the entry, or with QUALITY_NONE takes it out. */
static void set_entry(struct symbol_library *library, struct symbol_key key, struct entry wanted)
{
	pthread_mutex_lock(&library->mutex);
	union map_value *slot = map_put(&library->shelves, shelf_hash(library, key.project));
	if (!slot->pointer)
		slot->pointer = memory_copy(&(struct shelf){ text_copy(key.project) }, sizeof(struct shelf));
	struct shelf *shelf = wanted.shelf = slot->pointer;
	uint64_t hash = symbol_key_hash(key, library->seed);
	CLEANUP(freep) struct entry *old = map_pointer(&shelf->entries, hash);
	uint64_t growth_bytes = wanted.size_bytes - (old ? old->size_bytes : 0);
	shelf->size_bytes += growth_bytes;
	library->size_bytes += growth_bytes;
	library->count += (wanted.quality != QUALITY_NONE) - (old != NULL);
	snprintf(wanted.build_id, sizeof(wanted.build_id), "%s", key.build_id);
	if (wanted.quality)
		map_put(&shelf->entries, hash)->pointer = memory_copy(&wanted, sizeof(wanted));
	else
		map_remove(&shelf->entries, hash);
	pthread_mutex_unlock(&library->mutex);
}

static struct error *remove_object(struct symbol_library *library, struct symbol_key key, enum symbol_quality quality)
{
	CLEANUP(freep) char *name = name_of(key, quality);
	return library->objects->calls->remove(library->objects, name);
}

static void learn_object(void *context, const struct object_info *object)
{
	struct symbol_library *library = context;
	const char *folder = object->name + strlen(PREFIX "/"), *file = strchr(folder, '/');
	const char *dot = file ? strchr(file, '.') : NULL;
	struct entry found = { NULL, object->size_bytes, object->touched_ns, object->touched_ns,
			       .listing = library->listings };
	if (!dot || !symbol_quality_parse(dot + 1, &found.quality))
		return;
	CLEANUP(freep) char *project = object_name_text(folder, file - folder);
	CLEANUP(freep) char *build_id = object_name_text(file + 1, dot - file - 1);
	struct symbol_key key = { project, build_id };
	if (!build_id_is_valid(build_id))
		return;
	pthread_mutex_lock(&library->mutex);
	struct entry known = *(find(library, key) ?: &(struct entry){ 0 });
	pthread_mutex_unlock(&library->mutex);
	/* There are two after a crash in the middle of a replacement. */
	bool is_second = known.quality && known.listing == found.listing;
	if (is_second && known.quality != found.quality)
		error_free(remove_object(library, key, MIN(known.quality, found.quality)));
	found.used_ns = MAX(found.used_ns, known.used_ns);
	if (!is_second || known.quality < found.quality)
		set_entry(library, key, found);
}

static void forget_unlisted(struct symbol_library *library)
{
	CLEANUP(vec_release) entry_copies gone = { 0 };
	pthread_mutex_lock(&library->mutex);
	map_each(slot, &library->shelves)
		map_each(item, &((struct shelf *)slot->value.pointer)->entries)
			if (((struct entry *)item->value.pointer)->listing != library->listings)
				vec_push(&gone, *(struct entry *)item->value.pointer);
	pthread_mutex_unlock(&library->mutex);
	vec_each(entry, &gone)
		set_entry(library, key_of(entry), (struct entry){ 0 });
}

struct error *symbol_library_reread(struct symbol_library *library)
{
	pthread_mutex_lock(&library->changing);
	library->listings++;
	struct error *error = library->objects->calls->list(library->objects, PREFIX, learn_object, library);
	if (!error)
		forget_unlisted(library);
	pthread_mutex_unlock(&library->changing);
	return error;
}

static struct error *fetch(struct symbol_library *library, struct symbol_key key, bool is_suspect);
static struct error *tend_unless_busy(struct symbol_library *library);

struct error *symbol_library_open(struct objects *objects, const char *scratch_folder,
				  const struct symbol_server_options *options, struct symbol_library **result)
{
	CLEANUP(symbol_library_freep) struct symbol_library *library = NEW(struct symbol_library);
	*library = (struct symbol_library){
		.objects = objects,
		.scratch_folder = scratch_folder,
		.max_bytes = options->max_bytes ?: DEFAULT_MAX_BYTES,
		.retention_ns = options->retention_ns ?: DEFAULT_RETENTION_NS,
		.indexing = PTHREAD_MUTEX_INITIALIZER,
		.changing = PTHREAD_MUTEX_INITIALIZER,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
	};
	random_fill(&library->seed, sizeof(library->seed));
	TRY(symbol_library_reread(library));
	if (objects->calls->find_copy)
		TRY(symbol_courier_new(&(struct courier_work){ fetch, tend_unless_busy, library }, &library->courier));
	*result = TAKE(library);
	return NULL;
}

void symbol_library_free(struct symbol_library *library)
{
	if (!library)
		return;
	symbol_courier_free(library->courier);
	map_each(slot, &library->shelves) {
		struct shelf *shelf = slot->value.pointer;
		map_each(entry, &shelf->entries)
			free(entry->value.pointer);
		map_release(&shelf->entries);
		free(shelf->project);
		free(shelf);
	}
	map_release(&library->shelves);
	free(library);
}

bool symbol_library_has_project(struct symbol_library *library, const char *project)
{
	pthread_mutex_lock(&library->mutex);
	const struct shelf *shelf = map_pointer(&library->shelves, shelf_hash(library, project));
	bool has_any = shelf && shelf->entries.count;
	pthread_mutex_unlock(&library->mutex);
	return has_any;
}

enum symbol_quality symbol_library_quality(struct symbol_library *library, struct symbol_key key)
{
	pthread_mutex_lock(&library->mutex);
	struct entry *entry = find(library, key);
	if (entry)
		entry->used_ns = clock_wall_ns();
	enum symbol_quality quality = entry ? entry->quality : QUALITY_NONE;
	pthread_mutex_unlock(&library->mutex);
	return quality;
}

/* Leaves `fd` at -1 if a bucket has not given it in time. */
static struct error *open_file(struct symbol_library *library, struct symbol_key key, const char *name,
			       int64_t *patience_ns, int *fd)
{
	struct objects *objects = library->objects;
	if (!library->courier)
		return objects->calls->get(objects, name, fd);
	if ((*fd = objects->calls->find_copy(objects, name)) >= 0)
		return NULL;
	int64_t deadline_ns = clock_monotonic_ns() + *patience_ns;
	symbol_courier_fetch(library->courier, key, false, deadline_ns);
	*patience_ns = MAX(deadline_ns - clock_monotonic_ns(), 0);
	*fd = objects->calls->find_copy(objects, name);
	library->read_failures += *fd < 0;
	return NULL;
}

void symbol_library_read(struct symbol_library *library, struct symbol_key key, int64_t *patience_ns,
			 struct index **index)
{
	/* Once more if a better index took its place meanwhile. */
	enum symbol_quality tried = QUALITY_NONE, quality;
	struct error *error = NULL;
	for (; !*index && (quality = symbol_library_quality(library, key)) > tried; tried = quality) {
		CLEANUP(freep) char *name = name_of(key, quality);
		int fd = -1;
		error_free(error);
		error = open_file(library, key, name, patience_ns, &fd) ?: fd >= 0 ? index_open(fd, index) : NULL;
	}
	if (error)
		symbol_library_report(library, key, error);
}

size_t symbol_library_missing(struct symbol_library *library, const char *project)
{
	return library->courier ? symbol_courier_missing(library->courier, project) : 0;
}

static bool is_beyond_repair(const struct error *error)
{
	return error->kind == ERROR_CORRUPT || error->kind == ERROR_NOT_FOUND;
}

static void give_up(struct symbol_library *library, struct symbol_key key, const struct error *error)
{
	log_error("cannot use the symbols of build id %s in project %s: %s%s", key.build_id, key.project,
		  error->message, is_beyond_repair(error) ? "; they are dropped, to be uploaded again" : "");
	if (is_beyond_repair(error))
		error_free(symbol_library_remove(library, key));
}

void symbol_library_report(struct symbol_library *library, struct symbol_key key, struct error *error)
{
	library->read_failures++;
	if (library->courier && is_beyond_repair(error))
		symbol_courier_fetch(library->courier, key, true, 0);
	else
		give_up(library, key, error);
	error_free(error);
}

static bool is_same_file(int fd, int other_fd)
{
	struct stat one, other;
	return !fstat(fd, &one) && !fstat(other_fd, &other) && one.st_ino == other.st_ino;
}

/* A download replaces a copy that differs from the bucket's, so a suspect that stays is damaged there too. */
static struct error *fetch(struct symbol_library *library, struct symbol_key key, bool is_suspect)
{
	enum symbol_quality quality = symbol_library_quality(library, key);
	if (!quality)
		return NULL;
	CLEANUP(freep) char *name = name_of(key, quality);
	CLEANUP(closep) int old = is_suspect ? library->objects->calls->find_copy(library->objects, name) : -1, fd = -1;
	CLEANUP(error_freep) struct error *error = library->objects->calls->get(library->objects, name, &fd);
	if (!error && is_same_file(old, fd))
		error = error_new(ERROR_CORRUPT, "their index is damaged");
	if (!error || !is_beyond_repair(error))
		return TAKE(error);
	if (symbol_library_quality(library, key) == quality)
		give_up(library, key, error);
	return NULL;
}

static int least_used_first(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	return COMPARE(a->used_ns, b->used_ns) ?: strcmp(a->build_id, b->build_id);
}

json_t *symbol_library_list(struct symbol_library *library, const char *project)
{
	CLEANUP(vec_release) entry_copies copies = { 0 };
	pthread_mutex_lock(&library->mutex);
	const struct shelf *shelf = map_pointer(&library->shelves, shelf_hash(library, project));
	if (shelf)
		map_each(entry, &shelf->entries)
			vec_push(&copies, *(struct entry *)entry->value.pointer);
	pthread_mutex_unlock(&library->mutex);
	vec_sort(&copies, least_used_first);
	json_t *list = json_array();
	for (size_t i = copies.count; i-- && json_array_size(list) < SYMBOL_LIST_MAX_FILES;) {
		const struct entry *entry = &copies.items[i];
		json_array_append_new(list, json_pack("{sssssIsI}", "build_id", entry->build_id, "quality",
						      symbol_quality_name(entry->quality), "size_bytes",
						      (json_int_t)entry->size_bytes, "used_ms",
						      (json_int_t)(entry->used_ns / MILLISECOND_NS)));
	}
	return list;
}

/* The caller holds `changing`. */
static struct error *drop(struct symbol_library *library, struct symbol_key key, enum symbol_quality quality)
{
	set_entry(library, key, (struct entry){ 0 });
	return remove_object(library, key, quality);
}

struct error *symbol_library_remove(struct symbol_library *library, struct symbol_key key)
{
	pthread_mutex_lock(&library->changing);
	enum symbol_quality quality = symbol_library_quality(library, key);
	struct error *error =
		quality ? drop(library, key, quality)
			: error_new(ERROR_NOT_FOUND, "there are no symbols for build id %s", key.build_id);
	pthread_mutex_unlock(&library->changing);
	return error;
}

/* The least used of the project that holds most, so that one project cannot push out another's few. */
static bool find_excess(struct symbol_library *library, struct entry *excess)
{
	pthread_mutex_lock(&library->mutex);
	bool is_too_large = library->size_bytes > library->max_bytes;
	const struct shelf *fullest = NULL;
	if (is_too_large || library->count > SYMBOL_LIBRARY_MAX_FILES)
		map_each(slot, &library->shelves) {
			const struct shelf *shelf = slot->value.pointer;
			if (!fullest || (is_too_large ? shelf->size_bytes > fullest->size_bytes
						      : shelf->entries.count > fullest->entries.count))
				fullest = shelf;
		}
	*excess = (struct entry){ .used_ns = INT64_MAX };
	if (fullest)
		map_each(entry, &fullest->entries)
			if (least_used_first(entry->value.pointer, excess) < 0)
				*excess = *(struct entry *)entry->value.pointer;
	pthread_mutex_unlock(&library->mutex);
	return excess->shelf;
}

/* The caller holds `changing`. */
static struct error *keep_bounds(struct symbol_library *library)
{
	for (struct entry excess; find_excess(library, &excess);) {
		if (!library->evictions++)
			log_warning("symbols have reached --symbols-retention-size or %d files, so the least used are "
				    "being "
				    "dropped: raise it, or lower --symbols-retention",
				    SYMBOL_LIBRARY_MAX_FILES);
		TRY(drop(library, key_of(&excess), excess.quality));
	}
	return NULL;
}

/* The caller holds `changing`. */
static struct error *keep(struct symbol_library *library, struct symbol_key key, int fd, struct entry entry)
{
	enum symbol_quality old = symbol_library_quality(library, key);
	if (entry.quality <= old)
		return NULL;
	CLEANUP(freep) char *name = name_of(key, entry.quality);
	TRY(library->objects->calls->put(library->objects, name, fd));
	set_entry(library, key, entry);
	if (old)
		TRY(remove_object(library, key, old));
	return keep_bounds(library);
}

static struct error *index_and_keep(struct symbol_library *library, struct symbol_key key, int fd,
				    enum symbol_quality quality)
{
	int index_fd = -1;
	bool is_cut = false;
	CLEANUP(index_freep) struct index *index = NULL;
	TRY(index_job_run(
		&(struct index_job){ fd, key.build_id, quality, library->scratch_folder, &library->is_cancelled },
		&index_fd, &is_cut));
	library->cut_tables += is_cut;
	if (is_cut)
		log_warning("some functions of build id %s in project %s get no name: " SYMBOL_TABLE_CUT, key.build_id,
			    key.project);
	uint64_t size_bytes = lseek(index_fd, 0, SEEK_END);
	TRY(index_open(index_fd, &index));
	if (size_bytes > library->max_bytes)
		return error_new(ERROR_CORRUPT,
				 "its index of %" PRIu64
				 " bytes is over the server's --symbols-retention-size: raise that",
				 size_bytes);
	int64_t now_ns = clock_wall_ns();
	pthread_mutex_lock(&library->changing);
	struct error *error =
		keep(library, key, index_fd, (struct entry){ NULL, size_bytes, now_ns, now_ns, index_quality(index) });
	pthread_mutex_unlock(&library->changing);
	return error;
}

struct error *symbol_library_add(struct symbol_library *library, struct symbol_key key, int fd)
{
	pthread_mutex_lock(&library->indexing);
	struct error *error = index_and_keep(library, key, fd, QUALITY_LINES);
	if (error && error->kind == ERROR_CORRUPT && !symbol_library_quality(library, key))
		error_free(index_and_keep(library, key, fd, QUALITY_NAMES));
	pthread_mutex_unlock(&library->indexing);
	return error;
}

void symbol_library_cancel(struct symbol_library *library)
{
	library->is_cancelled = true;
}

/* Those that have expired, or whose last use is to be made durable. */
static void find_due(struct symbol_library *library, int64_t expiry_ns, entry_copies *due)
{
	pthread_mutex_lock(&library->mutex);
	map_each(slot, &library->shelves)
		map_each(item, &((struct shelf *)slot->value.pointer)->entries) {
			struct entry *entry = item->value.pointer;
			if (entry->used_ns >= expiry_ns &&
			    entry->used_ns - entry->touched_ns < library->retention_ns / TOUCH_SHARE)
				continue;
			entry->touched_ns = entry->used_ns;
			vec_push(due, *entry);
		}
	pthread_mutex_unlock(&library->mutex);
}

static struct error *tend_held(struct symbol_library *library)
{
	CLEANUP(vec_release) entry_copies due = { 0 };
	int64_t expiry_ns = clock_wall_ns() - library->retention_ns;
	find_due(library, expiry_ns, &due);
	vec_each(entry, &due) {
		CLEANUP(freep) char *name = name_of(key_of(entry), entry->quality);
		TRY(entry->used_ns < expiry_ns ? drop(library, key_of(entry), entry->quality)
					       : library->objects->calls->touch(library->objects, name));
	}
	return keep_bounds(library);
}

/* An upload holds the lock for as long as the bucket takes, and there is always a next time. */
static struct error *tend_unless_busy(struct symbol_library *library)
{
	if (pthread_mutex_trylock(&library->changing))
		return NULL;
	struct error *error = tend_held(library);
	pthread_mutex_unlock(&library->changing);
	return error;
}

struct error *symbol_library_tend(struct symbol_library *library)
{
	if (!library->courier)
		return tend_unless_busy(library);
	symbol_courier_tend(library->courier);
	return NULL;
}

void symbol_library_write_metrics(struct symbol_library *library, struct buffer *out)
{
	pthread_mutex_lock(&library->mutex);
	prometheus_plain(out, "kernlight_server_symbol_files", "Build ids that have symbols.", library->count);
	prometheus_plain(out, "kernlight_server_symbol_bytes", "The size of their indexes.", library->size_bytes);
	pthread_mutex_unlock(&library->mutex);
	prometheus_plain(out, "kernlight_server_symbol_evictions_total", "Indexes dropped to keep within the bounds.",
			 library->evictions);
	prometheus_plain(out, "kernlight_server_symbol_read_failures_total",
			 "Times that a query could not read an index.", library->read_failures);
	prometheus_plain(out, "kernlight_server_symbol_tables_cut_total",
			 "Files indexed without the end of their symbol table.", library->cut_tables);
}
