/* What is particular to x86-64 in Go's step. Part of step.h. */
#pragma once

#define GO_SIGNAL_RETURN_BYTES 10
/* Where a callback's frame keeps the address of the one before it. */
#define GO_EARLIER_CALLBACK_AT 0

UNWIND_INLINE bool go_is_signal_return(const struct runtime_step *step)
{
	return step->state->pc - ((const struct go_layout *)step->layout)->signal_return < GO_SIGNAL_RETURN_BYTES;
}

UNWIND_INLINE uint64_t go_running_g(struct unwind_memory *memory, const struct runtime_step *step)
{
	const struct go_layout *layout = step->layout;
	return runtime_read_word(memory, step->walk->thread_pointer + layout->g_in_thread);
}

UNWIND_INLINE bool go_read_call_to_c(struct unwind_memory *memory, const struct runtime_step *step,
				     struct go_call_to_c *call)
{
	const struct go_layout *layout = step->layout;
	uint64_t saved[2];
	if (!unwind_read(memory, step->state->registers[REGISTER_SP] + layout->call_c_depth, saved, sizeof(saved)))
		return false;
	*call = (struct go_call_to_c){ saved[1], saved[0] };
	return true;
}

/* To the function that found its stack too small. */
UNWIND_INLINE enum step_result go_leave_more_stack(struct unwind_state *state, const struct go_thread *thread)
{
	return step_to(state, thread->saved_pc, thread->saved_sp);
}

UNWIND_INLINE enum step_result go_leave_injected(struct unwind_memory *memory, const struct runtime_step *step)
{
	struct unwind_state *state = step->state;
	uint64_t sp = state->registers[REGISTER_SP] + step->rule->cfa_offset, saved[2];
	if (!unwind_read(memory, sp - sizeof(saved), saved, sizeof(saved)))
		return STEP_FAILED;
	state->registers[REGISTER_FP] = saved[0];
	return step_to(state, saved[1] + 1, sp);
}

/* The caller may be on a stack that lies lower, which no rule allows. */
UNWIND_INLINE enum step_result go_follow_frame_pointer(struct unwind_memory *memory, const struct runtime_step *step)
{
	struct unwind_state *state = step->state;
	uint64_t fp = state->registers[REGISTER_FP], saved[2];
	if (!unwind_read(memory, fp, saved, sizeof(saved)))
		return STEP_FAILED;
	state->registers[REGISTER_FP] = saved[0];
	return step_to(state, saved[1], fp + sizeof(saved));
}
