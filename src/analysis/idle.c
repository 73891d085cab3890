#include "analysis/idle_state.h"

#define MAX_DEVICES 4096
/* So that no sum or difference of two times overflows. */
#define MAX_TIME_NS (INT64_MAX / 2)

struct idle *idle_new(enum idle_window window, size_t max_pending)
{
	struct idle *idle = NEW(struct idle);
	*idle = (struct idle){ .window = window, .max_pending = max_pending, .dictionary = NEW(struct dictionary) };
	dictionary_init(idle->dictionary);
	return idle;
}

size_t idle_pending(const struct idle *idle)
{
	return idle->pending;
}

void idle_keep_within_batches(struct idle *idle)
{
	idle->keeps_within_batches = true;
}

void idle_keep_gaps(struct idle *idle, struct idle_gap_spans wanted)
{
	idle->gap_spans = wanted;
}

static void idle_device_free(struct idle_device *device)
{
	idle_queue_release(&device->work);
	idle_queue_release(&device->edges);
	map_release(&device->held);
	free(device);
}

void idle_thread_free(struct idle_thread *thread)
{
	for (int kind = 0; kind < IDLE_ACTIVITY_KINDS; kind++)
		idle_queue_release(&thread->activities[kind]);
	free(thread);
}

void idle_forget_sources(struct idle *idle, bool all)
{
	struct map kept = { 0 };
	map_each(entry, &idle->sources) {
		struct idle_source *source = entry->value.pointer;
		if (source->was_used && !all) {
			source->was_used = false;
			map_put(&kept, entry->key)->pointer = source;
			continue;
		}
		translator_release(&source->ids);
		free(source);
	}
	map_release(&idle->sources);
	idle->sources = kept;
}

void idle_free(struct idle *idle)
{
	if (!idle)
		return;
	idle_forget_sources(idle, true);
	map_each(entry, &idle->devices)
		idle_device_free(entry->value.pointer);
	map_each(entry, &idle->threads)
		idle_thread_free(entry->value.pointer);
	map_release(&idle->devices);
	map_release(&idle->threads);
	map_release(&idle->accounts);
	vec_release(&idle->sampled_stacks);
	vec_release(&idle->unexplained);
	vec_release(&idle->gaps);
	dictionary_release(idle->dictionary);
	free(idle->dictionary);
	free(idle);
}

static struct translator *ids_from(struct idle *idle, const struct dictionary *from)
{
	union map_value *slot = map_put(&idle->sources, from->hash_seed);
	struct idle_source *source = slot->pointer = slot->pointer ?: NEW(struct idle_source);
	source->ids.to = idle->dictionary;
	source->was_used = true;
	translator_follow(&source->ids, from);
	return &source->ids;
}

/* NULL, and counted, if there are too many. */
static struct idle_device *device_for(struct idle *idle, uint64_t key)
{
	struct idle_device *device = map_pointer(&idle->devices, key);
	if (device)
		return device;
	if (idle->devices.count < MAX_DEVICES)
		return map_put(&idle->devices, key)->pointer = NEW(struct idle_device);
	idle->dropped++;
	return NULL;
}

static bool admits(struct idle *idle, int64_t start_ns, int64_t end_ns)
{
	bool is_sound = start_ns >= 0 && start_ns <= end_ns && end_ns <= MAX_TIME_NS;
	bool has_room = idle->pending < idle->max_pending;
	idle->malformed += !is_sound;
	idle->dropped += is_sound && !has_room;
	return is_sound && has_room;
}

static uint32_t process_of(uint64_t thread)
{
	return thread >> 32;
}

uint32_t idle_launch_stack(const struct idle *idle, const struct idle_work *work)
{
	struct stack leaf = idle->dictionary->stacks.items[work->stack];
	return idle->dictionary->frames.items[leaf.frame].kind == FRAME_GPU ? leaf.parent : work->stack;
}

static void note_launch(struct idle_device *device, const struct idle_work *work)
{
	struct idle_work *last = &device->last_launch;
	if (!work->thread || (last->thread && work->returned_ns < last->returned_ns))
		return;
	if (!last->thread || process_of(last->thread) != process_of(work->thread) ||
	    work->returned_ns > device->launcher_gone_ns)
		device->launcher_gone_ns = INT64_MAX;
	*last = *work;
}

void idle_add_work(struct idle *idle, uint64_t key, const struct dictionary *from, struct idle_work work)
{
	struct idle_device *device = admits(idle, work.start_ns, work.end_ns) ? device_for(idle, key) : NULL;
	if (!device)
		return;
	struct translator *ids = ids_from(idle, from);
	work.labels = translate_label_set(ids, work.labels);
	work.stack = translate_stack(ids, work.stack);
	note_launch(device, &work);
	device->quiet_since_ns = MAX(device->quiet_since_ns, work.end_ns);
	idle->late_work += device->has_begun && work.start_ns < device->cursor_ns;
	idle_queue_push(&device->work, &work, sizeof(work));
	idle->pending++;
}

void idle_add_activity(struct idle *idle, uint64_t key, const struct dictionary *from, struct idle_activity activity)
{
	if (activity.kind == IDLE_SAMPLED)
		activity.end_ns = activity.start_ns;
	if (!admits(idle, activity.start_ns, activity.end_ns))
		return;
	union map_value *slot = map_put(&idle->threads, key);
	struct idle_thread *thread = slot->pointer = slot->pointer ?: NEW(struct idle_thread);
	activity.stack = translate_stack(ids_from(idle, from), activity.stack);
	if (activity.end_ns >= thread->latest_ns) {
		thread->latest_ns = activity.end_ns;
		thread->latest_stack = activity.stack;
	}
	idle_queue_push(&thread->activities[activity.kind], &activity, sizeof(activity));
	idle->pending++;
}

static void add_edge(struct idle *idle, struct idle_device *device, struct idle_edge edge)
{
	edge.time_ns = MIN(MAX(edge.time_ns, 0), MAX_TIME_NS);
	idle_queue_push(&device->edges, &edge, sizeof(edge));
	idle->pending++;
}

void idle_add_stretch(struct idle *idle, uint64_t key, enum idle_stretch_kind kind, int64_t start_ns, int64_t end_ns)
{
	struct idle_device *device = admits(idle, start_ns, end_ns) ? device_for(idle, key) : NULL;
	if (!device)
		return;
	add_edge(idle, device, (struct idle_edge){ start_ns, kind, 1 });
	add_edge(idle, device, (struct idle_edge){ end_ns, kind, -1 });
	device->quiet_since_ns = MAX(device->quiet_since_ns, end_ns);
}

/* Contexts pass `max_pending`, because one dropped edge would leave a window open for ever. */
void idle_open_context(struct idle *idle, uint64_t key, int64_t time_ns, const struct dictionary *from, uint32_t labels)
{
	struct idle_device *device = device_for(idle, key);
	if (!device)
		return;
	add_edge(idle, device, (struct idle_edge){ time_ns, DEPTH_CONTEXTS, 1 });
	if (!device->covering.labels)
		device->covering.labels = translate_label_set(ids_from(idle, from), labels);
}

void idle_close_context(struct idle *idle, uint64_t key, int64_t time_ns, uint32_t process)
{
	struct idle_device *device = map_pointer(&idle->devices, key);
	if (!device)
		return;
	add_edge(idle, device, (struct idle_edge){ time_ns, DEPTH_CONTEXTS, -1 });
	if (process_of(device->last_launch.thread) == process)
		device->launcher_gone_ns = time_ns;
}

void idle_visit_open_gaps(const struct idle *idle, int64_t since_ns, struct dictionary *into, idle_gap_visitor *visit,
			  void *context)
{
	CLEANUP(translator_release) struct translator ids = translator_between(idle->dictionary, into);
	map_each(entry, &idle->devices) {
		const struct idle_device *device = entry->value.pointer;
		const struct idle_work *launch = &device->last_launch;
		if (!launch->thread || device->launcher_gone_ns != INT64_MAX || device->quiet_since_ns > since_ns)
			continue;
		const struct idle_thread *thread = map_pointer(&idle->threads, launch->thread);
		bool has_moved_on = thread && thread->latest_ns >= launch->returned_ns;
		struct idle_open_gap gap = { entry->key, launch->thread, device->quiet_since_ns };
		gap.labels = translate_label_set(&ids, launch->labels);
		gap.stack =
			translate_stack(&ids, has_moved_on ? thread->latest_stack : idle_launch_stack(idle, launch));
		visit(context, &gap);
	}
}
