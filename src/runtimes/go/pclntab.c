#include "runtimes/go/pclntab.h"

#include <elf.h>
#include <string.h>

#include "unwind/cursor.h"

#define INSTRUCTION_BYTES (MACHINE_IS_ARM64 ? 4 : 1)
#define DATA_MAX_BYTES (32u << 20)
#define RELOCATIONS_MAX (4u << 20)
#define FUNCTIONS_MAX (4u << 20)
/* For one job. A crafted table could be endless, and inline a function into itself. */
#define VALUES_MAX (1u << 18)

/* Words of `runtime.moduledata`. */
enum {
	MODULE_HEADER = 0,
	MODULE_NAMES = 1, /* a slice: address, length and capacity */
	MODULE_FUNCTIONS_SIZE = 14,
	MODULE_TEXT = 22,
	MODULE_TEXT_END = 23,
	MODULE_WORDS = 48,
};

enum {
	PCDATA_INLINING = 2,
	FUNCDATA_INLINE_TREE = 3,
};

static const struct go_format {
	uint32_t magic;
	uint32_t function_bytes; /* of `_func`, which ends in: id, flags, padding, count of funcdata */
	uint32_t call_bytes, call_name, call_site; /* `inlinedCall` */
	uint32_t module_function_data;
} formats[] = {
	{ 0xfffffff0, 40, 20, 12, 16, 38 }, /* 1.18 and 1.19 */
	{ 0xfffffff1, 44, 16, 4, 8, 40 },
};

struct header {
	uint32_t magic;
	uint8_t padding[2], instruction_bytes, pointer_bytes;
	uint64_t function_count, file_count, unused;
	uint64_t names, units, files, values, functions;
};

/* From 1.26 it directly follows the functions, by which it is found even if fields are added before it. */
static uint64_t find_function_data(const uint64_t *module, const struct go_table *table, const struct elf_file *elf)
{
	const struct elf_segment *segment = elf_segment_at(elf, table->functions);
	uint64_t usual = module[table->format->module_function_data];
	uint64_t end = table->functions + module[MODULE_FUNCTIONS_SIZE];
	for (size_t i = table->format->module_function_data; segment && i < MODULE_WORDS; i++)
		if (module[i] - end < 64 && elf_segment_at(elf, module[i]) == segment)
			return module[i];
	return usual;
}

static bool read_module(const struct elf_file *elf, const uint64_t *module, struct go_table *table)
{
	uint64_t at = module[MODULE_HEADER], lead = module[MODULE_NAMES] - at;
	struct header header;
	if (lead < sizeof(header) || lead > 2 * sizeof(header) ||
	    module[MODULE_NAMES + 1] != module[MODULE_NAMES + 2] || !elf_read_at(elf, at, &header, sizeof(header)) ||
	    header.names != lead || header.instruction_bytes != INSTRUCTION_BYTES || header.pointer_bytes != 8 ||
	    header.function_count > FUNCTIONS_MAX)
		return false;
	*table = (struct go_table){
		.text = { module[MODULE_TEXT], module[MODULE_TEXT_END] },
		.function_count = header.function_count,
		.functions = at + header.functions,
		.names = at + header.names,
		.units = at + header.units,
		.files = at + header.files,
		.values = at + header.values,
	};
	for (size_t i = 0; i < COUNT_OF(formats); i++)
		if (formats[i].magic == header.magic)
			table->format = &formats[i];
	if (!table->format || table->text.start >= table->text.end || table->text.end > UINT32_MAX)
		return false;
	table->function_data = find_function_data(module, table, elf);
	return true;
}

static bool find_module(const struct elf_file *elf, const uint64_t *words, size_t count, struct go_table *table)
{
	for (size_t i = 0; i < count; i++)
		if (read_module(elf, words + i, table))
			return true;
	return false;
}

/* lld leaves zeroes where the loader will put an address. */
static void relocate(const struct elf_file *elf, uint64_t start, uint64_t *words, size_t count)
{
	CLEANUP(elf_windows_release) struct elf_windows windows = { elf };
	for (uint64_t i = 0; i < MIN(elf->relocations_size / sizeof(Elf64_Rela), RELOCATIONS_MAX); i++) {
		Elf64_Rela entry;
		const void *bytes = elf_windows_view(&windows, elf->relocations + i * sizeof(entry), sizeof(entry));
		if (!bytes)
			return;
		memcpy(&entry, bytes, sizeof(entry));
		if (!ELF64_R_SYM(entry.r_info) && (entry.r_offset - start) / 8 < count)
			words[(entry.r_offset - start) / 8] = entry.r_addend;
	}
}

/* The table may have no section, and from 1.26 does not say where the code starts. The module's data has both. */
bool go_table_find(const struct elf_file *elf, uint64_t data, struct go_table *table)
{
	const struct elf_segment *segment = elf_segment_at(elf, data);
	if (!segment)
		return false;
	uint64_t start = (segment->address + 7) / 8 * 8,
		 size = segment->size - MIN(start - segment->address, segment->size);
	if (size > DATA_MAX_BYTES) {
		start += (size - DATA_MAX_BYTES) / 8 * 8;
		size = DATA_MAX_BYTES;
	}
	size_t count = size / 8;
	CLEANUP(freep) uint64_t *words = memory_new(count + MODULE_WORDS, sizeof(*words));
	if (!elf_read_at(elf, start, words, count * sizeof(*words)))
		return false;
	if (find_module(elf, words, count, table))
		return true;
	relocate(elf, start, words, count);
	return find_module(elf, words, count, table);
}

void go_reader_release(struct go_reader *reader)
{
	elf_windows_release(&reader->windows);
}

/* Up to `size` bytes: fewer where the segment ends. */
static struct cursor view(struct go_reader *reader, uint64_t address, size_t size)
{
	const struct elf_segment *segment = elf_segment_at(reader->windows.elf, address);
	size = segment ? MIN(size, segment->size - (address - segment->address)) : 0;
	const void *bytes = size ? elf_windows_view(&reader->windows, address, size) : NULL;
	return cursor_over(bytes, bytes ? size : 0);
}

static uint32_t read_u32(struct go_reader *reader, uint64_t address, uint32_t otherwise)
{
	struct cursor in = view(reader, address, 4);
	uint32_t value = cursor_u32(&in);
	return in.failed ? otherwise : value;
}

static void read_text(struct go_reader *reader, uint64_t address, char out[GO_TEXT_MAX_BYTES])
{
	struct cursor in = view(reader, address, GO_TEXT_MAX_BYTES - 1);
	size_t size = cursor_left(&in) ? strnlen((const char *)in.at, cursor_left(&in)) : 0;
	if (size)
		cursor_copy(&in, out, size);
	out[size] = 0;
}

uint64_t go_search(struct go_reader *reader, uint64_t address)
{
	const struct go_table *table = reader->table;
	uint64_t low = 0;
	for (uint64_t high = table->function_count; low + 1 < high;) {
		uint64_t middle = low + (high - low) / 2;
		if (table->text.start + read_u32(reader, table->functions + 8 * middle, UINT32_MAX) <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

bool go_function_at(struct go_reader *reader, uint64_t position, struct go_function *function)
{
	const struct go_table *table = reader->table;
	*function = (struct go_function){ 0 };
	struct cursor in = view(reader, table->functions + 8 * position, position < table->function_count ? 12 : 0);
	function->code.start = table->text.start + cursor_u32(&in);
	uint64_t at = table->functions + cursor_u32(&in);
	function->code.end = table->text.start + cursor_u32(&in);
	if (in.failed || function->code.start > function->code.end)
		return false;

	in = view(reader, at, table->format->function_bytes);
	cursor_u32(&in); /* the entry again */
	function->name = cursor_u32(&in);
	cursor_u64(&in); /* arguments and deferreturn */
	function->frame_sizes = cursor_u32(&in);
	function->files = cursor_u32(&in);
	function->lines = cursor_u32(&in);
	uint64_t table_count = cursor_u32(&in);
	function->unit = cursor_u32(&in);
	cursor_take(&in, table->format->function_bytes - 39);
	function->flags = cursor_u8(&in);
	cursor_u8(&in);
	uint8_t data_count = cursor_u8(&in);
	if (in.failed)
		return false;

	at += table->format->function_bytes;
	uint32_t tree = table_count > PCDATA_INLINING && data_count > FUNCDATA_INLINE_TREE
				? read_u32(reader, at + 4 * (table_count + FUNCDATA_INLINE_TREE), UINT32_MAX)
				: UINT32_MAX;
	if (tree != UINT32_MAX) {
		function->inline_tree = table->function_data + tree;
		function->inlining = read_u32(reader, at + 4 * PCDATA_INLINING, 0);
	}
	return true;
}

void go_function_name(struct go_reader *reader, const struct go_function *function, char out[GO_TEXT_MAX_BYTES])
{
	read_text(reader, reader->table->names + function->name, out);
}

struct go_values go_values_start(const struct go_reader *reader, const struct go_function *function, uint32_t table)
{
	uint64_t at = reader->table->values + table, start = function->code.start;
	return (struct go_values){ table ? at : 0, { start, start }, -1 };
}

bool go_values_next(struct go_reader *reader, struct go_values *values)
{
	struct cursor in = view(reader, values->at, values->at && reader->values_read++ < VALUES_MAX ? 10 : 0);
	size_t size = cursor_left(&in);
	int64_t change = cursor_zigzag(&in);
	uint32_t length = cursor_varint(&in) * INSTRUCTION_BYTES;
	if (in.failed || !length || (!change && values->range.start != values->range.end))
		return false;
	values->at += size - cursor_left(&in);
	values->value = (int32_t)((uint32_t)values->value + (uint32_t)change);
	values->range = (struct code_range){ values->range.end, values->range.end + length };
	return true;
}

/* -1 if the table has none. */
static int32_t value_at(struct go_reader *reader, const struct go_function *function, uint32_t table, uint64_t address)
{
	for (struct go_values values = go_values_start(reader, function, table); go_values_next(reader, &values);)
		if (address < values.range.end)
			return values.value;
	return -1;
}

uint64_t go_source_at(struct go_reader *reader, const struct go_function *function, uint64_t address,
		      struct go_source *source)
{
	const struct go_table *table = reader->table;
	int32_t line = value_at(reader, function, function->lines, address);
	source->line = MAX(line, 0);
	int32_t file = value_at(reader, function, function->files, address);
	uint32_t file_name =
		file < 0 ? UINT32_MAX
			 : read_u32(reader, table->units + 4 * ((uint64_t)function->unit + file), UINT32_MAX);
	*source->file = 0;
	if (file_name != UINT32_MAX)
		read_text(reader, table->files + file_name, source->file);

	int32_t call = value_at(reader, function, function->inlining, address);
	uint64_t at = function->inline_tree + (uint64_t)MAX(call, 0) * table->format->call_bytes;
	uint32_t site = call < 0 ? UINT32_MAX : read_u32(reader, at + table->format->call_site, UINT32_MAX);
	if (site >= function->code.end - function->code.start) {
		go_function_name(reader, function, source->name);
		return 0;
	}
	read_text(reader, table->names + read_u32(reader, at + table->format->call_name, 0), source->name);
	return function->code.start + site;
}
