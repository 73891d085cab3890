#include "collect/collector.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/rough_duration.h"
#include "base/text.h"
#include "collect/digest.h"
#include "collect/process_health.h"
#include "model/batch_format.h"

/* With few samples a round's cost is mostly that of waking with empty caches. */
#define RESTING_POLL_NS (500 * MILLISECOND_NS)
#define CPU_POLL_NS (250 * MILLISECOND_NS)
#define GPU_POLL_NS (50 * MILLISECOND_NS)
#define SWEEP_NS SECOND_NS
#define LEAST_CLOCK_STEP_NS (100 * MILLISECOND_NS)

struct collector {
	struct collector_options options;
	struct modules *modules;
	struct processes processes;
	struct labeller labeller;
	struct processes unsampled; /* those that only metrics tell of, which may be outside the scope */
	VEC(struct point_source *) point_sources;
	struct cpu_source *cpu; /* NULL without BPF */
	struct gpu_source *gpu;
	struct module_watcher watcher; /* zeroed if there is none */
	struct host_options host;
	int wake_fd; /* -1 if there was none to be had, which only delays */
	bool is_gpu_paused, is_stopped;
	int64_t command_cpu_ns;	     /* 0 if it is not known */
	struct slice_watcher slices; /* zeroed if there is none */
	struct own_losses own_losses;
	struct map detailed; /* the pids that BPF has been told of */
	struct digest digest;
	struct batch *batch;				  /* a slice, if they are watched */
	int64_t batch_due_ns, slice_due_ns, sweep_due_ns; /* monotonic; the first is 0 until collection runs */
	int64_t wall_offset_ns, step_ns;		  /* the second is set while a batch ends for it */
};

static bool is_library(const char *path)
{
	return !strcmp(text_base_name(path), INJECT_LIBRARY_NAME);
}

static bool is_driver(const char *path)
{
	return text_starts_with(text_base_name(path), "libcuda.so");
}

static bool has_mapped(const struct process *process, bool (*is_wanted)(const char *path))
{
	vec_each(mapping, &process->space.mappings)
		if (is_wanted(mapping->backing->path))
			return true;
	return false;
}

/*
 * The shim and NVTX load the library too, into processes that may never use a GPU, and so never have a ring. A process
 * whose mappings are not known may have had the driver from its parent.
 */
static bool may_start_tracing(const struct process *process, const char *new_path)
{
	return is_library(new_path) ? !process->has_maps || has_mapped(process, is_driver)
				    : is_driver(new_path) && has_mapped(process, is_library);
}

static void on_mapped(void *context, struct process *process, const char *path)
{
	struct collector *collector = context;
	if (!collector->cpu)
		return;
	cpu_source_mapped(collector->cpu, process, path);
	if (!collector->options.leaves_gpus && may_start_tracing(process, path)) {
		gpu_source_attach(collector->gpu, process->pid);
		cpu_source_watch_thread(collector->cpu, process->pid, 0);
	}
}

static void on_changed(void *context, pid_t pid)
{
	struct collector *collector = context;
	if (collector->cpu)
		cpu_source_changed(collector->cpu, pid);
}

static uint32_t gpu_labels(void *context, struct batch *batch, pid_t pid, const char *process, const char *thread)
{
	return labeller_thread(&((struct collector *)context)->labeller, batch, pid, process, thread);
}

static void on_launcher(void *context, pid_t pid, pid_t own_tid)
{
	struct collector *collector = context;
	if (collector->cpu)
		cpu_source_watch_thread(collector->cpu, pid, own_tid);
}

static void on_environment(void *context, pid_t pid, const void *block, size_t size)
{
	labeller_learn_environment(&((struct collector *)context)->labeller, pid, block, size);
}

static uint32_t point_labels(void *context, struct batch *batch, pid_t pid)
{
	struct collector *collector = context;
	struct labeller labeller = collector->labeller;
	if (!map_find(&collector->processes.by_pid, pid))
		labeller.processes = &collector->unsampled;
	char name[PROCFS_NAME_BYTES];
	procfs_name(pid, name);
	return labeller_thread(&labeller, batch, pid, name, "");
}

static void on_gpu_user(void *context, const char *uuid, pid_t pid, int64_t from_ns, int64_t to_ns)
{
	gpu_source_see_user(((struct collector *)context)->gpu, uuid, pid, from_ns, to_ns);
}

static void on_activity(void *gpu, struct batch *batch, const struct thread_activity *activity)
{
	gpu_source_observe(gpu, batch, activity);
}

/* Again if the thread lost its CPU between the two clocks. */
static int64_t read_wall_offset_ns(void)
{
	for (;;) {
		int64_t before_ns = clock_monotonic_ns(), offset_ns = clock_wall_ns() - before_ns;
		if (clock_monotonic_ns() - before_ns < MILLISECOND_NS)
			return offset_ns;
	}
}

static void start_batch(struct collector *collector, int64_t start_ns)
{
	CLEANUP(batch_freep) struct batch *old = collector->batch;
	collector->batch = batch_new();
	/* Faulting in fresh room for spans every second costs more than making them. */
	if (old && old->spans.count > old->spans.capacity / 4) {
		collector->batch->spans.items = TAKE(old->spans.items);
		collector->batch->spans.capacity = old->spans.capacity;
	}
	collector->own_losses.list.count = 0;
	collector->batch->start_ns = start_ns;
	collector->batch->origin = labeller_origin(&collector->labeller, collector->batch);
}

struct collector *collector_new(const struct collector_options *options)
{
	struct collector *collector = NEW(struct collector);
	collector->options = *options;
	collector->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	collector->modules = modules_new();
	collector->processes =
		(struct processes){ .modules = collector->modules, .hooks = { on_mapped, on_changed, collector } };
	collector->unsampled.hooks = collector->processes.hooks;
	collector->labeller = (struct labeller){ &collector->processes, options->labels, options->label_count,
						 options->labels_pids, options->pods };
	collector->gpu =
		gpu_source_new(collector->modules, &options->gpu,
			       &(struct gpu_source_hooks){ gpu_labels, on_launcher, on_environment, collector });
	collector->wall_offset_ns = read_wall_offset_ns();
	start_batch(collector, clock_wall_ns());
	return collector;
}

void collector_free(struct collector *collector)
{
	if (!collector)
		return;
	vec_each(source, &collector->point_sources)
		(*source)->free(*source);
	vec_release(&collector->point_sources);
	processes_release(&collector->unsampled);
	gpu_source_free(collector->gpu);
	cpu_source_free(collector->cpu);
	processes_release(&collector->processes);
	modules_free(collector->modules);
	own_losses_release(&collector->own_losses);
	map_release(&collector->detailed);
	digest_release(&collector->digest);
	batch_free(collector->batch);
	closep(&collector->wake_fd);
	free(collector);
}

void collector_wake(struct collector *collector)
{
	eventfd_write(collector->wake_fd, 1);
}

void collector_add_points(struct collector *collector, struct point_source *source)
{
	if (source)
		vec_push(&collector->point_sources, source);
}

static void list_profiled(void *context, program_list *programs)
{
	const struct collector *collector = context;
	if (collector->cpu)
		cpu_source_list(collector->cpu, programs);
}

static void poll_points(struct collector *collector)
{
	struct point_sink sink = { collector->batch, point_labels, on_gpu_user, collector, list_profiled };
	vec_each(source, &collector->point_sources)
		(*source)->poll(*source, &sink);
}

struct error *collector_listen_for_gpu(struct collector *collector, const char **address)
{
	return gpu_source_listen(collector->gpu, address);
}

/* One descriptor for each CPU or ring, and one for each file that stacks go through. */
static void allow_many_files(void)
{
	struct rlimit files;
	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

struct error *collector_sample_cpu(struct collector *collector, const struct cpu_options *options)
{
	allow_many_files();
	struct error *error = cpu_source_new(options, &collector->processes, &collector->labeller, &collector->cpu);
	if (error)
		return error_wrap(error, "cannot sample the CPU with BPF");
	cpu_source_start(collector->cpu, on_activity, collector->gpu);
	collector->batch->start_ns = clock_wall_ns();
	return NULL;
}

/* While collection is stopped BPF's samples are still read, because that keeps its tables filled, and then dropped. */
static void take_from_bpf(struct collector *collector, void (*take)(struct cpu_source *, struct batch *))
{
	if (!collector->cpu)
		return;
	CLEANUP(batch_freep) struct batch *unwanted = collector->is_stopped ? batch_new() : NULL;
	take(collector->cpu, unwanted ?: collector->batch);
}

static void steer(struct collector *collector)
{
	gpu_source_poll(collector->gpu, collector->batch);
	gpu_source_set_paused(collector->gpu, collector->is_gpu_paused || collector->is_stopped);
	gpu_source_steer_hosts(collector->gpu, collector->is_stopped ? (struct host_options){ 0 } : collector->host);
}

void collector_steer_hosts(struct collector *collector, struct host_options options)
{
	allow_many_files();
	collector->host = options;
	steer(collector);
}

void collector_set_collecting(struct collector *collector, bool is_collecting)
{
	take_from_bpf(collector, cpu_source_poll);
	collector->is_stopped = !is_collecting;
	steer(collector);
}

void collector_expect_cpu(struct collector *collector, int64_t used_cpu_ns)
{
	collector->command_cpu_ns = used_cpu_ns;
}

void collector_pause_gpu(struct collector *collector, bool is_paused)
{
	log_info("%s GPU tracing", is_paused ? "pausing" : "resuming");
	collector->is_gpu_paused = is_paused;
	steer(collector);
}

void collector_sample_pcs(struct collector *collector, bool samples_pcs)
{
	gpu_source_sample_pcs(collector->gpu, samples_pcs);
}

void collector_watch_modules(struct collector *collector, struct module_watcher watcher)
{
	collector->watcher = watcher;
}

static void show_modules(struct collector *collector)
{
	collector->processes.has_new_module = false;
	if (collector->watcher.see)
		modules_show_named(collector->modules, collector->watcher);
}

void collector_watch_slices(struct collector *collector, struct slice_watcher watcher)
{
	collector->slices = watcher;
	collector->labeller.with_pid = collector->options.labels_pids || watcher.see;
	gpu_source_follow(collector->gpu, watcher.steering, watcher.see ? &collector->own_losses : NULL);
}

void collector_list_processes(const struct collector *collector, bool with_all, known_process_list *processes)
{
	CLEANUP(vec_release) known_process_list rings = { 0 };
	CLEANUP(map_release) struct map listed = { 0 };
	gpu_source_list(collector->gpu, &rings);
	vec_each(ring, &rings)
		if (!map_put(&listed, ring->pid)->number++)
			vec_push(processes, *ring);
	if (!with_all || !collector->cpu)
		return;
	map_each(entry, &collector->processes.by_pid)
		if (!map_find(&listed, entry->key))
			vec_push(processes, (struct known_process){ (pid_t)entry->key });
}

uint32_t collector_label_process(struct collector *collector, struct batch *batch, pid_t pid, const char *name)
{
	batch->origin = labeller_origin(&collector->labeller, batch);
	return labeller_thread(&collector->labeller, batch, pid, name, "");
}

json_t *collector_process_health(const struct collector *collector, size_t limit, size_t *omitted)
{
	return process_health_json(&collector->processes, limit, omitted);
}

struct process_end collector_process_end(const struct collector *collector, pid_t pid)
{
	const struct process *process = map_pointer(&collector->processes.by_pid, pid);
	return process ? process->end : (struct process_end){ 0 };
}

static void add_detailed(struct collector *collector, pid_t pid, bool is_early)
{
	CLEANUP(error_freep) struct error *error = cpu_source_add_detailed(collector->cpu, pid);
	if (error && is_early) {
		cpu_source_remove_detailed(collector->cpu, pid);
		return;
	}
	map_put(&collector->detailed, pid);
	if (!error)
		return;
	own_losses_mark(&collector->own_losses, collector->batch);
	batch_add_loss(collector->batch, "processes not sampled in detail", error->message, 1);
	own_losses_charge(&collector->own_losses, collector->batch, pid);
}

static void steer_bpf(struct collector *collector)
{
	const struct steering *steering = collector->slices.steering;
	CLEANUP(vec_release) pid_list done = { 0 };
	map_each(entry, &collector->detailed)
		if (!(steering_of(steering, (pid_t)entry->key) & STEER_DETAIL))
			vec_push(&done, entry->key);
	vec_each(pid, &done) {
		cpu_source_remove_detailed(collector->cpu, *pid);
		map_remove(&collector->detailed, *pid);
	}
	map_each(entry, &steering->processes)
		if (entry->value.number & STEER_DETAIL && !map_find(&collector->detailed, entry->key))
			add_detailed(collector, (pid_t)entry->key, entry->value.number & STEER_EARLY);
}

int64_t collector_settled_ns(const struct collector *collector)
{
	return gpu_source_is_active(collector->gpu) ? gpu_source_settled_ns(collector->gpu)
						    : clock_wall_ns() - collector->step_ns;
}

int64_t collector_wall_offset_ns(const struct collector *collector)
{
	return collector->wall_offset_ns;
}

void collector_add_loss(struct collector *collector, const char *what, const char *why, uint64_t count)
{
	batch_add_loss(collector->batch, what, why, count);
}

/* Far enough below the format's limits for one more poll to fit, and small enough to keep our memory down. */
static bool is_batch_full(const struct batch *batch)
{
	const size_t most = BATCH_MAX_ITEMS / 8;
	return batch->spans.count > most || batch->points.count > most || batch->samples.count > most ||
	       batch->dictionary.stacks.count > most || batch->dictionary.frames.count > most ||
	       batch->dictionary.characters.size > BATCH_MAX_PACKED_BYTES / 2;
}

static struct error *pass_on(struct collector *collector, bool is_due)
{
	const struct collector_options *options = &collector->options;
	if (!collector->slices.see || options->labels_pids)
		return options->sink(options->sink_context, collector->batch);
	digest_add(&collector->digest, collector->batch);
	if (!is_due && !is_batch_full(collector->digest.batch))
		return NULL;
	struct error *error = options->sink(options->sink_context, digest_close(&collector->digest));
	digest_release(&collector->digest);
	return error;
}

/* `is_due` is false for a slice that ends before the sink's batch does. */
static struct error *send_batch(struct collector *collector, bool is_due, bool is_last)
{
	struct batch *batch = collector->batch;
	batch->end_ns = clock_monotonic_ns() + collector->wall_offset_ns;
	/* It may have been set back by less than what counts as a step. */
	batch->start_ns = MIN(batch->start_ns, batch->end_ns);
	take_from_bpf(collector, cpu_source_close_batch);
	gpu_source_close_batch(collector->gpu, batch);
	batch_add_loss(batch, "files have functions without names", SYMBOL_TABLE_CUT,
		       modules_count_cut(collector->modules));
	if (collector->options.takes_no_samples)
		batch->types.count = 0;
	if (collector->slices.see)
		collector->slices.see(collector->slices.context, &(struct slice){ batch, &collector->own_losses.list,
										  gpu_source_settled_ns(collector->gpu),
										  is_last, collector->step_ns });
	struct error *error = pass_on(collector, is_due);
	start_batch(collector, batch->end_ns + collector->step_ns);
	return error;
}

/* No batch spans a step: its length would be false, and much is measured against that. */
static struct error *follow_clock(struct collector *collector)
{
	int64_t offset_ns = read_wall_offset_ns(), step_ns = offset_ns - collector->wall_offset_ns;
	if (llabs(step_ns) < LEAST_CLOCK_STEP_NS) {
		collector->wall_offset_ns = offset_ns;
		return NULL;
	}
	log_warning("this machine's clock was set %s by about %s", step_ns > 0 ? "forward" : "back",
		    rough_duration_of(MAX(llabs(step_ns) / SECOND_NS, 1)).text);
	collector->step_ns = step_ns;
	struct error *error = send_batch(collector, true, false);
	collector->step_ns = 0;
	collector->wall_offset_ns = offset_ns;
	batch_add_loss(
		collector->batch, "jumps in time",
		"the machine's clock was set, or it slept; totals are whole, but times before and after do not line up",
		1);
	return error;
}

static struct error *send_if_due(struct collector *collector, int64_t now_ns)
{
	bool is_due = now_ns >= collector->batch_due_ns;
	bool is_slice_due =
		collector->slices.see && collector->slices.steering->is_frequent && now_ns >= collector->slice_due_ns;
	if (!is_due && !is_slice_due && !is_batch_full(collector->batch))
		return NULL;
	collector->slice_due_ns = now_ns + SLICE_NS;
	if (is_due || !collector->slices.see)
		collector->batch_due_ns = now_ns + collector->options.interval_ns;
	return send_batch(collector, is_due, false);
}

static struct error *poll_sources(struct collector *collector)
{
	TRY(follow_clock(collector));
	take_from_bpf(collector, cpu_source_poll);
	gpu_source_poll(collector->gpu, collector->batch);
	poll_points(collector);
	int64_t now_ns = clock_monotonic_ns();
	/* A new one at once, while its process may still lead to its container's root. */
	if (now_ns >= collector->sweep_due_ns || collector->processes.has_new_module)
		show_modules(collector);
	if (now_ns >= collector->sweep_due_ns) {
		processes_sweep(&collector->processes, now_ns);
		processes_sweep(&collector->unsampled, now_ns);
		modules_sweep(collector->modules, now_ns);
		collector->sweep_due_ns = now_ns + SWEEP_NS;
	}
	if (collector->slices.tick)
		collector->slices.tick(collector->slices.context);
	if (collector->slices.tick && collector->cpu)
		steer_bpf(collector);
	return send_if_due(collector, now_ns);
}

static int64_t poll_period_ns(const struct collector *collector)
{
	if (gpu_source_is_active(collector->gpu))
		return GPU_POLL_NS;
	bool has_captures = collector->slices.steering && collector->slices.steering->has_captures;
	return collector->cpu && cpu_source_may_rest(collector->cpu) && !has_captures ? RESTING_POLL_NS : CPU_POLL_NS;
}

/* Returns whether one of the caller's descriptors is ready. */
static bool wait_for_work(const struct collector *collector, struct pollfd *watched, size_t count, int64_t until_ns)
{
	enum {
		WAKE,
		CPU,
		GPU,
		OWN_COUNT
	};
	struct pollfd all[OWN_COUNT + COLLECTOR_MAX_WATCHED] = {
		[WAKE] = { collector->wake_fd, POLLIN },
		[CPU] = { collector->cpu ? cpu_source_fd(collector->cpu) : -1, POLLIN },
		[GPU] = { gpu_source_fd(collector->gpu), POLLIN },
	};
	memcpy(all + OWN_COUNT, watched, count * sizeof(*watched));
	int64_t left_ns = MIN(until_ns, collector->batch_due_ns) - clock_monotonic_ns();
	int64_t wait_ns = MIN(MAX(left_ns, 0), poll_period_ns(collector));
	ppoll(all, OWN_COUNT + count, &(struct timespec){ .tv_nsec = wait_ns }, NULL);
	if (all[WAKE].revents)
		eventfd_read(collector->wake_fd, &(eventfd_t){ 0 });
	bool is_ready = false;
	for (size_t i = 0; i < count; i++)
		is_ready |= (watched[i].revents = all[OWN_COUNT + i].revents) != 0;
	return is_ready;
}

struct error *collector_run(struct collector *collector, struct pollfd *watched, size_t count, int64_t until_ns)
{
	if (!collector->batch_due_ns)
		collector->batch_due_ns = clock_monotonic_ns() + collector->options.first_interval_ns;
	while (!wait_for_work(collector, watched, count, until_ns) && clock_monotonic_ns() < until_ns)
		TRY(poll_sources(collector));
	return NULL;
}

struct error *collector_finish(struct collector *collector)
{
	TRY(follow_clock(collector));
	take_from_bpf(collector, cpu_source_finish);
	/* A ring can hold more spans than one batch. */
	gpu_source_poll(collector->gpu, collector->batch);
	if (is_batch_full(collector->batch))
		TRY(send_batch(collector, true, false));
	show_modules(collector);
	poll_points(collector);
	gpu_source_finish(collector->gpu, collector->batch);
	gpu_source_count_unseen(collector->gpu, collector->batch, collector->command_cpu_ns);
	return send_batch(collector, true, true);
}
