#include "record/record.h"

#include <string.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/nvml_flags.h"
#include "cli/sampling_flags.h"
#include "inject/ring.h"
#include "model/vocabulary.h"
#include "symbols/cubin_job.h"

struct values {
	struct record_options options;
	bool all, is_gpu_like_agent, samples_pcs;
};

#define AT(field) offsetof(struct values, field)

static const struct flag flags[] = {
	{ "all", FLAG_SWITCH, AT(all), NULL, "every process of the machine, or of this PID namespace", 'a' },
	{ "output", FLAG_TEXT, AT(options.output), "FILE",
	  ".klight, .folded, .pb.gz, .svg, .html or .json (profile.klight)", 'o' },
	{ "type", FLAG_TEXT, AT(options.type), "TYPE",
	  "for a format that holds one type: cpu (the default), gpu, gpu-idle..." },
	{ "duration", FLAG_DURATION, AT(options.duration_ns), "DURATION", "stop recording after this long", 'd' },
	{ "no-bpf", FLAG_SWITCH, AT(options.without_bpf), NULL,
	  "have the command sample itself, as it does where BPF is unavailable" },
	{ "gpu-like-agent", FLAG_SWITCH, AT(is_gpu_like_agent), NULL,
	  "trace GPUs with the agent's defaults: a budget for stacks, and no timeline" },
	{ "pc-sampling", FLAG_SWITCH, AT(samples_pcs), NULL,
	  "also sample the instructions inside GPU kernels, which slows them (gpu-stall)" },
	{ 0 },
};

/* Now, rather than after the recording has been made. */
static struct error *check_type(const char *type)
{
	static const char *const types[] = { RECORDED_TYPES };
	CLEANUP(buffer_release) struct buffer known = { 0 };
	for (size_t i = 0; i < COUNT_OF(types); i++) {
		if (!strcmp(type, types[i]))
			return NULL;
		buffer_printf(&known, "%s%s", i ? ", " : "", types[i]);
	}
	return error_new(ERROR_USAGE, "record has no type '%s': give one of %s", type, buffer_text(&known));
}

static struct error *check(const struct values *values, const struct sampling_values *sampling)
{
	const struct record_options *options = &values->options;
	int scopes = !!options->command + !!sampling->pid + !!sampling->cgroup + values->all;
	if (scopes != 1)
		return error_new(ERROR_USAGE,
				 "record was told %s to record: give one of -- COMMAND, -p PID, --cgroup PATH and -a",
				 scopes ? "more than one thing" : "nothing");
	if (options->without_bpf && !options->command)
		return error_new(ERROR_USAGE,
				 "only BPF can sample what is already running: drop --no-bpf, or give -- COMMAND");
	if (values->is_gpu_like_agent && text_ends_with(options->output, ".json"))
		return error_new(ERROR_USAGE,
				 "%s needs a timeline, and --gpu-like-agent keeps none: drop it, or use .klight",
				 options->output);
	if (options->type && !strcmp(options->type, TYPE_GPU_STALL) && !values->samples_pcs)
		return error_new(ERROR_USAGE, "only PC sampling gives the type " TYPE_GPU_STALL ": add --pc-sampling");
	return options->type ? check_type(options->type) : NULL;
}

static struct error *run(char **argv, int *status)
{
	if (argv[1] && !strcmp(argv[1], CUBIN_JOB_FLAG)) {
		*status = cubin_job_main(argv + 2);
		return NULL;
	}
	struct values values = { .options.output = "profile.klight", .options.nvml = NVML_DEFAULT_OPTIONS };
	struct sampling_values sampling = { .frequency_hz = 99 };
	CLEANUP(vec_release) word_list words = { 0 };
	TRY(flags_parse(&record_command, argv,
			(struct flag_group[]){ { flags, &values },
					       { sampling_flags, &sampling },
					       { nvml_flags, &values.options.nvml },
					       { 0 } },
			&words));
	if (words.count) {
		vec_push(&words, NULL);
		values.options.command = words.items;
	}
	TRY(check(&values, &sampling));
	TRY(nvml_options_check(&values.options.nvml));
	sampling.all_waits |= values.options.type && !strcmp(values.options.type, TYPE_OFF_CPU);
	TRY(sampling_options(&sampling, &values.options.cpu));
	if (values.is_gpu_like_agent)
		values.options.gpu = (struct gpu_options){ .is_continuous = true, .stack_budget = RING_DEFAULT_BUDGET };
	values.options.gpu.samples_pcs = values.samples_pcs;
	values.options.gpu.skips_backlog = true;
	return record_run(&values.options, status);
}

const struct command record_command = {
	.name = "record",
	.usage = "[flags] (-- COMMAND... | -p PID | -a)",
	.summary = "Record a command, a process or the machine into a file.",
	.takes_command = true,
	.run = run,
};
