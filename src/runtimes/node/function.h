/* A JavaScript function's name and file, and the line of a position in its script. The target's cache keeps them. */
#pragma once

#include "runtimes/node/heap.h"

#define V8_SOURCE_MAX_CHARACTERS (64u << 20)

/* A SharedFunctionInfo as it is now. */
struct v8_function {
	struct v8_object shared, script, source;
	bool has_script; /* builtins have none */
	uint64_t identity;
	uint16_t thread_check;
};

struct v8_names {
	bool has_script;
	char texts[]; /* the name, then the file */
};

bool v8_function_load(struct v8_heap *heap, uint64_t shared, uint16_t thread_check, struct v8_function *function);
/* What has been read before, or NULL. */
const struct v8_names *v8_names_find(struct v8_heap *heap, uint64_t identity, uint16_t thread_check);
/* NULL if they cannot be read. */
const struct v8_names *v8_function_names(struct v8_heap *heap, const struct v8_function *function);
/* 0 if it is not known, as for a negative position. */
uint32_t v8_function_line(struct v8_heap *heap, const struct v8_function *function, int32_t position);
bool v8_function_bytecode(struct v8_heap *heap, const struct v8_function *function, struct v8_object *bytecode);

/* For target_find(). A process can make two hashes equal, but not have one kind of item taken for another. */
enum v8_key_kind {
	V8_KEY_NAMES,
	V8_KEY_LINES,
	V8_KEY_CODE,
	V8_KEY_BYTECODE,
};
uint64_t v8_key(enum v8_key_kind kind, uint64_t identity, uint16_t thread_check, uint64_t more);
