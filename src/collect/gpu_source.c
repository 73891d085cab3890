#include "collect/gpu_source.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "collect/gpu_settling.h"
#include "collect/gpu_socket.h"
#include "collect/gpu_stalls.h"
#include "inject/futex.h"
#include "model/vocabulary.h"

/* For all processes' launches and definitions together. */
#define MEMORY_LIMIT_BYTES (48u << 20)
/* For all rings' definitions in one poll, though each ring gets on by at least one. */
#define POLL_NS (200 * MILLISECOND_NS)
#define LAST_READ_NS (20 * SECOND_NS)
#define LAST_FLUSH_NS SECOND_NS
#define CODE_CHECK_NS (2 * MILLISECOND_NS)
#define CLOCK_STEP_NS MILLISECOND_NS
#define MAX_MESSAGES_IN_POLL 1024

#define STAT_MAX_BYTES 4096
#define PF_FORKNOEXEC 0x40 /* the kernel's */
#define MAX_SEARCHES 4096
#define SEARCH_NS (60 * SECOND_NS)
#define SEARCH_MAX_PAUSE_NS SECOND_NS

/* A process that has the library, and whose ring we do not hold yet. */
struct search {
	pid_t pid;
	int64_t since_ns, next_ns;
	bool is_fork, has_reported;
};

struct gpu_source {
	struct modules *modules;
	struct gpu_options options;
	bool is_paused, is_finishing;
	const struct steering *steering; /* this and the next may be NULL */
	struct own_losses *own_losses;
	struct gpu_settling settling;
	struct gpu_source_hooks hooks;
	struct gpu_socket socket;
	VEC(struct gpu_process *) processes;
	struct host_source host;
	VEC(struct search) searches;
	uint64_t refused_searches;
	size_t code_bytes;
	int64_t since_ns;	/* monotonic; 0 unless the backlog is skipped */
	int64_t wall_offset_ns; /* from the monotonic clock */
	struct gpu_ring_window window;
};

struct gpu_source *gpu_source_new(struct modules *modules, const struct gpu_options *options,
				  const struct gpu_source_hooks *hooks)
{
	struct gpu_source *source = NEW(struct gpu_source);
	source->modules = modules;
	source->options = *options;
	source->since_ns = options->skips_backlog ? clock_monotonic_ns() : 0;
	gpu_settling_init(&source->settling, options->is_continuous);
	source->hooks = *hooks;
	source->socket.fd = -1;
	return source;
}

void gpu_source_free(struct gpu_source *source)
{
	if (!source)
		return;
	vec_each(process, &source->processes)
		gpu_process_free(*process);
	vec_release(&source->processes);
	host_source_release(&source->host);
	vec_release(&source->searches);
	gpu_settling_release(&source->settling);
	closep(&source->socket.fd);
	free(source);
}

struct error *gpu_source_listen(struct gpu_source *source, const char **address)
{
	*address = source->socket.address;
	const char *suffix = source->options.samples_pcs ? INJECT_PCS_MARK : "";
	return source->socket.fd < 0 ? gpu_socket_open(&source->socket, suffix) : NULL;
}

int gpu_source_fd(const struct gpu_source *source)
{
	return source->socket.fd;
}

/* A forked worker inherits the library's mapping, but has no use for it. */
static bool is_fork_without_exec(pid_t pid)
{
	CLEANUP(freep) char *path = text_format("/proc/%d/stat", pid);
	CLEANUP(buffer_release) struct buffer line = { 0 };
	CLEANUP(error_freep) struct error *error = file_read_all(path, STAT_MAX_BYTES, &line);
	const char *after_name = error ? NULL : strrchr(buffer_text(&line), ')');
	unsigned flags;
	return after_name && sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u", &flags) == 1 && flags & PF_FORKNOEXEC;
}

void gpu_source_attach(struct gpu_source *source, pid_t pid)
{
	vec_each(search, &source->searches)
		if (search->pid == pid)
			return;
	if (source->searches.count < MAX_SEARCHES)
		vec_push(&source->searches, (struct search){ .pid = pid,
							     .since_ns = clock_monotonic_ns(),
							     .is_fork = is_fork_without_exec(pid) });
	else
		source->refused_searches++;
}

bool gpu_source_is_active(const struct gpu_source *source)
{
	return source->processes.count || source->searches.count;
}

static void learn_environment(const struct gpu_source *source, const struct gpu_ring *ring, pid_t pid)
{
	char environment[RING_ENVIRONMENT_BYTES + 1] = "";
	memcpy(environment, ring->control->environment, RING_ENVIRONMENT_BYTES);
	if (source->hooks.on_environment)
		source->hooks.on_environment(source->hooks.context, pid, environment, sizeof(environment));
}

/* Takes the ring. The variables in a GPU ring are from later in the process's life. */
static void adopt_host(struct gpu_source *source, struct gpu_ring *ring, pid_t pid, struct batch *batch)
{
	if (!gpu_ring_claim(ring, true, clock_monotonic_ns())) {
		gpu_ring_free(ring);
		return;
	}
	bool has_gpu_ring = false;
	vec_each(process, &source->processes)
		has_gpu_ring |= (*process)->origin.pid == pid && gpu_ring_is_locked((*process)->ring);
	if (!has_gpu_ring)
		learn_environment(source, ring, pid);
	host_source_adopt(&source->host, (struct gpu_origin){ source->modules, pid, true }, ring, batch);
}

/* Takes the ring. ERROR_PERMISSION if another reader has it. */
static struct error *adopt(struct gpu_source *source, struct gpu_ring *opened, pid_t pid, bool is_invited)
{
	CLEANUP(gpu_ring_freep) struct gpu_ring *ring = opened;
	if (ring->identity.kind != RING_OF_GPU)
		return error_new(ERROR_UNAVAILABLE, "the library is loaded, but the process has not started CUDA");
	vec_each(process, &source->processes)
		if ((*process)->ring->inode == ring->inode && (*process)->ring->identity.nonce == ring->identity.nonce)
			return NULL;
	if (source->processes.count >= GPU_SOURCE_MAX_PROCESSES)
		return error_new(ERROR_LIMIT, "at most %d are read at once", GPU_SOURCE_MAX_PROCESSES);
	if (!gpu_ring_claim(ring, is_invited, clock_monotonic_ns())) {
		bool is_coming = ring->control->owner == RING_OWNER_INVITED;
		return error_new(is_coming ? ERROR_UNAVAILABLE : ERROR_PERMISSION,
				 "another kernlight reads the process, and a ring has one reader at a time");
	}
	learn_environment(source, ring, pid);
	vec_push(&source->processes,
		 gpu_process_new((struct gpu_origin){ source->modules, pid, is_invited }, TAKE(ring)));
	return NULL;
}

static void accept_rings(struct gpu_source *source, struct batch *batch)
{
	struct gpu_message message;
	for (int i = 0; i < MAX_MESSAGES_IN_POLL && gpu_socket_receive(&source->socket, &message); i++) {
		struct gpu_ring *ring;
		if (message.refusal)
			host_source_count_refusal(&source->host, batch, message.refusal);
		if (message.ring_fd < 0)
			continue;
		CLEANUP(error_freep) struct error *error = gpu_ring_open(message.ring_fd, &ring);
		if (!error && ring->identity.kind == RING_OF_HOST)
			adopt_host(source, ring, message.pid, batch);
		else if (!error)
			error = adopt(source, ring, message.pid, true);
		if (error)
			batch_add_loss(batch, GPU_UNTRACED, error->message, 1);
	}
}

/* Returns whether the search is over. */
static bool try_search(struct gpu_source *source, struct search *search, const struct gpu_reading *reading)
{
	struct gpu_ring *ring;
	CLEANUP(error_freep)
	struct error *error = gpu_ring_find(search->pid, &ring) ?: adopt(source, ring, search->pid, false);
	/* Our own command's processes send their rings, however short they live. */
	if (!error || (source->socket.fd >= 0 && (error->kind == ERROR_NOT_FOUND || reading->is_last)))
		return true;
	int64_t age_ns = reading->now_ns - search->since_ns;
	search->next_ns = reading->now_ns + MIN(age_ns / 4, SEARCH_MAX_PAUSE_NS);
	if (error->kind == ERROR_UNAVAILABLE && (age_ns < SEARCH_NS || source->socket.fd >= 0) && !reading->is_last)
		return false;
	bool is_expected = search->is_fork && (error->kind == ERROR_UNAVAILABLE || error->kind == ERROR_NOT_FOUND);
	batch_add_loss(reading->batch, GPU_UNTRACED, error->message, !search->has_reported && !is_expected);
	search->has_reported = true;
	/* The other reader, or other processes, may go; and NVTX can load the library long before CUDA starts. */
	bool may_change = error->kind == ERROR_PERMISSION || error->kind == ERROR_LIMIT ||
			  (error->kind == ERROR_UNAVAILABLE && !search->is_fork);
	return reading->is_last || !may_change;
}

static void search_for_rings(struct gpu_source *source, const struct gpu_reading *reading)
{
	size_t kept = 0;
	vec_each(search, &source->searches) {
		bool is_due = search->next_ns <= reading->now_ns && clock_monotonic_ns() < reading->deadline_ns;
		if (!(is_due || reading->is_last) || !try_search(source, search, reading))
			source->searches.items[kept++] = *search;
	}
	source->searches.count = kept;
	batch_add_loss(reading->batch, GPU_UNTRACED, "too many loaded the library at once", source->refused_searches);
	source->refused_searches = 0;
}

/* The process that holds the most gives way, so that one cannot crowd out the rest. */
static void keep_within_memory(struct gpu_source *source)
{
	for (int tries = 0; tries < 4; tries++) {
		struct gpu_process *largest = NULL;
		size_t total_bytes = 0, largest_bytes = 0;
		vec_each(process, &source->processes) {
			size_t size_bytes = gpu_process_size_bytes(*process);
			total_bytes += size_bytes;
			largest = size_bytes > largest_bytes ? *process : largest;
			largest_bytes = MAX(largest_bytes, size_bytes);
		}
		if (total_bytes <= MEMORY_LIMIT_BYTES)
			return;
		gpu_process_shed(largest);
	}
}

/* The duty cycle goes by the wall clock, so that the ranks of a job are traced at the same moments on every node. */
static void steer(const struct gpu_source *source, struct gpu_ring *ring, unsigned wants,
		  const struct gpu_reading *reading)
{
	const struct gpu_options *options = &source->options;
	int64_t wall_ns = reading->now_ns + reading->wall_offset_ns;
	bool is_paused = source->is_paused || wants & STEER_PAUSE;
	bool is_resting = options->period_ns && wall_ns % options->period_ns >= options->trace_ns;
	enum ring_mode mode = is_paused ? RING_MODE_PAUSED : is_resting ? RING_MODE_RESTING : RING_MODE_TRACING;
	if (wants & STEER_DETAIL)
		gpu_ring_steer(ring, RING_MODE_TRACING, RING_WHOLE_BUDGET, true);
	else
		gpu_ring_steer(ring, mode, options->stack_budget ?: RING_WHOLE_BUDGET, reading->with_spans);
}

static void mark_losses(const struct gpu_source *source, const struct batch *batch)
{
	if (source->own_losses)
		own_losses_mark(source->own_losses, batch);
}

static void charge_losses(const struct gpu_source *source, const struct batch *batch, const struct gpu_process *process)
{
	if (source->own_losses)
		own_losses_charge(source->own_losses, batch, process->origin.pid);
}

static bool wants_pcs(const struct gpu_source *source, unsigned wants)
{
	return !source->is_finishing && (wants & STEER_PCS || (source->options.samples_pcs && !source->is_paused));
}

/* Returns whether there is no more to read from it. */
static bool read_process(struct gpu_source *source, struct gpu_process *process, struct gpu_reading reading)
{
	if (!gpu_ring_beat(process->ring, clock_monotonic_ns())) {
		batch_add_loss(reading.batch, "processes no longer traced on the GPU",
			       "another reader took the ring while this one was stalled, or the ring is damaged", 1);
		return true;
	}
	unsigned wants = steering_of(source->steering, process->origin.pid);
	reading.with_spans |= !!(wants & STEER_SPANS);
	steer(source, process->ring, wants, &reading);
	bool is_finishing = reading.is_last, has_read_all;
	reading.is_last |= gpu_ring_is_abandoned(process->ring, reading.now_ns);
	gpu_stalls_steer(process, &reading, wants_pcs(source, wants));
	do {
		has_read_all = gpu_process_read(process, &reading);
		keep_within_memory(source);
	} while (is_finishing && !has_read_all && clock_monotonic_ns() < reading.deadline_ns);
	if (is_finishing && !has_read_all)
		batch_add_loss(reading.batch, "GPU rings left partly unread", "the recording ended first", 1);
	return is_finishing || (reading.is_last && has_read_all && !process->stalls);
}

/* Two clocks cannot be read at one instant, and spans would jitter if each reading's error counted. */
static void follow_wall_clock(struct gpu_source *source)
{
	int64_t before_ns = clock_monotonic_ns(), offset_ns = clock_wall_ns() - before_ns;
	bool is_exact = clock_monotonic_ns() - before_ns < CLOCK_STEP_NS / 2;
	if (!source->wall_offset_ns || (is_exact && llabs(offset_ns - source->wall_offset_ns) > CLOCK_STEP_NS))
		source->wall_offset_ns = offset_ns;
}

static struct gpu_reading start_reading(struct gpu_source *source, struct batch *batch, bool is_last)
{
	int64_t now_ns = clock_monotonic_ns();
	return (struct gpu_reading){
		.batch = batch,
		.hooks = &source->hooks,
		.window = &source->window,
		.idle = source->settling.idle,
		.host = &source->host,
		.cuts = source->steering && source->steering->is_frequent ? &source->steering->cuts : NULL,
		.idle_inputs = &source->settling.inputs,
		.code_bytes = &source->code_bytes,
		.since_ns = source->since_ns,
		.now_ns = now_ns,
		.deadline_ns = now_ns + (is_last ? LAST_READ_NS : POLL_NS),
		.wall_offset_ns = source->wall_offset_ns,
		.limit_bytes = MEMORY_LIMIT_BYTES,
		.is_last = is_last,
		.with_spans = !source->options.is_continuous,
	};
}

static struct host_reading start_host_reading(struct gpu_source *source, const struct gpu_reading *gpu)
{
	int64_t now_ns = clock_monotonic_ns();
	return (struct host_reading){
		.batch = gpu->batch,
		.hooks = gpu->hooks,
		.window = gpu->window,
		.idle = gpu->idle,
		.ledger = &source->host.ledger,
		.now_ns = now_ns,
		.deadline_ns = now_ns + (gpu->is_last ? LAST_READ_NS : POLL_NS),
		.wall_offset_ns = gpu->wall_offset_ns,
		.is_last = gpu->is_last,
		.with_spans = gpu->with_spans,
	};
}

/* Devices are settled together, so gaps get spans while any process has them. */
static void settle(struct gpu_source *source, struct gpu_reading reading)
{
	vec_each(process, &source->processes)
		reading.with_spans |= !!(steering_of(source->steering, (*process)->origin.pid) & STEER_SPANS);
	reading.with_spans |= source->steering && source->steering->keeps_spans;
	gpu_settling_run(&source->settling, &reading, source->processes.items, source->processes.count);
}

static void read_all(struct gpu_source *source, struct batch *batch, bool is_last)
{
	follow_wall_clock(source);
	struct gpu_reading reading = start_reading(source, batch, is_last);
	batch_type(batch, TYPE_GPU, UNIT_NANOSECONDS);
	accept_rings(source, batch);
	search_for_rings(source, &reading);
	for (size_t i = source->processes.count; i--;) {
		struct gpu_process *process = source->processes.items[i];
		mark_losses(source, batch);
		bool has_ended = read_process(source, process, reading);
		if (has_ended)
			gpu_process_end(process, &reading);
		charge_losses(source, batch, process);
		if (!has_ended)
			continue;
		gpu_process_free(process);
		source->processes.items[i] = source->processes.items[--source->processes.count];
	}
	/* Second, because the GPU rings tell which threads launch. */
	struct host_reading host_reading = start_host_reading(source, &reading);
	host_source_read(&source->host, &host_reading);
	if (is_last || gpu_settling_is_due(&source->settling))
		settle(source, reading);
}

void gpu_source_close_batch(struct gpu_source *source, struct batch *batch)
{
	struct gpu_reading reading = start_reading(source, batch, false);
	settle(source, reading);
	vec_each(process, &source->processes) {
		mark_losses(source, batch);
		gpu_process_close_batch(*process, &reading);
		charge_losses(source, batch, *process);
	}
	struct host_reading host_reading = start_host_reading(source, &reading);
	host_source_close_batch(&source->host, &host_reading);
}

void gpu_source_observe(struct gpu_source *source, struct batch *batch, const struct thread_activity *activity)
{
	idle_add_activity(source->settling.idle, IDLE_THREAD(activity->pid, activity->own_tid), &batch->dictionary,
			  (struct idle_activity){ activity->start_ns, activity->end_ns, activity->stack,
						  activity->is_waiting ? IDLE_BLOCKED : IDLE_SAMPLED });
}

void gpu_source_see_user(struct gpu_source *source, const char *uuid, pid_t pid, int64_t from_ns, int64_t to_ns)
{
	uint64_t key = gpu_device_key_of_uuid(uuid);
	bool is_shared = false;
	vec_each(process, &source->processes) {
		/* A library that could not start tracing has a ring too, but has launched nothing. */
		if ((*process)->origin.pid == pid && ((*process)->launched_ns || !(*process)->reported_problems))
			return;
		for (size_t device = 0; key && device < RING_MAX_DEVICES; device++)
			is_shared |= (*process)->device_keys[device] == key;
	}
	from_ns = MAX(from_ns, source->settling.settled_ns);
	if (is_shared && from_ns < to_ns)
		idle_add_stretch(source->settling.idle, key, IDLE_UNKNOWN, from_ns, to_ns);
}

void gpu_source_set_paused(struct gpu_source *source, bool is_paused)
{
	source->is_paused = is_paused;
}

void gpu_source_sample_pcs(struct gpu_source *source, bool samples_pcs)
{
	source->options.samples_pcs = samples_pcs;
}

void gpu_source_steer_hosts(struct gpu_source *source, struct host_options options)
{
	host_source_steer(&source->host, options);
}

void gpu_source_count_unseen(const struct gpu_source *source, struct batch *batch, int64_t used_cpu_ns)
{
	host_source_count_unseen(&source->host, batch, used_cpu_ns);
}

void gpu_source_follow(struct gpu_source *source, const struct steering *steering, struct own_losses *own_losses)
{
	source->steering = source->host.steering = steering;
	source->own_losses = own_losses;
}

void gpu_source_list(const struct gpu_source *source, known_process_list *processes)
{
	vec_each(process, &source->processes)
		vec_push(processes,
			 (struct known_process){ (*process)->origin.pid, true, !(*process)->ring->control->is_closed });
	vec_each(process, &source->host.processes)
		vec_push(processes, (struct known_process){ host_process_pid(*process), true });
}

int64_t gpu_source_settled_ns(const struct gpu_source *source)
{
	int64_t settled_ns = source->settling.settled_ns;
	vec_each(process, &source->processes)
		settled_ns = MIN(settled_ns, gpu_stalls_settled_ns((*process)->stalls));
	return settled_ns + source->wall_offset_ns;
}

void gpu_source_poll(struct gpu_source *source, struct batch *batch)
{
	read_all(source, batch, false);
}

static bool has_stalls(const struct gpu_source *source)
{
	vec_each(process, &source->processes)
		if ((*process)->stalls)
			return true;
	return false;
}

/* Lets each process's sampling stop, and its code be read. */
static void finish_stalls(struct gpu_source *source, struct batch *batch)
{
	int64_t deadline_ns = clock_monotonic_ns() + GPU_STALLS_PATIENCE_NS;
	for (; has_stalls(source) && clock_monotonic_ns() < deadline_ns; futex_pause(CODE_CHECK_NS))
		read_all(source, batch, false);
}

void gpu_source_finish(struct gpu_source *source, struct batch *batch)
{
	read_all(source, batch, false);
	source->is_finishing = true;
	finish_stalls(source, batch);
	int64_t deadline_ns = clock_monotonic_ns() + LAST_FLUSH_NS;
	vec_each(process, &source->processes)
		gpu_ring_ask_flush((*process)->ring);
	vec_each(process, &source->processes)
		while (gpu_ring_is_flushing((*process)->ring) && gpu_ring_is_locked((*process)->ring) &&
		       clock_monotonic_ns() < deadline_ns)
			futex_pause(MILLISECOND_NS);
	read_all(source, batch, true);
}
