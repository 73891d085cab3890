#include "collect/publisher.h"

#include "base/clock.h"
#include "base/random.h"

#define IDLE_NS (20 * SECOND_NS)

static void describe_python(struct process *process, const struct runtime_instance *python, struct process_entry *entry)
{
	const struct module *module = python->module;
	if (!process->notes.python_seed)
		random_fill(&process->notes.python_seed, sizeof(process->notes.python_seed));
	entry->python_seed = process->notes.python_seed;
	entry->python_runtime = python->bias + module->python_runtime;
	entry->python_layout = module->python_layout;
	process->notes.python_runtime =
		(struct code_range){ entry->python_runtime, entry->python_runtime + module->elf.python_runtime_size };
}

static void describe_runtimes(struct process *process, struct process_entry *entry)
{
	vec_each(instance, &process->runtimes.instances)
		if ((*instance)->runtime == &runtime_python && (*instance)->is_ready)
			describe_python(process, *instance, entry);
	const struct runtime_instance *stepper = process_runtimes_stepper(&process->runtimes);
	if (stepper) {
		entry->stepper = runtime_step_number(stepper->runtime);
		entry->runtime_layout = stepper->layout;
	}
}

/* With more in use than BPF can hold, we start again from those that the next stacks go through. */
static void forget_uses_if_too_many(struct process *process)
{
	size_t used = 0;
	vec_each(mapping, &process->space.mappings)
		used += mapping->is_used;
	if (used > PROCESS_MAX_MAPPINGS)
		vec_each(mapping, &process->space.mappings)
			mapping->is_used = false;
}

void publisher_publish(struct publisher *publisher, struct process *process)
{
	struct process_entry entry = { .exec_id = process->notes.exec_id, .tables_age = publisher->tables.age };
	forget_uses_if_too_many(process);
	process_runtimes_update(publisher->processes, process);
	describe_runtimes(process, &entry);
	vec_each(mapping, &process->space.mappings)
		if (mapping->is_used)
			entry.mapping_count +=
				unwind_tables_place(&publisher->tables, mapping, &entry.mappings[entry.mapping_count]);
	/* A place that was tried and not filled must not look like a mapping. */
	if (entry.mapping_count < PROCESS_MAX_MAPPINGS)
		entry.mappings[entry.mapping_count] = (struct process_mapping){ 0 };
	process->is_withdrawn = false;
	if (sampler_publish(publisher->sampler, process->pid, &entry))
		process->last_sample_ns = clock_monotonic_ns();
	else
		publisher->unpublished++;
}

void publisher_make_room(struct publisher *publisher)
{
	if (!publisher->tables.is_full)
		return;
	sampler_withdraw_all(publisher->sampler);
	unwind_tables_empty(&publisher->tables);
	/* Native frames come back by themselves, through a copy. Python's must be announced before the sample. */
	map_each(entry, &publisher->processes->by_pid) {
		struct process *process = entry->value.pointer;
		vec_each(mapping, &process->space.mappings)
			mapping->is_used = false;
		if (process->notes.python_seed && !process->leader_exit_ns)
			publisher_publish(publisher, process);
	}
}

void publisher_withdraw_idle(struct publisher *publisher, int64_t now_ns)
{
	if (publisher->processes->by_pid.count < PUBLISHED_MAX_PROCESSES / 2)
		return;
	map_each(entry, &publisher->processes->by_pid) {
		struct process *process = entry->value.pointer;
		int64_t limit_ns = process->notes.python_seed ? 30 * IDLE_NS : IDLE_NS;
		if (process->last_sample_ns && now_ns - process->last_sample_ns > limit_ns) {
			sampler_withdraw(publisher->sampler, process->pid);
			process->last_sample_ns = 0;
		}
	}
}
