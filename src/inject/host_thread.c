#include "inject/host_thread.h"

#include <sys/mman.h>

#include "inject/futex.h"
#include "inject/hash.h"
#include "inject/signal_context.h"

/* A guard page, the signal stack, the stack for work, then the struct. Pages cost nothing until they are touched. */
#define SIGNAL_STACK_BYTES (512u << 10)
#define WORK_STACK_BYTES (256u << 10)
#define STRUCT_OFFSET (MACHINE_LARGEST_PAGE_BYTES + SIGNAL_STACK_BYTES + WORK_STACK_BYTES)
#define MAPPING_BYTES (STRUCT_OFFSET + sizeof(struct host_thread))
/* A signal stack of the workload's that is any smaller may have no room for our frame on top of its own. */
#define ROOMY_STACK_BYTES (128u << 10)

#define HAS_ENDED ((struct host_thread *)1)
#define NO_TIMER (-1) /* in a slot that is taken; a timer is there as its id plus 1 */
/* With sampling off, the timer still goes off this often, to see whether it is wanted again. */
#define LOOKING_HZ 10
#define LONGEST_TICK_NS 10000000
/* glibc keeps this many keys' values in the thread itself, and allocates room for the rest. */
#define KEYS_IN_THREAD 32

void host_call_on_stack(struct host_thread *thread, void *argument, void (*call)(struct host_thread *, void *),
			void *top);
__asm__(".pushsection .text\n"
	".type host_call_on_stack, @function\n"
	"host_call_on_stack:\n"
	".cfi_startproc\n"
#if MACHINE_IS_ARM64
	"stp x29, x30, [sp, -16]!\n"
	".cfi_def_cfa_offset 16\n"
	".cfi_offset x29, -16\n"
	".cfi_offset x30, -8\n"
	"mov x29, sp\n"
	".cfi_def_cfa_register x29\n"
	"mov sp, x3\n"
	"blr x2\n"
	"mov sp, x29\n"
	"ldp x29, x30, [sp], 16\n"
	".cfi_def_cfa sp, 0\n"
	".cfi_restore x29\n"
	".cfi_restore x30\n"
#else
	"push %rbp\n"
	".cfi_def_cfa_offset 16\n"
	".cfi_offset %rbp, -16\n"
	"mov %rsp, %rbp\n"
	".cfi_def_cfa_register %rbp\n"
	"mov %rcx, %rsp\n"
	"call *%rdx\n"
	"leave\n"
	".cfi_def_cfa %rsp, 8\n"
#endif
	"ret\n"
	".cfi_endproc\n"
	".size host_call_on_stack, . - host_call_on_stack\n"
	".popsection");

static struct host_thread *volatile *thread_word(const struct host *host)
{
	return (void *)((char *)__builtin_thread_pointer() + host->thread_word);
}

struct host_thread *host_thread_current(const struct host *host)
{
	struct host_thread *thread = *thread_word(host);
	return thread == HAS_ENDED ? NULL : thread;
}

/* Not through libc: an allocator may stand in for mmap(), and be what we were called from. */
struct host_thread *host_thread_new(struct host *host)
{
	long mapping = RAW_CALL(SYS_mmap, NULL, MAPPING_BYTES, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1);
	if (mapping < 0) {
		host_count_loss(host, RING_HOST_LOSS_THREADS);
		return NULL;
	}
	RAW_CALL(SYS_mprotect, mapping, MACHINE_LARGEST_PAGE_BYTES, PROT_NONE);
	struct host_thread *thread = (void *)(mapping + STRUCT_OFFSET);
	thread->host = host;
	return thread;
}

void host_thread_free(struct host_thread *thread)
{
	RAW_CALL(SYS_munmap, (char *)thread - STRUCT_OFFSET, MAPPING_BYTES);
}

static void *signal_stack(const struct host_thread *thread)
{
	return (char *)thread - WORK_STACK_BYTES - SIGNAL_STACK_BYTES;
}

static stack_t present_stack(void)
{
	stack_t present = { 0 };
	RAW_CALL(SYS_sigaltstack, NULL, &present);
	return present;
}

/* False if there is a small one that cannot be replaced, because it is in use. */
static bool provide_signal_stack(struct host_thread *thread)
{
	stack_t present = present_stack();
	if (present.ss_size >= ROOMY_STACK_BYTES)
		return true;
	thread->shown_stack = present;
	stack_t ours = { signal_stack(thread), present.ss_flags & ~(SS_DISABLE | SS_ONSTACK), SIGNAL_STACK_BYTES };
	return !RAW_CALL(SYS_sigaltstack, &ours);
}

int host_thread_set_signal_stack(struct host_thread *thread, int (*next)(const stack_t *, stack_t *),
				 const stack_t *wanted, stack_t *old)
{
	uint64_t mask = host_signal_change_mask(SIG_BLOCK, host_signal_bit(HOST_SIGNAL));
	int result = next(wanted, old);
	if (!result && old && old->ss_sp == signal_stack(thread))
		*old = (stack_t){ thread->shown_stack.ss_sp, thread->shown_stack.ss_size ? old->ss_flags : SS_DISABLE,
				  thread->shown_stack.ss_size };
	if (!result && wanted && thread->id == RAW_CALL(SYS_gettid))
		provide_signal_stack(thread);
	host_signal_change_mask(SIG_SETMASK, mask);
	return result;
}

static int64_t period_ns(uint32_t sample_hz)
{
	return FUTEX_SECOND_NS / (sample_hz > RING_MAX_SAMPLE_HZ ? RING_MAX_SAMPLE_HZ : sample_hz ?: LOOKING_HZ);
}

static struct timespec as_timespec(int64_t duration_ns)
{
	return (struct timespec){ duration_ns / FUTEX_SECOND_NS, duration_ns % FUTEX_SECOND_NS };
}

/* The first expiry is random, so that brief threads are sampled too. */
static void set_timer(struct host_thread *thread, uint32_t sample_hz, int64_t delay_ns)
{
	int timer = thread->host->life->timers[thread->index];
	int64_t every_ns = period_ns(thread->sample_hz = sample_hz);
	struct itimerspec times = { as_timespec(every_ns),
				    as_timespec(delay_ns + hash_word(thread->id, futex_now_ns()) % every_ns + 1) };
	if (timer > 0)
		RAW_CALL(SYS_timer_settime, timer - 1, 0, &times);
}

static int take_slot(struct host_life *life)
{
	for (int index = 0; index < HOST_MAX_THREADS; index++)
		if (!life->timers[index] && atomic_compare_exchange_strong(&life->timers[index], &(int){ 0 }, NO_TIMER))
			return index;
	return -1;
}

static void delete_timer(struct host_life *life, int index)
{
	int timer = life->timers[index];
	if (timer > 0 && atomic_compare_exchange_strong(&life->timers[index], &timer, NO_TIMER))
		RAW_CALL(SYS_timer_delete, timer - 1);
}

void host_thread_stop_all(struct host *host)
{
	host->life->is_live = false;
	for (int index = 0; index < HOST_MAX_THREADS; index++)
		delete_timer(host->life, index);
}

static bool start_timer(struct host_thread *thread, int64_t delay_ns)
{
	struct host *host = thread->host;
	struct sigevent event = { .sigev_value.sival_ptr = host,
				  .sigev_signo = HOST_SIGNAL,
				  .sigev_notify = SIGEV_THREAD_ID,
				  ._sigev_un._tid = (pid_t)thread->id };
	int timer = 0;
	if (thread->index < 0 || !provide_signal_stack(thread) ||
	    RAW_CALL(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer))
		return false;
	host->life->timers[thread->index] = timer + 1;
	/* Another thread may have stopped them all just now. */
	if (host->life->is_live)
		set_timer(thread, host_wants(host).sample_hz, delay_ns);
	return true;
}

static void start(struct host_thread *thread, int64_t delay_ns)
{
	thread->id = RAW_CALL(SYS_gettid);
	guessed_reader_init(&thread->stack.guessed);
	thread->index = take_slot(thread->host->life);
	thread->sample_hz = 0;
	thread->sampled_stack = 0;
	thread->sampled_ns = thread->marked_ns = futex_now_ns();
	thread->sampled_cpu_ns = thread->marked_cpu_ns = host_cpu_ns(CLOCK_THREAD_CPUTIME_ID);
	*thread_word(thread->host) = thread;
	if (thread->host->may_sample && !start_timer(thread, delay_ns))
		host_count_loss(thread->host, RING_HOST_LOSS_THREADS);
}

void host_thread_begin(struct host_thread *thread)
{
	*thread_word(thread->host) = HAS_ENDED;
	if (!thread->host->life->is_live || pthread_setspecific(thread->host->thread_key, thread)) {
		host_thread_free(thread);
		return;
	}
	start(thread, 0);
}

/* Most children soon call exec, and some first reset every signal behind glibc's back: they are given time for it. */
void host_thread_resume_in_child(struct host_thread *thread)
{
	memset(thread->sites, 0, sizeof(thread->sites));
	memset(thread->stacks_due_ns, 0, sizeof(thread->stacks_due_ns));
	start(thread, LONGEST_TICK_NS);
	thread->sampled_cpu_ns = 0;
}

struct host_thread *host_thread_adopt(struct host *host)
{
	if (*thread_word(host) || !host->life->is_live || host->thread_key >= KEYS_IN_THREAD ||
	    host->life->pid != RAW_CALL(SYS_getpid))
		return host_thread_current(host);
	*thread_word(host) = HAS_ENDED;
	struct host_thread *thread = host_thread_new(host);
	if (thread)
		host_thread_begin(thread);
	return host_thread_current(host);
}

struct job {
	void (*work)(struct host_thread *, void *);
	void *argument;
};

static void do_job(struct host_thread *thread, void *argument)
{
	const struct job *job = argument;
	struct host *host = thread->host;
	int saved_errno = errno;
	if (host_connect(host, RING_AT_FORK)) {
		job->work(thread, job->argument);
		if (host->may_sample && host->life->is_live && thread->marked_ns > host->signal.claim_due_ns)
			host_signal_claim(&host->signal, thread->marked_ns);
	}
	errno = saved_errno;
}

void host_thread_work(struct host_thread *thread, void (*work)(struct host_thread *, void *), void *argument)
{
	if (thread->is_busy || !thread->host->life->is_live || thread->id != RAW_CALL(SYS_gettid))
		return;
	uint64_t mask = host_signal_change_mask(SIG_BLOCK, thread->host->signal.mask);
	thread->is_busy = true;
	host_call_on_stack(thread, &(struct job){ work, argument }, do_job, thread);
	thread->is_busy = false;
	host_signal_change_mask(SIG_SETMASK, mask);
}

/* Returns what has been used since the last sample. */
static int64_t read_clocks(struct host_thread *thread)
{
	int64_t before_ns = thread->sampled_cpu_ns;
	thread->sampled_ns = thread->marked_ns = futex_now_ns();
	thread->sampled_cpu_ns = thread->marked_cpu_ns = host_cpu_ns(CLOCK_THREAD_CPUTIME_ID);
	return thread->sampled_cpu_ns - before_ns;
}

static void write_sample(struct host_thread *thread, int64_t cpu_ns)
{
	struct ring_sample sample = { thread->sampled_ns, thread->sampled_stack, cpu_ns, thread->id };
	if (!ring_write(&thread->host->life->writer, RING_SAMPLE, &sample, sizeof(sample)))
		host_count_loss(thread->host, RING_HOST_LOSS_SAMPLES);
}

static void take_sample(struct host_thread *thread, void *context)
{
	/* A call that spans two samples is not waiting, and has probably been left by a jump. */
	struct ring_open_wait *open = host_thread_open_wait(thread);
	if (open && open->start_ns < thread->sampled_ns)
		open->start_ns = 0;
	int64_t cpu_ns = read_clocks(thread);
	uint32_t wanted_hz = host_wants(thread->host).sample_hz;
	if (thread->sample_hz && wanted_hz) {
		struct unwind_state state = signal_context_state(context);
		thread->sampled_stack = host_stack_take(&thread->stack, &thread->host->stacks, &state);
		write_sample(thread, cpu_ns);
	}
	if (wanted_hz != thread->sample_hz)
		set_timer(thread, wanted_hz, 0);
}

/* The handler has the mask and the stack already. */
void host_thread_sample(struct host_thread *thread, const ucontext_t *context)
{
	if (thread->is_busy || !thread->host->life->is_live)
		return;
	thread->is_busy = true;
	do_job(thread, &(struct job){ take_sample, (void *)context });
	thread->is_busy = false;
}

/* The last sample stands for the rest too, unless the timer has plainly not been getting through. */
void host_thread_flush(struct host_thread *thread, void *unused)
{
	(void)unused;
	struct ring_open_wait *open = host_thread_open_wait(thread);
	if (open)
		open->start_ns = 0;
	int64_t cpu_ns = read_clocks(thread);
	if (cpu_ns > 2 * (period_ns(thread->sample_hz) + LONGEST_TICK_NS))
		thread->sampled_stack = 0;
	if (thread->sample_hz && host_wants(thread->host).sample_hz)
		write_sample(thread, cpu_ns);
}

/* Once the process is no longer live it may be in a sandbox, so nothing is cleared away. */
void host_thread_end(void *argument)
{
	struct host_thread *thread = argument;
	struct host_life *life = thread->host->life;
	if (!life->is_live)
		return;
	if (thread->index >= 0)
		delete_timer(life, thread->index);
	host_thread_work(thread, host_thread_flush, NULL);
	*thread_word(thread->host) = HAS_ENDED;
	if (thread->index >= 0)
		life->timers[thread->index] = 0;
	if (present_stack().ss_sp != signal_stack(thread) ||
	    !RAW_CALL(SYS_sigaltstack, &(stack_t){ .ss_flags = SS_DISABLE }))
		host_thread_free(thread);
}
