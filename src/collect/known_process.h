/* What a collector can tell of a process in its scope, which may have ended. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vec.h"

struct known_process {
	pid_t pid;
	bool has_library;  /* we hold a ring of its */
	bool has_open_gpu; /* a GPU ring, which it has not closed as it does at exit() */
};

typedef VEC(struct known_process) known_process_list;

struct running_program {
	pid_t pid;
	uint32_t number; /* stays the same for as long as that process runs that program */
};

typedef VEC(struct running_program) program_list;
