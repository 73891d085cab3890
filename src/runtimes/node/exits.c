#include "runtimes/node/exits.h"

#include <string.h>

#include "base/memory.h"
#include "unwind/cursor.h"
#include "unwind/machine.h"

/* A check is looked for this far to either side. */
#define REACH_BYTES 256
#define EXIT_BYTES 4
#define MAX_CALLS 16384

/* Elements of the code's data. All in this file is of V8 13.6. */
enum {
	DATA_TRANSLATIONS = 0,
	DATA_FIRST_EXIT_AT = 9,
	DATA_CHECK_COUNT = 10,
	DATA_EXITS = 12,
	EXIT_TRANSLATION = 1,
	EXIT_ELEMENTS = 3,
};

/* A translation is the list of operations that rebuilds the interpreter's frames. */
enum {
	FRAME_WITH_RETURN = 0,
	FRAME_WITHOUT_RETURN = 1,
	BEGIN_WITHOUT_FEEDBACK = 14,
	BEGIN_WITH_FEEDBACK = 15,
	REPEAT = 44, /* so many of an earlier translation's operations; a higher number holds the count itself */
};
static const uint8_t operand_counts[REPEAT] = { 6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 0, 3, 3, 1, 1, 1, 0, 1, 1,
						1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 2 };

struct nearest {
	uint64_t distance;
	uint32_t exit;
};

/* `end` is the offset after the call or the jump. */
static void offer(struct nearest *nearest, const struct v8_code *code, int64_t end, uint32_t exit)
{
	uint64_t distance = llabs(end - 1 - code->offset);
	if (distance < nearest->distance)
		*nearest = (struct nearest){ distance, exit };
}

static uint64_t take_number(struct cursor *in, size_t size)
{
	uint64_t number = 0;
	cursor_copy(in, &number, size);
	return number;
}

/* The table of safepoints follows the instructions. */
static void offer_calls(struct v8_heap *heap, const struct v8_code *code, struct nearest *nearest)
{
	struct {
		uint32_t slots, count, sizes, tagged_slots;
	} header;
	uint64_t table = code->start + code->size;
	if (!v8_read(heap, table, &header, sizeof(header)) || !(header.sizes & 1) || header.count > MAX_CALLS)
		return;
	size_t registers_bytes = header.sizes >> 1 & 7, pc_bytes = header.sizes >> 4 & 7;
	size_t exit_bytes = header.sizes >> 7 & 7, rest_bytes = pc_bytes + 1 + registers_bytes;
	size_t size = header.count * (pc_bytes + exit_bytes + rest_bytes);
	CLEANUP(buffer_release) struct buffer entries = { 0 };
	if (!size || !v8_read(heap, table + sizeof(header), buffer_reserve(&entries, size), size))
		return;
	for (struct cursor in = cursor_over(entries.bytes, size); cursor_left(&in); cursor_take(&in, rest_bytes)) {
		uint64_t end = take_number(&in, pc_bytes), exit = take_number(&in, exit_bytes);
		if (exit)
			offer(nearest, code, end, exit - 1);
	}
}

#if MACHINE_IS_ARM64

#define JUMP_BYTES 4
#define INSTRUCTION_ALIGNMENT 4

/* How far past its end a conditional jump leads: b.cond, cbz and tbz. 0 for any other instruction. */
static int64_t jump_distance(struct cursor in)
{
	uint32_t word = cursor_u32(&in);
	if ((word & 0xff000010) == 0x54000000 || (word & 0x7e000000) == 0x34000000)
		return ((int32_t)(word << 8) >> 13) * 4 - JUMP_BYTES;
	return (word & 0x7e000000) == 0x36000000 ? ((int32_t)(word << 13) >> 18) * 4 - JUMP_BYTES : 0;
}

#else

#define JUMP_BYTES 6
#define INSTRUCTION_ALIGNMENT 1

/* How far past its end a conditional jump leads. 0 for any other instruction. */
static int64_t jump_distance(struct cursor in)
{
	return (cursor_u16(&in) & 0xf0ff) == 0x800f ? (int32_t)cursor_u32(&in) : 0;
}

#endif

/* No table lists the checks. Each is a jump to its exit, and their exits come first. */
static void offer_checks(struct v8_heap *heap, const struct v8_code *code, struct nearest *nearest)
{
	uint8_t bytes[2 * REACH_BYTES];
	uint32_t exits = v8_small_integer(v8_element(heap, &code->data, DATA_FIRST_EXIT_AT));
	uint32_t count = v8_small_integer(v8_element(heap, &code->data, DATA_CHECK_COUNT));
	uint32_t first = (MAX(code->offset, REACH_BYTES) - REACH_BYTES) / INSTRUCTION_ALIGNMENT * INSTRUCTION_ALIGNMENT;
	size_t size = MIN(sizeof(bytes), code->size - first);
	if (!v8_read(heap, code->start + first, bytes, size))
		return;
	for (size_t at = 0; at + JUMP_BYTES <= size; at += INSTRUCTION_ALIGNMENT) {
		int64_t end = first + at + JUMP_BYTES, distance = jump_distance(cursor_over(bytes + at, JUMP_BYTES));
		uint64_t past = end + distance - exits;
		if (distance && past % EXIT_BYTES == 0 && past / EXIT_BYTES < count)
			offer(nearest, code, end, past / EXIT_BYTES);
	}
}

struct operation {
	uint8_t code;
	uint32_t operands[6];
};

static struct operation take_operation(struct cursor *in)
{
	struct operation operation = { cursor_u8(in) };
	if (operation.code > REPEAT)
		return (struct operation){ REPEAT, { operation.code - REPEAT - 1 } };
	for (size_t i = 0; i < (operation.code == REPEAT ? 1 : operand_counts[operation.code]); i++)
		operation.operands[i] = cursor_varint(in);
	return operation;
}

static int32_t signed_operand(uint32_t operand)
{
	return operand & 1 ? -(int32_t)(operand >> 1) : (int32_t)(operand >> 1);
}

static struct cursor translation_at(const struct buffer *translations, uint32_t start)
{
	struct cursor in = cursor_over(translations->bytes, translations->size);
	cursor_take(&in, start);
	return in;
}

/* The earlier translation is read in step with this one. */
static size_t read_frames(const struct buffer *translations, uint32_t start,
			  struct v8_exit_frame frames[V8_MAX_INLINED])
{
	struct cursor in = translation_at(translations, start);
	struct cursor earlier = translation_at(translations, start - take_operation(&in).operands[0]);
	take_operation(&earlier);
	size_t count = 0;
	for (uint32_t repeats = 0; repeats || cursor_left(&in);) {
		struct operation operation = repeats ? (struct operation){ REPEAT, { repeats } } : take_operation(&in);
		struct operation model = take_operation(&earlier);
		if (operation.code == REPEAT) {
			if (earlier.failed || !operation.operands[0])
				return 0;
			repeats = operation.operands[0] - 1;
			operation = model;
		}
		if (operation.code == BEGIN_WITHOUT_FEEDBACK || operation.code == BEGIN_WITH_FEEDBACK)
			break;
		if (operation.code != FRAME_WITH_RETURN && operation.code != FRAME_WITHOUT_RETURN)
			continue;
		/* They come from the outermost, which stays. */
		if (count == V8_MAX_INLINED)
			memmove(&frames[1], &frames[2], (--count - 1) * sizeof(*frames));
		frames[count++] = (struct v8_exit_frame){ signed_operand(operation.operands[1]),
							  signed_operand(operation.operands[0]) };
	}
	return in.failed ? 0 : count;
}

size_t v8_exit_frames(struct v8_heap *heap, const struct v8_code *code, struct v8_exit_frame frames[V8_MAX_INLINED])
{
	/* A build without WebAssembly numbers the operations otherwise. */
	if (!heap->image->constants[V8_FRAME_WASM])
		return 0;
	struct nearest nearest = { .distance = REACH_BYTES };
	offer_calls(heap, code, &nearest);
	if (nearest.distance)
		offer_checks(heap, code, &nearest);
	CLEANUP(buffer_release) struct buffer translations = { 0 };
	if (nearest.distance == REACH_BYTES ||
	    !v8_read_bytes(heap, v8_element(heap, &code->data, DATA_TRANSLATIONS), &translations))
		return 0;
	uint64_t start = v8_element(heap, &code->data, DATA_EXITS + nearest.exit * EXIT_ELEMENTS + EXIT_TRANSLATION);
	return read_frames(&translations, v8_small_integer(start), frames);
}
