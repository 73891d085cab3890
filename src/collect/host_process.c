#include "collect/host_process.h"

#include <string.h>

#include "base/clock.h"
#include "inject/timed_calls.h"
#include "model/batch_format.h"
#include "model/vocabulary.h"

#define RING_FULL "the process's ring was full, because the reader fell behind"
#define NOTE_STACK_MISSING "[stack lost]"
/* Only a forged record claims more. */
#define MAX_CPU_NS (SECOND_NS * 3600 * 24 * 365)
/* A call that goes on is added in pieces of about this length. */
#define PIECE_NS SECOND_NS
/* The rest of a ring then waits for the next batch. The last round may go twice as far. */
#define ITEMS_IN_BATCH (BATCH_MAX_ITEMS / 8)
#define MAX_DEFINITIONS_BYTES (32u << 20)
#define MAX_CHARGED 65536

/* How much of a call that had not returned has been added. */
struct told_wait {
	int64_t start_ns, until_ns;
	uint32_t thread;
};

struct host_process {
	struct gpu_origin origin;
	struct gpu_ring *ring;
	char name[RING_NAME_BYTES];
	int64_t named_ns, alive_ns;
	bool has_exited;
	struct host_window detail;
	struct gpu_definitions *definitions[GPU_EPOCHS_KEPT];
	struct translator translators[GPU_EPOCHS_KEPT];
	struct told_wait told[RING_MAX_OPEN_WAITS];
};

/* A stack in the batch, and its thread's labels. */
struct place {
	uint32_t stack, labels;
	const struct gpu_stack *defined; /* may be NULL */
};

static const struct {
	const char *what, *why;
} ring_losses[RING_HOST_LOSS_COUNT] = {
	[RING_HOST_LOSS_SAMPLES] = { "CPU samples lost", RING_FULL },
	[RING_HOST_LOSS_WAITS] = { "libc calls lost", RING_FULL },
	[RING_HOST_LOSS_THREADS] = { "threads not sampled",
				     "they got no timer or no memory; check `ulimit -i`, `ulimit -v` and the seccomp "
				     "filter, and that a process has at most 4096" },
	[RING_HOST_LOSS_OLD_KERNEL] = { "processes without CPU stacks", "before Linux 5.10 (5.16 on Arm) a CPU timer "
									"can make their system calls fail" },
	[RING_HOST_LOSS_PYTHON] = { "processes are shown without Python frames", PYTHON_SUPPORTS },
	[RING_HOST_LOSS_WITHDRAWN] = { "processes no longer sampled",
				       "they set up a seccomp filter, or took the signal that glibc reserves" },
};

struct host_process *host_process_new(struct gpu_origin origin, struct gpu_ring *ring)
{
	struct host_process *process = NEW(struct host_process);
	process->origin = origin;
	process->ring = ring;
	process->definitions[0] = gpu_definitions_new();
	process->named_ns = process->alive_ns = clock_monotonic_ns();
	memcpy(process->name, ring->identity.process_name, sizeof(process->name));
	return process;
}

static void forget_ids(struct host_process *process)
{
	for (size_t epoch = 0; epoch < GPU_EPOCHS_KEPT; epoch++)
		translator_release(&process->translators[epoch]);
}

void host_process_free(struct host_process *process)
{
	forget_ids(process);
	for (size_t epoch = 0; epoch < GPU_EPOCHS_KEPT; epoch++)
		gpu_definitions_free(process->definitions[epoch]);
	gpu_ring_free(process->ring);
	free(process);
}

struct gpu_ring *host_process_ring(const struct host_process *process)
{
	return process->ring;
}

pid_t host_process_pid(const struct host_process *process)
{
	return process->origin.pid;
}

struct host_window *host_process_detail(struct host_process *process)
{
	return &process->detail;
}

static struct host_window window_for(const struct host_process *process, struct host_window shared)
{
	return process->detail.until_ns > shared.until_ns ? process->detail : shared;
}

static uint32_t with_frame(struct batch *batch, uint32_t stack, enum frame_kind kind, const char *name)
{
	return dictionary_stack(&batch->dictionary, stack, dictionary_named_frame(&batch->dictionary, kind, name));
}

/* `note` stands for a key of 0. */
static struct place find_place(struct host_process *process, const struct host_reading *reading, uint64_t key,
			       const char *note)
{
	struct place place = { 0 };
	const char *thread_name = "";
	for (size_t epoch = 0; !place.defined && epoch < GPU_EPOCHS_KEPT && process->definitions[epoch]; epoch++) {
		if (!(place.defined = gpu_definitions_stack(process->definitions[epoch], key)))
			continue;
		const struct dictionary *from = gpu_definitions_dictionary(process->definitions[epoch]);
		struct translator *translator = &process->translators[epoch];
		translator->to = &reading->batch->dictionary;
		translator_follow(translator, from);
		place.stack = translate_stack(translator, place.defined->stack);
		thread_name = dictionary_text(from, place.defined->thread_name);
	}
	if (!place.defined)
		place.stack = with_frame(reading->batch, 0, FRAME_NOTE, key ? NOTE_STACK_MISSING : note);
	place.labels = reading->hooks->labels(reading->hooks->context, reading->batch, process->origin.pid,
					      process->name, thread_name);
	return place;
}

static void count_flaws(struct batch *batch, const struct gpu_stack *stack, const char *cut)
{
	if (!stack)
		return;
	stack_count_cut(batch, cut, stack->end, 1);
	stack_count_searched(batch, stack->was_searched);
}

static void add_sample(const struct host_reading *reading, const char *type, struct place place, int64_t time_ns,
		       int64_t value)
{
	vec_push(&reading->batch->samples,
		 (struct sample){ MAX(time_ns + reading->wall_offset_ns, 0), value,
				  batch_type(reading->batch, type, UNIT_NANOSECONDS), place.labels, place.stack });
}

static bool launches(const struct host_process *process, const struct host_reading *reading, uint32_t thread)
{
	return map_find(&reading->ledger->launchers,
			IDLE_THREAD(process->origin.pid, thread == process->ring->identity.main_thread ? 0 : thread));
}

static void tell_idle(const struct host_process *process, const struct host_reading *reading, uint32_t thread,
		      struct idle_activity activity)
{
	if (launches(process, reading, thread))
		idle_add_activity(reading->idle, IDLE_THREAD(process->origin.pid, thread), &reading->batch->dictionary,
				  activity);
}

/* A record can be newer than the round, but only a forged one or a time namespace's is much newer. */
static int64_t sane_time_ns(const struct host_reading *reading, uint64_t time_ns)
{
	return MIN(time_ns, (uint64_t)(reading->now_ns + 60 * SECOND_NS));
}

static bool is_within(struct host_window window, int64_t time_ns)
{
	return time_ns >= window.from_ns && time_ns < window.until_ns;
}

static void add_cpu(const struct host_process *process, const struct host_reading *reading, struct place place,
		    int64_t time_ns, int64_t cpu_ns)
{
	struct host_ledger *ledger = reading->ledger;
	union map_value *charged = map_find(&ledger->charged_ns, process->origin.pid);
	if (charged && charged->number != HOST_NOT_COUNTED)
		charged->number = MIN(charged->number + cpu_ns, (uint64_t)MAX_CPU_NS);
	ledger->total_cpu_ns = MIN(ledger->total_cpu_ns + cpu_ns, INT64_MAX / 2);
	add_sample(reading, TYPE_CPU, place, time_ns, cpu_ns);
}

static void take_sample(struct host_process *process, const struct host_reading *reading, struct cursor *in)
{
	struct ring_sample sample;
	cursor_copy(in, &sample, sizeof(sample));
	int64_t time_ns = sane_time_ns(reading, sample.time_ns);
	if (in->failed || !is_within(window_for(process, reading->ledger->sampling), time_ns))
		return;
	struct place place = find_place(process, reading, sample.stack, NOTE_NOT_SAMPLED_CPU);
	count_flaws(reading->batch, place.defined, "CPU stacks cut");
	add_cpu(process, reading, place, time_ns, MIN(sample.cpu_ns, (uint64_t)MAX_CPU_NS));
	if (place.defined)
		tell_idle(process, reading, sample.thread,
			  (struct idle_activity){ time_ns, time_ns, place.stack, IDLE_SAMPLED });
}

static void take_clock(struct host_process *process, const struct host_reading *reading, struct cursor *in)
{
	struct ring_cpu_clock clock;
	if (!cursor_copy(in, &clock, sizeof(clock)))
		return;
	struct map *charges = &reading->ledger->charged_ns;
	int64_t time_ns = sane_time_ns(reading, clock.time_ns);
	bool is_exit = clock.moment == RING_AT_EXIT;
	if (charges->count >= MAX_CHARGED)
		map_release(charges);
	bool is_known = map_find(charges, process->origin.pid);
	uint64_t *charged_ns = &map_put(charges, process->origin.pid)->number;
	if (clock.moment == RING_AT_FORK)
		*charged_ns = 0;
	if (!is_within(window_for(process, reading->ledger->sampling), time_ns) || (is_exit && !is_known))
		*charged_ns = HOST_NOT_COUNTED;
	if (clock.moment != RING_AT_FORK && clock.cpu_ns > *charged_ns)
		add_cpu(process, reading,
			find_place(process, reading, 0, is_exit ? NOTE_NOT_SAMPLED_CPU : NOTE_PROCESS_START), time_ns,
			MIN(clock.cpu_ns - *charged_ns, (uint64_t)MAX_CPU_NS));
	if (!is_exit)
		return;
	map_remove(charges, process->origin.pid);
	process->has_exited = true;
	process->alive_ns = time_ns;
}

static const char *call_name(uint16_t call)
{
#define NAME(number, name, version, class) [number] = #name,
	static const char *const names[] = { [TIMED_FUTEX] = "futex", TIMED_CALLS(NAME) };
	return call < COUNT_OF(names) ? names[call] : "libc call";
}

/* Its stack ends in the call. */
static struct place place_of_wait(struct host_process *process, const struct host_reading *reading,
				  const struct ring_wait *wait)
{
	struct place place = find_place(process, reading, wait->stack, NOTE_NOT_SAMPLED);
	place.stack = with_frame(reading->batch, place.stack, FRAME_NATIVE, call_name(wait->call));
	return place;
}

static struct place with_kind(struct batch *batch, struct place place, const struct ring_wait *wait)
{
	static const char *const notes[RING_WAIT_KIND_COUNT] = { NOTE_WAIT_SLEEP, NOTE_WAIT_IO, NOTE_WAIT_LOCK,
								 NOTE_WAIT_GIL };
	place.stack = with_frame(batch, place.stack, FRAME_NOTE, notes[wait->kind < COUNT_OF(notes) ? wait->kind : 0]);
	return place;
}

/* Adds the part of the wait from `from_ns` on. A whole one also gets a span. */
static void add_wait(struct host_process *process, const struct host_reading *reading, const struct ring_wait *wait,
		     int64_t from_ns, bool is_whole)
{
	struct host_window window = window_for(process, reading->ledger->waiting);
	int64_t start_ns = MAX(sane_time_ns(reading, wait->start_ns), window.from_ns);
	int64_t end_ns = sane_time_ns(reading, wait->end_ns);
	int64_t blocked_ns = MIN(wait->blocked_ns, (uint64_t)end_ns);
	from_ns = MAX(MAX(from_ns, start_ns), end_ns - blocked_ns);
	if ((end_ns = MIN(end_ns, window.until_ns)) <= start_ns)
		return;
	struct place place = place_of_wait(process, reading, wait);
	if (is_whole && reading->with_spans)
		vec_push(&reading->batch->spans,
			 (struct span){
				 MAX(start_ns + reading->wall_offset_ns, 0), MAX(end_ns + reading->wall_offset_ns, 0),
				 .kind = SPAN_LIBC, .track = wait->thread, place.labels,
				 dictionary_string(&reading->batch->dictionary, call_name(wait->call)), place.stack });
	if (is_whole)
		count_flaws(reading->batch, place.defined, "off-CPU stacks cut");
	if (from_ns >= end_ns)
		return;
	place = with_kind(reading->batch, place, wait);
	add_sample(reading, TYPE_OFF_CPU, place, end_ns, end_ns - from_ns);
	tell_idle(process, reading, wait->thread, (struct idle_activity){ from_ns, end_ns, place.stack, IDLE_BLOCKED });
}

static void take_wait(struct host_process *process, const struct host_reading *reading, struct cursor *in)
{
	struct ring_wait wait;
	if (!cursor_copy(in, &wait, sizeof(wait)))
		return;
	int64_t from_ns = 0;
	for (size_t i = 0; wait.end_ns - wait.start_ns >= PIECE_NS && i < RING_MAX_OPEN_WAITS; i++)
		if (process->told[i].start_ns == (int64_t)wait.start_ns && process->told[i].thread == wait.thread)
			from_ns = process->told[i].until_ns;
	add_wait(process, reading, &wait, from_ns, true);
}

/* As if it ended when the process was last known to live. False if the thread is in no call. */
static bool read_open_wait(const struct host_process *process, size_t index, struct ring_wait *wait)
{
	const struct ring_open_wait *open = &process->ring->control->open_waits[index];
	int64_t start_ns = open->start_ns;
	if (start_ns <= 0 || start_ns > process->alive_ns - RING_MIN_WAIT_NS)
		return false;
	*wait = (struct ring_wait){ start_ns,	  process->alive_ns, open->stack, process->alive_ns - start_ns,
				    open->thread, open->call,	     open->kind };
	return open->start_ns == start_ns;
}

static void add_open_waits(struct host_process *process, const struct host_reading *reading, bool is_last)
{
	struct ring_wait wait;
	for (size_t i = 0; i < RING_MAX_OPEN_WAITS; i++) {
		if (!read_open_wait(process, i, &wait))
			continue;
		struct told_wait *told = &process->told[i];
		int64_t from_ns = told->start_ns == (int64_t)wait.start_ns ? told->until_ns : (int64_t)wait.start_ns;
		if (!is_last && process->alive_ns - from_ns < PIECE_NS)
			continue;
		add_wait(process, reading, &wait, from_ns, is_last);
		*told = (struct told_wait){ wait.start_ns, wait.end_ns, wait.thread };
	}
}

/* Returns whether the round may go on. */
static bool take_record(struct host_process *process, const struct host_reading *reading, struct gpu_record *record)
{
	static void (*const takers[])(struct host_process *, const struct host_reading *, struct cursor *) = {
		[RING_SAMPLE] = take_sample,
		[RING_WAIT] = take_wait,
		[RING_CPU_CLOCK] = take_clock,
	};
	bool is_event = record->type < COUNT_OF(takers) && takers[record->type];
	if (is_event)
		takers[record->type](process, reading, &record->body);
	else
		gpu_definitions_add(process->definitions[0], process->definitions[1], &process->origin, record);
	process->ring->skips += record->body.failed;
	if (!is_event && gpu_definitions_size_bytes(process->definitions[0]) > MAX_DEFINITIONS_BYTES)
		host_process_shed(process);
	return is_event || clock_monotonic_ns() < reading->deadline_ns;
}

static bool has_room(const struct host_reading *reading)
{
	const struct batch *batch = reading->batch;
	size_t most = ITEMS_IN_BATCH << reading->is_last;
	return batch->samples.count <= most && batch->spans.count <= most && batch->dictionary.stacks.count <= most &&
	       batch->dictionary.frames.count <= most && batch->dictionary.characters.size <= BATCH_MAX_PACKED_BYTES;
}

static void report_losses(struct gpu_ring *ring, struct batch *batch)
{
	for (int loss = 0; loss < RING_HOST_LOSS_COUNT; loss++)
		batch_add_loss(batch, ring_losses[loss].what, ring_losses[loss].why, gpu_ring_take_loss(ring, loss));
	gpu_ring_report_unread(ring, batch);
}

bool host_process_read(struct host_process *process, const struct host_reading *reading)
{
	int64_t now_ns = clock_monotonic_ns();
	bool is_alive = gpu_ring_is_locked(process->ring), is_last = reading->is_last || !is_alive;
	if (is_alive && !process->has_exited) {
		process->alive_ns = now_ns;
		gpu_origin_refresh_name(&process->origin, process->name, &process->named_ns, now_ns);
	}
	struct gpu_record record;
	gpu_ring_begin(process->ring, reading->window, is_last, now_ns);
	while (has_room(reading) && gpu_ring_next(process->ring, &record) && take_record(process, reading, &record))
		continue;
	bool has_read_all = gpu_ring_end(process->ring, now_ns);
	report_losses(process->ring, reading->batch);
	batch_add_loss(reading->batch, "host rings left partly unread", "the recording ended first",
		       reading->is_last && !has_read_all);
	is_last |= process->has_exited;
	if (has_read_all && has_room(reading))
		add_open_waits(process, reading, is_last);
	return reading->is_last || (is_last && has_read_all);
}

void host_process_close_batch(struct host_process *process, const struct host_reading *reading)
{
	struct batch *batch = reading->batch;
	struct ring_wait wait;
	for (size_t i = 0;
	     i < RING_MAX_OPEN_WAITS && is_within(window_for(process, reading->ledger->waiting), reading->now_ns);
	     i++) {
		if (!read_open_wait(process, i, &wait) || wait.blocked_ns < STALL_NS ||
		    !launches(process, reading, wait.thread))
			continue;
		struct place place = with_kind(batch, place_of_wait(process, reading, &wait), &wait);
		place.stack = with_frame(batch, place.stack, FRAME_NOTE, NOTE_STALL_BLOCKED);
		add_sample(reading, TYPE_STALLED, place, wait.end_ns, MAX(batch->end_ns - batch->start_ns, 0));
	}
	forget_ids(process);
}

size_t host_process_size_bytes(const struct host_process *process)
{
	size_t size = 0;
	for (size_t epoch = 0; epoch < GPU_EPOCHS_KEPT && process->definitions[epoch]; epoch++)
		size += gpu_definitions_size_bytes(process->definitions[epoch]);
	return size;
}

/* A thread that is waiting will not define its stack again. */
void host_process_shed(struct host_process *process)
{
	forget_ids(process);
	for (size_t i = 0; i < RING_MAX_OPEN_WAITS && process->definitions[1]; i++)
		gpu_definitions_inherit(process->definitions[0], process->definitions[1],
					process->ring->control->open_waits[i].stack);
	gpu_definitions_free(process->definitions[1]);
	process->definitions[1] = process->definitions[0];
	process->definitions[0] = gpu_definitions_new();
	gpu_ring_new_epoch(process->ring);
}
