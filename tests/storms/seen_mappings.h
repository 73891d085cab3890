/* Sends the library's raw mmap and munmap through ThreadSanitizer, which must know when an address has a new user. */
#pragma once

#include <sys/mman.h>

#include "inject/raw_call.h"

static inline long seen_call6(long number, long a, long b, long c, long d, long e, long f)
{
	if (number == SYS_mmap)
		return (long)mmap((void *)a, b, (int)c, (int)d, (int)e, f);
	return number == SYS_munmap ? munmap((void *)a, b) : raw_call6(number, a, b, c, d, e, f);
}
#define raw_call6 seen_call6
