/*
 * An allowance of wrong tokens, for one thread. There is one for all callers, since addresses are cheap and a proxy
 * hides them. A zeroed one is full.
 */
#pragma once

#include "server/tokens.h"

#define GUESSES_REMEMBERED 64

struct guesses {
	int64_t paid_off_ns; /* when the allowance will be full again */
	struct token_hash recent[GUESSES_REMEMBERED];
	size_t count;
};

/* Whether the token may be looked up. While it may not, a right one must be refused too, or guessing would go on. */
bool guesses_allow(const struct guesses *guesses, int64_t now_ns);
/* Counts a wrong one. Repeating one, as a fleet with an old token does, tells the sender nothing and is free. */
void guesses_add(struct guesses *guesses, const struct token_hash *hash, int64_t now_ns);
