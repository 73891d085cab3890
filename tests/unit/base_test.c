#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "unit.h"
#include "unwind/cursor.h"

static void a_map_agrees_with_an_array_through_adds_and_removals(void **state)
{
	CLEANUP(map_release) struct map map = { 0 };
	uint64_t model[500] = { 0 };
	unsigned seed = 1;
	for (uint64_t turn = 1; turn < 200000; turn++) {
		uint64_t key = rand_r(&seed) % COUNT_OF(model);
		const union map_value *found = map_find(&map, key);
		assert_int_equal(found ? found->number : 0, model[key]);
		model[key] = rand_r(&seed) % 2 ? turn : 0;
		if (model[key])
			map_put(&map, key)->number = turn;
		else
			map_remove(&map, key);
		/* The second comes when it is all but empty. */
		if (turn % 5000 == 4000 || turn % 10000 == 4002) {
			map_clear(&map);
			memset(model, 0, sizeof(model));
		}
	}
	size_t visited = 0, present = 0;
	map_each(entry, &map)
		visited += entry->value.number == model[entry->key];
	for (size_t key = 0; key < COUNT_OF(model); key++)
		present += model[key] != 0;
	assert_int_equal(visited, present);
	assert_int_equal(map.count, present);
}

static void durations_read_as_people_write_them(void **state)
{
	const struct {
		const char *text;
		int64_t ms;
	} good[] = { { "250ms", 250 }, { "1.5s", 1500 }, { "1h30m", 5400000 }, { "2", 2000 }, { "7d", 604800000 } };
	int64_t ns;
	for (size_t i = 0; i < COUNT_OF(good); i++) {
		assert_true(duration_parse(good[i].text, &ns));
		assert_int_equal(ns, good[i].ms * MILLISECOND_NS);
	}
	const char *bad[] = { "", "s", "-1s", "1x", "1m30", "1e3s", "0x10", "1.2.3s", "inf", "999999d", " 1s" };
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_false(duration_parse(bad[i], &ns));
}

static void bytes_that_are_not_utf8_are_replaced(void **state)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	/* Good, cut short, overlong, a surrogate, and NUL. */
	const char text[] = "é𠮷|\xe8\xa8|\xc0\xaf|\xed\xa0\x80|\0";
	text_append_valid(&out, text, sizeof(text) - 1);
	assert_string_equal(buffer_text(&out), "é𠮷|��|��|���|�");
}

static void control_characters_are_spelled_out(void **state)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	text_append_printable(&out, "é\n\x1b[2J\xc2\x9b");
	assert_string_equal(buffer_text(&out), "é\\x0a\\x1b[2J\\x9b");
}

static void a_cursor_reads_dwarfs_examples_and_stops_at_its_end(void **state)
{
	const uint8_t bytes[] = { 0xb9, 0x64, 0xff, 0x7e, 0x80 };
	struct cursor in = cursor_over(bytes, sizeof(bytes));
	assert_int_equal(cursor_varint(&in), 12857);
	assert_int_equal(cursor_sleb(&in), -129);
	assert_false(in.failed);
	assert_int_equal(cursor_varint(&in), 0);
	assert_true(in.failed);
	assert_null(cursor_take(&in, 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_map_agrees_with_an_array_through_adds_and_removals),
		cmocka_unit_test(durations_read_as_people_write_them),
		cmocka_unit_test(bytes_that_are_not_utf8_are_replaced),
		cmocka_unit_test(control_characters_are_spelled_out),
		cmocka_unit_test(a_cursor_reads_dwarfs_examples_and_stops_at_its_end),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
