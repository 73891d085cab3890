/*
 * Takes one stack. The stages follow one another by tail call, on every kernel alike, and each call does a bounded
 * share of the work; the kernel allows 32 calls. `chain` is the map of stages for the calling type of program.
 */
#pragma once

#include "bpf/native.h"
#include "bpf/python.h"
#include "bpf/tasks.h"

#define NATIVE_STEPS_PER_CALL 48
#define SEARCH_STEPS_PER_CALL 256
#define SEARCH_MAX_CALLS 4
#define PYTHON_STEPS_PER_CALL 64
_Static_assert(NATIVE_MAX_FRAMES % NATIVE_STEPS_PER_CALL == 0 && PYTHON_MAX_ITEMS % PYTHON_STEPS_PER_CALL == 0,
	       "the limits are checked between calls");
_Static_assert(NATIVE_MAX_FRAMES / NATIVE_STEPS_PER_CALL + SEARCH_MAX_CALLS + PYTHON_MAX_ITEMS / PYTHON_STEPS_PER_CALL <
		       32,
	       "the last tail call must be left for sending");

/* A site whose stack is lost is asked for again when one of its waits arrives without it. */
UNWIND_INLINE int count_lost_stack(const void *chain)
{
	if (chain == &stages)
		COUNT(lost_samples, 1);
	return 0;
}

UNWIND_INLINE int go_to(void *context, void *chain, enum sampler_stage stage)
{
	bpf_tail_call(context, chain, stage);
	return count_lost_stack(chain);
}

/* NULL until the collector has described the program that this process is now running. */
UNWIND_INLINE const struct process_entry *find_process(uint32_t pid, uint64_t exec_id)
{
	struct process_entry *process = element(&processes, pid);
	if (process && !process->exec_id)
		process->exec_id = exec_id;
	return process && process->exec_id == exec_id ? process : NULL;
}

UNWIND_INLINE uint64_t exec_id_of(struct task_struct *task)
{
	return BPF_CORE_READ(task, self_exec_id) + 1ull;
}

UNWIND_INLINE const struct process_entry *current_process(const struct scratch *scratch)
{
	return scratch ? find_process(scratch->sample.who.pid, scratch->sample.exec_id) : NULL;
}

/* Still in the call that made it, on an empty stack. libc describes no frame there, and a guess finds its maker's. */
UNWIND_INLINE bool is_new_thread(const struct scratch *scratch)
{
	const struct user_registers *saved = &scratch->saved;
	return scratch->sample.who.pid != scratch->sample.who.tid && !CALL_RESULT(saved) &&
	       (CALL_NUMBER(saved) == CALL_CLONE || CALL_NUMBER(saved) == CALL_CLONE3);
}

/* The caller has filled in who it is, the site, and the saved registers if it has a user stack. */
UNWIND_INLINE int start_stack(void *context, void *chain, struct scratch *scratch, struct task_struct *task,
			      bool has_user_stack)
{
	struct sample_record *sample = &scratch->sample;
	sample->kind = RECORD_SAMPLE;
	sample->cpu = bpf_get_smp_processor_id();
	sample->time_ns = bpf_ktime_get_ns();
	sample->exec_id = exec_id_of(task);
	long kernel_bytes = bpf_get_stack(context, scratch->words, KERNEL_MAX_FRAMES * sizeof(uint64_t), 0);
	scratch->word_count = sample->kernel_count = kernel_bytes > 0 ? (uint64_t)kernel_bytes / sizeof(uint64_t) : 0;
	sample->native_count = sample->python_count = sample->copied_pages = sample->stepper = 0;
	sample->native_end = sample->python_end = WALK_WHOLE;
	scratch->has_guessed = scratch->search_rounds = scratch->is_urgent = 0;
	if (!has_user_stack)
		return go_to(context, chain, STAGE_SEND);
	scratch->block.address = NO_BLOCK;
	load_registers(&scratch->state, &scratch->saved);
	if (is_new_thread(scratch)) {
		push_native_frame(scratch);
		return go_to(context, chain, STAGE_SEND);
	}
	scratch->start_stack = BPF_CORE_READ(task, mm, start_stack);
	scratch->thread_pointer = BPF_CORE_READ(task, thread.THREAD_POINTER_FIELD);
	scratch->runtime_walk = (struct runtime_walk){ .thread_pointer = scratch->thread_pointer };
	sample->native_end = WALK_BROKEN;
	return go_to(context, chain, STAGE_NATIVE);
}

UNWIND_INLINE int walk_native(void *context, void *chain)
{
	struct scratch *scratch = element(&scratches, 0);
	if (!scratch)
		return 0;
	const struct process_entry *process = current_process(scratch);
	if (!process) {
		push_native_frame(scratch);
		return go_to(context, chain, STAGE_SEND);
	}
	if (process->stepper && !scratch->sample.native_count)
		return go_to(context, chain, STAGE_SEND + process->stepper);
#pragma nounroll
	for (int i = 0; i < NATIVE_STEPS_PER_CALL; i++)
		if (!native_step(scratch, process))
			return go_to(context, chain, process->python_runtime ? STAGE_FIND_PYTHON : STAGE_SEND);
	if (scratch->sample.native_count < NATIVE_MAX_FRAMES)
		return go_to(context, chain, STAGE_NATIVE);
	scratch->sample.native_end = WALK_TOO_DEEP;
	return go_to(context, chain, process->python_runtime ? STAGE_FIND_PYTHON : STAGE_SEND);
}

/* With it, the thread's next waits can tell their line of Python without a search. */
UNWIND_INLINE void remember_python_thread(const struct scratch *scratch)
{
	struct wait_record *wait = scratch->sample.site.key ? element(&waits, bpf_get_current_pid_tgid()) : NULL;
	if (wait)
		wait->python_thread = scratch->python.frame ? scratch->python.thread : 0;
}

UNWIND_INLINE int find_python(void *context, void *chain)
{
	struct scratch *scratch = element(&scratches, 0);
	const struct process_entry *process = current_process(scratch);
	if (!process)
		return go_to(context, chain, STAGE_SEND);
	if (!scratch->search_rounds)
		python_search_start(NULL, &process->python_layout, process->python_runtime, &scratch->python);
	scratch->search_rounds++;
#pragma nounroll
	for (int i = 0; i < SEARCH_STEPS_PER_CALL; i++) {
		FORGET_MEMORY();
		if (python_search_step(NULL, &process->python_layout, scratch->thread_pointer, &scratch->python) ==
		    PYTHON_DONE) {
			remember_python_thread(scratch);
			return go_to(context, chain, scratch->python.frame ? STAGE_PYTHON : STAGE_SEND);
		}
	}
	if (scratch->search_rounds < SEARCH_MAX_CALLS)
		return go_to(context, chain, STAGE_FIND_PYTHON);
	scratch->sample.python_end = WALK_BROKEN;
	return go_to(context, chain, STAGE_SEND);
}

UNWIND_INLINE int walk_python(void *context, void *chain)
{
	struct scratch *scratch = element(&scratches, 0);
	const struct process_entry *process = current_process(scratch);
	if (!process)
		return go_to(context, chain, STAGE_SEND);
	scratch->sample.python_end = WALK_TOO_DEEP;
#pragma nounroll
	for (int i = 0; i < PYTHON_STEPS_PER_CALL; i++)
		if (!python_step(context, scratch, process))
			return go_to(context, chain, STAGE_SEND);
	return go_to(context, chain, scratch->sample.python_count < PYTHON_MAX_ITEMS ? STAGE_PYTHON : STAGE_SEND);
}

UNWIND_INLINE int send(void *context, void *chain)
{
	struct sampler_control *settings = element(&control, 0);
	struct scratch *scratch = element(&scratches, 0);
	if (!settings || !scratch)
		return 0;
	bool is_broken = scratch->sample.native_end == WALK_BROKEN;
	if (is_broken) {
		mark_resume_point(scratch);
		copy_stack(context, scratch, settings);
	}
	uint64_t word_count = scratch->word_count;
	OPAQUE(word_count);
	if (word_count > SAMPLE_MAX_WORDS ||
	    !send_record(context, &scratch->sample, sizeof(scratch->sample) + word_count * sizeof(uint64_t),
			 (is_broken && !scratch->has_guessed) || scratch->is_urgent, settings))
		return count_lost_stack(chain);
	return 0;
}
