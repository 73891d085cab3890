/* The native walk of a process whose runtime has a step of its own. Each such runtime gets its own copy, as a stage. */
#pragma once

#include "bpf/stages.h"
#include "runtimes/step.h"

_Static_assert(1 + RUNTIME_MAX_FRAMES / RUNTIME_STEPS_PER_CALL < 32 &&
		       RUNTIME_WITH_PYTHON_MAX_FRAMES / RUNTIME_STEPS_PER_CALL <
			       NATIVE_MAX_FRAMES / NATIVE_STEPS_PER_CALL,
	       "the last tail call must be left for sending");

typedef enum step_result runtime_stepper(struct unwind_memory *memory, const struct runtime_step *step);

UNWIND_INLINE bool runtime_read(struct unwind_memory *memory, uint64_t address, void *out, uint32_t size)
{
	return unwind_read(memory, address, out, size);
}

UNWIND_INLINE void runtime_announce(struct unwind_memory *memory, uint64_t key)
{
	if (!is_code_known(key)) {
		mark_code_known(key);
		memory->scratch->is_urgent = true;
	}
}

UNWIND_INLINE void push_runtime_words(struct scratch *scratch)
{
	uint64_t at = scratch->word_count;
	OPAQUE(at);
	if (at > SAMPLE_MAX_WORDS - RUNTIME_FRAME_WORDS)
		return;
	*(struct runtime_words *)&scratch->words[at] = scratch->frame_words;
	scratch->word_count = at + RUNTIME_FRAME_WORDS;
}

/* As native_step(). */
UNWIND_INLINE bool runtime_step(struct scratch *scratch, const struct process_entry *process, runtime_stepper *step)
{
	struct unwind_memory memory = { process, scratch, false };
	push_native_frame(scratch);
	scratch->frame_words = (struct runtime_words){ 0 };
	const struct unwind_rule *rule = find_rule(process, unwind_address(&scratch->state));
	FORGET_MEMORY();
	scratch->step_result = step(&memory, &(struct runtime_step){ &process->runtime_layout, rule, &scratch->state,
								     &scratch->runtime_walk, &scratch->frame_words });
	FORGET_MEMORY();
	push_runtime_words(scratch);
	FORGET_MEMORY();
	if (scratch->step_result == STEP_DECLINED)
		return rule && follow_rule(scratch, process, rule);
	if (scratch->step_result == STEP_AT_ROOT)
		scratch->sample.native_end = WALK_WHOLE;
	return scratch->step_result == STEP_MOVED;
}

UNWIND_INLINE int walk_runtime(void *context, void *chain, enum sampler_stage stage, runtime_stepper *step)
{
	struct scratch *scratch = element(&scratches, 0);
	const struct process_entry *process = current_process(scratch);
	if (!process)
		return count_lost_stack(chain);
	scratch->sample.stepper = stage - STAGE_SEND;
#pragma nounroll
	for (int i = 0; i < RUNTIME_STEPS_PER_CALL; i++)
		if (!runtime_step(scratch, process, step))
			return go_to(context, chain, process->python_runtime ? STAGE_FIND_PYTHON : STAGE_SEND);
	if (scratch->sample.native_count <
	    (process->python_runtime ? RUNTIME_WITH_PYTHON_MAX_FRAMES : RUNTIME_MAX_FRAMES))
		return go_to(context, chain, stage);
	scratch->sample.native_end = WALK_TOO_DEEP;
	return go_to(context, chain, process->python_runtime ? STAGE_FIND_PYTHON : STAGE_SEND);
}
