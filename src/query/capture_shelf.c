#include "query/capture_shelf.h"

#include <errno.h>
#include <sys/sendfile.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#define MANIFEST_MAX_BYTES (64 << 20)
/* A download gets ten minutes, for the server to fetch it from a bucket, and time for this speed. */
#define FETCH_TIMEOUT_S 600
#define SLOWEST_BYTES_PER_S 50000
#define LARGEST_FILE_BYTES (INT64_C(1) << 44)
/* For the text of a refusal, which may be longer than the file. */
#define REFUSAL_MAX_BYTES 4096

void capture_shelf_release(struct capture_shelf *shelf)
{
	http_client_free(shelf->client);
	objects_free(shelf->objects);
}

static struct error *read_manifest(const struct capture_shelf *shelf, const char *id, json_t **manifest)
{
	TRY(capture_check_id(id));
	CLEANUP(freep) char *name = capture_object_name(shelf->project, id, MANIFEST_NAME);
	CLEANUP(closep) int fd = -1;
	struct error *error = shelf->objects->calls->get(shelf->objects, name, &fd);
	if (error)
		return error->kind == ERROR_NOT_FOUND ? error_remedy(error, "see 'kernlight ls', and check --project")
						      : error;
	if (lseek(fd, 0, SEEK_END) > MANIFEST_MAX_BYTES)
		return error_new(ERROR_LIMIT, "%s is over the limit of %d MiB: fetch the capture with an S3 tool", name,
				 MANIFEST_MAX_BYTES >> 20);
	CLEANUP(fclosep) FILE *file = lseek(fd, 0, SEEK_SET) ? NULL : fdopen(dup(fd), "r");
	*manifest = file ? json_loadf(file, 0, NULL) : NULL;
	error = manifest_check(*manifest);
	if (!error && !field_is(*manifest, "id", id))
		error = error_new(ERROR_CORRUPT, "it is that of another capture: move it back");
	return error ? error_wrap(error, "cannot use %s", name) : NULL;
}

/* The name is captures/PROJECT/ID/manifest.json. */
static void note_manifest(void *ids, const struct object_info *object)
{
	if (!text_ends_with(object->name, "/" MANIFEST_NAME))
		return;
	CLEANUP(freep) char *folder = text_copy(object->name);
	*strrchr(folder, '/') = 0;
	json_array_append_new(ids, json_string(text_base_name(folder)));
}

static struct error *list_objects(const struct capture_shelf *shelf, json_t **summaries)
{
	CLEANUP(freep) char *prefix = capture_object_name(shelf->project, NULL, NULL);
	json_auto_t *ids = json_array(), *found = json_object();
	TRY(shelf->objects->calls->list(shelf->objects, prefix, note_manifest, ids));
	json_each(id, ids) {
		json_auto_t *manifest = NULL;
		CLEANUP(error_freep) struct error *error = read_manifest(shelf, json_string_value(id), &manifest);
		if (!error)
			json_object_set_new(found, json_string_value(id), manifest_summary(manifest));
		else if (error->kind == ERROR_UNAVAILABLE || error->kind == ERROR_PERMISSION ||
			 error->kind == ERROR_SYSTEM)
			return TAKE(error);
		else
			log_warning("%s", error->message);
	}
	*summaries = captures_in_order(found);
	return NULL;
}

struct error *capture_shelf_list(const struct capture_shelf *shelf, json_t **summaries)
{
	if (!shelf->client)
		return list_objects(shelf, summaries);
	json_auto_t *reply = NULL;
	TRY(capture_call(shelf->client, "GET", CAPTURES_PATH, NULL, &reply));
	*summaries = json_incref(json_object_get(reply, "captures")) ?: json_array();
	return NULL;
}

static const char *newest_of(const json_t *summaries)
{
	const json_t *newest = NULL;
	json_each(summary, summaries)
		if (!newest || field_is(newest, "kind", "unasked") || !field_is(summary, "kind", "unasked"))
			newest = summary;
	return newest ? field_text(newest, "id") : NULL;
}

struct error *capture_shelf_describe(const struct capture_shelf *shelf, const char *id, json_t **manifest)
{
	json_auto_t *summaries = NULL;
	if (!id)
		TRY(capture_shelf_list(shelf, &summaries));
	if (!(id = id ?: newest_of(summaries)))
		return error_new(ERROR_NOT_FOUND,
				 "the project has no capture: take one with 'kernlight capture', or check --project");
	return shelf->client ? capture_call_for_manifest(shelf->client, id, NULL, NULL, manifest)
			     : read_manifest(shelf, id, manifest);
}

static struct error *fetch_object(const struct capture_shelf *shelf, const char *id, const char *file, int fd)
{
	CLEANUP(freep) char *name = capture_object_name(shelf->project, id, file);
	CLEANUP(closep) int copy = -1;
	TRY(shelf->objects->calls->get(shelf->objects, name, &copy));
	ssize_t size;
	for (off_t offset = 0; (size = sendfile(fd, copy, &offset, 1 << 30)) > 0;)
		continue;
	return size ? error_errno(errno, "cannot copy %s", name) : NULL;
}

struct error *capture_shelf_fetch(const struct capture_shelf *shelf, const char *id, const json_t *process, int fd)
{
	const char *file = field_text(process, "file");
	if (!shelf->client)
		return fetch_object(shelf, id, file, fd);
	CLEANUP(freep) char *path = text_format(CAPTURE_FILES_PATH "/%s/%s", id, file);
	int64_t size_bytes = MIN(MAX(field_number(process, "size_bytes"), 0), LARGEST_FILE_BYTES);
	struct transfer_request request = { .path = path,
					    .timeout_ns =
						    (FETCH_TIMEOUT_S + size_bytes / SLOWEST_BYTES_PER_S) * SECOND_NS,
					    .reply_max_bytes = size_bytes + REFUSAL_MAX_BYTES,
					    .reply_fd = fd };
	return http_client_request(shelf->client, &request, NULL);
}
