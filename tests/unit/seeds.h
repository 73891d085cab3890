/* A property is tried with seeds 0, 1, 2… A failure names its seed, and FIRST_SEED in the environment starts there. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* A failed assertion jumps out of its loop, which leaves this set. */
static struct {
	const char *property;
	unsigned seed, end;
} seed_trial;

__attribute__((destructor)) static void seeds_report(void)
{
	if (seed_trial.property)
		fprintf(stderr, "%s failed with seed %u: FIRST_SEED=%u starts there\n", seed_trial.property,
			seed_trial.seed, seed_trial.seed);
}

static inline unsigned seeds_begin(const char *property, unsigned count)
{
	seeds_report();
	unsigned first = strtoul(getenv("FIRST_SEED") ?: "0", NULL, 10);
	seed_trial.property = property;
	seed_trial.end = first + count;
	return first;
}

static inline bool seeds_go_on(unsigned seed)
{
	seed_trial.seed = seed;
	if (seed == seed_trial.end)
		seed_trial.property = NULL;
	return seed_trial.property;
}

#define each_seed(seed, count) for (unsigned seed = seeds_begin(__func__, count); seeds_go_on(seed); seed++)
