/* Tells whether this process's memory can be read, with a system call that no sandbox forbids. For one walk. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "inject/guarded_read.h"
#include "inject/raw_call.h"

#define PAGE_PROBE_SLOTS 512

/* Zeroed, it knows of no page. */
struct page_probe {
	uint64_t is_known[PAGE_PROBE_SLOTS / 64]; /* a bit for each slot, so that forgetting touches little */
	uint64_t readable[PAGE_PROBE_SLOTS];
};

static inline void page_probe_forget(struct page_probe *probe)
{
	memset(probe->is_known, 0, sizeof(probe->is_known));
}

/* The kernel fetches the new mask before it finds that it was not told what to do with it. */
static inline bool page_is_readable(uint64_t page)
{
	return RAW_CALL(SYS_rt_sigprocmask, -1, page * GUARDED_PAGE_BYTES, NULL, sizeof(uint64_t)) == -EINVAL;
}

static inline bool page_probe_page(struct page_probe *probe, uint64_t page)
{
	uint64_t slot = page % PAGE_PROBE_SLOTS, bit = UINT64_C(1) << slot % 64;
	if (probe->is_known[slot / 64] & bit && probe->readable[slot] == page)
		return true;
	if (!page || !page_is_readable(page))
		return false;
	probe->is_known[slot / 64] |= bit;
	probe->readable[slot] = page;
	return true;
}

static inline bool page_probe_range(struct page_probe *probe, uint64_t address, size_t size)
{
	uint64_t last = address + (size ? size - 1 : 0);
	for (uint64_t page = address / GUARDED_PAGE_BYTES; page <= last / GUARDED_PAGE_BYTES; page++)
		if (!page_probe_page(probe, page))
			return false;
	return last >= address;
}
