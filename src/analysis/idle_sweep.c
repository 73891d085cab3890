/* The rule of docs/reference/idle.md: puts each nanosecond of one device's window in one account. */
#include "analysis/idle_state.h"
#include "base/clock.h"

/* A kernel is reported when it ends, so where nothing presses, a gap waits this long for work that is still running. */
#define PATIENCE_NS (120 * SECOND_NS)

/* The part of a gap that is the host's doing. */
struct blame {
	struct idle *idle;
	struct map *accounts;
	const struct idle_thread *thread; /* NULL if nothing is known of it */
	uint32_t labels;
	int64_t unexplained_ns;
};

void idle_charge(struct map *accounts, union idle_account account, int64_t duration_ns)
{
	if (duration_ns <= 0)
		return;
	uint64_t *total_ns = &map_put(accounts, account.key)->number;
	*total_ns = MIN(*total_ns + duration_ns, INT64_MAX);
}

static void charge(struct map *accounts, enum idle_share share, uint32_t labels, uint32_t stack, int64_t duration_ns)
{
	idle_charge(accounts, (union idle_account){ .stack = stack, .labels = labels, .share = share }, duration_ns);
}

static void charge_idle(struct blame *blame, enum idle_share share, uint32_t stack, int64_t from_ns, int64_t to_ns)
{
	struct idle *idle = blame->idle;
	union idle_account account = { .stack = stack, .labels = blame->labels, .share = share };
	idle_charge(blame->accounts, account, to_ns - from_ns);
	if (idle->gap_spans.max_spans && to_ns - from_ns >= MAX(idle->gap_spans.shortest_ns, 1))
		vec_push(&idle->gaps, (struct idle_piece){ from_ns, to_ns, account });
}

static void leave_to_samples(struct blame *blame, int64_t from_ns, int64_t to_ns)
{
	blame->unexplained_ns += to_ns - from_ns;
	vec_push(&blame->idle->unexplained, (struct idle_piece){ from_ns, to_ns });
	if (!blame->thread)
		return;
	const struct idle_queue *samples = &blame->thread->activities[IDLE_SAMPLED];
	const struct idle_activity *sample;
	for (size_t i = idle_queue_rank(samples, from_ns);
	     (sample = idle_queue_at(samples, i)) && sample->start_ns < to_ns; i++)
		vec_push(&blame->idle->sampled_stacks, sample->stack);
}

/* Charges what activities of this kind cover, and hands the rest to the next kind. */
static void explain(struct blame *blame, enum idle_activity_kind kind, int64_t from_ns, int64_t to_ns)
{
	static const enum idle_share shares[] = { SHARE_IN_SYNC, SHARE_BLOCKED, SHARE_HOST_BUSY };
	if (from_ns >= to_ns)
		return;
	if (kind == IDLE_SAMPLED || !blame->thread) {
		leave_to_samples(blame, from_ns, to_ns);
		return;
	}
	const struct idle_queue *queue = &blame->thread->activities[kind];
	const struct idle_activity *activity;
	size_t earlier = idle_queue_rank(queue, from_ns);
	for (size_t i = earlier - !!earlier; (activity = idle_queue_at(queue, i)) && activity->start_ns < to_ns; i++) {
		int64_t start_ns = MAX(activity->start_ns, from_ns), end_ns = MIN(activity->end_ns, to_ns);
		if (start_ns >= end_ns)
			continue;
		explain(blame, kind + 1, from_ns, start_ns);
		charge_idle(blame, shares[kind], activity->stack, start_ns, end_ns);
		from_ns = end_ns;
	}
	explain(blame, kind + 1, from_ns, to_ns);
}

/* The samples take their equal shares of the unexplained stretches in turn. */
static void blame_host(struct blame blame, const struct idle_work *launch, int64_t from_ns, int64_t to_ns)
{
	struct idle *idle = blame.idle;
	blame.thread = map_pointer(&idle->threads, launch->thread);
	idle->sampled_stacks.count = idle->unexplained.count = 0;
	explain(&blame, IDLE_IN_SYNC, from_ns, to_ns);
	if (!idle->sampled_stacks.count)
		vec_push(&idle->sampled_stacks, idle_launch_stack(idle, launch));
	int64_t left = idle->sampled_stacks.count;
	struct idle_piece *stretch = idle->unexplained.items;
	vec_each(stack, &idle->sampled_stacks) {
		int64_t part_ns = blame.unexplained_ns / left--;
		blame.unexplained_ns -= part_ns;
		while (part_ns) {
			int64_t taken_ns = MIN(part_ns, stretch->end_ns - stretch->start_ns);
			charge_idle(&blame, SHARE_HOST_BUSY, *stack, stretch->start_ns, stretch->start_ns + taken_ns);
			part_ns -= taken_ns;
			stretch->start_ns += taken_ns;
			stretch += stretch->start_ns == stretch->end_ns;
		}
	}
}

static int64_t clamp(int64_t time_ns, int64_t from_ns, int64_t to_ns)
{
	return MIN(MAX(time_ns, from_ns), to_ns);
}

/* `next` is the work that ends the gap, or NULL while there is none. No edge lies inside. */
static void charge_gap(struct idle *idle, struct idle_device *device, const struct idle_work *next, int64_t from_ns,
		       int64_t to_ns)
{
	bool by_work = idle->window == IDLE_WINDOW_WORK;
	if (device->depths[IDLE_UNTRACED] > 0 || (!by_work && device->depths[DEPTH_CONTEXTS] <= 0))
		return;
	struct map *accounts = by_work && !next ? &device->held : &idle->accounts;
	const struct idle_work *launch = next ?: &device->last_launch;
	struct blame blame = { idle, accounts,
			       .labels = next || launch->thread ? launch->labels : device->covering.labels };
	if (!launch->thread || device->depths[IDLE_UNKNOWN] > 0) {
		charge_idle(&blame, SHARE_UNKNOWN, 0, from_ns, to_ns);
		return;
	}
	int64_t cut_ns = clamp(next ? next->returned_ns : device->launcher_gone_ns, from_ns, to_ns);
	if (cut_ns > from_ns)
		blame_host(blame, launch, from_ns, cut_ns);
	if (next)
		charge_idle(&blame, SHARE_QUEUED, idle_launch_stack(idle, next), cut_ns, to_ns);
	else
		charge_idle(&blame, SHARE_UNKNOWN, 0, cut_ns, to_ns);
}

/* No work starts, and no edge lies, between the cursor and `to_ns`. */
static void advance(struct idle *idle, struct idle_device *device, const struct idle_work *next, int64_t to_ns)
{
	int64_t from_ns = device->cursor_ns, busy_end_ns = clamp(device->covering.end_ns, from_ns, to_ns);
	const struct idle_work *collective = &device->collective;
	charge(&idle->accounts, SHARE_DEVICE_BUSY, device->covering.labels, 0, busy_end_ns - from_ns);
	charge(&idle->accounts, SHARE_EXPOSED, collective->labels, collective->stack,
	       MIN(collective->end_ns, to_ns) - MAX(device->compute_end_ns, from_ns));
	if (busy_end_ns < to_ns)
		charge_gap(idle, device, next, busy_end_ns, to_ns);
	device->cursor_ns = to_ns;
}

static void start_work(struct idle *idle, struct idle_device *device, const struct idle_work *work)
{
	if (work->end_ns >= device->covering.end_ns)
		device->covering = *work;
	if (!work->is_collective)
		device->compute_end_ns = MAX(device->compute_end_ns, work->end_ns);
	else if (work->end_ns > device->collective.end_ns)
		device->collective = *work;
	idle_queue_pop(&device->work);
	idle->pending--;
}

static void cross_edges(struct idle *idle, struct idle_device *device, int64_t until_ns)
{
	for (const struct idle_edge *edge; (edge = idle_queue_at(&device->edges, 0)) && edge->time_ns <= until_ns;) {
		device->depths[edge->depth] += edge->change;
		idle_queue_pop(&device->edges);
		idle->pending--;
	}
}

static bool begin(struct idle *idle, struct idle_device *device, int64_t until_ns)
{
	const struct idle_work *work = idle_queue_at(&device->work, 0);
	const struct idle_edge *edge = idle_queue_at(&device->edges, 0);
	int64_t first_ns = work ? work->start_ns : INT64_MAX;
	if (edge && idle->window == IDLE_WINDOW_CONTEXTS)
		first_ns = MIN(first_ns, edge->time_ns);
	device->has_begun = first_ns < until_ns;
	device->cursor_ns = first_ns;
	if (!device->has_begun)
		cross_edges(idle, device, until_ns - 1);
	return device->has_begun;
}

/* Work has come after them, so they are inside the window. */
static void release_held(struct idle *idle, struct idle_device *device)
{
	map_each(entry, &device->held)
		idle_charge(&idle->accounts, (union idle_account){ entry->key }, entry->value.number);
	map_release(&device->held);
}

void idle_sweep(struct idle *idle, struct idle_device *device, int64_t until_ns)
{
	idle_queue_sort(&device->work);
	idle_queue_sort(&device->edges);
	if (!device->has_begun && !begin(idle, device, until_ns))
		return;
	if (idle_queue_count(&device->work))
		release_held(idle, device);
	for (;;) {
		cross_edges(idle, device, device->cursor_ns);
		const struct idle_work *next = idle_queue_at(&device->work, 0);
		const struct idle_edge *edge = idle_queue_at(&device->edges, 0);
		if (next && next->start_ns <= device->cursor_ns) {
			start_work(idle, device, next);
			continue;
		}
		int64_t to_ns = MIN(until_ns, edge ? edge->time_ns : INT64_MAX);
		if (next)
			to_ns = MIN(to_ns, next->start_ns);
		else if (idle->window == IDLE_WINDOW_WORK)
			to_ns = MIN(to_ns, MAX(device->covering.end_ns, until_ns - PATIENCE_NS));
		if (to_ns <= device->cursor_ns)
			return;
		advance(idle, device, next, to_ns);
	}
}
