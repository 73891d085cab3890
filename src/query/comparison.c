#include "query/comparison.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "formats/json_fields.h"
#include "query/file_source.h"

static const char *const side_names[] = { "before", "after" };

void comparison_release(struct comparison *comparison)
{
	for (int side = 0; side < SIDE_COUNT; side++) {
		profile_free(TAKE(comparison->sides[side].profile));
		free(TAKE(comparison->sides[side].samples.row_periods));
		free(TAKE(comparison->sides[side].why_empty));
	}
}

/* Leaves `events` alone if nothing counts them. */
static struct error *read_events(const struct query *query, const struct profile *profile, struct profile **events)
{
	struct query counting = *query;
	if (noise_needs_own_count(profile)) {
		CLEANUP(source_freep) struct source *counts = counting.source = file_source_counting(query->source);
		return counts ? query_profile(&counting, PROFILE_FUNCTIONS, events) : NULL;
	}
	counting.scan.type = noise_counting_type(profile);
	if (!counting.scan.type || !summary_find_type(&query->summary, counting.scan.type))
		return NULL;
	return query_profile(&counting, PROFILE_FUNCTIONS, events);
}

static struct error *read_side(struct comparison_side *side, struct source *source, const struct question *question)
{
	CLEANUP(query_freep) struct query *query = NULL;
	CLEANUP(profile_freep) struct profile *events = NULL;
	TRY(query_new(source, question, &query));
	TRY(query_profile(query, PROFILE_FUNCTIONS, &side->profile));
	TRY(read_events(query, side->profile, &events));
	side->samples = noise_sample_size(side->profile, events);
	if (side->profile->total)
		return NULL;
	json_auto_t *timeline = NULL;
	TRY(query_timeline(query, 1, &timeline));
	side->why_empty = text_copy(field_text(timeline, "why_empty"));
	return NULL;
}

static const char *unit_of(const struct profile *profile)
{
	return dictionary_text(&profile->dictionary, profile->unit);
}

struct error *comparison_read(struct comparison *comparison, int side, struct source *source, struct question question)
{
	const struct profile *before = comparison->sides[BEFORE].profile;
	if (before && !(question.type && *question.type))
		question.type = dictionary_text(&before->dictionary, before->type);
	struct error *error = read_side(&comparison->sides[side], source, &question);
	if (error)
		return error_wrap(error, "%s", side_names[side]);
	const char *unit = unit_of(comparison->sides[side].profile);
	if (before && strcmp(unit_of(before), unit))
		return error_new(ERROR_USAGE, "%s is in %s before and in %s after: choose a type that both have alike",
				 question.type, unit_of(before), unit);
	return NULL;
}

static json_t *side_json(const struct comparison_side *side)
{
	static const char *const bases[] = {
		[SAMPLES_BY_PERIOD] = "period", [SAMPLES_COUNTED] = "counted", [SAMPLES_ASSUMED] = "assumed"
	};
	const struct profile *profile = side->profile;
	double samples = fmin(round((double)profile->total / side->samples.period), 0x1p62);
	return json_pack("{sI sI sI sI ss}", "from_ms", (json_int_t)(profile->from_ns / MILLISECOND_NS), "to_ms",
			 (json_int_t)(profile->to_ns / MILLISECOND_NS), "total", (json_int_t)profile->total, "samples",
			 (json_int_t)samples, "samples_basis", bases[side->samples.basis]);
}

/* With the line that is hottest now, if it still runs. */
static struct function function_at(const struct diff *diff, uint32_t id)
{
	struct function function = diff->trees[AFTER].functions.items[id];
	function.line = function.line ?: diff->trees[BEFORE].functions.items[id].line;
	return function;
}

static json_t *function_json(const struct diff *diff, const struct function_change *change)
{
	struct function after = function_at(diff, change->function);
	const struct function *before = &diff->trees[BEFORE].functions.items[change->function];
	return json_pack("{ss ss ss sI sI sI sI sI sf sb sf sb sf sb}", "name", after.name, "kind",
			 function_kind_name(&after), "file", after.file, "line", (json_int_t)after.line, "before_self",
			 (json_int_t)before->self, "before_total", (json_int_t)before->total, "self",
			 (json_int_t)after.self, "total", (json_int_t)after.total, "change", change->main.percent,
			 "significant", change->main.is_significant, "self_change", change->self.percent,
			 "self_significant", change->self.is_significant, "total_change", change->total.percent,
			 "total_significant", change->total.is_significant);
}

static void add_functions(json_t *reply, const struct diff *diff, size_t limit)
{
	size_t grew = 0, shrank = 0;
	vec_each(change, &diff->functions) {
		grew += change->main.is_significant && change->main.percent > 0;
		shrank += change->main.is_significant && change->main.percent < 0;
	}
	/* However much grew, up to half of the list is kept for what shrank. */
	size_t grown_limit = limit - MIN(shrank, limit / 2);
	json_t *functions = json_object_get(reply, "functions");
	for (size_t i = 0; i < diff->functions.count && json_array_size(functions) < limit; i++)
		if (i < grown_limit || i >= grew)
			json_array_append_new(functions, function_json(diff, &diff->functions.items[i]));
	field_set_number(reply, "grew", (int64_t)grew);
	field_set_number(reply, "shrank", (int64_t)shrank);
	field_set_number(reply, "more", (int64_t)(diff->functions.count - json_array_size(functions)));
}

/* Its larger share, which is never above its parent's. */
static double weight_of(const struct diff *diff, uint32_t call)
{
	const struct call *before = diff->trees[BEFORE].calls.items, *after = diff->trees[AFTER].calls.items;
	return fmax((double)before[call].total / (double)before->total,
		    (double)after[call].total / (double)after->total);
}

static int compare_weights(const void *left, const void *right, void *diff)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	return COMPARE(weight_of(diff, b), weight_of(diff, a)) ?: COMPARE(a, b);
}

static int compare_places(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* The places of the `count` heaviest calls come first, depth first. */
static uint32_t *choose_calls(struct diff *diff, size_t count)
{
	size_t all = diff->trees[AFTER].calls.count;
	uint32_t *calls = memory_new(all, sizeof(*calls));
	for (size_t i = 0; i < all; i++)
		calls[i] = i;
	if (count < all) {
		qsort_r(calls, all, sizeof(*calls), compare_weights, diff);
		qsort(calls, count, sizeof(*calls), compare_places);
	}
	return calls;
}

/* Takes an array with one value for each column, in their order. */
static void add_row(json_t *columns, json_t *row)
{
	size_t index = 0;
	json_each_member(at, columns)
		json_array_append(json_object_iter_value(at), json_array_get(row, index++));
	json_decref(row);
}

static void add_tree(json_t *reply, struct diff *diff, size_t max_nodes)
{
	const struct call_tree *tree = &diff->trees[AFTER];
	size_t count = MIN(max_nodes, tree->calls.count), frame_count = 0;
	CLEANUP(freep) uint32_t *chosen = choose_calls(diff, count);
	CLEANUP(freep) uint32_t *nodes = memory_new(tree->calls.count, sizeof(*nodes));
	CLEANUP(freep) uint32_t *frames = memory_new(tree->functions.count, sizeof(*frames));
	for (size_t node = 0; node < count; node++) {
		const struct call *after = &tree->calls.items[chosen[node]];
		const struct call *before = &diff->trees[BEFORE].calls.items[chosen[node]];
		nodes[chosen[node]] = node;
		if (!frames[after->function]) {
			struct function function = function_at(diff, after->function);
			frames[after->function] = ++frame_count;
			add_row(json_object_get(reply, "frames"),
				json_pack("[sssI]", function.name, function_kind_name(&function), function.file,
					  (json_int_t)function.line));
		}
		add_row(json_object_get(reply, "nodes"),
			json_pack("[iiIIIIb]", node ? (int)nodes[after->parent] : -1, (int)frames[after->function] - 1,
				  (json_int_t)after->total, (json_int_t)after->self, (json_int_t)before->total,
				  (json_int_t)before->self, diff_of_call(diff, chosen[node]).is_significant));
	}
	field_set_number(reply, "hidden_nodes", (int64_t)(tree->calls.count - count));
}

json_t *comparison_json(const struct comparison *comparison)
{
	const struct comparison_side *before = &comparison->sides[BEFORE], *after = &comparison->sides[AFTER];
	json_t *reply = json_pack("{ss ss sb so so s[] si si si s{s[] s[] s[] s[]} s{s[] s[] s[] s[] s[] s[] s[]} si}",
				  "type", dictionary_text(&after->profile->dictionary, after->profile->type), "unit",
				  unit_of(after->profile), "absolute", comparison->is_absolute, "before",
				  side_json(before), "after", side_json(after), "functions", "grew", 0, "shrank", 0,
				  "more", 0, "frames", "name", "kind", "file", "line", "nodes", "parent", "frame",
				  "total", "self", "before_total", "before_self", "significant", "hidden_nodes", 0);
	if (before->why_empty || after->why_empty) {
		json_object_set_new(reply, "why_empty",
				    json_sprintf("%s: %s", side_names[before->why_empty ? BEFORE : AFTER],
						 before->why_empty ?: after->why_empty));
		return reply;
	}
	struct diff_side sides[] = { { before->profile, before->samples }, { after->profile, after->samples } };
	CLEANUP(diff_freep) struct diff *diff = diff_new(sides, comparison->is_absolute);
	add_functions(reply, diff, comparison->max_functions);
	add_tree(reply, diff, comparison->max_nodes);
	return reply;
}
