#include "cli/agent_flags.h"

#include <string.h>

#include "base/text.h"
#include "inject/ring.h"

#define MIN_INTERVAL_NS (100 * MILLISECOND_NS)
#define MAX_INTERVAL_NS (60 * SECOND_NS)
#define MAX_RECORDER_NS (3600 * SECOND_NS)
#define MIN_RECORDER_BYTES (64 << 10)

#define AT(field) offsetof(struct agent_values, field)

const struct flag agent_flags[] = {
	{ "node", FLAG_TEXT, AT(node), "NAME", "the label `node` (the host's name)" },
	LABEL_FLAG(AT(label_words)),
	{ "pod-label", FLAG_LIST, AT(pod_label_words), "KEY[=NAME],...", "copy these labels of pods; may be repeated" },
	{ "batch-interval", FLAG_DURATION, AT(interval_ns), "DURATION", "how often to send a batch (10s)" },
	{ "http-address", FLAG_TEXT, AT(http_address), "HOST:PORT",
	  "serve /ready, /healthy and /metrics here, or off (agent: " AGENT_DEFAULT_HTTP_ADDRESS ")" },
	{ "metrics-only", FLAG_SWITCH, AT(is_metrics_only), NULL,
	  "read metrics and take no profiles, which needs no BPF" },
	{ "metrics-producer-nvidia-gpu", FLAG_SWITCH, AT(is_metrics_only) },
	{ "gpu-stack-budget", FLAG_TEXT, AT(stack_budget), "PERCENT",
	  "of a thread's time, for the stacks of GPU calls (1)" },
	{ "gpu-duty-cycle", FLAG_TEXT, AT(duty_cycle), "ON/EVERY",
	  "trace GPUs only this much of the time, as in 10s/1m" },
	{ "captures", FLAG_INVERTED_SWITCH, AT(shuns_captures), NULL,
	  "take part in the server's captures and pauses (on; =false turns it and the flight recorder off)" },
	{ "flight-recorder", FLAG_INVERTED_SWITCH, AT(lacks_recorder), NULL,
	  "keep each process's latest timeline, for 'capture --last' and its death (on; =false turns it off)" },
	{ "flight-recorder-duration", FLAG_DURATION, AT(recorder.duration_ns), "DURATION",
	  "how far back it reaches (30s)" },
	{ "flight-recorder-size", FLAG_SIZE, AT(recorder.process_bytes), "SIZE",
	  "the most memory for one process (32MB)", .min = MIN_RECORDER_BYTES },
	{ "flight-recorder-node-size", FLAG_SIZE, AT(recorder.node_bytes), "SIZE", "the most for all together (256MB)",
	  .min = MIN_RECORDER_BYTES },
	{ 0 },
};

void agent_values_release(struct agent_values *values)
{
	label_list_release(&values->labels);
	vec_release(&values->label_words);
	vec_release(&values->inference.targets);
	chosen_labels_release(&values->pod_labels);
	vec_release(&values->pod_label_words);
}

static struct error *refuse_reserved(const char *key)
{
	static const char *const reserved[] = { "process", "thread", "pid", "container_id" };
	for (size_t i = 0; i < COUNT_OF(reserved); i++)
		if (!strcmp(key, reserved[i]))
			return error_new(ERROR_USAGE, "the agent sets the label '%s' itself: choose another key", key);
	return NULL;
}

static struct error *read_budget(const char *text, struct gpu_options *options)
{
	char *end;
	double millionths = strtod(text, &end) * (RING_WHOLE_BUDGET / 100.0);
	if ((*end && strcmp(end, "%")) || !(millionths >= 1 && millionths <= RING_WHOLE_BUDGET))
		return error_new(ERROR_USAGE, "--gpu-stack-budget cannot be '%s': give a percentage from 0.0001 to 100",
				 text);
	options->stack_budget = millionths;
	return NULL;
}

static struct error *read_duty_cycle(const char *text, struct gpu_options *options)
{
	const char *slash = strchrnul(text, '/');
	CLEANUP(freep) char *on = text_format("%.*s", (int)(slash - text), text);
	if (!*slash || !duration_parse(on, &options->trace_ns) || !duration_parse(slash + 1, &options->period_ns) ||
	    options->trace_ns < SECOND_NS || options->period_ns < options->trace_ns)
		return error_new(ERROR_USAGE,
				 "--gpu-duty-cycle cannot be '%s': give how long to trace, 1s or more, and how often, "
				 "as in 10s/1m",
				 text);
	return NULL;
}

static bool is_address(const char *text)
{
	return text && *text && strcmp(text, "off");
}

struct error *agent_options_from(struct agent_values *values, struct agent_options *options)
{
	if (values->interval_ns < MIN_INTERVAL_NS || values->interval_ns > MAX_INTERVAL_NS)
		return error_new(ERROR_USAGE, "--batch-interval is out of range: give one from 100ms to 60s");
	if (values->recorder.duration_ns < SECOND_NS || values->recorder.duration_ns > MAX_RECORDER_NS)
		return error_new(ERROR_USAGE, "--flight-recorder-duration is out of range: give one from 1s to 1h");
	TRY(nvml_options_check(&values->nvml));
	uname(&values->names);
	vec_push(&values->labels,
		 (struct fixed_label){ text_copy("node"),
				       values->node && *values->node ? values->node : values->names.nodename });
	TRY(label_list_add(&values->labels, &values->label_words, EMPTY_LABELS_REFUSED));
	vec_each(label, &values->labels)
		TRY(refuse_reserved(label->key));
	TRY(chosen_labels_read(&values->pod_labels, &values->pod_label_words));
	*options = (struct agent_options){
		.labels = values->labels.items,
		.label_count = values->labels.count,
		.interval_ns = values->interval_ns,
		.http_address = is_address(values->http_address) ? values->http_address : NULL,
		.node = values->labels.items[0].value,
		.shuns_captures = values->shuns_captures,
		.recorder = values->lacks_recorder ? (struct recorder_options){ 0 } : values->recorder,
		.symbols = values->symbols,
		.otlp = values->otlp,
		.nvml = values->nvml,
		.is_metrics_only = values->is_metrics_only,
		.pods = { values->kube, values->labels.items[0].value, values->pod_labels.items,
			  values->pod_labels.count },
		.gpu.stack_budget = RING_DEFAULT_BUDGET,
	};
	TRY(inference_options_from(&values->inference, &options->inference));
	if (values->stack_budget)
		TRY(read_budget(values->stack_budget, &options->gpu));
	if (values->duty_cycle)
		TRY(read_duty_cycle(values->duty_cycle, &options->gpu));
	return sampling_options(&values->sampling, &options->cpu);
}
