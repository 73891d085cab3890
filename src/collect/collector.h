/* Gathers CPU and GPU samples into batches, and hands each to a sink: a file for `record`, a server for the agent. */
#pragma once

#include <jansson.h>
#include <poll.h>

#include "collect/cpu_source.h"
#include "collect/gpu_source.h"
#include "collect/point_source.h"

#define COLLECTOR_MAX_WATCHED 2

/* The batch stays the collector's. An error ends the collection. */
typedef struct error *batch_sink(void *context, struct batch *batch);

struct collector_options {
	/* Borrowed for the collector's life. */
	const struct fixed_label *labels;
	size_t label_count;
	bool labels_pids;
	bool takes_no_samples; /* so that batches claim no type */
	bool leaves_gpus;      /* takes no process's ring, which an agent or a recording may want */
	struct pod_namer pods;
	struct gpu_options gpu;
	int64_t first_interval_ns, interval_ns;
	batch_sink *sink;
	void *sink_context;
};

/* Both are called on the collector's thread, and must not block. */
struct slice_watcher {
	/* Each round: twice a second or more. It may change the steering. */
	void (*tick)(void *context);
	void (*see)(void *context, const struct slice *slice);
	void *context;
	const struct steering *steering; /* borrowed */
};

struct collector;

struct collector *collector_new(const struct collector_options *options);
void collector_free(struct collector *collector);
DEFINE_FREEP(collector)
/* Has the next round begin at once. Unlike the rest, it may be called from any thread. */
void collector_wake(struct collector *collector);

/* Takes a source of metrics, and frees it with the collector. NULL adds nothing. */
void collector_add_points(struct collector *collector, struct point_source *source);
/* Takes GPU rings from a command that is given `address` (see gpu_source_listen). Needs no privilege. */
struct error *collector_listen_for_gpu(struct collector *collector, const char **address);
/* Starts CPU sampling, and takes the GPU rings of processes in that scope. After an error the collector still works. */
struct error *collector_sample_cpu(struct collector *collector, const struct cpu_options *options);
/*
 * Says what processes that sample themselves are to do, before they start or while they run. Such a process has the
 * shim preloaded, the address of collector_listen_for_gpu(), and host_options_text() as INJECT_HOST_VARIABLE.
 */
void collector_steer_hosts(struct collector *collector, struct host_options options);
/*
 * Stops, or starts again, all collection: BPF's samples, the processes' own, their libc calls and GPU tracing. It is on
 * at first. Batches go on. The GPU side follows within about a second, also in a process that starts meanwhile.
 */
void collector_set_collecting(struct collector *collector, bool is_collecting);
/* The kernel's count for a command that has ended. What its own samples lack of that becomes a loss at the finish. */
void collector_expect_cpu(struct collector *collector, int64_t used_cpu_ns);
/* Has traced processes let go of CUPTI, or take it again. CPU sampling goes on. */
void collector_pause_gpu(struct collector *collector, bool is_paused);
/* Starts or stops PC sampling in all traced processes. */
void collector_sample_pcs(struct collector *collector, bool samples_pcs);
/* At least once a second, on the collector's thread, the watcher sees the files that stacks have gone through. */
void collector_watch_modules(struct collector *collector, struct module_watcher watcher);
/*
 * Before the first collector_run(); a zeroed watcher, after collector_finish(), ends it. Unless `labels_pids` is set,
 * the sink then gets digests of the slices.
 */
void collector_watch_slices(struct collector *collector, struct slice_watcher watcher);
/* Those whose rings we hold, or `with_all` every process in the scope; each once. */
void collector_list_processes(const struct collector *collector, bool with_all, known_process_list *processes);
/* The labels that all of a process's samples in a slice have, as a set in `batch`, whose origin is set. */
uint32_t collector_label_process(struct collector *collector, struct batch *batch, pid_t pid, const char *name);
/* As process_health_json(). */
json_t *collector_process_health(const struct collector *collector, size_t limit, size_t *omitted);
struct process_end collector_process_end(const struct collector *collector, pid_t pid);
/* For the sink: the Unix time up to which batches have had all GPU work. It lags by 30 s at most. */
int64_t collector_settled_ns(const struct collector *collector);
/* For the sink: what was added to monotonic times to make those of its batch. */
int64_t collector_wall_offset_ns(const struct collector *collector);
/* Records something that will be missing, in the present batch. */
void collector_add_loss(struct collector *collector, const char *what, const char *why, uint64_t count);

/* Collects until one of the descriptors is ready, as `revents` then shows, or the monotonic clock reaches `until_ns`.
 */
struct error *collector_run(struct collector *collector, struct pollfd *watched, size_t count, int64_t until_ns);
/* Stops, and sends the last batch. */
struct error *collector_finish(struct collector *collector);
