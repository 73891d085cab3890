/* Go's frames have rules, made from its own table. What is left for the step is the moves between stacks. */
#pragma once

#include "runtimes/go/step_layout.h"
#include "runtimes/step.h"

#if MACHINE_IS_ARM64
#include "runtimes/go/step_arm64.h"
#else
#include "runtimes/go/step_x86_64.h"
#endif

UNWIND_INLINE void go_read_thread(struct unwind_memory *memory, const struct runtime_step *step)
{
	const struct go_layout *layout = step->layout;
	struct go_thread *thread = (struct go_thread *)step->walk->words;
	uint64_t machine = runtime_read_word(memory, go_running_g(memory, step) + GO_G_MACHINE);
	uint64_t g = runtime_read_word(memory, machine + layout->machine_current), current[GO_G_SAVED_PC / 8 + 1];
	thread->is_read = true;
	if (!runtime_read(memory, g, current, sizeof(current)))
		return;
	thread->low = current[GO_G_STACK_LOW / 8];
	thread->high = current[GO_G_STACK_HIGH / 8];
	thread->saved_sp = current[GO_G_SAVED_SP / 8];
	thread->saved_pc = current[GO_G_SAVED_PC / 8];
	if (MACHINE_IS_ARM64)
		thread->saved_link = runtime_read_word(memory, g + layout->g_saved_link);
	thread->callback_sp =
		runtime_read_word(memory, runtime_read_word(memory, machine + GO_MACHINE_G0) + GO_G_SAVED_SP);
}

UNWIND_INLINE bool go_is_on_goroutine(const struct runtime_step *step)
{
	const struct go_thread *thread = (const struct go_thread *)step->walk->words;
	return step->state->registers[REGISTER_SP] - thread->low < thread->high - thread->low;
}

/* Puts the frame back on the stack that it was called on. STEP_DECLINED to go on by its rule. */
UNWIND_INLINE enum step_result go_switch_stack(struct unwind_memory *memory, const struct runtime_step *step, int role)
{
	struct go_thread *thread = (struct go_thread *)step->walk->words;
	struct unwind_state *state = step->state;
	/* Under morestack, newstack has let go of the goroutine and become the scheduler. */
	if (!thread->high)
		return role == GO_MORE_STACK			       ? STEP_AT_ROOT
		       : state->is_interrupted || role == GO_CALL_BACK ? STEP_DECLINED
								       : STEP_FAILED;
	if (go_is_on_goroutine(step) != (role == GO_CALL_BACK))
		return STEP_DECLINED;
	uint64_t other = role == GO_CALL_BACK ? thread->callback_sp : thread->saved_sp, word;
	if (!unwind_read(memory, other + (uint64_t)(role == GO_CALL_BACK) * GO_EARLIER_CALLBACK_AT, &word,
			 sizeof(word)))
		return STEP_FAILED;
	if (role == GO_MORE_STACK)
		return go_leave_more_stack(state, thread);
	if (role == GO_CALL_BACK)
		thread->callback_sp = word;
	state->registers[REGISTER_SP] = other;
	return STEP_DECLINED;
}

UNWIND_INLINE enum step_result go_leave_c(struct unwind_memory *memory, const struct runtime_step *step)
{
	struct go_call_to_c call;
	if (!go_read_call_to_c(memory, step, &call))
		return STEP_FAILED;
	uint64_t sp = call.g ? runtime_read_word(memory, call.g + GO_G_STACK_HIGH) - call.depth : call.depth, word;
	if (!unwind_read(memory, sp, &word, sizeof(word)))
		return STEP_FAILED;
	step->state->registers[REGISTER_SP] = sp;
	return STEP_DECLINED;
}

UNWIND_INLINE enum step_result go_step(struct unwind_memory *memory, const struct runtime_step *step)
{
	const struct go_layout *layout = step->layout;
	struct unwind_state *state = step->state;
	/* A handler returns to its first byte, so the rule at hand is that of whatever lies before it. */
	if (go_is_signal_return(step)) {
		step->words->words[GO_WORD_IS_SIGNAL_RETURN] = 1;
		return step_signal(memory, state);
	}
	if (step->rule &&
	    (step->rule->operand >> GO_ROLE_SHIFT == GO_PLAIN || state->pc - layout->text_start >= layout->text_size))
		return STEP_DECLINED;
	const struct go_thread *thread = (const struct go_thread *)step->walk->words;
	if (!thread->is_read)
		go_read_thread(memory, step);
	if (!step->rule) {
		if (!layout->has_c || !go_is_on_goroutine(step))
			step->walk->stack_top = thread->high;
		return STEP_DECLINED;
	}
	int role = step->rule->operand >> GO_ROLE_SHIFT;
	if (role == GO_INJECTED)
		return go_leave_injected(memory, step);
	if (role == GO_FRAME_POINTER)
		return go_follow_frame_pointer(memory, step);
	if (role == GO_CALL_C && !state->is_interrupted && !go_is_on_goroutine(step))
		return go_leave_c(memory, step);
	return go_switch_stack(memory, step, role);
}
