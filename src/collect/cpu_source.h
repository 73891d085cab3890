/* On-CPU and off-CPU samples from BPF, for the processes in one scope. For one thread. It borrows the processes and the
 * labeller. */
#pragma once

#include "collect/known_process.h"
#include "collect/labeller.h"
#include "collect/thread_activity.h"

struct cpu_options {
	int64_t frequency_hz;
	/* The scope: a process and its descendants, or a cgroup, or with neither our whole PID namespace. */
	pid_t pid;
	const char *cgroup;
	bool is_continuous; /* spend less, and store less, than a recording would */
	bool allow_unsafe_kernel;
	const char *btf; /* a file or folder with the kernel's types, or NULL: see kernel_find_btf() */
	bool all_waits;	 /* off-CPU time of every thread, and not only of those that launch GPU work */
	bool loads_all;	 /* the BPF programs at once, and not each when it is first needed */
};

struct cpu_source;

/* Loads the BPF programs. Nothing is sampled, and no hook of `processes` is called, until cpu_source_start(). */
struct error *cpu_source_new(const struct cpu_options *options, struct processes *processes,
			     const struct labeller *labeller, struct cpu_source **source);
void cpu_source_free(struct cpu_source *source);
DEFINE_FREEP(cpu_source)
/* `observe` is told what the watched threads do; it may be NULL. */
void cpu_source_start(struct cpu_source *source, thread_activity_observer *observe, void *context);
/* Follows the waits of a thread that launches GPU work, and of its main thread. `own_tid` is 0 for that alone. */
void cpu_source_watch_thread(struct cpu_source *source, pid_t pid, pid_t own_tid);
/* Samples a process at DETAIL_FREQUENCY_HZ or more, and follows the waits of all its threads; or no longer. */
struct error *cpu_source_add_detailed(struct cpu_source *source, pid_t pid);
void cpu_source_remove_detailed(struct cpu_source *source, pid_t pid);
/* Adds the processes of the scope that are known of. */
void cpu_source_list(const struct cpu_source *source, program_list *programs);

/* Readable when a poll should not wait for its timer. */
int cpu_source_fd(const struct cpu_source *source);
/* Whether nothing has lately been seen that is lost by being read late, as a short process or a compiler's code is. */
bool cpu_source_may_rest(const struct cpu_source *source);
/* Adds what has arrived, and what was lost, to the batch. */
void cpu_source_poll(struct cpu_source *source, struct batch *batch);
/* Adds what is stuck at the end of a batch, whose times are set. */
void cpu_source_close_batch(struct cpu_source *source, struct batch *batch);
/* Stops sampling, and adds the last of it. */
void cpu_source_finish(struct cpu_source *source, struct batch *batch);

/* For the hooks of `processes`. */
void cpu_source_mapped(struct cpu_source *source, struct process *process, const char *path);
void cpu_source_changed(struct cpu_source *source, pid_t pid);
