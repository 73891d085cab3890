/* The executable mappings of one process. A zeroed one is empty. */
#pragma once

#include <sys/types.h>

#include "symbols/modules.h"

/* What is mapped. Counted, so that forked children open each file once between them. */
struct backing {
	size_t references;
	uint64_t inode;
	struct module *module; /* a reference; NULL until a stack goes through it */
	pid_t failed_for;      /* `module` is a bare name, because this process gave no way to the file */
	bool is_passed_over;   /* no runtime wants it opened early */
	char path[];	       /* or a name in brackets */
};

struct mapping {
	uint64_t start, end, offset;
	struct backing *backing;
	bool is_used; /* by some stack, so that BPF should know of it */
};

struct address_space {
	VEC(struct mapping) mappings; /* sorted, and none overlaps another */
};

void address_space_release(struct address_space *space);
void address_space_copy(struct address_space *to, const struct address_space *from);
/* Replaces what lay there, and returns whether any of that was used. `path` is as the kernel reports it. */
bool address_space_map(struct address_space *space, uint64_t start, uint64_t end, uint64_t offset, uint64_t inode,
		       const char *path);
/* Valid until the space changes; NULL if nothing is mapped there. */
struct mapping *address_space_find(const struct address_space *space, uint64_t address);

/* Where an address lies in the ELF file of a mapping whose module is open. */
static inline uint64_t mapping_elf_address(const struct mapping *mapping, uint64_t address)
{
	return module_mapping_address(mapping->backing->module, mapping->offset) + (address - mapping->start);
}
