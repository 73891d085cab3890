/*
 * Names the frames that the step has marked. The heap has moved on since, so nothing is believed unless it still has
 * the identity that the step saw. A function that is known while its code is not is given without a line.
 */
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtimes/copy_memory.h"
#include "runtimes/node/code.h"
#include "runtimes/node/step.h"
#include "runtimes/runtime.h"
#include "unwind/cursor.h"

struct node_process {
	struct v8_heap heap;
	bool is_frame_named; /* by the interrupted code that came just before it */
};

enum site_kind {
	SITE_LOST,
	SITE_BUILTIN, /* no JavaScript was compiled to this address */
	SITE_OWN,     /* in the frame's function */
	SITE_OTHER,   /* in another, which has yet to build its frame or has left it */
};

struct site {
	enum site_kind kind;
	size_t size;
	uint8_t sources[]; /* for each function from the innermost: its line, name and file */
};

static bool may_be_in(const char *file_name)
{
	return !strcmp(file_name, "node") || text_starts_with(file_name, "libnode.so");
}

static bool describe(struct runtime_instance *instance)
{
	const struct node_image *image = instance->module->runtime.image;
	struct node_layout layout = {
		.seed = instance->target.seed,
		.function_shared = image->constants[V8_FUNCTION_SHARED],
		.shared_script = image->version->shared_script,
		.shared_literal_id = image->constants[V8_SHARED_FLAGS] + sizeof(uint32_t),
	};
	memcpy(&instance->layout, &layout, sizeof(layout));
	if (!instance->state) {
		struct node_process *process = instance->state = NEW(struct node_process);
		process->heap = (struct v8_heap){ image, &instance->target, V8_MAX_CREDIT };
	}
	return true;
}

static void release(struct runtime_instance *instance)
{
	free(instance->state);
}

static bool load_function(struct v8_heap *heap, const struct node_frame *frame, struct v8_function *function)
{
	return v8_function_load(heap, frame->shared, frame->thread_check, function) &&
	       function->identity == frame->identity;
}

static const char *file_of(const struct v8_names *names)
{
	return names->texts + strlen(names->texts) + 1;
}

static bool add_source(struct v8_heap *heap, const struct v8_function *function, int32_t position, struct buffer *out)
{
	const struct v8_names *names = v8_function_names(heap, function);
	if (!names)
		return false;
	/* Builtins are inlined too, and are left to their caller. */
	if (names->has_script) {
		buffer_varint(out, v8_function_line(heap, function, position));
		buffer_append(out, names->texts, strlen(names->texts) + 1);
		buffer_append(out, file_of(names), strlen(file_of(names)) + 1);
	}
	return true;
}

static enum site_kind read_optimised(struct v8_heap *heap, const struct node_frame *frame, const struct v8_code *code,
				     struct buffer *out)
{
	struct v8_place places[V8_MAX_INLINED];
	struct v8_function function;
	size_t count = v8_code_places(heap, code, places);
	for (size_t i = 0; i < count; i++)
		if (!v8_function_load(heap, places[i].shared, frame->thread_check, &function) ||
		    !add_source(heap, &function, places[i].position, out))
			return SITE_LOST;
	if (!count)
		return SITE_LOST;
	if (frame->shared && function.identity == frame->identity)
		return SITE_OWN;
	/* A function that has left its frame cannot be told from one that was compiled to this address afterwards. */
	if (node_check(function.identity) != frame->bytecode_check)
		out->size = 0;
	return SITE_OTHER;
}

/* Such code does not lead to its function, so it has no name outside its own frame. */
static enum site_kind read_baseline(struct v8_heap *heap, const struct node_frame *frame, const struct v8_code *code,
				    struct buffer *out)
{
	struct v8_function function;
	struct v8_object bytecode;
	if (frame->shared && !load_function(heap, frame, &function))
		return SITE_LOST;
	if (!frame->shared || !v8_function_bytecode(heap, &function, &bytecode) ||
	    bytecode.pointer != code->data.pointer)
		return SITE_OTHER;
	return add_source(heap, &function, v8_baseline_position(heap, code), out) ? SITE_OWN : SITE_LOST;
}

static enum site_kind read_compiled(struct v8_heap *heap, const struct node_frame *frame, uint64_t address,
				    struct buffer *out)
{
	uint64_t instructions;
	struct v8_code code;
	if (!v8_read(heap, address - 7, &instructions, sizeof(instructions)) ||
	    node_check(instructions) != frame->code_check)
		return SITE_LOST;
	v8_code_find(heap, address, &code);
	if (code.tier == V8_NO_TIER)
		return heap->has_failed ? SITE_LOST : SITE_BUILTIN;
	return (code.tier == V8_BASELINE ? read_baseline : read_optimised)(heap, frame, &code, out);
}

static enum site_kind read_interpreted(struct v8_heap *heap, const struct node_frame *frame, uint64_t position,
				       struct buffer *out)
{
	struct v8_function function;
	struct v8_object bytecode;
	if (!load_function(heap, frame, &function))
		return SITE_LOST;
	if (!function.has_script)
		return SITE_BUILTIN;
	if (!v8_function_bytecode(heap, &function, &bytecode) || node_check(bytecode.pointer) != frame->bytecode_check)
		return SITE_LOST;
	int64_t offset = (int64_t)position + V8_TAG - heap->image->constants[V8_BYTECODE_START];
	return add_source(heap, &function, v8_bytecode_position(heap, &bytecode, offset), out) ? SITE_OWN : SITE_LOST;
}

typedef enum site_kind site_reader(struct v8_heap *heap, const struct node_frame *frame, uint64_t place,
				   struct buffer *out);

/* Adds the names at a place, and keeps them. Prologues are all alike, so another function's cannot be kept. */
static enum site_kind name_site(struct v8_heap *heap, const struct node_frame *frame, site_reader *read, uint64_t place,
				struct runtime_names *names)
{
	bool is_code = read == read_compiled;
	uint64_t key = v8_key(is_code ? V8_KEY_CODE : V8_KEY_BYTECODE, frame->identity, frame->thread_check,
			      place << 16 | (is_code ? frame->code_check : frame->bytecode_check));
	CLEANUP(buffer_release) struct buffer sources = { 0 };
	struct site *site = target_find(heap->target, key);
	heap->has_failed = false;
	enum site_kind kind = site ? site->kind : read(heap, frame, place, &sources);
	if (!site && !heap->has_failed && (kind == SITE_OWN || kind == SITE_BUILTIN) &&
	    (site = target_keep(heap->target, key, sizeof(*site) + sources.size))) {
		*site = (struct site){ kind, sources.size };
		memcpy(site->sources, buffer_text(&sources), sources.size);
	}
	if (kind == SITE_LOST || (kind == SITE_OTHER && !(frame->flags & NODE_IS_INTERRUPTED)))
		return SITE_LOST;
	struct cursor in = site ? cursor_over(site->sources, site->size) : cursor_over(sources.bytes, sources.size);
	while (cursor_left(&in)) {
		uint32_t line = cursor_varint(&in);
		const char *name = cursor_string(&in), *file = cursor_string(&in);
		runtime_names_add(names, FRAME_JS, name, file, line);
	}
	return kind;
}

/* The frame's function with no line. False if that is a builtin. */
static bool name_function(struct v8_heap *heap, const struct node_frame *frame, struct runtime_names *names)
{
	const struct v8_names *known = NULL;
	struct v8_function function;
	if (!(frame->flags & NODE_IS_LATE)) {
		known = v8_names_find(heap, frame->identity, frame->thread_check);
		if (!known && load_function(heap, frame, &function))
			known = v8_function_names(heap, &function);
	}
	if (known && !known->has_script)
		return false;
	runtime_names_add(names, FRAME_JS, known ? known->texts : "[unknown JavaScript function]",
			  known ? file_of(known) : "", 0);
	names->unknown += !known;
	return true;
}

static bool name_by_marker(const struct node_image *image, uint32_t marker, struct runtime_names *names)
{
	if (marker && marker == 2 * image->constants[V8_FRAME_WASM])
		runtime_names_add(names, FRAME_JS, "[WebAssembly]", "", 0);
	else if (marker == 2 * image->constants[V8_FRAME_REGEXP])
		runtime_names_add(names, FRAME_JS, "[regular expression]", "", 0);
	return names->count;
}

static bool name_interrupted(struct node_process *process, const struct node_frame *frame, uint64_t address,
			     struct runtime_names *names)
{
	struct v8_heap *heap = &process->heap;
	if (!frame->shared && name_by_marker(heap->image, frame->position, names))
		return process->is_frame_named = true;
	enum site_kind kind = name_site(heap, frame, read_compiled, address, names);
	process->is_frame_named = kind == SITE_OWN;
	if (kind != SITE_LOST)
		return kind != SITE_BUILTIN;
	return frame->shared && (process->is_frame_named = name_function(heap, frame, names));
}

static bool name_caller(struct v8_heap *heap, const struct node_frame *frame, const struct runtime_frame *at,
			struct runtime_names *names)
{
	bool is_generated = !at->module || !at->module->has_elf;
	if (!frame->shared)
		return (is_generated || frame->flags & NODE_IS_GUESSED) &&
		       name_by_marker(heap->image, frame->position, names);
	enum site_kind kind = is_generated ? name_site(heap, frame, read_compiled, at->address, names) : SITE_BUILTIN;
	if (kind == SITE_BUILTIN)
		kind = name_site(heap, frame, read_interpreted, frame->position, names);
	/* With no position, a builtin's frame is not the interpreter's. */
	if (kind == SITE_LOST && (is_generated || frame->position || frame->flags & NODE_IS_GUESSED))
		return name_function(heap, frame, names);
	return kind == SITE_OWN;
}

static bool name_frame(struct runtime_instance *instance, const struct runtime_frame *at, struct runtime_names *names)
{
	struct node_process *process = instance->state;
	const struct node_frame *frame = (const struct node_frame *)&at->words;
	bool was_named = process->is_frame_named;
	process->is_frame_named = false;
	if (at->is_leaf)
		process->heap.credit = MIN(process->heap.credit + V8_CREDIT_PER_STACK, V8_MAX_CREDIT);
	if (frame->flags & NODE_IS_INTERRUPTED)
		return !(at->module && at->module->has_elf) && name_interrupted(process, frame, at->address, names);
	if (!(frame->flags & NODE_IS_GUESSED))
		return name_caller(&process->heap, frame, at, names);
	/* Its address is too doubtful to be given a native name. */
	if (!was_named)
		name_caller(&process->heap, frame, at, names);
	return true;
}

const struct runtime runtime_node = {
	.name = "Node.js",
	.supports = MACHINE_IS_ARM64 ? "only Node.js 20 and 24, without pointer compression, is supported"
				     : "only Node.js 20, 22 and 24 to 26, without pointer compression, is supported",
	.may_be_in = may_be_in,
	.recognise = node_recognise,
	.describe = describe,
	.step = node_step,
	.name_frame = name_frame,
	.release = release,
};
