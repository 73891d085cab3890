#include "symbols/symbol_table.h"

#include <elf.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define ENTRIES_AT_ONCE 1024
#define NAME_MAX_BYTES 8192
#define MAX_ALIASES 8
#define MAX_VARIABLES_SEARCHED 65536
#define NAMES_AT_ONCE_BYTES 16384
#define DIGIT_BITS 11
#define DIGITS 3

struct entry_reader {
	int fd;
	const struct elf_symbols *source;
	size_t position;
	Elf64_Sym entries[ENTRIES_AT_ONCE];
};

static const Elf64_Sym *next_entry(struct entry_reader *reader)
{
	size_t total = MIN(reader->source->count, SYMBOL_TABLE_MAX), at = reader->position++;
	if (at >= total)
		return NULL;
	if (at % ENTRIES_AT_ONCE == 0 &&
	    !file_read_at(reader->fd, reader->entries, MIN(total - at, ENTRIES_AT_ONCE) * sizeof(Elf64_Sym),
			  reader->source->offset + at * sizeof(Elf64_Sym)))
		return NULL;
	return &reader->entries[at % ENTRIES_AT_ONCE];
}

static uint32_t digit_of(uint32_t address, unsigned place)
{
	return address >> place * DIGIT_BITS & ((1u << DIGIT_BITS) - 1);
}

/* A radix sort, which spoils `from`. qsort took most of the time that loading libtorch's 300,000 functions did. */
static void sort_by_address(struct function_symbol *from, struct function_symbol *to, size_t count)
{
	_Static_assert(DIGITS % 2 && DIGITS * DIGIT_BITS >= 32, "the last pass must end in `to`");
	uint32_t starts[DIGITS][(1u << DIGIT_BITS) + 1] = { 0 };
	for (size_t i = 0; i < count; i++)
		for (unsigned place = 0; place < DIGITS; place++)
			starts[place][digit_of(from[i].address, place) + 1]++;
	for (unsigned place = 0; place < DIGITS; place++) {
		for (size_t digit = 1; digit < 1u << DIGIT_BITS; digit++)
			starts[place][digit] += starts[place][digit - 1];
		struct function_symbol *in = place % 2 ? to : from, *out = place % 2 ? from : to;
		for (size_t i = 0; i < count; i++)
			out[starts[place][digit_of(in[i].address, place)]++] = in[i];
	}
}

void symbol_table_load(struct symbol_table *table, int fd, const struct elf_symbols *source)
{
	*table = (struct symbol_table){ .source = *source };
	struct entry_reader reader = { .fd = fd, .source = source };
	CLEANUP(vec_release) VEC(struct function_symbol) found = { 0 };
	for (const Elf64_Sym *entry; (entry = next_entry(&reader));) {
		int type = ELF64_ST_TYPE(entry->st_info);
		if ((type == STT_FUNC || type == STT_GNU_IFUNC) && entry->st_shndx != SHN_UNDEF && entry->st_size &&
		    (entry->st_value | entry->st_size) <= UINT32_MAX)
			vec_push(&found, (struct function_symbol){ entry->st_value, entry->st_size, entry->st_name });
	}
	table->functions.capacity = table->functions.count = found.count;
	table->functions.items = memory_resize(NULL, found.count, sizeof(struct function_symbol));
	sort_by_address(found.items, table->functions.items, found.count);
}

void symbol_table_release(struct symbol_table *table)
{
	vec_release(&table->functions);
}

const struct function_symbol *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
	size_t after = 0;
	for (size_t high = table->functions.count; after < high;) {
		size_t middle = after + (high - after) / 2;
		if (table->functions.items[middle].address <= address)
			after = middle + 1;
		else
			high = middle;
	}
	/* Hand-written code nests entry points inside a larger function. */
	for (size_t back = 1; back <= MIN(after, MAX_ALIASES); back++) {
		const struct function_symbol *function = &table->functions.items[after - back];
		if (address - function->address < function->size)
			return function;
	}
	return NULL;
}

static char *read_name(int fd, const struct elf_symbols *source, uint32_t name)
{
	char text[NAME_MAX_BYTES + 1];
	*text = 0;
	/* Most names are short. */
	for (size_t size = 512; name < source->names_size; size = NAME_MAX_BYTES) {
		size_t wanted = MIN(size, source->names_size - name);
		if (!file_read_at(fd, text, wanted, source->names_offset + name))
			return NULL;
		text[wanted] = 0;
		if (size == NAME_MAX_BYTES || memchr(text, 0, wanted))
			break;
	}
	return *text ? text_copy(text) : NULL;
}

/* `read` rather than `__libc_read`. */
static bool is_plainer(const char *name, const char *other)
{
	int order = COMPARE(strspn(name, "_"), strspn(other, "_")) ?: COMPARE(strcspn(name, "@"), strcspn(other, "@"));
	return (order ?: strcmp(name, other)) < 0;
}

char *symbol_table_name(const struct symbol_table *table, int fd, const struct function_symbol *function)
{
	char *best = NULL;
	size_t position = function - table->functions.items;
	for (size_t back = 0; back <= MIN(position, MAX_ALIASES) && (function - back)->address == function->address;
	     back++) {
		char *name = read_name(fd, &table->source, (function - back)->name);
		bool is_better = name && (!best || is_plainer(name, best));
		free(is_better ? best : name);
		best = is_better ? name : best;
	}
	return best;
}

static int compare_names(const void *left, const void *right)
{
	return COMPARE(((const Elf64_Sym *)left)->st_name, ((const Elf64_Sym *)right)->st_name);
}

/* Visits the first of the variables, and those whose names come in the same read. Returns how many, or 0 to stop. */
static size_t visit_some(int fd, const struct elf_symbols *source, const Elf64_Sym *variables, size_t count,
			 symbol_visitor *visit, void *context)
{
	char names[NAMES_AT_ONCE_BYTES + 1];
	size_t first = variables->st_name, taken = 1;
	while (taken < count && variables[taken].st_name - first <= NAMES_AT_ONCE_BYTES - VARIABLE_NAME_MAX_BYTES)
		taken++;
	size_t size = MIN(variables[taken - 1].st_name - first + VARIABLE_NAME_MAX_BYTES, source->names_size - first);
	if (!file_read_at(fd, names, size, source->names_offset + first))
		return 0;
	names[size] = 0;
	for (const Elf64_Sym *variable = variables; variable < variables + taken; variable++)
		if (!visit(context, names + (variable->st_name - first), variable->st_value, variable->st_size))
			return 0;
	return taken;
}

void symbol_visit_variables(int fd, const struct elf_symbols *source, uint64_t size_bytes, symbol_visitor *visit,
			    void *context)
{
	struct entry_reader reader = { .fd = fd, .source = source };
	CLEANUP(vec_release) VEC(Elf64_Sym) variables = { 0 };
	for (const Elf64_Sym *entry; variables.count < MAX_VARIABLES_SEARCHED && (entry = next_entry(&reader));)
		if (ELF64_ST_TYPE(entry->st_info) == STT_OBJECT && entry->st_shndx != SHN_UNDEF &&
		    entry->st_name < source->names_size && (!size_bytes || entry->st_size == size_bytes))
			vec_push(&variables, *entry);
	vec_sort(&variables, compare_names);
	for (size_t done = 0, taken = 1; taken && done < variables.count; done += taken)
		taken = visit_some(fd, source, variables.items + done, variables.count - done, visit, context);
}

struct wanted_variable {
	const char *name;
	uint64_t address, size_bytes;
};

static bool take_if_wanted(void *context, const char *name, uint64_t address, uint64_t size_bytes)
{
	struct wanted_variable *wanted = context;
	if (!strcmp(name, wanted->name))
		*wanted = (struct wanted_variable){ wanted->name, address, size_bytes };
	return !wanted->address;
}

uint64_t symbol_find_sized_variable(const struct elf_file *elf, const char *name, uint64_t *size_bytes)
{
	struct wanted_variable wanted = { .name = name };
	symbol_visit_variables(elf->fd, &elf->dynsym, 0, take_if_wanted, &wanted);
	if (!wanted.address)
		symbol_visit_variables(elf->fd, &elf->symtab, 0, take_if_wanted, &wanted);
	if (wanted.address)
		*size_bytes = wanted.size_bytes;
	return wanted.address;
}

uint64_t symbol_find_variable(const struct elf_file *elf, const char *name)
{
	uint64_t size_bytes;
	return symbol_find_sized_variable(elf, name, &size_bytes);
}
