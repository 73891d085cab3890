/*
 * The directory has two varints for each metric: its string, and the size of its rows. A row is a varint of flags, and
 * then what they do not settle: the step from the labels before, the count, the least, the greatest and the sum.
 * Nothing is compressed, so that a question about one metric pays for no other, and since doubles hardly would be.
 */
#include "store/point_block.h"

#include <math.h>

enum row_flag {
	ROW_SAME_STEP = 1, /* as the metric's row before */
	ROW_SAME_COUNT = 2,
	ROW_SAME_VALUES = 4,
	ROW_FLAT = 8,	      /* the least is all there is to say */
	ROW_WHOLE_LEAST = 16, /* so that it is a varint, and not the 8 bytes of a double */
	ROW_WHOLE_GREATEST = 32,
	ROW_WHOLE_SUM = 64,
};

static int compare_rows(const void *left, const void *right)
{
	const struct point_row *a = left, *b = right;
	return COMPARE(a->series.metric, b->series.metric) ?: COMPARE(a->series.labels, b->series.labels);
}

void point_rows_merge(point_row_list *rows)
{
	vec_sort(rows, compare_rows);
	size_t kept = 0;
	vec_each(row, rows) {
		if (kept && !compare_rows(row, &rows->items[kept - 1]))
			point_sum_add(&rows->items[kept - 1].sum, row->sum);
		else
			rows->items[kept++] = *row;
	}
	rows->count = kept;
}

static bool is_whole(double number)
{
	return !signbit(number) && number < 0x1p49 && number == (double)(uint64_t)number;
}

static void write_number(struct buffer *out, double number)
{
	if (is_whole(number))
		buffer_varint(out, (uint64_t)number);
	else
		buffer_append(out, &number, sizeof(number));
}

static inline double read_number(struct cursor *in, bool whole)
{
	double number;
	if (whole)
		return (double)cursor_varint(in);
	cursor_copy(in, &number, sizeof(number));
	return number;
}

/* The row before, within one metric. */
struct last_row {
	uint32_t labels, step;
	struct point_sum sum;
};

static unsigned flags_of_values(struct point_sum sum, struct point_sum last)
{
	if (sum.least == last.least && sum.greatest == last.greatest && sum.sum == last.sum)
		return ROW_SAME_VALUES;
	if (sum.greatest == sum.least && sum.sum == sum.count * sum.least)
		return ROW_FLAT | is_whole(sum.least) * ROW_WHOLE_LEAST;
	return is_whole(sum.least) * ROW_WHOLE_LEAST | is_whole(sum.greatest) * ROW_WHOLE_GREATEST |
	       is_whole(sum.sum) * ROW_WHOLE_SUM;
}

static void write_row(const struct point_row *row, struct last_row *last, struct buffer *out)
{
	uint32_t step = row->series.labels - last->labels;
	unsigned flags = (step == last->step) * ROW_SAME_STEP | (row->sum.count == last->sum.count) * ROW_SAME_COUNT |
			 flags_of_values(row->sum, last->sum);
	buffer_varint(out, flags);
	if (!(flags & ROW_SAME_STEP))
		buffer_varint(out, step);
	if (!(flags & ROW_SAME_COUNT))
		buffer_varint(out, (uint64_t)MIN(row->sum.count, 0x1p62));
	if (!(flags & ROW_SAME_VALUES))
		write_number(out, row->sum.least);
	if (!(flags & (ROW_SAME_VALUES | ROW_FLAT))) {
		write_number(out, row->sum.greatest);
		write_number(out, row->sum.sum);
	}
	*last = (struct last_row){ row->series.labels, step, row->sum };
}

void point_block_write(const point_row_list *rows, struct block *block)
{
	const struct point_row *items = rows->items;
	block->directory.size = block->stacks.size = 0;
	for (size_t first = 0, end = 0; first < rows->count; first = end) {
		size_t start = block->stacks.size;
		struct last_row last = { 0 };
		for (; end < rows->count && items[end].series.metric == items[first].series.metric; end++)
			write_row(&items[end], &last, &block->stacks);
		buffer_varint(&block->directory, items[first].series.metric);
		buffer_varint(&block->directory, block->stacks.size - start);
	}
}

bool point_block_next_metric(struct point_block_reader *reader)
{
	if (!cursor_left(&reader->directory))
		return false;
	reader->metric = cursor_varint(&reader->directory);
	reader->rows = cursor_slice(&reader->packed, cursor_varint(&reader->directory));
	if (reader->rows.failed)
		cursor_fail(&reader->directory);
	return !reader->directory.failed;
}

static inline void read_row(struct cursor *in, struct last_row *row)
{
	unsigned flags = cursor_varint(in);
	row->step = flags & ROW_SAME_STEP ? row->step : cursor_varint(in);
	row->labels += row->step;
	struct point_sum *sum = &row->sum;
	sum->count = flags & ROW_SAME_COUNT ? sum->count : (double)cursor_varint(in);
	if (flags & ROW_SAME_VALUES)
		return;
	sum->least = read_number(in, flags & ROW_WHOLE_LEAST);
	sum->greatest = flags & ROW_FLAT ? sum->least : read_number(in, flags & ROW_WHOLE_GREATEST);
	sum->sum = flags & ROW_FLAT ? sum->count * sum->least : read_number(in, flags & ROW_WHOLE_SUM);
}

bool point_block_read_rows(const struct point_block_reader *reader, point_row_list *rows)
{
	struct cursor in = reader->rows;
	for (struct last_row row = { 0 }; cursor_left(&in);) {
		read_row(&in, &row);
		if (rows->count == rows->capacity)
			vec_reserve(rows, rows->count + 1);
		rows->items[rows->count++] = (struct point_row){ { reader->metric, row.labels }, row.sum };
	}
	return !in.failed;
}
