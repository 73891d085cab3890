/* One thread of a process that samples itself: its CPU timer, the stacks that the library runs on, and its samples. */
#pragma once

#include "inject/host.h"

#define HOST_WAIT_SITES 1024

/* The stack that was last taken at a return address and depth, and in Python with the same innermost frames. */
struct host_wait_site {
	uint64_t site, stack;
};

struct host_thread {
	struct host *host;
	void *(*run)(void *); /* this and the next are what pthread_create() was given */
	void *argument;
	uint32_t id;
	int index; /* among the process's timers and open waits; -1 if there was none */
	bool is_busy;
	stack_t shown_stack; /* the signal stack that the workload believes it has, while ours stands in */

	uint32_t sample_hz;
	int64_t sampled_ns, sampled_cpu_ns;
	uint64_t sampled_stack;

	int64_t marked_ns, marked_cpu_ns; /* the latest reading of both clocks */
	int64_t call_offset_ns;		  /* their difference when the present call began */
	int64_t stacks_due_ns[2];	  /* the budgets of calls for I/O, and of the others */
	struct host_wait_site sites[HOST_WAIT_SITES];
	uint64_t orderly_sites[HOST_WAIT_SITES]; /* return addresses and depths at which Python may be read unchecked */
	struct host_stack stack;
};

/* NULL if there is no memory. */
struct host_thread *host_thread_new(struct host *host);
/* For one that was never begun. */
void host_thread_free(struct host_thread *thread);
/* Makes it the calling thread's, and starts its timer. */
void host_thread_begin(struct host_thread *thread);
void host_thread_resume_in_child(struct host_thread *thread);
/* For when the thread ends: it is the destructor of `thread_key`. */
void host_thread_end(void *thread);
/* Ends every thread's timer. */
void host_thread_stop_all(struct host *host);

/* The calling thread's, or NULL. */
struct host_thread *host_thread_current(const struct host *host);
/* The same, after taking on a thread whose start was not seen. */
struct host_thread *host_thread_adopt(struct host *host);

/*
 * Calls `work` on the library's own stack, with signals held off, errno kept, and the ring open. Not if the thread is
 * already at such work, or is really a child that borrows its memory.
 */
void host_thread_work(struct host_thread *thread, void (*work)(struct host_thread *, void *), void *argument);
/* For the signal's handler. */
void host_thread_sample(struct host_thread *thread, const ucontext_t *context);
/* As `work`: accounts for the time since the last sample. */
void host_thread_flush(struct host_thread *thread, void *unused);
int host_thread_set_signal_stack(struct host_thread *thread, int (*next)(const stack_t *, stack_t *),
				 const stack_t *wanted, stack_t *old);

/* NULL if the thread has none. */
static inline struct ring_open_wait *host_thread_open_wait(const struct host_thread *thread)
{
	const struct host_life *life = thread->host->life;
	return life->has_ring && (unsigned)thread->index < RING_MAX_OPEN_WAITS
		       ? &life->writer.control->open_waits[thread->index]
		       : NULL;
}
