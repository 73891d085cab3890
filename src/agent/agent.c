#include "agent/agent.h"

#include <inttypes.h>

#include "agent/exposition.h"
#include "agent/health.h"
#include "base/clock.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "collect/nvml_source.h"
#include "formats/prometheus.h"
#include "net/agent_report.h"

/* Someone who has just started an agent is watching to see whether it works. */
#define FIRST_INTERVAL_NS (2 * SECOND_NS)
/* A collector that has made no batch for this long is stuck, whatever its interval. */
#define LONGEST_GAP_NS (300 * SECOND_NS)
#define GIVE_BACK_NS (30 * SECOND_NS)

struct agent {
	struct agent_options options;
	struct collector *collector;
	struct status *status;
	struct health *health;		 /* may be NULL */
	struct uploader *uploader;	 /* NULL with no server */
	struct participant *participant; /* may be NULL */
	struct pod_watch *pods;		 /* may be NULL */
	char *scope;
	struct outlet *outlets[3]; /* any may be NULL */
	int signal_fd;
};

static struct error *send_batch(void *context, struct batch *batch)
{
	struct agent *agent = context;
	for (size_t i = 0; i < COUNT_OF(agent->outlets); i++)
		if (agent->outlets[i])
			agent->outlets[i]->see_batch(agent->outlets[i], batch);
	size_t omitted;
	json_t *processes = collector_process_health(agent->collector, AGENT_REPORT_MAX_PROCESSES, &omitted);
	status_set_processes(agent->status, processes, omitted);
	status_count_collected(agent->status, batch);
	if (agent->uploader)
		uploader_send(agent->uploader, batch);
	else
		status_count_accepted(agent->status);
	return NULL;
}

static struct error *write_ready(void *context, struct buffer *out)
{
	TRY(status_check_ready(((struct agent *)context)->status));
	buffer_string(out, "ready\n");
	return NULL;
}

static struct error *write_healthy(void *context, struct buffer *out)
{
	TRY(status_check_alive(((struct agent *)context)->status, LONGEST_GAP_NS));
	buffer_string(out, "healthy\n");
	return NULL;
}

static struct error *write_metrics(void *context, struct buffer *out)
{
	struct agent *agent = context;
	status_write_metrics(agent->status, out);
	if (agent->uploader)
		uploader_write_metrics(agent->uploader, out);
	pod_watch_write_metrics(agent->pods, out);
	if (agent->participant)
		participant_write_metrics(agent->participant, out);
	for (size_t i = 0; i < COUNT_OF(agent->outlets); i++)
		if (agent->outlets[i] && agent->outlets[i]->write_metrics)
			agent->outlets[i]->write_metrics(agent->outlets[i], out);
	return NULL;
}

static const struct health_page pages[] = {
	{ "/ready", NULL, write_ready },
	{ "/healthy", NULL, write_healthy },
	{ "/metrics", PROMETHEUS_CONTENT_TYPE, write_metrics },
	{ 0 },
};

static struct error *open_health(struct agent *agent)
{
	const char *address = agent->options.http_address;
	CLEANUP(error_freep) struct error *error = address ? health_new(address, &agent->health) : NULL;
	if (!error || !agent->options.does_without_http)
		return TAKE(error);
	log_warning("%s (going on without them)", error->message);
	return NULL;
}

static char *scope_of(const struct agent_options *options)
{
	const struct cpu_options *cpu = &options->cpu;
	if (options->is_metrics_only)
		return text_copy("metrics only");
	return cpu->pid	     ? text_format("process %d", cpu->pid)
	       : cpu->cgroup ? text_format("cgroup %s", cpu->cgroup)
			     : text_copy("all processes");
}

static void report_pod_trouble(void *status, const char *trouble)
{
	if (trouble)
		status_raise(status, PROBLEM_KUBERNETES, "%s", trouble);
	else if (status_clear(status, PROBLEM_KUBERNETES))
		log_info("pods are being watched again");
}

struct error *agent_new(const struct agent_options *options, struct agent **result)
{
	CLEANUP(agent_freep) struct agent *agent = NEW(struct agent);
	*agent = (struct agent){
		.options = *options, .status = status_new(), .scope = scope_of(options), .signal_fd = -1
	};
	agent->options.cpu.is_continuous = agent->options.gpu.is_continuous = true;
	TRY(signals_open(&agent->signal_fd, NULL));
	TRY(pod_watch_new(&options->pods, report_pod_trouble, agent->status, &agent->pods));
	agent->collector = collector_new(&(struct collector_options){
		.labels = options->labels,
		.label_count = options->label_count,
		.takes_no_samples = options->is_metrics_only,
		.pods = pod_watch_namer(agent->pods),
		.gpu = agent->options.gpu,
		.first_interval_ns = MIN(FIRST_INTERVAL_NS, options->interval_ns),
		.interval_ns = options->interval_ns,
		.sink = send_batch,
		.sink_context = agent,
	});
	collector_add_points(agent->collector, nvml_source_new(&options->nvml));
	struct point_source *inference;
	TRY(inference_source_new(&options->inference, &inference));
	collector_add_points(agent->collector, inference);
	if (!options->is_metrics_only)
		TRY(collector_sample_cpu(agent->collector, &agent->options.cpu));
	*result = TAKE(agent);
	return NULL;
}

void agent_free(struct agent *agent)
{
	if (!agent)
		return;
	health_free(agent->health);
	participant_free(agent->participant);
	collector_free(agent->collector);
	pod_watch_free(agent->pods);
	for (size_t i = 0; i < COUNT_OF(agent->outlets); i++)
		outlet_free(agent->outlets[i]);
	uploader_free(agent->uploader);
	status_free(agent->status);
	free(agent->scope);
	closep(&agent->signal_fd);
	free(agent);
}

static struct error *join_captures(struct agent *agent, const struct client_options *client)
{
	if (agent->options.shuns_captures)
		return NULL;
	struct participant_options options = { *client, agent->options.node, "agent", uploader_folder(agent->uploader),
					       agent->options.recorder };
	return participant_new(&options, agent->collector, &agent->participant);
}

static struct error *open_outlets(struct agent *agent, const struct uploader_options *destination)
{
	TRY(symbol_uploader_new(&agent->options.symbols, &destination->client, agent->collector, &agent->outlets[0]));
	TRY(otlp_exporter_new(&agent->options.otlp, &agent->outlets[1]));
	return join_captures(agent, &destination->client);
}

struct error *agent_run(struct agent *agent, const struct uploader_options *destination)
{
	struct agent_identity identity = { agent->options.labels, agent->options.label_count, agent->scope };
	TRY(open_health(agent));
	if (destination->client.server)
		TRY(uploader_new(destination, &identity, agent->status, &agent->uploader));
	if (!agent->options.is_metrics_only)
		TRY(open_outlets(agent, destination));
	agent->outlets[2] = agent->health ? exposition_new() : NULL;
	if (agent->health)
		TRY(health_start(agent->health, pages, agent));
	if (agent->options.is_metrics_only)
		log_info("reading metrics every %g s, and taking no profiles",
			 (double)agent->options.nvml.interval_ns / SECOND_NS);
	else
		log_info("sampling at %" PRId64 " Hz, and sending a batch every %g s", agent->options.cpu.frequency_hz,
			 (double)agent->options.interval_ns / SECOND_NS);
	for (struct stop_request request; !(request = signals_read(agent->signal_fd)).signal;) {
		if (request.asks_pause || request.asks_resume)
			collector_pause_gpu(agent->collector, request.asks_pause);
		TRY(collector_run(agent->collector, &(struct pollfd){ agent->signal_fd, POLLIN }, 1,
				  clock_monotonic_ns() + GIVE_BACK_NS));
		heap_give_back();
	}
	struct error *error = collector_finish(agent->collector);
	health_free(TAKE(agent->health));
	participant_free(TAKE(agent->participant));
	uploader_free(TAKE(agent->uploader));
	return error;
}
