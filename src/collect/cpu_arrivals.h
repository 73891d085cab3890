/*
 * Notices CPUs that have come online. The kernel ends a CPU's perf events for good when it goes offline, and tells
 * nobody, so even one that left and came back between two looks counts.
 */
#pragma once

#include <sys/types.h>

#include "base/vec.h"

/* Zeroed, it takes every CPU that is online for new. Release it as a vector. */
typedef VEC(ino_t) cpu_arrivals;

/* The first CPU from `cpu` on that has come online since it was last returned, or -1. */
int cpu_arrivals_next(cpu_arrivals *seen, int cpu);
/* Has it returned again. */
void cpu_arrivals_forget(cpu_arrivals *seen, int cpu);
