/* Walks the calling thread's Python frames. It needs no GIL: a thread that is in C code cannot change its own frames.
 */
#pragma once

#include "inject/guessed_read.h"
#include "inject/loader.h"
#include "inject/ring_writer.h"
#include "unwind/python_layout.h"

/* Zeroed when the process has no interpreter that can be walked. */
struct python_runtime {
	void *(*thread_state)(void);
	int (*is_finalizing)(void);
	struct python_layout layout;
};

/* Back from the end of a code object's `code_objects`, this takes in its first line in every version. */
#define PYTHON_CODE_COPY_BYTES 96

/* What the keys of some frames are made of. */
struct python_group {
	uint32_t indexes[GUESSED_MAX_PIECES];
	uint64_t code_addresses[GUESSED_MAX_PIECES], hash_addresses[GUESSED_MAX_PIECES];
	uint8_t codes[GUESSED_MAX_PIECES][PYTHON_CODE_COPY_BYTES];
	uint64_t name_hashes[GUESSED_MAX_PIECES];
};

/* For a thread that may have been stopped anywhere. The reader must have begun this walk. */
struct python_guard {
	struct guessed_reader *reader;
	struct page_probe *probe;
	struct python_group group;
	uint8_t name[RING_MAX_TEXT_BYTES], file[RING_MAX_TEXT_BYTES], lines[RING_MAX_LINE_TABLE_BYTES];
};

struct python_stack {
	struct python_guard *guard; /* NULL for a thread that is in a call of its own */
	uint32_t count;
	enum walk_end end;
	struct python_item items[RING_MAX_PYTHON_ITEMS]; /* with keys for code */
	uint64_t code_addresses[RING_MAX_PYTHON_ITEMS];
};

/* False if there is an interpreter, but of a version or build that is not supported. */
bool python_runtime_find(struct python_runtime *runtime, struct loader *loader);
/* Fills `stack`, and returns `hash` with its frames mixed in. */
uint64_t python_stack_take(struct python_stack *stack, const struct python_runtime *runtime, uint64_t hash);
/* `hash` with the places of the innermost frames mixed in. Not for a thread that a signal has stopped. */
uint64_t python_stack_glance(const struct python_runtime *runtime, uint64_t hash);
/* Defines the code of the stack just taken. False if the ring has no room. */
bool python_stack_define(const struct python_stack *stack, const struct python_runtime *runtime,
			 struct ring_writer *writer, uint32_t epoch);
