/* Turns the -o of `profile` into a file of its own, as docs/reference/profile.md describes. */
#pragma once

#include <sys/types.h>

#include "record/recording.h"

struct output_name {
	const char *pattern;
	bool overwrites;
	const char *process_name;
	pid_t pid;
};

/* Makes the folders, and opens the recording at `*path`. Free the one and release the other even after an error. */
struct error *output_name_open(const struct output_name *name, char **path, struct recording *recording);
