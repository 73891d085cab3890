/* What there is to ask about: the tool that lists it, and the answer to a question that found nothing. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "formats/quantity.h"
#include "mcp/tools.h"
#include "query/moment.h"

#define VALUE_MAX_BYTES 200
#define MAX_FILES 50
#define MAX_LOSSES 3

static struct moment moment_in(const json_t *reply, const char *key)
{
	return moment_of(MIN(MAX(field_number(reply, key), 0), INT64_MAX / MILLISECOND_NS) * MILLISECOND_NS);
}

void tool_write_range(struct tool_call *call, const json_t *reply)
{
	buffer_printf(&call->out, "from %s to %s", moment_in(reply, "from_ms").text, moment_in(reply, "to_ms").text);
}

/* As JSON has it, which is how selectors do. */
static void write_quoted(struct tool_call *call, const char *text)
{
	json_auto_t *shortened = json_shortened(text, VALUE_MAX_BYTES);
	CLEANUP(freep) char *quoted = json_dumps(shortened, JSON_ENCODE_ANY);
	text_append_printable(&call->out, quoted ?: "");
}

void tool_write_labels(struct tool_call *call, const json_t *labels)
{
	size_t count = 0;
	buffer_u8(&call->out, '{');
	json_each_member(at, labels) {
		buffer_string(&call->out, count++ ? "," : "");
		text_append_printable(&call->out, json_object_iter_key(at));
		buffer_u8(&call->out, '=');
		write_quoted(call, json_string_value(json_object_iter_value(at)) ?: "");
	}
	buffer_u8(&call->out, '}');
}

struct error *tool_found_nothing(struct tool_call *call, const char *why)
{
	call->found_nothing = true;
	return error_new(ERROR_NOT_FOUND, "Nothing was found: %s.", why);
}

static void write_total(struct tool_call *call, const json_t *reply)
{
	const char *unit = field_text(reply, "unit");
	text_append_printable(&call->out, field_text(reply, "type"));
	buffer_printf(&call->out, ": %s ", quantity_of(field_number(reply, "total"), unit).text);
	text_append_printable(&call->out, strcmp(unit, "nanoseconds") ? unit : "in all");
	buffer_string(&call->out, ", ");
	tool_write_range(call, reply);
	buffer_u8(&call->out, '\n');
}

/* Warns of what was dropped from the selection. */
static struct error *tool_write_losses(struct tool_call *call)
{
	json_auto_t *reply = NULL;
	TRY(tool_ask(call, "losses", call->arguments, &reply));
	const json_t *losses = json_object_get(reply, "losses");
	for (size_t i = 0; i < MIN(json_array_size(losses), MAX_LOSSES); i++) {
		const json_t *loss = json_array_get(losses, i);
		CLEANUP(freep)
		char *line = text_format("Warning: %" PRId64 " %.60s: %.160s", field_number(loss, "count"),
					 field_text(loss, "what"), field_text(loss, "why"));
		text_append_printable(&call->out, line);
		buffer_u8(&call->out, '\n');
	}
	if (json_array_size(losses) > MAX_LOSSES)
		buffer_printf(&call->out, "and %zu more warnings\n", json_array_size(losses) - MAX_LOSSES);
	return NULL;
}

struct error *tool_ask_profile(struct tool_call *call, const char *route, json_t **reply)
{
	TRY(tool_ask(call, route, call->arguments, reply));
	if (field_number(*reply, "total")) {
		write_total(call, *reply);
		return tool_write_losses(call);
	}
	json_auto_t *timeline = NULL;
	TRY(tool_ask(call, "timeline?points=1", call->arguments, &timeline));
	return tool_found_nothing(call, field_text(timeline, "why_empty"));
}

static void write_status(struct tool_call *call, const json_t *status)
{
	struct buffer *out = &call->out;
	const json_t *files = json_object_get(status, "files");
	if (!field_number(status, "batches"))
		return;
	buffer_printf(out, "\nThe data runs from %s to %s. It is now %s.\nTypes:", moment_in(status, "first_ms").text,
		      moment_in(status, "last_ms").text, moment_in(status, "now_ms").text);
	json_each(type, json_object_get(status, "types")) {
		buffer_u8(out, ' ');
		write_quoted(call, field_text(type, "name"));
	}
	for (size_t i = 0; i < MIN(json_array_size(files), MAX_FILES); i++) {
		buffer_string(out, i ? " " : "\nFiles: ");
		write_quoted(call, json_string_value(json_array_get(files, i)) ?: "");
	}
	if (json_array_size(files) > MAX_FILES)
		buffer_printf(out, " and %zu more", json_array_size(files) - MAX_FILES);
	json_each(warning, json_object_get(status, "warnings")) {
		buffer_string(out, "\nWarning: ");
		text_append_printable(out, json_string_value(warning) ?: "");
	}
	buffer_u8(out, '\n');
}

static void write_label_values(struct tool_call *call, const json_t *reply)
{
	buffer_string(&call->out, "Labels, with each value's share:\n");
	json_each(label, json_object_get(reply, "labels")) {
		buffer_string(&call->out, "  ");
		text_append_printable(&call->out, field_text(label, "name"));
		json_each(value, json_object_get(label, "values")) {
			buffer_string(&call->out, value_index ? ", " : ": ");
			write_quoted(call, field_text(value, "value"));
			buffer_printf(&call->out, " %.1f%%",
				      percent_of(field_number(value, "total"), field_number(reply, "total")));
		}
		if (field_number(label, "more"))
			buffer_printf(&call->out, " and %" PRId64 " more", field_number(label, "more"));
		buffer_u8(&call->out, '\n');
	}
}

/* Gives up the selector, then the range too, until there are labels to show. */
struct error *tool_write_inventory(struct tool_call *call)
{
	json_auto_t *wider = json_copy(call->arguments), *status = NULL;
	json_object_del(wider, "where");
	TRY(tool_ask(call, "status", wider, &status));
	write_status(call, status);
	for (int attempt = 0; attempt < 2; attempt++) {
		json_auto_t *labels = NULL;
		TRY(tool_ask(call, "labels?limit=20", wider, &labels));
		if (field_number(labels, "total")) {
			write_total(call, labels);
			write_label_values(call, labels);
			break;
		}
		field_set_text(wider, "from", moment_in(status, "first_ms").text);
		json_object_set_new(wider, "to", json_sprintf("%" PRId64, field_number(status, "last_ms") / 1000 + 1));
	}
	return NULL;
}

static void write_timeline(struct tool_call *call, const json_t *timeline)
{
	buffer_printf(&call->out, "Total in each %g s from %s:", (double)field_number(timeline, "step_ms") / 1000,
		      moment_in(timeline, "start_ms").text);
	json_each(value, json_object_get(timeline, "values"))
		buffer_printf(&call->out, "%s %s", value_index ? "," : "",
			      quantity_of(json_integer_value(value), field_text(timeline, "unit")).text);
	buffer_u8(&call->out, '\n');
}

struct error *tool_list_profiles(struct tool_call *call)
{
	json_auto_t *labels = NULL, *status = NULL, *timeline = NULL;
	CLEANUP(freep) char *route = text_format("labels?limit=%" PRId64, field_number(call->arguments, "limit"));
	TRY(tool_ask_profile(call, route, &labels));
	TRY(tool_ask(call, "timeline?points=24", call->arguments, &timeline));
	TRY(tool_ask(call, "status", call->arguments, &status));
	write_label_values(call, labels);
	write_timeline(call, timeline);
	write_status(call, status);
	return NULL;
}
