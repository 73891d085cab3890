#include "runtimes/node/code.h"

#include "base/memory.h"
#include "runtimes/node/exits.h"
#include "runtimes/node/step_words.h"
#include "unwind/cursor.h"
#include "unwind/machine.h"

#define SCAN_BYTES 4096
#define STREAM_ALIGNMENT 16
#define FUNCTION_ENTRY_OFFSET (-1)
/* A longer chain of inlinings is taken for a loop. */
#define MAX_INLINING_DEPTH 1024

enum {
	CODE_START = 40,
	CODE_KIND_MASK = 15,
	WRAPPER_SHARED = 8,
	BYTECODE_LENGTH = 8,
	/* The prefixes that widen operands are the first bytecodes: twice and four times, then both for breakpoints. */
	BYTECODE_PREFIXES = 4,
};

static bool is_pointer(uint64_t word)
{
	return word % sizeof(word) == V8_TAG && word >> 16 && !(word >> (MACHINE_IS_ARM64 ? 48 : 47));
}

static bool is_stream_of(struct v8_heap *heap, uint64_t stream, uint64_t pointer, struct v8_object *code)
{
	/* Most candidates point nowhere, which is no failure. */
	bool had_failed = heap->has_failed;
	bool is_found = v8_load_as(heap, pointer, V8_TYPE_CODE, code) &&
			v8_word(code, CODE_START) == stream + heap->image->constants[V8_STREAM_START];
	heap->has_failed = had_failed || heap->credit <= 0;
	return is_found;
}

/*
 * A function's own pointer to its code is not that of a frame that was entered in a loop, or has since been outrun by
 * another tier. But instructions follow a header that points at their Code, which points back.
 */
static bool find_header(struct v8_heap *heap, uint64_t address, struct v8_object *code)
{
	uint64_t words[SCAN_BYTES / sizeof(uint64_t)], end = address / STREAM_ALIGNMENT * STREAM_ALIGNMENT;
	for (uint64_t start; end && address - end < V8_CODE_MAX_BYTES; end = start) {
		start = (end - 1) / SCAN_BYTES * SCAN_BYTES;
		bool had_failed = heap->has_failed;
		if (!v8_read(heap, start, words, end - start)) {
			heap->has_failed = had_failed || heap->credit <= 0;
			return false;
		}
		for (uint64_t at = end; at > start;) {
			at -= STREAM_ALIGNMENT;
			const uint64_t *header = &words[(at - start) / sizeof(*words)];
			if (is_pointer(header[0]) && is_pointer(header[1]) && is_stream_of(heap, at, header[1], code))
				return true;
		}
	}
	return false;
}

void v8_code_find(struct v8_heap *heap, uint64_t address, struct v8_code *code)
{
	const struct v8_version *version = heap->image->version;
	*code = (struct v8_code){ 0 };
	if (!find_header(heap, address, &code->object))
		return;
	code->start = v8_word(&code->object, CODE_START);
	code->size = v8_u32(&code->object, version->code_size);
	uint64_t offset = address - code->start;
	uint32_t kind = v8_u32(&code->object, version->code_flags) & CODE_KIND_MASK;
	uint32_t baseline = heap->image->constants[V8_KIND_BASELINE];
	if (offset >= code->size || kind < baseline)
		return;
	code->offset = offset;
	code->is_maglev = kind == baseline + 1;
	code->tier = kind == baseline ? V8_BASELINE : V8_OPTIMISED;
	if (v8_load_as(heap, v8_word(&code->object, version->code_data), V8_TYPE_INTERPRETER_DATA, &code->data))
		v8_load(heap, v8_word(&code->data, sizeof(uint64_t)), &code->data);
}

/* The position of the table's last entry at or before an offset; 0, which stands for none, if there is none. */
static uint64_t search_positions(struct v8_heap *heap, uint64_t table, int64_t offset)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	if (!v8_read_bytes(heap, table, &bytes))
		return 0;
	uint64_t position = 0;
	int64_t at = FUNCTION_ENTRY_OFFSET;
	struct cursor in = cursor_over(bytes.bytes, bytes.size);
	while (cursor_left(&in)) {
		at += (uint32_t)cursor_varint(&in) >> (heap->image->version->has_position_flags ? 2 : 1);
		if (at > offset)
			break;
		position += cursor_zigzag(&in);
	}
	return in.failed ? 0 : position;
}

/* A position is a bit that is set outside JavaScript, then an offset in the script and an inlining, each plus one. */
static int32_t script_offset(uint64_t position)
{
	return position & 1 ? -1 : (int32_t)(position >> 1 & ((1 << 30) - 1)) - 1;
}

static int32_t inlining_of(uint64_t position)
{
	return (int32_t)(position >> 31 & UINT16_MAX) - 1;
}

static size_t places_by_exit(struct v8_heap *heap, const struct v8_code *code, struct v8_place places[V8_MAX_INLINED])
{
	struct v8_exit_frame frames[V8_MAX_INLINED];
	struct v8_object literals, bytecode;
	size_t count = v8_exit_frames(heap, code, frames);
	if (!count ||
	    !v8_load(heap, v8_element(heap, &code->data, heap->image->constants[V8_DEOPT_LITERALS]), &literals))
		return 0;
	for (size_t i = 0; i < count; i++) {
		struct v8_function function;
		struct v8_place *place = &places[count - 1 - i];
		*place = (struct v8_place){ v8_element(heap, &literals, frames[i].literal), -1 };
		if (!v8_function_load(heap, place->shared, 0, &function))
			return 0;
		if (v8_function_bytecode(heap, &function, &bytecode))
			place->position = v8_bytecode_position(heap, &bytecode, frames[i].bytecode_offset);
	}
	return count;
}

size_t v8_code_places(struct v8_heap *heap, const struct v8_code *code, struct v8_place places[V8_MAX_INLINED])
{
	const uint32_t *constants = heap->image->constants, inlinings_at = constants[V8_DEOPT_INLININGS];
	struct v8_object literals, outer;
	uint64_t shared = v8_element(heap, &code->data, inlinings_at - 1), position = 0;
	if (!v8_load_as(heap, shared, V8_TYPE_SHARED, &outer))
		shared = v8_word(&outer, WRAPPER_SHARED);
	/* A frame whose code was given up returns to an exit at its end, which the table does not cover. */
	int32_t exits = v8_small_integer(v8_element(heap, &code->data, inlinings_at + 1));
	if (exits <= 0 || code->offset < (uint32_t)exits) {
		position = search_positions(heap, v8_word(&code->object, heap->image->version->code_positions),
					    code->offset);
		bool has_only_exits = !position && code->is_maglev && heap->image->version->has_bare_maglev;
		size_t count = has_only_exits ? places_by_exit(heap, code, places) : 0;
		if (count)
			return count;
	}

	CLEANUP(buffer_release) struct buffer inlinings = { 0 };
	if (inlining_of(position) >= 0 &&
	    !(v8_read_bytes(heap, v8_element(heap, &code->data, inlinings_at), &inlinings) &&
	      v8_load(heap, v8_element(heap, &code->data, constants[V8_DEOPT_LITERALS]), &literals)))
		return 0;
	/* Past the limit, each caller takes the last place in turn, which leaves the outermost there. */
	for (size_t depth = 0; depth < MAX_INLINING_DEPTH; depth++) {
		size_t count = MIN(depth, V8_MAX_INLINED - 1);
		places[count] = (struct v8_place){ shared, script_offset(position) };
		if (inlining_of(position) < 0)
			return count + 1;
		/* Each is the position of the call, and the callee's place among the literals. */
		struct cursor in = cursor_over(inlinings.bytes, inlinings.size);
		cursor_take(&in, inlining_of(position) * 2 * sizeof(uint64_t));
		position = cursor_u64(&in);
		int32_t literal = cursor_u32(&in);
		if (in.failed)
			return 0;
		if (literal >= 0)
			places[count].shared = v8_element(heap, &literals, literal);
	}
	return 0;
}

int32_t v8_bytecode_position(struct v8_heap *heap, const struct v8_object *bytecode, int64_t offset)
{
	if (offset < FUNCTION_ENTRY_OFFSET || offset >= v8_small_integer(v8_word(bytecode, BYTECODE_LENGTH)))
		return -1;
	return script_offset(
		search_positions(heap, v8_word(bytecode, heap->image->version->bytecode_positions), offset));
}

static void skip_bytecode(const struct node_image *image, struct cursor *in)
{
	size_t bytecode = cursor_u8(in), scale = 0;
	if (bytecode < BYTECODE_PREFIXES) {
		scale = 1 + bytecode % 2;
		bytecode = cursor_u8(in);
	}
	if (bytecode >= image->bytecode_count)
		cursor_fail(in);
	else
		cursor_take(in, image->bytecode_sizes[scale * image->bytecode_count + bytecode] - 1);
}

/* Baseline code has a table of how much machine code there is for the prologue, and then for each bytecode in turn. */
int32_t v8_baseline_position(struct v8_heap *heap, const struct v8_code *code)
{
	const struct node_image *image = heap->image;
	CLEANUP(buffer_release) struct buffer table = { 0 };
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	uint32_t length = v8_small_integer(v8_word(&code->data, BYTECODE_LENGTH));
	if (!image->bytecode_count || length > V8_TABLE_MAX_BYTES ||
	    !v8_read_bytes(heap, v8_word(&code->object, image->version->code_positions), &table) ||
	    !v8_read(heap, code->data.pointer - V8_TAG + image->constants[V8_BYTECODE_START],
		     buffer_reserve(&bytes, length), length))
		return -1;
	struct cursor sizes = cursor_over(table.bytes, table.size), bytecodes = cursor_over(bytes.bytes, length);
	int64_t offset = FUNCTION_ENTRY_OFFSET;
	for (uint64_t end = cursor_varint(&sizes); end <= code->offset; end += cursor_varint(&sizes)) {
		offset = length - cursor_left(&bytecodes);
		skip_bytecode(image, &bytecodes);
		if (sizes.failed || bytecodes.failed)
			return -1;
	}
	return sizes.failed ? -1 : v8_bytecode_position(heap, &code->data, offset);
}
