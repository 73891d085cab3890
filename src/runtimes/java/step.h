/* Steps through HotSpot's generated code, by asking its code cache what lies at each address. */
#pragma once

#include "unwind/machine.h"

#if MACHINE_IS_ARM64
#include "runtimes/java/step_arm64.h"
#else
#include "runtimes/java/step_x86_64.h"
#endif

/* No frame is larger, so a size past it is the -1 of a stub that has none. */
#define JAVA_MAX_FRAME_WORDS (1u << 20)

UNWIND_INLINE uint64_t java_read(struct unwind_memory *memory, uint64_t address, uint32_t size)
{
	uint64_t value = 0;
	runtime_read(memory, address, &value, size);
	return value;
}

UNWIND_INLINE enum step_result java_step_interpreter(struct unwind_memory *memory, const struct runtime_step *step,
						     struct java_frame *frame)
{
	const struct java_layout *layout = step->layout;
	const struct unwind_state *state = step->state;
	frame->kind = JAVA_BETWEEN_METHODS;
	if (state->is_interrupted) {
		enum step_result result = java_step_between_methods(memory, step);
		if (result != STEP_DECLINED)
			return result;
	}
	JAVA_JOIN_PATHS();
	struct java_interpreter_frame saved;
	uint64_t fp = state->registers[REGISTER_FP];
	if (fp < state->registers[REGISTER_SP] ||
	    !unwind_read(memory, fp - JAVA_INTERPRETER_BELOW_FP, &saved, sizeof(saved)) ||
	    !java_is_code(layout, saved.return_address))
		return STEP_FAILED;
	uint64_t const_method = java_read(memory, saved.method + layout->method_const_method, 8);
	if (state->is_interrupted)
		java_take_registers(memory, step, const_method, &saved);
	*frame = (struct java_frame){ JAVA_INTERPRETED, java_method_identity(memory, layout, const_method),
				      saved.method, saved.bytecode - const_method };
	return java_return(step, saved.return_address, saved.caller_sp, saved.caller_fp);
}

UNWIND_INLINE void java_identify_compiled(struct unwind_memory *memory, const struct runtime_step *step,
					  struct java_frame *frame)
{
	const struct java_layout *layout = step->layout;
	const struct unwind_state *state = step->state;
	frame->kind = JAVA_COMPILED;
	frame->identity = java_read(memory, frame->owner + layout->nmethod_compile_id, 4);
	/* A deoptimised frame returns to a handler among the method's stubs, and keeps the address that it had. */
	if (!state->is_interrupted &&
	    state->pc - frame->owner >= java_read(memory, frame->owner + layout->nmethod_stubs, 4))
		frame->position = unwind_read_word(
			memory, state->registers[REGISTER_SP] +
					java_read(memory, frame->owner + layout->nmethod_original_pc, 4));
}

UNWIND_INLINE enum step_result java_step_code_cache(struct unwind_memory *memory, const struct runtime_step *step,
						    struct java_frame *frame)
{
	const struct java_layout *layout = step->layout;
	frame->owner = java_find_blob(memory, layout, step->state->pc);
	JAVA_JOIN_PATHS();
	if (!frame->owner)
		return STEP_FAILED;
	frame->kind = JAVA_STUB;
	frame->position = step->state->pc;
	if (java_read(memory, frame->owner + layout->blob_header_size, 2) == layout->nmethod_bytes)
		java_identify_compiled(memory, step, frame);
	JAVA_JOIN_PATHS();
	uint64_t words = java_read(memory, frame->owner + layout->blob_frame_size, 4);
	return java_step_blob(memory, step, frame, words < JAVA_MAX_FRAME_WORDS ? words * 8 : 0);
}

UNWIND_INLINE enum step_result java_step(struct unwind_memory *memory, const struct runtime_step *step)
{
	const struct java_layout *layout = step->layout;
	struct java_frame *frame = (struct java_frame *)step->words;
	uint64_t pc = step->state->pc;
	if (!java_is_code(layout, pc))
		return STEP_DECLINED;
	/* Calls are few, and are announced one by one. A thread can be stopped anywhere. */
	uint64_t *call = &step->walk->words[0], *result = &step->walk->words[1];
	*call = step->state->is_interrupted ? 0 : pc;
	JAVA_JOIN_PATHS();
	*result = pc - layout->interpreter_start < layout->interpreter_size ? java_step_interpreter(memory, step, frame)
									    : java_step_code_cache(memory, step, frame);
	JAVA_JOIN_PATHS();
	runtime_announce(memory,
			 java_mix(layout->seed ^ java_frame_key(frame), frame->kind == JAVA_COMPILED ? *call : 0));
	JAVA_JOIN_PATHS();
	return *result == STEP_MOVED ? STEP_MOVED : STEP_FAILED;
}
