#include "unwind/eh_frame.h"

#include "unwind/cfi.h"

/* DW_EH_PE_*: how a pointer is stored, in the low four bits, and what it counts from. */
enum {
	POINTER_ABSOLUTE = 0x00,
	POINTER_ULEB = 0x01,
	POINTER_U16 = 0x02,
	POINTER_U32 = 0x03,
	POINTER_U64 = 0x04,
	POINTER_SLEB = 0x09,
	POINTER_S16 = 0x0a,
	POINTER_S32 = 0x0b,
	POINTER_S64 = 0x0c,
	POINTER_FROM_ITSELF = 0x10,
	POINTER_FROM_HEADER = 0x30,
};

/* CIEs are a few dozen bytes. The bound keeps a crafted one from being run again for each of a million functions. */
#define CIE_MAX_BYTES 256
#define ENTRY_POINT_MAX_BYTES 128

struct cie {
	struct cfi_machine machine;
	uint8_t pointer_encoding;
	bool has_augmentation_data;
};

static struct cursor view(const struct eh_frame *frame, uint64_t address, size_t size)
{
	const void *bytes = frame->view(frame->context, address, size);
	return bytes ? cursor_over(bytes, size) : (struct cursor){ .failed = true };
}

static uint64_t read_number(struct cursor *in, uint8_t encoding)
{
	switch (encoding & 0x0f) {
	case POINTER_ABSOLUTE:
	case POINTER_U64:
	case POINTER_S64:
		return cursor_u64(in);
	case POINTER_ULEB:
		return cursor_varint(in);
	case POINTER_SLEB:
		return cursor_sleb(in);
	case POINTER_U16:
		return cursor_u16(in);
	case POINTER_S16:
		return (int16_t)cursor_u16(in);
	case POINTER_U32:
		return cursor_u32(in);
	case POINTER_S32:
		return (int32_t)cursor_u32(in);
	default:
		cursor_fail(in);
		return 0;
	}
}

static bool read_augmentation(const char *letters, struct cursor data, struct cie *cie)
{
	for (; *letters; letters++) {
		if (*letters == 'R')
			cie->pointer_encoding = cursor_u8(&data);
		else if (*letters == 'P')
			read_number(&data, cursor_u8(&data));
		else if (*letters == 'L')
			cursor_u8(&data);
		else if (*letters == 'S')
			cie->machine.is_signal_frame = true;
		else if (*letters != 'B' && *letters != 'G') /* Arm's second key and tagged frames, with no data */
			break;
	}
	return !data.failed;
}

static bool read_cie(const struct eh_frame *frame, uint64_t address, struct cie *cie)
{
	struct cursor in = view(frame, address, 4);
	uint32_t size = cursor_u32(&in);
	if (in.failed || size > CIE_MAX_BYTES)
		return false;
	in = view(frame, address + 4, size);
	uint32_t id = cursor_u32(&in);
	uint8_t version = cursor_u8(&in);
	const char *augmentation = cursor_string(&in);
	*cie = (struct cie){ .has_augmentation_data = *augmentation == 'z' };
	cie->machine.code_alignment = cursor_varint(&in);
	cie->machine.data_alignment = cursor_sleb(&in);
	cie->machine.return_column = version == 1 ? cursor_u8(&in) : cursor_varint(&in);
	if (id || (version != 1 && version != 3) || (*augmentation && !cie->has_augmentation_data))
		return false;
	if (cie->has_augmentation_data &&
	    !read_augmentation(augmentation + 1, cursor_slice(&in, cursor_varint(&in)), cie))
		return false;
	return cfi_start(&cie->machine, in);
}

/* Leaves `instructions` at the function's call frame instructions. */
static bool read_fde(const struct eh_frame *frame, uint64_t address, struct cie *cie, struct code_range *range,
		     struct cursor *instructions)
{
	struct cursor in = view(frame, address, 8);
	uint32_t size = cursor_u32(&in), cie_distance = cursor_u32(&in);
	if (size < 4 || size > EH_FRAME_MAX_ENTRY_BYTES || !cie_distance ||
	    !read_cie(frame, address + 4 - cie_distance, cie))
		return false;
	in = view(frame, address + 8, size - 4);
	uint8_t relative_to = cie->pointer_encoding & 0xf0;
	range->start = read_number(&in, cie->pointer_encoding) + (relative_to ? address + 8 : 0);
	range->end = range->start + read_number(&in, cie->pointer_encoding);
	if (cie->has_augmentation_data)
		cursor_take(&in, cursor_varint(&in));
	*instructions = in;
	return !in.failed && range->start <= range->end && (!relative_to || relative_to == POINTER_FROM_ITSELF);
}

static bool read_range(const struct eh_frame *frame, uint64_t entry, struct code_range *range)
{
	struct cie cie;
	struct cursor instructions;
	return read_fde(frame, entry, &cie, range, &instructions);
}

bool eh_frame_open(struct eh_frame *frame, uint64_t header)
{
	/* Every linker writes four-byte fields, and a table of anything else could not be searched. */
	const size_t header_bytes = 12;
	struct cursor in = view(frame, header, header_bytes);
	uint8_t version = cursor_u8(&in), section_encoding = cursor_u8(&in);
	uint8_t count_encoding = cursor_u8(&in), table_encoding = cursor_u8(&in);
	read_number(&in, section_encoding);
	uint64_t count = read_number(&in, count_encoding);
	if (in.failed || cursor_left(&in) || version != 1 || table_encoding != (POINTER_FROM_HEADER | POINTER_S32))
		return false;
	frame->base = header;
	frame->table = header + header_bytes;
	frame->count = count;
	return true;
}

static bool read_row(const struct eh_frame *frame, uint32_t position, struct eh_frame_row *row)
{
	if (position >= frame->count)
		return false;
	struct cursor in = view(frame, frame->table + (uint64_t)position * sizeof(*row), sizeof(*row));
	return cursor_copy(&in, row, sizeof(*row));
}

uint32_t eh_frame_search(const struct eh_frame *frame, uint64_t address)
{
	uint32_t low = 0;
	for (uint32_t high = frame->count; high - low > 1;) {
		uint32_t middle = low + (high - low) / 2;
		struct eh_frame_row row;
		if (read_row(frame, middle, &row) && frame->base + row.function <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

bool eh_frame_listed(const struct eh_frame *frame, uint32_t position, uint64_t *start, uint64_t *entry)
{
	struct eh_frame_row row;
	if (!read_row(frame, position, &row))
		return false;
	*start = frame->base + row.function;
	*entry = frame->base + row.entry;
	return true;
}

bool eh_frame_function(const struct eh_frame *frame, uint32_t position, struct code_range *range, uint64_t *entry)
{
	uint64_t start;
	return eh_frame_listed(frame, position, &start, entry) && read_range(frame, *entry, range);
}

size_t eh_frame_visit(const struct eh_frame *frame, uint64_t entry, eh_frame_visitor *visit, void *context)
{
	struct cie cie;
	struct code_range range;
	struct cursor instructions;
	if (!read_fde(frame, entry, &cie, &range, &instructions))
		return 0;
	cfi_run(&cie.machine, instructions, range, visit, context);
	return cursor_left(&instructions);
}

struct rule_search {
	uint64_t address;
	struct unwind_rule rule;
};

static bool keep_matching_rule(void *context, struct code_range range, const struct unwind_rule *rule)
{
	struct rule_search *search = context;
	if (range.start <= search->address && search->address < range.end)
		search->rule = *rule;
	return range.end <= search->address;
}

struct unwind_rule eh_frame_rule_at(const struct eh_frame *frame, uint64_t address)
{
	struct rule_search search = { .address = address };
	struct eh_frame_row row;
	if (read_row(frame, eh_frame_search(frame, address), &row))
		eh_frame_visit(frame, frame->base + row.entry, keep_matching_rule, &search);
	return search.rule;
}

struct code_range eh_frame_entry_point(const struct eh_frame *frame, uint64_t entry_point)
{
	struct code_range gap = { entry_point, entry_point ? entry_point + ENTRY_POINT_MAX_BYTES : 0 }, function;
	uint64_t entry;
	uint32_t position = eh_frame_search(frame, entry_point);
	for (uint32_t i = 0; i < 2 && eh_frame_function(frame, position + i, &function, &entry); i++)
		if (function.end > gap.start && function.start < gap.end)
			gap.end = function.start > gap.start ? function.start : gap.start;
	return gap;
}

uint64_t eh_frame_scan(const struct eh_frame *frame, uint64_t entry, struct code_range *range)
{
	struct cursor in = view(frame, entry, 4);
	uint32_t size = cursor_u32(&in);
	if (!read_range(frame, entry, range))
		*range = (struct code_range){ 0 };
	return size && size <= EH_FRAME_MAX_ENTRY_BYTES ? entry + 4 + size : 0;
}
