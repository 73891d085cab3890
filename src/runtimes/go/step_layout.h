/* What Go's step is told: of a process, and of the few functions of the runtime whose frames are not plain. */
#pragma once

#include "runtimes/step_types.h"

/* A rule in Go's code has its role in `operand`, above the number of a register. */
#define GO_ROLE_SHIFT 8

enum go_role {
	GO_PLAIN,
	GO_ROOT,
	GO_INJECTED,	  /* called by a signal handler, so its return address is the interrupted instruction */
	GO_FRAME_POINTER, /* moves the stack pointer, to call the vDSO or libc */
	GO_SYSTEM_STACK,
	GO_MORE_STACK,
	GO_CALL_C,
	GO_CALL_BACK,
};

/* The same from 1.18 on. */
enum {
	GO_G_STACK_LOW = 0,
	GO_G_STACK_HIGH = 8,
	GO_G_MACHINE = 48,
	GO_G_SAVED_SP = 56,
	GO_G_SAVED_PC = 64,
	GO_MACHINE_G0 = 0,
};

struct go_layout {
	uint64_t text_start, text_size;
	uint64_t machine_current; /* `m.curg` */
	uint64_t has_c;		  /* which may call back, so that a goroutine's stack leads on to the thread's */
	/* On x86-64. */
	uint64_t signal_return;
	uint64_t g_in_thread;  /* from the thread pointer */
	uint64_t call_c_depth; /* in asmcgocall's frame, with the goroutine after it */
	/* On arm64. */
	uint64_t g_saved_link;
};
_Static_assert(sizeof(struct go_layout) <= sizeof(struct runtime_layout), "it must fit");

#define GO_WORD_IS_SIGNAL_RETURN 0 /* of a frame */

/* The walk's words: the thread's goroutine as it was at the sample, since the collector would read it too late. */
struct go_thread {
	uint64_t is_read;
	uint64_t low, high; /* of its stack; 0 if there is no goroutine */
	uint64_t saved_sp, saved_pc, saved_link;
	uint64_t callback_sp; /* where the next callback's frame is on the system stack */
} __attribute__((may_alias));
_Static_assert(sizeof(struct go_thread) <= sizeof(((struct runtime_walk *)0)->words), "it must fit");

/* What asmcgocall keeps while C runs. The goroutine's stack may move during a callback, so it keeps a depth in it. */
struct go_call_to_c {
	uint64_t g;
	uint64_t depth; /* with no goroutine, an address */
};
