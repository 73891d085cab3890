/* The freestanding readers of src/unwind, over bytes in memory with no room to spare. */
#include "collect/python_code.h"
#include "fuzz.h"
#include "symbols/elf_windows.h"
#include "unwind/call_site.h"
#include "unwind/eh_frame.h"
#include "unwind/python_layout.h"
#include "unwind/search.h"

#define MOST_FUNCTIONS 8

/* The input is code, tables and stack at once, from address 0. */
struct unwind_memory {
	struct bytes bytes;
	struct eh_frame frame;
	void *viewed;
};

/* A copy, so that a view that is read too far, or for too long, shows. */
static const void *view(void *context, uint64_t address, size_t size)
{
	struct unwind_memory *memory = context;
	const void *bytes = bytes_within(memory->bytes.start, memory->bytes.size, address, size);
	free(memory->viewed);
	return memory->viewed = bytes ? memory_copy(bytes, size) : NULL;
}

static bool read_bytes(void *context, uint64_t address, void *out, size_t size)
{
	const struct unwind_memory *memory = context;
	struct cursor in = cursor_over(memory->bytes.start, memory->bytes.size);
	cursor_take(&in, address);
	return cursor_copy(&in, out, size);
}

UNWIND_INLINE bool unwind_read(struct unwind_memory *memory, uint64_t address, void *out, uint32_t size)
{
	return read_bytes(memory, address, out, size);
}

UNWIND_INLINE bool unwind_is_code(struct unwind_memory *memory, uint64_t address)
{
	return address < memory->bytes.size;
}

UNWIND_INLINE bool unwind_find_rule(struct unwind_memory *memory, const struct unwind_state *state,
				    struct unwind_rule *rule)
{
	*rule = eh_frame_rule_at(&memory->frame, unwind_address(state));
	return unwind_is_code(memory, unwind_address(state));
}

UNWIND_INLINE enum call_kind unwind_call_before(struct unwind_memory *memory, uint64_t pc, bool *reaches_undescribed)
{
	uint64_t target;
	*reaches_undescribed = true;
	return call_site_before(read_bytes, memory, pc, &target);
}

/* The tables in BPF are searched, so rules must come in order and within their function. */
static bool require_order(void *context, struct code_range range, const struct unwind_rule *rule)
{
	struct code_range *left = context;
	REQUIRE(left->start <= range.start && range.start < range.end && range.end <= left->end);
	REQUIRE(rule->kind <= RULE_SIGNAL && rule->cfa_register < REGISTER_COUNT);
	left->start = range.end;
	return true;
}

/* It starts with 16 bits each for the address of .eh_frame_hdr, the program counter and the stack pointer. */
static void read_frames(struct bytes input)
{
	struct unwind_memory memory = { input, { view, &memory } };
	struct cursor in = cursor_over(input.start, input.size);
	bool is_open = eh_frame_open(&memory.frame, cursor_u16(&in));
	struct unwind_state state = { .pc = cursor_u16(&in), .is_interrupted = true };
	state.registers[REGISTER_SP] = state.registers[REGISTER_FP] = cursor_u16(&in);
	struct code_range range;
	uint64_t entry = 0;
	for (uint32_t i = 0; is_open && i < MIN(memory.frame.count, MOST_FUNCTIONS); i++)
		if (eh_frame_function(&memory.frame, i, &range, &entry))
			eh_frame_visit(&memory.frame, entry, require_order, &range);
	for (int i = 0; entry && i < MOST_FUNCTIONS; i++)
		entry = eh_frame_scan(&memory.frame, entry, &range);
	struct native_frame frames[MOST_FUNCTIONS];
	if (is_open) {
		eh_frame_entry_point(&memory.frame, state.pc);
		search_walk(&memory, state, &(struct native_walk){ frames, COUNT_OF(frames) });
	}
	free(memory.viewed);
}

static void read_python_code(struct bytes input)
{
	struct cursor in = cursor_over(input.start, input.size);
	struct python_lines lines = { .format = cursor_u8(&in) };
	uint32_t width = cursor_u8(&in);
	lines.first_line = cursor_u32(&in);
	uint64_t position = cursor_u64(&in);
	struct bytes name = fuzz_piece(&in);
	lines.size = cursor_left(&in);
	lines.table = in.at;
	python_line_at(&lines, position);
	struct python_text text = { name.start, name.size, width };
	struct python_code *code = python_code_new(1, text, text, lines);
	python_line_at(&code->lines, UINT64_MAX);
	python_code_free(code);
}

static void read_python_layout(struct bytes input)
{
	struct cursor in = cursor_over(input.start, input.size);
	struct python_layout layout;
	uint64_t version = cursor_u64(&in);
	python_layout_find(version, in.at, cursor_left(&in), &layout);
}

void fuzz_unwind(struct bytes input)
{
	static fuzz_target *const targets[] = { read_frames, read_python_code, read_python_layout };
	fuzz_choose(input, targets, COUNT_OF(targets));
}
