/*
 * Turns one object's .eh_frame into rules, a function at a time. The bytes are untrusted.
 * It allocates nothing and calls no library. Addresses are whatever `view` takes: a file's own, or a process's.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "unwind/rule.h"

/* A function's description may be this long. */
#define EH_FRAME_MAX_ENTRY_BYTES (1u << 20)

/* A row of the search table in .eh_frame_hdr: offsets from `base`. */
struct eh_frame_row {
	int32_t function;
	int32_t entry;
};

struct eh_frame {
	/* The `size` bytes at `address`, valid until the next call, or NULL. */
	const void *(*view)(void *context, uint64_t address, size_t size);
	void *context;
	/* The search table, sorted by function: set by eh_frame_open(), or by whoever made one for a file that has
	 * none. */
	uint64_t base;
	uint64_t table;
	uint32_t count;
};

/* Addresses from `start` up to, but not including, `end`. */
struct code_range {
	uint64_t start;
	uint64_t end;
};

/* Finds the search table. `header` is the address of PT_GNU_EH_FRAME. */
bool eh_frame_open(struct eh_frame *frame, uint64_t header);
/* The position in the table of the last function that starts at or before `address`; 0 if there is none. */
uint32_t eh_frame_search(const struct eh_frame *frame, uint64_t address);
/* What the table alone says at a position: where the function starts, and the address of its entry. */
bool eh_frame_listed(const struct eh_frame *frame, uint32_t position, uint64_t *start, uint64_t *entry);
/* The function at a position, and the address of its entry. */
bool eh_frame_function(const struct eh_frame *frame, uint32_t position, struct code_range *range, uint64_t *entry);

/* Return false to stop. Must not call `view`. */
typedef bool eh_frame_visitor(void *context, struct code_range range, const struct unwind_rule *rule);
/*
 * Visits an entry's rules in address order. What no rule can express is RULE_NONE; damage ends the visit early.
 * Returns the size of the entry's instructions, by which a caller can bound its work.
 */
size_t eh_frame_visit(const struct eh_frame *frame, uint64_t entry, eh_frame_visitor *visit, void *context);

/* The rule for one address: RULE_NONE if nothing describes it. */
struct unwind_rule eh_frame_rule_at(const struct eh_frame *frame, uint64_t address);
/* The undescribed code at a file's entry point, which is a root: the dynamic loader's `_start`. Empty if described. */
struct code_range eh_frame_entry_point(const struct eh_frame *frame, uint64_t entry_point);

/* Reads .eh_frame in order, to make a table: returns the next entry's address, or 0. `range` is empty for a CIE. */
uint64_t eh_frame_scan(const struct eh_frame *frame, uint64_t entry, struct code_range *range);
