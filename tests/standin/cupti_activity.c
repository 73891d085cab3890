/*
 * The stand-in libcupti's records. One takes its place in a buffer at the launch, and gets its times when the buffer is
 * given back. Buffers go back newest first, and not while a kernel in them runs, so records come late and out of order.
 */
#include <unistd.h>

#include "cupti_parts.h"
#include "kernel_record.h"

#define WORKER_PAUSE_US 10000

#define KIND_BIT(kind) (UINT64_C(1) << (kind))

struct buffer {
	struct buffer *older;
	uint8_t *bytes;
	size_t size, used;
	int64_t busy_until_ns;
	bool waits_for_ranks;
	size_t count;
	struct standin_work work[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, delivery_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic CUpti_BuffersCallbackRequestFunc request;
static _Atomic CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_TimestampCallbackFunc client_clock;
static _Atomic uint64_t enabled_kinds;
static struct buffer *newest;
static _Atomic size_t dropped;
static const void *_Atomic last_lent;

const void *standin_last_buffer(void)
{
	return last_lent;
}

static bool is_full(const struct buffer *buffer)
{
	return buffer->used + sizeof(kernel_record) > buffer->size;
}

static size_t size_of(CUpti_ActivityKind kind)
{
	static const size_t sizes[] = {
		[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] = sizeof(kernel_record),
		[CUPTI_ACTIVITY_KIND_MEMCPY] = sizeof(copy_record),
		[CUPTI_ACTIVITY_KIND_MEMCPY2] = sizeof(peer_copy_record),
		[CUPTI_ACTIVITY_KIND_MEMSET] = sizeof(memset_record),
		[CUPTI_ACTIVITY_KIND_GRAPH_TRACE] = sizeof(graph_record),
	};
	return kind < sizeof(sizes) / sizeof(*sizes) ? sizes[kind] : 0;
}

static void add_buffer(void)
{
	struct buffer lent = { newest };
	size_t max_records = 0;
	cupti_count_callback(1);
	request(&lent.bytes, &lent.size, &max_records);
	cupti_count_callback(-1);
	standin_require(lent.bytes && !is_full(&lent), "a request for a buffer must not be refused");
	standin_require((uintptr_t)lent.bytes % ACTIVITY_RECORD_ALIGNMENT == 0, "a buffer must be aligned");
	newest = malloc(sizeof(lent) + lent.size / sizeof(graph_record) * sizeof(*lent.work));
	standin_require(newest, "out of memory");
	*newest = lent;
	last_lent = lent.bytes;
}

static void add_record(const struct standin_work *work)
{
	bool is_enabled = enabled_kinds & KIND_BIT(work->kind);
	dropped += is_enabled && work->quirk == STANDIN_DROPPED;
	if (!is_enabled || work->quirk == STANDIN_DROPPED || work->quirk == STANDIN_VANISHED)
		return;
	pthread_mutex_lock(&lock);
	if (!newest || is_full(newest))
		add_buffer();
	newest->work[newest->count++] = *work;
	newest->used += size_of(work->kind);
	newest->waits_for_ranks |= work->later_times != NULL;
	if (newest->busy_until_ns < work->start_ns + work->duration_ns)
		newest->busy_until_ns = work->start_ns + work->duration_ns;
	pthread_mutex_unlock(&lock);
}

/* Records of whole graphs take the place of their nodes'. */
void cupti_record(const struct standin_work *work)
{
	static _Thread_local int64_t graph_start_ns;
	if (!work->node_count || !(enabled_kinds & KIND_BIT(CUPTI_ACTIVITY_KIND_GRAPH_TRACE)))
		return add_record(work);
	if (work->node == 1)
		graph_start_ns = work->start_ns;
	struct standin_work whole = *work;
	whole.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE;
	whole.start_ns = graph_start_ns;
	whole.duration_ns += work->start_ns - graph_start_ns;
	if (work->node == work->node_count)
		add_record(&whole);
}

static void write_record(void *out, const struct standin_work *work, uint64_t start_ns, uint64_t end_ns)
{
#define COMMON                                                                                                         \
	.kind = work->kind, .start = start_ns, .end = end_ns, .deviceId = work->device, .contextId = work->device + 1, \
	.streamId = work->stream, .correlationId = work->correlation, .graphId = work->graph
#define NODE COMMON, .graphNodeId = work->node
#define SHAPE                                                                                             \
	.gridX = work->grid[0], .gridY = work->grid[1], .gridZ = work->grid[2], .blockX = work->block[0], \
	.blockY = work->block[1], .blockZ = work->block[2]
#define COPY .bytes = work->bytes, .copyKind = work->direction, .srcKind = work->source, .dstKind = work->destination
	if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
		*(copy_record *)out = (copy_record){ NODE, COPY };
	else if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
		*(peer_copy_record *)out = (peer_copy_record){ NODE, COPY };
	else if (work->kind == CUPTI_ACTIVITY_KIND_MEMSET)
		*(memset_record *)out = (memset_record){ NODE, .bytes = work->bytes };
	else if (work->kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE)
		*(graph_record *)out = (graph_record){ COMMON };
	else
		*(kernel_record *)out = (kernel_record){ NODE, .name = work->name, SHAPE };
}

static int64_t end_of(const struct standin_work *work)
{
	return work->later_times ? work->later_times->end_ns : work->start_ns + work->duration_ns;
}

static bool has_finished(const struct buffer *buffer, int64_t by_ns)
{
	for (size_t i = 0; buffer->waits_for_ranks && i < buffer->count; i++)
		if (end_of(&buffer->work[i]) > by_ns)
			return false;
	return buffer->busy_until_ns <= by_ns;
}

/* Exactly 0 for the monotonic clock, so that records in different buffers keep their distances. */
static int64_t clock_shift_ns(void)
{
	int64_t before_ns = standin_now_ns(CLOCK_MONOTONIC);
	int64_t client_ns = client_clock ? (int64_t)client_clock() : standin_now_ns(CLOCK_REALTIME);
	return client_ns >= before_ns && client_ns <= standin_now_ns(CLOCK_MONOTONIC) ? 0 : client_ns - before_ns;
}

static void give_back(struct buffer *buffer)
{
	int64_t now_ns = standin_now_ns(CLOCK_MONOTONIC), shift_ns = clock_shift_ns();
	uint8_t *out = buffer->bytes;
	for (const struct standin_work *work = buffer->work; work < buffer->work + buffer->count; work++) {
		int64_t end_ns = end_of(work),
			start_ns = work->later_times ? work->later_times->start_ns : work->start_ns;
		if (end_ns > now_ns || work->quirk == STANDIN_ZERO_TIMES)
			write_record(out, work, 0, 0);
		else if (work->quirk == STANDIN_REVERSED_TIMES)
			write_record(out, work, end_ns + shift_ns, start_ns + shift_ns);
		else
			write_record(out, work, start_ns + shift_ns, end_ns + shift_ns);
		out += size_of(work->kind);
	}
	cupti_count_callback(1);
	complete(NULL, 0, buffer->bytes, buffer->size, buffer->used);
	cupti_count_callback(-1);
	free(buffer);
}

static struct buffer *take_ready(bool must_be_full, int64_t finished_by_ns)
{
	struct buffer *ready = NULL, **last = &ready;
	pthread_mutex_lock(&lock);
	for (struct buffer **link = &newest, *buffer; (buffer = *link);) {
		if ((must_be_full && !is_full(buffer)) || !has_finished(buffer, finished_by_ns)) {
			link = &buffer->older;
			continue;
		}
		*link = buffer->older;
		*last = buffer;
		last = &buffer->older;
	}
	*last = NULL;
	pthread_mutex_unlock(&lock);
	return ready;
}

static void deliver(bool must_be_full, bool is_forced)
{
	pthread_mutex_lock(&delivery_lock);
	struct buffer *ready = take_ready(must_be_full, is_forced ? INT64_MAX : standin_now_ns(CLOCK_MONOTONIC));
	for (struct buffer *older; ready; ready = older) {
		older = ready->older;
		give_back(ready);
	}
	pthread_mutex_unlock(&delivery_lock);
}

static void *deliver_full_buffers(void *unused)
{
	for (;; usleep(WORKER_PAUSE_US))
		deliver(true, false);
	return NULL;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request,
					   CUpti_BuffersCallbackCompleteFunc on_complete)
{
	cupti_check_use(true);
	if (!on_request || !on_complete)
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (!request)
		standin_start_thread(deliver_full_buffers);
	request = on_request;
	complete = on_complete;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc function)
{
	cupti_check_use(true);
	standin_require(!enabled_kinds, "the clock must be set before any record is enabled");
	client_clock = function;
	return function ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	cupti_check_use(true);
	standin_require(kind != CUPTI_ACTIVITY_KIND_KERNEL, "KERNEL records make the GPU run one kernel at a time");
	standin_require(request, "records need buffer callbacks");
	if (!size_of(kind))
		return CUPTI_ERROR_INVALID_KIND;
	enabled_kinds |= KIND_BIT(kind);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	cupti_check_use(true);
	if (!size_of(kind))
		return CUPTI_ERROR_INVALID_KIND;
	enabled_kinds &= ~KIND_BIT(kind);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
	cupti_check_use(false);
	if (!request)
		return CUPTI_ERROR_INVALID_OPERATION;
	while (getenv(STANDIN_HANG_VARIABLE))
		pause();
	deliver(false, flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_size, CUpti_Activity **record)
{
	if (!buffer)
		return CUPTI_ERROR_INVALID_PARAMETER;
	uint8_t *next = *record ? (uint8_t *)*record + size_of((*record)->kind) : buffer;
	if (next >= buffer + valid_size)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	*record = (CUpti_Activity *)next;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count)
{
	cupti_check_use(true);
	*count = dropped;
	dropped -= *count;
	return CUPTI_SUCCESS;
}
