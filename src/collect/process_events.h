/* One perf event on each CPU: the clock that runs the BPF sampler, and the kernel's reports of what processes do. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "collect/perf_ring.h"

enum process_event_kind {
	PROCESS_FORKED,
	PROCESS_EXECUTED,
	PROCESS_MAPPED, /* something executable */
	PROCESS_LEADER_EXITED,
};

#define EVENT_PATH_MAX_BYTES 4096

struct process_event {
	int64_t time_ns;
	enum process_event_kind kind;
	pid_t pid, tid, parent;
	uint64_t start, end, offset, inode;
	char path[]; /* "" unless mapped */
};

/* A zeroed one is closed. The counters are the caller's to reset. */
struct process_events {
	perf_rings rings;
	uint64_t lost_events, throttles;
	int64_t period_ns;
	int program_fd;
	bool is_enabled;
};

/* `cgroup_fd` is -1 for no cgroup. The events start disabled. Release even after an error. */
struct error *process_events_open(struct process_events *events, int64_t period_ns, int cgroup_fd, int program_fd);
/* For one that has come online. */
struct error *process_events_open_cpu(struct process_events *events, int cgroup_fd, int cpu);
void process_events_release(struct process_events *events);
void process_events_enable(struct process_events *events, bool is_enabled);

/* One more clock on each CPU, which only runs a BPF program. A zeroed one is closed. */
typedef struct {
	int *fds; /* by CPU; -1 for one that is offline */
	size_t count;
	int64_t period_ns;
	int program_fd;
} sampling_clock;

/* It starts at once. Release even after an error. */
struct error *sampling_clock_open(sampling_clock *clock, int64_t period_ns, int cgroup_fd, int program_fd);
/* For one that has come online. A clock that is closed stays so. */
struct error *sampling_clock_open_cpu(sampling_clock *clock, int cgroup_fd, int cpu);
void sampling_clock_release(sampling_clock *clock);

typedef void process_event_visitor(void *context, const struct process_event *event, size_t size);
/* In time order within each CPU only. */
void process_events_drain(struct process_events *events, process_event_visitor *visit, void *context);
