/* Two profiles laid over each other by the names of their functions, with each change told from noise. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/noise.h"

enum {
	BEFORE,
	AFTER,
	SIDE_COUNT
};

struct diff_side {
	const struct profile *profile; /* of PROFILE_FUNCTIONS, and not empty */
	struct sample_size samples;
};

struct change {
	double percent; /* of the whole: the difference of two shares, or of two amounts over the total before */
	bool is_significant;
};

struct function_change {
	uint32_t function;
	struct change self, total;
	struct change main; /* the larger of those two, and the significant one if only one is */
};

struct diff {
	struct diff_side sides[SIDE_COUNT];
	bool is_absolute;
	struct profile *merged;
	struct call_tree trees[SIDE_COUNT]; /* with the same functions and calls in the same places */
	/* For a side whose events differ in size: the same again, with each value's variance over `variance_units`. */
	struct call_tree variances[SIDE_COUNT];
	double variance_units[SIDE_COUNT];
	VEC(struct function_change) functions; /* significant growth, significant shrinking, the rest; each by size */
	double call_threshold;
};

/* It borrows the profiles. Shares of each side's total are compared, or amounts if `is_absolute`. */
struct diff *diff_new(const struct diff_side sides[SIDE_COUNT], bool is_absolute);
void diff_free(struct diff *diff);
DEFINE_FREEP(diff)

/* Of the total of the call at that place in the trees. */
struct change diff_of_call(const struct diff *diff, size_t call);
