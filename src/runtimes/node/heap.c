#include "runtimes/node/heap.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtimes/node/step_words.h"
#include "unwind/cursor.h"

#define LEAST_PAGE_BYTES 4096
#define MAX_STRING_DEPTH 32

enum {
	WEAK_BIT = 2,
	MAP_TYPE = 12,
	ARRAY_LENGTH = 8,
	ARRAY_START = 16,
	STRING_FIRST = 16,
	STRING_SECOND = 24,
};

/* The bits of a string's type. */
enum {
	SEQUENTIAL = 0,
	JOINED = 1,
	EXTERNAL = 2,
	SLICED = 3,
	REPRESENTATION = 7,
	IS_ONE_BYTE = 8,
	IS_UNCACHED = 16,
	FIRST_NON_STRING = 128,
};

static bool try_read(struct v8_heap *heap, uint64_t address, void *out, size_t size)
{
	if (heap->credit <= 0)
		return false;
	heap->credit -= V8_READ_COST + size;
	return target_read(heap->target, address, out, size);
}

bool v8_read(struct v8_heap *heap, uint64_t address, void *out, size_t size)
{
	bool is_read = try_read(heap, address, out, size);
	heap->has_failed |= !is_read;
	return is_read;
}

static bool read_start(struct v8_heap *heap, uint64_t pointer, struct v8_object *object)
{
	uint64_t address = pointer - V8_TAG;
	*object = (struct v8_object){ .pointer = pointer };
	/* A small object may be the last thing in its mapping. */
	return address % sizeof(uint64_t) == 0 &&
	       (try_read(heap, address, object->bytes, sizeof(object->bytes)) ||
		v8_read(heap, address, object->bytes,
			MIN(sizeof(object->bytes), LEAST_PAGE_BYTES - address % LEAST_PAGE_BYTES)));
}

static bool read_type(struct v8_heap *heap, struct v8_object *object)
{
	uint64_t map = v8_word(object, 0);
	size_t slot = node_check(map) % COUNT_OF(heap->types);
	if (!(map & V8_TAG))
		return false;
	if (heap->types[slot].map != map) {
		if (!v8_read(heap, map - V8_TAG + MAP_TYPE, &object->type, sizeof(object->type)))
			return false;
		heap->types[slot].map = map;
		heap->types[slot].type = object->type;
	}
	object->type = heap->types[slot].type;
	return true;
}

bool v8_load(struct v8_heap *heap, uint64_t pointer, struct v8_object *object)
{
	bool is_read = read_start(heap, pointer & ~(uint64_t)WEAK_BIT, object);
	if (is_read && !(v8_word(object, 0) & V8_TAG))
		is_read = read_start(heap, v8_word(object, 0) + V8_TAG, object);
	if (is_read && read_type(heap, object))
		return true;
	*object = (struct v8_object){ 0 };
	return false;
}

bool v8_load_as(struct v8_heap *heap, uint64_t pointer, enum v8_constant type, struct v8_object *object)
{
	return v8_load(heap, pointer, object) && object->type == heap->image->constants[type];
}

static struct cursor cursor_at(const struct v8_object *object, size_t offset)
{
	struct cursor in = cursor_over(object->bytes, sizeof(object->bytes));
	cursor_take(&in, offset);
	return in;
}

uint64_t v8_word(const struct v8_object *object, size_t offset)
{
	struct cursor in = cursor_at(object, offset);
	return cursor_u64(&in);
}

uint32_t v8_u32(const struct v8_object *object, size_t offset)
{
	struct cursor in = cursor_at(object, offset);
	return cursor_u32(&in);
}

uint64_t v8_field(struct v8_heap *heap, const struct v8_object *object, uint64_t offset)
{
	uint64_t word;
	if (offset + sizeof(word) <= sizeof(object->bytes))
		return v8_word(object, offset);
	return v8_read(heap, object->pointer - V8_TAG + offset, &word, sizeof(word)) ? word : 0;
}

static uint32_t array_length(const struct v8_object *array)
{
	return v8_small_integer(v8_word(array, ARRAY_LENGTH));
}

uint64_t v8_element(struct v8_heap *heap, const struct v8_object *array, uint32_t index)
{
	return index < array_length(array) ? v8_field(heap, array, ARRAY_START + index * sizeof(uint64_t)) : 0;
}

bool v8_read_bytes(struct v8_heap *heap, uint64_t pointer, struct buffer *out)
{
	struct v8_object array;
	/* In the place of a table that was never made is `undefined`, whose first field reads as a huge length. */
	if (!v8_load(heap, pointer, &array) || array_length(&array) > V8_TABLE_MAX_BYTES)
		return false;
	size_t size = array_length(&array);
	if (size && !v8_read(heap, array.pointer - V8_TAG + ARRAY_START, buffer_reserve(out, size), size))
		return false;
	out->size += size;
	return true;
}

uint32_t v8_string_length(const struct v8_object *object)
{
	return object->type < FIRST_NON_STRING ? v8_u32(object, V8_STRING_LENGTH) : 0;
}

static bool read_flat(struct v8_heap *heap, const struct v8_object *string, uint64_t start, uint32_t first,
		      uint32_t count, uint16_t *out)
{
	if (!(string->type & IS_ONE_BYTE))
		return v8_read(heap, start + first * sizeof(*out), out, count * sizeof(*out));
	if (!v8_read(heap, start + first, out, count))
		return false;
	/* From the end, in place, and sixteen at a time so that the compiler vectorises it. */
	for (uint8_t bytes[16]; count >= sizeof(bytes);) {
		count -= sizeof(bytes);
		memcpy(bytes, (const uint8_t *)out + count, sizeof(bytes));
		for (size_t i = 0; i < sizeof(bytes); i++)
			out[count + i] = bytes[i];
	}
	while (count--)
		out[count] = ((const uint8_t *)out)[count];
	return true;
}

static bool read_characters(struct v8_heap *heap, const struct v8_object *string, uint32_t first, uint32_t count,
			    uint16_t *out, int depth)
{
	if (!count)
		return true;
	if ((uint64_t)first + count > v8_string_length(string) || depth++ == MAX_STRING_DEPTH)
		return false;
	int representation = string->type & REPRESENTATION;
	if (representation == SEQUENTIAL)
		return read_flat(heap, string, string->pointer - V8_TAG + STRING_FIRST, first, count, out);
	if (representation == EXTERNAL)
		return !(string->type & IS_UNCACHED) &&
		       read_flat(heap, string, v8_word(string, STRING_SECOND), first, count, out);
	struct v8_object part;
	if (!v8_load(heap, v8_word(string, STRING_FIRST), &part))
		return false;
	if (representation == SLICED)
		first += v8_small_integer(v8_word(string, STRING_SECOND));
	if (representation != JOINED)
		return read_characters(heap, &part, first, count, out, depth);
	uint32_t length = v8_string_length(&part), taken = MIN(count, length - MIN(first, length));
	return read_characters(heap, &part, first, taken, out, depth) &&
	       (taken == count ||
		(v8_load(heap, v8_word(string, STRING_SECOND), &part) &&
		 read_characters(heap, &part, first + taken - length, count - taken, out + taken, depth)));
}

bool v8_read_characters(struct v8_heap *heap, const struct v8_object *string, uint32_t first, uint32_t count,
			uint16_t *out)
{
	return read_characters(heap, string, first, count, out, 0);
}

static bool is_surrogate(uint32_t unit, uint32_t half)
{
	return (unit & ~0x3ffu) == half;
}

bool v8_read_text(struct v8_heap *heap, uint64_t pointer, struct buffer *out)
{
	const uint32_t high = 0xd800, low = 0xdc00, replacement = 0xfffd;
	uint16_t units[V8_TEXT_MAX_CHARACTERS];
	struct v8_object string;
	if (!(pointer & V8_TAG))
		return true;
	if (!v8_load(heap, pointer, &string))
		return false;
	uint32_t count = MIN(v8_string_length(&string), COUNT_OF(units));
	if (!v8_read_characters(heap, &string, 0, count, units))
		return false;
	for (uint32_t i = 0; i < count; i++) {
		uint32_t point = units[i];
		if (is_surrogate(point, high) && i + 1 < count && is_surrogate(units[i + 1], low))
			point = 0x10000 + ((point - high) << 10) + (units[++i] - low);
		else if (!point || is_surrogate(point, high) || is_surrogate(point, low))
			point = replacement;
		text_append_code_point(out, point);
	}
	return true;
}
