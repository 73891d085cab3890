/*
 * For LD_PRELOAD: puts a program's wall clock CLOCK_SKEW_MS ahead, which no namespace can. To set it while it runs,
 * give the number as the target of the symbolic link that CLOCK_SKEW_LINK names.
 */
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECOND_NS INT64_C(1000000000)

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = (int)syscall(SYS_clock_gettime, clock, now);
	const char *skew_ms = getenv("CLOCK_SKEW_MS"), *link = getenv("CLOCK_SKEW_LINK");
	char target[32] = "";
	if (clock == CLOCK_REALTIME && link && readlink(link, target, sizeof(target) - 1) > 0)
		skew_ms = target;
	if (result || clock != CLOCK_REALTIME || !skew_ms)
		return result;
	int64_t now_ns = now->tv_sec * SECOND_NS + now->tv_nsec + strtoll(skew_ms, NULL, 10) * 1000000;
	*now = (struct timespec){ now_ns / SECOND_NS, now_ns % SECOND_NS };
	return 0;
}
