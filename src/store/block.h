/*
 * A block is the samples of one type in one window of time, summed by series (a label set) and stack. Its directory
 * alone answers every question that needs no stack.
 */
#pragma once

#include "analysis/profile.h"
#include "store/columns.h"

struct block {
	struct buffer directory, stacks;
};

/* Fits CLEANUP(). */
void block_release(struct block *block);

typedef VEC(struct profile_row) row_list;
/*
 * The ids of the stacks that samples have had, by the numbers that a block's rows have in their place. They are a fifth
 * of the nodes, and those that are new in a batch are consecutive, so numbers are cheaper. 0 is the empty stack.
 */
typedef VEC(uint32_t) sampled_stacks;

/* Sorts by labels and stack, and sums the rows that share both. */
void rows_merge(row_list *rows);
/* Replaces what `block` held. The rows are merged, and their values above 0. */
void block_write(const row_list *rows, struct columns *columns, struct block *block);

/* Goes through a block's series in order. Its bytes stay the caller's. */
struct block_reader {
	struct cursor directory;
	/* Of the present series. */
	uint32_t labels;
	int64_t total;
	uint64_t divisor;
	uint64_t step_start, step_bytes, multiple_start, multiple_bytes;
};

struct block_reader block_reader_of(const void *directory, size_t size);
/* False at the end, and at damage, which fails the directory's cursor. */
bool block_next_series(struct block_reader *reader);
/* Readies `columns` for the call below. False if the bytes are damaged. */
bool block_open_stacks(struct columns *columns, const void *stacks, size_t size);
/* Appends the present series' rows, whose stacks are all below `stack_count`. False if they are damaged. */
bool block_read_rows(const struct block_reader *reader, const struct columns *columns, size_t stack_count,
		     row_list *rows);
