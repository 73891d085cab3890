/*
 * The levels through which the SQLite store rolls blocks up, finest first. Points have one more than samples: every
 * series has a row in every window, so a fleet's last hour, which is never a whole one, would be too much to read.
 */
#pragma once

#include <stdbool.h>

#include "store/layout.h"

/* Stored. It goes when the detail does. */
#define LEVEL_MINUTE 3

struct rung {
	int64_t level, window_ns;
	int64_t settling_ns; /* for which a window's batches may still be on their way; later ones are summed apart */
};

/* It ends with a rung that has no window. */
static inline const struct rung *ladder_of(bool is_of_points)
{
	static const struct rung of_samples[] = {
		{ LEVEL_DETAIL, 10 * SECOND_NS },
		{ LEVEL_HOUR, HOUR_NS, 120 * SECOND_NS },
		{ LEVEL_DAY, DAY_NS, 240 * SECOND_NS },
		{ 0 },
	};
	static const struct rung of_points[] = {
		{ LEVEL_DETAIL, 10 * SECOND_NS },
		{ LEVEL_MINUTE, 60 * SECOND_NS, 20 * SECOND_NS },
		{ LEVEL_HOUR, HOUR_NS, 120 * SECOND_NS },
		{ LEVEL_DAY, DAY_NS, 240 * SECOND_NS },
		{ 0 },
	};
	return is_of_points ? of_points : of_samples;
}
