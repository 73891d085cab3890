/* How to get from one instruction's frame to its caller's: what is left of DWARF's call frame information. */
#pragma once

#include <stdint.h>

#include "unwind/machine.h"

/*
 * The frame address (CFA) is the caller's stack pointer. `base` stands for the register `cfa_register`. On x86-64 the
 * upper half of that may name a second register, which counts words from it, as in OpenSSL's multiplication.
 */
enum rule_kind {
	RULE_NONE,	      /* nothing describes this code, so the step guesses; a zeroed rule is this */
	RULE_ROOT,	      /* a thread's first function */
	RULE_OFFSET,	      /* CFA = base + cfa_offset */
	RULE_INDIRECT,	      /* CFA = *(base + cfa_offset) + operand, in realigned frames */
	RULE_PLT,	      /* CFA = base + cfa_offset, and 8 more from byte `operand` of a 16-byte entry */
	RULE_RETURN_REGISTER, /* as RULE_OFFSET, with the return address in register `operand`, as in vfork or an Arm
				 leaf */
	RULE_SIGNAL,	      /* the kernel's signal frame, which holds every register */
};

/* What the offset of a saved register counts from. */
enum saved_base {
	SAVED_NOWHERE,
	SAVED_AT_CFA,
	SAVED_AT_FP,
};

/* Arm's compilers save registers at the far end of a frame, however large. */
#if MACHINE_IS_ARM64
typedef int32_t rule_number;
#else
typedef int16_t rule_number;
#endif

/* Has no padding, so rules compare and hash as bytes. */
struct unwind_rule {
	int32_t cfa_offset;
	rule_number return_offset; /* from the CFA */
	rule_number fp_offset;
	rule_number bx_offset;
	rule_number operand;
	uint8_t kind;
	uint8_t cfa_register;
	uint8_t fp_base;
	uint8_t bx_base;
};
_Static_assert(sizeof(struct unwind_rule) == 8 + 4 * sizeof(rule_number),
	       "BPF and the collector share tables of rules");
