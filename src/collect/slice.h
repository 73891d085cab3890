/*
 * A slice is a batch in full detail: it has spans, and its labels have `pid`. A collector that is watched gathers
 * slices, and the batches for its sink are digests of them.
 */
#pragma once

#include <sys/types.h>

#include "base/clock.h"
#include "model/batch.h"

#define SLICE_NS SECOND_NS
#define DETAIL_FREQUENCY_HZ 99
/* Off-CPU time that is followed only for a capture, and so is kept out of digests. It is never stored. */
#define TYPE_DETAIL_WAIT "off-cpu in detail"

/* The part of one of the batch's losses that is known to be a process's. */
struct own_loss {
	pid_t pid;
	uint32_t index;
	uint64_t count;
};

typedef VEC(struct own_loss) own_loss_list;

struct slice {
	const struct batch *batch;
	const own_loss_list *own_losses;
	int64_t settled_ns; /* Unix time: this slice and those before it have all the GPU time up to then */
	bool is_last;
	int64_t step_ns; /* how far the wall clock was set forward at its end, which the slice does not show yet */
};

/* The process that a slice's label set belongs to, or 0. */
static inline pid_t slice_pid_of(const struct dictionary *dictionary, uint32_t labels)
{
	return (pid_t)strtol(dictionary_label_value(dictionary, labels, "pid"), NULL, 10);
}
