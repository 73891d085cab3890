/*
 * Node.js 24's Maglev records no positions. But each of its calls and checks has an exit to the interpreter, which says
 * what functions are running there, and at which bytecode.
 */
#pragma once

#include "runtimes/node/code.h"

struct v8_exit_frame {
	uint32_t literal; /* the place of its SharedFunctionInfo among the code's literals */
	int32_t bytecode_offset;
};

/* At the call or check that is nearest to the code's offset, from the outermost. Returns how many; 0 if not known. */
size_t v8_exit_frames(struct v8_heap *heap, const struct v8_code *code, struct v8_exit_frame frames[V8_MAX_INLINED]);
