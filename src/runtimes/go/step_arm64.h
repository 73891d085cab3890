/*
 * What is particular to arm64 in Go's step. Part of step.h. A frame's return address is at its stack pointer, and the
 * frame pointer is a word below that.
 */
#pragma once

#define GO_REGISTER_G 28
/* Where a callback's frame keeps the address of the one before it. */
#define GO_EARLIER_CALLBACK_AT 16
/* A signal handler puts the link register on the stack, in this much room, before it injects a call. */
#define GO_INJECTION_BYTES 16

/* Handlers return to the kernel's own trampoline. */
UNWIND_INLINE bool go_is_signal_return(const struct runtime_step *step __attribute__((unused)))
{
	return false;
}

UNWIND_INLINE uint64_t go_running_g(struct unwind_memory *memory __attribute__((unused)),
				    const struct runtime_step *step)
{
	return step->state->registers[GO_REGISTER_G];
}

/* C may have used the goroutine's register for something else. */
UNWIND_INLINE bool go_read_call_to_c(struct unwind_memory *memory, const struct runtime_step *step,
				     struct go_call_to_c *call)
{
	uint64_t *registers = step->state->registers;
	if (!unwind_read(memory, registers[REGISTER_SP], call, sizeof(*call)))
		return false;
	if (call->g && call->g != registers[GO_REGISTER_G]) {
		registers[GO_REGISTER_G] = call->g;
		*(struct go_thread *)step->walk->words = (struct go_thread){ 0 };
	}
	return true;
}

/* To code that may have no frame. Go's rules need no other register. */
UNWIND_INLINE enum step_result go_step_to_stopped(struct unwind_state *state, uint64_t pc, uint64_t sp, uint64_t link)
{
	step_to(state, pc, sp);
	state->registers[REGISTER_LINK] = link;
	state->is_interrupted = 1;
	return STEP_MOVED;
}

/* To the function that found its stack too small. */
UNWIND_INLINE enum step_result go_leave_more_stack(struct unwind_state *state, const struct go_thread *thread)
{
	return go_step_to_stopped(state, thread->saved_pc, thread->saved_sp, thread->saved_link);
}

UNWIND_INLINE enum step_result go_leave_injected(struct unwind_memory *memory, const struct runtime_step *step)
{
	struct unwind_state *state = step->state;
	uint64_t sp = state->registers[REGISTER_SP], end = sp + step->rule->cfa_offset, link;
	uint64_t pc = end == sp ? state->registers[REGISTER_LINK] : unwind_read_word(memory, sp);
	if (!unwind_read(memory, end, &link, sizeof(link)))
		return STEP_FAILED;
	return go_step_to_stopped(state, pc, end + GO_INJECTION_BYTES, link);
}

/* Puts the stack pointer back for the rule, unless the frame pointer is still, or again, the caller's. */
UNWIND_INLINE enum step_result go_follow_frame_pointer(struct unwind_memory *memory __attribute__((unused)),
						       const struct runtime_step *step)
{
	uint64_t *registers = step->state->registers, sp = registers[REGISTER_FP] + 8;
	if (sp != registers[REGISTER_SP] + step->rule->cfa_offset)
		registers[REGISTER_SP] = sp;
	step->state->is_sp_guessed = 0;
	return STEP_DECLINED;
}
