#include "agent/symbol_files.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/debug_search.h"
#include "symbols/symbol_table.h"

#define FIRST_PAUSE_NS (10 * MILLISECOND_NS)
#define MAX_PAUSE_NS (2 * SECOND_NS)
/* For a file whose upload makes no progress. Its indexing may wait behind others'. */
#define PATIENCE_NS (1800 * SECOND_NS)
#define MAX_FAILURES 5

struct found_file {
	char *path;
	bool is_named; /* rather than met in a folder, where other files are to be expected */
	enum symbol_quality quality;
};

struct pipeline {
	struct http_client *client;
	const struct pack_options *options;
	VEC(struct found_file) files;
	size_t stored, failed;
	bool is_server_lost;
};

static void pipeline_release(struct pipeline *pipeline)
{
	vec_each(file, &pipeline->files)
		free(file->path);
	vec_release(&pipeline->files);
}

static void print_result(const char *word, const char *path, const char *detail)
{
	CLEANUP(freep) char *text = text_format("%-8s %s: %s", word, path, detail);
	CLEANUP(buffer_release) struct buffer line = { 0 };
	text_append_printable(&line, text);
	puts(buffer_text(&line));
	fflush(stdout);
}

/* Takes the error. */
static void print_failure(struct pipeline *pipeline, const char *path, struct error *error)
{
	pipeline->failed++;
	print_result("failed", path, error->message);
	error_free(error);
}

static struct error *open_file(const char *path, int *fd, struct debug_file *file)
{
	*fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	return *fd < 0 ? error_errno(errno, "it cannot be opened") : debug_file_read(file, *fd);
}

static void add_file(struct pipeline *pipeline, const char *path, bool is_named)
{
	CLEANUP(closep) int fd = -1;
	struct debug_file file = { 0 };
	struct error *error = open_file(path, &fd, &file);
	if (!error)
		vec_push(&pipeline->files, (struct found_file){ text_copy(path), is_named, file.quality });
	else if (is_named || error->kind != ERROR_UNSUPPORTED)
		print_failure(pipeline, path, error);
	else
		error_free(error);
}

/* Links to files are followed, as build systems make trees of them. Links to folders are only if they are named. */
static void add_path(struct pipeline *pipeline, const char *path)
{
	FTS *walk = fts_open((char *[]){ (char *)path, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	if (!walk) {
		print_failure(pipeline, path, error_errno(errno, "it cannot be opened"));
		return;
	}
	for (const FTSENT *entry; (entry = fts_read(walk));) {
		struct stat status;
		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
			print_failure(pipeline, entry->fts_path, error_errno(entry->fts_errno, "it cannot be opened"));
		else if (!stat(entry->fts_path, &status) && S_ISREG(status.st_mode))
			add_file(pipeline, entry->fts_path, !entry->fts_level);
		else if (!entry->fts_level && entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
			print_failure(pipeline, path,
				      error_new(ERROR_USAGE, "it is neither a regular file nor a folder"));
	}
	fts_close(walk);
}

static void pause_for(int64_t duration_ns)
{
	nanosleep(&(struct timespec){ duration_ns / SECOND_NS, duration_ns % SECOND_NS }, NULL);
}

static struct error *send_rest(struct pipeline *pipeline, struct symbol_sender *sender)
{
	while (sender->sent_bytes < sender->total_bytes)
		TRY(symbol_sender_send_part(sender, pipeline->client));
	return NULL;
}

/* Until the server has as good, or refuses. */
static struct error *upload(struct pipeline *pipeline, struct symbol_sender *sender, const struct debug_file *file,
			    struct verdict *verdict)
{
	int64_t pause_ns = FIRST_PAUSE_NS;
	for (int64_t waited_ns = 0, failures = 0; waited_ns < PATIENCE_NS; waited_ns += pause_ns) {
		struct error *error = symbol_sender_offer(sender, pipeline->client, verdict);
		if (!error && verdict->state == VERDICT_UNWANTED)
			return NULL;
		if (!error && verdict->state == VERDICT_REFUSED)
			return error_new(ERROR_CORRUPT, "the server refused it%s: %s",
					 verdict->quality ? ", and has only its names" : "", verdict->problem);
		if (!error && verdict->state == VERDICT_WANTED && sender->fd < 0) {
			/* And asks again, since the claim may have lapsed meanwhile. */
			TRY(symbol_sender_pack(sender, file, pipeline->options));
			continue;
		}
		bool was_answered = !error;
		if (!error && verdict->state == VERDICT_WANTED)
			error = send_rest(pipeline, sender);
		long status = transfer_status(http_client_transfer(pipeline->client));
		bool may_pass = was_answered || sender->fd >= 0 || status == 429 || status == 503;
		if (error && (!may_pass || (status != 429 && ++failures == MAX_FAILURES))) {
			pipeline->is_server_lost = !was_answered && error->kind != ERROR_LIMIT;
			return error;
		}
		pause_ns = error ? MAX_PAUSE_NS : MIN(pause_ns * 3 / 2, MAX_PAUSE_NS);
		error_free(error);
		pause_for(pause_ns);
	}
	return error_new(ERROR_UNAVAILABLE, "the server was busy for half an hour: try again later");
}

static struct error *upload_file(struct pipeline *pipeline, const struct found_file *found)
{
	CLEANUP(closep) int fd = -1, root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct debug_file own = { 0 }, split;
	TRY(open_file(found->path, &fd, &own));
	if (!*own.build_id)
		return error_new(own.quality ? ERROR_CORRUPT : ERROR_NOT_FOUND,
				 "it has no build id: link it with -Wl,--build-id");
	CLEANUP(freep) char *path = realpath(found->path, NULL);
	CLEANUP(closep) int split_fd = debug_search(&own, root, path ?: found->path, &split) ? split.fd : -1;
	const struct debug_file *file = split_fd >= 0 ? &split : &own;
	CLEANUP(symbol_sender_release) struct symbol_sender sender = symbol_sender_for(file);
	struct verdict verdict = { 0 };
	sender.offer.insists = true;
	TRY(upload(pipeline, &sender, file, &verdict));
	if (!verdict.quality)
		return error_new(ERROR_NOT_FOUND,
				 "it has no symbols: give the file before stripping, or its debug file");
	pipeline->stored++;
	CLEANUP(freep)
	char *detail =
		text_format("build id %s, %s%s", own.build_id,
			    verdict.quality == QUALITY_LINES ? "names and lines" : "names only, as it has no DWARF",
			    debug_file_symbol_count(file) > SYMBOL_TABLE_MAX ? "; " SYMBOL_TABLE_CUT : "");
	print_result(sender.fd >= 0 ? "uploaded" : "present", found->path, detail);
	return NULL;
}

/* So that a stripped file finds the symbols of its debug file there already, wherever that lies. */
static int best_first(const void *left, const void *right)
{
	const struct found_file *a = left, *b = right;
	return COMPARE(b->quality, a->quality) ?: strcmp(a->path, b->path);
}

struct error *symbol_files_upload(struct http_client *client, const char *const *paths, size_t count,
				  const struct pack_options *options)
{
	CLEANUP(pipeline_release) struct pipeline pipeline = { client, options };
	for (size_t i = 0; i < count; i++)
		add_path(&pipeline, paths[i]);
	vec_sort(&pipeline.files, best_first);
	vec_each(file, &pipeline.files) {
		CLEANUP(error_freep) struct error *error = upload_file(&pipeline, file);
		if (error && pipeline.is_server_lost)
			return error_new(ERROR_UNAVAILABLE, "cannot upload %s, or any file after it: %s", file->path,
					 error->message);
		if (error && !file->is_named && error->kind == ERROR_NOT_FOUND)
			print_result("skipped", file->path, error->message);
		else if (error)
			print_failure(&pipeline, file->path, TAKE(error));
	}
	if (pipeline.failed)
		return error_new(ERROR_CORRUPT, "%zu of the files failed: see their lines above", pipeline.failed);
	if (!pipeline.stored)
		return error_new(ERROR_NOT_FOUND, "there is no ELF file with symbols there: give a build's output");
	return NULL;
}
