/*
 * One traced process. gpu_process.c reads its ring and reports its losses, gpu_events.c turns its records into sums,
 * spans and input for the idle engine, and gpu_unfinished.c accounts for what is still open.
 */
#pragma once

#include "analysis/gpu_join.h"
#include "analysis/idle.h"
#include "collect/gpu_devices.h"
#include "collect/gpu_sites.h"
#include "collect/host_source.h"

#define GPU_UNTRACED "processes not traced on the GPU"
#define GPU_KERNELS_LOST "GPU kernels lost"

struct gpu_stalls;

struct gpu_thread {
	struct ring_call call; /* its latest */
	bool is_in_call;
	int64_t launched_ns;  /* 0 until it has */
	int64_t told_ns;      /* how much of a wait in progress the idle engine has been given */
	uint64_t named_stack; /* any of its stacks, for its name */
};

struct gpu_process {
	struct gpu_origin origin;
	struct gpu_ring *ring;
	char name[RING_NAME_BYTES];
	int64_t named_ns;
	uint32_t reported_problems; /* a bit for each */
	bool has_reported_silence;
	struct gpu_join join;
	struct gpu_definitions *definitions[GPU_EPOCHS_KEPT];
	struct gpu_sites sites;
	struct gpu_stalls *stalls;		/* NULL unless PCs are being sampled */
	struct map threads;			/* owns a `struct gpu_thread` for each */
	struct map kernels_by_stack;		/* the last that each launched */
	struct map stacks_by_leaf;		/* the last that was sampled for each kind of work */
	uint64_t device_keys[RING_MAX_DEVICES]; /* 0 until it has had work */
	uint32_t last_device;

	/* Monotonic. */
	int64_t read_ns;     /* all that was written before this has been read */
	int64_t alive_ns;    /* when it was last known to live */
	int64_t launched_ns; /* its latest launch */
	int64_t answered_ns; /* the latest of its launches that has had work */
	int64_t synced_ns;   /* when the latest of its waits that have returned began */
	int64_t worked_ns;   /* the end of its latest work */
	int64_t untraced_ns; /* how far the time when tracing was off has been accounted for */
};

/* One round of reading. It stops early at the deadline, or when the process has grown past `limit_bytes`. */
struct gpu_reading {
	struct batch *batch;
	const struct gpu_source_hooks *hooks;
	struct gpu_ring_window *window;
	struct idle *idle;
	struct host_source *host;
	const time_cuts *cuts; /* NULL unless time is summed by cell */
	uint64_t *idle_inputs; /* rises for each piece of work and each wait */
	size_t *code_bytes;    /* what all processes hold for PC samples */
	int64_t since_ns;      /* what had ended by then is left out */
	int64_t now_ns, deadline_ns, wall_offset_ns;
	size_t limit_bytes;
	bool is_last, with_spans;
};

/* Takes the ring, which has been claimed. */
struct gpu_process *gpu_process_new(struct gpu_origin origin, struct gpu_ring *ring);
void gpu_process_free(struct gpu_process *process);

/* Returns whether it has read all that was there. */
bool gpu_process_read(struct gpu_process *process, const struct gpu_reading *reading);
/* Adds its sums, and what is stuck, to a batch that ends now. */
void gpu_process_close_batch(struct gpu_process *process, const struct gpu_reading *reading);
/* The same for good. Counts the launches that still wait for work as lost. */
void gpu_process_end(struct gpu_process *process, const struct gpu_reading *reading);

size_t gpu_process_size_bytes(const struct gpu_process *process);
/* Forgets the older half of its launches or of its definitions, whichever takes more memory. */
void gpu_process_shed(struct gpu_process *process);
