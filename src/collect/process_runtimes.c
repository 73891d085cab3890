#include "collect/process_runtimes.h"

#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "collect/processes.h"

#define DESCRIBE_EVERY_NS SECOND_NS
/* A runtime that is not ready is asked more often at first. */
#define STARTING_NS (5 * SECOND_NS)
#define RETRY_EVERY_NS (10 * MILLISECOND_NS)

static void instance_free(struct runtime_instance *instance)
{
	if (instance->runtime->release && instance->state)
		instance->runtime->release(instance);
	closep(&instance->target.memory_fd);
	module_unref(instance->module);
	free(instance);
}

void process_runtimes_release(struct process_runtimes *runtimes)
{
	vec_each(instance, &runtimes->instances)
		instance_free(*instance);
	vec_release(&runtimes->instances);
	*runtimes = (struct process_runtimes){ 0 };
}

/* True if something changed. */
static bool describe(struct runtime_instance *instance, const struct process *process)
{
	struct runtime_layout before = instance->layout;
	bool was_ready = instance->is_ready;
	instance->target.live_thread = process->live_thread;
	instance->is_ready = instance->module->runtime.is_supported &&
			     (!instance->runtime->describe || instance->runtime->describe(instance));
	return instance->is_ready != was_ready || memcmp(&before, &instance->layout, sizeof(before));
}

bool process_runtimes_notice(struct processes *processes, struct process *process, const struct mapping *mapping)
{
	struct process_runtimes *runtimes = &process->runtimes;
	struct module *module = mapping->backing->module;
	const struct runtime *runtime = runtime_of_module(module);
	if (!runtime)
		return false;
	vec_each(known, &runtimes->instances)
		if ((*known)->runtime == runtime &&
		    ((*known)->module->runtime.is_supported || !module->runtime.is_supported))
			return false;
	struct runtime_instance *instance = NEW(struct runtime_instance);
	*instance = (struct runtime_instance){
		.runtime = runtime,
		.module = module_ref(module),
		.bias = mapping->start - mapping_elf_address(mapping, mapping->start),
		.address = mapping->start,
		.inode = mapping->backing->inode,
		.found_ns = clock_monotonic_ns(),
		.target = { .pid = process->pid, .memory_fd = -1, .cache = &processes->runtimes.cache },
	};
	random_fill(&instance->target.seed, sizeof(instance->target.seed));
	vec_push(&runtimes->instances, instance);
	if (module->runtime.is_supported && runtime->step && !runtimes->stepper)
		runtimes->stepper = instance;
	if (!module->runtime.is_supported && !process->notes.has_runtime_warning) {
		process->notes.has_runtime_warning = true;
		vec_push(&processes->runtimes.unsupported, runtime);
	}
	describe(instance, process);
	return true;
}

/* As after a dlclose, or an exec whose event was lost. True if there were any. */
static bool forget_unmapped(struct process *process)
{
	struct process_runtimes *runtimes = &process->runtimes;
	size_t before = runtimes->instances.count, kept = 0;
	vec_each(each, &runtimes->instances) {
		const struct mapping *mapping = address_space_find(&process->space, (*each)->address);
		if (!(*each)->inode || (mapping && mapping->backing->inode == (*each)->inode)) {
			runtimes->instances.items[kept++] = *each;
			continue;
		}
		if (*each == runtimes->stepper)
			runtimes->stepper = NULL;
		instance_free(*each);
	}
	runtimes->instances.count = kept;
	return kept != before;
}

bool process_runtimes_update(struct processes *processes, struct process *process)
{
	bool has_changed = forget_unmapped(process);
	vec_each(instance, &process->runtimes.instances)
		has_changed |= describe(*instance, process);
	vec_each(mapping, &process->space.mappings) {
		struct backing *backing = mapping->backing;
		backing->is_passed_over =
			backing->is_passed_over || (!backing->module && !runtime_may_be_in(backing->path));
		if (!backing->module && !backing->is_passed_over)
			process_module(processes, process, mapping);
		if (backing->module)
			has_changed |= process_runtimes_notice(processes, process, mapping);
	}
	process->runtimes.described_ns = clock_monotonic_ns();
	return has_changed;
}

bool process_runtimes_refresh(struct processes *processes, struct process *process, int64_t now_ns)
{
	const struct process_runtimes *runtimes = &process->runtimes;
	bool is_due = !runtimes->described_ns;
	vec_each(instance, &runtimes->instances) {
		bool is_starting = !(*instance)->is_ready && now_ns - (*instance)->found_ns < STARTING_NS;
		is_due |= now_ns - runtimes->described_ns > (is_starting ? RETRY_EVERY_NS : DESCRIBE_EVERY_NS);
	}
	return is_due && process_runtimes_update(processes, process);
}

static bool offer(struct runtime_instance *instance, const struct runtime_frame *frame, struct runtime_names *names)
{
	names->count = 0;
	return instance->is_ready && instance->runtime->name_frame &&
	       instance->runtime->name_frame(instance, frame, names);
}

bool process_runtimes_name(const struct process_runtimes *runtimes, const struct runtime_frame *frame,
			   struct runtime_names *names)
{
	if (runtimes->stepper && offer(runtimes->stepper, frame, names))
		return true;
	struct runtime_frame plain = *frame;
	plain.words = (struct runtime_words){ 0 };
	vec_each(instance, &runtimes->instances)
		if (*instance != runtimes->stepper && offer(*instance, &plain, names))
			return true;
	return false;
}
