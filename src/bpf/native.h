/* The native walk over the collector's tables, and the copy of the stack that is sent when they fall short. */
#pragma once

#include "bpf/output.h"
#include "unwind/step.h"

/* Below the stack pointer, where a leaf may keep saved registers. */
#define RED_ZONE_BYTES 128

UNWIND_INLINE const struct process_mapping *find_mapping(const struct process_entry *process, uint64_t address)
{
	uint64_t first = 0, count = process->mapping_count;
#pragma unroll
	for (int i = 0; i < PROCESS_MAPPING_BITS; i++) {
		uint64_t half = count / 2;
		first +=
			half & mask_if_at_most(process->mappings[(first + half) % PROCESS_MAX_MAPPINGS].start, address);
		count -= half;
	}
	const struct process_mapping *mapping = &process->mappings[first % PROCESS_MAX_MAPPINGS];
	if (address - mapping->start >= mapping->size)
		mapping = NULL;
	OPAQUE(mapping);
	return mapping;
}

UNWIND_INLINE bool unwind_is_code(struct unwind_memory *memory, uint64_t address)
{
	return find_mapping(memory->process, address);
}

/* TABLE_RULES, which is no rule, if the chunk is not loaded. */
UNWIND_INLINE uint64_t search_tables(uint64_t position)
{
	const volatile uint64_t *slot = element(&directory, position >> CHUNK_BITS);
	if (!slot)
		return TABLE_RULES;
	/* A struct directory_slot, in one load: Arm may reorder two. */
	uint64_t both = *slot;
	uint32_t count = both >> 32, first = (uint32_t)both;
	const struct table_row *block = element(&rows, first / BLOCK_ROWS);
	return count && block ? table_find_rule(block, first, count, position % CHUNK_BYTES) : TABLE_RULES;
}

/*
 * The workload empties the caches between samples, so a search waits for memory five or six times. Callers come back
 * again and again, and their rules are remembered in words that hold position, age and rule, which no CPU can tear.
 */
UNWIND_INLINE uint64_t rule_at(uint64_t position, uint16_t tables_age)
{
	uint64_t tag = (position << 16 | tables_age) * TABLE_RULES;
	volatile uint64_t *recent = element(&recent_rules, (position * 0x9e3779b97f4a7c15 >> 32) * RECENT_RULES >> 32);
	if (!recent)
		return TABLE_RULES;
	uint64_t rule = *recent ^ tag;
	if (rule < TABLE_RULES)
		return rule;
	rule = search_tables(position);
	if (rule < TABLE_RULES)
		*recent = tag | rule;
	return rule;
}
_Static_assert((uint64_t)DIRECTORY_SLOTS *CHUNK_BYTES *TABLE_RULES <= 1ull << 48, "a recent rule must fit its word");

/* NULL if the collector has yet to load what this address needs. */
UNWIND_INLINE const struct unwind_rule *find_rule(const struct process_entry *process, uint64_t address)
{
	const struct process_mapping *mapping = find_mapping(process, address);
	if (!mapping)
		return NULL;
	uint64_t page = mapping->table_page;
	return element(&rules,
		       page ? rule_at((page << TABLE_PAGE_BITS) + (address - mapping->start), process->tables_age) : 0);
}

UNWIND_INLINE void mark_resume_point(struct scratch *scratch)
{
	if (scratch->has_guessed)
		return;
	scratch->sample.resume = scratch->state;
	scratch->sample.resume_walk = scratch->runtime_walk;
	scratch->sample.resume_frame = scratch->sample.native_count - 1;
}

UNWIND_INLINE void push_native_frame(struct scratch *scratch)
{
	push_words(scratch, unwind_address(&scratch->state), scratch->state.registers[REGISTER_SP]);
	scratch->sample.native_count++;
}

UNWIND_INLINE bool follow_rule(struct scratch *scratch, const struct process_entry *process,
			       const struct unwind_rule *rule)
{
	struct unwind_memory memory = { process, scratch, true };
	if (rule->kind == RULE_NONE) {
		mark_resume_point(scratch);
		scratch->has_guessed = true;
	}
	FORGET_MEMORY();
	enum step_result result = unwind_step(&memory, rule, &scratch->state);
	if (result == STEP_AT_ROOT)
		scratch->sample.native_end = WALK_WHOLE;
	FORGET_MEMORY();
	return result == STEP_MOVED;
}

/* Adds the present frame and steps to its caller. False when the walk has ended. */
UNWIND_INLINE bool native_step(struct scratch *scratch, const struct process_entry *process)
{
	push_native_frame(scratch);
	const struct unwind_rule *rule = find_rule(process, unwind_address(&scratch->state));
	return rule && follow_rule(scratch, process, rule);
}

UNWIND_INLINE void copy_page(void *context, struct scratch *scratch, uint64_t number)
{
	struct stack_page_record *page = begin_page();
	if (!page)
		return;
	page->kind = RECORD_STACK_PAGE;
	page->cpu = scratch->sample.cpu;
	page->address = number * STACK_PAGE_BYTES;
	/* A page that was never touched cannot be read, and holds nothing that we need. */
	if (end_page(context, page, read_user(page->bytes, sizeof(page->bytes), page->address)))
		scratch->sample.copied_pages++;
}

/* A stack that does not fit is sent as its two ends, which is all that a huge frame or a signal stack needs. */
UNWIND_INLINE void copy_stack(void *context, struct scratch *scratch, const struct sampler_control *settings)
{
	int64_t reserve = scratch->has_guessed ? settings->copy_reserve_pages : 0;
	struct sampler_tally *counts = element(&tally, 0);
	if (!counts || counts->copied_pages + reserve >= settings->copy_limit_pages ||
	    unread_bytes(settings) > settings->ring_bytes / 2)
		return;
	uint64_t sp = scratch->sample.resume.registers[REGISTER_SP];
	/* The main thread's stack ends where the kernel started it, and another's at its thread pointer. */
	uint64_t top =
		scratch->sample.who.pid == scratch->sample.who.tid ? scratch->start_stack : scratch->thread_pointer;
	top = scratch->runtime_walk.stack_top ?: top;
	uint64_t page = (sp - RED_ZONE_BYTES) / STACK_PAGE_BYTES, last = top / STACK_PAGE_BYTES;
	for (int i = 0; i < STACK_COPY_MAX_PAGES; i++, page++) {
		if (i == STACK_COPY_MAX_PAGES / 2 && last - page >= STACK_COPY_MAX_PAGES / 2)
			page = last - (STACK_COPY_MAX_PAGES / 2 - 1);
		copy_page(context, scratch, page);
		if (page == last)
			break;
	}
	__sync_fetch_and_add(&counts->copied_pages, scratch->sample.copied_pages);
}
