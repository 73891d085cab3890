#include "cli/profile_flags.h"

#include <string.h>

#include "base/log.h"
#include "cli/client_flags.h"
#include "cli/commands.h"
#include "inject/ring.h"

struct values {
	const char *trace, *delay, *duration, *output, *overwrite, *sample, *graphs, *range, *range_end, *variables;
	const char *node;
	word_list label_words;
	int64_t frequency_hz;
	bool without_bpf, samples_pcs, shows_injections;
};

static void values_release(struct values *values)
{
	vec_release(&values->label_words);
}

#define AT(field) offsetof(struct values, field)

static const struct flag flags[] = {
	{ "trace", FLAG_TEXT, AT(trace), "LIST", "of cuda, nvtx and osrt (all three), or none", 't' },
	{ "delay", FLAG_TEXT, AT(delay), "SECONDS", "start this long after the process does", 'y' },
	{ "duration", FLAG_TEXT, AT(duration), "SECONDS", "stop after this long; the workload goes on", 'd' },
	{ "output", FLAG_TEXT, AT(output), "NAME",
	  "with {PROCESS_NAME}, {TIMESTAMP}, {UID}, %q{ENV}, %h, %p, %n (report%n)", 'o' },
	{ "force-overwrite", FLAG_TEXT, AT(overwrite), "BOOLEAN", "true to replace an existing file (false)", 'f' },
	{ "capture-range", FLAG_TEXT, AT(range), "TRIGGER", "cudaProfilerApi to wait for cudaProfilerStart(), or none",
	  'c' },
	{ "capture-range-end", FLAG_TEXT, AT(range_end), "WHAT", "stop at cudaProfilerStop() (the default), or none" },
	{ "cuda-graph-trace", FLAG_TEXT, AT(graphs), "GRAIN",
	  "node for each kernel of a graph (the default), or graph" },
	{ "sample", FLAG_TEXT, AT(sample), "SCOPE", "sample the CPU in the process-tree (the default), or none", 's' },
	{ "sampling-frequency", FLAG_INTEGER, AT(frequency_hz), "HZ", "CPU samples a second (99)", 0, 1,
	  RING_MAX_SAMPLE_HZ },
	{ "env-var", FLAG_TEXT, AT(variables), "A=B,C=D", "variables for the workload", 'e' },
	{ "node", FLAG_TEXT, AT(node), "NAME", "the label `node` (the host's name)" },
	LABEL_FLAG(AT(label_words)),
	{ "no-bpf", FLAG_SWITCH, AT(without_bpf), NULL, "have the command sample itself, even with privilege" },
	{ "pc-sampling", FLAG_SWITCH, AT(samples_pcs), NULL,
	  "also sample the instructions inside GPU kernels, which slows them (gpu-stall)" },
	{ "injections", FLAG_SWITCH, AT(shows_injections), NULL,
	  "instead, list the command lines that self-start has seen" },
	{ 0 },
};

#define PYTHON "CPU samples always have Python frames, at --sampling-frequency"
#define LIBRARY_CALLS "its kernels are traced with cuda, under stacks that show the library's calls"
#define NO_COUNTERS "Kernlight reads no hardware counters"
#define ALL_STACKS "every launch and wait has its stack, with Python frames"
#define ONLY_COMMAND "start the command where and as you want it, and use 'kernlight capture' to choose the moment"
#define EVERY_RANGE "every NVTX domain is traced"

/* Each takes a value. One of the `usual` values is what Kernlight does anyway, and any other gets the answer. */
static const struct {
	const char *name, *usual, *answer;
	char letter;
	bool is_refused;
} others[] = {
	{ "python-sampling", "true", PYTHON },
	{ "python-sampling-frequency", "", PYTHON },
	{ "python-backtrace", "cuda", ALL_STACKS },
	{ "cudabacktrace", "all true", ALL_STACKS },
	{ "backtrace", "auto dwarf", "stacks are always unwound from .eh_frame", 'b' },
	{ "stats", "false", "run 'kernlight why FILE' or 'kernlight query FILE --type gpu' afterwards" },
	{ "export", "none", "convert afterwards, as with 'kernlight query FILE -o trace.json'" },
	{ "kill", "none false", "the workload is never ended" },
	{ "wait", "", "a command's profile ends with the command, and a self-started one with its last descendant" },
	{ "stop-on-exit", "true", "the profile ends when the workload does", 'x' },
	{ "show-output", "true", "the workload's output is never redirected", 'w' },
	{ "trace-fork-before-exec", "true", "forked children are always followed" },
	{ "cpuctxsw", "none", "time off the CPU comes with osrt" },
	{ "gpuctxsw", "false", "the GPU's context switches are not traced" },
	{ "osrt-threshold", "50000", "calls of 50 microseconds or more are kept" },
	{ "cuda-memory-usage", "false", "GPU allocations are not traced" },
	{ "cuda-um-cpu-page-faults", "false", "page faults are not traced" },
	{ "cuda-um-gpu-page-faults", "false", "page faults are not traced" },
	{ "cuda-event-trace", "false", "CUDA events are not traced" },
	{ "cuda-trace-all-apis", "false", "launches, copies and waits are traced" },
	{ "cuda-flush-interval", "1000", "records are fetched every second" },
	{ "gpu-metrics-devices", "none", NO_COUNTERS },
	{ "gpu-metrics-device", "none", NO_COUNTERS },
	{ "gpu-metrics-frequency", "", NO_COUNTERS },
	{ "gpu-metrics-set", "", NO_COUNTERS },
	{ "nic-metrics", "false", NO_COUNTERS },
	{ "pytorch", "none", "stacks show PyTorch's operators; for ranges use torch.autograd.profiler.emit_nvtx()" },
	{ "mpi-impl", "", "MPI's calls appear in CPU stacks" },
	{ "nvtx-domain-include", "", EVERY_RANGE },
	{ "nvtx-domain-exclude", "", EVERY_RANGE },
	{ "resolve-symbols", "true", "functions are always named" },
	{ "nvtx-capture", "", "only --capture-range=cudaProfilerApi starts a range", 'p', true },
	{ "inherit-environment", "true", "run the command through env -u NAME", 'n', true },
	{ "start-later", "false", ONLY_COMMAND, 'Y', true },
	{ "session-new", "", ONLY_COMMAND, 0, true },
	{ "run-as", "", "start kernlight as that user", 0, true },
	{ "command-file", "", "give the options on the command line", 0, true },
};

static const struct {
	const char *names, *answer;
	bool needs_cuda;
} other_traces[] = {
	{ "cudnn cublas cublas-verbose cusolver cusolver-verbose cusparse cusparse-verbose nccl openacc nvshmem "
	  "cuda-hw",
	  LIBRARY_CALLS, true },
	{ "mpi oshmem ucx openmp syscall", "its calls appear in CPU stacks, and its waits with osrt" },
	{ "python-gil", "waits for the GIL come with osrt" },
	{ "opengl opengl-annotations vulkan vulkan-annotations nvvideo", "Kernlight traces no graphics or video" },
};

/* `list` has spaces between its words. */
static bool is_among(const char *word, const char *list)
{
	CLEANUP(freep) char *padded = text_format(" %s ", list);
	CLEANUP(freep) char *wanted = text_format(" %s ", word);
	return *word && !strchr(word, ' ') && strcasestr(padded, wanted);
}

static struct error *answer_others(const char *const *given)
{
	for (size_t i = 0; i < COUNT_OF(others); i++) {
		if (!given[i] || is_among(given[i], others[i].usual))
			continue;
		if (others[i].is_refused)
			return error_new(ERROR_USAGE, "--%s is not supported: %s", others[i].name, others[i].answer);
		log_info("--%s=%s changes nothing: %s", others[i].name, given[i], others[i].answer);
	}
	return NULL;
}

static struct error *answer_trace(const char *name, struct profile_options *options)
{
	for (size_t i = 0; i < COUNT_OF(other_traces); i++) {
		if (!is_among(name, other_traces[i].names))
			continue;
		options->traces_cuda |= other_traces[i].needs_cuda;
		log_info("--trace=%s has no trace of its own: %s", name, other_traces[i].answer);
		return NULL;
	}
	return error_new(ERROR_USAGE, "--trace cannot hold '%s': give cuda, nvtx, osrt or none, with commas between",
			 name);
}

static struct error *read_traces(const char *list, struct profile_options *options)
{
	CLEANUP(freep) char *copy = text_copy(list);
	for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
		options->traces_cuda |= is_among(name, "cuda");
		options->traces_nvtx |= is_among(name, "nvtx");
		options->host.times_calls |= is_among(name, "osrt");
		if (!is_among(name, "cuda nvtx osrt none"))
			TRY(answer_trace(name, options));
	}
	if (options->traces_nvtx && !options->traces_cuda)
		log_info("--trace=nvtx traces cuda too, which is what carries the ranges");
	options->traces_cuda |= options->traces_nvtx;
	return NULL;
}

static struct error *read_seconds(const char *flag, const char *text, int64_t *duration_ns)
{
	if (text && !duration_parse(text, duration_ns))
		return error_new(ERROR_USAGE, "--%s cannot be '%s': give seconds, or a duration such as 5m", flag,
				 text);
	return NULL;
}

/* Sets `is_on` if the text is among the first words, and leaves it if it is NULL. */
static struct error *choose(const char *flag, const char *text, const char *on, const char *off, bool *is_on)
{
	if (!text)
		return NULL;
	*is_on = is_among(text, on);
	if (*is_on || is_among(text, off))
		return NULL;
	return error_new(ERROR_USAGE, "--%s cannot be '%s': give %.*s or %.*s", flag, text, (int)strcspn(on, " "), on,
			 (int)strcspn(off, " "), off);
}

static struct error *read_window(const struct values *values, struct window_options *window)
{
	const char *end = values->range_end ?: "stop";
	if (text_starts_with(end, "repeat")) {
		log_info("--capture-range-end=%s is taken as stop: only each process's first range is recorded", end);
		end = "stop";
	} else if (is_among(end, "stop-shutdown")) {
		log_info("--capture-range-end=%s is taken as stop: the workload is never ended", end);
	}
	TRY(read_seconds("delay", values->delay, &window->delay_ns));
	TRY(read_seconds("duration", values->duration, &window->duration_ns));
	TRY(choose("capture-range", values->range, "cudaProfilerApi", "none", &window->awaits_start));
	TRY(choose("capture-range-end", end, "stop stop-shutdown", "none", &window->heeds_stop));
	if (window->awaits_start && window->delay_ns)
		return error_new(ERROR_USAGE, "--delay and --capture-range each say when to start: give only one");
	return NULL;
}

static struct error *read_values(const struct values *values, struct profile_options *options)
{
	bool samples = true;
	TRY(read_traces(values->trace ?: "cuda,nvtx,osrt", options));
	TRY(read_window(values, &options->window));
	TRY(choose("force-overwrite", values->overwrite, "true", "false", &options->overwrites));
	TRY(choose("cuda-graph-trace", values->graphs, "graph graph:host-only", "node node:host-only",
		   &options->has_whole_graphs));
	TRY(choose("sample", values->sample, "process-tree cpu true", "none false", &samples));
	options->host.frequency_hz = samples ? values->frequency_hz : 0;
	options->output = values->output;
	options->samples_pcs = values->samples_pcs;
	options->variables = values->variables;
	/* Only the shim sees libc's calls, and waits would count twice with BPF beside it. */
	options->may_use_bpf = !values->without_bpf && !(values->trace && options->host.times_calls);
	if (options->window.awaits_start && !options->traces_cuda)
		return error_new(ERROR_USAGE, "--capture-range needs CUDA to be traced: add cuda to --trace");
	if (options->samples_pcs && !options->traces_cuda)
		return error_new(ERROR_USAGE, "--pc-sampling needs CUDA to be traced: add cuda to --trace");
	if (!samples && !options->traces_cuda && !options->host.times_calls)
		return error_new(ERROR_USAGE, "--trace and --sample leave nothing to record: drop one");
	return NULL;
}

static struct error *read_labels(const struct values *values, struct profile_request *request)
{
	gethostname(request->host_name, sizeof(request->host_name) - 1);
	vec_push(&request->labels, (struct fixed_label){ text_copy("node"), values->node ?: request->host_name });
	/* A template may have had nothing to put after a key. */
	TRY(label_list_add(&request->labels, &values->label_words, EMPTY_LABELS_SKIPPED));
	for (size_t i = 1; i < request->labels.count; i++)
		if (is_among(request->labels.items[i].key, "node pid process thread"))
			return error_new(ERROR_USAGE,
					 "--label cannot set '%s', which Kernlight does: choose another key",
					 request->labels.items[i].key);
	request->captures.node = request->labels.items[0].value;
	request->options.labels = request->labels.items;
	request->options.label_count = request->labels.count;
	return NULL;
}

/* With a server, there is a file only if an option asks for one. */
static struct error *settle_output(struct profile_request *request)
{
	struct profile_options *options = &request->options;
	const struct window_options *window = &options->window;
	bool asks_for_file = window->delay_ns || window->duration_ns || options->samples_pcs;
	if (request->has_agent) {
		/* The agent takes part in captures, and gets the rings when the file is finished. */
		request->captures.client.server = NULL;
		if (!options->output && !asks_for_file && !window->awaits_start)
			return NULL;
	}
	if (request->captures.client.server && window->awaits_start)
		return error_new(ERROR_USAGE, "--capture-range would hide GPU work from the server's captures: drop "
					      "it, or unset KERNLIGHT_SERVER");
	if (!options->output && (!request->captures.client.server || asks_for_file))
		options->output = "report%n";
	return NULL;
}

struct error *profile_flags_parse(char **argv, bool is_self_started, struct profile_request *request)
{
	request->captures = (struct participant_options){ .kind = "reader", .recorder = RECORDER_DEFAULT_OPTIONS };
	CLEANUP(values_release) struct values values = { .frequency_hz = 99 };
	const char *given[COUNT_OF(others)] = { 0 };
	struct flag other_flags[COUNT_OF(others) + 1] = { 0 };
	for (size_t i = 0; i < COUNT_OF(others); i++)
		other_flags[i] = (struct flag){ others[i].name,	    FLAG_TEXT,
						i * sizeof(*given), others[i].is_refused ? "(refused)" : "(ignored)",
						others[i].answer,   others[i].letter };
	const struct flag_group groups[] = { { flags, &values },
					     { other_flags, given },
					     { is_self_started ? client_flags : NULL, &request->captures.client },
					     { 0 } };
	TRY(flags_parse(&profile_command, argv, groups, &request->command));
	request->shows_injections = values.shows_injections;
	TRY(answer_others(given));
	TRY(read_values(&values, &request->options));
	TRY(read_labels(&values, request));
	return settle_output(request);
}

void profile_request_release(struct profile_request *request)
{
	vec_release(&request->command);
	label_list_release(&request->labels);
}
