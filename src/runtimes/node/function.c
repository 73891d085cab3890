#include "runtimes/node/function.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtimes/node/step_words.h"

#define BLOCK_CHARACTERS 4096
/* From this many on, a scope keeps its variables' names in one hash table. */
#define SCOPE_MAX_INLINE_NAMES 75
#define FILE_URL "file://"

enum {
	SHARED_DATA = 8,
	INTERPRETER_DATA_BYTECODE = 8,
	SCRIPT_NAME = 16,
	SCRIPT_LINE_OFFSET = 24,
	SCOPE_FLAGS = 8,
	SCOPE_VARIABLE_COUNT = 24,
};

/* A scope's flags, which say what follows its variables. */
enum {
	HAS_CLASS_VARIABLE = 1 << 10,
	HAS_NAME = 3 << 12,
	HAS_INFERRED_NAME = 1 << 14,
};

/* How many lines end before each block of a script, as far as it has been read. */
struct line_index {
	uint32_t length; /* of the script that it has room for */
	uint32_t block_count;
	uint32_t lines_before[];
};

uint64_t v8_key(enum v8_key_kind kind, uint64_t identity, uint16_t thread_check, uint64_t more)
{
	return node_mix(node_mix(node_mix(identity) + thread_check) + more) << 2 | kind;
}

static uint64_t identity_in_script(const struct v8_function *function, uint32_t literal_id)
{
	return node_identity(v8_small_integer(v8_word(&function->script, V8_SCRIPT_ID)),
			     v8_u32(&function->source, V8_STRING_LENGTH), literal_id);
}

bool v8_function_load(struct v8_heap *heap, uint64_t shared, uint16_t thread_check, struct v8_function *function)
{
	const struct node_image *image = heap->image;
	struct v8_object *script = &function->script;
	*function = (struct v8_function){ .thread_check = thread_check };
	if (!v8_load_as(heap, shared, V8_TYPE_SHARED, &function->shared) ||
	    !v8_load(heap, v8_word(&function->shared, image->version->shared_script), script))
		return false;
	if (script->type == image->constants[V8_TYPE_DEBUG_INFO] &&
	    !v8_load(heap, v8_word(script, V8_DEBUG_INFO_SCRIPT), script))
		return false;
	function->has_script = script->type == image->constants[V8_TYPE_SCRIPT];
	if (function->has_script && !v8_load(heap, v8_word(script, V8_SCRIPT_SOURCE), &function->source))
		return false;
	function->identity = identity_in_script(
		function, v8_u32(&function->shared, image->constants[V8_SHARED_FLAGS] + sizeof(uint32_t)));
	return true;
}

/* A compiled function keeps its name in its scope, and after it the name that V8 inferred from an assignment. */
static bool read_name(struct v8_heap *heap, const struct v8_function *function, struct buffer *out)
{
	uint64_t pointer = v8_word(&function->shared, heap->image->version->shared_name);
	struct v8_object scope;
	if (!v8_load_as(heap, pointer, V8_TYPE_SCOPE, &scope))
		return v8_read_text(heap, pointer, out);
	/* They were a small integer, and are now a plain one. */
	uint32_t flags = v8_u32(&scope, SCOPE_FLAGS) ?: v8_u32(&scope, SCOPE_FLAGS + sizeof(uint32_t));
	uint64_t count = (uint32_t)v8_small_integer(v8_word(&scope, SCOPE_VARIABLE_COUNT));
	uint64_t slot = 1 + heap->image->constants[V8_SCOPE_FIRST_VARIABLE] +
			(count < SCOPE_MAX_INLINE_NAMES ? count : 1) + count + !!(flags & HAS_CLASS_VARIABLE);
	if (flags & HAS_NAME) {
		if (!v8_read_text(heap, v8_field(heap, &scope, slot * sizeof(uint64_t)), out))
			return false;
		slot += 2;
	}
	return out->size || !(flags & HAS_INFERRED_NAME) ||
	       v8_read_text(heap, v8_field(heap, &scope, slot * sizeof(uint64_t)), out);
}

/* What is moved between two reads leaves the second with whatever took its place. */
static bool is_unchanged(struct v8_heap *heap, const struct v8_function *function)
{
	struct v8_function now;
	size_t name = heap->image->version->shared_name;
	return v8_function_load(heap, function->shared.pointer, function->thread_check, &now) &&
	       now.identity == function->identity && now.source.pointer == function->source.pointer &&
	       v8_word(&now.shared, name) == v8_word(&function->shared, name) &&
	       v8_word(&now.script, SCRIPT_NAME) == v8_word(&function->script, SCRIPT_NAME);
}

const struct v8_names *v8_names_find(struct v8_heap *heap, uint64_t identity, uint16_t thread_check)
{
	return target_find(heap->target, v8_key(V8_KEY_NAMES, identity, thread_check, 0));
}

const struct v8_names *v8_function_names(struct v8_heap *heap, const struct v8_function *function)
{
	const struct v8_names *known = v8_names_find(heap, function->identity, function->thread_check);
	if (known)
		return known;
	CLEANUP(buffer_release) struct buffer name = { 0 };
	CLEANUP(buffer_release) struct buffer url = { 0 };
	if (function->has_script &&
	    !(read_name(heap, function, &name) && v8_read_text(heap, v8_word(&function->script, SCRIPT_NAME), &url) &&
	      is_unchanged(heap, function)))
		return NULL;
	if (!name.size)
		buffer_string(&name, "(anonymous)");
	const char *file = buffer_text(&url);
	file += text_starts_with(file, FILE_URL) ? strlen(FILE_URL) : 0;
	buffer_u8(&name, 0);
	buffer_append(&name, file, strlen(file) + 1);
	uint64_t key = v8_key(V8_KEY_NAMES, function->identity, function->thread_check, 0);
	struct v8_names *names = target_keep(heap->target, key, sizeof(*names) + name.size);
	names->has_script = function->has_script;
	memcpy(names->texts, name.bytes, name.size);
	return names;
}

static uint16_t ends_line(const uint16_t *unit)
{
	return (unit[0] == '\n') | ((unit[0] == '\r') & (unit[1] != '\n')) | ((unit[0] | 1) == 0x2029);
}

/* Adds the lines that end in this part of a block. The character after it tells "\r" from "\r\n". */
static bool count_lines(struct v8_heap *heap, const struct v8_object *source, uint32_t first, uint32_t count,
			uint32_t *lines)
{
	uint16_t units[BLOCK_CHARACTERS + 1] = { 0 };
	if (!v8_read_characters(heap, source, first, MIN(count + 1, v8_string_length(source) - first), units))
		return false;
	/* A loop of a fixed length is one that the compiler vectorises. */
	uint16_t found = 0;
	for (uint32_t i = 0; i < BLOCK_CHARACTERS; i++)
		found += ends_line(&units[i]);
	*lines += found - (count < BLOCK_CHARACTERS && ends_line(&units[count]));
	return true;
}

/* V8 works out where lines end only for a script that has thrown, so they are counted in the source. */
uint32_t v8_function_line(struct v8_heap *heap, const struct v8_function *function, int32_t position)
{
	const struct v8_object *source = &function->source;
	uint32_t length = MIN(v8_string_length(source), V8_SOURCE_MAX_CHARACTERS);
	if (position < 0 || (uint32_t)position > length)
		return 0;
	uint64_t key = v8_key(V8_KEY_LINES, identity_in_script(function, 0), function->thread_check, length);
	size_t size = sizeof(struct line_index) + (length / BLOCK_CHARACTERS + 1) * sizeof(uint32_t);
	struct line_index *index = target_find(heap->target, key);
	if (!index || index->length != length)
		(index = target_keep(heap->target, key, size))->length = length;
	uint32_t block = position / BLOCK_CHARACTERS, done = index->block_count;
	for (; done < block; done++) {
		index->lines_before[done + 1] = index->lines_before[done];
		if (!count_lines(heap, source, done * BLOCK_CHARACTERS, BLOCK_CHARACTERS,
				 &index->lines_before[done + 1]))
			break;
	}
	uint32_t lines = index->lines_before[block];
	bool is_counted = done >= block &&
			  count_lines(heap, source, block * BLOCK_CHARACTERS, position % BLOCK_CHARACTERS, &lines);
	if (!is_unchanged(heap, function)) {
		heap->has_failed = true;
		return 0;
	}
	index->block_count = done;
	int64_t line = 1LL + lines + v8_small_integer(v8_word(&function->script, SCRIPT_LINE_OFFSET));
	return is_counted ? MAX(line, 0) : 0;
}

bool v8_function_bytecode(struct v8_heap *heap, const struct v8_function *function, struct v8_object *bytecode)
{
	const struct node_image *image = heap->image;
	if (v8_load_as(heap, v8_word(&function->shared, SHARED_DATA), V8_TYPE_CODE, bytecode))
		v8_load(heap, v8_word(bytecode, image->version->code_data), bytecode);
	if (bytecode->type == image->constants[V8_TYPE_INTERPRETER_DATA])
		v8_load(heap, v8_word(bytecode, INTERPRETER_DATA_BYTECODE), bytecode);
	return bytecode->type == image->constants[V8_TYPE_BYTECODE];
}
