/*
 * Names addresses in the running kernel. From Linux 5.13 the kernel is asked for each, which spares us its list of
 * 100,000 symbols and knows modules that were loaded since. A zeroed one is ready.
 */
#pragma once

#include "base/map.h"
#include "symbols/kernel_symbols.h"

struct kernel_names {
	bool was_opened;
	struct bpf_object *object; /* NULL if the kernel cannot be asked */
	int program_fd, answer_fd; /* the object's */
	struct map answers;	   /* by address; owns them */
	int64_t forgotten_ns;
	struct kernel_symbols list;
};

void kernel_names_release(struct kernel_names *names);
/* Does now what the first name would have to wait for. */
void kernel_names_open(struct kernel_names *names);
/* NULL if no function is known there. Valid until the next call. */
const char *kernel_names_find(struct kernel_names *names, uint64_t address);
