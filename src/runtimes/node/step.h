/*
 * V8's builtins and generated code have no rules, and keep a frame pointer. The step follows it, and notes which
 * function each frame runs while that is still where the frame says.
 */
#pragma once

#include "runtimes/node/step_words.h"
#include "runtimes/step.h"

#define NODE_MAX_FRAME_BYTES (1u << 20)
#define NODE_MAX_MARKER 128
/* The interpreter's. It saves the offset in the frame only before a call. */
#define NODE_REGISTER_OFFSET (MACHINE_IS_ARM64 ? 19 : 9)
#define NODE_REGISTER_BYTECODE (MACHINE_IS_ARM64 ? 20 : 12)
/* A function is passed to its own code, and stays here until that has built its frame. */
#define NODE_REGISTER_CALLEE (MACHINE_IS_ARM64 ? 1 : 5)

#ifdef __bpf__
#define NODE_READING 0
#else
#define NODE_READING NODE_IS_LATE
#endif

/* The frame pointer is the address of `caller_fp`. */
struct node_slots {
	uint64_t bytecode_offset, bytecode, argument_count, function;
	uint64_t context; /* or a small even number, which marks a frame that is not JavaScript's */
	uint64_t caller_fp, caller_pc;
};

struct node_walk {
	uint64_t caller_is_v8;
	uint64_t flags, position; /* of the frame that follows interrupted code */
} __attribute__((may_alias));
_Static_assert(sizeof(struct node_walk) <= sizeof(((struct runtime_walk *)0)->words), "it must fit");

/* Tests nothing, to spare the verifier: after a failed read the identity is one that the collector will not find. */
UNWIND_INLINE uint64_t node_field(struct unwind_memory *memory, uint64_t object, uint64_t offset)
{
	uint64_t word = 0;
	runtime_read(memory, object - V8_TAG + offset, &word, sizeof(word));
	return word;
}

/* Types are not checked, since the garbage collector overwrites the first word of what it has moved, and only that. */
UNWIND_INLINE uint64_t node_identity_at(struct unwind_memory *memory, const struct node_layout *layout, uint64_t shared)
{
	uint64_t script = node_field(memory, shared, layout->shared_script);
	/* Under a debugger or coverage, V8 11 puts a DebugInfo in the script's place, which starts by pointing back. */
	uint64_t source = node_field(memory, script, V8_SCRIPT_SOURCE);
	if (source == shared) {
		script = node_field(memory, script, V8_DEBUG_INFO_SCRIPT);
		source = node_field(memory, script, V8_SCRIPT_SOURCE);
	}
	return node_identity(node_field(memory, script, V8_SCRIPT_ID) >> 32,
			     node_field(memory, source, V8_STRING_LENGTH - 4) >> 32,
			     node_field(memory, shared, layout->shared_literal_id - 4) >> 32);
}

UNWIND_INLINE void node_identify(struct unwind_memory *memory, const struct runtime_step *step, uint64_t function)
{
	const struct node_layout *layout = step->layout;
	struct node_frame *frame = (struct node_frame *)step->words;
	uint64_t shared = node_field(memory, function, layout->function_shared);
	frame->shared = shared | V8_TAG;
	frame->thread_check = node_check(step->walk->thread_pointer);
	frame->identity = node_identity_at(memory, layout, shared);
}

/* Code that is not the frame's is that of a function being entered, or has taken the place of the frame's since. */
UNWIND_INLINE void node_identify_callee(struct unwind_memory *memory, const struct runtime_step *step)
{
	const struct node_layout *layout = step->layout;
	struct node_frame *frame = (struct node_frame *)step->words;
	uint64_t shared = node_field(memory, step->state->registers[NODE_REGISTER_CALLEE], layout->function_shared);
	frame->thread_check = node_check(step->walk->thread_pointer);
	frame->bytecode_check = node_check(node_identity_at(memory, layout, shared));
}

#if MACHINE_IS_ARM64

/* Where stopped code would return to if it had no frame. Nowhere, if the frame at hand has saved that address. */
UNWIND_INLINE uint64_t node_return_address(struct unwind_memory *memory __attribute__((unused)),
					   const struct unwind_state *state, const struct node_slots *slots)
{
	uint64_t link = state->registers[REGISTER_LINK];
	return link == slots->caller_pc ? 0 : link & MACHINE_ADDRESS_MASK;
}

#else

UNWIND_INLINE uint64_t node_return_address(struct unwind_memory *memory, const struct unwind_state *state,
					   const struct node_slots *slots __attribute__((unused)))
{
	return unwind_read_word(memory, state->registers[REGISTER_SP]);
}

#endif

/*
 * Whether interrupted code has a frame of its own cannot be told here. So it is given as one frame and the frame
 * pointer's as the next, and naming drops the second if the two are one.
 */
UNWIND_INLINE enum step_result node_step_in_place(struct unwind_memory *memory, const struct runtime_step *step,
						  const struct node_slots *slots)
{
	struct node_walk *walk = (struct node_walk *)step->walk->words;
	struct unwind_state *state = step->state;
	uint64_t sp = state->registers[REGISTER_SP], pc = node_return_address(memory, state, slots);
	walk->flags = NODE_IS_GUESSED;
	walk->position = ((const struct node_frame *)step->words)->position;
	if (!unwind_is_code(memory, pc - 1)) {
		pc = state->pc + 1;
		walk->position = 0;
	}
	if (state->registers[NODE_REGISTER_BYTECODE] == slots->bytecode &&
	    !(state->registers[NODE_REGISTER_OFFSET] >> 28))
		walk->position = state->registers[NODE_REGISTER_OFFSET];
	return step_to(state, pc, sp);
}

UNWIND_INLINE enum step_result node_step(struct unwind_memory *memory, const struct runtime_step *step)
{
	const struct node_layout *layout = step->layout;
	struct node_walk *walk = (struct node_walk *)step->walk->words;
	struct node_frame *frame = (struct node_frame *)step->words;
	struct unwind_state *state = step->state;
	if (!(walk->caller_is_v8 | walk->flags) && (!step->rule || step->rule->kind != RULE_NONE))
		return STEP_DECLINED;
	walk->caller_is_v8 = false;

	struct node_slots slots;
	uint64_t fp = state->registers[REGISTER_FP], size = fp - state->registers[REGISTER_SP];
	if (size > NODE_MAX_FRAME_BYTES ||
	    !unwind_read(memory, fp - __builtin_offsetof(struct node_slots, caller_fp), &slots, sizeof(slots)))
		return STEP_DECLINED;
	frame->flags = NODE_READING | walk->flags | state->is_interrupted * NODE_IS_INTERRUPTED;
	frame->code_check = node_check(node_field(memory, unwind_address(state) - 7, V8_TAG));
	/* Anything smaller is being built or taken down. */
	if (size >= 2 * sizeof(uint64_t)) {
		if (slots.context - 1 < NODE_MAX_MARKER) {
			frame->position = slots.context;
		} else if (slots.context & slots.function & V8_TAG) {
			node_identify(memory, step, slots.function);
			frame->position = walk->flags ? walk->position : slots.bytecode_offset >> 32;
			frame->bytecode_check = node_check(slots.bytecode);
			walk->caller_is_v8 = true;
			/* Compiled code keeps a pointer where the interpreter keeps a number. */
			if (slots.bytecode_offset & V8_TAG)
				frame->position = 0;
			runtime_announce(memory, layout->seed ^ frame->identity ^ state->pc >> 8 << 32);
		} else {
			return STEP_DECLINED;
		}
	}
	if (state->is_interrupted) {
		node_identify_callee(memory, step);
		if (size >= 2 * sizeof(uint64_t))
			return node_step_in_place(memory, step, &slots);
	}
	walk->flags = 0;
	state->registers[REGISTER_FP] = slots.caller_fp;
	return step_above(state, slots.caller_pc, fp + 2 * sizeof(uint64_t));
}
