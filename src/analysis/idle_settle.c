/* Turns the idle engine's accounts into samples, and frees what no later gap can need. */
#include "analysis/idle_state.h"
#include "model/batch_format.h"
#include "model/vocabulary.h"

/* The dictionary is rebuilt once it is this much larger than twice what was in use. */
#define SLACK_BYTES (4u << 20)

static const struct {
	const char *type, *note;
} shares[SHARE_COUNT] = {
	[SHARE_QUEUED] = { TYPE_GPU_IDLE, NOTE_IDLE_QUEUED },
	[SHARE_IN_SYNC] = { TYPE_GPU_IDLE, NOTE_IDLE_SYNC },
	[SHARE_BLOCKED] = { TYPE_GPU_IDLE, NOTE_IDLE_BLOCKED },
	[SHARE_HOST_BUSY] = { TYPE_GPU_IDLE, NOTE_IDLE_BUSY },
	[SHARE_UNKNOWN] = { TYPE_GPU_IDLE, NOTE_IDLE_UNKNOWN },
	[SHARE_DEVICE_BUSY] = { TYPE_GPU_BUSY },
	[SHARE_EXPOSED] = { TYPE_GPU_EXPOSED },
};

/* Without overlaps, the one activity that can cover a moment is the last to start before it. */
static void order_activities(struct idle_thread *thread, enum idle_activity_kind kind)
{
	struct idle_queue *queue = &thread->activities[kind];
	size_t unmoved = idle_queue_sort(queue), first = MIN(unmoved, thread->clipped[kind]);
	for (size_t i = MAX(first, 1); i < idle_queue_count(queue); i++) {
		struct idle_activity *activity = idle_queue_at(queue, i);
		activity->start_ns = MAX(activity->start_ns, activity[-1].end_ns);
		activity->end_ns = MAX(activity->end_ns, activity->start_ns);
	}
	thread->clipped[kind] = idle_queue_count(queue);
}

/* Returns whether any are left. */
static bool drop_activities(struct idle *idle, struct idle_thread *thread, int64_t before_ns)
{
	size_t left = 0;
	for (int kind = 0; kind < IDLE_ACTIVITY_KINDS; kind++) {
		struct idle_queue *queue = &thread->activities[kind];
		for (const struct idle_activity *first;
		     (first = idle_queue_at(queue, 0)) && first->end_ns < before_ns;) {
			idle_queue_pop(queue);
			idle->pending--;
		}
		left += thread->clipped[kind] = idle_queue_count(queue);
	}
	return left;
}

/* Any thread may be the one to end a gap that still waits, so all keep their past from the earliest cursor on. */
static void drop_threads(struct idle *idle, int64_t until_ns)
{
	CLEANUP(map_release) struct map launchers = { 0 };
	map_each(entry, &idle->devices) {
		const struct idle_device *device = entry->value.pointer;
		map_put(&launchers, device->last_launch.thread);
		if (device->has_begun)
			until_ns = MIN(until_ns, device->cursor_ns);
	}
	CLEANUP(vec_release) VEC(uint64_t) spent = { 0 };
	map_each(entry, &idle->threads)
		if (!drop_activities(idle, entry->value.pointer, until_ns) && !map_find(&launchers, entry->key))
			vec_push(&spent, entry->key);
	vec_each(key, &spent) {
		idle_thread_free(map_pointer(&idle->threads, *key));
		map_remove(&idle->threads, *key);
	}
}

static int compare_accounts(const void *left, const void *right)
{
	return COMPARE(((const struct map_entry *)left)->key, ((const struct map_entry *)right)->key);
}

/* The stacks of many batches can be settled into one. */
static uint32_t bring_stack(const struct idle *idle, struct batch *batch, struct translator *ids, uint32_t stack)
{
	struct dictionary *dictionary = &batch->dictionary;
	bool is_full =
		dictionary->stacks.count > BATCH_MAX_ITEMS / 2 || dictionary->characters.size > BATCH_MAX_PACKED_BYTES;
	if (!stack || !is_full || !idle->keeps_within_batches)
		return translate_stack(ids, stack);
	batch_add_loss(batch, "pieces of idle GPU time without a stack",
		       "the batch was full, so they are under " NOTE_BATCH_FULL, 1);
	return dictionary_stack(dictionary, 0, dictionary_named_frame(dictionary, FRAME_NOTE, NOTE_BATCH_FULL));
}

static void emit_gaps(struct idle *idle, struct batch *batch, struct translator *ids)
{
	struct dictionary *dictionary = &batch->dictionary;
	uint32_t notes[SHARE_COUNT] = { 0 };
	size_t room = idle->gap_spans.max_spans - MIN(idle->gap_spans.max_spans, batch->spans.count);
	if (idle->gaps.count > room)
		batch_add_loss(batch, "GPU spans lost", "the batch was full", idle->gaps.count - room);
	idle->gaps.count = MIN(idle->gaps.count, room);
	vec_each(gap, &idle->gaps) {
		uint32_t *note = &notes[gap->account.share];
		*note = *note ?: dictionary_named_frame(dictionary, FRAME_NOTE, shares[gap->account.share].note);
		uint32_t stack = dictionary_stack(dictionary, bring_stack(idle, batch, ids, gap->account.stack), *note);
		vec_push(&batch->spans,
			 (struct span){ MAX(gap->start_ns + idle->gap_spans.offset_ns, 0),
					MAX(gap->end_ns + idle->gap_spans.offset_ns, 0), .kind = SPAN_GAP,
					.labels = translate_label_set(ids, gap->account.labels),
					dictionary->frames.items[*note].name, stack });
	}
	idle->gaps.count = 0;
}

/* In a fixed order, so that a file read twice splits into the same batches. */
static void emit(struct idle *idle, struct batch *batch, int64_t time_ns)
{
	struct dictionary *dictionary = &batch->dictionary;
	CLEANUP(translator_release) struct translator ids = translator_between(idle->dictionary, dictionary);
	uint32_t types[SHARE_COUNT];
	for (int share = 0; share < SHARE_COUNT; share++)
		types[share] = batch_type(batch, shares[share].type, UNIT_NANOSECONDS);
	CLEANUP(vec_release) VEC(struct map_entry) accounts = { 0 };
	map_each(entry, &idle->accounts)
		vec_push(&accounts, *entry);
	vec_sort(&accounts, compare_accounts);
	vec_each(entry, &accounts) {
		union idle_account account = { entry->key };
		const char *note = shares[account.share].note;
		uint32_t stack = bring_stack(idle, batch, &ids, account.stack);
		if (note)
			stack = dictionary_stack(dictionary, stack,
						 dictionary_named_frame(dictionary, FRAME_NOTE, note));
		vec_push(&batch->samples, (struct sample){ time_ns, entry->value.number, types[account.share],
							   translate_label_set(&ids, account.labels), stack });
	}
	map_release(&idle->accounts);
	emit_gaps(idle, batch, &ids);
}

static void report_losses(struct idle *idle, struct batch *batch)
{
	batch_add_loss(batch, "pieces of GPU work came late",
		       "their time was already settled, so some of it may count as idle", idle->late_work);
	batch_add_loss(batch, "records left out of the idle analysis", "too many were waiting", idle->dropped);
	batch_add_loss(batch, "records left out of the idle analysis", "their times are reversed or out of range",
		       idle->malformed);
	idle->late_work = idle->dropped = idle->malformed = 0;
}

static void move_work(struct translator *ids, struct idle_work *work)
{
	work->labels = translate_label_set(ids, work->labels);
	work->stack = translate_stack(ids, work->stack);
}

static void move_device(struct translator *ids, struct idle_device *device)
{
	for (size_t i = 0; i < idle_queue_count(&device->work); i++)
		move_work(ids, idle_queue_at(&device->work, i));
	move_work(ids, &device->covering);
	move_work(ids, &device->collective);
	move_work(ids, &device->last_launch);
	struct map held = { 0 };
	map_each(entry, &device->held) {
		union idle_account account = { entry->key };
		account.labels = translate_label_set(ids, account.labels);
		account.stack = translate_stack(ids, account.stack);
		idle_charge(&held, account, entry->value.number);
	}
	map_release(&device->held);
	device->held = held;
}

static void move_thread(struct translator *ids, struct idle_thread *thread)
{
	struct idle_activity *activity;
	for (int kind = 0; kind < IDLE_ACTIVITY_KINDS; kind++)
		for (size_t i = 0; (activity = idle_queue_at(&thread->activities[kind], i)); i++)
			activity->stack = translate_stack(ids, activity->stack);
	thread->latest_stack = translate_stack(ids, thread->latest_stack);
}

/* Roughly, with the hash tables. */
static size_t size_of(const struct dictionary *dictionary)
{
	return dictionary->characters.size + 64 * (dictionary->frames.count + dictionary->label_sets.count) +
	       32 * (dictionary->stacks.count + dictionary->strings.count);
}

static void compact(struct idle *idle)
{
	struct dictionary *fresh = NEW(struct dictionary);
	dictionary_init(fresh);
	CLEANUP(translator_release) struct translator ids = translator_between(idle->dictionary, fresh);
	map_each(entry, &idle->devices)
		move_device(&ids, entry->value.pointer);
	map_each(entry, &idle->threads)
		move_thread(&ids, entry->value.pointer);
	idle_forget_sources(idle, true);
	dictionary_release(idle->dictionary);
	free(idle->dictionary);
	idle->dictionary = fresh;
	idle->compacted_size = size_of(fresh);
}

void idle_settle(struct idle *idle, int64_t until_ns, struct batch *batch, int64_t sample_time_ns)
{
	until_ns = MAX(until_ns, 0);
	map_each(entry, &idle->threads)
		for (int kind = 0; kind < IDLE_ACTIVITY_KINDS; kind++)
			order_activities(entry->value.pointer, kind);
	map_each(entry, &idle->devices)
		idle_sweep(idle, entry->value.pointer, until_ns);
	if (idle->devices.count)
		emit(idle, batch, sample_time_ns);
	report_losses(idle, batch);
	drop_threads(idle, until_ns);
	idle_forget_sources(idle, false);
	if (size_of(idle->dictionary) > 2 * idle->compacted_size + SLACK_BYTES)
		compact(idle);
}
