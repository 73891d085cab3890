/*
 * Sums one process's work and waits by site: a call's stack, what it did, and on which device. A site's ids are in the
 * batch being filled, so the sites must be written before that batch goes. A zeroed set is empty.
 */
#pragma once

#include "analysis/translator.h"
#include "collect/gpu_definitions.h"
#include "collect/gpu_source.h"

#define NOTE_NO_LAUNCH "[no launch record]"
#define NOTE_STACK_LOST "[launch stack lost]"
#define NOTE_NOT_SAMPLED "[stack not sampled]"
#define NAME_LOST "[unknown kernel]"

/* This epoch's and the last's. */
#define GPU_EPOCHS_KEPT 2

/* The stack of a site that has none of its own. A real key is never one of these. */
enum gpu_stackless {
	GPU_STACK_LOST,
	GPU_STACK_NO_LAUNCH,
	GPU_STACK_NOT_SAMPLED,
	GPU_STACK_NO_ROOM,
	GPU_STACKLESS_COUNT,
};

struct gpu_site_key {
	uint64_t stack;
	/* A kernel's name key, gpu_copy_leaf(), or gpu_call_leaf(). */
	uint64_t leaf;
	uint32_t kind;	 /* enum span_kind */
	uint32_t device; /* the process's own number, or GPU_NO_DEVICE */
};

enum gpu_amount {
	GPU_NANOSECONDS,
	GPU_COUNT,
	GPU_BYTES,
	GPU_AMOUNTS,
};

struct gpu_site {
	uint32_t stack, labels, name; /* a call's stack has no leaf added, and its name is the CUDA function's */
	bool is_collective;

	/* The set's. */
	struct gpu_site_key key;
	uint64_t period;
	int64_t time_ns;
	enum walk_end end;
	bool lacks_name;
	int64_t amounts[GPU_AMOUNTS];
	double stands_for[GPU_AMOUNTS]; /* the estimate of what the budget left out */
	uint32_t claimants;		/* of a site that was not sampled */
};

struct gpu_sites {
	VEC(struct gpu_site) all;
	struct map indexes;
	struct translator translators[GPU_EPOCHS_KEPT];
};

/* Whose sites they are, and where they go. */
struct gpu_site_target {
	struct batch *batch;
	const struct gpu_source_hooks *hooks;
	const struct gpu_ring *ring;
	pid_t pid;
	const char *process_name;
	struct gpu_definitions *const *definitions; /* GPU_EPOCHS_KEPT of them, or NULLs */
	int64_t now_ns, wall_offset_ns;
	const time_cuts *cuts; /* NULL unless time is summed by cell */
};

uint64_t gpu_copy_leaf(const struct ring_work *copy);
uint64_t gpu_call_leaf(const struct ring_call *call);

void gpu_sites_release(struct gpu_sites *sites);
/* For when the definitions have moved. */
void gpu_sites_forget_ids(struct gpu_sites *sites);
/* Valid until the next call. `time_ns` is monotonic. */
struct gpu_site *gpu_sites_get(struct gpu_sites *sites, const struct gpu_site_target *target, struct gpu_site_key key,
			       int64_t time_ns);
/* One piece of work, or one wait. `weight` is its call's. */
void gpu_site_add(struct gpu_site *site, int64_t duration_ns, uint64_t bytes, uint16_t weight);
/* Makes this site the heir of work that had no stack, should no weighted stack stand for it. */
void gpu_site_stand_by(struct gpu_site *site, int64_t duration_ns, uint64_t bytes);
/* Adds their samples and losses to the batch, and leaves the set empty. */
void gpu_sites_write(struct gpu_sites *sites, struct batch *batch);
