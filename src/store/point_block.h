/*
 * A block of points: those of every metric in one window of time, summed by metric and series. It lies among the blocks
 * of samples, under a type of its own, and so is rolled up and dropped with them.
 */
#pragma once

#include "analysis/point_table.h"
#include "store/block.h"

/* Stored, as the number of the type named SCAN_POINTS. */
#define BLOCK_TYPE_POINTS (-1)

struct point_row {
	struct point_series series;
	struct point_sum sum;
};

typedef VEC(struct point_row) point_row_list;

/* Sorts by metric and labels, and sums the rows that share both. */
void point_rows_merge(point_row_list *rows);
/* Replaces what `block` held. The rows are merged. */
void point_block_write(const point_row_list *rows, struct block *block);

/* Goes through a block's metrics in order. Its bytes stay the caller's. */
struct point_block_reader {
	struct cursor directory, packed;
	/* Of the present metric. */
	uint32_t metric;
	struct cursor rows;
};

/* False at the end, and at damage, which fails the directory's cursor. */
bool point_block_next_metric(struct point_block_reader *reader);
/* Appends the present metric's rows. False if they are damaged. */
bool point_block_read_rows(const struct point_block_reader *reader, point_row_list *rows);
