/* elfutils' unwinder, over a copy of a thread's registers and stack. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "unwind/frames.h"

struct point {
	struct unwind_state state;
	const uint8_t *stack; /* from the stack pointer up */
	size_t stack_bytes;
};

bool point_read(const struct point *point, uint64_t address, void *out, size_t size);

struct theirs *theirs_new(void);
/* A mapping of code, from this offset in the file. */
void theirs_map(struct theirs *theirs, const char *path, uint64_t start, uint64_t offset);
/* Whether libdw finds call frame information for the address. */
bool theirs_describes(struct theirs *theirs, uint64_t address);

/* `pc` is a return address, but in a frame that was stopped. Return false to end the walk. */
typedef bool their_frame_visitor(void *context, uint64_t pc, uint64_t sp);
/* True if it came to a root. */
bool theirs_walk(struct theirs *theirs, const struct point *point, their_frame_visitor *visit, void *context);
