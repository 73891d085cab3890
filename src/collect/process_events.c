#include "collect/process_events.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "unwind/cursor.h"

#define RING_BYTES (128u << 10)
#define RECORD_MAX_BYTES (EVENT_PATH_MAX_BYTES + 256)

static int open_event(int64_t period_ns, int cgroup_fd, int cpu, bool with_reports)
{
	/* A clock on the CPU, not on the task: a task's own starts afresh at each fork, and so misses short lives. */
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = period_ns,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.disabled = true,
		.exclude_idle = true,
		.mmap = with_reports,
		.mmap2 = with_reports,
		.comm = with_reports,
		.comm_exec = with_reports,
		.task = with_reports,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		.watermark = true,
		.wakeup_watermark = RING_BYTES / 4,
	};
	return syscall(SYS_perf_event_open, &attributes, cgroup_fd, cpu, -1,
		       PERF_FLAG_FD_CLOEXEC | (cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0));
}

struct error *process_events_open_cpu(struct process_events *events, int cgroup_fd, int cpu)
{
	CLEANUP(closep) int fd = open_event(events->period_ns, cgroup_fd, cpu, true);
	if (fd < 0 && errno == ENODEV) /* offline */
		return NULL;
	if (fd < 0 && cgroup_fd >= 0 && (errno == EBADF || errno == ENOENT))
		return error_new(ERROR_SYSTEM, "the kernel does not take that folder as a cgroup; give one in the "
					       "cgroup2 hierarchy, or in perf_event's if that is mounted");
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, events->program_fd) ||
	    (events->is_enabled && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0)))
		return error_errno(errno, "cannot start the sampling clock on CPU %d", cpu);
	return perf_rings_add(&events->rings, &fd, cpu, RING_BYTES);
}

struct error *process_events_open(struct process_events *events, int64_t period_ns, int cgroup_fd, int program_fd)
{
	events->period_ns = period_ns;
	events->program_fd = program_fd;
	for (int cpu = 0, cpus = sysconf(_SC_NPROCESSORS_CONF); cpu < cpus; cpu++)
		TRY(process_events_open_cpu(events, cgroup_fd, cpu));
	return NULL;
}

void process_events_release(struct process_events *events)
{
	perf_rings_release(&events->rings);
}

void process_events_enable(struct process_events *events, bool is_enabled)
{
	events->is_enabled = is_enabled;
	vec_each(ring, &events->rings)
		ioctl(ring->fd, is_enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

struct error *sampling_clock_open_cpu(sampling_clock *clock, int cgroup_fd, int cpu)
{
	if ((size_t)cpu >= clock->count)
		return NULL;
	closep(&clock->fds[cpu]);
	int fd = clock->fds[cpu] = open_event(clock->period_ns, cgroup_fd, cpu, false);
	if (fd < 0 && errno == ENODEV)
		return NULL;
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, clock->program_fd) || ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
		return error_errno(errno, "cannot start a second sampling clock on CPU %d", cpu);
	return NULL;
}

struct error *sampling_clock_open(sampling_clock *clock, int64_t period_ns, int cgroup_fd, int program_fd)
{
	size_t cpus = sysconf(_SC_NPROCESSORS_CONF);
	*clock = (sampling_clock){ memory_new(cpus, sizeof(int)), 0, period_ns, program_fd };
	while (clock->count < cpus) {
		clock->fds[clock->count++] = -1;
		TRY(sampling_clock_open_cpu(clock, cgroup_fd, (int)clock->count - 1));
	}
	return NULL;
}

void sampling_clock_release(sampling_clock *clock)
{
	while (clock->count)
		closep(&clock->fds[--clock->count]);
	free(TAKE(clock->fds));
}

static void read_mapping(struct cursor *in, struct process_event *event)
{
	event->kind = PROCESS_MAPPED;
	event->tid = cursor_u32(in);
	event->start = cursor_u64(in);
	event->end = event->start + cursor_u64(in);
	event->offset = cursor_u64(in);
	cursor_take(in, 8); /* the device */
	event->inode = cursor_u64(in);
	cursor_take(in, 16); /* the inode's generation, protection and flags */
	const char *path = cursor_string(in);
	*(char *)mempcpy(event->path, path, strnlen(path, EVENT_PATH_MAX_BYTES - 1)) = 0;
}

/* False for what is of no interest: threads that come and go, and changes of name. */
static bool read_event(const struct perf_event_header *header, struct cursor *in, struct process_event *event)
{
	event->pid = cursor_u32(in);
	switch (header->type) {
	case PERF_RECORD_MMAP2:
		read_mapping(in, event);
		return true;
	case PERF_RECORD_COMM:
		event->kind = PROCESS_EXECUTED;
		return header->misc & PERF_RECORD_MISC_COMM_EXEC;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		event->kind = header->type == PERF_RECORD_FORK ? PROCESS_FORKED : PROCESS_LEADER_EXITED;
		event->parent = cursor_u32(in);
		event->tid = cursor_u32(in);
		return event->tid == event->pid;
	default:
		return false;
	}
}

struct reading {
	struct process_events *events;
	process_event_visitor *visit;
	void *context;
};

static void read_record(void *context, void *record, size_t size)
{
	const struct reading *reading = context;
	struct process_events *events = reading->events;
	struct cursor in = cursor_over(record, size);
	union {
		struct process_event event;
		char room[sizeof(struct process_event) + EVENT_PATH_MAX_BYTES];
	} out;
	memset(&out, 0, sizeof(out.event) + 1);
	struct perf_event_header header;
	cursor_copy(&in, &header, sizeof(header));
	struct cursor body = cursor_slice(&in, cursor_left(&in) - sizeof(uint64_t));
	out.event.time_ns = cursor_u64(&in);
	if (header.type == PERF_RECORD_LOST) {
		cursor_u64(&body);
		events->lost_events += cursor_u64(&body);
	} else if (header.type == PERF_RECORD_THROTTLE) {
		events->throttles++;
	} else if (read_event(&header, &body, &out.event) && !body.failed && out.event.pid > 0) {
		/* A process outside our PID namespace is reported as pid 0. */
		reading->visit(reading->context, &out.event, sizeof(out.event) + strlen(out.event.path) + 1);
	}
}

void process_events_drain(struct process_events *events, process_event_visitor *visit, void *context)
{
	uint8_t room[RECORD_MAX_BYTES];
	perf_rings_drain(&events->rings, room, sizeof(room), read_record, &(struct reading){ events, visit, context });
}
