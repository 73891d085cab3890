/* A child process that is to read an untrusted file: how it starts, and what it first gives up for good. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define CONFINEMENT_MAX_FILES 8

/* Runs this executable again, with each of `fds` that is not -1 under its index. They stay the caller's. */
struct error *confinement_spawn(const char *const *arguments, const int *fds, int count, pid_t *pid);

struct confined_run {
	const char *const *arguments;
	const int *fds; /* as above, but standard error is for the message */
	int count;
	int64_t limit_ns;
	const atomic_bool *is_cancelled; /* may be NULL */
};

struct confined_end {
	bool is_in_time;
	int status;	    /* of waitpid() */
	char message[1024]; /* the start of what it wrote to standard error */
};

/* Spawns one and waits for it. It is killed at the limit, or when cancelled. */
struct error *confinement_run(const struct confined_run *run, struct confined_end *end);

/* Also closes standard input and all from `files_end` on, blocks all signals but SIGPROF, and dies with its parent. */
void confine_resources(const char *name, int files_end, uint64_t memory_bytes, uint64_t file_bytes);
/* No new file, socket or process, and no signal to another. Closes standard output. */
void confine_to_open_files(void);
/* For one that is to run another program, which the above would forbid: that program gets no privilege. */
struct error *confine_to_nobody(void);
