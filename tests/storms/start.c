/*
 * Starts the library as the shim does, which itself refuses a process with a sanitizer. ThreadSanitizer cannot bear a
 * handler that interrupts it, so the timer's signal is let in only before a timed call.
 */
#include <stdlib.h>

#include "inject/host.h"
#include "preload/self_start.h"
#include "preload/symbols.h"
#include "preload/wrappers.h"

static __thread __attribute__((tls_model("initial-exec"))) void *thread_word;
static const struct shim_hooks *real;

static void change_mask(int how)
{
	uint64_t mask = host_signal_bit(HOST_SIGNAL);
	RAW_CALL(SYS_rt_sigprocmask, how, &mask, NULL, sizeof(mask));
}

static bool begin_wait(struct shim_wait *wait)
{
	change_mask(SIG_UNBLOCK);
	change_mask(SIG_BLOCK);
	return real->begin_wait(wait);
}

static void *end_at_once(void *unused)
{
	return unused;
}

void self_start_leave(void)
{
}

static __attribute__((constructor)) void start(void)
{
	static struct shim_hooks hooks;
	pthread_t thread;
	/* glibc unblocks the signal along with the first thread. */
	if (!getenv("STORM_SHIM") || pthread_create(&thread, NULL, end_at_once, NULL) || pthread_join(thread, NULL))
		return;
	change_mask(SIG_BLOCK);
	real = host_start(&(struct shim){ SHIM_VERSION, (char *)&thread_word - (char *)__builtin_thread_pointer(),
					  symbols_find });
	if (!real)
		return;
	hooks = *real;
	hooks.begin_wait = begin_wait;
	wrappers_connect(&hooks);
}
