/* What is kept of one Go program or library, for all its processes, and the rules for its code. */
#pragma once

#include "runtimes/go/pclntab.h"
#include "symbols/module.h"

struct go_image {
	struct go_table table;
	uint64_t seed; /* keeps its names apart from others' in the cache */
	/* As in struct go_layout, but in the file's addresses. */
	uint64_t signal_return, g_in_thread, machine_current, call_c_depth, g_saved_link;
	uint64_t g_in_thread_at; /* in a library, where the loader puts `g_in_thread`; else 0 */
};

bool go_recognise(struct module *module, struct module_runtime *found);
void go_visit_rules(struct module *module, struct code_range range, eh_frame_visitor *visit, void *context);
