/* What the step is told of a V8, and what it says of each frame. Freestanding. */
#pragma once

#include "runtimes/step_types.h"
#include "unwind/inline.h"

/* Offsets in objects that are the same in every known version. A pointer to an object is its address plus the tag. */
enum {
	V8_TAG = 1,
	V8_STRING_LENGTH = 12,
	V8_SCRIPT_SOURCE = 8,
	V8_SCRIPT_ID = 64,
	V8_DEBUG_INFO_SCRIPT = 24,
};

struct node_layout {
	uint64_t seed;
	uint64_t function_shared, shared_script, shared_literal_id;
};
_Static_assert(sizeof(struct node_layout) <= sizeof(struct runtime_layout), "it must fit");

enum node_frame_flag {
	/* The code was stopped, perhaps with no frame of its own. The words are those of the frame pointer's frame. */
	NODE_IS_INTERRUPTED = 1,
	/* That frame again, at an address that is only a guess. */
	NODE_IS_GUESSED = 2,
	/* The heap was read after the sample, so what the frame pointed at may have given way to something else. */
	NODE_IS_LATE = 4,
};

struct node_frame {
	uint64_t shared : 48;	      /* where the SharedFunctionInfo was; 0 if the frame is not JavaScript's */
	uint64_t thread_check : 16;   /* each worker numbers its scripts from the start */
	uint64_t identity;	      /* of the function, which outlasts its moves */
	uint64_t position : 28;	      /* in the bytecode, if it is interpreted; the marker, if it is not JavaScript */
	uint64_t flags : 4;	      /* enum node_frame_flag */
	uint64_t bytecode_check : 16; /* of the bytecode's address; if interrupted, of the callee's identity */
	uint64_t code_check : 16;     /* of the eight bytes that end at the frame's address */
} __attribute__((may_alias));
_Static_assert(sizeof(struct node_frame) == sizeof(struct runtime_words), "it must fit");

UNWIND_INLINE uint64_t node_mix(uint64_t word)
{
	word *= 0x9e3779b97f4a7c15;
	return word ^ word >> 32;
}

UNWIND_INLINE uint16_t node_check(uint64_t word)
{
	return node_mix(word) >> 48;
}

/* A script's id is never used again by its thread. The length tells apart workers that had one stack in turn. */
UNWIND_INLINE uint64_t node_identity(uint32_t script_id, uint32_t source_length, uint32_t literal_id)
{
	return node_mix((uint64_t)script_id << 32 | source_length) + literal_id;
}
