/* Points summed by metric, group of labels and step of time: what every answer about metrics is made from. */
#pragma once

#include "analysis/translator.h"

#define POINT_TABLE_MAX_SUMS (2u << 20)

/* Any number of points. A zeroed one is none. */
struct point_sum {
	double count, sum, least, greatest;
};

static inline struct point_sum point_sum_of(double value)
{
	return (struct point_sum){ 1, value, value, value };
}

void point_sum_add(struct point_sum *into, struct point_sum more);
/* NaN for none. */
double point_sum_mean(struct point_sum sum);

/* What to read. In a database it is a filter on the metric, and a GROUP BY of metric, keys and step. */
struct point_shape {
	const char *const *metrics; /* borrowed, ending with NULL; or NULL for all */
	const char *const *keys;    /* the labels that tell series apart, likewise */
	/* Step i starts at start_ns + i * step_ns. The steps cover the scan. A count of 0 is one step for all time. */
	int64_t start_ns, step_ns;
	size_t count;
};

struct point_series {
	uint32_t metric; /* a string */
	uint32_t labels;
};

struct point_table {
	struct point_shape shape;
	struct dictionary dictionary;
	VEC(struct point_series) series;
	VEC(struct point_sum) sums; /* for each series, one for each step */
	struct map numbers;
	size_t last_number; /* of the series that was last added to */
	bool is_over_limit; /* so that series are missing */
};

struct point_table *point_table_new(struct point_shape shape);
void point_table_free(struct point_table *table);
DEFINE_FREEP(point_table)

static inline const struct point_sum *point_table_steps(const struct point_table *table,
							const struct point_series *series)
{
	return table->sums.items + (size_t)(series - table->series.items) * table->shape.count;
}

struct point_sum point_table_total(const struct point_table *table, const struct point_series *series);
bool point_table_is(const struct point_table *table, const struct point_series *series, const char *metric);
/* NULL if absent. */
const struct point_series *point_table_find(struct point_table *table, const char *metric, uint32_t labels);

/* Adds points that have the ids of another dictionary, which must not grow meanwhile. */
struct point_filler {
	struct point_table *table;
	struct translator ids;
	struct map wanted;
	uint32_t *groups; /* by label set: the table's, plus 1 */
};

struct point_filler point_filler_into(struct point_table *table, const struct dictionary *from);
/* Fits CLEANUP(). */
void point_filler_release(struct point_filler *filler);
bool point_filler_wants(struct point_filler *filler, uint32_t metric);
void point_filler_add(struct point_filler *filler, struct point_series series, int64_t time_ns, struct point_sum sum);

/* The labels of `set` in `from` that have one of `keys`, which end with NULL, as a set of `to`. The two may be one. */
uint32_t labels_with_keys(const struct dictionary *from, uint32_t set, const char *const *keys, struct dictionary *to);
/* The same number in any dictionary for label sets that agree on `keys`. */
uint64_t labels_hash(const struct dictionary *dictionary, uint32_t set, const char *const *keys);
