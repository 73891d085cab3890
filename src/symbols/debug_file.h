/*
 * What an untrusted 64-bit ELF file offers to symbolisation: a program, a library, or the debug file split from one.
 * Only headers are held in memory. The descriptor stays the caller's.
 */
#pragma once

#include <elf.h>
#include <limits.h>

#include "symbols/elf_file.h"

/* As it is sent, and with its sections expanded. */
#define DEBUG_FILE_MAX_BYTES (UINT64_C(4) << 30)
#define DEBUG_FILE_MAX_SEGMENTS 32

/* Each is better than the one before. */
enum symbol_quality {
	QUALITY_NONE,
	QUALITY_NAMES, /* a symbol table */
	QUALITY_LINES, /* DWARF */
	QUALITY_COUNT,
};

const char *symbol_quality_name(enum symbol_quality quality);
bool symbol_quality_parse(const char *name, enum symbol_quality *quality);
/* Whole bytes in lower-case hexadecimal, and no more than we keep. */
bool build_id_is_valid(const char *text);

/* All that is kept of a file. The first two are the symbol table, and the rest are DWARF. */
enum debug_section {
	SECTION_SYMTAB,
	SECTION_STRTAB,
	SECTION_INFO,
	SECTION_LINE,
	SECTION_ABBREV,
	SECTION_STR,
	SECTION_LINE_STR,
	SECTION_STR_OFFSETS,
	SECTION_ADDR,
	SECTION_RANGES,
	SECTION_RNGLISTS,
	SECTION_COUNT,
};

const char *debug_section_name(enum debug_section section);

enum section_packing {
	PACKING_NONE,
	PACKING_ZLIB,
	PACKING_ZSTD,
};

/* Where a section's bytes lie, after any header about their packing. All 0 for one that is absent. */
struct section_place {
	uint64_t offset, size, expanded_size;
	enum section_packing packing;
};

struct debug_file {
	int fd;
	uint64_t size;
	Elf64_Ehdr header;
	char build_id[BUILD_ID_TEXT_BYTES]; /* "" if it has none */
	char link[NAME_MAX + 1];	    /* the name of its debug file, or "" */
	enum symbol_quality quality;
	Elf64_Phdr segments[DEBUG_FILE_MAX_SEGMENTS]; /* those that are loaded */
	size_t segment_count;
	struct section_place sections[SECTION_COUNT];
};

/* ERROR_UNSUPPORTED for a file of another kind altogether. */
struct error *debug_file_read(struct debug_file *file, int fd);
/* Of the sections that are kept, as they lie in the file. */
uint64_t debug_file_kept_bytes(const struct debug_file *file);
static inline uint64_t debug_file_symbol_count(const struct debug_file *file)
{
	return file->sections[SECTION_SYMTAB].expanded_size / sizeof(Elf64_Sym);
}

/* Forgets its DWARF. */
void debug_file_keep_names(struct debug_file *file);
