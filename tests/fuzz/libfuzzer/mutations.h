/*
 * Changes that keep an input's structure. Changing bytes alone seldom makes a number longer and leaves the sizes
 * around it right, and sums overflow only with long numbers.
 */
#pragma once

#include "base/input.h"

/* Appends a changed copy. `random` is the state for rand_r(). */
typedef void mutation(struct bytes input, unsigned *random, struct buffer *out);

/* NULL if the target has none of its own. */
mutation *mutation_for(const char *target);

/* libFuzzer's own, in place. Returns the new size. */
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t most);
