/*
 * What the BPF programs write into their ring. The collector reads these; both are built together, so none is stored.
 * Each is a multiple of 8 bytes long, since a perf buffer keeps no finer length.
 */
#pragma once

#include "runtimes/step_types.h"
#include "unwind/frames.h"

#define PROGRAM_LICENCE "Dual MIT/GPL"
/* The kernel's longest name, and that of its module. */
#define KERNEL_NAME_BYTES 576

#define KERNEL_MAX_FRAMES 127
#define NATIVE_MAX_FRAMES 768
#define PYTHON_MAX_ITEMS 640
/* In place of NATIVE_MAX_FRAMES where a runtime steps. Its frames are larger, and a call takes fewer. */
#define RUNTIME_STEPS_PER_CALL 24
#define RUNTIME_MAX_FRAMES (29 * RUNTIME_STEPS_PER_CALL)
#define RUNTIME_WITH_PYTHON_MAX_FRAMES (15 * RUNTIME_STEPS_PER_CALL)
#define RUNTIME_FRAME_WORDS (sizeof(struct runtime_words) / sizeof(uint64_t))
#define SAMPLE_MAX_WORDS (KERNEL_MAX_FRAMES + (2 + RUNTIME_FRAME_WORDS) * RUNTIME_MAX_FRAMES)
_Static_assert(KERNEL_MAX_FRAMES + (2 + RUNTIME_FRAME_WORDS) * RUNTIME_WITH_PYTHON_MAX_FRAMES + 2 * PYTHON_MAX_ITEMS <=
			       SAMPLE_MAX_WORDS &&
		       KERNEL_MAX_FRAMES + 2 * NATIVE_MAX_FRAMES + 2 * PYTHON_MAX_ITEMS <= SAMPLE_MAX_WORDS,
	       "every kind of stack must fit");

#define STACK_PAGE_BYTES 4096
#define STACK_COPY_MAX_PAGES 32

#define PYTHON_NAME_MAX_BYTES 512
#define PYTHON_FILE_MAX_BYTES 1024
#define PYTHON_LINES_MAX_BYTES 30720

#define TASK_NAME_BYTES 16

enum record_kind {
	RECORD_SAMPLE,
	RECORD_STACK_PAGE,
	RECORD_PYTHON_CODE,
	RECORD_WAIT,
	RECORD_EXIT,
};

struct thread_identity {
	uint32_t pid, tid; /* in the collector's namespace */
	uint32_t own_tid;  /* in the thread's own */
	uint32_t is_detailed;
	char process[TASK_NAME_BYTES];
	char thread[TASK_NAME_BYTES];
};

/* How the scheduler saw a thread leave its CPU. */
enum wait_state {
	WAIT_ASLEEP,
	WAIT_UNINTERRUPTIBLE,
	WAIT_PREEMPTED,
	WAIT_THROTTLED,
};

/* A site is a place where one thread waits again and again, so that not every wait needs a walk of its own. */
struct wait_site {
	uint64_t key; /* 0 in a CPU sample */
	uint64_t state;
	int64_t system_call; /* negative outside one */
	uint64_t arguments[2];
};

/* The time of waits that were too short and too many to be sent one by one. */
struct skipped_waits {
	uint64_t waiting_ns; /* up to the wake-up, if there was one */
	uint64_t woken_ns;   /* after it */
};

/* Sent when a wait ends. Until then it is the thread's entry in the map `waits`, where the collector can see it. */
struct wait_record {
	uint32_t kind;
	uint32_t has_stack; /* of its own, sent when it began */
	struct thread_identity who;
	uint64_t site;
	uint64_t start_ns; /* 0 while the thread runs */
	uint64_t woken_ns; /* 0 until then, and if it never slept */
	uint64_t end_ns;
	uint32_t state;
	uint32_t was_woken_throttled;
	struct skipped_waits skipped; /* at this site since its last record: this one stands for them too */
	/* BPF's own notes on the thread. */
	uint64_t window_start_ns;
	uint32_t window_waits, window_new_sites;
	uint64_t python_thread;
};

/* A CPU sample, or the stack of a wait's site. Followed by the kernel's addresses, the native frames, and the Python
 * items, each from the leaf. */
struct sample_record {
	uint32_t kind;
	uint32_t cpu;
	uint64_t time_ns;
	uint64_t exec_id;
	struct thread_identity who;
	struct wait_site site;
	uint32_t kernel_count, native_count, python_count;
	uint32_t native_end, python_end; /* enum walk_end */
	/* When the native walk is WALK_BROKEN: the last state reached without guessing, which frame that is, and how
	 * many pages of the stack from there on were sent just before this record from the same CPU. */
	uint32_t resume_frame;
	struct unwind_state resume;
	struct runtime_walk resume_walk;
	uint64_t copied_pages;
	/* Which of STEPPED_RUNTIMES walked it, from 1. Unless 0, a struct runtime_words follows each native frame. */
	uint64_t stepper;
};

/* The last thread of a process that is watched or detailed is ending. */
struct exit_record {
	uint32_t kind;
	uint32_t pid;
	uint64_t time_ns;
	uint64_t status; /* as wait() gives it */
};

struct stack_page_record {
	uint32_t kind;
	uint32_t cpu;
	uint64_t address;
	uint8_t bytes[STACK_PAGE_BYTES];
};

/* Sent before the first sample that uses `key`, so that names outlive their code object and their process. */
struct python_code_record {
	uint32_t kind;
	uint32_t first_line;
	uint64_t key;
	uint32_t name_size, name_width, file_size, file_width;
	uint32_t lines_size;
	uint32_t lines_format; /* enum python_lines_format */
	uint8_t name[PYTHON_NAME_MAX_BYTES];
	uint8_t file[PYTHON_FILE_MAX_BYTES];
	uint8_t lines[PYTHON_LINES_MAX_BYTES]; /* the record ends with the last word of these */
};
