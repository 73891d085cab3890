#include "collect/sampler.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/text.h"
#include "collect/kernel_check.h"

#define RING_MIN_BYTES (4u << 20)
#define RING_MAX_BYTES (64u << 20)
/* Of one CPU. Half of it must hold a whole copy of a stack. */
#define PERF_BUFFER_MIN_BYTES (512u << 10)
/* The ring holds a second of samples of this size, and the collector reads it several times a second. */
#define TYPICAL_SAMPLE_BYTES 4096
#define WAITS_AT_ONCE 256
#define KERNEL_STACK_MIN_BYTES 16384

EMBED(bpf_object, BPF_OBJECT_PATH);
EMBED(old_bpf_object, OLD_BPF_OBJECT_PATH);

static uint32_t ring_bytes_for(const struct sampler *sampler, int64_t period_ns)
{
	uint64_t cpus = sysconf(_SC_NPROCESSORS_ONLN), rings = sampler->features.lacks_ring ? cpus : 1;
	uint64_t wanted = cpus * (SECOND_NS / period_ns) * TYPICAL_SAMPLE_BYTES;
	uint32_t size = sampler->features.lacks_ring ? PERF_BUFFER_MIN_BYTES : RING_MIN_BYTES;
	while (size * rings < wanted && size * rings < RING_MAX_BYTES)
		size *= 2;
	return size;
}

static struct bpf_map *find_map(const struct sampler *sampler, const char *name)
{
	return bpf_object__find_map_by_name(sampler->programs.object, name);
}

static struct error *open_object(struct sampler *sampler, const struct sampler_options *options)
{
	bool is_old = sampler->features.lacks_ring;
	size_t size = is_old ? old_bpf_object_end - old_bpf_object_start : bpf_object_end - bpf_object_start;
	int number = program_set_open(&sampler->programs, is_old ? old_bpf_object_start : bpf_object_start, size,
				      options->btf_path);
	if (number)
		return error_errno(number, "cannot read the built-in BPF programs");
	if (!is_old)
		bpf_map__set_max_entries(find_map(sampler, "ring"), ring_bytes_for(sampler, options->period_ns));
	if (!options->only_targets)
		bpf_map__set_max_entries(find_map(sampler, "targets"), 1);
	struct bpf_map *map;
	if (sampler->features.lacks_mapped_arrays)
		bpf_object__for_each_map(map, sampler->programs.object)
			bpf_map__set_map_flags(map, bpf_map__map_flags(map) & ~BPF_F_MMAPABLE);
	return NULL;
}

static struct error *explain_refusal(const struct sampler *sampler, int number)
{
	struct rlimit locked;
	if (number == EPERM && !getrlimit(RLIMIT_MEMLOCK, &locked) && locked.rlim_cur != RLIM_INFINITY)
		return error_new(
			ERROR_PERMISSION,
			"the kernel refused the BPF programs. Before Linux 5.11 they count as locked memory, "
			"which is limited to %lu KiB here: raise 'ulimit -l', or add the capability SYS_RESOURCE",
			(unsigned long)locked.rlim_cur >> 10);
	if (number == EPERM)
		return error_errno(EPERM, "the kernel refused the BPF programs");
	return error_new(ERROR_UNSUPPORTED,
			 "the kernel cannot load the BPF programs (error %d); they need Linux 5.4 or later%s, and "
			 "KERNLIGHT_BPF_LOG=1 prints the kernel's reason",
			 number, sampler->has_given_btf ? ", and --btf must be of this very kernel" : "");
}

static struct error *find_program(struct sampler *sampler, const char *name, int *fd)
{
	*fd = program_set_fd(&sampler->programs, name);
	return *fd < 0 ? explain_refusal(sampler, -*fd) : NULL;
}

static struct error *load(struct sampler *sampler, const struct sampler_options *options)
{
	TRY(open_object(sampler, options));
	int number = program_set_make_maps(&sampler->programs);
	if (number)
		return explain_refusal(sampler, number);
	vec_each(program, &sampler->programs.programs)
		if (options->loads_all)
			TRY(find_program(sampler, program->name, &(int){ 0 }));
	sampler->processes_fd = bpf_map__fd(find_map(sampler, "processes"));
	sampler->known_sites_fd = bpf_map__fd(find_map(sampler, "known_sites"));
	sampler->waits_fd = bpf_map__fd(find_map(sampler, "waits"));
	sampler->watched_fd = bpf_map__fd(find_map(sampler, "watched"));
	sampler->detailed_fd = bpf_map__fd(find_map(sampler, "detailed"));
	return NULL;
}

static struct error *map_shared_memory(struct sampler *sampler)
{
	const struct {
		const char *name;
		void **start;
	} shared[] = {
		{ "control", (void **)&sampler->control },	   { "tally", (void **)&sampler->tally },
		{ "targets", (void **)&sampler->targets },	   { "directory", (void **)&sampler->tables.directory },
		{ "rows", (void **)&sampler->tables.rows },	   { "rules", (void **)&sampler->tables.rules },
		{ "known_codes", (void **)&sampler->known_codes },
	};
	sampler->shared.are_copies = sampler->features.lacks_mapped_arrays;
	sampler->tables.shared = &sampler->shared;
	for (size_t i = 0; i < COUNT_OF(shared); i++)
		TRY(shared_arrays_add(&sampler->shared, find_map(sampler, shared[i].name), shared[i].start));
	return NULL;
}

#define RUNTIME_STAGE_NAME(name) [STAGE_OF_##name] = ("walk_" #name),

enum chain {
	CHAIN_OF_SAMPLES,
	CHAIN_OF_WAITS,
};

static struct error *chain_stages(struct sampler *sampler, enum chain chain, uint32_t stages)
{
	static const char *const names[STAGE_COUNT] = { [STAGE_NATIVE] = "walk_native",
							[STAGE_FIND_PYTHON] = "find_python",
							[STAGE_PYTHON] = "walk_python",
							[STAGE_SEND] = "send",
							STEPPED_RUNTIMES(RUNTIME_STAGE_NAME) };
	for (uint32_t stage = 0; stage < STAGE_COUNT; stage++) {
		if (!(stages & ~sampler->chained_stages[chain] & 1u << stage))
			continue;
		CLEANUP(freep)
		char *name = text_format("%s_%s", chain == CHAIN_OF_WAITS ? "wait" : "sample", names[stage]);
		int fd, map_fd = bpf_map__fd(find_map(sampler, chain == CHAIN_OF_WAITS ? "wait_stages" : "stages"));
		TRY(find_program(sampler, name, &fd));
		if (bpf_map_update_elem(map_fd, &stage, &fd, BPF_ANY))
			return error_errno(errno, "cannot chain the BPF program '%s'", name);
		sampler->chained_stages[chain] |= 1u << stage;
	}
	return NULL;
}

static struct error *configure(struct sampler *sampler, const struct sampler_options *options)
{
	TRY(chain_stages(sampler, CHAIN_OF_SAMPLES, sampler->wanted_stages));
	/* This fails for a cgroup v1 folder, which only --off-cpu would mind: see sampler_follow_waits(). */
	if (options->cgroup_fd >= 0)
		sampler->lacks_cgroup = bpf_map_update_elem(bpf_map__fd(find_map(sampler, "cgroup")), &(uint32_t){ 0 },
							    &options->cgroup_fd, BPF_ANY);
	struct stat pid_namespace;
	if (stat("/proc/self/ns/pid", &pid_namespace))
		return error_errno(errno, "cannot read /proc/self/ns/pid");
	*sampler->control = (struct sampler_control){
		.pid_namespace = pid_namespace.st_ino,
		.only_targets = options->only_targets,
		.only_cgroup = options->cgroup_fd >= 0,
		.ring_bytes = ring_bytes_for(sampler, options->period_ns),
		.kernel_stack_bytes = MAX(KERNEL_STACK_MIN_BYTES, getpagesize()),
	};
	sampler_apply_control(sampler);
	return NULL;
}

static struct error *wake_on(struct sampler *sampler, int fd)
{
	/* Edge-triggered: the BPF ring counts as readable whenever it is not empty, asked to wake us or not. */
	if (epoll_ctl(sampler->wake_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) &&
	    errno != EEXIST)
		return error_errno(errno, "cannot watch the kernel's rings");
	return NULL;
}

static struct error *wake_on_each(struct sampler *sampler, const perf_rings *rings)
{
	vec_each(ring, rings)
		TRY(wake_on(sampler, ring->fd));
	return NULL;
}

static struct error *open_ring(struct sampler *sampler, const struct sampler_options *options)
{
	int ring_fd = bpf_map__fd(find_map(sampler, "ring"));
	if (!(sampler->ring = ring_buffer__new(ring_fd, options->on_record, options->context, NULL)))
		return error_errno(errno, "cannot map the BPF ring");
	return wake_on(sampler, ring_fd);
}

static struct error *open_perf_buffers(struct sampler *sampler, const struct sampler_options *options)
{
	sampler->output = (struct perf_output){ options->on_record, options->context };
	TRY(perf_output_open(&sampler->output, bpf_map__fd(find_map(sampler, "buffers")),
			     bpf_map__fd(find_map(sampler, "bells")), sampler->control->ring_bytes));
	TRY(wake_on_each(sampler, &sampler->output.buffers));
	return wake_on_each(sampler, &sampler->output.bells);
}

static struct error *attach_to(struct sampler *sampler, const char *tracepoint, const char *program, int *link)
{
	int fd;
	TRY(find_program(sampler, program, &fd));
	if (*link < 0)
		*link = bpf_raw_tracepoint_open(tracepoint, fd);
	return *link < 0 ? error_errno(errno, "cannot attach to the tracepoint %s", tracepoint) : NULL;
}

static struct error *attach(struct sampler *sampler, const struct sampler_options *options)
{
	sampler->wake_fd = epoll_create1(EPOLL_CLOEXEC);
	TRY(sampler->features.lacks_ring ? open_perf_buffers(sampler, options) : open_ring(sampler, options));
	TRY(attach_to(sampler, "sched_process_fork", "on_fork", &sampler->fork_link));
	int program_fd;
	TRY(find_program(sampler, "on_sample", &program_fd));
	TRY(process_events_open(&sampler->events, options->period_ns, options->cgroup_fd, program_fd));
	return wake_on_each(sampler, &sampler->events.rings);
}

struct error *sampler_new(const struct sampler_options *options, struct sampler **result)
{
	CLEANUP(sampler_freep) struct sampler *sampler = NEW(struct sampler);
	sampler->wake_fd = sampler->fork_link = sampler->switch_link = sampler->wakeup_link = sampler->exit_link = -1;
	sampler->wanted_stages = 1u << STAGE_NATIVE | 1u << STAGE_SEND;
	sampler->has_given_btf = options->btf_path;
	sampler->cgroup_fd = options->cgroup_fd < 0 ? -1 : fcntl(options->cgroup_fd, F_DUPFD_CLOEXEC, 0);
	sampler->detail_period_ns = options->detail_period_ns;
	sampler->features = kernel_features_probe();
	struct error *error = load(sampler, options);
	error = error ?: map_shared_memory(sampler);
	error = error ?: configure(sampler, options);
	error = error ?: attach(sampler, options);
	if (error)
		return error->kind == ERROR_PERMISSION ? error_remedy(error, PRIVILEGE_REMEDY) : error;
	*result = TAKE(sampler);
	return NULL;
}

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	process_events_release(&sampler->events);
	sampling_clock_release(&sampler->detail_clock);
	closep(&sampler->wake_fd);
	closep(&sampler->cgroup_fd);
	closep(&sampler->exit_link);
	closep(&sampler->fork_link);
	closep(&sampler->switch_link);
	closep(&sampler->wakeup_link);
	ring_buffer__free(sampler->ring);
	perf_output_release(&sampler->output);
	shared_arrays_release(&sampler->shared);
	program_set_release(&sampler->programs);
	free(sampler);
}

void sampler_apply_control(struct sampler *sampler)
{
	shared_arrays_store(&sampler->shared, sampler->control);
}

struct sampler_tally sampler_read_tally(struct sampler *sampler)
{
	shared_arrays_load(&sampler->shared, sampler->tally);
	return *(volatile struct sampler_tally *)sampler->tally;
}

bool sampler_is_target(struct sampler *sampler, pid_t pid)
{
	if ((uint32_t)pid >= PID_LIMIT)
		return false;
	shared_arrays_load(&sampler->shared, &sampler->targets[pid]);
	return sampler->targets[pid];
}

void sampler_mark_target(struct sampler *sampler, pid_t pid)
{
	shared_arrays_load(&sampler->shared, &sampler->targets[pid]);
	sampler->targets[pid] = true;
	shared_arrays_store(&sampler->shared, &sampler->targets[pid]);
}

struct error *sampler_open_cpu(struct sampler *sampler, int cpu)
{
	if (!sampler->ring)
		TRY(perf_output_open_cpu(&sampler->output, cpu));
	TRY(process_events_open_cpu(&sampler->events, sampler->cgroup_fd, cpu));
	TRY(sampling_clock_open_cpu(&sampler->detail_clock, sampler->cgroup_fd, cpu));
	TRY(wake_on_each(sampler, &sampler->output.buffers));
	TRY(wake_on_each(sampler, &sampler->output.bells));
	return wake_on_each(sampler, &sampler->events.rings);
}

void sampler_drain(struct sampler *sampler)
{
	struct epoll_event woken[64];
	while (epoll_wait(sampler->wake_fd, woken, COUNT_OF(woken), 0) == COUNT_OF(woken))
		;
	if (sampler->ring) {
		ring_buffer__consume(sampler->ring);
		return;
	}
	perf_output_drain(&sampler->output);
	sampler->control->round++;
	sampler_apply_control(sampler);
}

/* A stage that is missing from its chain would lose the whole stack. */
static bool want_stages(struct sampler *sampler, uint32_t stages)
{
	CLEANUP(error_freep) struct error *error = chain_stages(sampler, CHAIN_OF_SAMPLES, stages);
	if (!error && sampler_follows_waits(sampler))
		error = chain_stages(sampler, CHAIN_OF_WAITS, stages);
	sampler->wanted_stages |= error ? 0 : stages;
	sampler->refused_stages += error != NULL;
	return !error;
}

bool sampler_publish(struct sampler *sampler, pid_t pid, struct process_entry *entry)
{
	if (entry->python_runtime && !want_stages(sampler, 1u << STAGE_FIND_PYTHON | 1u << STAGE_PYTHON))
		entry->python_runtime = 0;
	if (entry->stepper && !want_stages(sampler, 1u << (STAGE_SEND + entry->stepper)))
		entry->stepper = 0;
	return !bpf_map_update_elem(sampler->processes_fd, &pid, entry, BPF_ANY);
}

void sampler_withdraw(struct sampler *sampler, pid_t pid)
{
	bpf_map_delete_elem(sampler->processes_fd, &pid);
}

void sampler_withdraw_all(struct sampler *sampler)
{
	/* Forks add entries meanwhile, but only while their parents have one. */
	pid_t pid;
	for (size_t i = 0; i < 4 * PUBLISHED_MAX_PROCESSES && !bpf_map_get_next_key(sampler->processes_fd, NULL, &pid);
	     i++)
		sampler_withdraw(sampler, pid);
}

void sampler_withdraw_ended(struct sampler *sampler)
{
	CLEANUP(vec_release) VEC(pid_t) ended = { 0 };
	pid_t pid;
	for (size_t i = 0;
	     i < PUBLISHED_MAX_PROCESSES && !bpf_map_get_next_key(sampler->processes_fd, i ? &pid : NULL, &pid); i++)
		if (kill(pid, 0) && errno == ESRCH)
			vec_push(&ended, pid);
	vec_each(each, &ended)
		sampler_withdraw(sampler, *each);
}

void sampler_forget_code(struct sampler *sampler, uint64_t key)
{
	struct known_codes *set = &sampler->known_codes[known_code_set(key)];
	shared_arrays_load(&sampler->shared, set);
	for (size_t way = 0; way < KNOWN_CODE_WAYS; way++)
		if (set->keys[way] == key)
			set->keys[way] = 0;
	shared_arrays_store(&sampler->shared, set);
}

struct error *sampler_follow_waits(struct sampler *sampler)
{
	if (sampler->control->all_waits && sampler->lacks_cgroup)
		return error_new(ERROR_UNSUPPORTED,
				 "--off-cpu cannot be confined to a cgroup v1 folder; give one of cgroup2, or a --pid");
	TRY(chain_stages(sampler, CHAIN_OF_WAITS, sampler->wanted_stages));
	TRY(attach_to(sampler, "sched_wakeup", "on_wakeup", &sampler->wakeup_link));
	TRY(attach_to(sampler, "sched_process_exit", "on_end", &sampler->exit_link));
	return attach_to(sampler, "sched_switch", "on_switch", &sampler->switch_link);
}

void sampler_ignore_waits(struct sampler *sampler)
{
	closep(&sampler->switch_link);
	closep(&sampler->wakeup_link);
	closep(&sampler->exit_link);
	uint32_t thread;
	for (size_t i = 0; i < WAITING_MAX_THREADS && !bpf_map_get_next_key(sampler->waits_fd, NULL, &thread); i++)
		bpf_map_delete_elem(sampler->waits_fd, &thread);
}

static struct error *mark_detailed(struct sampler *sampler, pid_t pid)
{
	int program_fd;
	TRY(find_program(sampler, "on_detail", &program_fd));
	if (!sampler->detail_clock.count)
		TRY(sampling_clock_open(&sampler->detail_clock, sampler->detail_period_ns, sampler->cgroup_fd,
					program_fd));
	if (!bpf_map_update_elem(sampler->detailed_fd, &pid, &(uint8_t){ 1 }, BPF_NOEXIST))
		sampler->control->detailed_count++;
	else if (errno != EEXIST)
		return error_new(ERROR_LIMIT, "at most %d processes of a node are sampled in detail at once",
				 DETAILED_MAX_PROCESSES);
	return NULL;
}

struct error *sampler_add_detailed(struct sampler *sampler, pid_t pid)
{
	struct error *error = mark_detailed(sampler, pid);
	if (!sampler->control->detailed_count)
		sampling_clock_release(&sampler->detail_clock);
	sampler_apply_control(sampler);
	return error;
}

void sampler_remove_detailed(struct sampler *sampler, pid_t pid)
{
	if (!bpf_map_delete_elem(sampler->detailed_fd, &pid) && !--sampler->control->detailed_count)
		sampling_clock_release(&sampler->detail_clock);
	sampler_apply_control(sampler);
}

bool sampler_watch(struct sampler *sampler, struct watched_thread thread, bool is_watched)
{
	if (is_watched)
		return !bpf_map_update_elem(sampler->watched_fd, &thread, &(uint8_t){ 1 }, BPF_ANY);
	return !bpf_map_delete_elem(sampler->watched_fd, &thread);
}

static int compare_waiting_threads(const void *left, const void *right)
{
	const struct wait_record *a = left, *b = right;
	return COMPARE(a->who.tid, b->who.tid);
}

static void read_waits_singly(struct sampler *sampler, wait_list *waits)
{
	uint32_t key;
	struct wait_record wait;
	for (size_t i = 0; i < WAITING_MAX_THREADS && !bpf_map_get_next_key(sampler->waits_fd, i ? &key : NULL, &key);
	     i++)
		if (!bpf_map_lookup_elem(sampler->waits_fd, &key, &wait))
			vec_push(waits, wait);
	/* The kernel starts again from the first key when the one at hand has been deleted. */
	vec_sort(waits, compare_waiting_threads);
	size_t kept = 0;
	vec_each(each, waits)
		if (!kept || compare_waiting_threads(each, &waits->items[kept - 1]))
			waits->items[kept++] = *each;
	waits->count = kept;
}

static void read_waits_in_batches(struct sampler *sampler, wait_list *waits)
{
	uint32_t keys[WAITS_AT_ONCE], position;
	for (bool is_first = true, is_last = false; !is_last; is_first = false) {
		uint32_t count = WAITS_AT_ONCE;
		vec_reserve(waits, waits->count + count);
		int result = bpf_map_lookup_batch(sampler->waits_fd, is_first ? NULL : &position, &position, keys,
						  waits->items + waits->count, &count, NULL);
		is_last = result;
		waits->count += !result || result == -ENOENT ? count : 0;
	}
}

void sampler_read_waits(struct sampler *sampler, wait_list *waits)
{
	if (sampler_follows_waits(sampler) && sampler->features.lacks_batches)
		read_waits_singly(sampler, waits);
	else if (sampler_follows_waits(sampler))
		read_waits_in_batches(sampler, waits);
}

void sampler_forget_site(struct sampler *sampler, uint64_t key)
{
	bpf_map_delete_elem(sampler->known_sites_fd, &key);
}
