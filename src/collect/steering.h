/* What the watcher of a collector's slices wants of it. A zeroed one wants nothing. */
#pragma once

#include <sys/types.h>

#include "base/map.h"
#include "collect/time_cells.h"

enum {
	STEER_DETAIL = 1, /* DETAIL_FREQUENCY_HZ, all waits, and every launch's stack, even in a pause */
	STEER_SPANS = 2,
	STEER_PAUSE = 4, /* of GPU tracing */
	STEER_PCS = 8,
	STEER_EARLY =
		16, /* detail is for a window that has yet to begin, so a loss counted now would fall outside it */
};

struct steering {
	struct map processes; /* the flags above, by pid */
	time_cuts cuts;
	bool is_frequent;  /* a slice every SLICE_NS, summed by cell, rather than one for each batch */
	bool has_captures; /* whose starts and stops must be seen soon */
	bool keeps_spans;  /* of every process */
};

/* `steering` may be NULL. */
static inline unsigned steering_of(const struct steering *steering, pid_t pid)
{
	const union map_value *flags = steering ? map_find(&steering->processes, pid) : NULL;
	return (flags ? flags->number : 0) | (steering && steering->keeps_spans ? STEER_SPANS : 0);
}
