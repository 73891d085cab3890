/* The programs that the kernel calls: for a CPU sample, a context switch, a wake-up, a fork and an exit. */
#include "bpf/runtimes.h"
#include "bpf/stages.h"
#include "bpf/waits.h"

char LICENSE[] SEC("license") = PROGRAM_LICENCE;

/* A tail call must stay within one type of program, so each stage exists once for samples and once for waits. */
#define DEFINE_STAGE(name)                                   \
	SEC("perf_event") int sample_##name(void *context)   \
	{                                                    \
		return name(context, &stages);               \
	}                                                    \
	SEC("raw_tracepoint") int wait_##name(void *context) \
	{                                                    \
		return name(context, &wait_stages);          \
	}

DEFINE_STAGE(walk_native)
DEFINE_STAGE(find_python)
DEFINE_STAGE(walk_python)
DEFINE_STAGE(send)

#define DEFINE_RUNTIME_STAGE(name)                                                 \
	UNWIND_INLINE int walk_##name(void *context, void *chain)                  \
	{                                                                          \
		return walk_runtime(context, chain, STAGE_OF_##name, name##_step); \
	}                                                                          \
	DEFINE_STAGE(walk_##name)
STEPPED_RUNTIMES(DEFINE_RUNTIME_STAGE)

/* Each process is sampled by one of the two clocks, so its time counts once. */
UNWIND_INLINE int take_sample(void *context, bool is_for_detail)
{
	struct sampler_control *settings = element(&control, 0);
	struct scratch *scratch = element(&scratches, 0);
	struct task_struct *task = (void *)bpf_get_current_task();
	if (BPF_CORE_READ(task, pid) != (int)bpf_get_current_pid_tgid()) {
		COUNT(misread_samples, 1);
		return 0;
	}
	uint32_t pid = settings && scratch ? pid_in_scope(task, settings) : 0;
	if (!pid || is_detailed(pid, settings) != is_for_detail)
		return 0;
	identify(&scratch->sample.who, task, pid, settings);
	scratch->sample.who.is_detailed = is_for_detail;
	scratch->sample.site.key = 0;
	return start_stack(context, &stages, scratch, task, read_user_registers(task, settings, &scratch->saved));
}

SEC("perf_event")
int on_sample(void *context)
{
	return take_sample(context, false);
}

SEC("perf_event")
int on_detail(void *context)
{
	return take_sample(context, true);
}

/* The task that leaves is still the current one, and its memory is still mapped. */
SEC("raw_tracepoint/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
	struct sampler_control *settings = element(&control, 0);
	struct scratch *scratch = element(&scratches, 0);
	struct task_struct *leaving = (void *)context->args[1];
	if (!settings || !scratch)
		return 0;
	end_wait(context, (void *)context->args[2], settings);
	if (!begin_wait(leaving, (uint8_t)context->args[0], settings, scratch))
		return 0;
	return start_stack(context, &wait_stages, scratch, leaving, true);
}

SEC("raw_tracepoint/sched_wakeup")
int on_wakeup(struct bpf_raw_tracepoint_args *context)
{
	note_wakeup((void *)context->args[0]);
	return 0;
}

SEC("raw_tracepoint/sched_process_exit")
int on_end(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (void *)context->args[0];
	struct sampler_control *settings = element(&control, 0);
	if (!settings || BPF_CORE_READ(task, signal, live.counter))
		return 0;
	struct watched_thread main_thread = { pid_in_scope(task, settings), 0 };
	if (!bpf_map_lookup_elem(&watched, &main_thread) && !is_detailed(main_thread.pid, settings))
		return 0;
	struct exit_record record = { RECORD_EXIT, main_thread.pid, bpf_ktime_get_ns(),
				      BPF_CORE_READ(task, exit_code) };
	send_record(context, &record, sizeof(record), true, settings);
	return 0;
}

/* Runs before the child does. What is kept by pid is overwritten here, so a reused pid inherits nothing stale. */
SEC("raw_tracepoint/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *parent = (void *)context->args[0], *child = (void *)context->args[1];
	struct sampler_control *settings = element(&control, 0);
	if (!settings || BPF_CORE_READ(child, group_leader) != child)
		return 0;
	uint32_t child_pid = visible_id(child, settings->pid_namespace);
	OPAQUE(child_pid);
	if (!child_pid)
		return 0;
	uint32_t parent_pid = visible_id(BPF_CORE_READ(parent, group_leader), settings->pid_namespace);
	uint8_t *mark = settings->only_targets ? target_mark(child_pid) : NULL;
	if (mark)
		*mark = is_target(parent_pid);
	const struct process_entry *inherited = element(&processes, parent_pid);
	if (!inherited || bpf_map_update_elem(&processes, &child_pid, inherited, BPF_ANY))
		bpf_map_delete_elem(&processes, &child_pid);
	return 0;
}
