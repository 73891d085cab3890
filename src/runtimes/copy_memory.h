/* The primitives of step.h as the collector has them. Include it beside a runtime's step.h to compile that step. */
#pragma once

#include "runtimes/step.h"
#include "runtimes/target.h"

struct unwind_memory {
	bool (*read_stack)(const void *copy, uint64_t address, void *out, uint32_t size);
	bool (*is_code)(const void *copy, uint64_t address);
	const void *copy;
	struct target *target; /* set while a runtime steps */
};

UNWIND_INLINE bool unwind_read(struct unwind_memory *memory, uint64_t address, void *out, uint32_t size)
{
	return memory->read_stack(memory->copy, address, out, size);
}

UNWIND_INLINE bool unwind_is_code(struct unwind_memory *memory, uint64_t address)
{
	return memory->is_code(memory->copy, address);
}

UNWIND_INLINE bool runtime_read(struct unwind_memory *memory, uint64_t address, void *out, uint32_t size)
{
	return target_peek(memory->target, address, out, size);
}

UNWIND_INLINE void runtime_announce(struct unwind_memory *memory __attribute__((unused)),
				    uint64_t key __attribute__((unused)))
{
}
