/* The targets whose input is a file that a user gives. They differ in their seeds, and in what they let through. */
#include <string.h>
#include <zstd.h>

#include "formats/foreign_database.h"
#include "formats/kineto.h"
#include "formats/otlp.h"
#include "formats/pprof.h"
#include "fuzz.h"
#include "model/batch_format.h"

/* Anything at all, which tries the telling of formats apart, and gzip, zstd and UTF-16. */
void fuzz_folded(struct bytes input)
{
	fuzz_use_file(input);
}

void fuzz_perf_script(struct bytes input)
{
	fuzz_use_file(input);
}

void fuzz_pprof(struct bytes input)
{
	if (pprof_recognises(input))
		fuzz_use_file(input);
}

void fuzz_otlp(struct bytes input)
{
	struct otlp_partial_success partial;
	struct otlp_status status;
	CLEANUP(batch_freep) struct batch *batch = NULL;
	otlp_reply_read(input, &partial);
	otlp_status_read(input, &status);
	/* A server reads a request without asking what it is. */
	if (otlp_recognises(input))
		fuzz_use_file(input);
	else
		fuzz_accepts(otlp_read(input.start, input.size, &batch));
}

void fuzz_pytorch(struct bytes input)
{
	if (kineto_recognises(input))
		fuzz_use_file(input);
}

void fuzz_nsight(struct bytes input)
{
	if (foreign_database_recognises(input))
		fuzz_use_file(input);
}

/* The input is a batch with its sections expanded. This compresses them, and mends the sizes and the checksum. */
void fuzz_batch(struct bytes input)
{
	static ZSTD_CCtx *compressor;
	struct batch_header header;
	if (input.size < sizeof(header))
		return;
	memcpy(&header, input.start, sizeof(header));
	header.expanded_bytes = input.size - sizeof(header);
	size_t room = ZSTD_compressBound(header.expanded_bytes);
	CLEANUP(freep) uint8_t *file = memory_new(1, sizeof(header) + room);
	compressor = compressor ?: ZSTD_createCCtx();
	header.packed_bytes = ZSTD_compressCCtx(compressor, file + sizeof(header), room, input.start + sizeof(header),
						header.expanded_bytes, -5);
	header.checksum = batch_checksum(&header, file + sizeof(header));
	memcpy(file, &header, sizeof(header));
	fuzz_use_file((struct bytes){ file, sizeof(header) + header.packed_bytes });
}
