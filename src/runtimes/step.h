/*
 * For a runtime's step.h, which is freestanding and is compiled into both BPF and the collector. It defines
 *
 *	UNWIND_INLINE enum step_result NAME_step(struct unwind_memory *memory, const struct runtime_step *step)
 *
 * which is offered every frame of the process, from the leaf on. It moves `state` to the caller, or ends the walk, or
 * leaves the frame to its rule with STEP_DECLINED. It may fill in `words` in any of these cases. After STEP_FAILED
 * the stack is not searched for a caller.
 *
 * BPF inlines it into a loop of RUNTIME_STEPS_PER_CALL turns, and the verifier follows each of its paths in each turn:
 * keep branches few, unroll loops, and keep what lasts in `walk`.
 */
#pragma once

#include "runtimes/step_types.h"
#include "unwind/step.h"

struct runtime_step {
	const void *layout; /* the runtime's own struct, in a struct runtime_layout */
	/* For unwind_address(state). NULL in BPF until some stack has made the collector load it. */
	const struct unwind_rule *rule;
	struct unwind_state *state;
	struct runtime_walk *walk;
	struct runtime_words *words;
};

/*
 * For all that is not the stack, which unwind_read() is for. In BPF the two are one. The collector has only a copy of
 * the stack, and reads the rest from the process, a moment later.
 */
UNWIND_INLINE bool runtime_read(struct unwind_memory *memory, uint64_t address, void *out, uint32_t size);
/*
 * Wakes the collector at once if BPF has not met this key lately, so that what it stands for is named before it can
 * move or be freed. Keys are shared by all processes, so mix in a seed.
 */
UNWIND_INLINE void runtime_announce(struct unwind_memory *memory, uint64_t key);

/* 0 if it cannot be read. */
UNWIND_INLINE uint64_t runtime_read_word(struct unwind_memory *memory, uint64_t address)
{
	uint64_t word;
	return runtime_read(memory, address, &word, sizeof(word)) ? word : 0;
}
