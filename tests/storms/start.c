/* Starts the library as the shim does, which itself refuses a process with a sanitizer. Samples come at timed calls. */
#include <stdlib.h>

#include "inject/host.h"
#include "preload/self_start.h"
#include "preload/symbols.h"
#include "preload/wrappers.h"

#define CALLS_IN_SAMPLE 8

void *storm_timer_value;
static __thread __attribute__((tls_model("initial-exec"))) void *thread_word;
static const struct shim_hooks *real;

static bool begin_wait(struct shim_wait *wait)
{
	static atomic_uint calls;
	siginfo_t info = { .si_signo = HOST_SIGNAL, .si_code = SI_TIMER };
	info.si_value.sival_ptr = __atomic_load_n(&storm_timer_value, __ATOMIC_RELAXED);
	if (++calls % CALLS_IN_SAMPLE == 0)
		RAW_CALL(SYS_rt_tgsigqueueinfo, RAW_CALL(SYS_getpid), RAW_CALL(SYS_gettid), HOST_SIGNAL, &info);
	return real->begin_wait(wait);
}

void self_start_leave(void)
{
}

static __attribute__((constructor)) void start(void)
{
	static struct shim_hooks hooks;
	struct shim shim = { SHIM_VERSION, (char *)&thread_word - (char *)__builtin_thread_pointer(), symbols_find };
	if (!getenv("STORM_SHIM") || !(real = host_start(&shim)))
		return;
	hooks = *real;
	hooks.begin_wait = begin_wait;
	wrappers_connect(&hooks);
}
