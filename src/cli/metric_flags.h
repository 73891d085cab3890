/* What `metrics` and `report` share: putting a question about metrics to files or a server, and printing the reply. */
#pragma once

#include "cli/source_flags.h"
#include "query/metrics.h"

struct metric_options {
	struct source_options source;
	struct metric_question question;
	const char *format;
	bool as_json;
};

struct metric_view {
	const char *route;
	const char *list; /* the reply's field that is empty when there is nothing to show */
	const char *why_empty;
	metric_answerer *answer;
	reply_tabulator *tabulate;
};

#define METRIC_OPTION(field) offsetof(struct metric_options, field)
/* They fill a struct metric_options. */
extern const struct flag metric_format_flags[];

struct error *metric_flags_answer(const struct command *command, const struct metric_options *options,
				  const word_list *files, const struct metric_view *view);
