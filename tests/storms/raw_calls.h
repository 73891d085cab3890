/*
 * Changes the library's raw system calls to suit ThreadSanitizer. That must know when an address has a new user, and
 * cannot bear a handler that interrupts it, so timers are silent and start.c sends their signal.
 */
#pragma once

#include <signal.h>
#include <sys/mman.h>

#include "inject/raw_call.h"

extern void *storm_timer_value;

static inline long storm_call6(long number, long a, long b, long c, long d, long e, long f)
{
	if (number == SYS_timer_create) {
		struct sigevent *event = (struct sigevent *)b;
		__atomic_store_n(&storm_timer_value, event->sigev_value.sival_ptr, __ATOMIC_RELAXED);
		event->sigev_notify = SIGEV_NONE;
	}
	if (number == SYS_mmap)
		return (long)mmap((void *)a, b, (int)c, (int)d, (int)e, f);
	return number == SYS_munmap ? munmap((void *)a, b) : raw_call6(number, a, b, c, d, e, f);
}
#define raw_call6 storm_call6
