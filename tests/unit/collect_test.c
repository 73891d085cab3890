#include <errno.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/text.h"
#include "collect/address_space.h"
#include "collect/event_queue.h"
#include "collect/kernel_check.h"
#include "collect/maps_query.h"
#include "collect/procfs.h"
#include "collect/python_codes.h"
#include "unit.h"

static void kernels_that_can_lock_up_are_known(void **state)
{
	assert_false(kernel_has_user_read_fault("5.15.0-91-generic", "#101-Ubuntu SMP"));
	assert_true(kernel_has_user_read_fault("5.19.0-46-generic", "#47~22.04.1-Ubuntu SMP"));
	assert_true(kernel_has_user_read_fault("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)"));
	assert_false(
		kernel_has_user_read_fault("6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.37-1 (2023-07-03)"));
	assert_true(kernel_has_user_read_fault("6.2.16", "#1"));
	assert_true(kernel_has_user_read_fault("6.3.9-arch1", "#1"));
	assert_false(kernel_has_user_read_fault("6.3.10", "#1"));
}

static void mappings_agree_with_a_page_by_page_model(void **state)
{
	CLEANUP(address_space_release) struct address_space space = { 0 };
	CLEANUP(address_space_release) struct address_space child = { 0 };
	struct {
		uint64_t inode, offset;
	} pages[200] = { 0 };
	for (unsigned inode = 1, seed = 1; inode < 2000; inode++) {
		uint64_t start = rand_r(&seed) % 180, end = start + rand_r(&seed) % 20;
		address_space_map(&space, start, end, inode * 1000ul, inode, "/lib/x.so (deleted)");
		for (uint64_t page = start; page < end; page++) {
			pages[page].inode = inode;
			pages[page].offset = inode * 1000ul + page - start;
		}
		address_space_copy(&child, &space);
		for (uint64_t page = 0; page < COUNT_OF(pages); page++) {
			const struct mapping *mapping = address_space_find(&child, page);
			assert_int_equal(mapping ? mapping->backing->inode : 0, pages[page].inode);
			assert_int_equal(mapping ? mapping->offset + page - mapping->start : 0, pages[page].offset);
		}
	}
	assert_string_equal(space.mappings.items[0].backing->path, "/lib/x.so");
}

static void code_that_is_asked_for_is_what_the_text_of_maps_has(void **state)
{
	CLEANUP(closep) int deleted = memfd_create("a b", 0);
	void *generated = mmap(NULL, 1 << 16, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *mapped = mmap(NULL, 1 << 16, PROT_READ | PROT_EXEC, MAP_SHARED, deleted, 1 << 16);
	CLEANUP(fclosep) FILE *maps = fopen("/proc/self/maps", "re");
	CLEANUP(address_space_release) struct address_space asked = { 0 };
	CLEANUP(address_space_release) struct address_space read = { 0 };
	bool is_answered = maps_query_code(fileno(maps), &asked);
	if (!is_answered && errno == ENOTTY)
		skip();
	assert_true(is_answered);
	for (char line[8192]; fgets(line, sizeof(line), maps);)
		if (!strstr(line, "[vsyscall]"))
			procfs_add_maps_line(line, &read);
	assert_string_equal(address_space_find(&asked, (uintptr_t)generated)->backing->path, GENERATED_CODE);
	assert_string_equal(address_space_find(&asked, (uintptr_t)mapped)->backing->path, "/memfd:a b");
	assert_int_equal(asked.mappings.count, read.mappings.count);
	for (size_t i = 0; i < read.mappings.count; i++) {
		const struct mapping *ours = &asked.mappings.items[i], *theirs = &read.mappings.items[i];
		assert_true(ours->start == theirs->start && ours->end == theirs->end && ours->offset == theirs->offset);
		assert_int_equal(ours->backing->inode, theirs->backing->inode);
		assert_string_equal(ours->backing->path, theirs->backing->path);
	}
}

static void append_event(void *out, bool is_sample, const void *bytes, size_t size)
{
	buffer_append(out, bytes, size);
}

static void events_come_out_in_time_order_and_late_ones_wait_one_round(void **state)
{
	CLEANUP(event_queue_release) struct event_queue queue = { 0 };
	CLEANUP(buffer_release) struct buffer out = { 0 };
	event_queue_add(&queue, 900, true, "future ", 7);
	event_queue_add(&queue, 20, true, "sample", 6);
	event_queue_extend(&queue, "+page ", 6);
	event_queue_add(&queue, 10, false, "exec ", 5);
	event_queue_deliver(&queue, 100, append_event, &out);
	assert_string_equal(buffer_text(&out), "exec sample+page ");
	event_queue_add(&queue, 150, false, "map ", 4);
	event_queue_deliver(&queue, 200, append_event, &out);
	assert_string_equal(buffer_text(&out), "exec sample+page map future ");
}

static void count_dropped(void *count, uint64_t key)
{
	++*(size_t *)count;
}

static void python_codes_stay_bounded_and_keep_those_in_use(void **state)
{
	CLEANUP(python_codes_release) struct python_codes codes = { 0 };
	struct python_code_record record = {
		.name = "f", .name_size = 1, .name_width = 1, .lines_size = PYTHON_LINES_MAX_BYTES
	};
	size_t dropped = 0, count = 2000;
	for (record.key = 1; record.key <= count; record.key++) {
		python_codes_define(&codes, &record, sizeof(record));
		assert_string_equal(python_codes_find(&codes, 1)->name, "f");
		python_codes_trim(&codes, 0, count_dropped, &dropped);
	}
	assert_int_equal(dropped + codes.recent.count + codes.older.count, count);
	assert_true((count - dropped) * sizeof(record.lines) <= PYTHON_CODES_MAX_BYTES);
}

static void idle_python_codes_are_freed_one_reading_after_bpf_is_told(void **state)
{
	CLEANUP(python_codes_release) struct python_codes codes = { 0 };
	struct python_code_record record = { .name = "f", .name_size = 1, .name_width = 1 };
	size_t dropped = 0;
	for (record.key = 1; record.key <= 3; record.key++)
		python_codes_define(&codes, &record, sizeof(record));
	python_codes_trim(&codes, PYTHON_CODES_AGE_NS, count_dropped, &dropped);
	assert_non_null(python_codes_find(&codes, 1));
	python_codes_trim(&codes, 2 * PYTHON_CODES_AGE_NS - 1, count_dropped, &dropped);
	assert_int_equal(dropped, 0);
	python_codes_trim(&codes, 2 * PYTHON_CODES_AGE_NS, count_dropped, &dropped);
	assert_int_equal(dropped, 2);
	assert_non_null(python_codes_find(&codes, 2));
	python_codes_trim(&codes, 2 * PYTHON_CODES_AGE_NS, count_dropped, &dropped);
	assert_non_null(python_codes_find(&codes, 1));
	assert_non_null(python_codes_find(&codes, 2));
	assert_null(python_codes_find(&codes, 3));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernels_that_can_lock_up_are_known),
		cmocka_unit_test(mappings_agree_with_a_page_by_page_model),
		cmocka_unit_test(code_that_is_asked_for_is_what_the_text_of_maps_has),
		cmocka_unit_test(events_come_out_in_time_order_and_late_ones_wait_one_round),
		cmocka_unit_test(python_codes_stay_bounded_and_keep_those_in_use),
		cmocka_unit_test(idle_python_codes_are_freed_one_reading_after_bpf_is_told),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
