#include "collect/frame_namer.h"

#include <string.h>

#include "base/text.h"
#include "unwind/python_lines.h"

/* Above a native frame's id. */
#define IS_EVALUATION (1ull << 32)

void frame_namer_release(struct frame_namer *namer)
{
	map_release(&namer->native_frames);
	map_release(&namer->module_strings);
	map_release(&namer->python_frames);
	map_release(&namer->kernel_frames);
}

void frame_namer_use(struct frame_namer *namer, struct batch *batch)
{
	if (memcmp(namer->batch_id, batch->id, sizeof(batch->id))) {
		map_clear(&namer->native_frames);
		map_clear(&namer->module_strings);
		map_clear(&namer->python_frames);
		map_clear(&namer->kernel_frames);
	}
	memcpy(namer->batch_id, batch->id, sizeof(batch->id));
	namer->batch = batch;
}

static struct frame frame_in_module(struct frame_namer *namer, const struct module *module)
{
	uint64_t *ids = &map_put(&namer->module_strings, module->serial)->number;
	if (!*ids) {
		*ids = dictionary_string(&namer->batch->dictionary, module->path);
		*ids |= (uint64_t)dictionary_string(&namer->batch->dictionary, module->elf.build_id) << 32;
	}
	return (struct frame){ .kind = FRAME_NATIVE, .file = (uint32_t)*ids, .build_id = *ids >> 32 };
}

static bool names_evaluation(const char *name)
{
	return text_starts_with(name, "_PyEval_EvalFrame") || text_starts_with(name, "_TAIL_CALL_") ||
	       !strcmp(name, "_PyEval_Vector");
}

static uint64_t learn_native(struct frame_namer *namer, struct module *module, uint64_t address)
{
	struct dictionary *dictionary = &namer->batch->dictionary;
	if (!module || address > UINT32_MAX)
		return dictionary_named_frame(dictionary, FRAME_NATIVE, "[unknown code]");
	uint64_t *id = &map_put(&namer->native_frames, (uint64_t)module->serial << 32 | address)->number;
	if (!*id) {
		struct frame frame = frame_in_module(namer, module);
		frame.offset = address;
		const char *name = module_function(module, address)->name;
		frame.name = dictionary_string(dictionary, name);
		*id = dictionary_frame(dictionary, &frame) | (names_evaluation(name) ? IS_EVALUATION : 0);
	}
	return *id;
}

uint32_t frame_namer_native(struct frame_namer *namer, struct module *module, uint64_t address)
{
	return (uint32_t)learn_native(namer, module, address);
}

bool frame_namer_is_evaluation(struct frame_namer *namer, struct module *module, uint64_t address)
{
	return learn_native(namer, module, address) & IS_EVALUATION;
}

uint32_t frame_namer_python(struct frame_namer *namer, const struct python_code *code, uint64_t position)
{
	struct dictionary *dictionary = &namer->batch->dictionary;
	if (!code || !*code->name)
		return dictionary_named_frame(dictionary, FRAME_PYTHON, "[unknown Python function]");
	uint64_t *id = &map_put(&namer->python_frames, code->key + position * 0x9e3779b97f4a7c15)->number;
	if (!*id) {
		struct frame frame = { .kind = FRAME_PYTHON, .name = dictionary_string(dictionary, code->name) };
		frame.file = dictionary_string(dictionary, code->file);
		frame.line = python_line_at(&code->lines, position);
		*id = dictionary_frame(dictionary, &frame);
	}
	return *id;
}

/* No address is kept: it would tell whoever can read a profile where the kernel lies. */
uint32_t frame_namer_kernel(struct frame_namer *namer, uint64_t address)
{
	uint64_t *id = &map_put(&namer->kernel_frames, address)->number;
	if (!*id)
		*id = dictionary_named_frame(&namer->batch->dictionary, FRAME_KERNEL,
					     kernel_names_find(namer->kernel, address) ?: "[unknown kernel code]");
	return *id;
}
