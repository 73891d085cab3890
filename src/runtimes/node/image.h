/* What a file that holds V8 says of itself, through its `v8dbg_*` variables and, for what they omit, its version. */
#pragma once

#include "symbols/module.h"

#define V8_OPERAND_SCALES 3
#define V8_MAX_BYTECODES 256

enum v8_constant {
	V8_TAGGED_SIZE,
	V8_MAJOR,
	V8_MINOR,
	V8_TYPE_BYTECODE,
	V8_TYPE_CODE,
	V8_TYPE_DEBUG_INFO,
	V8_TYPE_INTERPRETER_DATA,
	V8_TYPE_SCOPE,
	V8_TYPE_SCRIPT,
	V8_TYPE_SHARED,
	V8_FUNCTION_SHARED,
	V8_SHARED_FLAGS,
	V8_BYTECODE_START,
	V8_STREAM_START,
	V8_SCOPE_FIRST_VARIABLE,
	V8_KIND_BASELINE,
	V8_DEOPT_LITERALS,
	V8_DEOPT_INLININGS,
	V8_FRAME_WASM,
	V8_FRAME_REGEXP,
	V8_CONSTANT_COUNT,
};

/* Offsets whose variables are missing from some versions, or are named after a C++ type that keeps changing. */
struct v8_version {
	uint8_t major, minor;
	uint8_t shared_name, shared_script;
	uint8_t bytecode_positions;
	uint8_t code_data, code_positions, code_flags, code_size;
	bool has_position_flags; /* two low bits, where a position table's entries had a sign */
	bool has_bare_maglev;	 /* which records no positions: see exits.h */
};

struct node_image {
	uint32_t constants[V8_CONSTANT_COUNT];
	const struct v8_version *version;
	/* For each scale of operands in turn. None if the file was stripped of them. */
	uint8_t bytecode_sizes[V8_OPERAND_SCALES * V8_MAX_BYTECODES];
	size_t bytecode_count;
};

bool node_recognise(struct module *module, struct module_runtime *found);
