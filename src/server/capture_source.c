#include "server/capture_source.h"

#include <pthread.h>

#include "base/text.h"
#include "query/file_source.h"
#include "query/manifest.h"
#include "server/file_job.h"
#include "server/opened_files.h"

/* Samples take many times their size on disk. */
#define CAPTURE_MAX_BYTES (256 << 20)
#define CAPTURE_MAX_SPANS 4000000
/* Any participant can send batches that expand a thousandfold. */
#define CAPTURE_MAX_MEMORY_BYTES (640u << 20)
#define KEEP_NS (120 * SECOND_NS)
#define KEPT_SOURCES 2

struct loaded {
	struct source *source;
	char *id;     /* which no two projects share */
	size_t users; /* being kept is one */
	int64_t used_ns;
};

struct capture_source {
	const struct service_context *context;
	pthread_mutex_t lock;
	pthread_mutex_t loading; /* one at a time, which bounds memory, and loads nothing twice */
	struct loaded *kept[KEPT_SOURCES];
	struct opened_files *files;
};

struct capture_source *capture_source_new(const struct service_context *context)
{
	struct capture_source *captures = NEW(struct capture_source);
	bool is_shared = context->records && context->records->are_shared;
	*captures = (struct capture_source){ context, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
					     .files = opened_files_new(is_shared ? context->objects : NULL) };
	return captures;
}

/* Under the lock. */
static void let_go(struct loaded *loaded)
{
	if (!loaded || --loaded->users)
		return;
	source_free(loaded->source);
	free(loaded->id);
	free(loaded);
}

void capture_source_free(struct capture_source *captures)
{
	for (size_t i = 0; i < KEPT_SOURCES; i++)
		let_go(captures->kept[i]);
	opened_files_free(captures->files);
	free(captures);
}

static struct error *read_capture(const struct capture_source *captures, struct capture_name name,
				  const json_t *manifest, struct source **result)
{
	static const struct file_limits limits = { CAPTURE_MAX_SPANS, .read_bytes = CAPTURE_MAX_MEMORY_BYTES,
						   .read = file_job_read };
	CLEANUP(source_freep) struct source *source = file_source_new(limits);
	json_each(process, json_object_get(manifest, "processes")) {
		const char *file = field_text(process, "file");
		if (!*file)
			continue;
		CLEANUP(closep) int fd = -1;
		TRY(captures_open_file(captures->context, name, file, &fd));
		CLEANUP(freep) char *path = text_format("/proc/self/fd/%d", fd);
		struct error *error = file_source_add(source, path, file);
		if (error)
			return error->kind == ERROR_LIMIT ? error_remedy(error, "or download the capture") : error;
	}
	*result = TAKE(source);
	return NULL;
}

static struct loaded *borrow(struct capture_source *captures, const char *id)
{
	struct loaded *found = NULL;
	pthread_mutex_lock(&captures->lock);
	for (size_t i = 0; i < KEPT_SOURCES; i++)
		found = captures->kept[i] && !strcmp(captures->kept[i]->id, id) ? captures->kept[i] : found;
	if (found) {
		found->users++;
		found->used_ns = clock_monotonic_ns();
	}
	pthread_mutex_unlock(&captures->lock);
	return found;
}

/* Empties the place of the one that was used longest ago. */
static struct loaded **make_room(struct capture_source *captures)
{
	pthread_mutex_lock(&captures->lock);
	struct loaded **place = captures->kept;
	for (struct loaded **other = place + 1; *place && other < captures->kept + KEPT_SOURCES; other++)
		place = !*other || (*other)->used_ns < (*place)->used_ns ? other : place;
	let_go(TAKE(*place));
	pthread_mutex_unlock(&captures->lock);
	return place;
}

/* `manifest` is NULL for opened files. */
static struct error *load(struct capture_source *captures, struct capture_name name, const json_t *manifest,
			  struct loaded **loaded)
{
	if ((*loaded = borrow(captures, name.id)))
		return NULL;
	struct loaded **place = make_room(captures);
	struct source *source;
	TRY(manifest ? read_capture(captures, name, manifest, &source)
		     : opened_files_read(captures->files, name, &source));
	*loaded =
		memory_copy(&(struct loaded){ source, text_copy(name.id), 2, clock_monotonic_ns() }, sizeof(**loaded));
	pthread_mutex_lock(&captures->lock);
	*place = *loaded;
	pthread_mutex_unlock(&captures->lock);
	return NULL;
}

/* Each time, so that one which is deleted, or another project's, is not found in memory. */
static struct error *find(const struct capture_source *captures, struct capture_name name, json_t **manifest)
{
	if (text_starts_with(name.id, OPENED_FILE_PREFIX))
		return opened_files_check(captures->files, name);
	if (!captures->context->records)
		return error_new(ERROR_USAGE, "this is 'kernlight view', which has no captures: leave 'capture' out");
	TRY(captures_describe(captures->context, name, manifest));
	if (!json_object_get(*manifest, "closed_ms"))
		return error_new(ERROR_USAGE, "the capture %s is still open: ask again once it has closed", name.id);
	if (!field_number(*manifest, "file_count"))
		return error_new(ERROR_NOT_FOUND, "the capture %s is empty: 'kernlight ls %s' says why", name.id,
				 name.id);
	if (field_number(*manifest, "size_bytes") > CAPTURE_MAX_BYTES)
		return error_new(ERROR_LIMIT,
				 "the capture is over the limit of %d MiB for queries on a server: download it",
				 CAPTURE_MAX_BYTES >> 20);
	return NULL;
}

struct error *capture_source_use(struct capture_source *captures, struct capture_name name, source_user *use,
				 void *context)
{
	json_auto_t *manifest = NULL;
	TRY(find(captures, name, &manifest));
	struct loaded *loaded = borrow(captures, name.id);
	if (!loaded) {
		pthread_mutex_lock(&captures->loading);
		struct error *error = load(captures, name, manifest, &loaded);
		pthread_mutex_unlock(&captures->loading);
		TRY(error);
	}
	struct error *error = use(loaded->source, context);
	pthread_mutex_lock(&captures->lock);
	let_go(loaded);
	pthread_mutex_unlock(&captures->lock);
	return error;
}

static struct error *do_nothing(struct source *source, void *context)
{
	(void)source, (void)context;
	return NULL;
}

struct error *capture_source_open_file(struct capture_source *captures, const char *project, const char *file_name,
				       struct bytes bytes, char **id)
{
	*id = opened_files_add(captures->files, project, file_name, bytes);
	struct capture_name name = { project, *id };
	struct error *error = capture_source_use(captures, name, do_nothing, NULL)
				      ?: opened_files_share(captures->files, name, file_name, bytes);
	if (error)
		opened_files_remove(captures->files, name);
	return error;
}

void capture_source_tend(struct capture_source *captures)
{
	opened_files_tend(captures->files);
	pthread_mutex_lock(&captures->lock);
	for (size_t i = 0; i < KEPT_SOURCES; i++)
		if (captures->kept[i] && clock_monotonic_ns() - captures->kept[i]->used_ns > KEEP_NS)
			let_go(TAKE(captures->kept[i]));
	pthread_mutex_unlock(&captures->lock);
}
