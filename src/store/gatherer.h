/* Adds the rows of one generation to a profile. Most repeat the stacks of earlier ones, so it sums by stack id first.
 */
#pragma once

#include "base/error.h"
#include "store/block.h"

/* The most stack nodes, and the most rows, that a profile from a store may have. It bounds a query's memory. */
#define GATHER_MAX_STACKS 1000000

struct gatherer {
	struct profile *profile;
	struct translator ids;
	struct pending_sum *pending;   /* by a row's `stack` */
	const sampled_stacks *sampled; /* borrowed, or NULL if rows have ids */
};

struct gatherer gatherer_into(struct profile *profile, const struct dictionary *stacks);
struct gatherer gatherer_by_number(struct profile *profile, const struct dictionary *stacks,
				   const sampled_stacks *sampled);
/*
 * `labels` is the profile's id. At the limit, a profile of functions folds its rarest stacks into their callers, and
 * any other is an error.
 */
struct error *gatherer_add(struct gatherer *gatherer, uint32_t labels, const row_list *rows);
struct error *gatherer_limit_error(void);
/* Completes the profile. */
struct error *gatherer_finish(struct gatherer *gatherer);
/* Fits CLEANUP(). */
void gatherer_release(struct gatherer *gatherer);
