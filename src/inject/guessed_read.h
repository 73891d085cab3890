/*
 * Reads where a guess has led the walk. Trying a page first is not enough there, since it may be another thread's, and
 * be unmapped before it is read. So off the thread's own stack the kernel makes the copy.
 */
#pragma once

#include "inject/page_probe.h"
#include "unwind/eh_frame.h"

#define GUESSED_BLOCK_BYTES 1024
#define GUESSED_MAX_PIECES 64

/* One for each thread. */
struct guessed_reader {
	struct code_range stack; /* the thread's own, as far down as it has been seen to go */
	uint64_t block_address;	 /* 0 if there is none */
	bool is_refused;	 /* by a sandbox, which never relents */
	uint8_t block[GUESSED_BLOCK_BYTES];
	struct iovec pieces[GUESSED_MAX_PIECES]; /* here, since a signal stack may be nearly full */
};

/* Takes a zeroed one on the thread that it is for, or one that a fork has copied. */
void guessed_reader_init(struct guessed_reader *reader);
/* At a walk's first guess. `sp` is where the walk started. */
void guessed_reader_begin(struct guessed_reader *reader, struct page_probe *probe, uint64_t sp);
/* False also if a sandbox refuses the copy. */
bool guessed_read(struct guessed_reader *reader, uint64_t address, void *out, size_t size);
/* Copies `size` bytes from each address, end to end, in one call. Returns how many it copied before one failed. */
size_t guessed_gather(struct guessed_reader *reader, const uint64_t *addresses, size_t count, void *out, size_t size);
