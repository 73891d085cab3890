/* The processes being profiled: read from /proc once, then kept up to date by the kernel's events. It owns them. */
#pragma once

#include "bpf/records.h"
#include "collect/identity.h"
#include "collect/process_events.h"
#include "collect/process_runtimes.h"
#include "collect/procfs.h"

struct process {
	pid_t pid, parent;
	pid_t live_thread; /* the last one seen running: a way into /proc after the leader has exited */
	bool has_maps;	   /* false until read, and again after events were lost */
	int64_t maps_read_ns;
	uint32_t program;  /* another number after each fork and exec, and whenever one may have been missed */
	bool is_withdrawn; /* BPF is known to have no entry for it */
	struct address_space space;
	int64_t leader_exit_ns; /* 0 while the leader lives */
	/* Zeroed unless BPF has seen it end, which it looks for in GPU processes and those in a capture. */
	struct process_end {
		int64_t time_ns;
		int status; /* as wait() gives it */
	} end;
	int64_t placement_read_ns;
	struct placement placement;

	/* What has been learnt of the present program. A fork copies them and an exec clears them. */
	struct program_notes {
		uint64_t exec_id;
		uint64_t python_seed;
		struct code_range python_runtime;
		struct identity identity;
		bool has_identity;
		uint8_t identity_reads;
		bool has_runtime_warning;
	} notes;
	struct process_runtimes runtimes;
	/* Of the present program's CPU samples. */
	struct process_health {
		char name[TASK_NAME_BYTES + 1];
		uint64_t stacks, whole_stacks;
	} health;
	int64_t last_sample_ns; /* 0 if BPF has no entry that we made */
};

struct process_hooks {
	/* A file was found mapped, in /proc or by an event. */
	void (*mapped)(void *context, struct process *process, const char *path);
	/* What BPF was told of this pid no longer holds. */
	void (*changed)(void *context, pid_t pid);
	void *context;
};

struct processes {
	struct map by_pid;
	struct modules *modules; /* the caller's */
	struct process_hooks hooks;
	struct runtimes_shared runtimes;
	uint32_t last_program;
	int64_t last_full_sweep_ns;
	bool has_new_module;	   /* the caller's to reset */
	uint64_t unreadable_files; /* the caller's to reset */
};

void processes_release(struct processes *processes);
/* Adds the process if it is new, knowing nothing but its pid. */
__attribute__((returns_nonnull)) struct process *processes_get(struct processes *processes, pid_t pid);
void processes_apply(struct processes *processes, const struct process_event *event);
/* After events were lost: every process's mappings will be read again. */
void processes_distrust(struct processes *processes);
/* Forgets processes that have ended. Call about once a second. */
void processes_sweep(struct processes *processes, int64_t now_ns);

/* Reads the mappings unless they are known; or, `even_if_known`, unless they were read in the last second. */
void process_read_maps(struct processes *processes, struct process *process, bool even_if_known);
/* Opens the mapping's module if need be. */
struct module *process_module(struct processes *processes, struct process *process, const struct mapping *mapping);
const struct placement *process_placement(struct process *process);
const struct identity *process_identity(struct process *process);
