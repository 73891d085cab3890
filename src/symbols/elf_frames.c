#include "symbols/elf_frames.h"

#define MAX_SCANNED_ENTRIES (1u << 20)
#define LEAST_BLOCK_ROWS 256u
/* Where a made table appears to lie. */
#define INDEX_ADDRESS (UINT64_C(1) << 63)

static const void *view(void *context, uint64_t address, size_t size)
{
	struct elf_frames *frames = context;
	if (address >= INDEX_ADDRESS)
		return bytes_within(frames->index->rows.items, frames->index->rows.count * sizeof(struct eh_frame_row),
				    address - INDEX_ADDRESS, size);
	return elf_windows_view(&frames->windows, address, size);
}

static int compare_rows(const void *left, const void *right)
{
	return COMPARE(((const struct eh_frame_row *)left)->function, ((const struct eh_frame_row *)right)->function);
}

static void make_index(struct elf_frames *frames)
{
	uint64_t base = frames->windows.elf->eh_frame, entry = base;
	for (size_t scanned = 0; entry && scanned < MAX_SCANNED_ENTRIES; scanned++) {
		struct code_range range;
		uint64_t next = eh_frame_scan(&frames->frame, entry, &range);
		if (range.start < range.end)
			vec_push(&frames->index->rows, (struct eh_frame_row){ range.start - base, entry - base });
		entry = next;
	}
	vec_sort(&frames->index->rows, compare_rows);
	frames->index->is_made = true;
}

void elf_frames_open(struct elf_frames *frames, const struct elf_file *elf, struct frame_index *index)
{
	*frames =
		(struct elf_frames){ .frame = { .view = view, .context = frames }, .windows = { elf }, .index = index };
	if (elf->eh_frame_header && eh_frame_open(&frames->frame, elf->eh_frame_header))
		return;
	if (!index->is_made)
		make_index(frames);
	frames->frame.base = elf->eh_frame;
	frames->frame.table = INDEX_ADDRESS;
	frames->frame.count = index->rows.count;
}

/* The first function of a block of the table. */
static uint64_t block_start(struct elf_frames *frames, uint32_t block, uint32_t block_rows)
{
	const struct eh_frame *frame = &frames->frame;
	int32_t *function = &frames->index->block_starts[block];
	if (!*function)
		elf_read_at(frames->windows.elf,
			    frame->table + (uint64_t)block * block_rows * sizeof(struct eh_frame_row), function,
			    sizeof(*function));
	return frame->base + *function;
}

uint32_t elf_frames_search(struct elf_frames *frames, uint64_t address)
{
	struct eh_frame part = frames->frame;
	if (part.table == INDEX_ADDRESS || part.count <= LEAST_BLOCK_ROWS)
		return eh_frame_search(&part, address);
	uint32_t block_rows = MAX(LEAST_BLOCK_ROWS, part.count / FRAME_INDEX_BLOCKS + 1);
	uint32_t low = 0;
	for (uint32_t high = (part.count - 1) / block_rows + 1; high - low > 1;) {
		uint32_t middle = low + (high - low) / 2;
		*(block_start(frames, middle, block_rows) <= address ? &low : &high) = middle;
	}
	uint32_t first = low * block_rows;
	part.table += (uint64_t)first * sizeof(struct eh_frame_row);
	part.count = MIN(part.count - first, block_rows);
	return first + eh_frame_search(&part, address);
}

void elf_frames_release(struct elf_frames *frames)
{
	elf_windows_release(&frames->windows);
}
