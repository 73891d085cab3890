/* What Java's step is told of a HotSpot, and what it tells of each frame. */
#pragma once

#include "runtimes/step_types.h"
#include "unwind/inline.h"

#define JAVA_MAX_HEAPS 3

/* Zeroed, it makes the step decline every frame. */
struct java_layout {
	uint64_t seed;
	uint64_t code_start, code_size;
	uint64_t interpreter_start, interpreter_size;
	struct java_heap {
		uint64_t start, segment_map;
	} heaps[JAVA_MAX_HEAPS]; /* in address order; the last is repeated if there are fewer */
	uint32_t segment_bits, block_header_bytes, nmethod_bytes, const_method_bytes;
	uint32_t caller_sp_register; /* on arm64, as a method is entered in the interpreter */
	/* Offsets of fields. */
	uint32_t blob_size, blob_header_size, blob_frame_size;
	uint32_t nmethod_compile_id, nmethod_stubs, nmethod_original_pc;
	uint32_t method_const_method, const_method_pool, const_method_code_size;
	uint32_t pool_class, class_name, symbol_hash;
};
_Static_assert(sizeof(struct java_layout) <= sizeof(struct runtime_layout), "it must fit");

enum java_frame_kind {
	JAVA_NOT_OURS,
	JAVA_INTERPRETED,
	JAVA_BETWEEN_METHODS, /* in the interpreter, while a frame is being built or taken down */
	JAVA_COMPILED,
	JAVA_STUB,
};

/* Addresses of methods and of code are reused, so each goes with what stood there at the time of the sample. */
struct java_frame {
	uint32_t kind;
	uint32_t identity; /* java_method_identity(), or the compilation's number */
	uint64_t owner;	   /* the Method or the CodeBlob */
	uint64_t position; /* the bytecode's distance from the ConstMethod; or the program counter */
} __attribute__((may_alias));
_Static_assert(sizeof(struct java_frame) == sizeof(struct runtime_words), "one is read as the other");

UNWIND_INLINE uint64_t java_mix(uint64_t hash, uint64_t word)
{
	hash = (hash * 0xd6e8feb86659fd93 + word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

UNWIND_INLINE uint64_t java_frame_key(const struct java_frame *frame)
{
	return java_mix(frame->owner, (uint64_t)frame->kind << 32 | frame->identity);
}
