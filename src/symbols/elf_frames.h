/* An ELF file's .eh_frame, read through a few small windows so that none of it has to be held in memory. */
#pragma once

#include "symbols/elf_windows.h"
#include "unwind/eh_frame.h"

#define FRAME_INDEX_BLOCKS 512

/* What speeds up the search of one file. Zeroed at first; kept between uses. */
struct frame_index {
	/* The first `function` in each equal part of the file's own table; 0 until it is read. */
	int32_t block_starts[FRAME_INDEX_BLOCKS];
	/* A table made for a file that has none, as static executables do not. */
	VEC(struct eh_frame_row) rows;
	bool is_made;
};

/* Lives for one job, and must not move. */
struct elf_frames {
	struct eh_frame frame;
	struct frame_index *index;
	struct elf_windows windows; /* for the search table, the CIE, the function, and one to spare */
};

/* A file with no usable .eh_frame gives a `frame` with no functions. */
void elf_frames_open(struct elf_frames *frames, const struct elf_file *elf, struct frame_index *index);
/* As eh_frame_search(), in fewer reads. */
uint32_t elf_frames_search(struct elf_frames *frames, uint64_t address);
void elf_frames_release(struct elf_frames *frames);
