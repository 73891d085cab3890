#include "collect/processes.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "symbols/mapped_file.h"

/* Long enough for an ended process's last samples and GPU records to be named. */
#define KEEP_ENDED_NS (3 * SECOND_NS)
#define FULL_SWEEP_NS (30 * SECOND_NS)
#define PLACEMENT_REREAD_NS (10 * SECOND_NS)
/* The kernel reports no unmapping, so a process that keeps loading code at new addresses is read afresh. */
#define STALE_MAPPINGS_LIMIT 16384
/* A child of a process with more reads its own, if it is ever sampled: copies would outlive thousands of forks. */
#define INHERITED_MAX_MAPPINGS 1024
#define ANCESTORS_TRIED 4
/* An environment that gives nothing may be that of an exec under way, or may stay so. */
#define IDENTITY_READS 4

static void process_free(struct process *process)
{
	process_runtimes_release(&process->runtimes);
	address_space_release(&process->space);
	free(process);
}

void processes_release(struct processes *processes)
{
	map_each(entry, &processes->by_pid)
		process_free(entry->value.pointer);
	map_release(&processes->by_pid);
	target_cache_release(&processes->runtimes.cache);
	vec_release(&processes->runtimes.unsupported);
}

struct process *processes_get(struct processes *processes, pid_t pid)
{
	union map_value *slot = map_put(&processes->by_pid, pid);
	if (!slot->pointer)
		slot->pointer =
			memory_copy(&(struct process){ .pid = pid, .live_thread = pid }, sizeof(struct process));
	return slot->pointer;
}

void process_read_maps(struct processes *processes, struct process *process, bool even_if_known)
{
	if (process->has_maps && !even_if_known)
		return;
	int64_t now_ns = clock_monotonic_ns();
	if (process->has_maps && now_ns - process->maps_read_ns < SECOND_NS)
		return;
	process->maps_read_ns = now_ns;
	process->has_maps = true;
	struct address_space space = { 0 };
	pid_t thread = procfs_read_maps(process->pid, &space);
	if (!thread)
		return;
	/* What is unchanged keeps its open module, which may be all that is left of a deleted file. */
	vec_each(mapping, &space.mappings) {
		struct mapping *old = address_space_find(&process->space, mapping->start), read = *mapping;
		if (old && old->start == read.start && old->end == read.end && old->offset == read.offset &&
		    old->backing->inode == read.backing->inode) {
			*mapping = *old;
			*old = read;
		}
	}
	address_space_release(&process->space);
	process->space = space;
	process->live_thread = thread;
	vec_each(mapping, &process->space.mappings)
		processes->hooks.mapped(processes->hooks.context, process, mapping->backing->path);
}

const struct placement *process_placement(struct process *process)
{
	int64_t now_ns = clock_monotonic_ns();
	if (!process->placement_read_ns || now_ns - process->placement_read_ns > PLACEMENT_REREAD_NS) {
		if (!procfs_placement(process->pid, &process->placement) && process->live_thread != process->pid)
			procfs_placement(process->live_thread, &process->placement);
		process->placement_read_ns = now_ns;
	}
	return &process->placement;
}

const struct identity *process_identity(struct process *process)
{
	if (!process->notes.has_identity && process->notes.identity_reads < IDENTITY_READS) {
		process->notes.identity_reads++;
		/* The thread last seen may have ended since, and the leader may have too. */
		process->notes.has_identity = procfs_identity(process->pid, &process->notes.identity) ||
					      procfs_identity(process->live_thread, &process->notes.identity);
	}
	return &process->notes.identity;
}

/* A process that has already ended most likely shared its root with an ancestor, or with us. */
static int open_mapping(const struct processes *processes, const struct process *process, const struct mapping *mapping)
{
	struct mapped_file file = { mapping->start, mapping->end, mapping->backing->inode, mapping->backing->path };
	int fd = mapped_file_open(process->live_thread, &file);
	if (fd < 0 && process->live_thread != process->pid)
		fd = mapped_file_open(process->pid, &file);
	for (int i = 0; fd < 0 && i < ANCESTORS_TRIED && process && process->parent; i++) {
		fd = mapped_file_open(process->parent, &file);
		process = map_pointer(&processes->by_pid, process->parent);
	}
	return fd >= 0 ? fd : mapped_file_open(0, &file);
}

struct module *process_module(struct processes *processes, struct process *process, const struct mapping *mapping)
{
	struct backing *backing = mapping->backing;
	if (backing->module && (!backing->failed_for || backing->failed_for == process->pid))
		return backing->module;
	module_unref(backing->module);
	if (!strcmp(backing->path, "[vdso]"))
		return backing->module = modules_get_vdso(processes->modules);
	int fd = backing->inode ? open_mapping(processes, process, mapping) : -1;
	backing->failed_for = backing->inode && fd < 0 ? process->pid : 0;
	processes->unreadable_files += backing->failed_for != 0;
	backing->module = modules_get(processes->modules, backing->path, fd);
	processes->has_new_module |= !backing->module->users[0];
	backing->module->users[0] = process->live_thread;
	backing->module->users[1] = process->parent;
	return backing->module;
}

static void apply_fork(struct processes *processes, const struct process_event *event)
{
	struct process *child = processes_get(processes, event->pid);
	process_runtimes_release(&child->runtimes);
	address_space_release(&child->space);
	*child = (struct process){ .pid = event->pid, .parent = event->parent, .live_thread = event->pid };
	child->program = ++processes->last_program;
	if (event->parent <= 0 || event->parent == event->pid)
		return;
	/* Now, because the child may be gone before its first sample is read. */
	struct process *parent = processes_get(processes, event->parent);
	process_read_maps(processes, parent, false);
	if (parent->space.mappings.count <= INHERITED_MAX_MAPPINGS)
		address_space_copy(&child->space, &parent->space);
	child->has_maps = child->space.mappings.count;
	process_identity(parent);
	child->notes = parent->notes;
	child->last_sample_ns = parent->last_sample_ns;
	child->placement = *process_placement(parent);
}

static void apply_exec(struct processes *processes, struct process *process)
{
	process_runtimes_release(&process->runtimes);
	address_space_release(&process->space);
	process->health = (struct process_health){ 0 };
	process->has_maps = true;
	process->program = ++processes->last_program;
	process->live_thread = process->pid;
	process->leader_exit_ns = process->placement_read_ns = 0;
	/* The environment is mostly handed on, so it stands in until the new one can be read. */
	process->notes = (struct program_notes){ .identity = process->notes.identity };
	processes->hooks.changed(processes->hooks.context, process->pid);
}

static void apply_mapping(struct processes *processes, struct process *process, const struct process_event *event)
{
	process->live_thread = event->tid;
	if (address_space_map(&process->space, event->start, event->end, event->offset, event->inode, event->path))
		processes->hooks.changed(processes->hooks.context, process->pid);
	const struct mapping *mapping = address_space_find(&process->space, event->start);
	if (mapping)
		processes->hooks.mapped(processes->hooks.context, process, mapping->backing->path);
	if (process->space.mappings.count > STALE_MAPPINGS_LIMIT)
		process_read_maps(processes, process, true);
}

void processes_apply(struct processes *processes, const struct process_event *event)
{
	struct process *process = processes_get(processes, event->pid);
	switch (event->kind) {
	case PROCESS_FORKED:
		apply_fork(processes, event);
		break;
	case PROCESS_EXECUTED:
		apply_exec(processes, process);
		break;
	case PROCESS_MAPPED:
		apply_mapping(processes, process, event);
		break;
	case PROCESS_LEADER_EXITED:
		process->leader_exit_ns = clock_monotonic_ns();
		processes->hooks.changed(processes->hooks.context, process->pid);
		break;
	}
}

void processes_distrust(struct processes *processes)
{
	map_each(entry, &processes->by_pid) {
		struct process *process = entry->value.pointer;
		process->has_maps = process->is_withdrawn = false;
		process->program = ++processes->last_program;
	}
}

void processes_sweep(struct processes *processes, int64_t now_ns)
{
	/* An exit's event may have been lost, so now and then every process is asked. */
	bool is_full = now_ns - processes->last_full_sweep_ns > FULL_SWEEP_NS;
	if (is_full)
		processes->last_full_sweep_ns = now_ns;
	CLEANUP(vec_release) VEC(struct process *) ended = { 0 };
	map_each(entry, &processes->by_pid) {
		struct process *process = entry->value.pointer;
		bool is_due = process->leader_exit_ns ? now_ns - process->leader_exit_ns > KEEP_ENDED_NS : is_full;
		if (!is_due || !kill(process->pid, 0) || errno != ESRCH)
			continue;
		if (process->leader_exit_ns)
			vec_push(&ended, process);
		process->leader_exit_ns = now_ns;
	}
	vec_each(process, &ended) {
		processes->hooks.changed(processes->hooks.context, (*process)->pid);
		map_remove(&processes->by_pid, (*process)->pid);
		process_free(*process);
	}
}
