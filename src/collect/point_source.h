/* How metrics enter a collector's batches. A source does its waiting elsewhere, and hands over what has arrived. */
#pragma once

#include <sys/types.h>

#include "collect/known_process.h"
#include "model/batch.h"

/* What the collector offers a source during one call. */
struct point_sink {
	struct batch *batch; /* its origin is set; it may be another at the next call */
	/* The labels of a process in our PID namespace, sampled or not: the origin's, its name, pod, job and so on. */
	uint32_t (*process_labels)(void *context, struct batch *batch, pid_t pid);
	/* This process may have used the device with this UUID between two times of the monotonic clock. */
	void (*on_gpu_user)(void *context, const char *uuid, pid_t pid, int64_t from_ns, int64_t to_ns);
	void *context;
	/* Adds the processes that are being profiled, some of which may have ended. */
	void (*list_profiled)(void *context, program_list *programs);
};

struct point_source {
	/* On the collector's thread, twice a second or more, and before the last batch. Must not block. */
	void (*poll)(struct point_source *source, const struct point_sink *sink);
	void (*free)(struct point_source *source);
};
