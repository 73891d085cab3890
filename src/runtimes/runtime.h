/*
 * All that the collector knows of a language's runtime. Each is listed in table.h. Every hook but `recognise` may be
 * NULL. Files and memory are the workload's, and are untrusted.
 */
#pragma once

#include "model/dictionary.h"
#include "runtimes/step_types.h"
#include "runtimes/table.h"
#include "runtimes/target.h"
#include "symbols/module.h"
#include "unwind/frames.h"

/* One frame can stand for this many functions, by inlining. */
#define RUNTIME_MAX_INLINED 64

struct unwind_memory;
struct runtime_step;

/* A runtime in one process. A forked child gets a new one. */
struct runtime_instance {
	const struct runtime *runtime;
	struct module *module;	 /* the one that was recognised; a reference */
	uint64_t bias;		 /* an address in the process, less that address in the module's file */
	uint64_t address, inode; /* of the mapping that it was found in */
	int64_t found_ns;
	struct target target;
	struct runtime_layout layout;
	bool is_ready; /* `describe` has succeeded */
	void *state;   /* the runtime's own; NULL at first */
};

struct runtime_frame {
	uint64_t address;	    /* in the process: inside the running instruction, or the call */
	struct module *module;	    /* that holds it; NULL if none does */
	uint64_t module_address;    /* in that module's file; 0 for generated code */
	struct runtime_words words; /* from this runtime's step */
	bool is_leaf;
};

/* The functions that one frame stands for, from the innermost. */
struct runtime_names {
	struct dictionary *dictionary;
	uint32_t frames[RUNTIME_MAX_INLINED];
	size_t count;
	uint32_t last_file; /* runtime_names_add()'s own; 0 at first */
	size_t unknown;	    /* add to it for a frame whose name could not be read, which is reported as a loss */
};

struct runtime {
	const char *name;     /* "Go" */
	const char *supports; /* said once for each process that has another version: "only … is supported" */

	/* Whether a file with this base name is worth opening before any stack has gone through it. */
	bool (*may_be_in)(const char *file_name);
	/* Asked once of each module that is opened. If the runtime is in it, fills in `found`, but for `runtime`. */
	bool (*recognise)(struct module *module, struct module_runtime *found);
	/* Visits in address order the rules of a supported module's code that its .eh_frame leaves out. */
	void (*visit_rules)(struct module *module, struct code_range range, eh_frame_visitor *visit, void *context);
	/*
	 * Fills in `layout`, or returns false if the process is not that far yet. Called again whenever a stack breaks,
	 * and about once a second while samples come, so it must be cheap.
	 */
	bool (*describe)(struct runtime_instance *instance);
	/* NAME_step(), compiled with copy_memory.h. A process is stepped by the first such runtime found in it. */
	enum step_result (*step)(struct unwind_memory *memory, const struct runtime_step *step);
	/* Offered every frame. False leaves it to the next runtime, or native; true with no names hides it. */
	bool (*name_frame)(struct runtime_instance *instance, const struct runtime_frame *frame,
			   struct runtime_names *names);
	/* Frees `state`. */
	void (*release)(struct runtime_instance *instance);
};

#define RUNTIME_DECLARE(name) extern const struct runtime runtime_##name;
ALL_RUNTIMES(RUNTIME_DECLARE)

/* Copies the texts. Past RUNTIME_MAX_INLINED the last is replaced, so that the outermost function is always there. */
void runtime_names_add(struct runtime_names *names, enum frame_kind kind, const char *name, const char *file,
		       uint32_t line);

/* Whether any runtime asks for this file to be opened early. */
bool runtime_may_be_in(const char *path);
/* The runtime that the module holds, or NULL. The rest of the answer is in `module->runtime`. */
const struct runtime *runtime_of_module(struct module *module);
/* Its place in STEPPED_RUNTIMES, from 1; or 0. */
uint32_t runtime_step_number(const struct runtime *runtime);
