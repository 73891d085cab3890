#include "query/file_source.h"

#include <fts.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "analysis/long_spans.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/any_file.h"
#include "query/type_clash.h"

struct file_source {
	struct source source;
	struct source_calls calls;
	struct summary summary;
	struct dictionary dictionary;
	VEC(struct sample) samples; /* whose types index the summary's */
	VEC(struct timed_loss) losses;
	VEC(struct span) spans;
	VEC(struct point) points;
	struct map batch_ids;
	VEC(size_t) sample_ends; /* by file */
	struct file_limits limits;
	uint64_t spans_left_out;
	bool counts_samples;
	int64_t start_ns, shortest_ns; /* when reading began; of the spans that are kept */
};

struct reading {
	struct file_source *files;
	const char *path;
};

static struct span translate_span(struct translator *ids, struct span span)
{
	span.labels = translate_label_set(ids, span.labels);
	span.name = translate_string(ids, span.name);
	span.stack = translate_stack(ids, span.stack);
	return span;
}

/* A quarter makes way at a time, and later spans as short as those are not taken at all. */
static void add_span(struct file_source *files, struct translator *ids, const struct span *span)
{
	if (files->spans.count >= files->limits.spans) {
		size_t before = files->spans.count;
		files->shortest_ns = long_spans_keep(files->spans.items, &files->spans.count, before / 4 * 3);
		files->spans_left_out += before - files->spans.count;
	}
	if (span->end_ns - span->start_ns >= files->shortest_ns)
		vec_push(&files->spans, translate_span(ids, *span));
	else
		files->spans_left_out++;
}

static struct error *add_batch(struct file_source *files, const struct batch *batch)
{
	uint64_t id = XXH3_64bits_withSeed(batch->id, sizeof(batch->id), files->dictionary.hash_seed);
	if (map_put(&files->batch_ids, id)->number++)
		return NULL;
	TRY(summary_add_batch(&files->summary, batch));
	CLEANUP(freep) uint32_t *types = summary_type_numbers(&files->summary, batch);
	CLEANUP(translator_release) struct translator ids = translator_between(&batch->dictionary, &files->dictionary);
	vec_each(sample, &batch->samples)
		vec_push(&files->samples, (struct sample){ sample->time_ns, sample->value, types[sample->type],
							   translate_label_set(&ids, sample->labels),
							   translate_stack(&ids, sample->stack) });
	vec_each(loss, &batch->losses)
		vec_push(&files->losses, timed_loss_of(batch, loss, &ids));
	vec_each(point, &batch->points)
		vec_push(&files->points,
			 (struct point){ point->time_ns, point->value, translate_string(&ids, point->metric),
					 translate_label_set(&ids, point->labels) });
	vec_each(span, &batch->spans) {
		add_span(files, &ids, span);
		files->summary.first_ns = MIN(files->summary.first_ns, span->start_ns);
		files->summary.last_ns = MAX(files->summary.last_ns, span->end_ns);
	}
	return NULL;
}

static struct error *check_limits(struct file_source *files, const struct batch *batch)
{
	const struct file_limits *limits = &files->limits;
	uint64_t bytes = dictionary_size_bytes(&files->dictionary) + dictionary_size_bytes(&batch->dictionary) +
			 (files->samples.count + batch->samples.count) * sizeof(struct sample) +
			 (files->spans.count + batch->spans.count) * sizeof(struct span) +
			 (files->points.count + batch->points.count) * sizeof(struct point) +
			 (files->losses.count + batch->losses.count) * sizeof(struct timed_loss);
	if (limits->read_bytes && bytes > limits->read_bytes)
		return error_new(ERROR_LIMIT, "it needs more memory than the limit of %" PRIu64 " MiB: split it",
				 limits->read_bytes >> 20);
	if (limits->read_ns && clock_monotonic_ns() - files->start_ns > limits->read_ns)
		return error_new(ERROR_LIMIT, "it takes longer than the limit of %" PRId64 " s: split it",
				 (int64_t)(limits->read_ns / SECOND_NS));
	return NULL;
}

static struct error *take_batch(void *context, struct batch *batch, bool is_foreign)
{
	const struct reading *reading = context;
	if (is_foreign)
		type_clash_settle(&reading->files->summary, batch);
	struct error *error = check_limits(reading->files, batch) ?: add_batch(reading->files, batch);
	batch_free(batch);
	return error ? error_wrap(error, "cannot read %s", reading->path) : NULL;
}

struct error *file_source_add(struct source *source, const char *path, const char *name)
{
	CLEANUP(input_freep) struct input *input = NULL;
	TRY(input_open(path, &input));
	return file_source_add_input(source, input, name);
}

struct error *file_source_add_input(struct source *source, struct input *input, const char *name)
{
	struct file_source *files = (struct file_source *)source;
	const struct file_limits *limits = &files->limits;
	struct reading reading = { files, name };
	char *warning;
	input_set_limit(input, limits->expanded_bytes ?: UINT64_MAX);
	TRY(limits->read
		    ? limits->read(input, take_batch, &reading, &warning)
		    : any_file_read_input(input, &foreign_file_limits, limits->spans, take_batch, &reading, &warning));
	vec_push(&files->summary.files, text_copy(name));
	vec_push(&files->sample_ends, files->samples.count);
	if (warning) {
		log_warning("%s", warning);
		vec_push(&files->summary.warnings, warning);
	}
	return NULL;
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static void fts_closep(FTS **walk)
{
	if (*walk)
		fts_close(*walk);
}

/* What is no folder, or one with no recording, is left to the reader, which says what it is. */
static struct error *add_path(struct source *source, const char *path)
{
	CLEANUP(freep) char *root = text_copy(path);
	CLEANUP(fts_closep)
	FTS *walk = strcmp(path, "-") ? fts_open((char *[]){ root, NULL }, FTS_LOGICAL | FTS_NOCHDIR, compare_entries)
				      : NULL;
	size_t count = 0;
	for (FTSENT *entry; walk && (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_DNR)
			return error_errno(entry->fts_errno, "cannot list %s", entry->fts_path);
		if (entry->fts_info == FTS_D && entry->fts_level > 1)
			fts_set(walk, entry, FTS_SKIP);
		if (entry->fts_level && entry->fts_info == FTS_F && entry->fts_name[0] != '.' &&
		    text_ends_with(entry->fts_name, ".klight")) {
			TRY(file_source_add(source, entry->fts_path, entry->fts_path));
			count++;
		}
	}
	return count ? NULL : file_source_add(source, path, path);
}

static struct error *summarize(struct source *source, struct summary *copy)
{
	const struct file_source *files = (struct file_source *)source;
	const struct summary *summary = &files->summary;
	*copy = (struct summary){ .batches = summary->batches,
				  .first_ns = summary->first_ns,
				  .last_ns = summary->last_ns };
	vec_each(type, &summary->types)
		TRY(summary_add_type(copy, type->name, type->unit));
	vec_each(file, &summary->files)
		vec_push(&copy->files, text_copy(*file));
	vec_each(warning, &summary->warnings)
		vec_push(&copy->warnings, text_copy(*warning));
	if (files->spans_left_out)
		vec_push(&copy->warnings,
			 text_format("the timeline is over the limit of %zu spans, so it lacks %" PRIu64
				     " of under %" PRId64
				     " ns; profiles are whole; give fewer of its files to 'kernlight view'",
				     files->limits.spans, files->spans_left_out, files->shortest_ns));
	return NULL;
}

static uint32_t type_index(const struct file_source *files, const struct scan *scan)
{
	const struct source_type *type = summary_find_type(&files->summary, scan->type);
	return type ? (uint32_t)(type - files->summary.types.items) : UINT32_MAX;
}

static bool is_selected(const struct sample *sample, uint32_t type, struct verdicts *verdicts)
{
	return sample->type == type && sample->time_ns >= verdicts->scan->from_ns &&
	       sample->time_ns < verdicts->scan->to_ns && verdicts_accept(verdicts, sample->labels);
}

static struct error *read_profile(struct source *source, const struct scan *scan, struct profile *profile)
{
	const struct file_source *files = (struct file_source *)source;
	CLEANUP(verdicts_release) struct verdicts verdicts = verdicts_of(scan, &files->dictionary, false);
	CLEANUP(translator_release) struct translator ids = profile_translator(profile, &files->dictionary);
	uint32_t type = type_index(files, scan);
	vec_each(sample, &files->samples) {
		if (!is_selected(sample, type, &verdicts))
			continue;
		uint32_t stack = profile->detail == PROFILE_LABELS ? 0 : translate_stack(&ids, sample->stack);
		profile_add(profile, profile_labels(profile, &ids, sample->labels), stack,
			    files->counts_samples ? 1 : sample->value);
	}
	return NULL;
}

static struct error *read_timeline(struct source *source, const struct scan *scan, struct timeline *timeline)
{
	const struct file_source *files = (struct file_source *)source;
	CLEANUP(verdicts_release) struct verdicts verdicts = verdicts_of(scan, &files->dictionary, false);
	uint32_t type = type_index(files, scan);
	vec_each(sample, &files->samples)
		if (is_selected(sample, type, &verdicts))
			timeline_add(timeline, sample->time_ns, sample->value);
	return NULL;
}

static struct error *read_losses(struct source *source, const struct scan *scan, loss_visitor *visit, void *context)
{
	const struct file_source *files = (struct file_source *)source;
	CLEANUP(verdicts_release) struct verdicts verdicts = verdicts_of(scan, &files->dictionary, true);
	vec_each(loss, &files->losses)
		if (verdicts_accept_loss(&verdicts, loss))
			visit(context, &files->dictionary, loss);
	return NULL;
}

static struct error *read_points(struct source *source, const struct scan *scan, struct point_table *table)
{
	const struct file_source *files = (struct file_source *)source;
	CLEANUP(verdicts_release) struct verdicts verdicts = verdicts_of(scan, &files->dictionary, false);
	CLEANUP(point_filler_release) struct point_filler filler = point_filler_into(table, &files->dictionary);
	vec_each(point, &files->points)
		if (point->time_ns >= scan->from_ns && point->time_ns < scan->to_ns &&
		    point_filler_wants(&filler, point->metric) && verdicts_accept(&verdicts, point->labels))
			point_filler_add(&filler, (struct point_series){ point->metric, point->labels }, point->time_ns,
					 point_sum_of(point->value));
	return NULL;
}

static void read_spans(struct source *source, const struct scan *scan, struct batch *batch)
{
	const struct file_source *files = (struct file_source *)source;
	CLEANUP(verdicts_release) struct verdicts verdicts = verdicts_of(scan, &files->dictionary, false);
	CLEANUP(translator_release) struct translator ids = translator_between(&files->dictionary, &batch->dictionary);
	vec_each(span, &files->spans)
		if (span->end_ns >= scan->from_ns && span->start_ns < scan->to_ns &&
		    verdicts_accept(&verdicts, span->labels))
			vec_push(&batch->spans, translate_span(&ids, *span));
}

static void free_files(struct source *source)
{
	struct file_source *files = (struct file_source *)source;
	summary_release(&files->summary);
	dictionary_release(&files->dictionary);
	vec_release(&files->samples);
	vec_release(&files->losses);
	vec_release(&files->spans);
	vec_release(&files->sample_ends);
	vec_release(&files->points);
	map_release(&files->batch_ids);
	free(files);
}

struct source *file_source_new(struct file_limits limits)
{
	struct file_source *files = NEW(struct file_source);
	files->limits = limits;
	files->start_ns = clock_monotonic_ns();
	files->calls = (struct source_calls){
		.summarize = summarize,
		.read_profile = read_profile,
		.read_timeline = read_timeline,
		.read_losses = read_losses,
		.read_points = read_points,
		.read_spans = limits.spans ? read_spans : NULL,
		.free = free_files,
	};
	files->source = (struct source){ .calls = &files->calls, .resolution_ns = MILLISECOND_NS };
	dictionary_init(&files->dictionary);
	return &files->source;
}

struct error *file_source_open_within(const char *const *paths, size_t count, struct file_limits limits,
				      struct source **result)
{
	CLEANUP(source_freep) struct source *source = file_source_new(limits);
	for (size_t i = 0; i < count; i++)
		TRY(add_path(source, paths[i]));
	*result = TAKE(source);
	return NULL;
}

struct error *file_source_open(const char *const *paths, size_t count, struct source **source)
{
	return file_source_open_within(paths, count, (struct file_limits){ 0 }, source);
}

struct error *file_source_open_with_spans(const char *const *paths, size_t count, struct source **source)
{
	return file_source_open_within(paths, count, (struct file_limits){ .spans = SIZE_MAX }, source);
}

static void free_part(struct source *source)
{
	free(source);
}

/* It borrows all that `files` holds. */
static struct file_source *part_of(const struct file_source *files)
{
	struct file_source *part = memory_copy(files, sizeof(*files));
	part->calls.free = free_part;
	part->source.calls = &part->calls;
	return part;
}

struct source *file_source_counting(const struct source *source)
{
	if (source->calls->read_profile != read_profile)
		return NULL;
	struct file_source *part = part_of((const struct file_source *)source);
	part->counts_samples = true;
	return &part->source;
}

struct error *file_source_part(const struct source *source, const char *name, struct source **result)
{
	const struct file_source *files = (const struct file_source *)source;
	if (source->calls->free != free_files)
		return error_new(ERROR_USAGE,
				 "a server has no file '%s': only 'kernlight view' and captures have files", name);
	CLEANUP(buffer_release) struct buffer known = { 0 };
	for (size_t i = 0, first = 0; i < files->sample_ends.count; first = files->sample_ends.items[i++]) {
		buffer_printf(&known, "%s%s", i ? ", " : "", files->summary.files.items[i]);
		if (strcmp(files->summary.files.items[i], name))
			continue;
		struct file_source *part = part_of(files);
		part->samples.items = first ? files->samples.items + first : files->samples.items;
		part->samples.count = files->sample_ends.items[i] - first;
		*result = &part->source;
		return NULL;
	}
	return error_new(ERROR_USAGE, "there is no file '%s': give one of %s", name, buffer_text(&known));
}
