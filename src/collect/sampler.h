/* The BPF programs, loaded and attached, and the collector's side of their maps. It owns all of them. */
#pragma once

#include "bpf/records.h"
#include "bpf/tables.h"
#include "collect/kernel_features.h"
#include "collect/perf_output.h"
#include "collect/process_events.h"
#include "collect/program_set.h"
#include "collect/shared_arrays.h"

struct sampler_options {
	int64_t period_ns, detail_period_ns;
	bool only_targets;
	int cgroup_fd; /* -1 for none; the caller's */
	/* Called with each record of bpf/records.h. */
	int (*on_record)(void *context, void *record, size_t size);
	void *context;
	const char *btf_path; /* NULL for the kernel's own types */
	bool loads_all;	      /* programs at once */
};

/* The unwind tables, in memory that BPF reads. */
struct table_memory {
	struct directory_slot *directory;
	struct table_row *rows;
	struct unwind_rule *rules;
	const struct shared_arrays *shared; /* to store each change through */
};

struct sampler {
	struct sampler_control *control; /* follow each change with sampler_apply_control() */
	struct table_memory tables;
	struct process_events events;
	int wake_fd;		 /* readable when sampler_drain() should not wait for its timer */
	uint64_t refused_stages; /* times that a process was published without its runtime; the caller's to reset */

	struct kernel_features features;
	struct shared_arrays shared;
	struct sampler_tally *tally;
	struct known_codes *known_codes;
	uint8_t *targets; /* by pid; only with `only_targets` */
	bool lacks_cgroup, has_given_btf;
	struct program_set programs;
	uint32_t wanted_stages, chained_stages[2];	    /* as bits; of samples, and of waits */
	int fork_link, switch_link, wakeup_link, exit_link; /* descriptors; negative while not attached */
	struct ring_buffer *ring;			    /* or, if NULL: */
	struct perf_output output;
	int processes_fd, known_sites_fd, waits_fd, watched_fd, detailed_fd;
	int cgroup_fd; /* its own copy, or -1 */
	int64_t detail_period_ns;
	sampling_clock detail_clock; /* open while some process is detailed */
};

/* Sampling starts once `events` are enabled. */
struct error *sampler_new(const struct sampler_options *options, struct sampler **sampler);
void sampler_free(struct sampler *sampler);
DEFINE_FREEP(sampler)

void sampler_apply_control(struct sampler *sampler);
struct sampler_tally sampler_read_tally(struct sampler *sampler);
/* Only with `only_targets`. A mark can undo that of a child which is forked at the same moment, so look again after. */
void sampler_mark_target(struct sampler *sampler, pid_t pid);
bool sampler_is_target(struct sampler *sampler, pid_t pid);

/* For a CPU that has come online. Drain its old rings first. */
struct error *sampler_open_cpu(struct sampler *sampler, int cpu);
void sampler_drain(struct sampler *sampler);
/*
 * Loads the programs for its runtimes, and takes out of the entry any whose program is refused. False if the map is
 * full: that process's stacks then go on being copied.
 */
bool sampler_publish(struct sampler *sampler, pid_t pid, struct process_entry *entry);
void sampler_withdraw(struct sampler *sampler, pid_t pid);
void sampler_withdraw_all(struct sampler *sampler);
/* BPF gives each forked child an entry, even one that we never hear of: its events are lost, or it left the cgroup. */
void sampler_withdraw_ended(struct sampler *sampler);
/* Makes BPF send this Python code's definition again. */
void sampler_forget_code(struct sampler *sampler, uint64_t key);

typedef VEC(struct wait_record) wait_list;

/* Hooks into exits and the scheduler, which costs every context switch a little, so it is not done until needed. */
struct error *sampler_follow_waits(struct sampler *sampler);
static inline bool sampler_follows_waits(const struct sampler *sampler)
{
	return sampler->switch_link >= 0;
}
/* Unhooks again, and forgets the waits that are open. */
void sampler_ignore_waits(struct sampler *sampler);
/* Moves a process to the faster clock, or back. While it is there, the waits of all its threads count as watched. */
struct error *sampler_add_detailed(struct sampler *sampler, pid_t pid);
void sampler_remove_detailed(struct sampler *sampler, pid_t pid);
/* False if no more threads can be watched. */
bool sampler_watch(struct sampler *sampler, struct watched_thread thread, bool is_watched);
/* Every followed thread's entry, whether it is waiting or not. */
void sampler_read_waits(struct sampler *sampler, wait_list *waits);
/* Makes BPF take the stack of this site's next wait. */
void sampler_forget_site(struct sampler *sampler, uint64_t key);
