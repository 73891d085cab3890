/* The format: each column's size, as a varint; then one zstd frame of them all, if they hold anything. */
#include "store/columns.h"

#include "base/log.h"
#include "base/memory.h"

/* Ids can be wider in a store than in the largest batch that it takes. */
#define EXPANDED_MAX_BYTES (256u << 20)
/* A shorter column does not repay a table of its own. */
#define OWN_TABLE_BYTES 256
#define HARDER_LEVEL 7

void columns_release(struct columns *columns)
{
	for (size_t i = 0; i < COLUMNS_MAX; i++)
		buffer_release(&columns->written[i]);
	buffer_release(&columns->expanded);
	ZSTD_freeCCtx(TAKE(columns->compressor));
	ZSTD_freeDCtx(TAKE(columns->expander));
}

/* With room for the output, only a lack of memory can fail it, which ends the process as it does everywhere. */
static void compress(ZSTD_CCtx *compressor, struct buffer *column, ZSTD_EndDirective ending, struct buffer *out)
{
	ZSTD_inBuffer in = { column->bytes, column->size };
	for (size_t left = 1; in.pos < in.size || (left && ending != ZSTD_e_continue);) {
		ZSTD_outBuffer room = { buffer_reserve(out, ZSTD_CStreamOutSize()), ZSTD_CStreamOutSize() };
		if (!compressor || ZSTD_isError(left = ZSTD_compressStream2(compressor, &room, &in, ending))) {
			log_error("out of memory to compress a batch: raise the server's memory limit");
			abort();
		}
		out->size += room.pos;
	}
	column->size = 0;
}

static void pack(struct columns *columns, size_t count, struct cursor past, int level, struct buffer *out)
{
	size_t left = 0;
	for (size_t i = 0; i < count; i++) {
		buffer_varint(out, columns->written[i].size);
		left += columns->written[i].size;
	}
	if (!columns->compressor)
		columns->compressor = ZSTD_createCCtx();
	if (columns->compressor) {
		ZSTD_CCtx_setParameter(columns->compressor, ZSTD_c_compressionLevel, level);
		ZSTD_CCtx_setPledgedSrcSize(columns->compressor, left);
		ZSTD_CCtx_refPrefix(columns->compressor, past.at, cursor_left(&past));
	}
	for (struct buffer *column = columns->written; left; column++) {
		left -= column->size;
		ZSTD_EndDirective pause = column->size < OWN_TABLE_BYTES ? ZSTD_e_continue : ZSTD_e_flush;
		compress(columns->compressor, column, left ? pause : ZSTD_e_end, out);
	}
}

void columns_pack(struct columns *columns, size_t count, struct buffer *out)
{
	pack(columns, count, (struct cursor){ 0 }, ZSTD_CLEVEL_DEFAULT, out);
}

void columns_pack_after(struct columns *columns, size_t count, struct cursor past, struct buffer *out)
{
	pack(columns, count, past, HARDER_LEVEL, out);
}

bool columns_unpack(struct columns *columns, size_t count, const void *bytes, size_t size)
{
	return columns_unpack_after(columns, count, (struct cursor){ 0 }, bytes, size);
}

bool columns_unpack_after(struct columns *columns, size_t count, struct cursor past, const void *bytes, size_t size)
{
	struct cursor in = cursor_over(bytes, size);
	uint64_t sizes[COLUMNS_MAX], total = 0;
	for (size_t i = 0; i < count; i++) {
		sizes[i] = cursor_varint(&in);
		total += MIN(sizes[i], EXPANDED_MAX_BYTES);
	}
	if (!columns->expander)
		columns->expander = ZSTD_createDCtx();
	if (in.failed || total >= EXPANDED_MAX_BYTES || !columns->expander)
		return false;
	/* Before any memory is taken for a size that may be damaged. */
	if (total && ZSTD_getFrameContentSize(in.at, cursor_left(&in)) != total)
		return false;
	uint8_t *expanded = buffer_reserve(&columns->expanded, total);
	if (past.at)
		ZSTD_DCtx_refPrefix(columns->expander, past.at, cursor_left(&past));
	if (ZSTD_decompressDCtx(columns->expander, expanded, total, in.at, cursor_left(&in)) != total)
		return false;
	struct cursor all = cursor_over(expanded, total);
	for (size_t i = 0; i < count; i++)
		columns->read[i] = cursor_slice(&all, sizes[i]);
	return true;
}

bool columns_are_spent(const struct columns *columns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (columns->read[i].failed || cursor_left(&columns->read[i]))
			return false;
	return true;
}
