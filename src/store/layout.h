/*
 * How a store lays samples out, whatever its database. docs/reference/storage.md gives the reasons.
 *
 * A generation is a project's pair of dictionaries, in which a stack is stored once. It holds partitions, which are
 * runs of batches by their arrival and are dropped whole. They hold blocks, at one of several levels.
 */
#pragma once

#include <stddef.h>

#include "base/clock.h"

#define HOUR_NS (3600 * SECOND_NS)
#define DAY_NS (24 * HOUR_NS)

/* Stored. Two, so that a question about labels alone loads no stack. */
enum dictionary_role {
	DICTIONARY_LABELS, /* and the words of losses, and the names of metrics */
	DICTIONARY_STACKS,
	DICTIONARY_ROLES,
};

/* Stored. Batches make blocks of the first level, and a roll-up adds a block that sums some of the level below. */
enum level {
	LEVEL_DETAIL,
	LEVEL_HOUR,
	LEVEL_DAY,
	LEVEL_COUNT
};

static inline int64_t level_window_ns(enum level level)
{
	return level == LEVEL_DETAIL ? 10 * SECOND_NS : level == LEVEL_HOUR ? HOUR_NS : DAY_NS;
}

/* Stored. */
enum block_state {
	BLOCK_WAITING, /* for its roll-up */
	BLOCK_ROLLED,  /* so that a block of the next level has its samples too */
	BLOCK_ALONE,   /* so that a roll-up would only copy it */
};

/* The coarsest whose windows are not split between buckets. */
static inline enum level level_of_buckets(int64_t start_ns, int64_t step_ns, size_t count)
{
	enum level level = LEVEL_COUNT - 1;
	while (level && count > 1 && (start_ns % level_window_ns(level) || step_ns % level_window_ns(level)))
		level--;
	return level;
}
