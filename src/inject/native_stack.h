/* Walks the calling thread's native stack, through a cache from return address to rule. One for each thread. */
#pragma once

#include "inject/loader.h"
#include "inject/ring.h"

#define RULE_CACHE_BITS 14
#define RULE_CACHE_SLOTS (1u << RULE_CACHE_BITS)
#define RULE_CACHE_RULES (RULE_CACHE_SLOTS / 4 * 3)

struct cached_rule {
	uint64_t address;
	struct unwind_rule rule;
};

struct native_stack {
	struct code_range bounds; /* of the thread's stack */
	uint64_t unloads;	  /* the loader's count that the cache holds for */
	uint32_t cached_count;
	uint32_t count;
	enum walk_end end;
	bool was_searched;
	struct native_frame frames[RING_MAX_NATIVE_FRAMES];
	/* A walk mostly waits for memory, so rules lie close together, and those of a stack often side by side. */
	uint16_t slots[RULE_CACHE_SLOTS]; /* by hash: 0, or a place in `cache` plus 1 */
	struct cached_rule cache[RULE_CACHE_RULES];
};

/* Takes a zeroed one, on the thread that it is for. */
void native_stack_init(struct native_stack *stack);
/* Empties the cache if the loader's count of unloads has changed. */
void native_stack_note_unloads(struct native_stack *stack, uint64_t unloads);
/* Valid until the next call. NULL while the loader is busy. */
const struct unwind_rule *native_stack_rule(struct native_stack *stack, struct loader *loader, uint64_t address);

/* The state of the function that this is in, which has to outlive the walk. */
static inline __attribute__((always_inline)) void native_stack_capture(struct unwind_state *state)
{
	*state = (struct unwind_state){ 0 };
#if MACHINE_IS_ARM64
	/* Spoiling the link register makes the function save it before this point. */
	__asm__ volatile("adr x30, . + 4\n"
			 "str x30, %0\n"
			 "mov x30, sp\n"
			 "str x30, %1\n"
			 "str x29, %2\n"
			 "str x19, %3"
			 : "=m"(state->pc), "=m"(state->registers[REGISTER_SP]), "=m"(state->registers[REGISTER_FP]),
			   "=m"(state->registers[REGISTER_BX])
			 :
			 : "x30");
#else
	__asm__ volatile("lea 0(%%rip), %%rax\n"
			 "mov %%rax, %0\n"
			 "mov %%rsp, %1\n"
			 "mov %%rbp, %2\n"
			 "mov %%rbx, %3"
			 : "=m"(state->pc), "=m"(state->registers[REGISTER_SP]), "=m"(state->registers[REGISTER_FP]),
			   "=m"(state->registers[REGISTER_BX])
			 :
			 : "rax");
#endif
}

/* Fills `frames`, from the caller to the root. Returns a hash of them, which changes when anything is unloaded. */
uint64_t native_stack_take(struct native_stack *stack, struct loader *loader);
