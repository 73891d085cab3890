#include <string.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/source_flags.h"
#include "query/remote.h"

struct query_options {
	struct source_options source;
	const char *format;
	bool as_json;
	const char *output;
};

#define OPTION(field) offsetof(struct query_options, field)
static const struct flag flags[] = {
	{ "type", FLAG_TEXT, OPTION(source.question.type), "TYPE",
	  "cpu, gpu... (default: cpu, else the source's first)" },
	{ "format", FLAG_TEXT, OPTION(format), "FORMAT",
	  "top, folded, pprof, json, svg, html, speedscope or perfetto (default: by -o, else top)" },
	{ "json", FLAG_SWITCH, OPTION(as_json), NULL, "make json the default format" },
	{ "output", FLAG_TEXT, OPTION(output), "FILE",
	  "write here; .folded, .pb.gz, .svg, .html, .speedscope.json and .json (perfetto) choose the format", 'o' },
	{ 0 },
};

static struct error *choose_format(const struct query_options *options, const struct format **format)
{
	if (options->format || options->as_json || !options->output)
		return format_by_name(options->format ?: options->as_json ? "json" : "top", format);
	struct error *error = format_by_extension(options->output, format);
	return error ? error_remedy(error, "or add --format") : NULL;
}

static struct error *protect_inputs(const word_list *files, const char *output)
{
	struct stat written, read;
	if (!output || stat(output, &written) || !S_ISREG(written.st_mode))
		return NULL;
	vec_each(file, files)
		if (!stat(*file, &read) && read.st_dev == written.st_dev && read.st_ino == written.st_ino)
			return error_new(ERROR_USAGE, "-o would overwrite the recording %s: give it another name",
					 *file);
	return NULL;
}

static struct error *ask(const struct query_options *options, const word_list *files, const struct format *format,
			 struct answer *answer)
{
	const struct question *question = &options->source.question;
	CLEANUP(http_client_freep) struct http_client *client = NULL;
	TRY(source_flags_choose(&query_command, &options->source, files, &client));
	return client ? answer_from_server(client, question, format, answer)
		      : answer_from_files(files->items, files->count, question, format, answer);
}

static struct error *run(char **argv, int *status)
{
	(void)status;
	struct query_options options = { 0 };
	CLEANUP(vec_release) word_list files = { 0 };
	struct flag_group groups[] = { SOURCE_FLAG_GROUPS(&options.source), { flags, &options }, { 0 } };
	TRY(flags_parse(&query_command, argv, groups, &files));
	if (options.output && !strcmp(options.output, "-"))
		options.output = NULL;
	const struct format *format;
	TRY(choose_format(&options, &format));
	TRY(protect_inputs(&files, options.output));
	CLEANUP(answer_release) struct answer answer = { 0 };
	TRY(ask(&options, &files, format, &answer));
	TRY(answer_write(&answer, format, options.output));
	answer_log_emptiness(&answer);
	answer_log_losses(&answer);
	return NULL;
}

const struct command query_command = {
	.name = "query",
	.usage = "(FILE... | --server ADDRESS) [flags]",
	.summary =
		"Print a profile as a table, folded stacks, pprof, JSON, SVG, HTML, speedscope or a Perfetto timeline.",
	.takes_words = true,
	.run = run,
};
