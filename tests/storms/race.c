/* A planted race, in the library's own code: every thread that writes a record spends from one budget. */
#include "inject/budget.h"
#include "inject/ring_writer.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
__typeof__(ring_write) __real_ring_write, __wrap_ring_write;

bool __wrap_ring_write(struct ring_writer *writer, enum ring_type type, const void *bytes, size_t size)
{
	static struct budget shared;
	budget_spend(&shared, BUDGET_COMMON, 1);
	return __real_ring_write(writer, type, bytes, size);
}
// NOLINTEND(bugprone-reserved-identifier)
