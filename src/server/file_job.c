#include "server/file_job.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <sysexits.h>

#include "base/file.h"
#include "base/text.h"
#include "model/batch_file.h"
#include "symbols/confinement.h"

#define MEMORY_BYTES (1u << 30)
#define OUTPUT_MAX_BYTES (256u << 20)
/* Of samples, and of spans. With its dictionary, a piece must be within the limits of a batch. */
#define PIECE_ITEMS (BATCH_MAX_SPANS / 2)
/* The child exits with this plus the kind of its error. */
#define EXIT_FIRST_KIND 100

/* What the child finds open, besides standard error for its warning or its reason to fail. */
enum {
	JOB_INPUT = 3,
	JOB_OUTPUT,
	JOB_FILES_END
};

/* The child */

static struct error *write_piece(const struct batch *piece, const char *name)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	CLEANUP(error_freep) struct error *error = batch_encode(piece, &bytes);
	error = error ?: file_write_all(JOB_OUTPUT, bytes.bytes, bytes.size, name);
	return error ? error_new(ERROR_LIMIT, "%s has more stacks or names than the server takes: split it", name)
		     : NULL;
}

/* Each piece borrows the whole dictionary. The first has the losses and the points. */
static struct error *write_pieces(void *name, struct batch *taken, bool is_foreign)
{
	(void)is_foreign;
	CLEANUP(batch_freep) struct batch *whole = taken;
	struct batch piece = *whole;
	size_t samples_left = whole->samples.count, spans_left = whole->spans.count;
	for (;;) {
		samples_left -= piece.samples.count = MIN(samples_left, PIECE_ITEMS);
		spans_left -= piece.spans.count = MIN(spans_left, PIECE_ITEMS);
		TRY(write_piece(&piece, name));
		if (!samples_left && !spans_left)
			return NULL;
		if (samples_left)
			piece.samples.items += piece.samples.count;
		if (spans_left)
			piece.spans.items += piece.spans.count;
		piece.losses.count = piece.points.count = 0;
		XXH128_hash_t next_id = XXH3_128bits(piece.id, sizeof(piece.id));
		memcpy(piece.id, &next_id, sizeof(piece.id));
	}
}

int file_job_main(char **arguments)
{
	if (!arguments[0])
		return EX_USAGE;
	confine_resources("kernlight-file", JOB_FILES_END, MEMORY_BYTES, OUTPUT_MAX_BYTES);
	confine_to_open_files();
	CLEANUP(input_freep) struct input *input = input_over_file(arguments[0], JOB_INPUT);
	CLEANUP(freep) char *warning = NULL;
	CLEANUP(error_freep)
	struct error *error =
		input_is_compressed(input)
			? error_new(ERROR_UNSUPPORTED, "%s is compressed twice: expand it once", arguments[0])
			: any_file_read_input(input, &foreign_upload_limits, true, write_pieces, arguments[0],
					      &warning);
	const char *message = error ? error->message : warning ?: "";
	error_free(file_write_all(STDERR_FILENO, message, strlen(message), "standard error"));
	return error ? EXIT_FIRST_KIND + (int)error->kind : 0;
}

/* The server */

static struct error *expand_into(struct input *input, int fd)
{
	for (struct bytes piece = { .size = 1 }; piece.size;) {
		TRY(input_next(input, &piece));
		TRY(file_write_all(fd, piece.start, piece.size, "a file in memory"));
	}
	lseek(fd, 0, SEEK_SET);
	return NULL;
}

static struct error *explain(const char *name, const struct confined_end *end)
{
	int code = WIFEXITED(end->status) ? WEXITSTATUS(end->status) : -1;
	if (!end->is_in_time)
		return error_new(ERROR_LIMIT, "reading %s takes longer than the limit of %d s: split it", name,
				 FILE_JOB_MAX_SECONDS);
	if (!code)
		return NULL;
	if (code >= EXIT_FIRST_KIND && code <= EXIT_FIRST_KIND + ERROR_LIMIT)
		return error_new(code - EXIT_FIRST_KIND, "%s", end->message);
	if (code == EXIT_FAILURE)
		return error_new(ERROR_LIMIT, "reading %s takes more memory than the limit of %u MiB: split it", name,
				 MEMORY_BYTES >> 20);
	if (code > 0)
		return error_new(ERROR_SYSTEM, "the reader of %s failed: %s", name, end->message);
	if (WTERMSIG(end->status) == SIGKILL)
		return error_new(ERROR_SYSTEM, "the reader of %s was killed: check that the server has memory to spare",
				 name);
	return error_new(ERROR_CORRUPT, "%s is damaged: reading it ended with signal %d; export it again", name,
			 WTERMSIG(end->status));
}

static struct error *convert(struct input *input, int output, char **warning)
{
	CLEANUP(closep) int expanded = memfd_create("kernlight-file", MFD_CLOEXEC);
	if (expanded < 0)
		return error_errno(errno, "cannot hold %s", input_path(input));
	TRY(expand_into(input, expanded));
	const char *arguments[] = { "kernlight", FILE_JOB_COMMAND, FILE_JOB_FLAG, input_path(input), NULL };
	struct confined_run run = { arguments, (int[]){ -1, -1, -1, expanded, output }, JOB_FILES_END,
				    FILE_JOB_MAX_SECONDS * SECOND_NS };
	struct confined_end end;
	TRY(confinement_run(&run, &end));
	TRY(explain(input_path(input), &end));
	struct buffer valid = { 0 };
	text_append_valid(&valid, end.message, strlen(end.message));
	*warning = valid.size ? buffer_text(&valid) : NULL;
	lseek(output, 0, SEEK_SET);
	return NULL;
}

static struct error *read_batches(struct input *input, bool is_foreign, batch_taker *take, void *context,
				  char **warning)
{
	CLEANUP(batch_file_freep) struct batch_file *file = batch_file_new(input);
	for (;;) {
		struct batch *batch;
		TRY(batch_file_next(file, &batch));
		if (!batch)
			break;
		TRY(take(context, batch, is_foreign));
	}
	*warning = *warning ?: batch_file_warning(file);
	return NULL;
}

struct error *file_job_read(struct input *input, batch_taker *take, void *context, char **warning)
{
	struct bytes start;
	*warning = NULL;
	TRY(input_peek(input, &start));
	if (start.size >= sizeof(struct batch_header) && memchr(start.start, 0, sizeof(struct batch_header)) &&
	    !memcmp(start.start, BATCH_MAGIC, strlen(BATCH_MAGIC)))
		return read_batches(input, false, take, context, warning);
	CLEANUP(closep) int output = memfd_create("kernlight-batches", MFD_CLOEXEC);
	if (output < 0)
		return error_errno(errno, "cannot hold %s", input_path(input));
	CLEANUP(freep) char *said = NULL;
	TRY(convert(input, output, &said));
	CLEANUP(input_freep) struct input *batches = input_over_file(input_path(input), take_fd(&output));
	input_set_limit(batches, OUTPUT_MAX_BYTES);
	TRY(read_batches(batches, true, take, context, &said));
	*warning = TAKE(said);
	return NULL;
}
