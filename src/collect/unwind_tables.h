/*
 * Fills the tables of bpf/tables.h, one chunk at a time as stacks need them: a process runs a small part of its
 * libraries, so libtorch costs a few hundred kilobytes and no wait. When any table is full, all are emptied.
 */
#pragma once

#include "collect/address_space.h"
#include "collect/sampler.h"
#include "unwind/call_site.h"

/* What is known of an address that a stack copy went through. Those of callers come back again and again. */
struct recent_address {
	uint64_t address;
	uint32_t serial; /* of its module */
	bool has_rule, has_call, reaches_undescribed;
	uint8_t call; /* enum call_kind */
	struct unwind_rule rule;
};

/* Set `memory`, which stays the sampler's, and zero the rest. */
struct unwind_tables {
	struct table_memory memory;
	struct map first_slots; /* by a module's serial number */
	struct map rule_ids;	/* by hash */
	uint32_t used_slots, used_rows, used_rules;
	uint64_t age; /* how often they have been emptied */
	/* Something did not fit. Rules are still found, the slow way, until unwind_tables_empty(). */
	bool is_full;
	struct recent_address recent[2048];
};

void unwind_tables_release(struct unwind_tables *tables);
/* BPF must have no process entry left that points into the tables. */
void unwind_tables_empty(struct unwind_tables *tables);

/* The rule at an ELF address. Loads its chunk for BPF on the way. */
struct unwind_rule unwind_tables_rule(struct unwind_tables *tables, struct module *module, uint64_t address);
/* How a return address was called from, and whether that call may have gone to code with no rules. */
enum call_kind unwind_tables_call_before(struct unwind_tables *tables, struct module *module, uint64_t address,
					 bool *reaches_undescribed);
/* Describes to BPF a mapping whose module is open. False if there is no room for it. */
bool unwind_tables_place(struct unwind_tables *tables, const struct mapping *mapping, struct process_mapping *placed);
