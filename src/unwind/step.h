/* One step from a frame to its caller. The includer defines unwind_read() and unwind_is_code(). */
#pragma once

#include "unwind/frames.h"
#include "unwind/memory.h"

/* Whether `address` is known to lie in executable memory. Asked only where there is no rule. */
UNWIND_INLINE bool unwind_is_code(struct unwind_memory *memory, uint64_t address);

/* Where the frame's rule and name are looked up. A call that never returns may be the last thing in its function. */
UNWIND_INLINE uint64_t unwind_address(const struct unwind_state *state)
{
	return state->pc - 1 + state->is_interrupted;
}

UNWIND_INLINE enum step_result step_to(struct unwind_state *state, uint64_t pc, uint64_t sp)
{
	state->pc = pc & MACHINE_ADDRESS_MASK;
	state->registers[REGISTER_SP] = sp;
	state->is_interrupted = 0;
#if MACHINE_IS_ARM64
	state->is_sp_guessed = 0;
#endif
	return STEP_MOVED;
}

#if MACHINE_IS_ARM64
#include "unwind/step_arm64.h"
#else
#include "unwind/step_x86_64.h"
#endif

UNWIND_INLINE enum step_result step_by_rule(struct unwind_memory *memory, const struct unwind_rule *rule,
					    struct unwind_state *state)
{
	uint64_t *registers = state->registers;
	uint32_t base = rule->cfa_register % REGISTER_COUNT;
	const uint32_t always_known = 1u << REGISTER_SP | 1u << REGISTER_FP | 1u << REGISTER_BX;
	if (!(state->is_interrupted | (always_known >> base & 1)))
		return STEP_FAILED;

	uint64_t cfa = registers[base] + rule->cfa_offset;
#if MACHINE_IS_ARM64
	cfa = corrected_cfa(rule, state, cfa);
#endif
	if (rule->kind == RULE_INDIRECT) {
		/* With no branch, which would multiply the verifier's paths. */
		uint64_t index = MACHINE_IS_ARM64 ? 0 : rule->cfa_register / REGISTER_COUNT;
		cfa += registers[index] * 8 * ((index + REGISTER_COUNT - 1) / REGISTER_COUNT);
		cfa = unwind_read_word(memory, cfa) + rule->operand;
	} else if (!MACHINE_IS_ARM64 && rule->kind == RULE_PLT && (int)(state->pc & 15) >= rule->operand) {
		cfa += 8;
	}

	/* The stack pointer must rise, which also ends every loop in a damaged stack. */
	uint64_t pc = 0;
	if (rule->kind != RULE_RETURN_REGISTER && cfa > registers[REGISTER_SP])
		pc = unwind_read_word(memory, cfa + rule->return_offset);
	else if (rule->kind == RULE_RETURN_REGISTER && state->is_interrupted)
		pc = registers[(uint16_t)rule->operand % REGISTER_COUNT];
	/* The kernel starts a program with an empty link register. */
	if (!pc)
		return MACHINE_IS_ARM64 && rule->kind == RULE_RETURN_REGISTER && state->is_interrupted ? STEP_AT_ROOT
												       : STEP_FAILED;

	uint64_t fp = registers[REGISTER_FP];
	if (rule->bx_base != SAVED_NOWHERE)
		registers[REGISTER_BX] =
			unwind_read_word(memory, (rule->bx_base == SAVED_AT_FP ? fp : cfa) + rule->bx_offset);
	if (rule->fp_base != SAVED_NOWHERE)
		registers[REGISTER_FP] =
			unwind_read_word(memory, (rule->fp_base == SAVED_AT_FP ? fp : cfa) + rule->fp_offset);
	return step_to(state, pc, cfa);
}

/* `rule` is the one for unwind_address(state). */
UNWIND_INLINE enum step_result unwind_step(struct unwind_memory *memory, const struct unwind_rule *rule,
					   struct unwind_state *state)
{
	if (rule->kind == RULE_ROOT)
		return STEP_AT_ROOT;
	if (rule->kind == RULE_NONE)
		return step_by_guess(memory, state);
	if (rule->kind == RULE_SIGNAL)
		return step_signal(memory, state);
	return step_by_rule(memory, rule, state);
}
