#include "analysis/gpu_join.h"

/* Up to this many places, neither forgotten launches nor a table that a burst has grown are worth clearing away. */
#define SLACK_COUNT 32768

void gpu_join_release(struct gpu_join *join)
{
	vec_release(&join->launches);
	map_release(&join->indexes);
	join->first = 0;
}

struct gpu_launch *gpu_join_find(struct gpu_join *join, uint32_t correlation)
{
	union map_value *index = map_find(&join->indexes, correlation);
	return index ? &join->launches.items[index->number] : NULL;
}

static void forget(struct gpu_join *join, struct gpu_launch *launch)
{
	if (launch->is_forgotten)
		return;
	join->unanswered += gpu_launch_is_owed(launch);
	launch->is_forgotten = true;
	map_remove(&join->indexes, launch->correlation);
}

static void forget_oldest(struct gpu_join *join, size_t kept_count, int64_t entered_before_ns)
{
	for (; join->first < join->launches.count; join->first++) {
		struct gpu_launch *launch = &join->launches.items[join->first];
		if (!launch->is_forgotten &&
		    (join->indexes.count <= kept_count || launch->entered_ns >= entered_before_ns))
			return;
		forget(join, launch);
	}
}

static void append(struct gpu_join *join, struct gpu_launch launch)
{
	map_put(&join->indexes, launch.correlation)->number = join->launches.count;
	vec_push(&join->launches, launch);
}

/* Into new memory, so that what a burst took is given back. */
static void compact(struct gpu_join *join)
{
	struct gpu_join old = *join;
	*join = (struct gpu_join){ .unanswered = old.unanswered };
	map_release(&old.indexes);
	for (size_t i = old.first; i < old.launches.count; i++)
		if (!old.launches.items[i].is_forgotten)
			append(join, old.launches.items[i]);
	gpu_join_release(&old);
}

void gpu_join_launch(struct gpu_join *join, struct gpu_launch launch)
{
	struct gpu_launch *from_last_lap = gpu_join_find(join, launch.correlation);
	if (from_last_lap)
		forget(join, from_last_lap);
	forget_oldest(join, GPU_JOIN_MAX_COUNT - 1, INT64_MAX);
	if (join->launches.count > 2 * join->indexes.count + SLACK_COUNT)
		compact(join);
	append(join, launch);
}

const struct gpu_launch *gpu_join_answer(struct gpu_join *join, uint32_t correlation)
{
	struct gpu_launch *launch = gpu_join_find(join, correlation);
	if (!launch)
		return NULL;
	launch->is_answered = true;
	if (!launch->may_run_many)
		forget(join, launch);
	return launch;
}

const struct gpu_launch *gpu_join_next_owed(const struct gpu_join *join, const struct gpu_launch *previous)
{
	const struct gpu_launch *launches = join->launches.items;
	for (size_t i = previous ? (size_t)(previous - launches) + 1 : join->first; i < join->launches.count; i++)
		if (!launches[i].is_forgotten && gpu_launch_is_owed(&launches[i]))
			return &launches[i];
	return NULL;
}

void gpu_join_age(struct gpu_join *join, int64_t now_ns)
{
	forget_oldest(join, GPU_JOIN_KEEP_COUNT, now_ns - GPU_JOIN_KEEP_NS);
	if (!join->indexes.count)
		join->launches.count = join->first = 0;
	if (join->launches.count > 2 * join->indexes.count + SLACK_COUNT)
		compact(join);
}

void gpu_join_shed(struct gpu_join *join, size_t kept_count)
{
	forget_oldest(join, kept_count, INT64_MAX);
	compact(join);
}

size_t gpu_join_size_bytes(const struct gpu_join *join)
{
	return join->launches.capacity * sizeof(struct gpu_launch) + join->indexes.capacity * sizeof(struct map_entry);
}
