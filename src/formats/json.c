#include "formats/json.h"

#include <string.h>

#include "analysis/call_tree.h"
#include "analysis/lines.h"
#include "base/clock.h"
#include "base/text.h"

static json_t *reply_about(const struct profile *profile)
{
	return json_pack("{ss ss sI sI sI}", "type", dictionary_text(&profile->dictionary, profile->type), "unit",
			 dictionary_text(&profile->dictionary, profile->unit), "from_ms",
			 (json_int_t)(profile->from_ns / MILLISECOND_NS), "to_ms",
			 (json_int_t)(profile->to_ns / MILLISECOND_NS), "total", (json_int_t)profile->total);
}

static void column_add(json_t *columns, const char *name, json_t *value)
{
	json_array_append_new(json_object_get(columns, name), value);
}

/* Among equals the earlier wins, so a call that is kept has its parent kept too. */
static int compare_sizes(const void *left, const void *right, void *context)
{
	const struct call *calls = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	return COMPARE(calls[b].total, calls[a].total) ?: COMPARE(a, b);
}

typedef VEC(uint32_t) call_places;

/* Sorting a large tree would be most of a query's time, so what is far too small goes first, by powers of two. */
static void drop_tiny(const struct call *calls, call_places *places, size_t max_nodes)
{
	size_t counts[64] = { 0 }, larger = 0, kept = 0;
	int least = 63;
	vec_each(place, places)
		counts[63 - __builtin_clzll(calls[*place].total | 1)]++;
	while (least && (larger += counts[least]) < max_nodes)
		least--;
	vec_each(place, places)
		if ((calls[*place].total | 1) >> least)
			places->items[kept++] = *place;
	places->count = kept;
}

/* And their callers. */
static void show_largest(const struct call_tree *tree, call_places *places, size_t max_nodes, bool *is_shown)
{
	if (places->count > max_nodes) {
		drop_tiny(tree->calls.items, places, max_nodes);
		qsort_r(places->items, places->count, sizeof(*places->items), compare_sizes, tree->calls.items);
		places->count = max_nodes;
	}
	vec_each(place, places)
		for (uint32_t at = *place; !is_shown[at]; at = tree->calls.items[at].parent)
			is_shown[at] = true;
}

static void list_expanded(const struct call_tree *tree, struct expanded_calls expanded, call_places *places)
{
	CLEANUP(freep) uint16_t *depths = memory_new(tree->calls.count, sizeof(*depths));
	for (size_t i = 1, end = 0; i < tree->calls.count; i++) {
		const struct call *call = &tree->calls.items[i];
		depths[i] = depths[call->parent] + 1;
		if (i >= end && (!expanded.depth || depths[i] == expanded.depth) &&
		    text_starts_with(tree->functions.items[call->function].name, expanded.name))
			end = i + call->descendants + 1;
		if (i < end)
			vec_push(places, i);
	}
}

static bool *choose_shown(const struct call_tree *tree, size_t max_nodes, struct expanded_calls expanded)
{
	bool *is_shown = memory_new(tree->calls.count, sizeof(*is_shown));
	CLEANUP(vec_release) call_places places = { 0 };
	for (size_t i = 0; i < tree->calls.count; i++)
		vec_push(&places, i);
	show_largest(tree, &places, max_nodes, is_shown);
	places.count = 0;
	if (expanded.name)
		list_expanded(tree, expanded, &places);
	show_largest(tree, &places, max_nodes, is_shown);
	return is_shown;
}

static bool names_fit(const struct call_tree *tree, const bool *is_shown)
{
	CLEANUP(freep) bool *is_counted = memory_new(tree->functions.count, sizeof(*is_counted));
	size_t bytes = 0;
	for (size_t i = 0; i < tree->calls.count && bytes <= FLAMEGRAPH_MAX_NAME_BYTES; i++) {
		uint32_t function = tree->calls.items[i].function;
		if (!is_shown[i] || is_counted[function])
			continue;
		is_counted[function] = true;
		bytes += strlen(tree->functions.items[function].name) + strlen(tree->functions.items[function].file);
	}
	return bytes <= FLAMEGRAPH_MAX_NAME_BYTES;
}

/* Returns how many frames there now are. */
static size_t add_frame(json_t *frames, const struct function *function)
{
	column_add(frames, "name", json_string(function->name));
	column_add(frames, "kind", json_string(function_kind_name(function)));
	column_add(frames, "file", json_string(function->file));
	column_add(frames, "line", json_integer(function->line));
	return json_array_size(json_object_get(frames, "name"));
}

json_t *flamegraph_json(const struct profile *profile, size_t max_nodes)
{
	return flamegraph_json_expanded(profile, max_nodes, (struct expanded_calls){ 0 });
}

json_t *flamegraph_json_expanded(const struct profile *profile, size_t max_nodes, struct expanded_calls calls)
{
	CLEANUP(call_tree_release) struct call_tree tree = call_tree_of(profile);
	CLEANUP(freep) bool *is_shown = choose_shown(&tree, max_nodes, calls);
	while (max_nodes > 1 && !names_fit(&tree, is_shown)) {
		free(is_shown);
		is_shown = choose_shown(&tree, max_nodes /= 2, calls);
	}
	CLEANUP(freep) uint32_t *frame_numbers = memory_new(tree.functions.count, sizeof(*frame_numbers));
	CLEANUP(freep) uint32_t *places = memory_new(tree.calls.count, sizeof(*places));
	json_t *frames = json_pack("{s[] s[] s[] s[]}", "name", "kind", "file", "line");
	json_t *nodes = json_pack("{s[] s[] s[] s[]}", "parent", "frame", "total", "self");
	size_t kept = 0;
	for (size_t i = 0; i < tree.calls.count; i++) {
		const struct call *call = &tree.calls.items[i];
		if (!is_shown[i])
			continue;
		places[i] = kept++;
		if (!frame_numbers[call->function])
			frame_numbers[call->function] = add_frame(frames, &tree.functions.items[call->function]);
		column_add(nodes, "parent", json_integer(i ? (json_int_t)places[call->parent] : -1));
		column_add(nodes, "frame", json_integer(frame_numbers[call->function] - 1));
		column_add(nodes, "total", json_integer(call->total));
		column_add(nodes, "self", json_integer(call->self));
	}
	json_t *reply = reply_about(profile);
	json_object_set_new(reply, "frames", frames);
	json_object_set_new(reply, "nodes", nodes);
	json_object_set_new(reply, "hidden_nodes", json_integer(tree.calls.count - kept));
	return reply;
}

json_t *top_json(const struct profile *profile, size_t limit)
{
	CLEANUP(call_tree_release) struct call_tree tree = call_tree_of(profile);
	CLEANUP(vec_release) function_list top = call_tree_top(&tree);
	json_t *reply = reply_about(profile), *functions = json_array();
	for (size_t i = 0; i < MIN(top.count, limit); i++) {
		const struct function *function = top.items[i];
		json_array_append_new(functions,
				      json_pack("{ss ss ss sI sI sI}", "name", function->name, "kind",
						function_kind_name(function), "file", function->file, "line",
						(json_int_t)function->line, "self", (json_int_t)function->self, "total",
						(json_int_t)function->total));
	}
	json_object_set_new(reply, "functions", functions);
	json_object_set_new(reply, "more", json_integer(top.count - json_array_size(functions)));
	return reply;
}

json_t *lines_json(const struct profile *profile, struct function_name function, size_t limit)
{
	const struct dictionary *dictionary = &profile->dictionary;
	CLEANUP(function_lines_release) struct function_lines found = function_lines_of(profile, function);
	json_t *reply = reply_about(profile), *lines = json_array();
	for (size_t i = 0; i < MIN(found.lines.count, limit); i++) {
		const struct line_time *line = &found.lines.items[i];
		json_array_append_new(
			lines, json_pack("{ss sI sI sI ss}", "file", dictionary_text(dictionary, line->file), "line",
					 (json_int_t)line->line, "self", (json_int_t)line->self, "total",
					 (json_int_t)line->total, "callee", dictionary_text(dictionary, line->callee)));
	}
	json_int_t more = (json_int_t)(found.lines.count - json_array_size(lines));
	json_object_update_new(reply,
			       json_pack("{sI sI so sI}", "function_self", (json_int_t)found.self, "function_total",
					 (json_int_t)found.total, "lines", lines, "more", more));
	return reply;
}

struct label_total {
	const char *key, *value;
	int64_t total;
};

typedef VEC(struct label_total) label_totals;

static int compare_label_totals(const void *left, const void *right)
{
	const struct label_total *a = left, *b = right;
	return strcmp(a->key, b->key) ?: COMPARE(b->total, a->total) ?: strcmp(a->value, b->value);
}

static label_totals sum_labels(const struct profile *profile)
{
	const struct dictionary *dictionary = &profile->dictionary;
	CLEANUP(map_release) struct map sums = { 0 };
	vec_each(row, &profile->rows) {
		size_t count;
		const struct label *labels = dictionary_labels(dictionary, row->labels, &count);
		for (size_t i = 0; i < count; i++)
			value_add((int64_t *)&map_put(&sums, (uint64_t)labels[i].key << 32 | labels[i].value)->number,
				  row->value);
	}
	label_totals totals = { 0 };
	map_each(sum, &sums)
		vec_push(&totals,
			 (struct label_total){ dictionary_text(dictionary, sum->key >> 32),
					       dictionary_text(dictionary, (uint32_t)sum->key), sum->value.number });
	vec_sort(&totals, compare_label_totals);
	return totals;
}

json_t *labels_json(const struct profile *profile, size_t limit)
{
	CLEANUP(vec_release) label_totals totals = sum_labels(profile);
	json_t *reply = reply_about(profile), *labels = json_array();
	for (size_t first = 0, end = 0; first < totals.count; first = end) {
		json_t *values = json_array();
		for (; end < totals.count && totals.items[end].key == totals.items[first].key; end++)
			if (end - first < limit)
				json_array_append_new(values, json_pack("{ss sI}", "value", totals.items[end].value,
									"total", (json_int_t)totals.items[end].total));
		json_int_t more = end - first - json_array_size(values);
		json_array_append_new(labels, json_pack("{ss so sI}", "name", totals.items[first].key, "values", values,
							"more", more));
	}
	json_object_set_new(reply, "labels", labels);
	return reply;
}

bool flamegraph_json_write(const struct profile *profile, struct buffer *out)
{
	json_append_line(out, flamegraph_json(profile, FLAMEGRAPH_MAX_NODES));
	return true;
}

static int append_piece(const char *bytes, size_t size, void *out)
{
	buffer_append(out, bytes, size);
	return 0;
}

void json_append_line(struct buffer *out, json_t *value)
{
	json_dump_callback(value, append_piece, out, JSON_COMPACT);
	buffer_u8(out, '\n');
	json_decref(value);
}

json_t *json_text(const char *text)
{
	CLEANUP(buffer_release) struct buffer valid = { 0 };
	text_append_valid(&valid, text, strlen(text));
	return json_string(buffer_text(&valid));
}

json_t *label_set_json(const struct dictionary *dictionary, uint32_t set)
{
	json_t *object = json_object();
	size_t count;
	const struct label *labels = dictionary_labels(dictionary, set, &count);
	for (size_t i = 0; i < count; i++)
		json_object_set_new(object, dictionary_text(dictionary, labels[i].key),
				    json_string(dictionary_text(dictionary, labels[i].value)));
	return object;
}
