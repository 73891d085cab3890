/* The steps that no rule describes, on x86-64. Part of step.h. */
#pragma once

/* On return from a handler the stack pointer is at a ucontext_t, whose registers start at byte 40. */
UNWIND_INLINE enum step_result step_signal(struct unwind_memory *memory, struct unwind_state *state)
{
	struct {
		uint64_t r8_to_r15[8], di, si, bp, bx, dx, ax, cx, sp, ip;
	} saved;
	if (!unwind_read(memory, state->registers[REGISTER_SP] + 40, &saved, sizeof(saved)))
		return STEP_FAILED;
	uint64_t *registers = state->registers;
	registers[0] = saved.ax;
	registers[1] = saved.dx;
	registers[2] = saved.cx;
	registers[REGISTER_BX] = saved.bx;
	registers[4] = saved.si;
	registers[5] = saved.di;
	registers[REGISTER_FP] = saved.bp;
	registers[REGISTER_SP] = saved.sp;
	__builtin_memcpy(&registers[8], saved.r8_to_r15, sizeof(saved.r8_to_r15));
	state->pc = saved.ip;
	state->is_interrupted = 1;
	return STEP_MOVED;
}

/* To the caller in a frame record, which ends its frame here. */
UNWIND_INLINE enum step_result step_above(struct unwind_state *state, uint64_t pc, uint64_t sp)
{
	return step_to(state, pc, sp);
}

/* Code with no rule is mostly a leaf with no frame (`_init`, `clone`), or keeps a frame pointer (JITs). */
UNWIND_INLINE enum step_result step_by_guess(struct unwind_memory *memory, struct unwind_state *state)
{
	uint64_t sp = state->registers[REGISTER_SP], fp = state->registers[REGISTER_FP];
	if (state->is_interrupted) {
		uint64_t top = unwind_read_word(memory, sp);
		if (unwind_is_code(memory, top))
			return step_to(state, top, sp + 8);
	}
	uint64_t saved[2];
	if (fp < sp || fp % 8 || !unwind_read(memory, fp, saved, sizeof(saved)) || !saved[1])
		return STEP_FAILED;
	state->registers[REGISTER_FP] = saved[0];
	return step_to(state, saved[1], fp + sizeof(saved));
}

/* To a return address that a search has found at `slot`. */
UNWIND_INLINE void step_to_found(struct unwind_memory *memory __attribute__((unused)), struct unwind_state *state,
				 uint64_t pc, uint64_t slot)
{
	step_to(state, pc, slot + 8);
}
