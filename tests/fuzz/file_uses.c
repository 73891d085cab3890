/* What is done with a file once it is accepted: stored, exported, queried and written in each format. */
#include <string.h>

#include "base/text.h"
#include "formats/any_file.h"
#include "formats/json.h"
#include "formats/json_fields.h"
#include "formats/otlp.h"
#include "fuzz.h"
#include "model/batch_format.h"
#include "query/comparison.h"
#include "query/file_source.h"
#include "query/metrics.h"
#include "query/why.h"

#define MOST_SPANS 16
#define MOST_BYTES (4u << 20)

static int64_t total_of(const struct batch *batch)
{
	int64_t total = 0;
	vec_each(sample, &batch->samples)
		value_add(&total, sample->value);
	return total;
}

void fuzz_require_storable(const struct batch *batch)
{
	CLEANUP(batch_freep) struct batch *again = NULL;
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	if (!fuzz_accepts(batch_encode(batch, &bytes)))
		return;
	REQUIRE_OK(batch_decode(bytes.bytes, bytes.size, &again));
	REQUIRE(again->samples.count == batch->samples.count && again->spans.count == batch->spans.count);
	REQUIRE(total_of(again) == total_of(batch));
}

static struct error *store_again(void *context, struct batch *batch, bool is_foreign)
{
	fuzz_require_storable(batch);
	batch_free(batch);
	return NULL;
}

static struct error *export_otlp(void *context, struct batch *batch, bool is_foreign)
{
	size_t left = batch->samples.count, written;
	CLEANUP(otlp_writer_freep) struct otlp_writer *writer = otlp_writer_new(batch, left % OTLP_LAYOUT_COUNT);
	CLEANUP(buffer_release) struct buffer request = { 0 };
	for (; (written = otlp_writer_next(writer, &request)); left -= written) {
		CLEANUP(batch_freep) struct batch *again = NULL;
		fuzz_accepts(otlp_read(request.bytes, request.size, &again));
	}
	REQUIRE(!left);
	return NULL;
}

static bool read_file(struct bytes file, struct source **source)
{
	CLEANUP(input_freep) struct input *input = input_over("input", file.start, file.size);
	*source = file_source_new((struct file_limits){ .spans = MOST_SPANS * 4, .expanded_bytes = MOST_BYTES });
	return fuzz_accepts(file_source_add_input(*source, input, "input"));
}

static void require_json_text(struct buffer *text)
{
	json_error_t problem;
	json_auto_t *value = json_loadb((char *)text->bytes, text->size, JSON_DECODE_INT_AS_REAL, &problem);
	if (!value)
		fuzz_fail("we wrote bad JSON: %s: %.2000s", problem.text, buffer_text(text));
}

static int64_t total_in(struct query *query)
{
	CLEANUP(profile_freep) struct profile *profile = NULL;
	return fuzz_accepts(query_profile(query, PROFILE_LABELS, &profile)) ? profile->total : 0;
}

static void require_total(struct buffer *file, int64_t total)
{
	CLEANUP(source_freep) struct source *source = NULL;
	CLEANUP(query_freep) struct query *query = NULL;
	if (!read_file((struct bytes){ file->bytes, file->size }, &source))
		return;
	REQUIRE_OK(query_new(source, &(struct question){ 0 }, &query));
	/* A reader may scale the values of a unit that it knows. */
	REQUIRE(total_in(query) >= total);
}

static void write_as(struct query *query, const char *name)
{
	const struct format *format;
	CLEANUP(buffer_release) struct buffer out = { 0 };
	REQUIRE_OK(format_by_name(name, &format));
	if (!fuzz_accepts(query_write(query, format, &out)))
		return;
	REQUIRE(format->is_binary || text_is_valid((char *)out.bytes, out.size));
	if (!strcmp(format->content_type, "application/json"))
		require_json_text(&out);
	if (!strcmp(name, "pprof") && !source_is_store(query->source))
		require_total(&out, total_in(query));
}

static void write_plain(struct query *query)
{
	write_as(query, "top");
	write_as(query, "folded");
	write_as(query, "svg");
}

static void write_trees(struct query *query)
{
	write_as(query, "json");
	write_as(query, "speedscope");
}

static void write_pprof(struct query *query)
{
	write_as(query, "pprof");
}

static void write_spans(struct query *query)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	if (fuzz_accepts(query_write_spans(query, MOST_SPANS, &out)))
		require_json_text(&out);
	write_as(query, "perfetto");
}

static void ask_overview(struct query *query)
{
	json_t *reply;
	if (fuzz_accepts(query_status(query, &reply)))
		fuzz_require_json(reply);
	if (fuzz_accepts(query_timeline(query, 7, &reply)))
		fuzz_require_json(reply);
	if (fuzz_accepts(query_losses(query, &reply)))
		fuzz_require_json(reply);
	CLEANUP(profile_freep) struct profile *profile = NULL;
	query->shape = (struct shape){ .folds_recursion = true, .direction = DIRECTION_BOTTOM_UP };
	if (!fuzz_accepts(query_profile(query, PROFILE_LINES, &profile)))
		return;
	fuzz_require_json(flamegraph_json(profile, 3));
	fuzz_require_json(top_json(profile, 3));
	fuzz_require_json(labels_json(profile, 3));
	fuzz_require_json(lines_json(profile, (struct function_name){ "main" }, 3));
}

static void ask_why(struct query *query)
{
	CLEANUP(buffer_release) struct buffer text = { 0 };
	json_t *reply;
	if (!fuzz_accepts(query_why(query, &reply)))
		return;
	why_write_text(reply, &text);
	fuzz_require_json(reply);
}

/* Returns the reply, or NULL. */
static json_t *tabulate(struct query *query, metric_answerer *ask, struct metric_question question,
			reply_tabulator *write)
{
	CLEANUP(buffer_release) struct buffer text = { 0 };
	json_t *reply;
	question.points = 3;
	if (!fuzz_accepts(ask(query, &question, &reply)))
		return NULL;
	write(reply, json_object_size(reply) % 2, &text);
	fuzz_require_json(json_incref(reply));
	return reply;
}

static void ask_metrics(struct query *query)
{
	static const char *const stats[] = { NULL, "min", "max", "sum", "mean", "count", "p99" };
	json_auto_t *listed = tabulate(query, query_metrics, (struct metric_question){ 0 }, metrics_tabulate);
	const json_t *metrics = json_object_get(listed, "metrics");
	size_t count = json_array_size(metrics);
	for (size_t i = 0; count && i < COUNT_OF(stats); i++) {
		const char *name = field_text(json_array_get(metrics, i % 2 ? 0 : count - 1), "name");
		struct metric_question question = { name, i % 3 ? NULL : "engine", stats[i] };
		json_decref(tabulate(query, query_series, question, series_tabulate));
	}
	json_decref(tabulate(query, query_gpus, (struct metric_question){ 0 }, gpus_tabulate));
	json_decref(tabulate(query, query_report, (struct metric_question){ 0 }, report_tabulate));
}

static void compare_types(struct query *query)
{
	CLEANUP(comparison_release) struct comparison comparison = { .max_functions = 5, .max_nodes = 20 };
	CLEANUP(buffer_release) struct buffer text = { 0 };
	struct question after = { query->scan.type, .shape.hide = "a" };
	if (!fuzz_accepts(comparison_read(&comparison, 0, query->source, (struct question){ query->scan.type })) ||
	    !fuzz_accepts(comparison_read(&comparison, 1, query->source, after)))
		return;
	json_t *reply = comparison_json(&comparison);
	comparison_write_text(reply, 5, false, &text);
	fuzz_require_json(reply);
}

static void (*const askers[])(struct query *) = { write_plain,	write_trees, write_pprof, write_spans,
						  ask_overview, ask_why,     ask_metrics, compare_types };

void fuzz_ask(struct source *source, size_t choice)
{
	CLEANUP(query_freep) struct query *query = NULL;
	if (fuzz_accepts(query_new(source, &(struct question){ 0 }, &query)))
		askers[choice % COUNT_OF(askers)](query);
}

void fuzz_use_file(struct bytes file)
{
	static batch_taker *const takers[] = { store_again, export_otlp };
	/* The second are low enough to be reached. */
	const struct foreign_limits limits[] = { foreign_upload_limits, { 2048, 200, 100, 0 } };
	size_t use = 0, uses = COUNT_OF(takers) + COUNT_OF(askers);
	for (size_t i = 0; i < COUNT_OF(takers); i++) {
		if (!fuzz_wants(file, use++, uses))
			continue;
		CLEANUP(input_freep) struct input *input = input_over("input", file.start, file.size);
		CLEANUP(freep) char *warning = NULL;
		input_set_limit(input, MOST_BYTES);
		fuzz_accepts(any_file_read_input(input, &limits[i], true, takers[i], NULL, &warning));
	}
	for (size_t i = 0; i < COUNT_OF(askers); i++) {
		CLEANUP(source_freep) struct source *source = NULL;
		if (fuzz_wants(file, use++, uses) && read_file(file, &source))
			fuzz_ask(source, i);
	}
}
