/*
 * GPU samples, and without BPF CPU samples, from the rings of processes that have libkernlight.so loaded. For one
 * thread; it never blocks on a workload. Pids are in the caller's PID namespace. The modules and batches stay the
 * caller's.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "collect/host_options.h"
#include "collect/known_process.h"
#include "collect/own_losses.h"
#include "collect/steering.h"
#include "collect/thread_activity.h"
#include "inject/environment.h"
#include "model/batch.h"

/* Rings that are read at once. */
#define GPU_SOURCE_MAX_PROCESSES 256

struct gpu_source;
struct modules;

struct gpu_source_hooks {
	/* The label set of a thread's samples. The process may have ended. `thread_name` is "" if not known. */
	uint32_t (*labels)(void *context, struct batch *batch, pid_t pid, const char *process_name,
			   const char *thread_name);
	/* These two may be NULL. A thread has made its first launch; a process has told its NUL-separated variables. */
	void (*on_launcher)(void *context, pid_t pid, pid_t own_tid);
	void (*on_environment)(void *context, pid_t pid, const void *block, size_t size);
	void *context;
};

/* Zeroed, it takes everything. */
struct gpu_options {
	bool is_continuous;	     /* no spans, and a device counts as idle for as long as a process holds it */
	uint32_t stack_budget;	     /* in millionths of a thread's time; 0 for no limit */
	int64_t trace_ns, period_ns; /* the duty cycle; 0 for none */
	bool samples_pcs;	     /* from each process's first launch */
	bool skips_backlog;	     /* what a ring holds from before the source was made */
};

struct gpu_source *gpu_source_new(struct modules *modules, const struct gpu_options *options,
				  const struct gpu_source_hooks *hooks);
/* Leaves the rings free for another reader. */
void gpu_source_free(struct gpu_source *source);
DEFINE_FREEP(gpu_source)

/*
 * Opens the socket to which a command's processes send their rings; needs no privilege. `address` stays the source's:
 * put it in the command's environment as INJECT_READER_VARIABLE, and the library's path as INJECT_CUDA_VARIABLE.
 */
struct error *gpu_source_listen(struct gpu_source *source, const char **address);
/* Readable when gpu_source_poll() is due, active or not. -1 without gpu_source_listen(). */
int gpu_source_fd(const struct gpu_source *source);
/* For a process with the library and the driver: polls look for its ring until they hold it. Repeats do no harm. */
void gpu_source_attach(struct gpu_source *source, pid_t pid);

/* Whether gpu_source_poll() is due about every 50 ms. */
bool gpu_source_is_active(const struct gpu_source *source);
/* Takes in what has arrived, and declares the type `gpu`. The batch must be the same until it has been closed. */
void gpu_source_poll(struct gpu_source *source, struct batch *batch);
/* Adds the sums, the idle time that is settled and what is stuck to a batch whose times are set. */
void gpu_source_close_batch(struct gpu_source *source, struct batch *batch);
/* What a thread that launches was doing. */
void gpu_source_observe(struct gpu_source *source, struct batch *batch, const struct thread_activity *activity);
/* A process may have used a device between two monotonic times. Unless it is traced, gaps then are [unknown]. */
void gpu_source_see_user(struct gpu_source *source, const char *uuid, pid_t pid, int64_t from_ns, int64_t to_ns);
/* Has every process let go of CUPTI, or take it again, from the next poll on. */
void gpu_source_set_paused(struct gpu_source *source, bool is_paused);
/* Starts or stops PC sampling in every process, from the next poll on. */
void gpu_source_sample_pcs(struct gpu_source *source, bool samples_pcs);
/* Tells the processes that sample themselves what to do from now on. Poll first. */
void gpu_source_steer_hosts(struct gpu_source *source, struct host_options options);
/* From now on it heeds the steering, and says whose its losses are. Both are borrowed, or NULL. */
void gpu_source_follow(struct gpu_source *source, const struct steering *steering, struct own_losses *own_losses);
/* Adds an entry for each ring. */
void gpu_source_list(const struct gpu_source *source, known_process_list *processes);
/* The Unix time up to which idle time and PC samples have been added. */
int64_t gpu_source_settled_ns(const struct gpu_source *source);
/* The last poll: asks running processes for what CUPTI still holds, waits a second at most, and lets them go.
 * With PC samples it then waits up to 15 s for their code to be read. */
void gpu_source_finish(struct gpu_source *source, struct batch *batch);
/* After that: counts what a command that was to sample itself has used beyond its samples. */
void gpu_source_count_unseen(const struct gpu_source *source, struct batch *batch, int64_t used_cpu_ns);
