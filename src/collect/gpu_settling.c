#include "collect/gpu_settling.h"

#include "collect/gpu_unfinished.h"
#include "model/batch_format.h"

/* Flushes and threads' activities are each up to about 1.5 s late. */
#define DELAY_NS (5 * SECOND_NS)
/* For the end of a capture, which someone is waiting for. */
#define HURRIED_DELAY_NS (2 * SECOND_NS)
/* Work is reported when it ends, so launches that have had none are waited for, while that costs little memory. */
#define MAX_DELAY_NS (30 * SECOND_NS)
#define MAX_HELD 500000
#define DUE_INPUTS 200000
#define MAX_PENDING (4u << 20)
/*
 * A span for the pause after every kernel would add half to the cost of the flight recorder, which is always on, and
 * would crowd the work itself out of a busy recording's batches.
 */
#define SHORT_GAP_NS (20 * MICROSECOND_NS)
#define CROWDED_INPUTS 100000

void gpu_settling_init(struct gpu_settling *settling, bool is_continuous)
{
	*settling = (struct gpu_settling){
		.idle = idle_new(is_continuous ? IDLE_WINDOW_CONTEXTS : IDLE_WINDOW_WORK, MAX_PENDING),
		.step_ns = is_continuous ? MAX_DELAY_NS : SECOND_NS,
		.is_continuous = is_continuous,
		.settled_ns = clock_monotonic_ns(),
	};
	idle_keep_within_batches(settling->idle);
}

void gpu_settling_release(struct gpu_settling *settling)
{
	idle_free(settling->idle);
}

bool gpu_settling_is_due(const struct gpu_settling *settling)
{
	return settling->inputs > DUE_INPUTS;
}

/* The latest cut that is well behind all that is known, or 0. */
static int64_t passed_cut_ns(const struct gpu_reading *reading, int64_t known_ns)
{
	int64_t latest_ns = 0, limit_ns = MIN(reading->now_ns - HURRIED_DELAY_NS, known_ns - HURRIED_DELAY_NS / 4);
	for (size_t i = 0; reading->cuts && i < reading->cuts->count; i++) {
		int64_t cut_ns = reading->cuts->items[i] - reading->wall_offset_ns;
		latest_ns = cut_ns <= limit_ns ? MAX(latest_ns, cut_ns) : latest_ns;
	}
	return latest_ns;
}

static int64_t step_end_ns(const struct gpu_settling *settling, const struct gpu_reading *reading, int64_t until_ns)
{
	int64_t from_ns = settling->settled_ns, offset_ns = reading->wall_offset_ns;
	if (reading->cuts)
		return MIN(time_cell_at(reading->cuts, from_ns + offset_ns).to_ns - offset_ns, until_ns);
	return until_ns - from_ns < 2 * settling->step_ns ? until_ns : from_ns + settling->step_ns;
}

static int64_t safe_until_ns(struct gpu_settling *settling, const struct gpu_reading *reading,
			     struct gpu_process *const *processes, size_t count)
{
	int64_t now_ns = reading->now_ns, usual_ns = now_ns - DELAY_NS, known_ns = now_ns;
	/* A launch that has been waited for in vain no longer holds up the rest. */
	for (size_t i = 0; i < count; i++) {
		int64_t process_ns = gpu_unfinished_known_ns(processes[i], settling->settled_ns - DELAY_NS);
		known_ns = MIN(known_ns, process_ns);
	}
	settling->held = known_ns < usual_ns ? settling->held + settling->inputs : 0;
	if (known_ns >= usual_ns)
		return MAX(usual_ns, passed_cut_ns(reading, known_ns));
	return settling->held > MAX_HELD ? usual_ns : MAX(known_ns, now_ns - MAX_DELAY_NS);
}

void gpu_settling_run(struct gpu_settling *settling, const struct gpu_reading *reading,
		      struct gpu_process *const *processes, size_t count)
{
	int64_t until_ns = reading->is_last ? clock_monotonic_ns() : safe_until_ns(settling, reading, processes, count);
	for (size_t i = 0; i < count; i++)
		gpu_unfinished_tell(processes[i], reading, settling->settled_ns, until_ns);
	settling->inputs = 0;
	bool skips_short = settling->is_continuous || idle_pending(settling->idle) > CROWDED_INPUTS;
	idle_keep_gaps(settling->idle,
		       (struct idle_gap_spans){ reading->with_spans ? BATCH_MAX_SPANS : 0,
						skips_short ? SHORT_GAP_NS : 0, reading->wall_offset_ns });
	while (settling->settled_ns < until_ns) {
		int64_t from_ns = settling->settled_ns;
		settling->settled_ns = step_end_ns(settling, reading, until_ns);
		int64_t middle_ns = from_ns + (settling->settled_ns - from_ns) / 2 + reading->wall_offset_ns;
		idle_settle(settling->idle, settling->settled_ns, reading->batch, MAX(middle_ns, 0));
	}
}
