/* libFuzzer's way in. KERNLIGHT_FUZZ names the target, and KERNLIGHT_FUZZ_THOROUGH gives each input every use. */
#include <signal.h>
#include <string.h>
#include <sys/time.h>

#include "../fuzz.h"
#include "base/log.h"
#include "mutations.h"

/* Of CPU time: libFuzzer's own limit is on the clock, which a busy machine runs out. */
#define LIMIT_SECONDS 10

static fuzz_target *target;
static mutation *change;

static void give_up(int signal)
{
	static const char message[] = "FAILED: one input took too much CPU time\n";
	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	abort();
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
	const char *name = getenv("KERNLIGHT_FUZZ") ?: "";
	target = fuzz_find(name);
	change = mutation_for(name);
	fuzz_is_thorough = getenv("KERNLIGHT_FUZZ_THOROUGH");
	log_set_level("error");
	signal(SIGPROF, give_up);
	return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned random)
{
	CLEANUP(buffer_release) struct buffer changed = { 0 };
	if (change && rand_r(&random) % 2)
		change((struct bytes){ bytes, size }, &random, &changed);
	if (!changed.size || changed.size > most)
		return LLVMFuzzerMutate(bytes, size, most);
	memcpy(bytes, changed.bytes, changed.size);
	return changed.size;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = LIMIT_SECONDS }, NULL);
	target((struct bytes){ bytes, size });
	setitimer(ITIMER_PROF, &(struct itimerval){ 0 }, NULL);
	return 0;
}
