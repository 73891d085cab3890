#include "query/import.h"
#include "cli/commands.h"
#include "cli/label_flag.h"
#include "cli/saved_client.h"

struct import_values {
	struct client_options client;
	bool keeps_time;
	word_list label_words, files;
	label_list labels;
};

#define AT(field) offsetof(struct import_values, field)
static const struct flag flags[] = {
	LABEL_FLAG(AT(label_words)),
	{ "keep-time", FLAG_SWITCH, AT(keeps_time), NULL, "keep each file's own time, instead of making it end now" },
	{ 0 },
};

static void values_release(struct import_values *values)
{
	vec_release(&values->label_words);
	vec_release(&values->files);
	label_list_release(&values->labels);
}

static struct error *run(char **argv, int *status)
{
	(void)status;
	CLEANUP(values_release) struct import_values values = { 0 };
	TRY(flags_parse(&import_command, argv,
			(struct flag_group[]){ { client_flags, &values.client }, { flags, &values }, { 0 } },
			&values.files));
	if (!values.files.count)
		return error_new(ERROR_USAGE, "import has nothing to send: give it .klight files, traces or profiles");
	TRY(label_list_add(&values.labels, &values.label_words, EMPTY_LABELS_REFUSED));
	CLEANUP(http_client_freep) struct http_client *client = NULL;
	TRY(saved_client_open(&import_command, &values.client, &client));
	struct import_options options = { values.labels.items, values.labels.count, values.keeps_time };
	vec_each(file, &values.files)
		TRY(import_file(client, *file, &options));
	return NULL;
}

const struct command import_command = {
	.name = "import",
	.usage = "FILE... --server ADDRESS [flags]",
	.summary = "Send recordings, GPU traces, or pprof, folded, perf script or OTLP profiles to a server.",
	.takes_words = true,
	.run = run,
};
