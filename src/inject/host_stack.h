/*
 * Takes the stack of a thread that may have been stopped at any instruction. It takes no lock, allocates nothing, and
 * tries each page before it reads it, or has the kernel make the copy. One for each thread.
 */
#pragma once

#include "inject/call_stack.h"
#include "inject/guessed_read.h"
#include "inject/object_table.h"

/* What all threads share. */
struct host_stack_context {
	struct call_stack_context calls;
	struct code_range own_code, shim_code;
	struct table_program program;
	/* Threads that are taking a stack, and those in dlclose(), keep clear of each other. */
	atomic_int walkers, closers;
	_Atomic uint64_t unloads;
};

/* A zeroed one is ready once its thread has called guessed_reader_init(). */
struct host_stack {
	int closes; /* of dlclose(), that this thread is in */
	/* The latest stack was whole and had no signal frame, so no code on it was stopped half-way. */
	bool was_orderly;
	struct page_probe probe;
	struct guessed_reader guessed;
	struct loader loader;
	struct call_stack calls;
	struct object_table objects;
	struct python_guard python;
};

/*
 * The key of the stack that starts at `state`, defined in the ring; 0 if the ring is full or a library is being
 * unloaded. The library's own frames at the leaf are left out unless the thread was interrupted there.
 */
uint64_t host_stack_take(struct host_stack *stack, struct host_stack_context *context,
			 const struct unwind_state *state);
/* Around dlclose(). `stack` may be NULL. */
void host_stack_begin_close(struct host_stack *stack, struct host_stack_context *context);
void host_stack_end_close(struct host_stack *stack, struct host_stack_context *context);
