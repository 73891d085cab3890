/* An ELF file's functions by address. Names stay in the file until asked for: libtorch's alone are 73 MB. */
#pragma once

#include "symbols/elf_file.h"

/* Entries past this many are not read. */
#define SYMBOL_TABLE_MAX (4u << 20)
#define SYMBOL_TABLE_CUT "only the first 4,194,304 entries of a symbol table are read"

/* A variable's name may be cut to this length. */
#define VARIABLE_NAME_MAX_BYTES 256

struct function_symbol {
	uint32_t address;
	uint32_t size;
	uint32_t name;
};

struct symbol_table {
	struct elf_symbols source;
	VEC(struct function_symbol) functions;
};

void symbol_table_load(struct symbol_table *table, int fd, const struct elf_symbols *source);
void symbol_table_release(struct symbol_table *table);
/* The function that holds `address`, never merely the nearest; or NULL. */
const struct function_symbol *symbol_table_find(const struct symbol_table *table, uint64_t address);
/* The plainest of the function's names, still mangled; NULL if none can be read. The caller frees it. */
char *symbol_table_name(const struct symbol_table *table, int fd, const struct function_symbol *function);

/* Return false to stop. */
typedef bool symbol_visitor(void *context, const char *name, uint64_t address, uint64_t size_bytes);
/* Each variable that one table defines, in no fixed order. Unless `size_bytes` is 0, only those of that size. */
void symbol_visit_variables(int fd, const struct elf_symbols *source, uint64_t size_bytes, symbol_visitor *visit,
			    void *context);
/* The address of a variable that the file defines, or 0. */
uint64_t symbol_find_variable(const struct elf_file *elf, const char *name);
/* Leaves `size_bytes` alone if there is none. */
uint64_t symbol_find_sized_variable(const struct elf_file *elf, const char *name, uint64_t *size_bytes);
