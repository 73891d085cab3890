#include "query/why.h"

#include "analysis/finding_devices.h"
#include "base/clock.h"
#include "model/vocabulary.h"
#include "query/points.h"

/* A stall is present if it was reported this lately: an agent's batches are 10 s apart, and may arrive late. */
#define PRESENT_NS (30 * SECOND_NS)
/* A collector dates stalls just before it ends their batch. */
#define LAST_BATCH_NS (100 * MILLISECOND_NS)
#define SEARCH_BUCKETS 1024
#define DEVICE_STEPS 60
#define DEVICE_LEAST_STEP_NS (10 * SECOND_NS)

static const char *const types[] = {
	[MEASURE_BUSY] = TYPE_GPU_BUSY,	  [MEASURE_IDLE] = TYPE_GPU_IDLE,
	[MEASURE_WORK] = TYPE_GPU,	  [MEASURE_CALLS] = TYPE_GPU_CALLS,
	[MEASURE_BYTES] = TYPE_GPU_BYTES, [MEASURE_EXPOSED] = TYPE_GPU_EXPOSED,
	[MEASURE_SYNC] = TYPE_GPU_SYNC,	  [MEASURE_SYNC_CALLS] = TYPE_GPU_SYNC_CALLS,
	[MEASURE_STALLED] = TYPE_STALLED,
};

/* Every type is read through one profile, so that their stacks and labels have the same ids. */
static struct error *read_amounts(struct query *query, struct scan scan, const char *type, struct profile *profile,
				  amounts *list)
{
	profile->rows.count = 0;
	map_release(&profile->row_numbers);
	TRY(samples_read(query, scan, type, profile));
	vec_each(row, &profile->rows)
		vec_push(list, (struct amount){ row->labels, row->stack, (double)row->value });
	return NULL;
}

/* Keeps what is of ranks that have not been heard from since. `heard` holds each rank's latest round. */
static struct error *read_latest(struct query *query, struct scan scan, const char *type, struct profile *profile,
				 struct map *heard, uint64_t round, amounts *list)
{
	CLEANUP(vec_release) amounts all = { 0 };
	TRY(read_amounts(query, scan, type, profile, &all));
	vec_each(amount, &all) {
		uint64_t *latest = &map_put(heard, rank_key(&profile->dictionary, amount->labels))->number;
		*latest = *latest ?: round;
		if (*latest == round)
			vec_push(list, *amount);
	}
	return NULL;
}

/* When the selection last had samples of a type, to the source's resolution; 0 if never. */
static struct error *find_last(struct query *query, const char *type, int64_t *last_ns)
{
	struct scan scan = query->scan;
	int64_t resolution_ns = query->source->resolution_ns;
	scan.type = type;
	for (*last_ns = 0;;) {
		int64_t values[SEARCH_BUCKETS] = { 0 };
		int64_t step_ns = ((scan.to_ns - scan.from_ns) / resolution_ns / SEARCH_BUCKETS + 1) * resolution_ns;
		struct timeline timeline = { scan.from_ns, step_ns, SEARCH_BUCKETS, values };
		TRY(query->source->calls->read_timeline(query->source, &scan, &timeline));
		while (timeline.count && !values[timeline.count - 1])
			timeline.count--;
		if (!timeline.count)
			return NULL;
		*last_ns = scan.from_ns += (int64_t)(timeline.count - 1) * step_ns;
		scan.to_ns = scan.from_ns + MIN(step_ns, scan.to_ns - scan.from_ns);
		if (step_ns == resolution_ns)
			return NULL;
	}
}

/* The end is the selection's own, so that a job that hung and was killed can be looked at afterwards. */
static struct error *find_end(struct query *query, struct evidence *evidence)
{
	int64_t work_ns, stalled_ns;
	TRY(find_last(query, TYPE_GPU, &work_ns));
	TRY(find_last(query, TYPE_STALLED, &stalled_ns));
	bool is_exact = !source_is_store(query->source) && query->scan.to_ns > query->summary.last_ns;
	evidence->end_ns = MAX(work_ns, stalled_ns);
	evidence->ends_stalled =
		MIN(query->scan.to_ns, query->summary.last_ns) - stalled_ns < (is_exact ? LAST_BATCH_NS : PRESENT_NS);
	return NULL;
}

/* Steps back from the end. Within one step, work counts as the later, so a stall that may be over is no hang. */
static struct error *read_present(struct query *query, struct profile *profile, struct evidence *evidence)
{
	TRY(find_end(query, evidence));
	int64_t step_ns = MAX(query->source->resolution_ns, SECOND_NS), end_ns = evidence->end_ns;
	CLEANUP(map_release) struct map heard = { 0 };
	struct scan scan = query->scan;
	uint64_t round = 0;
	for (int64_t from_ns = end_ns / step_ns * step_ns;
	     from_ns + step_ns > MAX(end_ns - PRESENT_NS, query->scan.from_ns); from_ns -= step_ns) {
		scan.from_ns = MAX(from_ns, query->scan.from_ns);
		scan.to_ns = MIN(from_ns + step_ns, query->scan.to_ns);
		TRY(read_latest(query, scan, TYPE_GPU, profile, &heard, ++round,
				&evidence->measures[MEASURE_LAST_WORK]));
		TRY(read_latest(query, scan, TYPE_STALLED, profile, &heard, ++round,
				&evidence->measures[MEASURE_LAST_STALLED]));
	}
	return NULL;
}

/* A device's own points have no holder's labels, so it is chosen by who held it. */
static struct error *add_device_findings(struct query *query, size_t steps, struct diagnosis *diagnosis,
					 struct dictionary *dictionary)
{
	CLEANUP(point_table_freep) struct point_table *holders = NULL;
	CLEANUP(point_table_freep) struct point_table *devices = NULL;
	CLEANUP(label_sieve_release) struct label_sieve held = { physical_gpu_keys };
	TRY(points_read(query, query->scan, points_in_steps(query, holder_evidence, steps, DEVICE_LEAST_STEP_NS),
			&holders));
	if (!holders->series.count)
		return NULL;
	vec_each(series, &holders->series)
		label_sieve_add(&held, &holders->dictionary, series->labels);
	TRY(points_read(query, label_sieve_scan(query, &held),
			points_in_steps(query, device_evidence, steps, DEVICE_LEAST_STEP_NS), &devices));
	diagnose_devices(diagnosis, dictionary, holders, devices);
	return NULL;
}

/* A fleet that is too large for many steps gets fewer. */
static struct error *examine_devices(struct query *query, struct diagnosis *diagnosis, struct dictionary *dictionary)
{
	for (size_t steps = DEVICE_STEPS;; steps = MAX(steps / 8, 1)) {
		CLEANUP(error_freep) struct error *error = add_device_findings(query, steps, diagnosis, dictionary);
		if (!error || error->kind != ERROR_USAGE || steps == 1)
			return TAKE(error);
	}
}

static const char *why_no_window(const struct query *query, const struct evidence *evidence, bool has_hang)
{
	if (evidence->measures[MEASURE_WORK].count)
		return "the selection has GPU work, but its busy and idle time are not known yet: an agent settles "
		       "those some seconds later";
	if (has_hang)
		return "no GPU work finished in this selection, as when it begins after the hang did";
	if (!query->summary.batches)
		return "the source holds no data yet: start an agent, and give it 10 seconds";
	return "nothing in this selection used a GPU while it was traced. Run the job under 'kernlight record -- "
	       "COMMAND', or beside an agent with CUDA_INJECTION64_PATH set to libkernlight.so, or give a PyTorch "
	       "profiler or Nsight Systems trace; and check --where, --from and --to";
}

struct error *query_why(struct query *query, json_t **reply)
{
	CLEANUP(profile_freep) struct profile *profile = profile_new(PROFILE_LINES, "", "");
	CLEANUP(evidence_release) struct evidence evidence = { &profile->dictionary };
	TRY(query_widen_for(query, SCAN_POINTS));
	TRY(query_widen_for(query, TYPE_GPU_BUSY));
	for (size_t i = 0; i < COUNT_OF(types); i++)
		TRY(read_amounts(query, query->scan, types[i], profile, &evidence.measures[i]));
	if (evidence.measures[MEASURE_STALLED].count)
		TRY(read_present(query, profile, &evidence));
	CLEANUP(diagnosis_release) struct diagnosis diagnosis = diagnose(&evidence);
	TRY(examine_devices(query, &diagnosis, &profile->dictionary));
	TRY(query_losses(query, reply));
	json_object_update_new(*reply, why_json(&diagnosis, &profile->dictionary));
	if (diagnosis.hangs.count)
		json_object_set_new(*reply, "hangs_at_ms", json_integer(evidence.end_ns / MILLISECOND_NS));
	if (!diagnosis.busy_ns && !diagnosis.idle_ns)
		json_object_set_new(*reply, "why_empty",
				    json_string(why_no_window(query, &evidence, diagnosis.hangs.count)));
	return NULL;
}
