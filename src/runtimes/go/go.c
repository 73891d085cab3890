/* Go needs nothing from a process but its stacks: names and frame sizes are all in the file. */
#include <string.h>

#include "runtimes/copy_memory.h"
#include "runtimes/go/image.h"
#include "runtimes/go/step.h"
#include "runtimes/runtime.h"
#include "unwind/cursor.h"

static bool describe(struct runtime_instance *instance)
{
	const struct go_image *image = instance->module->runtime.image;
	struct go_layout layout = {
		.text_start = instance->bias + image->table.text.start,
		.text_size = image->table.text.end - image->table.text.start,
		.signal_return = instance->bias + image->signal_return,
		.g_in_thread = image->g_in_thread_at
				       ? target_read_word(&instance->target, instance->bias + image->g_in_thread_at)
				       : image->g_in_thread,
		.machine_current = image->machine_current,
		.call_c_depth = image->call_c_depth,
		.g_saved_link = image->g_saved_link,
		.has_c = instance->module->elf.eh_frame || instance->module->elf.eh_frame_header,
	};
	memcpy(&instance->layout, &layout, sizeof(layout));
	return true;
}

/* For each function from the innermost: its line, name and file. */
static void read_sources(struct module *module, uint64_t address, struct buffer *out)
{
	const struct go_image *image = module->runtime.image;
	CLEANUP(go_reader_release) struct go_reader reader = { &image->table, { &module->elf } };
	struct go_function function;
	/* C that Go's own linker has taken in is listed too, with no tables. */
	if (!go_function_at(&reader, go_search(&reader, address), &function) || address < function.code.start ||
	    address >= function.code.end || !function.lines)
		return;
	for (int depth = 1; address; depth++) {
		if (depth == RUNTIME_MAX_INLINED)
			function.inlining = 0;
		struct go_source source;
		address = go_source_at(&reader, &function, address, &source);
		buffer_varint(out, source.line);
		buffer_append(out, source.name, strlen(source.name) + 1);
		buffer_append(out, source.file, strlen(source.file) + 1);
	}
}

struct kept_sources {
	size_t size;
	uint8_t bytes[];
};

static const struct kept_sources *find_sources(struct target_cache *cache, struct module *module, uint64_t address)
{
	struct target file = { .seed = ((const struct go_image *)module->runtime.image)->seed, .cache = cache };
	struct kept_sources *kept = target_find(&file, address);
	if (kept)
		return kept;
	CLEANUP(buffer_release) struct buffer sources = { 0 };
	read_sources(module, address, &sources);
	_Static_assert(RUNTIME_MAX_INLINED * sizeof(struct go_source) < TARGET_CACHE_ITEM_MAX_BYTES / 2, "always kept");
	kept = target_keep(&file, address, sizeof(*kept) + sources.size);
	kept->size = sources.size;
	memcpy(kept->bytes, buffer_text(&sources), sources.size);
	return kept;
}

/* By the frame's own module, which may be a plugin. */
static bool name_frame(struct runtime_instance *instance, const struct runtime_frame *frame,
		       struct runtime_names *names)
{
	struct module *module = frame->module;
	if (!module || runtime_of_module(module) != &runtime_go || !module->runtime.is_supported)
		return false;
	const struct go_image *image = module->runtime.image;
	uint64_t address = frame->words.words[GO_WORD_IS_SIGNAL_RETURN] ? image->signal_return : frame->module_address;
	const struct kept_sources *kept = find_sources(instance->target.cache, module, address);
	for (struct cursor in = cursor_over(kept->bytes, kept->size); cursor_left(&in);) {
		uint32_t line = cursor_varint(&in);
		const char *name = cursor_string(&in), *file = cursor_string(&in);
		runtime_names_add(names, FRAME_GO, *name ? name : "[unknown Go function]", file, line);
	}
	return names->count;
}

const struct runtime runtime_go = {
	.name = "Go",
	.supports = "only Go 1.18 and later is supported",
	.recognise = go_recognise,
	.visit_rules = go_visit_rules,
	.describe = describe,
	.step = go_step,
	.name_frame = name_frame,
};
