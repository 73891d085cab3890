/* A process as a runtime sees it: memory that is untrusted and changes under us, and a place to keep what was read. */
#pragma once

#include <sys/types.h>

#include "base/clock.h"
#include "base/map.h"

#define TARGET_CACHE_MAX_BYTES (16u << 20)
#define TARGET_CACHE_ITEM_MAX_BYTES (1u << 20)
/* An item that has gone unused for between one and two of these is dropped, as are all those of an ended process. */
#define TARGET_CACHE_AGE_NS (240 * SECOND_NS)

#define TARGET_BLOCK_BYTES 512
#define TARGET_BLOCKS 128

/* One for all processes, so that the bound is too. A zeroed one is empty. */
struct target_cache {
	struct map recent, older; /* an item moves to `recent` when it is used */
	size_t recent_bytes;
	int64_t aged_ns;
	size_t indexed_entries; /* that the perf maps of all processes hold, which share a bound too */
	/* For target_peek(). A block is valid for the seed that it was read with, until `moment` moves on. */
	uint64_t moment;
	struct target_block {
		uint64_t address, seed, moment;
		uint8_t bytes[TARGET_BLOCK_BYTES];
	} blocks[TARGET_BLOCKS];
};

struct target {
	pid_t pid;
	pid_t live_thread; /* a way into /proc, even after the leader has exited */
	uint64_t seed;	   /* random: no other process or program has it */
	int memory_fd;	   /* -1 until the first read */
	struct target_cache *cache;
};

/* False unless all of it can be read, as when the process has ended or runs another program. */
bool target_read(struct target *target, uint64_t address, void *out, size_t size);
/* The same in fewer system calls: what has been read since target_forget_blocks() may be given again. */
bool target_peek(struct target *target, uint64_t address, void *out, size_t size);
void target_forget_blocks(struct target_cache *cache);
/* 0 if it cannot be read. */
uint64_t target_read_word(struct target *target, uint64_t address);
/* A string that ends in NUL, cut to fit. "" if it cannot be read. */
void target_read_text(struct target *target, uint64_t address, char *out, size_t capacity);

/* What was kept under this key for this process, or NULL. Items stay valid until the present stack has been named. */
void *target_find(struct target *target, uint64_t key);
/* Zeroed room that replaces what the key had; it must own nothing. NULL past TARGET_CACHE_ITEM_MAX_BYTES. */
void *target_keep(struct target *target, uint64_t key, size_t size);

/* Drops what has gone unused for longest, once over the bound or the age. Call between stacks. */
void target_cache_trim(struct target_cache *cache, int64_t now_ns);
void target_cache_release(struct target_cache *cache);
