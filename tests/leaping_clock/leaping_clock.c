/*
 * For LD_PRELOAD: makes it seem that time has passed. The wall clock and the monotonic ones are ahead by as many
 * milliseconds as the target of the symbolic link CLOCK_LEAP_LINK says, and waits that are under way end that much
 * sooner. The kernel's own timestamps, as those of samples, stay behind.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define SECOND_NS INT64_C(1000000000)
#define MILLISECOND_NS INT64_C(1000000)
/* How soon a wait notices a leap. */
#define GLANCE_MS 50

static int64_t leap_ns(void)
{
	const char *link = getenv("CLOCK_LEAP_LINK");
	char target[32] = "";
	int number = errno;
	int64_t ms = link && readlink(link, target, sizeof(target) - 1) > 0 ? strtoll(target, NULL, 10) : 0;
	errno = number;
	return ms * MILLISECOND_NS;
}

static struct timespec moved(struct timespec time, int64_t by_ns)
{
	int64_t ns = time.tv_sec * SECOND_NS + time.tv_nsec + by_ns;
	return (struct timespec){ ns / SECOND_NS, ns % SECOND_NS };
}

static bool has_passed(clockid_t clock, const struct timespec *deadline)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec > deadline->tv_sec || (now.tv_sec == deadline->tv_sec && now.tv_nsec >= deadline->tv_nsec);
}

/* The real time at which to look at a deadline again. */
static struct timespec next_glance(clockid_t clock, const struct timespec *deadline)
{
	struct timespec now;
	syscall(SYS_clock_gettime, clock, &now);
	struct timespec glance = moved(now, GLANCE_MS * MILLISECOND_NS), seeming = moved(glance, leap_ns());
	bool is_sooner = deadline->tv_sec < seeming.tv_sec ||
			 (deadline->tv_sec == seeming.tv_sec && deadline->tv_nsec < seeming.tv_nsec);
	return !is_sooner ? glance : has_passed(clock, deadline) ? now : moved(*deadline, -leap_ns());
}

EXPORTED int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = (int)syscall(SYS_clock_gettime, clock, now);
	if (!result && clock >= 0 && clock != CLOCK_PROCESS_CPUTIME_ID && clock != CLOCK_THREAD_CPUTIME_ID)
		*now = moved(*now, leap_ns());
	return result;
}

EXPORTED time_t time(time_t *result)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	if (result)
		*result = now.tv_sec;
	return now.tv_sec;
}

/* Each glance is a spurious wakeup, since to wait again here could miss a signal. */
EXPORTED int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
				    const struct timespec *deadline)
{
	struct timespec glance = next_glance(clock, deadline);
	int result = REAL(pthread_cond_clockwait)(condition, mutex, clock, &glance);
	return result == ETIMEDOUT && !has_passed(clock, deadline) ? 0 : result;
}

EXPORTED int pthread_clockjoin_np(pthread_t thread, void **value, clockid_t clock, const struct timespec *deadline)
{
	int result;
	do {
		struct timespec glance = next_glance(clock, deadline);
		result = REAL(pthread_clockjoin_np)(thread, value, clock, &glance);
	} while (result == ETIMEDOUT && !has_passed(clock, deadline));
	return result;
}

EXPORTED int clock_nanosleep(clockid_t clock, int flags, const struct timespec *until, struct timespec *left)
{
	if (!(flags & TIMER_ABSTIME))
		return REAL(clock_nanosleep)(clock, flags, until, left);
	int result = 0;
	while (!result && !has_passed(clock, until)) {
		struct timespec glance = next_glance(clock, until);
		result = REAL(clock_nanosleep)(clock, flags, &glance, NULL);
	}
	return result;
}

/* libevent works out its timers afresh after each return. */
EXPORTED int epoll_wait(int fd, struct epoll_event *events, int count, int timeout_ms)
{
	return REAL(epoll_wait)(fd, events, count, timeout_ms > GLANCE_MS ? GLANCE_MS : timeout_ms);
}
