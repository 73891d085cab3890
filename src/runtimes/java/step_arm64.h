/*
 * HotSpot's frames on arm64. Each ends in the caller's x29 and x30, though compiled code uses x29 as it likes. Nothing
 * but a call changes x30, so stopped code has no frame if x30 leads out of it, and is not where its frame would save
 * it.
 */
#pragma once

#include "runtimes/java/step_frames.h"

enum {
	JAVA_REGISTER_EXPRESSIONS = 20, /* which holds the caller's stack pointer as the interpreter returns */
	JAVA_REGISTER_BYTECODE = 22,
};

/* x29 points at `caller_fp`. */
struct java_interpreter_frame {
	uint64_t bytecode, locals, cache, mirror, extended_sp, profile, method, last_sp, caller_sp, caller_fp,
		return_address;
};
#define JAVA_INTERPRETER_BELOW_FP 72
/* Until the frame is filled in, the stack pointer is this far below x29. */
#define JAVA_INTERPRETER_FIXED_BYTES 80
/* C1's check for a subtype has this many pairs of registers below a frame. */
#define JAVA_MAX_PUSHED_PAIRS 3

#define JAVA_RET 0xd65f03c0
#define JAVA_AND_SP_X20 0x927cee9f
#define JAVA_MOV_SP_X20 0x9100029f
#define JAVA_POP_RECORD 0xa8c17bfd  /* ldp x29, x30, [sp], #16 */
#define JAVA_SAVE_RECORD 0xa9007bfd /* stp x29, x30, [sp, #offset] */
#define JAVA_PAIR_OFFSET 0x003f8000

UNWIND_INLINE uint64_t java_entry_sp(const struct runtime_step *step)
{
	return step->state->registers[((const struct java_layout *)step->layout)->caller_sp_register % REGISTER_COUNT];
}

/* Only where the caller is not interpreted too. If it is, x29 is at its frame, which is given the time. */
UNWIND_INLINE enum step_result java_step_between_methods(struct unwind_memory *memory, const struct runtime_step *step)
{
	const struct java_layout *layout = step->layout;
	const uint64_t *registers = step->state->registers;
	uint64_t link = registers[REGISTER_LINK], fp = registers[REGISTER_FP];
	if (!java_is_code(layout, link) ||
	    (link & MACHINE_ADDRESS_MASK) - layout->interpreter_start < layout->interpreter_size ||
	    link == unwind_read_word(memory, fp + 8))
		return STEP_DECLINED;
	uint64_t code = java_read(memory, step->state->pc, 4), sp = java_entry_sp(step);
	if (code == JAVA_RET)
		sp = registers[REGISTER_SP];
	else if (code == JAVA_AND_SP_X20 || code == JAVA_MOV_SP_X20)
		sp = registers[JAVA_REGISTER_EXPRESSIONS];
	return java_return(step, link, sp, fp);
}

/* For an interpreted frame that was stopped, the registers may be ahead of what it has saved. */
UNWIND_INLINE void java_take_registers(struct unwind_memory *memory, const struct runtime_step *step,
				       uint64_t const_method, struct java_interpreter_frame *saved)
{
	const struct java_layout *layout = step->layout;
	const uint64_t *registers = step->state->registers;
	if (registers[JAVA_REGISTER_BYTECODE] - const_method - layout->const_method_bytes <
	    java_read(memory, const_method + layout->const_method_code_size, 2))
		saved->bytecode = registers[JAVA_REGISTER_BYTECODE];
	if (registers[REGISTER_FP] - registers[REGISTER_SP] == JAVA_INTERPRETER_FIXED_BYTES &&
	    registers[REGISTER_LINK] == saved->return_address)
		saved->caller_sp = java_entry_sp(step);
}

/* For stopped code whose frame, if it were whole, would end at `end`. STEP_DECLINED if it is. */
UNWIND_INLINE enum step_result java_step_partial_frame(struct unwind_memory *memory, const struct runtime_step *step,
						       uint64_t blob, uint64_t end)
{
	const struct java_layout *layout = step->layout;
	const uint64_t *registers = step->state->registers;
	uint64_t code = java_read(memory, step->state->pc, 4), sp = registers[REGISTER_SP];
	if (code == JAVA_POP_RECORD)
		return java_leave_frame(memory, step, sp + 16);
	uint64_t link = registers[REGISTER_LINK], fp = registers[REGISTER_FP], top[2];
	if ((code & ~JAVA_PAIR_OFFSET) == JAVA_SAVE_RECORD)
		return java_return(step, link, end, fp);
	if (!java_is_code(layout, link) ||
	    (link & MACHINE_ADDRESS_MASK) - blob < java_read(memory, blob + layout->blob_size, 4) ||
	    link == unwind_read_word(memory, end - 8))
		return STEP_DECLINED;
	/* A large frame, or one with a frame pointer, is begun by pushing the two registers. */
	if (unwind_read(memory, sp, top, sizeof(top)) && top[1] == link && (top[0] == fp || fp == sp))
		return java_return(step, link, sp + sizeof(top), top[0]);
	return java_return(step, link, sp, fp);
}

/* Stubs that C2 made have a size and no frame pointer. Those written by hand have the pointer. */
UNWIND_INLINE uint64_t java_frame_end(const struct runtime_step *step, const struct java_frame *frame,
				      uint64_t frame_bytes)
{
	uint64_t sp = step->state->registers[REGISTER_SP], fp = step->state->registers[REGISTER_FP];
	return frame->kind == JAVA_COMPILED || (frame_bytes && fp - sp >= frame_bytes) ? sp + frame_bytes : fp + 16;
}

/* A compiled method or a stub. `frame_bytes` is 0 if its blob does not say. */
UNWIND_INLINE enum step_result java_step_blob(struct unwind_memory *memory, const struct runtime_step *step,
					      const struct java_frame *frame, uint64_t frame_bytes)
{
	struct unwind_state *state = step->state;
	uint64_t end = java_frame_end(step, frame, frame_bytes), pairs[JAVA_MAX_PUSHED_PAIRS + 1][2];
	if (state->is_interrupted) {
		enum step_result result = java_step_partial_frame(memory, step, frame->owner, end);
		if (result != STEP_DECLINED)
			return result;
	}
	JAVA_JOIN_PATHS();
	if (end <= state->registers[REGISTER_SP] || !unwind_read(memory, end - sizeof(*pairs), pairs, sizeof(pairs)))
		return STEP_FAILED;
	/* The stub by which the VM enters Java has a native caller. */
	if (frame->kind != JAVA_COMPILED) {
		state->registers[REGISTER_FP] = pairs[0][0];
		return step_to(state, pairs[0][1], end);
	}
#pragma GCC unroll 4
	for (int i = 0; i <= JAVA_MAX_PUSHED_PAIRS; i++)
		if (java_return(step, pairs[i][1], end + i * sizeof(*pairs), pairs[i][0]) == STEP_MOVED)
			return STEP_MOVED;
	return STEP_FAILED;
}
