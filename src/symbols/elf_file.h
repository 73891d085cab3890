/*
 * The parts of an untrusted 64-bit ELF file that profiling needs. Contents are read with pread and never mapped,
 * so a file that shrinks cannot fault us. The descriptor stays the caller's, who may close and replace it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vec.h"

#define BUILD_ID_MAX_BYTES 32
#define BUILD_ID_TEXT_BYTES (BUILD_ID_MAX_BYTES * 2 + 1)

struct elf_segment {
	uint64_t address, offset, size; /* of the part that is in the file */
	bool is_code;
};

struct elf_symbols {
	uint64_t offset, count;
	uint64_t names_offset, names_size;
};

struct elf_file {
	int fd;
	char build_id[BUILD_ID_TEXT_BYTES]; /* "" if it has none */
	uint64_t entry_point;
	bool is_program; /* rather than a library */
	VEC(struct elf_segment) segments;
	struct elf_symbols symtab, dynsym;
	/* Addresses, 0 where absent. */
	uint64_t eh_frame_header, eh_frame, python_runtime, go_build_info, relocations;
	uint64_t python_runtime_size, relocations_size;
};

/* Release it even after an error. */
struct error *elf_file_read(struct elf_file *elf, int fd);
void elf_file_release(struct elf_file *elf);

/* Leaves `build_id` as it is if these notes hold none. */
void elf_read_build_id(int fd, uint64_t notes_offset, uint64_t notes_size, char build_id[BUILD_ID_TEXT_BYTES]);

const struct elf_segment *elf_segment_at(const struct elf_file *elf, uint64_t address);
bool elf_read_at(const struct elf_file *elf, uint64_t address, void *out, size_t size);
/* The address of the code that a mapping from this file offset starts with. */
bool elf_code_address(const struct elf_file *elf, uint64_t offset, uint64_t *address);
