#include "collect/cpu_source.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/cpu_arrivals.h"
#include "collect/event_queue.h"
#include "collect/kernel_check.h"
#include "collect/slice.h"
#include "collect/thread_samples.h"
#include "model/vocabulary.h"

/* The agent's stack copies may add up to a full-sized one for this share of samples. Most are a tenth of that size. */
#define CONTINUOUS_COPY_PERCENT 15
/* What can be saved up, beyond one second's worth. */
#define COPY_BURST_PAGES 2048
#define CALM_NS (2 * SECOND_NS)
#define MAX_ANCESTORS 1024
/* A wait's stack has certainly been read, if the wait was this old when the ring was. */
#define OPEN_WAIT_NS (500 * MILLISECOND_NS)

struct cpu_source {
	struct cpu_options options;
	struct processes *processes;
	struct sampler *sampler;
	struct publisher publisher;
	struct stack_reader reader;
	struct thread_samples samples;
	struct watch_list watched;
	struct event_queue queue;
	VEC(struct stack_page_record) pages; /* whose samples are yet to come; a few for each CPU at most */
	pid_list to_publish;
	cpu_arrivals cpus;
	int64_t cpus_seen_ns, process_event_ns;
	int64_t copy_pages_per_second, refilled_ns, swept_ns, open_waits_read_ns, followed_ns;
	struct sampler_tally reported;
	uint64_t malformed_records, unfollowed_threads;
};

/* Pages from that CPU beyond the sample's own belong to an earlier sample, which was lost. */
static void queue_pages(struct cpu_source *source, const struct sample_record *sample)
{
	size_t waiting = 0, kept = 0;
	vec_each(page, &source->pages)
		waiting += page->cpu == sample->cpu;
	vec_each(page, &source->pages) {
		if (page->cpu != sample->cpu)
			source->pages.items[kept++] = *page;
		else if (waiting-- <= sample->copied_pages)
			event_queue_extend(&source->queue, page, sizeof(*page));
	}
	source->pages.count = kept;
}

static int on_record(void *context, void *record, size_t size)
{
	struct cpu_source *source = context;
	const struct sample_record *sample = record;
	if (size >= sizeof(*sample) && sample->kind == RECORD_SAMPLE && sample_record_size(sample) == size) {
		event_queue_add(&source->queue, sample->time_ns, true, sample, size);
		queue_pages(source, sample);
	} else if (size == sizeof(struct wait_record) && sample->kind == RECORD_WAIT) {
		event_queue_add(&source->queue, ((const struct wait_record *)record)->end_ns, true, record, size);
	} else if (size == sizeof(struct exit_record) && sample->kind == RECORD_EXIT) {
		event_queue_add(&source->queue, ((const struct exit_record *)record)->time_ns, true, record, size);
	} else if (size == sizeof(struct stack_page_record) && sample->kind == RECORD_STACK_PAGE) {
		vec_push(&source->pages, *(const struct stack_page_record *)record);
	} else if (size >= sizeof(*sample) && sample->kind == RECORD_PYTHON_CODE) {
		python_codes_define(&source->reader.codes, record, size);
	} else {
		source->malformed_records++;
	}
	return 0;
}

static void on_process_event(void *context, const struct process_event *event, size_t size)
{
	struct cpu_source *source = context;
	/* A fork is reported just before BPF marks the child. */
	pid_t pid = event->kind == PROCESS_FORKED ? event->parent : event->pid;
	if (source->options.pid && !sampler_is_target(source->sampler, pid))
		return;
	event_queue_add(&source->queue, event->time_ns, false, event, size);
	source->process_event_ns = event->time_ns;
}

static void set_budgets(struct cpu_source *source)
{
	const struct cpu_options *options = &source->options;
	struct sampler_control *control = source->sampler->control;
	int64_t frequency_hz = MAX(options->frequency_hz, control->detailed_count ? DETAIL_FREQUENCY_HZ : 0);
	source->copy_pages_per_second = sysconf(_SC_NPROCESSORS_ONLN) * frequency_hz * STACK_COPY_MAX_PAGES *
					(options->is_continuous ? CONTINUOUS_COPY_PERCENT : 100) / 100;
	control->copy_reserve_pages = COPY_BURST_PAGES / 2;
	control->all_waits = options->all_waits;
	control->detailed_pace = (struct wait_pace){ 100 * MILLISECOND_NS, MILLISECOND_NS };
	control->usual_pace =
		options->is_continuous ? (struct wait_pace){ SECOND_NS, 5 * MILLISECOND_NS } : control->detailed_pace;
	sampler_apply_control(source->sampler);
}

struct error *cpu_source_new(const struct cpu_options *options, struct processes *processes,
			     const struct labeller *labeller, struct cpu_source **result)
{
	TRY(kernel_check(options->allow_unsafe_kernel));
	CLEANUP(freep) char *btf_path = NULL;
	TRY(kernel_find_btf(options->btf, &btf_path));
	CLEANUP(closep)
	int cgroup_fd = options->cgroup ? open(options->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	if (options->cgroup && cgroup_fd < 0)
		return error_remedy(error_errno(errno, "cannot open the cgroup %s", options->cgroup),
				    "give its folder, such as /sys/fs/cgroup/system.slice");
	CLEANUP(cpu_source_freep) struct cpu_source *source = NEW(struct cpu_source);
	for (int cpu = 0; (cpu = cpu_arrivals_next(&source->cpus, cpu)) >= 0;)
		continue;
	int64_t period_ns = SECOND_NS / options->frequency_hz;
	int64_t detail_period_ns = MIN(period_ns, SECOND_NS / DETAIL_FREQUENCY_HZ);
	TRY(sampler_new(&(struct sampler_options){ period_ns, detail_period_ns, options->pid, cgroup_fd, on_record,
						   source, btf_path, options->loads_all },
			&source->sampler));
	source->options = *options;
	source->processes = processes;
	source->publisher = (struct publisher){ source->sampler, processes, { .memory = source->sampler->tables } };
	source->reader.publisher = &source->publisher;
	source->reader.merges_leaves = options->is_continuous;
	source->samples = (struct thread_samples){ source->sampler,
						   &source->reader,
						   labeller,
						   &source->watched,
						   .period_ns = period_ns,
						   .detail_period_ns = detail_period_ns,
						   .sets_detail_apart = options->is_continuous && !options->all_waits };
	set_budgets(source);
	if (options->all_waits)
		TRY(sampler_follow_waits(source->sampler));
	*result = TAKE(source);
	return NULL;
}

void cpu_source_free(struct cpu_source *source)
{
	if (!source)
		return;
	sampler_free(source->sampler);
	unwind_tables_release(&source->publisher.tables);
	stack_reader_release(&source->reader);
	thread_samples_release(&source->samples);
	watch_list_release(&source->watched);
	event_queue_release(&source->queue);
	vec_release(&source->pages);
	vec_release(&source->to_publish);
	vec_release(&source->cpus);
	free(source);
}

static void refill_copy_budget(struct cpu_source *source, int64_t now_ns)
{
	int64_t *limit = &source->sampler->control->copy_limit_pages;
	int64_t budget = *limit - sampler_read_tally(source->sampler).copied_pages;
	int64_t earned = source->copy_pages_per_second * MIN(now_ns - source->refilled_ns, SECOND_NS) / SECOND_NS;
	int64_t room = source->copy_pages_per_second + COPY_BURST_PAGES - budget;
	if (!earned)
		return;
	*limit += source->refilled_ns ? MIN(earned, room) : room;
	sampler_apply_control(source->sampler);
	source->refilled_ns = now_ns;
}

/* BPF marks the children of what is marked, so only those that exist already have to be looked for. */
static bool mark_descendants(struct cpu_source *source)
{
	struct sampler *sampler = source->sampler;
	CLEANUP(vec_release) pid_list pids = { 0 };
	procfs_list_processes(&pids);
	bool found_any = false;
	vec_each(pid, &pids) {
		if (sampler_is_target(sampler, *pid) || !sampler_is_target(sampler, procfs_parent(*pid)))
			continue;
		sampler_mark_target(sampler, *pid);
		found_any = true;
	}
	return found_any;
}

static void publish_waiting(struct cpu_source *source)
{
	vec_each(pid, &source->to_publish) {
		struct process *process = map_pointer(&source->processes->by_pid, *pid);
		if (process && !process->leader_exit_ns)
			publisher_publish(&source->publisher, process);
	}
	source->to_publish.count = 0;
}

void cpu_source_start(struct cpu_source *source, thread_activity_observer *observe, void *context)
{
	source->samples.observe = observe;
	source->samples.observer_context = context;
	kernel_names_open(&source->reader.kernel);
	if (source->options.pid) {
		sampler_mark_target(source->sampler, source->options.pid);
		for (int pass = 0; pass < MAX_ANCESTORS && mark_descendants(source); pass++)
			;
	}
	refill_copy_budget(source, clock_monotonic_ns());
	/* Events first, so that no change falls between reading a process and hearing of it. Samples last, so that the
	 * first of them already has its Python frames. */
	process_events_enable(&source->sampler->events, true);
	CLEANUP(vec_release) pid_list pids = { 0 };
	if (!source->options.cgroup)
		procfs_list_processes(&pids);
	vec_each(pid, &pids)
		if (!source->options.pid || sampler_is_target(source->sampler, *pid))
			process_read_maps(source->processes, processes_get(source->processes, *pid), false);
	publish_waiting(source);
	source->sampler->control->is_sampling = true;
	sampler_apply_control(source->sampler);
}

void cpu_source_watch_thread(struct cpu_source *source, pid_t pid, pid_t own_tid)
{
	processes_get(source->processes, pid);
	watch_list_add(&source->watched, source->sampler, pid, own_tid);
	CLEANUP(error_freep) struct error *error = sampler_follow_waits(source->sampler);
	source->unfollowed_threads += error != NULL;
}

struct error *cpu_source_add_detailed(struct cpu_source *source, pid_t pid)
{
	TRY(sampler_add_detailed(source->sampler, pid));
	set_budgets(source);
	return sampler_follow_waits(source->sampler);
}

void cpu_source_remove_detailed(struct cpu_source *source, pid_t pid)
{
	sampler_remove_detailed(source->sampler, pid);
	set_budgets(source);
}

/* So that context switches cost nothing again once the last capture or GPU process has gone. */
static void stop_following_waits(struct cpu_source *source, int64_t now_ns)
{
	struct sampler *sampler = source->sampler;
	if (source->options.all_waits || source->watched.threads.count || sampler->control->detailed_count)
		source->followed_ns = now_ns;
	else if (sampler_follows_waits(sampler) && now_ns - source->followed_ns > 2 * OPEN_WAIT_NS)
		sampler_ignore_waits(sampler);
}

int cpu_source_fd(const struct cpu_source *source)
{
	return source->sampler->wake_fd;
}

bool cpu_source_may_rest(const struct cpu_source *source)
{
	int64_t stirred_ns = MAX(source->process_event_ns, source->reader.runtime_named_ns);
	return source->options.is_continuous && !sampler_follows_waits(source->sampler) &&
	       source->samples.drained_ns - stirred_ns > CALM_NS;
}

/* Events come from one cgroup, but for a pid from the whole machine. */
void cpu_source_list(const struct cpu_source *source, program_list *programs)
{
	map_each(entry, &source->processes->by_pid) {
		const struct process *process = entry->value.pointer;
		if (!process->leader_exit_ns &&
		    (!source->options.pid || (entry->key < PID_LIMIT && source->sampler->targets[entry->key])))
			vec_push(programs, (struct running_program){ process->pid, process->program });
	}
}

void cpu_source_mapped(struct cpu_source *source, struct process *process, const char *path)
{
	if (runtime_may_be_in(path))
		vec_push(&source->to_publish, process->pid);
}

void cpu_source_changed(struct cpu_source *source, pid_t pid)
{
	struct process *process = map_pointer(&source->processes->by_pid, pid);
	if (!process || !process->is_withdrawn)
		sampler_withdraw(source->sampler, pid);
	if (!process)
		return;
	process->is_withdrawn = true;
	if (process->notes.python_seed || process->runtimes.stepper)
		vec_push(&source->to_publish, pid);
}

static void note_exit(struct cpu_source *source, const struct exit_record *record)
{
	processes_get(source->processes, record->pid)->end = (struct process_end){ record->time_ns, record->status };
}

static void handle_event(void *context, bool is_from_bpf, const void *bytes, size_t size)
{
	struct cpu_source *source = context;
	if (!is_from_bpf)
		processes_apply(source->processes, bytes);
	else if (*(const uint32_t *)bytes == RECORD_EXIT)
		note_exit(source, bytes);
	else if (*(const uint32_t *)bytes == RECORD_WAIT)
		thread_samples_add_wait(&source->samples, bytes);
	else
		thread_samples_add_stack(&source->samples, bytes, size);
	publish_waiting(source);
}

static void report_tally(struct cpu_source *source, struct batch *batch)
{
	const struct sampler_tally now = sampler_read_tally(source->sampler), before = source->reported;
	batch_add_loss(batch, "CPU samples lost", "the kernel's ring was full; lower -F, or give kernlight more CPU",
		       now.lost_samples - before.lost_samples);
	batch_add_loss(batch, "CPU samples lost",
		       "the kernel's types (BTF) are another kernel's; give --btf this one's",
		       now.misread_samples - before.misread_samples);
	batch_add_loss(batch, "waits lost", "the kernel's ring was full; give kernlight more CPU",
		       now.lost_waits - before.lost_waits);
	batch_add_loss(batch, "waits lost", "more threads were being followed than the limit of 16,384",
		       now.untracked_waits - before.untracked_waits);
	source->reported = now;
}

static void report_losses(struct cpu_source *source, struct batch *batch)
{
	const struct {
		uint64_t *counter;
		const char *what, *why;
	} losses[] = {
		{ &source->watched.overflows, "launching threads have no off-CPU time",
		  "there were more than the limit of 4,096" },
		{ &source->unfollowed_threads, "launching threads have no off-CPU time",
		  "the programs for the scheduler's tracepoints could not be loaded or attached" },
		{ &source->sampler->refused_stages, "stacks may lack a runtime's frames",
		  "the kernel refused its BPF program; 'kernlight doctor' says more" },
		{ &source->malformed_records, "CPU samples lost", "their records were malformed" },
		{ &source->sampler->events.throttles, "pauses in CPU sampling",
		  "the kernel throttled it; lower -F below kernel.perf_event_max_sample_rate" },
		{ &source->sampler->events.lost_events, "process events lost",
		  "they came faster than they were read, so short-lived processes may lack names" },
		{ &source->processes->unreadable_files, "mapped files could not be opened",
		  "their process had ended, or kernlight lacks the capabilities SYS_ADMIN and SYS_PTRACE" },
		{ &source->publisher.unpublished, "stacks may lack Python frames",
		  "more processes were running than the limit of 2,048" },
	};
	report_tally(source, batch);
	for (size_t i = 0; i < COUNT_OF(losses); i++) {
		batch_add_loss(batch, losses[i].what, losses[i].why, *losses[i].counter);
		*losses[i].counter = 0;
	}
	vec_each(runtime, &source->processes->runtimes.unsupported) {
		CLEANUP(freep) char *what = text_format("processes are shown without %s frames", (*runtime)->name);
		batch_add_loss(batch, what, (*runtime)->supports, 1);
	}
	source->processes->runtimes.unsupported.count = 0;
}

static void forget_code(void *sampler, uint64_t key)
{
	sampler_forget_code(sampler, key);
}

static void read_rings(struct cpu_source *source, struct batch *batch, int64_t settled_ns)
{
	source->samples.batch = batch;
	source->samples.wall_offset_ns = clock_wall_ns() - clock_monotonic_ns();
	batch_type(batch, TYPE_CPU, UNIT_NANOSECONDS);
	if (source->options.all_waits)
		batch_type(batch, TYPE_OFF_CPU, UNIT_NANOSECONDS);
	/* Samples first: all that a sample's process did before it is then in the other rings. */
	source->samples.drained_ns = clock_monotonic_ns();
	sampler_drain(source->sampler);
	process_events_drain(&source->sampler->events, on_process_event, source);
	if (source->sampler->events.lost_events)
		processes_distrust(source->processes);
	event_queue_deliver(&source->queue, settled_ns, handle_event, source);
	report_losses(source, batch);
}

static void follow_cpus(struct cpu_source *source, struct batch *batch, int64_t now_ns)
{
	source->cpus_seen_ns = now_ns;
	for (int cpu = 0; (cpu = cpu_arrivals_next(&source->cpus, cpu)) >= 0; cpu++) {
		CLEANUP(error_freep) struct error *error = sampler_open_cpu(source->sampler, cpu);
		batch_add_loss(batch, "pauses in CPU sampling",
			       error ? error->message : "a CPU came online, and was not sampled for about a second", 1);
		if (error)
			cpu_arrivals_forget(&source->cpus, cpu);
		/* What processes did there went unreported. */
		processes_distrust(source->processes);
		set_budgets(source);
	}
}

void cpu_source_poll(struct cpu_source *source, struct batch *batch)
{
	int64_t now_ns = clock_monotonic_ns();
	refill_copy_budget(source, now_ns);
	read_rings(source, batch, now_ns);
	if (now_ns - source->cpus_seen_ns > SECOND_NS)
		follow_cpus(source, batch, now_ns);
	python_codes_trim(&source->reader.codes, now_ns, forget_code, source->sampler);
	publisher_make_room(&source->publisher);
	stop_following_waits(source, now_ns);
	if (now_ns - source->open_waits_read_ns > OPEN_WAIT_NS) {
		thread_samples_add_open_waits(&source->samples, OPEN_WAIT_NS, 0);
		source->open_waits_read_ns = now_ns;
	}
	if (now_ns - source->swept_ns > 5 * SECOND_NS) {
		sampler_withdraw_ended(source->sampler);
		publisher_withdraw_idle(&source->publisher, now_ns);
		watch_list_sweep(&source->watched, source->sampler, source->processes);
		wait_sites_trim(&source->samples.sites, source->sampler, now_ns);
		source->swept_ns = now_ns;
	}
}

void cpu_source_close_batch(struct cpu_source *source, struct batch *batch)
{
	source->samples.batch = batch;
	thread_samples_add_open_waits(&source->samples, STALL_NS, MAX(batch->end_ns - batch->start_ns, 1));
}

void cpu_source_finish(struct cpu_source *source, struct batch *batch)
{
	/* No new wait is begun from here on, so each one that is open has its stack in the ring. */
	source->sampler->control->is_sampling = false;
	sampler_apply_control(source->sampler);
	process_events_enable(&source->sampler->events, false);
	read_rings(source, batch, INT64_MAX);
	thread_samples_add_open_waits(&source->samples, 0, 0);
	/* For the waits that ended between those two. */
	read_rings(source, batch, INT64_MAX);
	/* To count a CPU that came in the last second. */
	follow_cpus(source, batch, clock_monotonic_ns());
}
