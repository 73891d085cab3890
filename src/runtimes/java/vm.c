#include "runtimes/java/vm.h"

#include "base/clock.h"
#include "runtimes/java/step_lookups.h"

/* A unit is one method or scope, which takes some 10 us to read, or this many bytes. */
#define UNIT_BYTES 256
#define MAX_UNITS 65536
#define UNIT_EVERY_NS (200 * 1000)

bool java_copy(struct java_vm *vm, uint64_t address, void *out, size_t size)
{
	return target_peek(vm->target, address, out, size);
}

uint64_t java_field(struct java_vm *vm, uint64_t address, uint32_t size)
{
	uint64_t value = 0;
	return java_copy(vm, address, &value, size) ? value : 0;
}

/* For the reads that are shared with the step. */
struct unwind_memory {
	struct java_vm *vm;
};

UNWIND_INLINE uint64_t java_read(struct unwind_memory *memory, uint64_t address, uint32_t size)
{
	return java_field(memory->vm, address, size);
}

uint32_t java_identity_of(struct java_vm *vm, uint64_t const_method)
{
	return java_method_identity(&(struct unwind_memory){ vm }, &vm->layout, const_method);
}

bool java_is_still_compiled(struct java_vm *vm, const struct java_frame *frame)
{
	uint32_t id;
	return java_find_blob(&(struct unwind_memory){ vm }, &vm->layout, frame->owner) == frame->owner &&
	       target_read(vm->target, frame->owner + vm->fields.nmethod_compile_id, &id, sizeof(id)) &&
	       id == frame->identity;
}

bool java_may_read(struct java_vm *vm, size_t size)
{
	int64_t earned = (clock_monotonic_ns() - vm->allowance_ns) / UNIT_EVERY_NS, cost = 1 + size / UNIT_BYTES;
	vm->allowance_ns += earned * UNIT_EVERY_NS;
	vm->allowance = MIN(vm->allowance + earned, MAX_UNITS);
	if (vm->allowance < cost)
		return false;
	vm->allowance -= cost;
	return true;
}

/* Little-endian in base 64, ending with a byte under 192. From Java 20 on each byte is one more, so that none is 0. */
uint32_t java_number(const struct java_vm *vm, struct cursor *in)
{
	uint32_t value = 0;
	for (int shift = 0; shift <= 24; shift += 6) {
		uint32_t byte = cursor_u8(in);
		value += (byte - (vm->version >= 20)) << shift;
		if (byte < 192)
			break;
	}
	return value;
}
