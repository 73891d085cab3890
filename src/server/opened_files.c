#include "server/opened_files.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "query/file_source.h"
#include "query/manifest.h"
#include "server/file_job.h"
#include "store/pieces.h"

#define MAX_HELD_BYTES (128u << 20)
#define MAX_HELD_FILES 256
#define MAX_FILES_TOGETHER 64
#define KEEP_NS (3600 * SECOND_NS)
#define SHARED_PREFIX "opened-files"
#define SHARED_KEEP_NS (24 * KEEP_NS)

/* Any reader may send one, so they are held to far less than a file on the command line. */
static const struct file_limits limits = {
	.spans = SIZE_MAX,
	.expanded_bytes = 256u << 20,
	.read_bytes = 384u << 20,
	.read_ns = FILE_JOB_MAX_SECONDS * SECOND_NS,
	.read = file_job_read,
};

struct opened_file {
	char *id, *project, *name;
	struct buffer bytes;
	int64_t used_ns;
};

struct opened_files {
	struct objects *shared;
	pthread_mutex_t lock;
	VEC(struct opened_file) list;
	size_t held_bytes;
};

struct opened_files *opened_files_new(struct objects *shared)
{
	struct opened_files *files = NEW(struct opened_files);
	*files = (struct opened_files){ shared, PTHREAD_MUTEX_INITIALIZER };
	return files;
}

static void file_release(struct opened_file *file)
{
	free(file->id);
	free(file->project);
	free(file->name);
	buffer_release(&file->bytes);
}

static void forget(struct opened_files *files, struct opened_file *file)
{
	files->held_bytes -= file->bytes.size;
	file_release(file);
	*file = files->list.items[--files->list.count];
}

void opened_files_free(struct opened_files *files)
{
	vec_each(file, &files->list)
		file_release(file);
	vec_release(&files->list);
	free(files);
}

static struct opened_file *least_recent(struct opened_files *files)
{
	struct opened_file *found = NULL;
	vec_each(file, &files->list)
		found = found && found->used_ns <= file->used_ns ? found : file;
	return found;
}

static void hold(struct opened_files *files, struct capture_name name, const char *file_name, struct bytes bytes)
{
	struct opened_file file = { text_copy(name.id), text_copy(name.project), text_copy(file_name),
				    .used_ns = clock_monotonic_ns() };
	buffer_append(&file.bytes, bytes.start, bytes.size);
	pthread_mutex_lock(&files->lock);
	files->held_bytes += bytes.size;
	while (files->list.count && (files->held_bytes > MAX_HELD_BYTES || files->list.count >= MAX_HELD_FILES))
		forget(files, least_recent(files));
	vec_push(&files->list, file);
	pthread_mutex_unlock(&files->lock);
}

char *opened_files_add(struct opened_files *files, const char *project, const char *file_name, struct bytes bytes)
{
	uint64_t number;
	random_fill(&number, sizeof(number));
	char *id = text_format(OPENED_FILE_PREFIX "%016" PRIx64, number);
	hold(files, (struct capture_name){ project, id }, file_name, bytes);
	return id;
}

static struct opened_file *find(struct opened_files *files, struct capture_name name)
{
	vec_each(file, &files->list)
		if (!strcmp(file->id, name.id) && !strcmp(file->project, name.project))
			return file;
	return NULL;
}

void opened_files_remove(struct opened_files *files, struct capture_name name)
{
	pthread_mutex_lock(&files->lock);
	struct opened_file *file = find(files, name);
	if (file)
		forget(files, file);
	pthread_mutex_unlock(&files->lock);
}

/* With `copy`, which the caller releases, the file can be read while others come and go. */
static struct error *use_held(struct opened_files *files, struct capture_name name, struct opened_file *copy)
{
	pthread_mutex_lock(&files->lock);
	struct opened_file *file = find(files, name);
	if (file)
		file->used_ns = clock_monotonic_ns();
	if (file && copy) {
		copy->name = text_copy(file->name);
		buffer_append(&copy->bytes, file->bytes.bytes, file->bytes.size);
	}
	pthread_mutex_unlock(&files->lock);
	if (file)
		return NULL;
	return error_new(ERROR_NOT_FOUND,
			 "the server no longer holds the opened file %.40s: it keeps one for an hour after its last "
			 "use, while there is room; open it again",
			 name.id);
}

/* The object holds the file's name, a NUL, and its bytes. The caller frees the result. */
static char *object_of(struct capture_name name)
{
	struct buffer object = { 0 };
	buffer_string(&object, SHARED_PREFIX "/");
	object_name_append(&object, name.project);
	buffer_printf(&object, "/%s", name.id);
	return buffer_text(&object);
}

struct error *opened_files_share(struct opened_files *files, struct capture_name name, const char *file_name,
				 struct bytes bytes)
{
	if (!files->shared)
		return NULL;
	CLEANUP(buffer_release) struct buffer whole = { 0 };
	CLEANUP(freep) char *object = object_of(name);
	buffer_append(&whole, file_name, strlen(file_name) + 1);
	buffer_append(&whole, bytes.start, bytes.size);
	return piece_put(files->shared, object, whole.bytes, whole.size);
}

static struct error *fetch(struct opened_files *files, struct capture_name name)
{
	CLEANUP(freep) char *object = object_of(name);
	CLEANUP(closep) int fd = -1;
	CLEANUP(buffer_release) struct buffer whole = { 0 };
	TRY(files->shared->calls->get(files->shared, object, &fd));
	CLEANUP(freep) char *path = text_format("/proc/self/fd/%d", fd);
	TRY(file_read_all(path, MAX_HELD_BYTES, &whole));
	const char *file_name = buffer_text(&whole);
	size_t skipped = MIN(strlen(file_name) + 1, whole.size);
	hold(files, name, file_name, (struct bytes){ whole.bytes + skipped, whole.size - skipped });
	return NULL;
}

static struct error *use(struct opened_files *files, struct capture_name name, struct opened_file *copy)
{
	CLEANUP(error_freep) struct error *absent = use_held(files, name, copy);
	if (!absent || !files->shared || !capture_name_is_plain(name.id))
		return TAKE(absent);
	CLEANUP(error_freep) struct error *error = fetch(files, name);
	return error && error->kind != ERROR_NOT_FOUND ? TAKE(error) : use_held(files, name, copy);
}

/* Reads each into the source, if there is one. */
static struct error *use_each(struct opened_files *files, struct capture_name name, struct source *source)
{
	CLEANUP(freep) char *ids = text_copy(name.id);
	size_t count = 0;
	for (char *rest = ids; (name.id = strsep(&rest, ","));) {
		if (++count > MAX_FILES_TOGETHER)
			return error_new(ERROR_LIMIT,
					 "more than the limit of %d files are opened together: use 'kernlight view'",
					 MAX_FILES_TOGETHER);
		CLEANUP(file_release) struct opened_file copy = { 0 };
		TRY(use(files, name, source ? &copy : NULL));
		if (!source)
			continue;
		CLEANUP(input_freep) struct input *input = input_over(copy.name, copy.bytes.bytes, copy.bytes.size);
		TRY(file_source_add_input(source, input, copy.name));
	}
	return NULL;
}

struct error *opened_files_check(struct opened_files *files, struct capture_name name)
{
	return use_each(files, name, NULL);
}

struct error *opened_files_read(struct opened_files *files, struct capture_name name, struct source **result)
{
	CLEANUP(source_freep) struct source *source = file_source_new(limits);
	struct error *error = use_each(files, name, source);
	if (error)
		return error->kind == ERROR_LIMIT ? error_remedy(error, "or open it with 'kernlight view'") : error;
	*result = TAKE(source);
	return NULL;
}

void opened_files_tend(struct opened_files *files)
{
	pthread_mutex_lock(&files->lock);
	for (struct opened_file *file; (file = least_recent(files)) && clock_monotonic_ns() - file->used_ns > KEEP_NS;)
		forget(files, file);
	pthread_mutex_unlock(&files->lock);
	CLEANUP(error_freep)
	struct error *error =
		files->shared ? pieces_prune(files->shared, SHARED_PREFIX, SHARED_KEEP_NS, MAX_HELD_FILES) : NULL;
	if (error)
		log_warning("%s", error->message);
}
