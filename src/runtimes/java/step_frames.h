/* What HotSpot's frames have in common on every processor. */
#pragma once

#include "runtimes/java/step_lookups.h"
#include "runtimes/step.h"

/* Lets the verifier merge the paths that led here, by making the compiler keep nothing in registers. */
#define JAVA_JOIN_PATHS() __asm__ volatile("" ::: "memory")

UNWIND_INLINE bool java_is_code(const struct java_layout *layout, uint64_t address)
{
	return (address & MACHINE_ADDRESS_MASK) - layout->code_start < layout->code_size;
}

/* Generated code is called by generated code, but for the stub by which the VM enters Java. */
UNWIND_INLINE enum step_result java_return(const struct runtime_step *step, uint64_t pc, uint64_t sp, uint64_t fp)
{
	if (!java_is_code(step->layout, pc))
		return STEP_FAILED;
	step->state->registers[REGISTER_FP] = fp;
	return step_to(step->state, pc, sp);
}

/* From a frame whose last two words are the caller's frame pointer and the return address. */
UNWIND_INLINE enum step_result java_leave_frame(struct unwind_memory *memory, const struct runtime_step *step,
						uint64_t end)
{
	uint64_t saved[2];
	if (!unwind_read(memory, end - sizeof(saved), saved, sizeof(saved)))
		return STEP_FAILED;
	return java_return(step, saved[1], end, saved[0]);
}
