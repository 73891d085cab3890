#include "inject/native_stack.h"

#include <pthread.h>

#include "inject/guarded_read.h"
#include "inject/hash.h"
#include "unwind/step.h"

struct unwind_memory {
	struct code_range readable;
	/* On a coroutine's or a signal handler's stack, whose bounds nobody knows, pages are tried one by one. */
	bool may_explore;
	/* A guess may lead to another thread's page, which could be unmapped between the try and the read. */
	bool has_guessed;
};

static bool explore(struct unwind_memory *memory, uint64_t address, uint32_t size)
{
	uint8_t byte;
	uint64_t last = address + size - 1;
	if (last < address || guarded_read(address, &byte, 1) != 1 || guarded_read(last, &byte, 1) != 1)
		return false;
	memory->readable.start = address & -(uint64_t)GUARDED_PAGE_BYTES;
	memory->readable.end = (last | (GUARDED_PAGE_BYTES - 1)) + 1;
	return true;
}

UNWIND_INLINE bool unwind_read(struct unwind_memory *memory, uint64_t address, void *out, uint32_t size)
{
	bool is_inside = address >= memory->readable.start && address <= memory->readable.end - size;
	if (__builtin_expect(!is_inside, false)) {
		if (memory->may_explore && memory->has_guessed)
			return guarded_read(address, out, size) == size;
		if (!memory->may_explore || !explore(memory, address, size))
			return false;
	}
	memcpy(out, (const void *)address, size); // NOLINT(clang-analyzer-core.NonNullParamChecker): 0 is never inside
	return true;
}

/* Asked only about code without rules that a signal interrupted, where a frame pointer is the safer guess. */
UNWIND_INLINE bool unwind_is_code(struct unwind_memory *memory, uint64_t address)
{
	(void)memory;
	(void)address;
	return false;
}

void native_stack_init(struct native_stack *stack)
{
	pthread_attr_t attributes;
	void *lowest;
	size_t size;
	if (pthread_getattr_np(pthread_self(), &attributes))
		return;
	if (!pthread_attr_getstack(&attributes, &lowest, &size))
		stack->bounds = (struct code_range){ (uintptr_t)lowest, (uintptr_t)lowest + size };
	pthread_attr_destroy(&attributes);
}

static const void *view_object(void *object, uint64_t address, size_t size)
{
	return object_view(object, address, size);
}

static bool is_entry_point(const struct dl_phdr_info *object, const struct eh_frame *frame, uint64_t address)
{
	const Elf64_Ehdr *header = object_view(object, object_extent(object).start, sizeof(*header));
	return header && !memcmp(header->e_ident, ELFMAG, SELFMAG) && header->e_entry &&
	       range_holds(eh_frame_entry_point(frame, object->dlpi_addr + header->e_entry), address);
}

static void find_rule(void *context, const struct dl_phdr_info *object)
{
	struct cached_rule *wanted = context;
	struct eh_frame frame = { .view = view_object, .context = (void *)object };
	for (const Elf64_Phdr *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
	     segment++) {
		if (segment->p_type != PT_GNU_EH_FRAME || !eh_frame_open(&frame, object->dlpi_addr + segment->p_vaddr))
			continue;
		wanted->rule = eh_frame_rule_at(&frame, wanted->address);
		if (wanted->rule.kind == RULE_NONE && is_entry_point(object, &frame, wanted->address))
			wanted->rule.kind = RULE_ROOT;
	}
}

static void clear_cache(struct native_stack *stack)
{
	if (stack->cached_count)
		memset(stack->slots, 0, sizeof(stack->slots));
	stack->cached_count = 0;
}

/* The slot that leads to the address, or the free one where it belongs. */
static inline uint16_t *slot_for(struct native_stack *stack, uint64_t address)
{
	uint64_t slot = address * 0x9e3779b97f4a7c15 >> (64 - RULE_CACHE_BITS);
	while (stack->slots[slot] && __builtin_expect(stack->cache[stack->slots[slot] - 1].address != address, false))
		slot = (slot + 1) % RULE_CACHE_SLOTS;
	return &stack->slots[slot];
}

static __attribute__((noinline)) const struct unwind_rule *learn_rule(struct native_stack *stack, struct loader *loader,
								      uint64_t address)
{
	struct cached_rule found = { .address = address };
	if (loader_visit(loader, address, find_rule, &found) == LOADER_BUSY)
		return NULL;
	if (stack->cached_count == RULE_CACHE_RULES)
		clear_cache(stack);
	struct cached_rule *cached = &stack->cache[stack->cached_count];
	*cached = found;
	*slot_for(stack, address) = ++stack->cached_count;
	return &cached->rule;
}

static inline const struct unwind_rule *rule_for(struct native_stack *stack, struct loader *loader, uint64_t address)
{
	uint16_t number = *slot_for(stack, address);
	return __builtin_expect(number != 0, true) ? &stack->cache[number - 1].rule
						   : learn_rule(stack, loader, address);
}

static inline __attribute__((always_inline)) uint64_t walk(struct native_stack *stack, struct loader *loader,
							   struct unwind_state *state)
{
	uint64_t sp = state->registers[REGISTER_SP], hash = stack->unloads;
	struct unwind_memory memory = { .readable = { sp, stack->bounds.end } };
	if (!range_holds(stack->bounds, sp))
		memory = (struct unwind_memory){ .readable = { sp, sp }, .may_explore = true };

	uint32_t count = 0;
	enum step_result step = STEP_MOVED;
	while (step == STEP_MOVED && count < RING_MAX_NATIVE_FRAMES) {
		uint64_t address = unwind_address(state);
		const struct unwind_rule *rule = rule_for(stack, loader, address);
		stack->frames[count++] = (struct native_frame){ address, state->registers[REGISTER_SP] };
		hash = hash_word(hash, address);
		if (__builtin_expect(rule && rule->kind == RULE_NONE, false))
			memory.has_guessed = true;
		step = rule ? unwind_step(&memory, rule, state) : STEP_FAILED;
	}
	stack->count = count;
	stack->end = step == STEP_AT_ROOT ? WALK_WHOLE : step == STEP_MOVED ? WALK_TOO_DEEP : WALK_BROKEN;
	return hash_word(hash, stack->end);
}

void native_stack_note_unloads(struct native_stack *stack, uint64_t unloads)
{
	if (unloads != stack->unloads)
		clear_cache(stack);
	stack->unloads = unloads;
}

const struct unwind_rule *native_stack_rule(struct native_stack *stack, struct loader *loader, uint64_t address)
{
	return rule_for(stack, loader, address);
}

__attribute__((noinline)) uint64_t native_stack_take(struct native_stack *stack, struct loader *loader)
{
	uint64_t unloads = stack->unloads;
	loader_count_unloads(loader, &unloads);
	native_stack_note_unloads(stack, unloads);
	struct unwind_state state;
	native_stack_capture(&state);
	return walk(stack, loader, &state);
}
