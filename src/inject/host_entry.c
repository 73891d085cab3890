/* What the shim calls, the one state object of a process that samples itself, and its life through fork and exit. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "inject/description.h"
#include "inject/environment.h"
#include "inject/futex.h"
#include "inject/host_waits.h"

static struct host host;

static void on_signal(int number, siginfo_t *info, void *context)
{
	(void)number;
	if (info->si_code != SI_TIMER || info->si_value.sival_ptr != &host) {
		host_signal_pass_on(&host.signal, info, context);
		return;
	}
	struct host_thread *thread = host_thread_current(&host);
	if (!host_signal_make_way(context) && thread)
		host_thread_sample(thread, context);
}

static bool begin_wait(struct shim_wait *wait)
{
	return host_waits_begin(&host, wait);
}

static void end_wait(struct shim_wait *wait)
{
	host_waits_end(&host, wait);
}

/* It ends in a jump, so it is in no stack. */
static void *run_thread(void *state)
{
	struct host_thread *thread = state;
	void *(*run)(void *) = thread->run, *argument = thread->argument;
	host_thread_begin(thread);
	return run(argument);
}

static void do_nothing(struct host_thread *thread, void *argument)
{
	(void)thread;
	(void)argument;
}

static int create_thread(shim_thread_creator *next, pthread_t *handle, const pthread_attr_t *attributes,
			 void *(*run)(void *), void *argument)
{
	struct host_thread *creator = host_thread_current(&host);
	if (creator && !host.life->has_ring)
		host_thread_work(creator, do_nothing, NULL);
	struct host_thread *thread = host.life->is_live && host.life->has_ring ? host_thread_new(&host) : NULL;
	if (!thread)
		return next(handle, attributes, run, argument);
	thread->run = run;
	thread->argument = argument;
	int failure = next(handle, attributes, run_thread, thread);
	if (failure)
		host_thread_free(thread);
	if (host.may_sample && host.life->is_live)
		host_signal_claim(&host.signal, futex_now_ns());
	return failure;
}

static int close_library(int (*next)(void *), void *handle)
{
	if (!host.life->is_live)
		return next(handle);
	struct host_thread *thread = host_thread_current(&host);
	int saved_errno = errno;
	host_stack_begin_close(thread ? &thread->stack : NULL, &host.stacks);
	errno = saved_errno;
	int result = next(handle);
	host_stack_end_close(thread ? &thread->stack : NULL, &host.stacks);
	return result;
}

static int set_signal_stack(int (*next)(const stack_t *, stack_t *), const stack_t *wanted, stack_t *old)
{
	struct host_thread *thread = host_thread_current(&host);
	return thread && host.may_sample ? host_thread_set_signal_stack(thread, next, wanted, old) : next(wanted, old);
}

static void say_goodbye(struct host_thread *thread, void *argument)
{
	host_thread_flush(thread, argument);
	host_disconnect(&host);
}

static void before_exit(void)
{
	struct host_thread *thread = host_thread_adopt(&host);
	if (thread)
		host_thread_work(thread, say_goodbye, NULL);
}

static void count_withdrawal(struct host_thread *thread, void *argument)
{
	host_count_loss(&host, RING_HOST_LOSS_WITHDRAWN);
	say_goodbye(thread, argument);
}

static void withdraw(void)
{
	struct host_thread *thread = host_thread_adopt(&host);
	if (!host.life->is_live || host.life->pid != RAW_CALL(SYS_getpid))
		return;
	if (thread)
		host_thread_work(thread, count_withdrawal, NULL);
	host_thread_stop_all(&host);
}

static void before_fork(void)
{
	host.is_parent_live = host.life->is_live;
	host.first_wants = host_wants(&host);
}

static void after_fork_in_child(void)
{
	struct host_thread *thread = host_thread_current(&host);
	if (!thread || thread->is_busy || !host.is_parent_live)
		return;
	host.stacks.walkers = 0;
	host.stacks.closers = thread->stack.closes;
	/* The new ring lacks the modules that the thread remembers having defined. */
	host.stacks.unloads++;
	host.life->pid = getpid();
	host.life->is_live = true;
	host_thread_resume_in_child(thread);
}

static bool read_wants(void)
{
	char *rest = secure_getenv(INJECT_HOST_VARIABLE);
	if (!rest)
		return false;
	host.first_wants.sample_hz = strtoul(rest, &rest, 10);
	host.first_wants.has_waits = rest[0] == ':' && rest[1] == '1';
	return true;
}

static bool map_life(void)
{
	void *life = mmap(NULL, sizeof(*host.life), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (life == MAP_FAILED)
		return false;
	if (madvise(life, sizeof(*host.life), MADV_WIPEONFORK)) {
		munmap(life, sizeof(*host.life));
		return false;
	}
	host.life = life;
	host.life->pid = getpid();
	return true;
}

static int keep_first(struct dl_phdr_info *object, size_t size, void *first)
{
	(void)size;
	*(struct dl_phdr_info *)first =
		(struct dl_phdr_info){ object->dlpi_addr, "", object->dlpi_phdr, object->dlpi_phnum };
	return 1;
}

static void survey_process(const struct shim *shim)
{
	struct call_stack_context *calls = &host.stacks.calls;
	calls->writer = &host.life->writer;
	host.stacks.own_code = loader_extent_at(&calls->loader, host_start);
	host.stacks.shim_code = loader_extent_at(&calls->loader, shim->find);
	dl_iterate_phdr(keep_first, &host.stacks.program.info);
	host.stacks.program.link = ((const struct r_debug *)shim->find("_r_debug", NULL))->r_map;
	host.stacks.program.find_object = shim->find("_dl_find_object", NULL);
	if (readlink("/proc/self/exe", calls->executable, sizeof(calls->executable) - 1) < 0)
		strncpy(calls->executable, (const char *)getauxval(AT_EXECFN) ?: "", sizeof(calls->executable) - 1);
	description_list_variables(host.environment);

	size_t size = 0;
	uint64_t runtime = (uintptr_t)shim->find("_PyRuntime", &size);
	host.python_runtime = (struct code_range){ runtime, runtime + size };
	if (!runtime)
		return;
	host.lacks_python = !python_runtime_find(&calls->python, &calls->loader);
	/* Our failed searches are not the workload's to find. */
	dlerror();
}

const struct shim_hooks *host_start(const struct shim *shim)
{
	static const struct shim_hooks hooks = { begin_wait,	   end_wait,	create_thread, close_library,
						 set_signal_stack, before_exit, withdraw };
	if (shim->version != SHIM_VERSION || host.life || !read_wants() || !invitation_prepare(&host.invitation) ||
	    !map_life())
		return NULL;
	host.thread_word = shim->thread_word;
	host.may_sample = host_signal_is_harmless();
	host.signal = (struct host_signal){ on_signal, .mask = UINT64_MAX };
	survey_process(shim);
	if (pthread_key_create(&host.thread_key, host_thread_end) ||
	    pthread_atfork(before_fork, NULL, after_fork_in_child) || atexit(before_exit) ||
	    !host_connect(&host, RING_AT_START))
		return NULL;
	if (host.may_sample)
		host_signal_claim(&host.signal, futex_now_ns());
	host.life->is_live = true;
	struct host_thread *thread = host_thread_new(&host);
	if (thread)
		host_thread_begin(thread);
	return &hooks;
}
