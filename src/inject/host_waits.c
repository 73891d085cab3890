#include "inject/host_waits.h"

#include "inject/futex.h"
#include "inject/hash.h"

/* Each of a thread's two budgets is one part in this of its time. */
#define BUDGET_PARTS 2000
#define SAVING_NS FUTEX_SECOND_NS
/* How far ahead a call may borrow, from a place that has no stack yet. */
#define BORROWING_NS (20 * FUTEX_SECOND_NS)
/* A call this long is worth a stack of its own, whatever the budget. */
#define LONG_WAIT_NS 2000000

struct wait_job {
	struct shim_wait *wait;
	struct unwind_state state;
	int64_t end_ns;
};

static uint64_t native_site_of(const struct shim_wait *wait)
{
	return hash_word(hash_word(1, wait->caller), (uintptr_t)wait);
}

/* Python functions call each other without a native frame, so all of a program's waits can have one native site. */
static uint64_t site_of(const struct host_thread *thread, const struct shim_wait *wait)
{
	const struct python_runtime *python = &thread->host->stacks.calls.python;
	uint64_t site = native_site_of(wait);
	return python->thread_state && thread->orderly_sites[site % HOST_WAIT_SITES] == site
		       ? python_stack_glance(python, site)
		       : site;
}

/* A thread that reads a lot keeps a budget for the calls that are likelier to hang. */
static int64_t *due_ns(struct host_thread *thread, const struct shim_wait *wait)
{
	return &thread->stacks_due_ns[wait->kind != RING_WAIT_IO];
}

static void take_stack(struct host_thread *thread, struct wait_job *job)
{
	job->wait->stack = host_stack_take(&thread->stack, &thread->host->stacks, &job->state);
	uint64_t site = native_site_of(job->wait);
	thread->orderly_sites[site % HOST_WAIT_SITES] = thread->stack.was_orderly && !job->wait->is_mutex ? site : 0;
	site = site_of(thread, job->wait);
	thread->sites[site % HOST_WAIT_SITES] = (struct host_wait_site){ site, job->wait->stack };
}

static void mark(struct host_thread *thread)
{
	thread->marked_cpu_ns = host_cpu_ns(CLOCK_THREAD_CPUTIME_ID);
	thread->marked_ns = futex_now_ns();
}

static void prepare(struct host_thread *thread, void *argument)
{
	struct wait_job *job = argument;
	struct shim_wait *wait = job->wait;
	int64_t before_ns = host_cpu_ns(CLOCK_THREAD_CPUTIME_ID);
	take_stack(thread, job);
	wait->is_stack_fresh = true;
	mark(thread);
	int64_t *due = due_ns(thread, wait);
	if (*due < wait->start_ns - SAVING_NS)
		*due = wait->start_ns - SAVING_NS;
	*due += (thread->marked_cpu_ns - before_ns) * BUDGET_PARTS;
	wait->start_ns = thread->marked_ns;
}

static __attribute__((noinline)) void work_from_here(struct host_thread *thread, struct shim_wait *wait, int64_t end_ns,
						     void (*work)(struct host_thread *, void *))
{
	struct wait_job job = { .wait = wait, .end_ns = end_ns };
	native_stack_capture(&job.state);
	host_thread_work(thread, work, &job);
}

static void show(struct ring_open_wait *open, const struct host_thread *thread, const struct shim_wait *wait)
{
	atomic_store_explicit(&open->start_ns, 0, memory_order_relaxed);
	atomic_store_explicit(&open->stack, wait->stack, memory_order_release);
	atomic_store_explicit(&open->thread, thread->id, memory_order_release);
	atomic_store_explicit(&open->call, wait->call, memory_order_release);
	atomic_store_explicit(&open->kind, wait->kind, memory_order_release);
	atomic_store_explicit(&open->start_ns, wait->start_ns, memory_order_release);
}

bool host_waits_begin(struct host *host, struct shim_wait *wait)
{
	if (!host->life->is_live || range_holds(host->stacks.own_code, wait->caller))
		return false;
	struct host_thread *thread = host_thread_adopt(host);
	if (!thread || thread->is_busy || !host_wants(host).has_waits)
		return false;
	if (wait->kind == RING_WAIT_LOCK && range_holds(host->python_runtime, wait->object))
		wait->kind = RING_WAIT_GIL;
	wait->start_ns = futex_now_ns();
	uint64_t site = site_of(thread, wait);
	const struct host_wait_site *known = &thread->sites[site % HOST_WAIT_SITES];
	wait->stack = known->site == site ? known->stack : 0;
	int64_t borrowing_ns = wait->stack ? 0 : wait->kind == RING_WAIT_IO ? BORROWING_NS / 4 : BORROWING_NS;
	/* A forked child's I/O is mostly on its way to exec, and not worth a ring. */
	bool is_worth_it = host->life->has_ring || wait->kind != RING_WAIT_IO;
	if (is_worth_it && *due_ns(thread, wait) <= wait->start_ns + borrowing_ns)
		work_from_here(thread, wait, 0, prepare);
	/* A sample that comes as the call returns reads the clocks again, and the wait would then lie before it. */
	thread->call_offset_ns = thread->marked_ns - thread->marked_cpu_ns;
	struct ring_open_wait *open = host_thread_open_wait(thread);
	if (open)
		show(open, thread, wait);
	return true;
}

/* The call cannot have been off the CPU for longer than the thread has since the last reading before it. */
static int64_t measure_blocked_ns(struct host_thread *thread, int64_t duration_ns)
{
	mark(thread);
	int64_t blocked_ns = thread->marked_ns - thread->marked_cpu_ns - thread->call_offset_ns;
	return blocked_ns < 0 ? 0 : blocked_ns < duration_ns ? blocked_ns : duration_ns;
}

static void finish(struct host_thread *thread, void *argument)
{
	struct wait_job *job = argument;
	const struct shim_wait *wait = job->wait;
	struct ring_writer *writer = &thread->host->life->writer;
	int64_t duration_ns = job->end_ns - wait->start_ns, blocked_ns = measure_blocked_ns(thread, duration_ns);
	if ((duration_ns >= LONG_WAIT_NS && !wait->is_stack_fresh) ||
	    !ring_is_defined(writer, ring_epoch(writer), wait->stack))
		take_stack(thread, job);
	struct ring_wait record = { wait->start_ns, job->end_ns, wait->stack, blocked_ns,
				    thread->id,	    wait->call,	 wait->kind };
	if (!ring_write(writer, RING_WAIT, &record, sizeof(record)))
		host_count_loss(thread->host, RING_HOST_LOSS_WAITS);
}

void host_waits_end(struct host *host, struct shim_wait *wait)
{
	struct host_thread *thread = host_thread_current(host);
	struct ring_open_wait *open = thread ? host_thread_open_wait(thread) : NULL;
	if (open)
		atomic_store_explicit(&open->start_ns, 0, memory_order_release);
	int64_t end_ns = futex_now_ns();
	if (thread && end_ns - wait->start_ns >= RING_MIN_WAIT_NS)
		work_from_here(thread, wait, end_ns, finish);
}
