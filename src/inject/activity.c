#include "inject/activity.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "inject/futex.h"
#include "inject/hash.h"
#include "inject/kernel_names.h"

#define NAME_CACHE_SLOTS 128
/* About the size that NVIDIA's samples use. */
#define LEAST_BUFFER_BYTES 8192
/* What is offered is this much short of a whole number of pages, by which a buffer is known as ours when it is back. */
#define SIZE_STEP_BYTES 4096
#define SIZE_MARK_BYTES 104
#define FILLING_NS (FUTEX_SECOND_NS / 2)

/* Good for one buffer only: after an unload, another name may take the address. */
struct name_cache {
	const char *addresses[NAME_CACHE_SLOTS];
	uint64_t keys[NAME_CACHE_SLOTS];
};

/* From malloc, because a profiler that takes CUPTI over is given our buffers, and may free them. */
static uint8_t *new_buffer(void)
{
	return malloc(ACTIVITY_BUFFER_BYTES);
}

void activity_init(struct activity *activity, const struct cupti *cupti, struct ring_writer *writer)
{
	activity->cupti = cupti;
	activity->writer = writer;
	gate_init(&activity->gate);
	for (size_t i = 0; i < ACTIVITY_SPARE_BUFFERS; i++)
		activity->spares[i] = new_buffer();
}

uint8_t *activity_lend_buffer(struct activity *activity)
{
	activity->lent++;
	for (size_t i = 0; i < ACTIVITY_SPARE_BUFFERS; i++) {
		uint8_t *buffer = atomic_exchange(&activity->spares[i], NULL);
		if (buffer)
			return buffer;
	}
	return new_buffer();
}

/* On a GPU that is never idle a buffer comes back only when it is full, so it should fill in about FILLING_NS. */
size_t activity_choose_size(struct activity *activity)
{
	int64_t now_ns = futex_now_ns(), elapsed_ns = now_ns - atomic_exchange(&activity->offered_ns, now_ns);
	int64_t size =
		activity->offered_bytes * FILLING_NS / (elapsed_ns > FILLING_NS / 4 ? elapsed_ns : FILLING_NS / 4);
	size = size < LEAST_BUFFER_BYTES      ? LEAST_BUFFER_BYTES
	       : size > ACTIVITY_BUFFER_BYTES ? ACTIVITY_BUFFER_BYTES
					      : size;
	activity->offered_bytes = size;
	return size - size % SIZE_STEP_BYTES - SIZE_MARK_BYTES;
}

/* Another user of CUPTI may have lent it. */
static bool is_ours(const uint8_t *buffer, size_t size)
{
	return buffer && size < ACTIVITY_BUFFER_BYTES && (size + SIZE_MARK_BYTES) % SIZE_STEP_BYTES == 0;
}

static void keep_buffer(struct activity *activity, uint8_t *buffer)
{
	activity->lent--;
	for (size_t i = 0; i < ACTIVITY_SPARE_BUFFERS; i++) {
		uint8_t *none = NULL;
		if (atomic_compare_exchange_strong(&activity->spares[i], &none, buffer))
			return;
	}
	free(buffer);
}

/* Where a sandbox forbids the guarded read, the pointer has to be trusted. */
static __attribute__((noinline)) uint64_t define_doubtful_name(struct ring_writer *writer, const char *text)
{
	char scratch[RING_MAX_TEXT_BYTES];
	errno = 0;
	uint64_t key = kernel_names_define_doubtful(writer, text, scratch);
	return errno && errno != EFAULT ? kernel_names_define(writer, text) : key;
}

static uint64_t name_key(struct activity *activity, struct name_cache *cache, const char *text)
{
	size_t slot = hash_word(0, (uintptr_t)text) % NAME_CACHE_SLOTS;
	if (text && cache->addresses[slot] != text) {
		cache->addresses[slot] = text;
		cache->keys[slot] =
			(activity->has_unloaded ? define_doubtful_name : kernel_names_define)(activity->writer, text);
	}
	return text ? cache->keys[slot] : 0;
}

static struct ring_work kernel_of(struct activity *activity, struct name_cache *names, const struct abi_kernel *record)
{
	return (struct ring_work){
		.start_ns = record->start_ns,
		.end_ns = record->end_ns,
		.name = name_key(activity, names, record->name),
		.correlation = record->correlation,
		.device = record->device,
		.stream = record->stream,
		.grid_x = record->grid_x,
		.grid_y = record->grid_y,
		.grid_z = record->grid_z,
		.block_x = record->block_x,
		.block_y = record->block_y,
		.block_z = record->block_z,
	};
}

static struct ring_work transfer_of(const struct abi_transfer *record)
{
	return (struct ring_work){
		.start_ns = record->start_ns,
		.end_ns = record->end_ns,
		.bytes = record->bytes,
		.correlation = record->kind == ABI_KIND_PEER_COPY ? record->peer_correlation : record->correlation,
		.runtime_correlation = record->kind == ABI_KIND_COPY ? record->runtime_correlation : 0,
		.device = record->device,
		.stream = record->stream,
		.kind = record->kind == ABI_KIND_MEMSET ? RING_WORK_MEMSET : RING_WORK_COPY,
		.direction = record->direction,
		.source = record->source,
		.destination = record->destination,
	};
}

/* A whole graph counts as one kernel. */
static struct ring_work graph_of(struct activity *activity, const struct abi_graph *record)
{
	char name[32];
	snprintf(name, sizeof(name), "cudaGraph_%u", record->graph);
	return (struct ring_work){
		.start_ns = record->start_ns,
		.end_ns = record->end_ns,
		.name = kernel_names_define(activity->writer, name),
		.correlation = record->correlation,
		.device = record->device < RING_MAX_DEVICES ? record->device : 0,
		.stream = record->stream,
	};
}

static void write_work(struct activity *activity, struct name_cache *names, const void *record)
{
	uint32_t kind = *(const uint32_t *)record;
	struct ring_work work;
	if (kind == ABI_KIND_CONCURRENT_KERNEL)
		work = kernel_of(activity, names, record);
	else if (kind == ABI_KIND_COPY || kind == ABI_KIND_PEER_COPY || kind == ABI_KIND_MEMSET)
		work = transfer_of(record);
	else if (kind == ABI_KIND_GRAPH)
		work = graph_of(activity, record);
	else
		return;
	if (!gate_is_always_open(&activity->gate) &&
	    !gate_admits(&activity->gate, work.correlation, (int64_t)work.start_ns))
		return;
	if (!ring_write(activity->writer, RING_WORK, &work, sizeof(work)))
		ring_count_loss(activity->writer, RING_LOSS_KERNELS, 1);
}

void activity_take_buffer(struct activity *activity, uint8_t *buffer, size_t size, size_t valid_size)
{
	struct name_cache names = { 0 };
	void *record = NULL;
	while (valid_size && activity->cupti->next_record(buffer, valid_size, &record) == ABI_SUCCESS)
		write_work(activity, &names, record);

	size_t dropped;
	if (activity->cupti->count_dropped(NULL, 0, &dropped) == ABI_SUCCESS && dropped)
		ring_count_loss(activity->writer, RING_LOSS_CUPTI_DROPPED, dropped);
	if (is_ours(buffer, size))
		keep_buffer(activity, buffer);
}
