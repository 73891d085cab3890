#include "collect/perf_ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

static void close_ring(const struct perf_ring *ring)
{
	munmap(ring->page, ring->page_bytes + ring->data_bytes);
	close(ring->fd);
}

static void remove_ring(perf_rings *rings, int cpu)
{
	vec_each(ring, rings) {
		if (ring->cpu == cpu) {
			close_ring(ring);
			*ring = rings->items[--rings->count];
			return;
		}
	}
}

struct error *perf_rings_add(perf_rings *rings, int *fd, int cpu, size_t data_bytes)
{
	remove_ring(rings, cpu);
	size_t page_bytes = sysconf(_SC_PAGESIZE);
	data_bytes = MAX(data_bytes, page_bytes);
	void *page = mmap(NULL, page_bytes + data_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
	if (page == MAP_FAILED)
		return error_remedy(error_errno(errno, "cannot map the perf ring of CPU %d", cpu),
				    "raise the locked-memory limit, or add the capability IPC_LOCK");
	vec_push(rings, (struct perf_ring){ take_fd(fd), cpu, page, page_bytes, data_bytes });
	return NULL;
}

void perf_rings_release(perf_rings *rings)
{
	vec_each(ring, rings)
		close_ring(ring);
	vec_release(rings);
}

static void copy_out(const struct perf_ring *ring, uint64_t position, void *out, size_t size)
{
	const uint8_t *data = (const uint8_t *)ring->page + ring->page_bytes;
	size_t start = position & (ring->data_bytes - 1), before_wrap = MIN(size, ring->data_bytes - start);
	memcpy(out, data + start, before_wrap);
	memcpy((uint8_t *)out + before_wrap, data, size - before_wrap);
}

void perf_rings_drain(perf_rings *rings, void *room, size_t room_bytes, perf_record_visitor *visit, void *context)
{
	vec_each(ring, rings) {
		uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
		struct perf_event_header header;
		for (uint64_t tail = ring->page->data_tail; tail < head; tail += MAX(header.size, sizeof(header))) {
			copy_out(ring, tail, &header, sizeof(header));
			if (header.size > room_bytes)
				continue;
			copy_out(ring, tail, room, header.size);
			visit(context, room, header.size);
		}
		__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_RELEASE);
	}
}
