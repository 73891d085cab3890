/* HotSpot's frames on x86-64. Compiled code uses rbp as it likes, but always saves it just under the return address. */
#pragma once

#include "runtimes/java/step_frames.h"

/* DWARF's numbers. */
enum {
	JAVA_RAX = 0,
	JAVA_RBX = 3,
	JAVA_R13 = 13,
};

/* rbp points at `caller_fp`. */
struct java_interpreter_frame {
	uint64_t bytecode, locals, cache, profile, mirror, method, last_sp, caller_sp, caller_fp, return_address;
};
#define JAVA_INTERPRETER_BELOW_FP 64
/* More than a method's bytecode can span, and more than its arguments do. */
#define JAVA_NEAR_BYTES (1u << 17)
#define JAVA_MAX_PUSHES 8

/* The first bytes of instructions, as little-endian numbers. */
enum {
	JAVA_POP_RBP = 0x5d,
	JAVA_POP_R13 = 0x5d41,
	JAVA_MOV_RBP_RSP = 0xec8b48,
	JAVA_SUB_RSP = 0xec8148,	 /* with bit 9 set, of one byte */
	JAVA_SAVE_RBP_NEAR = 0x246c8948, /* mov [rsp + one byte], rbp */
	JAVA_SAVE_RBP_FAR = 0x24ac8948,
};

/*
 * In a method's body r13 is the bytecode at hand. On the way in it is the caller's stack pointer, and the return
 * address is in rax while the locals are pushed. On the way out it is the return address, and rbx the stack pointer.
 */
UNWIND_INLINE enum step_result java_step_between_methods(struct unwind_memory *memory, const struct runtime_step *step)
{
	const uint64_t *registers = step->state->registers;
	uint64_t sp = registers[REGISTER_SP], fp = registers[REGISTER_FP], r13 = registers[JAVA_R13], top[2];
	bool is_entering = r13 - sp < JAVA_NEAR_BYTES;
	if (fp - sp <= JAVA_INTERPRETER_BELOW_FP) {
		if (!unwind_read(memory, fp, top, sizeof(top)))
			return STEP_FAILED;
		return java_return(step, top[1], is_entering ? r13 : unwind_read_word(memory, fp - 8), top[0]);
	}
	if (java_is_code(step->layout, r13))
		return java_return(step, r13, registers[JAVA_RBX], fp);
	if (!unwind_read(memory, sp, top, sizeof(top)))
		return STEP_FAILED;
	if (!is_entering)
		return java_read(memory, step->state->pc, 2) == JAVA_POP_R13
			       ? java_return(step, top[0], registers[JAVA_RBX], fp)
			       : STEP_DECLINED;
	uint64_t pc = java_is_code(step->layout, top[0]) ? top[0] : top[0] == fp ? top[1] : registers[JAVA_RAX];
	/* Just after a compiled callee has returned, r13 may still be what that was entered with. */
	return java_is_code(step->layout, pc) ? java_return(step, pc, r13, fp) : STEP_DECLINED;
}

/* For an interpreted frame that was stopped, the registers may be ahead of what it has saved. */
UNWIND_INLINE void java_take_registers(struct unwind_memory *memory __attribute__((unused)),
				       const struct runtime_step *step, uint64_t const_method,
				       struct java_interpreter_frame *saved)
{
	if (step->state->registers[JAVA_R13] - const_method < JAVA_NEAR_BYTES)
		saved->bytecode = step->state->registers[JAVA_R13];
}

/* STEP_DECLINED unless the thread was stopped with the frame half built or half gone. */
UNWIND_INLINE enum step_result java_step_partial_frame(struct unwind_memory *memory, const struct runtime_step *step,
						       uint64_t frame_bytes)
{
	uint64_t sp = step->state->registers[REGISTER_SP], fp = step->state->registers[REGISTER_FP];
	uint64_t code = java_read(memory, step->state->pc, 8), slot = frame_bytes - 16;
	bool follows_push = (code & 0xffffff) == JAVA_MOV_RBP_RSP || (code & 0xfffdff) == JAVA_SUB_RSP;
	if ((code & 0xff) == JAVA_POP_RBP || (follows_push && unwind_read_word(memory, sp) == fp))
		return java_leave_frame(memory, step, sp + 16);
	if ((code & 0xffffffffff) == (slot << 32 | JAVA_SAVE_RBP_NEAR) || code == (slot << 32 | JAVA_SAVE_RBP_FAR))
		return java_return(step, unwind_read_word(memory, sp + slot + 8), sp + frame_bytes, fp);
	return STEP_DECLINED;
}

/* A stub without a size has either a frame pointer, or at most a few registers over its return address. */
UNWIND_INLINE enum step_result java_step_unsized(struct unwind_memory *memory, const struct runtime_step *step)
{
	struct unwind_state *state = step->state;
	uint64_t sp = state->registers[REGISTER_SP], fp = state->registers[REGISTER_FP];
	uint64_t words[JAVA_MAX_PUSHES + 1];
	uint64_t top = state->is_interrupted && sp % 16 ? unwind_read_word(memory, sp) : 0;
	if (top && unwind_is_code(memory, top))
		return step_to(state, top, sp + 8);
	JAVA_JOIN_PATHS();
	bool has_frame = fp >= sp && unwind_read(memory, fp - 8, words, 32);
	/* Compiled code may leave rbp at an interpreted frame or at the call stub's, which would skip all between. */
	if (has_frame && fp != sp)
		has_frame = java_is_code(step->layout, words[2]) ? words[0] - fp >= JAVA_NEAR_BYTES
								 : !state->is_interrupted;
	if (has_frame) {
		state->registers[REGISTER_FP] = words[1];
		/* The barrier at a method's entry pushes -1 first. */
		return words[2] == UINT64_MAX ? step_to(state, words[3], fp + 24) : step_to(state, words[2], fp + 16);
	}
	if (!unwind_read(memory, sp, words, sizeof(words)))
		return STEP_FAILED;
#pragma GCC unroll 8
	for (int i = 1; i <= JAVA_MAX_PUSHES; i++)
		if (java_is_code(step->layout, words[i]))
			return step_to(state, words[i], sp + 8 * (i + 1));
	return STEP_FAILED;
}

/* A compiled method or a stub. `frame_bytes` is 0 if its blob does not say. */
UNWIND_INLINE enum step_result java_step_blob(struct unwind_memory *memory, const struct runtime_step *step,
					      const struct java_frame *frame, uint64_t frame_bytes)
{
	const struct unwind_state *state = step->state;
	uint64_t sp = state->registers[REGISTER_SP], fp = state->registers[REGISTER_FP];
	/* A whole frame is a multiple of 16 bytes. A safepoint can also stop a method that has popped its own. */
	bool may_have_no_frame = frame->kind == JAVA_COMPILED ? sp % 16 : state->is_interrupted;
	if (may_have_no_frame && java_return(step, unwind_read_word(memory, sp), sp + 8, fp) == STEP_MOVED)
		return STEP_MOVED;
	if (state->is_interrupted) {
		enum step_result result = java_step_partial_frame(memory, step, frame_bytes);
		if (result != STEP_DECLINED)
			return result;
	}
	JAVA_JOIN_PATHS();
	if (frame->kind == JAVA_COMPILED) {
		/* C1 pushes the two arguments of its check for a subtype. */
		uint64_t end = sp + sp % 16 + frame_bytes;
		return java_leave_frame(memory, step, end) == STEP_MOVED ? STEP_MOVED
									 : java_leave_frame(memory, step, end + 16);
	}
	/* Stubs that C2 made have a size and no frame pointer. Those written by hand have the pointer. */
	if (frame_bytes && fp - sp >= frame_bytes)
		return java_leave_frame(memory, step, sp + frame_bytes);
	return java_step_unsized(memory, step);
}
