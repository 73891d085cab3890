#include "cli/metric_flags.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/log.h"
#include "formats/json.h"
#include "query/file_source.h"
#include "query/remote.h"

const struct flag metric_format_flags[] = {
	{ "format", FLAG_TEXT, METRIC_OPTION(format), "FORMAT", "table (the default), csv or json" },
	{ "json", FLAG_SWITCH, METRIC_OPTION(as_json), NULL, "make json the default format" },
	{ 0 },
};

static void add_count(struct buffer *path, const char *name, int64_t count)
{
	char text[24];
	snprintf(text, sizeof(text), "%" PRId64, count);
	http_path_add(path, name, count ? text : NULL);
}

static struct error *ask_server(struct http_client *client, const struct metric_options *options, const char *route,
				json_t **reply)
{
	CLEANUP(buffer_release) struct buffer path = { 0 };
	buffer_string(&path, route);
	http_path_add(&path, "metric", options->question.metric);
	http_path_add(&path, "by", options->question.by);
	http_path_add(&path, "stat", options->question.stat);
	http_path_add(&path, "price", options->question.price);
	add_count(&path, "points", options->question.points);
	add_count(&path, "limit", options->question.limit);
	return remote_json(client, buffer_text(&path), &options->source.question, reply);
}

static struct error *ask_files(const word_list *files, const struct metric_options *options, metric_answerer *answer,
			       json_t **reply)
{
	CLEANUP(source_freep) struct source *source = NULL;
	CLEANUP(query_freep) struct query *query = NULL;
	TRY(file_source_open(files->items, files->count, &source));
	TRY(query_new(source, &options->source.question, &query));
	return answer(query, &options->question, reply);
}

static void log_gaps(const json_t *reply, const struct metric_view *view, enum reply_form form)
{
	const char *warning = json_string_value(json_object_get(reply, "warning"));
	json_int_t omitted = json_integer_value(json_object_get(reply, "omitted"));
	if (warning)
		log_warning("%s", warning);
	if (omitted && form == FORM_CSV)
		log_warning("%" JSON_INTEGER_FORMAT " more %s are over the limit, and left out", omitted, view->list);
	if (!json_array_size(json_object_get(reply, view->list)))
		log_warning("the result is empty: %s; check --where, --from and --to", view->why_empty);
}

struct error *metric_flags_answer(const struct command *command, const struct metric_options *options,
				  const word_list *files, const struct metric_view *view)
{
	enum reply_form form;
	json_auto_t *reply = NULL;
	CLEANUP(http_client_freep) struct http_client *client = NULL;
	TRY(reply_form_parse(options->format ?: options->as_json ? "json" : "table", &form));
	TRY(source_flags_choose(command, &options->source, files, &client));
	TRY(client ? ask_server(client, options, view->route, &reply)
		   : ask_files(files, options, view->answer, &reply));
	CLEANUP(buffer_release) struct buffer out = { 0 };
	if (form == FORM_JSON)
		json_append_line(&out, json_incref(reply));
	else
		view->tabulate(reply, form == FORM_CSV, &out);
	log_gaps(reply, view, form);
	return file_write_all(STDOUT_FILENO, out.bytes, out.size, "standard output");
}
