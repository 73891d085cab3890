#include "cli/commands.h"
#include "cli/metric_flags.h"

static const struct flag flags[] = {
	{ "metric", FLAG_TEXT, METRIC_OPTION(question.metric), "NAME",
	  "show this metric over time, instead of the list" },
	{ "by", FLAG_TEXT, METRIC_OPTION(question.by), "LABEL,...",
	  "group its series by these labels, or none (default: every label)" },
	{ "stat", FLAG_TEXT, METRIC_OPTION(question.stat), "STAT",
	  "gauges: mean, min, max, sum; amounts: rate, sum; histograms: p50, p99, mean, rate, count" },
	{ "points", FLAG_INTEGER, METRIC_OPTION(question.points), "N", "about this many steps (default: 120)", .min = 1,
	  .max = SERIES_MAX_POINTS },
	{ "limit", FLAG_INTEGER, METRIC_OPTION(question.limit), "N",
	  "at most this many series (default: 100) or GPUs (2000)", .min = 1, .max = SERIES_MAX_LIMIT },
	{ 0 },
};

static const struct flag gpus_flags[] = {
	{ "gpus", FLAG_SWITCH, 0, NULL, "show each GPU's load, health and holders, instead of the list" },
	{ 0 },
};

static const struct metric_view list = { "metrics", "metrics",
					 "no agent that reads GPUs or inference servers reported in this selection",
					 query_metrics, metrics_tabulate };
static const struct metric_view series = { "series", "series", "that metric has no points in this selection",
					   query_series, series_tabulate };
static const struct metric_view gpus = { "gpus", "gpus", "no GPU was read or traced in this selection", query_gpus,
					 gpus_tabulate };

static struct error *run(char **argv, int *status)
{
	(void)status;
	struct metric_options options = { 0 };
	bool shows_gpus = false;
	struct flag_group groups[] = { SOURCE_FLAG_GROUPS(&options.source),
				       { gpus_flags, &shows_gpus },
				       { flags, &options },
				       { metric_format_flags, &options },
				       { 0 } };
	CLEANUP(vec_release) word_list files = { 0 };
	TRY(flags_parse(&metrics_command, argv, groups, &files));
	const struct metric_question *question = &options.question;
	if (shows_gpus && question->metric)
		return error_new(ERROR_USAGE, "metrics was given both --gpus and --metric: choose one");
	if (!question->metric && (question->by || question->stat || question->points))
		return error_new(ERROR_USAGE, "--by, --stat and --points are for one metric: add --metric NAME");
	return metric_flags_answer(&metrics_command, &options, &files,
				   shows_gpus	      ? &gpus
				   : question->metric ? &series
						      : &list);
}

const struct command metrics_command = {
	.name = "metrics",
	.usage = "(FILE... | --server ADDRESS) [--gpus | --metric NAME] [flags]",
	.summary = "List the GPU and inference metrics, or show one over time.",
	.takes_words = true,
	.run = run,
};
