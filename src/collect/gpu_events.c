#include "collect/gpu_events.h"

#include "collect/gpu_stalls.h"
#include "inject/hash.h"
#include "model/batch_format.h"
#include "model/launch_shape.h"

#define MAX_WORK_NS (SECOND_NS * 3600 * 24 * 30)
/* So that no sum of two times overflows. */
#define MAX_TIME_NS (UINT64_C(1) << 61)
/* Work cannot lie further than this before its launch, or after now, unless its times are from another clock. */
#define CLOCK_SLACK_NS (30 * SECOND_NS)
#define MAX_REMEMBERED 16384
#define SILENCE_NS (5 * SECOND_NS)

struct event {
	struct gpu_process *process;
	const struct gpu_reading *reading;
	struct cursor *in;
};

uint64_t gpu_events_stack(uint64_t key, uint16_t weight)
{
	return !weight ? GPU_STACK_NOT_SAMPLED : key < GPU_STACKLESS_COUNT ? GPU_STACK_LOST : key;
}

struct gpu_site *gpu_events_site(struct gpu_process *process, const struct gpu_reading *reading,
				 struct gpu_site_key key, int64_t time_ns)
{
	struct gpu_site_target target = { reading->batch,      reading->hooks,		process->ring,
					  process->origin.pid, process->name,		process->definitions,
					  reading->now_ns,     reading->wall_offset_ns, reading->cuts };
	return gpu_sites_get(&process->sites, &target, key, time_ns);
}

struct gpu_site *gpu_events_call_site(struct gpu_process *process, const struct gpu_reading *reading,
				      const struct gpu_thread *thread)
{
	const struct ring_call *call = &thread->call;
	struct gpu_site_key key = { gpu_events_stack(call->stack, call->weight), gpu_call_leaf(call),
				    call->flags & RING_CALL_WAITS ? SPAN_SYNC : SPAN_LAUNCH, GPU_NO_DEVICE };
	return gpu_events_site(process, reading, key, thread->told_ns);
}

void gpu_events_forget_threads(struct gpu_process *process)
{
	map_each(entry, &process->threads)
		free(entry->value.pointer);
	map_release(&process->threads);
}

static struct gpu_thread *thread_for(struct gpu_process *process, uint32_t id)
{
	struct gpu_thread *thread = map_pointer(&process->threads, id);
	if (thread)
		return thread;
	if (process->threads.count >= GPU_MAX_THREADS)
		gpu_events_forget_threads(process);
	return map_put(&process->threads, id)->pointer = NEW(struct gpu_thread);
}

static void remember(struct map *map, uint64_t key, uint64_t value)
{
	if (map->count >= MAX_REMEMBERED)
		map_release(map);
	map_put(map, key)->number = value;
}

/* Its times are monotonic. */
static void add_span(const struct gpu_reading *reading, struct span span)
{
	if (!reading->with_spans || span.end_ns < reading->since_ns)
		return;
	if (reading->batch->spans.count >= BATCH_MAX_SPANS) {
		batch_add_loss(reading->batch, "GPU spans lost", "the batch was full", 1);
		return;
	}
	span.start_ns = MAX(span.start_ns + reading->wall_offset_ns, 0);
	span.end_ns = MAX(span.end_ns + reading->wall_offset_ns, span.start_ns);
	vec_push(&reading->batch->spans, span);
}

static void note_launch(const struct event *event, struct gpu_thread *thread, const struct ring_call *call)
{
	struct gpu_process *process = event->process;
	const struct gpu_source_hooks *hooks = event->reading->hooks;
	/* After a silence it may be a new thread, which has the id of one that ended and is no longer followed. */
	bool may_be_new = !thread->launched_ns || (int64_t)call->time_ns - thread->launched_ns > SILENCE_NS;
	if (may_be_new && hooks->on_launcher)
		hooks->on_launcher(hooks->context, process->origin.pid, call->thread);
	if (!thread->launched_ns)
		host_source_watch(event->reading->host, process->origin.pid, call->thread);
	thread->launched_ns = (int64_t)call->time_ns ?: 1;
	process->launched_ns = MAX(process->launched_ns, (int64_t)call->time_ns);
	gpu_join_launch(&process->join, (struct gpu_launch){
						.correlation = call->correlation,
						.thread = call->thread,
						.entered_ns = call->time_ns,
						.stack = call->stack,
						.weight = call->weight,
						.may_run_many = call->flags & RING_CALL_MAY_RUN_MANY,
						.may_run_none = call->flags & RING_CALL_MAY_RUN_NONE,
					});
}

static void take_call(const struct event *event)
{
	struct ring_call call;
	if (!cursor_copy(event->in, &call, sizeof(call)))
		return;
	call.time_ns = MIN(call.time_ns, MAX_TIME_NS);
	struct gpu_thread *thread = thread_for(event->process, call.thread);
	if (call.flags & RING_CALL_LAUNCHES)
		note_launch(event, thread, &call);
	if (call.flags & RING_CALL_IS_INNER)
		return;
	thread->call = call;
	thread->is_in_call = true;
	thread->told_ns = call.time_ns;
	thread->named_stack = call.stack ?: thread->named_stack;
}

void gpu_events_tell_wait(struct gpu_process *process, const struct gpu_reading *reading, struct gpu_thread *thread,
			  int64_t until_ns)
{
	if (until_ns <= thread->told_ns)
		return;
	struct idle_activity wait = { thread->told_ns, until_ns, .kind = IDLE_IN_SYNC };
	thread->told_ns = until_ns;
	wait.stack = gpu_events_call_site(process, reading, thread)->stack;
	idle_add_activity(reading->idle, IDLE_THREAD(process->origin.pid, thread->call.thread),
			  &reading->batch->dictionary, wait);
	++*reading->idle_inputs;
}

static void end_call(const struct event *event, struct gpu_thread *thread, int64_t end_ns)
{
	struct gpu_process *process = event->process;
	const struct ring_call *call = &thread->call;
	bool waits = call->flags & RING_CALL_WAITS;
	if (waits)
		gpu_events_tell_wait(process, event->reading, thread, end_ns);
	else if (!event->reading->with_spans)
		return;
	struct gpu_site *site = gpu_events_call_site(process, event->reading, thread);
	if (waits) {
		if (end_ns >= event->reading->since_ns)
			gpu_site_add(site, end_ns - call->time_ns, 0, call->weight);
		process->synced_ns = MAX(process->synced_ns, (int64_t)call->time_ns);
	}
	add_span(event->reading, (struct span){ call->time_ns, end_ns, call->correlation, .kind = site->key.kind,
						.track = call->thread, site->labels, site->name, site->stack });
}

static void take_return(const struct event *event)
{
	struct ring_return record;
	if (!cursor_copy(event->in, &record, sizeof(record)))
		return;
	struct gpu_thread *thread = map_pointer(&event->process->threads, record.thread);
	if (!thread || !thread->is_in_call)
		return;
	thread->is_in_call = false;
	int64_t end_ns = MAX(MIN(record.time_ns, MAX_TIME_NS), thread->call.time_ns);
	struct gpu_launch *launch = thread->call.flags & RING_CALL_LAUNCHES
					    ? gpu_join_find(&event->process->join, thread->call.correlation)
					    : NULL;
	if (launch) {
		launch->returned_ns = end_ns;
		launch->may_run_none |= !!(record.flags & (RING_CALL_FAILED | RING_CALL_MAY_RUN_NONE));
	}
	end_call(event, thread, end_ns);
}

static struct gpu_site_key key_of(const struct ring_work *work, const struct gpu_launch *launch)
{
	struct gpu_site_key key = { launch ? gpu_events_stack(launch->stack, launch->weight) : GPU_STACK_NO_LAUNCH,
				    work->name, SPAN_KERNEL, MIN(work->device, RING_MAX_DEVICES - 1) };
	if (work->kind != RING_WORK_KERNEL) {
		key.kind = work->kind == RING_WORK_COPY ? SPAN_COPY : SPAN_MEMSET;
		key.leaf = work->kind == RING_WORK_COPY ? gpu_copy_leaf(work) : 0;
	}
	return key;
}

/* A gap needs one stack, so a launch that the budget left out borrows the last that was sampled for the same work. */
static struct gpu_site_key key_for_gaps(struct gpu_process *process, struct gpu_site_key key, uint16_t weight)
{
	uint64_t leaf = hash_word(key.leaf, key.kind);
	union map_value *sampled = weight ? NULL : map_find(&process->stacks_by_leaf, leaf);
	if (sampled)
		key.stack = sampled->number;
	if (weight && key.stack >= GPU_STACKLESS_COUNT)
		remember(&process->stacks_by_leaf, leaf, key.stack);
	return key;
}

static void tell_work(const struct event *event, const struct ring_work *work, const struct gpu_launch *launch,
		      const struct gpu_site *site)
{
	struct gpu_process *process = event->process;
	const struct gpu_reading *reading = event->reading;
	const struct dictionary *dictionary = &reading->batch->dictionary;
	uint64_t *device = &process->device_keys[process->last_device = site->key.device];
	if (!*device)
		idle_open_context(reading->idle, *device = gpu_device_key(process->ring, site->key.device),
				  work->start_ns, dictionary, site->labels);
	struct idle_work told = { work->start_ns, work->end_ns, .labels = site->labels, .stack = site->stack,
				  .is_collective = site->is_collective };
	if (launch) {
		told.thread = IDLE_THREAD(process->origin.pid, launch->thread);
		told.returned_ns = launch->returned_ns ?: told.start_ns;
	}
	idle_add_work(reading->idle, *device, dictionary, told);
	++*reading->idle_inputs;
	process->worked_ns = MAX(process->worked_ns, told.end_ns);
}

static const struct gpu_launch *answer(struct gpu_process *process, const struct ring_work *work)
{
	const struct gpu_launch *launch = gpu_join_answer(&process->join, work->correlation);
	if (!launch && work->runtime_correlation)
		launch = gpu_join_answer(&process->join, work->runtime_correlation);
	if (!launch)
		return NULL;
	process->answered_ns = MAX(process->answered_ns, launch->entered_ns);
	if (work->kind == RING_WORK_KERNEL && launch->stack && !launch->may_run_many)
		remember(&process->kernels_by_stack, launch->stack, work->name);
	return launch;
}

static void take_work(const struct event *event)
{
	struct gpu_process *process = event->process;
	const struct gpu_reading *reading = event->reading;
	struct ring_work work;
	if (!cursor_copy(event->in, &work, sizeof(work)))
		return;
	const struct gpu_launch *launch = answer(process, &work);
	if (work.kind > RING_WORK_MEMSET) {
		process->ring->unknown++;
		return;
	}
	if (!work.start_ns || work.end_ns < work.start_ns || work.end_ns - work.start_ns > MAX_WORK_NS) {
		batch_add_loss(reading->batch, GPU_KERNELS_LOST,
			       "CUPTI gave no valid times, as for a kernel still running at exit or at a pause", 1);
		return;
	}
	bool is_on_our_clock = work.end_ns <= (uint64_t)(reading->now_ns + CLOCK_SLACK_NS) &&
			       (!launch || (int64_t)work.start_ns >= launch->entered_ns - CLOCK_SLACK_NS);
	uint64_t bytes = work.kind == RING_WORK_KERNEL ? 0 : MIN(work.bytes, INT64_MAX);
	uint16_t weight = launch ? launch->weight : 1;
	struct gpu_site_key key = key_of(&work, launch);
	if (is_on_our_clock && (int64_t)work.end_ns < reading->since_ns) {
		/* It takes no time, but tells which device a process that hangs was using, and who launched last. */
		work.start_ns = work.end_ns = reading->since_ns;
		tell_work(event, &work, launch,
			  gpu_events_site(process, reading, key_for_gaps(process, key, weight), reading->since_ns));
		return;
	}
	struct gpu_site *site =
		gpu_events_site(process, reading, key, is_on_our_clock ? (int64_t)work.end_ns : reading->now_ns);
	gpu_site_add(site, work.end_ns - work.start_ns, bytes, weight);
	if (work.device >= RING_MAX_DEVICES)
		batch_add_loss(reading->batch, "GPU kernels shown on another device",
			       "their process uses more than the limit of 64 devices, and the rest count as the last",
			       1);
	if (!is_on_our_clock) {
		batch_add_loss(reading->batch, "GPU kernels left out of idle time and the timeline",
			       "their times are from another clock, as after another profiler or in a time namespace",
			       1);
		return;
	}
	struct span span = { work.start_ns, work.end_ns, launch ? launch->correlation : 0,
			     { bytes },	    key.kind,	 work.stream,
			     site->labels,  site->name,	 site->stack };
	if (work.kind == RING_WORK_KERNEL)
		launch_shape_pack((struct launch_shape){ { work.grid_x, work.grid_y, work.grid_z },
							 { work.block_x, work.block_y, work.block_z } },
				  &span.grid, &span.block);
	add_span(reading, span);
	key = key_for_gaps(process, key, weight);
	gpu_stalls_note_kernel(process->stalls, key, work.end_ns - work.start_ns);
	site = weight ? site : gpu_events_site(process, reading, key, work.end_ns);
	/* A cell is so short that a rare kernel often has no stack of its own in it. */
	if (!weight && reading->cuts)
		gpu_site_stand_by(site, work.end_ns - work.start_ns, bytes);
	tell_work(event, &work, launch, site);
}

static void take_range(const struct event *event)
{
	const struct gpu_reading *reading = event->reading;
	struct ring_range range;
	cursor_copy(event->in, &range, sizeof(range));
	size_t room = cursor_left(event->in);
	const char *name = cursor_take(event->in, room);
	if (!name || event->in->failed || !reading->with_spans)
		return;
	const struct gpu_thread *thread = map_pointer(&event->process->threads, range.thread);
	struct gpu_site_key key = { gpu_events_stack(thread ? thread->named_stack : 0, 1), 0, SPAN_RANGE,
				    GPU_NO_DEVICE };
	const struct gpu_site *site = gpu_events_site(event->process, reading, key, reading->now_ns);
	struct dictionary *dictionary = &reading->batch->dictionary;
	if (dictionary->characters.size > BATCH_MAX_PACKED_BYTES / 2 ||
	    dictionary->strings.count > BATCH_MAX_ITEMS / 2) {
		batch_add_loss(reading->batch, "GPU spans lost", "the batch was full", 1);
		return;
	}
	add_span(reading, (struct span){ MIN(range.start_ns, MAX_TIME_NS), MIN(range.end_ns, MAX_TIME_NS),
					 .kind = SPAN_RANGE, .track = range.thread, site->labels,
					 dictionary_string_sized(dictionary, name, strnlen(name, room)) });
}

bool gpu_events_take(struct gpu_process *process, const struct gpu_reading *reading, struct gpu_record *record)
{
	static void (*const takers[])(const struct event *) = {
		[RING_CALL] = take_call,
		[RING_RETURN] = take_return,
		[RING_WORK] = take_work,
		[RING_RANGE] = take_range,
	};
	if (record->type >= COUNT_OF(takers) || !takers[record->type])
		return false;
	takers[record->type](&(struct event){ process, reading, &record->body });
	return true;
}
