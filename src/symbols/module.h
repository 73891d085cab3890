/* One executable or library, as all the processes that map it share it. The registry in modules.h owns it. */
#pragma once

#include "base/map.h"
#include "symbols/elf_frames.h"
#include "symbols/symbol_table.h"
#include "unwind/python_layout.h"

/* The path of the module that stands for all executable memory that is not a file's. */
#define GENERATED_CODE "[generated code]"

struct function {
	uint64_t start;
	char name[]; /* demangled, or "libfoo.so+0x1a30" after the function's start */
};

enum python_support {
	PYTHON_ABSENT,
	PYTHON_UNSUPPORTED,
	PYTHON_SUPPORTED,
};

/* What runtimes/ has found in a module. */
struct module_runtime {
	const struct runtime *runtime; /* NULL if none */
	char version[24];	       /* "" if it is not known */
	bool is_supported;
	void *image; /* what the runtime keeps of the file, for all its processes; may be NULL */
	void (*free_image)(void *image);
};

struct module {
	uint32_t serial; /* never reused: a key for what others keep about the module */
	char *path;	 /* where it was first seen, or a name in brackets */
	/* False where there was no file, or it could not be read: addresses are then offsets, and nothing is named. */
	bool has_elf;
	struct elf_file elf;
	struct frame_index frame_index;
	enum python_support python;
	uint32_t python_version; /* as in `Py_Version`; 0 if that is missing */
	uint64_t python_runtime;
	struct python_layout python_layout;
	struct module_runtime runtime;
	bool was_recognised; /* `runtime` has been filled in */
	pid_t users[2];	     /* the last process that it was opened for, and its parent: ways into its root */
	bool is_installed;   /* an interpreter, or part of the system or of a Python package */
	bool has_lines;	     /* a server has them, or is about to */

	/* The rest is for this file and the registry. */
	size_t references;
	int64_t idle_since_ns;
	bool has_symbols, was_named;
	bool was_cut_counted;
	int64_t named_ns; /* when the registry last found `was_named` set */
	int debug_fd;
	struct symbol_table symbols;
	struct map functions;  /* owns them */
	struct map by_address; /* the same, by addresses that were asked for, which spares a search of the symbols */
	size_t function_bytes;
};

/* Takes `fd`, which may be -1. */
struct module *module_new(uint32_t serial, const char *path, int fd);
void module_free(struct module *module);

/* The ELF address that a mapping of code from this file offset starts at. */
uint64_t module_mapping_address(const struct module *module, uint64_t file_offset);
/* Whether lines exist for it, or are likely to come later, as they do from the pipeline that built someone's program.
 */
static inline bool module_expects_lines(const struct module *module)
{
	return module->has_lines || (*module->elf.build_id && !module->is_installed);
}

/* Valid until the next call for this module. */
__attribute__((returns_nonnull)) const struct function *module_function(struct module *module, uint64_t address);
/* What its symbols and names hold, and a way to free that until they are next needed. */
size_t module_name_bytes(const struct module *module);
void module_forget_names(struct module *module);
