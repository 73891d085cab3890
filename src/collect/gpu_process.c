#include "collect/gpu_process.h"

#include <string.h>

#include "base/text.h"
#include "collect/gpu_events.h"
#include "collect/gpu_stalls.h"
#include "collect/gpu_unfinished.h"
#include "model/batch_format.h"

#define RING_FULL "the ring was full, because no reader held it or the reader fell behind"
/* The rest of a ring then waits for the next batch. */
#define SPANS_IN_BATCH (BATCH_MAX_SPANS / 2)

static const struct {
	const char *what, *why;
} ring_losses[RING_LOSS_COUNT] = {
	[RING_LOSS_LAUNCHES] = { "GPU launches lost", RING_FULL },
	[RING_LOSS_KERNELS] = { GPU_KERNELS_LOST, RING_FULL },
	[RING_LOSS_CUPTI_DROPPED] = { GPU_KERNELS_LOST, "CUPTI ran out of buffers" },
	[RING_LOSS_RANGE_SPANS] = { "GPU spans lost", RING_FULL },
	[RING_LOSS_RANGES] = { "NVTX ranges missing from GPU stacks", "too many were open at once" },
	[RING_LOSS_PC_SAMPLES] = { GPU_PCS_LOST, RING_FULL },
	[RING_LOSS_PC_DROPPED] = { GPU_PCS_LOST, "the GPU dropped them" },
	[RING_LOSS_PCS_DISCARDED] = { "instructions lost their last PC samples", "CUPTI's last buffer was full" },
};

static const char *const stop_reasons[RING_MODE_COUNT] = {
	[RING_MODE_TRACING] = "the library gave no reason",
	[RING_MODE_PAUSED] = "tracing was paused",
	[RING_MODE_RESTING] = "they lay between the turns of --gpu-duty-cycle",
	[RING_MODE_NO_READER] = "tracing had stopped, because no reader held the ring",
};

/* With `after`, the detail goes between the two. */
static const struct {
	const char *what, *why, *after;
} problems[RING_PROBLEM_COUNT] = {
	[RING_PROBLEM_NO_DRIVER] = { GPU_UNTRACED, "the library was started without NVIDIA's driver, libcuda.so.1" },
	[RING_PROBLEM_OLD_DRIVER] = { GPU_UNTRACED, "the driver is for CUDA ", ", and 12 is the oldest that works" },
	[RING_PROBLEM_NO_CUPTI] = { GPU_UNTRACED, "there is no usable libcupti.so.",
				    "; install CUPTI where the process runs, or name its folder "
				    "in " INJECT_CUPTI_VARIABLE },
	[RING_PROBLEM_OTHER_SUBSCRIBER] = { GPU_UNTRACED, "another profiler already uses CUPTI; run one at a time" },
	[RING_PROBLEM_CUPTI_FAILED] = { GPU_UNTRACED, "CUPTI failed with error ",
					"; check that its version suits the driver, and see cupti_result.h" },
	[RING_PROBLEM_NO_THREAD] = { GPU_UNTRACED, "the library could not start its thread (errno ",
				     "); raise the limit on processes" },
	[RING_PROBLEM_PYTHON_UNSUPPORTED] = { "processes whose GPU stacks lack Python frames", PYTHON_SUPPORTS },
	[RING_PROBLEM_DISABLED] = { GPU_UNTRACED, INJECT_DISABLE_VARIABLE " is set" },
	[RING_PROBLEM_WRONG_CUPTI] = { GPU_UNTRACED, "the process has libcupti.so.",
				       ", the wrong version: it must be 12 or 13, and no newer than the driver's "
				       "CUDA" },
	[RING_PROBLEM_CANNOT_RESUME] = { "processes where GPU tracing could not resume",
					 "another profiler still holds CUPTI; tracing resumes when it lets go" },
	[RING_PROBLEM_NO_CALLBACKS] = { "processes where GPU tracing resumed without stacks",
					"another profiler is still subscribed to CUPTI; torch.profiler lets go only "
					"with "
					"TEARDOWN_CUPTI=1" },
};

struct gpu_process *gpu_process_new(struct gpu_origin origin, struct gpu_ring *ring)
{
	struct gpu_process *process = NEW(struct gpu_process);
	*process = (struct gpu_process){
		.origin = origin, .ring = ring, .definitions = { gpu_definitions_new() }, .last_device = GPU_NO_DEVICE
	};
	process->read_ns = process->alive_ns = clock_monotonic_ns();
	process->untraced_ns = ring->left_ns;
	memcpy(process->name, ring->identity.process_name, sizeof(process->name));
	return process;
}

void gpu_process_free(struct gpu_process *process)
{
	gpu_sites_release(&process->sites);
	gpu_stalls_free(process->stalls);
	gpu_events_forget_threads(process);
	map_release(&process->kernels_by_stack);
	map_release(&process->stacks_by_leaf);
	for (size_t epoch = 0; epoch < GPU_EPOCHS_KEPT; epoch++)
		gpu_definitions_free(process->definitions[epoch]);
	gpu_join_release(&process->join);
	gpu_ring_free(process->ring);
	free(process);
}

/* Returns whether the round may go on. Only definitions can take long, or much memory. */
static bool take_record(struct gpu_process *process, const struct gpu_reading *reading, struct gpu_record *record)
{
	if (gpu_events_take(process, reading, record) || gpu_stalls_take(process, reading, record)) {
		process->ring->skips += record->body.failed;
		return reading->is_last || reading->batch->spans.count < SPANS_IN_BATCH;
	}
	process->ring->skips +=
		!gpu_definitions_add(process->definitions[0], process->definitions[1], &process->origin, record);
	return gpu_process_size_bytes(process) <= reading->limit_bytes && clock_monotonic_ns() < reading->deadline_ns;
}

static void report_problem(struct gpu_process *process, struct batch *batch)
{
	uint64_t word = process->ring->control->problem;
	uint32_t problem = MIN((uint32_t)word, RING_PROBLEM_COUNT), detail = word >> 32;
	if (!problem || process->reported_problems >> problem & 1)
		return;
	process->reported_problems |= 1u << problem;
	if (problem == RING_PROBLEM_COUNT) {
		batch_add_loss(batch, GPU_UNTRACED, "the library gave a reason that is newer than this kernlight", 1);
		return;
	}
	const char *why = problems[problem].why, *after = problems[problem].after;
	/* A batch may hold only so many losses, and forged details would each make a new one. */
	if (batch->losses.count > BATCH_MAX_LOSSES / 4)
		detail = 0;
	CLEANUP(freep) char *text = after ? text_format("%s%u%s", why, detail, after) : text_copy(why);
	batch_add_loss(batch, problems[problem].what, text, 1);
}

static void report_unanswered(struct gpu_process *process, struct batch *batch)
{
	batch_add_loss(batch, "GPU launches without a kernel",
		       "CUPTI gave no record, as when a process is killed, the recording ends first, or another "
		       "profiler takes over",
		       process->join.unanswered);
	process->join.unanswered = 0;
}

static void report_losses(struct gpu_process *process, const struct gpu_reading *reading)
{
	struct gpu_ring *ring = process->ring;
	struct batch *batch = reading->batch;
	bool lacks_records = ring->skips;
	for (enum ring_loss loss = 0; loss < RING_LOSS_COUNT; loss++) {
		uint64_t count = gpu_ring_take_loss(ring, loss);
		batch_add_loss(batch, ring_losses[loss].what, ring_losses[loss].why, count);
		lacks_records |= count && loss <= RING_LOSS_CUPTI_DROPPED;
		if (count && loss == RING_LOSS_LAUNCHES)
			gpu_unfinished_drop_calls(process, INT64_MAX);
	}
	/* What was lost lies after the last work that came, or else within a flush of the last round. */
	if (lacks_records)
		gpu_unfinished_add_stretch(process, reading, IDLE_UNKNOWN,
					   MIN(process->read_ns - RING_FLUSH_PERIOD_NS, process->worked_ns),
					   reading->now_ns);
	gpu_ring_report_unread(ring, batch);
	report_unanswered(process, batch);
	report_problem(process, batch);
}

static void report_untraced(struct gpu_process *process, const struct gpu_reading *reading)
{
	const struct ring_control *control = process->ring->control;
	int64_t stopped_ns = control->stopped_ns, resumed_ns = control->resumed_ns;
	int64_t from_ns = MAX(MAX(stopped_ns, reading->since_ns), process->untraced_ns);
	int64_t to_ns = MIN(resumed_ns < stopped_ns ? process->alive_ns : resumed_ns, reading->now_ns);
	if (!stopped_ns || to_ns <= from_ns)
		return;
	uint32_t reason = control->stop_reason;
	batch_add_loss(reading->batch, "milliseconds not traced on the GPU",
		       stop_reasons[reason < RING_MODE_COUNT ? reason : RING_MODE_TRACING],
		       to_ns / MILLISECOND_NS - from_ns / MILLISECOND_NS);
	gpu_unfinished_add_stretch(process, reading, IDLE_UNTRACED, from_ns, to_ns);
	gpu_unfinished_drop_calls(process, to_ns);
	process->untraced_ns = to_ns;
}

bool gpu_process_read(struct gpu_process *process, const struct gpu_reading *reading)
{
	if (gpu_ring_is_locked(process->ring)) {
		process->alive_ns = reading->now_ns;
		gpu_origin_refresh_name(&process->origin, process->name, &process->named_ns, reading->now_ns);
	}
	process->alive_ns = MAX(process->alive_ns, process->ring->ticked_ns);
	struct gpu_record record;
	gpu_ring_begin(process->ring, reading->window, reading->is_last, reading->now_ns);
	bool may_read = reading->is_last || !gpu_ring_awaits_devices(process->ring, reading->now_ns);
	while (may_read && gpu_ring_next(process->ring, &record) && take_record(process, reading, &record))
		continue;
	bool has_read_all = gpu_ring_end(process->ring, reading->now_ns);
	gpu_join_age(&process->join, reading->now_ns);
	report_losses(process, reading);
	if (has_read_all) {
		report_untraced(process, reading);
		gpu_stalls_tend(process, reading);
		process->read_ns = reading->now_ns;
	}
	return has_read_all;
}

void gpu_process_close_batch(struct gpu_process *process, const struct gpu_reading *reading)
{
	bool is_silent = gpu_unfinished_is_silent(process);
	batch_add_loss(reading->batch, "processes with GPU launches but no records",
		       "another profiler has probably taken CUPTI over; pause and resume when it has finished",
		       is_silent && !process->has_reported_silence);
	process->has_reported_silence = is_silent;
	gpu_unfinished_add_stalls(process, reading);
	gpu_sites_write(&process->sites, reading->batch);
}

void gpu_process_end(struct gpu_process *process, const struct gpu_reading *reading)
{
	int64_t end_ns = MAX(process->alive_ns, process->worked_ns);
	gpu_stalls_end(process, reading);
	gpu_process_close_batch(process, reading);
	gpu_unfinished_tell(process, reading, 0, end_ns);
	gpu_sites_release(&process->sites);
	for (size_t device = 0; device < RING_MAX_DEVICES; device++)
		if (process->device_keys[device])
			idle_close_context(reading->idle, process->device_keys[device], end_ns, process->origin.pid);
	gpu_join_shed(&process->join, 0);
	report_unanswered(process, reading->batch);
}

static size_t definitions_size_bytes(const struct gpu_process *process)
{
	size_t size = 0;
	for (size_t epoch = 0; epoch < GPU_EPOCHS_KEPT && process->definitions[epoch]; epoch++)
		size += gpu_definitions_size_bytes(process->definitions[epoch]);
	return size;
}

size_t gpu_process_size_bytes(const struct gpu_process *process)
{
	return definitions_size_bytes(process) + gpu_join_size_bytes(&process->join);
}

void gpu_process_shed(struct gpu_process *process)
{
	if (gpu_join_size_bytes(&process->join) > definitions_size_bytes(process)) {
		gpu_join_shed(&process->join, process->join.indexes.count / 2);
		return;
	}
	gpu_sites_forget_ids(&process->sites);
	gpu_definitions_free(process->definitions[1]);
	process->definitions[1] = process->definitions[0];
	process->definitions[0] = gpu_definitions_new();
	gpu_ring_new_epoch(process->ring);
}
