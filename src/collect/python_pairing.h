/*
 * Tells the interpreter's own native frames apart. Up to 3.10 each Python frame has a call of the evaluation loop to
 * itself and leaves no marker on the native stack, so the two are paired by their order.
 */
#pragma once

#include "collect/stack_weave.h"

static inline bool is_in_interpreter(const struct located_frame *frame)
{
	return frame->module && frame->module->python != PYTHON_ABSENT;
}

/* The native frame of each Python frame from the leaf on, and how many were found: none after 3.10. */
size_t python_pair_frames(struct frame_namer *namer, const struct stack_parts *parts,
			  uint16_t evaluations[WEAVE_MAX_FRAMES]);
/* Whether these, which lie between two evaluations, only pass a call from Python to Python. Later versions have none.
 */
bool python_is_plain_call(struct frame_namer *namer, const struct located_frame *frames, size_t count);
