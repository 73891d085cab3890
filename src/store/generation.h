/* The dictionaries to which a project's batches are being added, and the packing of a batch into their ids. */
#pragma once

#include "store/dictionary_chunk.h"
#include "store/layout.h"
#include "store/point_block.h"
#include "store/source.h"

/* Each block is a row to write, and a batch of scattered times must not hold the others up. */
#define BATCH_MAX_BLOCKS 20000

struct generation {
	int64_t id, opened_ns;
	int64_t stored_bytes;
	struct dictionary dictionaries[DICTIONARY_ROLES];
	struct chunk_history histories[DICTIONARY_ROLES];
	VEC(uint32_t) stack_numbers; /* by id: a stack's place among the sampled ones, or 0 */
};

struct generation *generation_new(int64_t id, int64_t opened_ns);
void generation_free(struct generation *generation);
DEFINE_FREEP(generation)
/* Readies one whose chunks have been read for more batches. */
void generation_index(struct generation *generation);
size_t generation_memory_bytes(const struct generation *generation);

/* The samples of a batch that go into one block. */
struct window_rows {
	uint32_t type;	/* the batch's number for it */
	int64_t window; /* its start, in windows of LEVEL_DETAIL */
	row_list rows;	/* once packed, `stack` is a number among the sampled stacks */
};

struct window_points {
	int64_t window;
	point_row_list rows;
};

/* A batch on its way into a store. A zeroed one is empty. */
struct packed_batch {
	VEC(struct window_rows) windows;
	VEC(struct window_points) point_windows;
	uint32_t origin;
	VEC(struct timed_loss) losses;
	struct buffer chunks[DICTIONARY_ROLES]; /* empty if the batch brought nothing new */
};

/* The part that needs no generation: the rows are still in the batch's ids. */
struct error *packed_batch_sort(const struct batch *batch, struct packed_batch *packed);
/* If the result is then not stored, the generation is ahead of the database and must not be used again. */
void generation_pack(struct generation *generation, const struct batch *batch, struct columns *columns,
		     struct packed_batch *packed);
/* Fits CLEANUP(). */
void packed_batch_release(struct packed_batch *packed);
