/* Runs of bytes compressed together, each with statistics of its own, since unlike numbers spoil each other's. */
#pragma once

#include <stdbool.h>
#include <zstd.h>

#include "base/buffer.h"
#include "unwind/cursor.h"

#define COLUMNS_MAX 12

/* Working memory, kept from one use to the next. A zeroed one is ready. */
struct columns {
	struct buffer written[COLUMNS_MAX];
	struct cursor read[COLUMNS_MAX];
	struct buffer expanded;
	ZSTD_CCtx *compressor;
	ZSTD_DCtx *expander;
};

/* Fits CLEANUP(). */
void columns_release(struct columns *columns);
/* Appends the first `count` of `written` to `out`, and empties them. */
void columns_pack(struct columns *columns, size_t count, struct buffer *out);
/* Sets the first `count` of `read`, which hold until the next call. False if the bytes are damaged. */
bool columns_unpack(struct columns *columns, size_t count, const void *bytes, size_t size);
/* The same, harder, for bytes that resemble `past`. The reader's `past` may start earlier, but ends with the writer's.
 */
void columns_pack_after(struct columns *columns, size_t count, struct cursor past, struct buffer *out);
bool columns_unpack_after(struct columns *columns, size_t count, struct cursor past, const void *bytes, size_t size);
/* Whether each was read exactly to its end. */
bool columns_are_spent(const struct columns *columns, size_t count);
