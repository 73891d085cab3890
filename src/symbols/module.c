#include "symbols/module.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "symbols/demangle.h"

/* When a module's cached names pass this, they are dropped and read again as needed. */
#define FUNCTION_CACHE_BYTES (2u << 20)
#define MAX_CACHED_ADDRESSES 12288

static bool has_variable(void *elf, const char *name)
{
	return symbol_find_variable(elf, name);
}

static void find_python(struct module *module)
{
	struct elf_file *elf = &module->elf;
	const char *name = text_base_name(module->path);
	if (!elf->python_runtime && !text_starts_with(name, "python") && !text_starts_with(name, "libpython"))
		return;
	uint64_t runtime =
		symbol_find_sized_variable(elf, "_PyRuntime", &elf->python_runtime_size) ?: elf->python_runtime;
	if (!runtime)
		return;
	uint64_t version = 0, version_address = symbol_find_variable(elf, "Py_Version");
	if (version_address)
		elf_read_at(elf, version_address, &version, sizeof(version));
	else
		version = python_version_by_variables(has_variable, elf);
	/* An old interpreter's is not in the file, and has nothing to tell. */
	uint8_t head[PYTHON_RUNTIME_HEAD_BYTES];
	size_t head_bytes = elf_read_at(elf, runtime, head, sizeof(head)) ? sizeof(head) : 0;
	bool is_known = python_layout_find(version, head, head_bytes, &module->python_layout);
	module->python = is_known ? PYTHON_SUPPORTED : PYTHON_UNSUPPORTED;
	module->python_version = version;
	module->python_runtime = runtime;
}

struct module *module_new(uint32_t serial, const char *path, int fd)
{
	struct module *module = NEW(struct module);
	*module = (struct module){ .serial = serial, .path = text_copy(path), .elf.fd = fd, .debug_fd = -1 };
	if (fd < 0)
		return module;
	CLEANUP(error_freep) struct error *error = elf_file_read(&module->elf, fd);
	module->has_elf = !error;
	if (module->has_elf)
		find_python(module);
	module->is_installed = module->python != PYTHON_ABSENT || text_starts_with(path, "/usr/lib") ||
			       text_starts_with(path, "/lib") || strstr(path, "-packages/") || *path == '[';
	return module;
}

static void forget_functions(struct module *module)
{
	map_each(entry, &module->functions)
		free(entry->value.pointer);
	map_release(&module->functions);
	map_release(&module->by_address);
	module->function_bytes = 0;
}

size_t module_name_bytes(const struct module *module)
{
	return module->function_bytes + module->by_address.capacity * sizeof(struct map_entry) +
	       module->symbols.functions.count * sizeof(struct function_symbol);
}

void module_forget_names(struct module *module)
{
	forget_functions(module);
	symbol_table_release(&module->symbols);
	closep(&module->debug_fd);
	module->has_symbols = false;
}

void module_free(struct module *module)
{
	module_forget_names(module);
	if (module->runtime.image)
		module->runtime.free_image(module->runtime.image);
	vec_release(&module->frame_index.rows);
	closep(&module->elf.fd);
	elf_file_release(&module->elf);
	free(module->path);
	free(module);
}

uint64_t module_mapping_address(const struct module *module, uint64_t file_offset)
{
	uint64_t address;
	return module->has_elf && elf_code_address(&module->elf, file_offset, &address) ? address : file_offset;
}

/* A debug package is never needed, but where the node has one it names what stripping took out. */
static bool load_debug_symbols(struct module *module)
{
	const char *id = module->elf.build_id;
	if (!*id)
		return false;
	CLEANUP(freep) char *path = text_format("/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2);
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	CLEANUP(elf_file_release) struct elf_file debug = { 0 };
	CLEANUP(error_freep) struct error *error = elf_file_read(&debug, fd);
	if (error || !debug.symtab.count)
		return false;
	symbol_table_load(&module->symbols, fd, &debug.symtab);
	module->debug_fd = take_fd(&fd);
	return true;
}

static void load_symbols(struct module *module)
{
	const struct elf_file *elf = &module->elf;
	if (elf->symtab.count || !load_debug_symbols(module))
		symbol_table_load(&module->symbols, elf->fd, elf->symtab.count ? &elf->symtab : &elf->dynsym);
	module->has_symbols = true;
}

/* Unwind information outlives stripping, and lets a nameless function still be one box in a flamegraph. */
static uint64_t described_start(struct module *module, uint64_t address)
{
	if (!module->has_elf)
		return address;
	CLEANUP(elf_frames_release) struct elf_frames frames;
	elf_frames_open(&frames, &module->elf, &module->frame_index);
	struct code_range range;
	uint64_t entry;
	bool is_found = eh_frame_function(&frames.frame, elf_frames_search(&frames, address), &range, &entry);
	return is_found && range.start <= address && address < range.end ? range.start : address;
}

static char *name_of(struct module *module, const struct function_symbol *symbol, uint64_t start)
{
	int fd = module->debug_fd >= 0 ? module->debug_fd : module->elf.fd;
	CLEANUP(freep) char *mangled = symbol ? symbol_table_name(&module->symbols, fd, symbol) : NULL;
	if (mangled)
		return demangle(mangled);
	if (!module->has_elf && *module->path == '[')
		return text_copy(module->path);
	return text_format("%s+0x%" PRIx64, text_base_name(module->path), start);
}

static struct function *read_function(struct module *module, const struct function_symbol *symbol, uint64_t address)
{
	uint64_t start = symbol ? symbol->address : described_start(module, address);
	CLEANUP(freep) char *name = name_of(module, symbol, start);
	size_t name_size = strlen(name) + 1;
	struct function *function = memory_new(1, sizeof(*function) + name_size);
	*function = (struct function){ .start = start };
	memcpy(function->name, name, name_size);
	module->function_bytes += sizeof(*function) + name_size + 2 * sizeof(struct map_entry);
	return function;
}

const struct function *module_function(struct module *module, uint64_t address)
{
	module->was_named = true;
	const struct function *known = map_pointer(&module->by_address, address);
	if (known)
		return known;
	if (module->has_elf && !module->has_symbols)
		load_symbols(module);
	if (module->function_bytes > FUNCTION_CACHE_BYTES)
		forget_functions(module);
	if (module->by_address.count >= MAX_CACHED_ADDRESSES)
		map_release(&module->by_address);
	const struct function_symbol *symbol = symbol_table_find(&module->symbols, address);
	/* With no symbol the start costs reads to find, so that answer is kept by the address asked for. */
	union map_value *cached = map_put(&module->functions, symbol ? symbol->address : address);
	if (!cached->pointer)
		cached->pointer = read_function(module, symbol, address);
	return map_put(&module->by_address, address)->pointer = cached->pointer;
}
