#include "server/guesses.h"

#include <string.h>

#define BURST 100
#define COST_NS SECOND_NS

bool guesses_allow(const struct guesses *guesses, int64_t now_ns)
{
	return guesses->paid_off_ns - now_ns <= (BURST - 1) * COST_NS;
}

void guesses_add(struct guesses *guesses, const struct token_hash *hash, int64_t now_ns)
{
	for (size_t i = 0; i < GUESSES_REMEMBERED; i++)
		if (!strcmp(guesses->recent[i].text, hash->text))
			return;
	guesses->recent[guesses->count++ % GUESSES_REMEMBERED] = *hash;
	guesses->paid_off_ns = MAX(guesses->paid_off_ns, now_ns) + COST_NS;
}
