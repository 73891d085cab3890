#include "runtimes/runtime.h"

#include <string.h>

#include "base/text.h"

#define ENTRY(name) &runtime_##name,
static const struct runtime *const runtimes[] = { ALL_RUNTIMES(ENTRY) };

void runtime_names_add(struct runtime_names *names, enum frame_kind kind, const char *name, const char *file,
		       uint32_t line)
{
	struct frame frame = { .kind = kind, .name = dictionary_string(names->dictionary, name), .line = line };
	/* Most frames are in the file of their callee, which takes less to compare than to look up. */
	if (strcmp(dictionary_text(names->dictionary, names->last_file), file))
		names->last_file = dictionary_string(names->dictionary, file);
	frame.file = names->last_file;
	names->count = MIN(names->count + 1, RUNTIME_MAX_INLINED);
	names->frames[names->count - 1] = dictionary_frame(names->dictionary, &frame);
}

bool runtime_may_be_in(const char *path)
{
	const char *name = text_base_name(path);
	for (size_t i = 0; i < COUNT_OF(runtimes); i++)
		if (runtimes[i]->may_be_in && runtimes[i]->may_be_in(name))
			return true;
	return false;
}

const struct runtime *runtime_of_module(struct module *module)
{
	for (size_t i = 0; !module->was_recognised && !module->runtime.runtime && i < COUNT_OF(runtimes); i++) {
		struct module_runtime found = { .runtime = runtimes[i] };
		if (runtimes[i]->recognise(module, &found))
			module->runtime = found;
	}
	module->was_recognised = true;
	return module->runtime.runtime;
}

uint32_t runtime_step_number(const struct runtime *runtime)
{
	for (size_t i = 0; i < COUNT_OF(runtimes) && runtimes[i]->step; i++)
		if (runtimes[i] == runtime)
			return i + 1;
	return 0;
}
