#include "runtimes/target.h"

#include "base/memory.h"
#include "unit.h"

#define MINUTE_NS (60 * SECOND_NS)

static void ten_times_the_names_leave_16_mib_with_those_in_use(void **state)
{
	CLEANUP(target_cache_release) struct target_cache cache = { 0 };
	struct target target = { .cache = &cache };
	const size_t item_bytes = 65536, count = 2560;
	for (size_t key = 0; key < count; key++) {
		assert_non_null(target_keep(&target, key, item_bytes));
		assert_non_null(target_find(&target, 0));
		target_cache_trim(&cache, 0);
	}
	size_t kept = 0;
	for (size_t key = 0; key < count; key++)
		kept += target_find(&target, key) != NULL;
	assert_in_range(kept * item_bytes, 8 << 20, 16 << 20);
}

static void a_name_goes_when_it_has_been_unused_for_4_to_8_minutes(void **state)
{
	CLEANUP(target_cache_release) struct target_cache cache = { 0 };
	struct target target = { .cache = &cache };
	target_keep(&target, 1, 1);
	target_keep(&target, 2, 1);
	target_cache_trim(&cache, 4 * MINUTE_NS);
	target_cache_trim(&cache, 8 * MINUTE_NS - 1);
	assert_non_null(target_find(&target, 1));
	target_cache_trim(&cache, 8 * MINUTE_NS);
	assert_non_null(target_find(&target, 1));
	assert_null(target_find(&target, 2));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ten_times_the_names_leave_16_mib_with_those_in_use),
		cmocka_unit_test(a_name_goes_when_it_has_been_unused_for_4_to_8_minutes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
