/* libFuzzer's way in. KERNLIGHT_FUZZ names the target, and KERNLIGHT_FUZZ_THOROUGH gives each input every use. */
#include <signal.h>
#include <sys/time.h>

#include "base/log.h"
#include "fuzz.h"

/* Of CPU time: libFuzzer's own limit is on the clock, which a busy machine runs out. */
#define LIMIT_SECONDS 10

static fuzz_target *target;

static void give_up(int signal)
{
	static const char message[] = "FAILED: one input took too much CPU time\n";
	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	abort();
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
	target = fuzz_find(getenv("KERNLIGHT_FUZZ") ?: "");
	fuzz_is_thorough = getenv("KERNLIGHT_FUZZ_THOROUGH");
	log_set_level("error");
	signal(SIGPROF, give_up);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = LIMIT_SECONDS }, NULL);
	target((struct bytes){ bytes, size });
	setitimer(ITIMER_PROF, &(struct itimerval){ 0 }, NULL);
	return 0;
}
