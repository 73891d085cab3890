#include "capture/excerpt.h"

#include <string.h>
#include <xxhash.h>

#include "analysis/translator.h"
#include "model/batch_format.h"
#include "model/vocabulary.h"

struct cutter {
	const struct excerpt_options *options;
	const struct batch *from;
	struct batch *to;
	struct translator ids;
	bool *is_own; /* by label set */
};

static int64_t inside(const struct cutter *cutter, int64_t time_ns)
{
	return MIN(MAX(time_ns, cutter->options->window.start_ns), cutter->options->window.stop_ns);
}

static int64_t corrected(const struct cutter *cutter, int64_t time_ns)
{
	return MAX(inside(cutter, time_ns) + cutter->options->offset_ns, 0);
}

/* A wait is stamped with its end, and counts for as much of it as lies in the window. */
static void cut_samples(struct cutter *cutter)
{
	bool is_wait[BATCH_MAX_TYPES];
	const struct dictionary *words = &cutter->from->dictionary;
	vec_each(type, &cutter->from->types) {
		is_wait[cutter->to->types.count] = !strcmp(dictionary_text(words, type->name), TYPE_OFF_CPU);
		vec_push(&cutter->to->types, (struct sample_type){ translate_string(&cutter->ids, type->name),
								   translate_string(&cutter->ids, type->unit) });
	}
	vec_each(sample, &cutter->from->samples) {
		int64_t time_ns = sample->time_ns, value = sample->value;
		if (is_wait[sample->type])
			value = inside(cutter, time_ns) - inside(cutter, time_ns - value);
		else if (!window_overlaps(cutter->options->window, time_ns, time_ns))
			continue;
		if (value && cutter->is_own[sample->labels])
			vec_push(&cutter->to->samples,
				 (struct sample){ corrected(cutter, time_ns), value, sample->type,
						  translate_label_set(&cutter->ids, sample->labels),
						  translate_stack(&cutter->ids, sample->stack) });
	}
}

static void cut_spans(struct cutter *cutter)
{
	vec_each(span, &cutter->from->spans) {
		if (!cutter->is_own[span->labels] ||
		    !window_overlaps(cutter->options->window, span->start_ns, span->end_ns))
			continue;
		/* Gaps are cut at a window's edges, so those outside touch it. */
		if (span->kind == SPAN_GAP && inside(cutter, span->start_ns) == inside(cutter, span->end_ns))
			continue;
		struct span copy = *span;
		copy.start_ns = corrected(cutter, span->start_ns);
		copy.end_ns = corrected(cutter, span->end_ns);
		copy.labels = translate_label_set(&cutter->ids, span->labels);
		copy.name = translate_string(&cutter->ids, span->name);
		copy.stack = translate_stack(&cutter->ids, span->stack);
		vec_push(&cutter->to->spans, copy);
	}
}

static void cut_points(struct cutter *cutter)
{
	vec_each(point, &cutter->from->points)
		if (cutter->is_own[point->labels] &&
		    window_overlaps(cutter->options->window, point->time_ns, point->time_ns))
			batch_add_point(cutter->to, dictionary_text(&cutter->from->dictionary, point->metric),
					translate_label_set(&cutter->ids, point->labels),
					corrected(cutter, point->time_ns), point->value);
}

static void copy_losses(struct cutter *cutter)
{
	vec_each(loss, &cutter->from->losses)
		vec_push(&cutter->to->losses, (struct loss){ translate_string(&cutter->ids, loss->what),
							     translate_string(&cutter->ids, loss->why), loss->count });
}

struct batch *excerpt_of(const struct batch *piece, const struct excerpt_options *options)
{
	CLEANUP(batch_freep) struct batch *batch = batch_new();
	CLEANUP(freep) bool *is_own = memory_new(piece->dictionary.label_sets.count, sizeof(bool));
	for (size_t set = 0; set < piece->dictionary.label_sets.count; set++)
		is_own[set] = slice_pid_of(&piece->dictionary, set) == options->pid;
	struct cutter cutter = { options, piece, batch, translator_between(&piece->dictionary, &batch->dictionary),
				 is_own };
	XXH128_hash_t id =
		XXH3_128bits_withSeed(piece->id, sizeof(piece->id),
				      XXH3_64bits_withSeed(&options->window, sizeof(options->window), options->pid));
	memcpy(batch->id, &id, sizeof(batch->id));
	batch->start_ns = corrected(&cutter, piece->start_ns);
	batch->end_ns = corrected(&cutter, piece->end_ns);
	batch->origin = translate_label_set(&cutter.ids, piece->origin);
	cut_samples(&cutter);
	cut_spans(&cutter);
	cut_points(&cutter);
	if (options->with_losses && window_overlaps(options->window, piece->start_ns, piece->end_ns))
		copy_losses(&cutter);
	translator_release(&cutter.ids);
	return batch->samples.count || batch->spans.count || batch->points.count || batch->losses.count ? TAKE(batch)
													: NULL;
}
