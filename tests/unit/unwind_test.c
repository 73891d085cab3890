#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/text.h"
#include "collect/unwind_tables.h"
#include "unit.h"
#include "unwind/call_site.h"
#include "unwind/python_lines.h"

#define LIBC "/lib/x86_64-linux-gnu/libc.so.6"

static struct unwind_tables new_tables(void)
{
	return (struct unwind_tables){ .memory = {
					       memory_new(DIRECTORY_SLOTS, sizeof(struct directory_slot)),
					       memory_new((size_t)ROW_BLOCKS * BLOCK_ROWS, sizeof(struct table_row)),
					       memory_new(TABLE_RULES, sizeof(struct unwind_rule)),
				       } };
}

static void free_tables(struct unwind_tables *tables)
{
	unwind_tables_release(tables);
	free(tables->memory.directory);
	free(tables->memory.rows);
	free(tables->memory.rules);
}

static size_t split(char *line, char **words, size_t most)
{
	size_t count = 0;
	for (char *word; count < most && (word = strsep(&line, " \n"));)
		if (*word)
			words[count++] = word;
	return count;
}

/* readelf prints a heading of columns for each function, then rows like "0000000000026010 rsp+16 c-16 c-8". */
static size_t compare_with_readelf(struct unwind_tables *tables, struct module *module, size_t stride)
{
	FILE *rows = popen("readelf --debug-dump=frames-interp,no-follow-links " LIBC, "r");
	char line[512], *words[24];
	size_t compared = 0, seen = 0, fp_column = 0;
	for (uint64_t end = 0; fgets(line, sizeof(line), rows);) {
		if (strstr(line, " CIE") || strstr(line, " FDE"))
			end = strstr(line, "..") ? strtoull(strstr(line, "..") + 2, NULL, 16) : 0;
		size_t count = strchr(line, '(') ? 0 : split(line, words, COUNT_OF(words));
		if (count && !strcmp(words[0], "LOC"))
			for (fp_column = count - 1; fp_column && strcmp(words[fp_column], "rbp");)
				fp_column--;
		uint64_t address = count > 2 && strlen(words[0]) == 16 ? strtoull(words[0], NULL, 16) : UINT64_MAX;
		if (address >= end || strcmp(words[count - 1], "c-8") || seen++ % stride)
			continue;
		struct unwind_rule rule = unwind_tables_rule(tables, module, address);
		if (text_starts_with(words[1], "rsp+") || text_starts_with(words[1], "rbp+")) {
			assert_int_equal(rule.kind, RULE_OFFSET);
			assert_int_equal(rule.cfa_register, words[1][1] == 's' ? REGISTER_SP : REGISTER_FP);
			assert_int_equal(rule.cfa_offset, strtol(words[1] + 3, NULL, 10));
			assert_int_equal(rule.fp_offset, fp_column && *words[fp_column] == 'c'
								 ? strtol(words[fp_column] + 1, NULL, 10)
								 : 0);
			compared++;
		}
	}
	assert_int_equal(pclose(rows), 0);
	return compared;
}

static void libcs_rules_are_those_that_readelf_finds(void **state)
{
	CLEANUP(modules_freep) struct modules *modules = modules_new();
	CLEANUP(free_tables) struct unwind_tables tables = new_tables();
	assert_true(compare_with_readelf(&tables, modules_get(modules, LIBC, open(LIBC, O_RDONLY)), 1) > 10000);
	assert_false(tables.is_full);
}

static void full_tables_still_give_rules_and_can_be_emptied(void **state)
{
	CLEANUP(modules_freep) struct modules *modules = modules_new();
	CLEANUP(free_tables) struct unwind_tables tables = new_tables();
	struct module *libc = modules_get(modules, LIBC, open(LIBC, O_RDONLY));
	tables.used_rows = ROW_BLOCKS * BLOCK_ROWS - 3000;
	assert_true(compare_with_readelf(&tables, libc, 7) > 1000);
	assert_true(tables.is_full);
	unwind_tables_empty(&tables);
	tables.used_rules = TABLE_RULES - 50;
	assert_true(compare_with_readelf(&tables, libc, 7) > 1000);
	assert_true(tables.is_full);
}

static void an_undescribed_start_is_a_root(void **state)
{
	CLEANUP(modules_freep) struct modules *modules = modules_new();
	CLEANUP(free_tables) struct unwind_tables tables = new_tables();
	int fd = memfd_create("program", 0);
	char command[128];
	snprintf(command, sizeof(command),
		 "echo '.globl _start; _start: nop' | gcc -nostdlib -xassembler - -o /dev/fd/%d", fd);
	assert_int_equal(system(command), 0);
	struct module *module = modules_get(modules, "program", fd);
	assert_int_equal(unwind_tables_rule(&tables, module, module->elf.entry_point).kind, RULE_ROOT);
}

static bool read_code(void *elf, uint64_t address, void *out, size_t size)
{
	return elf_read_at(elf, address, out, size);
}

static void return_addresses_are_those_after_objdumps_calls(void **state)
{
	CLEANUP(modules_freep) struct modules *modules = modules_new();
	const struct elf_file *elf = &modules_get(modules, "xz", open("/usr/bin/xz", O_RDONLY))->elf;
	FILE *code = popen("objdump -d --no-show-raw-insn -j .text /usr/bin/xz", "r");
	size_t calls = 0, others = 0, mistaken = 0;
	enum call_kind expected = CALL_NONE;
	for (char line[512], *rest; fgets(line, sizeof(line), code);) {
		uint64_t target, address = strtoull(line, &rest, 16);
		if (!address || *rest != ':')
			continue;
		enum call_kind found = call_site_before(read_code, (void *)elf, address, &target);
		if (expected != CALL_NONE)
			assert_int_equal(found, expected);
		*(expected != CALL_NONE ? &calls : &others) += 1;
		mistaken += found != expected;
		bool goes_anywhere = strstr(line, "@plt>") || strchr(line, '*');
		expected = !strstr(line, "\tcall") ? CALL_NONE : goes_anywhere ? CALL_ANYWHERE : CALL_DIRECT;
	}
	assert_int_equal(pclose(code), 0);
	assert_true(calls > 100 && mistaken < others / 100);
}

static void a_damaged_file_is_read_without_harm(void **state)
{
	CLEANUP(buffer_release) struct buffer file = { 0 };
	assert_ok(file_read_all("/usr/bin/true", 1 << 20, &file));
	CLEANUP(free_tables) struct unwind_tables tables = new_tables();
	size_t readable = 0, described = 0, turns = 600;
	for (unsigned turn = 0, seed = 1; turn < turns; turn++) {
		CLEANUP(freep) uint8_t *copy = memory_copy(file.bytes, file.size);
		/* The headers at each end are few bytes, so they are aimed at. */
		for (unsigned i = 0; i < 1 + turn % 50 * 4; i++) {
			size_t at = rand_r(&seed) % (turn % 3 ? 2048 : file.size);
			copy[turn % 3 == 2 ? file.size - 1 - at : at] = rand_r(&seed) % 3 ? rand_r(&seed) : 0xff;
		}
		int fd = memfd_create("damaged", 0);
		assert_ok(file_write_all(fd, copy, turn % 10 ? file.size : rand_r(&seed) % file.size, "the copy"));
		struct module *module = module_new(turn + 1, "/python-damaged", fd);
		for (uint64_t address = 0x2000; address < 0x7000; address += 0x155) {
			described += unwind_tables_rule(&tables, module, address).kind != RULE_NONE;
			assert_true(*module_function(module, address)->name);
		}
		readable += module->has_elf;
		module_free(module);
		unwind_tables_empty(&tables);
	}
	assert_in_range(readable, turns / 4, turns - 1);
	assert_true(described > 1000);
}

/* Prints, for each function of a large module: its first line, its table, and each range's offset and line. */
#define DUMP_LINES                                                             \
	"import argparse, sys\n"                                               \
	"sys.version_info >= (3, 11) or sys.exit()\n"                          \
	"codes = [compile(open(argparse.__file__).read(), str(), \"exec\")]\n" \
	"for code in codes:\n"                                                 \
	"  codes += [c for c in code.co_consts if hasattr(c, \"co_lines\")]\n" \
	"  print(code.co_firstlineno, code.co_linetable.hex(),\n"              \
	"        *(f\"{end - 2} {line}\" for _, end, line in code.co_lines() if line))\n"

static void lines_are_those_that_python_reports(void **state)
{
	FILE *dump = popen("/usr/bin/python3 -c '" DUMP_LINES "'", "r");
	CLEANUP(freep) char *line = NULL;
	size_t compared = 0;
	for (size_t capacity = 0; getline(&line, &capacity, dump) > 0;) {
		CLEANUP(buffer_release) struct buffer table = { 0 };
		char *at;
		uint32_t first_line = strtoul(line, &at, 10);
		for (at++; *at != ' ' && *at != '\n'; at += 2)
			buffer_u8(&table, strtoul((char[]){ at[0], at[1], 0 }, NULL, 16));
		for (; *at != '\n'; compared++) {
			uint64_t position = strtoul(at, &at, 10);
			assert_int_equal(
				python_line_at(&(struct python_lines){ table.bytes, table.size, first_line }, position),
				strtoul(at, &at, 10));
		}
	}
	assert_int_equal(pclose(dump), 0);
	if (!compared)
		skip();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(libcs_rules_are_those_that_readelf_finds),
		cmocka_unit_test(full_tables_still_give_rules_and_can_be_emptied),
		cmocka_unit_test(an_undescribed_start_is_a_root),
		cmocka_unit_test(return_addresses_are_those_after_objdumps_calls),
		cmocka_unit_test(a_damaged_file_is_read_without_harm),
		cmocka_unit_test(lines_are_those_that_python_reports),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
