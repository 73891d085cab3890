/* The ring of one perf event on one CPU. It owns the event. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vec.h"

struct perf_ring {
	int fd, cpu;
	struct perf_event_mmap_page *page;
	size_t page_bytes, data_bytes;
};

typedef VEC(struct perf_ring) perf_rings;

/* Takes `*fd` if it succeeds, in place of any ring of that CPU. `data_bytes` is a power of two, and is raised to a
 * page. */
struct error *perf_rings_add(perf_rings *rings, int *fd, int cpu, size_t data_bytes);
void perf_rings_release(perf_rings *rings);

typedef void perf_record_visitor(void *context, void *record, size_t size);
/* Copies each record, with its header, to `room` and visits it there. Those that do not fit are passed over. */
void perf_rings_drain(perf_rings *rings, void *room, size_t room_bytes, perf_record_visitor *visit, void *context);
