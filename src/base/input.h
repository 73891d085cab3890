/* A file, a pipe or bytes in memory, read once from start to end, and expanded on the way if gzip or zstd compressed
 * it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

struct input;

struct bytes {
	const uint8_t *start;
	size_t size;
};

/* "-" is standard input. */
struct error *input_open(const char *path, struct input **input);
/* It borrows the bytes. `name` stands for the path in messages. */
struct input *input_over(const char *name, const void *bytes, size_t size);
/* It takes the descriptor of a plain file, and reads on from where that stands. */
struct input *input_over_file(const char *name, int fd);
void input_free(struct input *input);
DEFINE_FREEP(input)

const char *input_path(const struct input *input);
bool input_is_compressed(const struct input *input);
/* When a plain file was last written; otherwise now. */
int64_t input_time_ns(const struct input *input);
/* Makes it an ERROR_LIMIT to read more than this, once expanded. It has given input_size() bytes so far. */
void input_set_limit(struct input *input, uint64_t limit_bytes);
uint64_t input_size(const struct input *input);
/* Puts all of it through a text decoder. At most input_peek() may have been called before. */
void input_decode_text(struct input *input);

/* The next piece, valid until the one after is asked for. It is empty at the end, and 16 KiB or more before the last.
 */
struct error *input_next(struct input *input, struct bytes *piece);
/* What input_next() will give. */
struct error *input_peek(struct input *input, struct bytes *piece);
/* Appends all the pieces that are left. */
struct error *input_read_all(struct input *input, struct buffer *out);
/*
 * Instead of the calls above: a private, writable mapping of all of it, for the caller to unmap. Anything but a plain
 * file goes through an unnamed file in $TMPDIR.
 */
struct error *input_map(struct input *input, uint8_t **start, size_t *size);
