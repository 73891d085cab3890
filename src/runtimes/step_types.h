/* What a runtime's step and its naming share. The meaning of every word is that runtime's own. */
#pragma once

#include <stdint.h>

/* What the collector tells the step about one process: addresses and offsets. */
struct runtime_layout {
	uint64_t words[32];
};

/* Goes with a frame to the collector: a method, a position in bytecode, the identity of some code. Zeroed at first. */
struct runtime_words {
	uint64_t words[3];
};

/* Carried from one frame's step to the next, and into the collector if that has to finish the stack. */
struct runtime_walk {
	uint64_t thread_pointer;
	uint64_t stack_top; /* set if the walk will end on a stack that is not the thread's: a copy takes it in */
	uint64_t words[7];  /* zeroed at the leaf */
};
