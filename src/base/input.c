#include "base/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/text_decoder.h"

#define PIECE_BYTES (128u << 10)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct input {
	char *path;
	int fd;			   /* -1 for bytes in memory */
	struct bytes unread;	   /* of those */
	const struct codec *codec; /* NULL if it is not compressed */
	z_stream gzip;
	ZSTD_DStream *zstd;
	bool is_inside_frame, has_peeked, is_text;
	uint64_t read_bytes, given_bytes, limit_bytes;
	struct progress *progress;
	off_t file_bytes; /* 0 if unknown */
	struct text_decoder decoder;
	struct buffer decoded;
	ZSTD_inBuffer raw;
	struct bytes piece;
	uint8_t raw_bytes[PIECE_BYTES], expanded[PIECE_BYTES];
};

struct codec {
	const char *name, *magic;
	/* Moves `raw` and `out` on. Returns what is wrong, or NULL. */
	const char *(*expand)(struct input *input, ZSTD_outBuffer *out);
};

static const char *expand_gzip(struct input *input, ZSTD_outBuffer *out)
{
	z_stream *stream = &input->gzip;
	if (!input->is_inside_frame && (stream->state ? inflateReset(stream) : inflateInit2(stream, GZIP_WINDOW_BITS)))
		return "out of memory";
	stream->next_in = input->raw_bytes + input->raw.pos;
	stream->avail_in = input->raw.size - input->raw.pos;
	stream->next_out = input->expanded + out->pos;
	stream->avail_out = out->size - out->pos;
	int status = inflate(stream, Z_NO_FLUSH);
	input->raw.pos = input->raw.size - stream->avail_in;
	out->pos = out->size - stream->avail_out;
	input->is_inside_frame = status != Z_STREAM_END;
	return status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR ? NULL : stream->msg ?: zError(status);
}

static const char *expand_zstd(struct input *input, ZSTD_outBuffer *out)
{
	if (!input->zstd && !(input->zstd = ZSTD_createDStream()))
		return "out of memory";
	size_t status = ZSTD_decompressStream(input->zstd, out, &input->raw);
	input->is_inside_frame = status;
	return ZSTD_isError(status) ? ZSTD_getErrorName(status) : NULL;
}

static const struct codec codecs[] = {
	{ "gzip", "\x1f\x8b", expand_gzip },
	{ "zstd", "\x28\xb5\x2f\xfd", expand_zstd },
	{ "zstd", "\x50\x2a\x4d\x18", expand_zstd }, /* pzstd opens with a skippable frame */
};

static ssize_t read_some(struct input *input, uint8_t *out, size_t room)
{
	if (input->fd >= 0)
		return read(input->fd, out, room);
	size_t size = MIN(room, input->unread.size);
	if (size) {
		memcpy(out, input->unread.start, size);
		input->unread = (struct bytes){ input->unread.start + size, input->unread.size - size };
	}
	return (ssize_t)size;
}

/* Does nothing until all that was read has been used. */
static struct error *refill(struct input *input)
{
	if (input->raw.pos < input->raw.size)
		return NULL;
	input->raw = (ZSTD_inBuffer){ .src = input->raw_bytes };
	for (ssize_t got = -1; got && input->raw.size < PIECE_BYTES;) {
		got = read_some(input, input->raw_bytes + input->raw.size, PIECE_BYTES - input->raw.size);
		if (got < 0 && errno != EINTR)
			return error_remedy(error_errno(errno, "cannot read %s", input->path),
					    "give a .klight file, a trace or a profile");
		input->raw.size += MAX(got, 0);
	}
	input->read_bytes += input->raw.size;
	progress_set(input->progress, (double)input->read_bytes, (double)input->file_bytes);
	return NULL;
}

static struct input *input_new(const char *path, int fd)
{
	struct input *input = NEW(struct input);
	input->path = text_copy(path);
	input->fd = fd;
	input->limit_bytes = UINT64_MAX;
	return input;
}

static struct error *find_codec(struct input *input)
{
	TRY(refill(input));
	for (const struct codec *codec = codecs; codec < codecs + COUNT_OF(codecs); codec++)
		if (!memcmp(input->raw_bytes, codec->magic, strlen(codec->magic)))
			input->codec = codec;
	return NULL;
}

struct error *input_open(const char *path, struct input **result)
{
	bool is_standard = !strcmp(path, "-");
	int fd = is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return error_remedy(error_errno(errno, "cannot open %s", path), "check the path and its permissions");
	CLEANUP(input_freep) struct input *input = input_new(is_standard ? "standard input" : path, fd);
	struct stat status;
	input->file_bytes = fstat(fd, &status) ? 0 : status.st_size;
	input->progress = isatty(fd) ? NULL : progress_begin("reading %s", input->path);
	TRY(find_codec(input));
	*result = TAKE(input);
	return NULL;
}

struct input *input_over(const char *name, const void *bytes, size_t size)
{
	struct input *input = input_new(name, -1);
	input->unread = (struct bytes){ bytes, size };
	error_free(find_codec(input)); /* only a descriptor can fail to be read */
	return input;
}

struct input *input_over_file(const char *name, int fd)
{
	struct input *input = input_new(name, fd);
	error_free(find_codec(input)); /* the first read for a piece fails again */
	return input;
}

void input_free(struct input *input)
{
	if (!input)
		return;
	closep(&input->fd);
	buffer_release(&input->decoded);
	inflateEnd(&input->gzip);
	ZSTD_freeDStream(input->zstd);
	progress_free(input->progress);
	free(input->path);
	free(input);
}

const char *input_path(const struct input *input)
{
	return input->path;
}

bool input_is_compressed(const struct input *input)
{
	return input->codec;
}

int64_t input_time_ns(const struct input *input)
{
	struct stat status;
	int64_t now_ns = clock_wall_ns();
	if (input->fd < 0 || fstat(input->fd, &status) || !S_ISREG(status.st_mode) || status.st_mtime <= 0 ||
	    status.st_mtime > now_ns / SECOND_NS)
		return now_ns;
	return status.st_mtime * SECOND_NS + status.st_mtim.tv_nsec;
}

void input_set_limit(struct input *input, uint64_t limit_bytes)
{
	input->limit_bytes = limit_bytes;
}

uint64_t input_size(const struct input *input)
{
	return input->given_bytes;
}

static struct error *expand(struct input *input)
{
	ZSTD_outBuffer out = { input->expanded, PIECE_BYTES };
	while (out.pos < out.size) {
		TRY(refill(input));
		size_t before = out.pos;
		if (!input->raw.size && !input->is_inside_frame)
			break;
		const char *problem = input->codec->expand(input, &out);
		if (problem)
			return error_new(ERROR_CORRUPT, "%s is damaged near byte %" PRIu64 " (%s: %s): copy it again",
					 input->path, input->read_bytes - (input->raw.size - input->raw.pos),
					 input->codec->name, problem);
		if (!input->raw.size && input->is_inside_frame && out.pos == before)
			return error_new(ERROR_TRUNCATED,
					 "%s is cut off at byte %" PRIu64
					 ", inside its %s stream: copy it again, or wait until it is written",
					 input->path, input->read_bytes, input->codec->name);
	}
	input->piece = (struct bytes){ input->expanded, out.pos };
	return NULL;
}

static void decode_piece(struct input *input)
{
	input->decoded.size = 0;
	text_decoder_feed(&input->decoder, input->piece.start, input->piece.size, &input->decoded);
	if (input->piece.size < PIECE_BYTES)
		text_decoder_finish(&input->decoder, &input->decoded);
	input->piece = (struct bytes){ (uint8_t *)buffer_text(&input->decoded), input->decoded.size };
}

void input_decode_text(struct input *input)
{
	if (!input->is_text && input->has_peeked)
		decode_piece(input);
	input->is_text = true;
}

static struct error *read_piece(struct input *input)
{
	if (input->codec) {
		TRY(expand(input));
	} else {
		TRY(refill(input));
		input->piece = (struct bytes){ input->raw_bytes, input->raw.size };
		input->raw.pos = input->raw.size;
	}
	input->given_bytes += input->piece.size;
	if (input->is_text)
		decode_piece(input);
	return NULL;
}

struct error *input_peek(struct input *input, struct bytes *piece)
{
	if (!input->has_peeked)
		TRY(read_piece(input));
	input->has_peeked = true;
	*piece = input->piece;
	if (input->given_bytes > input->limit_bytes)
		return error_new(ERROR_LIMIT, "%s is over the limit of %" PRIu64 " MiB on expanded size: split it",
				 input->path, (input->limit_bytes + (1 << 20) - 1) >> 20);
	return NULL;
}

struct error *input_next(struct input *input, struct bytes *piece)
{
	TRY(input_peek(input, piece));
	input->has_peeked = false;
	return NULL;
}

struct error *input_read_all(struct input *input, struct buffer *out)
{
	for (struct bytes piece = { .size = 1 }; piece.size;) {
		TRY(input_next(input, &piece));
		buffer_append(out, piece.start, piece.size);
	}
	return NULL;
}

static struct error *no_room(struct error *error)
{
	return error_remedy(error, "set TMPDIR to a folder with room for the expanded file");
}

static struct error *spill(struct input *input, int *fd)
{
	CLEANUP(freep) char *path = text_format("%s/kernlight.XXXXXX", getenv("TMPDIR") ?: "/tmp");
	if ((*fd = mkostemp(path, O_CLOEXEC)) < 0)
		return no_room(error_errno(errno, "cannot create %s", path));
	unlink(path);
	for (struct bytes piece = { .size = 1 }; piece.size;) {
		TRY(input_next(input, &piece));
		struct error *error = file_write_all(*fd, piece.start, piece.size, path);
		if (error)
			return no_room(error);
	}
	return NULL;
}

struct error *input_map(struct input *input, uint8_t **start, size_t *size)
{
	CLEANUP(closep) int spilled = -1;
	struct stat status;
	if (input->codec || fstat(input->fd, &status) || !S_ISREG(status.st_mode))
		TRY(spill(input, &spilled));
	int fd = spilled >= 0 ? spilled : input->fd;
	if (fstat(fd, &status) || (*start = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE,
						 MAP_PRIVATE | MAP_NORESERVE, fd, 0)) == MAP_FAILED)
		return error_errno(errno, "cannot map %s", input->path);
	*size = status.st_size;
	return NULL;
}
