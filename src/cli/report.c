#include "cli/commands.h"
#include "cli/metric_flags.h"

static const struct flag flags[] = {
	{ "by", FLAG_TEXT, METRIC_OPTION(question.by), "LABEL,...",
	  "namespace (the default), workload, job or any other labels" },
	{ "price", FLAG_TEXT, METRIC_OPTION(question.price), "PER_GPU_HOUR",
	  "add what the time cost, in any currency" },
	{ 0 },
};

static const struct metric_view view = { "report", "rows",
					 "no process held a GPU that was read or traced in this selection",
					 query_report, report_tabulate };

static struct error *run(char **argv, int *status)
{
	(void)status;
	struct metric_options options = { 0 };
	struct flag_group groups[] = {
		SOURCE_FLAG_GROUPS(&options.source), { flags, &options }, { metric_format_flags, &options }, { 0 }
	};
	CLEANUP(vec_release) word_list files = { 0 };
	TRY(flags_parse(&report_command, argv, groups, &files));
	return metric_flags_answer(&report_command, &options, &files, &view);
}

const struct command report_command = {
	.name = "report",
	.usage = "(FILE... | --server ADDRESS) [--by LABEL] [--price PER_GPU_HOUR] [flags]",
	.summary = "Say who held GPUs, how long they sat idle, why, and what that cost.",
	.takes_words = true,
	.run = run,
};
