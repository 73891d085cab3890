#include "kube/pod_watch.h"

#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "formats/prometheus.h"
#include "kube/fields.h"
#include "net/backoff.h"
#include "net/http_client.h"

#define WATCH_SECONDS 600
#define WATCH_TIMEOUT_NS ((WATCH_SECONDS + 30) * SECOND_NS)
#define NODE_TIMEOUT_NS (10 * SECOND_NS)
#define FIRST_PAUSE_NS (250 * MILLISECOND_NS)
#define LONGEST_PAUSE_NS (15 * SECOND_NS)
/* A watch that has lasted this long was no failure, however it ended. */
#define STEADY_NS (30 * SECOND_NS)
#define START_WAIT_NS (2 * SECOND_NS)
#define START_QUIET_NS (50 * MILLISECOND_NS)
/* A node can have thousands of finished pods. One that finishes leaves the selection, as if deleted. */
#define UNFINISHED "status.phase%21%3DSucceeded,status.phase%21%3DFailed"
/* From this one, a watch first tells of every pod, one at a time and from the API server's cache, so no list is held.
 */
#define ANY_VERSION "0"

struct pod_watch {
	struct pod_watch_options options;
	pod_watch_reporter *report;
	void *context;
	struct kube_api *api;
	pthread_t thread;
	bool has_thread;
	atomic_bool is_connected;
	atomic_int_least64_t heard_ns; /* or failed; 0 at first */
	atomic_uint_least64_t failures, censuses;

	/* The thread's own. */
	char version[64]; /* "" until there is one to resume from */
	bool has_seen_node;

	pthread_mutex_t lock;
	struct pod_table table;
	uint64_t unnamed;
};

static void on_start(void *context)
{
	struct pod_watch *watch = context;
	watch->is_connected = true;
	watch->report(watch->context, NULL);
}

/* The first events are all ADDED, and in no order, so there is no resuming before one of another type. */
static struct error *on_event(void *context, const char *type, const json_t *object)
{
	struct pod_watch *watch = context;
	int64_t now_ns = clock_monotonic_ns();
	watch->heard_ns = now_ns;
	bool ends_census = !*watch->version && strcmp(type, "ADDED");
	if (*watch->version || ends_census)
		snprintf(watch->version, sizeof(watch->version), "%s", kube_text(object, "metadata.resourceVersion"));
	pthread_mutex_lock(&watch->lock);
	if (strcmp(type, "BOOKMARK"))
		pod_table_put(&watch->table, object, !strcmp(type, "DELETED"), now_ns);
	if (*watch->version)
		pod_table_sweep(&watch->table, now_ns);
	if (ends_census)
		pod_table_end_census(&watch->table, now_ns);
	pthread_mutex_unlock(&watch->lock);
	return NULL;
}

/* The watch on a node that does not exist would work, and be empty. */
static struct error *check_node(struct pod_watch *watch)
{
	json_auto_t *node = NULL;
	CLEANUP(freep) char *path = text_format("/api/v1/nodes/%s", watch->options.node);
	CLEANUP(error_freep) struct error *error = NULL;
	if (kube_is_name(watch->options.node))
		error = kube_api_get(watch->api, path, NODE_TIMEOUT_NS, &node);
	if (!error && !node)
		return error_new(ERROR_USAGE,
				 "the cluster has no node '%s'; set KERNLIGHT_NODE from spec.nodeName, or give --node",
				 watch->options.node);
	/* Labels need no right to read nodes. */
	watch->has_seen_node = !error || error->kind == ERROR_PERMISSION;
	return watch->has_seen_node ? NULL : TAKE(error);
}

static struct error *watch_once(struct pod_watch *watch)
{
	if (!watch->has_seen_node)
		TRY(check_node(watch));
	if (!*watch->version) {
		watch->censuses++;
		pthread_mutex_lock(&watch->lock);
		pod_table_begin_census(&watch->table);
		pthread_mutex_unlock(&watch->lock);
	}
	CLEANUP(buffer_release) struct buffer path = { 0 };
	buffer_printf(&path, "/api/v1/pods?watch=true&timeoutSeconds=%d", WATCH_SECONDS);
	buffer_printf(&path, "&fieldSelector=spec.nodeName%%3D%s,%s", watch->options.node, UNFINISHED);
	/* With ANY_VERSION, bookmarks ask for a feature that Kubernetes 1.34 refuses over an older etcd. */
	http_path_add(&path, "allowWatchBookmarks", *watch->version ? "true" : NULL);
	http_path_add(&path, "resourceVersion", *watch->version ? watch->version : ANY_VERSION);
	return kube_api_watch(watch->api, buffer_text(&path), WATCH_TIMEOUT_NS,
			      &(struct kube_watcher){ on_start, on_event, watch });
}

static void take_failure(struct pod_watch *watch, const struct error *error)
{
	/* After any failure, since etcd may have been restored, and a watch from a version to come is just silent. */
	*watch->version = 0;
	if (error->kind == ERROR_NOT_FOUND)
		return log_debug("watching pods afresh: %s", error->message);
	watch->failures++;
	CLEANUP(freep) char *trouble = text_format("new pods get no labels: %s", error->message);
	watch->report(watch->context, trouble);
}

static void *follow(void *context)
{
	struct pod_watch *watch = context;
	struct transfer *transfer = kube_api_transfer(watch->api);
	struct backoff backoff = { FIRST_PAUSE_NS, LONGEST_PAUSE_NS };
	do {
		int64_t start_ns = clock_monotonic_ns();
		CLEANUP(error_freep) struct error *error = watch_once(watch);
		bool was_connected = atomic_exchange(&watch->is_connected, false);
		if (!transfer_pause(transfer, 0))
			break;
		if (error)
			take_failure(watch, error);
		watch->heard_ns = clock_monotonic_ns();
		bool has_lasted = was_connected && watch->heard_ns - start_ns > STEADY_NS;
		if (has_lasted)
			backoff.delay_ns = 0;
		pthread_mutex_lock(&watch->lock);
		if (!error && has_lasted)
			pod_table_end_census(&watch->table, watch->heard_ns);
		pod_table_sweep(&watch->table, watch->heard_ns);
		pthread_mutex_unlock(&watch->lock);
	} while (transfer_pause(transfer, backoff_next_ns(&backoff, transfer_retry_after_ns(transfer))));
	return NULL;
}

/* Nothing marks the end of the first events, so a lull stands for it. */
static void await_present_pods(const struct pod_watch *watch)
{
	int64_t deadline_ns = clock_monotonic_ns() + START_WAIT_NS;
	for (int64_t now_ns; (now_ns = clock_monotonic_ns()) < deadline_ns;) {
		if (watch->heard_ns && now_ns - watch->heard_ns > START_QUIET_NS)
			return;
		nanosleep(&(struct timespec){ .tv_nsec = START_QUIET_NS / 2 }, NULL);
	}
}

struct error *pod_watch_new(const struct pod_watch_options *options, pod_watch_reporter *report, void *context,
			    struct pod_watch **result)
{
	CLEANUP(pod_watch_freep) struct pod_watch *watch = NEW(struct pod_watch);
	*watch = (struct pod_watch){ *options, report, context, .lock = PTHREAD_MUTEX_INITIALIZER,
				     .table = { options->chosen, options->chosen_count } };
	*result = NULL;
	TRY(kube_api_new(&options->kube, &watch->api));
	if (!watch->api && options->chosen_count)
		log_warning("--pod-label does nothing without Kubernetes' API: run in a pod, or give --kube-api");
	else if (!watch->api && !options->kube.api && getenv("KUBERNETES_SERVICE_HOST"))
		log_warning("pods get no labels, since this one has no service account token: mount one, or give "
			    "--kube-api off");
	if (!watch->api)
		return NULL;
	TRY(thread_start("kernlight-pods", follow, watch, &watch->thread));
	watch->has_thread = true;
	await_present_pods(watch);
	*result = TAKE(watch);
	return NULL;
}

void pod_watch_free(struct pod_watch *watch)
{
	if (!watch)
		return;
	if (watch->has_thread) {
		transfer_cancel(kube_api_transfer(watch->api));
		pthread_join(watch->thread, NULL);
	}
	kube_api_free(watch->api);
	pod_table_release(&watch->table);
	free(watch);
}

static size_t name_pod(void *context, const struct placement *placement, struct dictionary *dictionary,
		       struct label labels[POD_MAX_LABELS])
{
	struct pod_watch *watch = context;
	pthread_mutex_lock(&watch->lock);
	size_t count = pod_table_label(&watch->table, placement, clock_monotonic_ns(), dictionary, labels);
	watch->unnamed += !count;
	pthread_mutex_unlock(&watch->lock);
	return count;
}

struct pod_namer pod_watch_namer(struct pod_watch *watch)
{
	return (struct pod_namer){ watch ? name_pod : NULL, watch };
}

void pod_watch_write_metrics(struct pod_watch *watch, struct buffer *out)
{
	if (!watch)
		return;
	pthread_mutex_lock(&watch->lock);
	double pods = watch->table.pods.count, refused = watch->table.refused, unnamed = watch->unnamed;
	double refused_containers = watch->table.refused_containers;
	pthread_mutex_unlock(&watch->lock);
	prometheus_plain(out, "kernlight_agent_pod_watch_up", "1 while the node's pods are being watched.",
			 watch->is_connected);
	prometheus_plain(out, "kernlight_agent_pod_watch_failures_total", "Watches that failed.", watch->failures);
	prometheus_plain(out, "kernlight_agent_pod_watch_resyncs_total",
			 "Watches that began afresh, as after 410 Gone, and did not resume.", watch->censuses);
	prometheus_plain(out, "kernlight_agent_pods", "Pods that are known, with those that have just gone.", pods);
	prometheus_plain(out, "kernlight_agent_pods_refused_total", "Pods left out at the limit on their number.",
			 refused);
	prometheus_plain(out, "kernlight_agent_pod_containers_refused_total",
			 "Containers left out at the limit for a pod, each time that it was read.", refused_containers);
	prometheus_plain(out, "kernlight_agent_pod_misses_total",
			 "Times that a process was in a pod that is not known, and got no labels of it.", unnamed);
}
