/*
 * One thread's copy of the loader's list, made without the loader's lock: a signal may have stopped its holder, or
 * whoever its holder waits for. The user keeps dlclose() from running meanwhile. glibc also unloads things by itself,
 * so an entry is checked before its memory is read.
 */
#pragma once

#include "inject/loader.h"
#include "inject/page_probe.h"

/* Code in any more counts as generated. */
#define OBJECT_TABLE_MAX 2048

struct table_object {
	struct code_range code; /* from the first executable segment to the last */
	const struct link_map *link;
	const Elf64_Dyn *dynamic;
	uint64_t bias;
	const Elf64_Phdr *segments;
	uint16_t segment_count;
};

/* The start of the loader's list. Its headers need not lie at its bias. */
struct table_program {
	const struct link_map *link;
	struct dl_phdr_info info;
	int (*find_object)(void *address, void *answer); /* _dl_find_object(), which glibc has from 2.35; or NULL */
};

/* Set `probe` and `program`, and zero the rest. */
struct object_table {
	struct page_probe *probe;
	const struct table_program *program;
	uint64_t unloads;
	struct table_object last; /* of the list, where new objects are added */
	uint32_t count;
	uint32_t found;				       /* the latest, to be tried first */
	struct table_object objects[OBJECT_TABLE_MAX]; /* by address */
};

/* Before each walk. `unloads` changes whenever something may have been unloaded. */
void object_table_refresh(struct object_table *table, uint64_t unloads);
/* Whether the address is in an object's executable part. It reads nothing but the table. */
bool object_table_has_code(struct object_table *table, uint64_t address);
enum loader_answer object_table_visit(struct object_table *table, uint64_t address, loader_visitor *visit,
				      void *context);
