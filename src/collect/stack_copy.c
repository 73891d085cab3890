#include "collect/stack_copy.h"

#include <string.h>

#include "runtimes/copy_memory.h"
#include "unwind/search.h"

struct copy_walk {
	struct unwind_memory memory; /* first, since that is all that the walk hands back */
	struct runtime_walk runtime;
	struct runtime_words words[NATIVE_MAX_FRAMES];
};

static const struct stack_page_record *page_holding(const struct stack_copy *copy, uint64_t address)
{
	for (size_t i = 0; i < copy->page_count; i++)
		if (address - copy->pages[i].address < STACK_PAGE_BYTES)
			return &copy->pages[i];
	return NULL;
}

static bool read_stack(const void *copy, uint64_t address, void *out, uint32_t size)
{
	for (uint32_t done = 0, part; done < size; done += part) {
		const struct stack_page_record *page = page_holding(copy, address + done);
		if (!page)
			return false;
		size_t offset = address + done - page->address;
		part = MIN(size - done, STACK_PAGE_BYTES - offset);
		memcpy((uint8_t *)out + done, page->bytes + offset, part);
	}
	return true;
}

static bool is_code(const void *copy, uint64_t address)
{
	return address_space_find(&((const struct stack_copy *)copy)->process->space, address);
}

/* False if the address is in no mapping. */
static bool learn_rule(const struct stack_copy *copy, uint64_t address, struct unwind_rule *rule)
{
	struct mapping *mapping = address_space_find(&copy->process->space, address);
	if (!mapping)
		return false;
	struct module *module = process_module(copy->processes, copy->process, mapping);
	mapping->is_used = true;
	process_runtimes_notice(copy->processes, copy->process, mapping);
	*rule = unwind_tables_rule(copy->tables, module, mapping_elf_address(mapping, address));
	return true;
}

UNWIND_INLINE bool unwind_find_rule(struct unwind_memory *memory, const struct unwind_state *state,
				    struct unwind_rule *rule)
{
	return learn_rule(memory->copy, unwind_address(state), rule);
}

UNWIND_INLINE enum call_kind unwind_call_before(struct unwind_memory *memory, uint64_t pc, bool *reaches_undescribed)
{
	const struct stack_copy *copy = memory->copy;
	const struct mapping *mapping = address_space_find(&copy->process->space, pc - 1);
	struct module *module = mapping ? process_module(copy->processes, copy->process, mapping) : NULL;
	if (!module || !module->has_elf)
		return CALL_NONE;
	return unwind_tables_call_before(copy->tables, module, mapping_elf_address(mapping, pc), reaches_undescribed);
}

static enum step_result step_runtime(struct unwind_memory *memory, const struct unwind_rule *rule,
				     struct unwind_state *state, size_t frame)
{
	struct copy_walk *walk = (struct copy_walk *)memory;
	const struct stack_copy *copy = memory->copy;
	struct runtime_instance *stepper = process_runtimes_stepper(&copy->process->runtimes);
	walk->words[frame] = (struct runtime_words){ 0 };
	if (!stepper)
		return STEP_DECLINED;
	memory->target = &stepper->target;
	return stepper->runtime->step(
		memory, &(struct runtime_step){ &stepper->layout, rule, state, &walk->runtime, &walk->words[frame] });
}

void stack_copy_finish(const struct stack_copy *copy, const struct sample_record *record, struct native_stack *stack)
{
	const struct unwind_state *resume = &record->resume;
	size_t resume_frame = record->resume_frame;
	/* Code that was moved by mremap, for one, is announced by no event. */
	if (!address_space_find(&copy->process->space, unwind_address(resume)))
		process_read_maps(copy->processes, copy->process, true);
	process_runtimes_update(copy->processes, copy->process);

	/* BPF's guesses can read the whole stack, and so may get further than we do. They hold while they are in code.
	 */
	struct unwind_rule rule;
	size_t plausible = resume_frame;
	while (plausible < stack->count && learn_rule(copy, stack->frames[plausible].address, &rule))
		plausible++;
	stack->count = MAX(plausible, 1);
	if (!plausible)
		return;

	struct native_frame frames[NATIVE_MAX_FRAMES];
	struct native_walk ours = { frames, NATIVE_MAX_FRAMES, resume_frame, .step_runtime = step_runtime };
	struct copy_walk walk;
	walk.memory = (struct unwind_memory){ read_stack, is_code, copy };
	walk.runtime = record->resume_walk;
	memcpy(walk.words, stack->words, resume_frame * sizeof(*walk.words));
	memcpy(ours.frames, stack->frames, resume_frame * sizeof(*ours.frames));
	target_forget_blocks(&copy->processes->runtimes.cache);
	search_walk(&walk.memory, *resume, &ours);
	if (ours.end == WALK_BROKEN && (ours.was_searched || ours.count < stack->count))
		return;
	memcpy(stack->frames, ours.frames, ours.count * sizeof(*ours.frames));
	memcpy(stack->words, walk.words, ours.count * sizeof(*walk.words));
	stack->count = ours.count;
	stack->end = ours.end;
	stack->was_searched = ours.was_searched;
}
