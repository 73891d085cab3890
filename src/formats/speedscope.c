/* speedscope's own JSON: one "sampled" profile, with a sample for each stack. */
#include <inttypes.h>
#include <string.h>

#include "analysis/call_tree.h"
#include "formats/format.h"
#include "formats/json.h"
#include "model/vocabulary.h"

#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

static void write_frames(const struct call_tree *tree, struct buffer *out)
{
	vec_each(function, &tree->functions) {
		if (out->size > FORMAT_MAX_BYTES)
			return;
		const char *name = function == tree->functions.items ? "[unknown]" : function->name;
		json_t *frame = json_pack("{ss ss*}", "name", name, "file", *function->file ? function->file : NULL);
		if (function->line)
			json_object_set_new(frame, "line", json_integer(function->line));
		buffer_string(out, function == tree->functions.items ? "" : ",");
		json_append_line(out, frame);
	}
}

/* The root's frame stands for samples that have no stack. */
static bool write_stacks(const struct call_tree *tree, struct buffer *out)
{
	CLEANUP(freep) size_t *path_sizes = memory_new(tree->calls.count, sizeof(*path_sizes));
	CLEANUP(buffer_release) struct buffer path = { 0 };
	const char *separator = "";
	for (size_t i = 0; i < tree->calls.count && out->size <= FORMAT_MAX_BYTES; i++) {
		const struct call *call = &tree->calls.items[i];
		path.size = path_sizes[call->parent];
		buffer_printf(&path, "%s%" PRIu32, path.size ? "," : "", call->function);
		path_sizes[i] = i ? path.size : 0;
		if (call->self) {
			buffer_printf(out, "%s[%s]", separator, buffer_text(&path));
			separator = ",\n";
		}
	}
	return out->size <= FORMAT_MAX_BYTES;
}

static void write_weights(const struct call_tree *tree, struct buffer *out)
{
	const char *separator = "";
	vec_each(call, &tree->calls) {
		if (call->self) {
			buffer_printf(out, "%s%" PRId64, separator, call->self);
			separator = ",";
		}
	}
}

bool speedscope_write(const struct profile *profile, struct buffer *out)
{
	CLEANUP(call_tree_release) struct call_tree tree = call_tree_of(profile);
	const char *unit = dictionary_text(&profile->dictionary, profile->unit);
	json_auto_t *type = json_text(dictionary_text(&profile->dictionary, profile->type));
	CLEANUP(freep) char *name = json_dumps(type, JSON_ENCODE_ANY);
	buffer_string(out, "{\"$schema\":\"" SCHEMA "\",\"exporter\":\"kernlight " KERNLIGHT_VERSION
			   "\",\"shared\":{\"frames\":[\n");
	write_frames(&tree, out);
	buffer_printf(out,
		      "]},\"profiles\":[{\"type\":\"sampled\",\"name\":%s,\"unit\":\"%s\",\"startValue\":0,"
		      "\"endValue\":%" PRId64 ",\"samples\":[\n",
		      name, strcmp(unit, UNIT_NANOSECONDS) && strcmp(unit, UNIT_BYTES) ? "none" : unit, profile->total);
	if (!write_stacks(&tree, out))
		return false;
	buffer_string(out, "],\"weights\":[");
	write_weights(&tree, out);
	buffer_string(out, "]}]}\n");
	return true;
}
