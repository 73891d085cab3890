/* From an address in generated code, or an offset in bytecode, to places in scripts. */
#pragma once

#include "runtimes/node/function.h"

#define V8_CODE_MAX_BYTES (256u << 10)
#define V8_MAX_INLINED 64

enum v8_tier {
	V8_NO_TIER, /* not compiled JavaScript: a builtin that was copied, for one */
	V8_BASELINE,
	V8_OPTIMISED,
};

struct v8_code {
	enum v8_tier tier;
	struct v8_object object;
	struct v8_object data; /* the bytecode, or what undoes the optimisation */
	bool is_maglev;
	uint64_t start;
	uint32_t size;
	uint32_t offset; /* of the address that was asked for */
};

struct v8_place {
	uint64_t shared;
	int32_t position; /* in the script; negative if it is not known */
};

/* The code that holds an address now. */
void v8_code_find(struct v8_heap *heap, uint64_t address, struct v8_code *code);
/* For optimised code, from the innermost function to the one that was compiled. Returns how many, or 0. */
size_t v8_code_places(struct v8_heap *heap, const struct v8_code *code, struct v8_place places[V8_MAX_INLINED]);
/* These give a position in the script, or -1. */
int32_t v8_baseline_position(struct v8_heap *heap, const struct v8_code *code);
int32_t v8_bytecode_position(struct v8_heap *heap, const struct v8_object *bytecode, int64_t offset);
