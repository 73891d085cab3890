#include "inject/host_stack.h"

#include <sys/prctl.h>

#include "inject/futex.h"
#include "inject/hash.h"
#include "unwind/search.h"

#define CLOSE_WAIT_NS 200000000
#define CLOSE_CHECK_NS 20000

struct unwind_memory {
	struct host_stack *stack;
	uint64_t first_sp;
	bool has_guessed;
};

static void note_guess(struct unwind_memory *memory)
{
	if (!memory->has_guessed)
		guessed_reader_begin(&memory->stack->guessed, &memory->stack->probe, memory->first_sp);
	memory->has_guessed = true;
}

/* Rules lead only to this thread's frames, and code is kept mapped by the wait in dlclose(). */
static bool will_stay_mapped(struct unwind_memory *memory, uint64_t address, uint32_t size)
{
	struct host_stack *stack = memory->stack;
	uint64_t last = address + size - 1;
	return !memory->has_guessed ||
	       (range_holds(stack->guessed.stack, address) && range_holds(stack->guessed.stack, last)) ||
	       (object_table_has_code(&stack->objects, address) && object_table_has_code(&stack->objects, last));
}

UNWIND_INLINE bool unwind_read(struct unwind_memory *memory, uint64_t address, void *out, uint32_t size)
{
	if (!will_stay_mapped(memory, address, size))
		return guessed_read(&memory->stack->guessed, address, out, size);
	if (!page_probe_range(&memory->stack->probe, address, size))
		return false;
	memcpy(out, (const void *)address, size); // NOLINT(clang-analyzer-core.NonNullParamChecker): 0 fails the probe
	return true;
}

/* Asked only by a guess or a search. */
UNWIND_INLINE bool unwind_is_code(struct unwind_memory *memory, uint64_t address)
{
	note_guess(memory);
	return object_table_has_code(&memory->stack->objects, address);
}

static bool read_code(void *memory, uint64_t address, void *out, size_t size)
{
	return unwind_read(memory, address, out, size);
}

/* Generated code is in no list, so it is known by being run, or by the call before a return address. */
UNWIND_INLINE bool unwind_find_rule(struct unwind_memory *memory, const struct unwind_state *state,
				    struct unwind_rule *rule)
{
	struct host_stack *stack = memory->stack;
	uint64_t address = unwind_address(state), target;
	if (object_table_has_code(&stack->objects, address)) {
		const struct unwind_rule *found = native_stack_rule(&stack->calls.native, &stack->loader, address);
		*rule = found ? *found : (struct unwind_rule){ 0 };
		/* On Arm a signal frame is among those with no rule. */
		stack->was_orderly &= rule->kind != RULE_SIGNAL && !(MACHINE_IS_ARM64 && rule->kind == RULE_NONE);
		if (rule->kind == RULE_NONE)
			note_guess(memory);
		return true;
	}
	note_guess(memory);
	*rule = (struct unwind_rule){ 0 };
	return state->is_interrupted || call_site_before(read_code, memory, state->pc, &target) != CALL_NONE;
}

UNWIND_INLINE enum call_kind unwind_call_before(struct unwind_memory *memory, uint64_t pc, bool *reaches_undescribed)
{
	struct unwind_state target = { .is_interrupted = 1 };
	struct unwind_rule rule;
	enum call_kind kind =
		unwind_is_code(memory, pc - 1) ? call_site_before(read_code, memory, pc, &target.pc) : CALL_NONE;
	*reaches_undescribed =
		kind == CALL_ANYWHERE ||
		(kind == CALL_DIRECT && unwind_find_rule(memory, &target, &rule) && rule.kind == RULE_NONE);
	return kind;
}

/* Fills `calls.native`, and returns its hash. */
static uint64_t walk(struct host_stack *stack, const struct host_stack_context *context,
		     const struct unwind_state *state)
{
	struct native_stack *native = &stack->calls.native;
	struct unwind_memory memory = { stack, state->registers[REGISTER_SP] };
	struct native_walk walked = { native->frames, RING_MAX_NATIVE_FRAMES };
	stack->was_orderly = !state->is_interrupted;
	search_walk(&memory, *state, &walked);
	stack->was_orderly &= walked.end == WALK_WHOLE && !walked.was_searched;

	uint64_t hash = hash_word(native->unloads, walked.end);
	native->count = 0;
	for (size_t i = 0; i < walked.count; i++) {
		struct native_frame frame = native->frames[i];
		if (range_holds(context->shim_code, frame.address) ||
		    (!native->count && !state->is_interrupted && range_holds(context->own_code, frame.address)))
			continue;
		/* Addresses in generated code mean nothing later, and would make every such stack a new one. */
		frame.address = object_table_has_code(&stack->objects, frame.address) ? frame.address : 0;
		native->frames[native->count++] = frame;
		hash = hash_word(hash, frame.address);
	}
	native->end = walked.end;
	native->was_searched = walked.was_searched;
	return hash;
}

static uint64_t take(struct host_stack *stack, struct host_stack_context *context, const struct unwind_state *state)
{
	/* The thread's own dlclose() may have got further since its last stack. */
	uint64_t unloads = stack->closes ? ++context->unloads : context->unloads;
	page_probe_forget(&stack->probe);
	stack->objects.probe = stack->python.probe = &stack->probe;
	stack->python.reader = &stack->guessed;
	stack->calls.python.guard = &stack->python;
	stack->objects.program = &context->program;
	stack->loader.table = &stack->objects;
	stack->calls.loader = &stack->loader;
	object_table_refresh(&stack->objects, unloads);
	native_stack_note_unloads(&stack->calls.native, unloads);
	RAW_CALL(SYS_prctl, PR_GET_NAME, stack->calls.thread_name);
	uint64_t hash = walk(stack, context, state);
	if (context->calls.python.thread_state)
		guessed_reader_begin(&stack->guessed, &stack->probe, state->registers[REGISTER_SP]);
	return call_stack_complete(&stack->calls, &context->calls, hash, false);
}

uint64_t host_stack_take(struct host_stack *stack, struct host_stack_context *context, const struct unwind_state *state)
{
	stack->was_orderly = false;
	context->walkers++;
	bool may_walk = context->closers <= stack->closes && !ring_is_full(context->calls.writer);
	uint64_t key = may_walk ? take(stack, context, state) : 0;
	context->walkers--;
	return key;
}

void host_stack_begin_close(struct host_stack *stack, struct host_stack_context *context)
{
	context->closers++;
	int64_t deadline_ns = futex_now_ns() + CLOSE_WAIT_NS;
	while (context->walkers && futex_now_ns() < deadline_ns)
		futex_pause(CLOSE_CHECK_NS);
	if (stack)
		stack->closes++;
}

void host_stack_end_close(struct host_stack *stack, struct host_stack_context *context)
{
	context->unloads++;
	if (stack)
		stack->closes--;
	context->closers--;
}
