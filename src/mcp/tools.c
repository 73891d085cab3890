/* The tables of tools and their parameters, from which come both the schemas and the checks of a call. */
#include "mcp/tools.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "net/http_client.h"

#define TEXT_MAX_BYTES 4096

enum parameter_type {
	STRING,
	INTEGER,
	NUMBER,
	BOOLEAN
};
static const char *const type_names[] = { "string", "integer", "number", "boolean" };

static const struct parameter {
	const char *name;
	enum parameter_type type;
	bool is_the_apis; /* it has the same name and meaning in the API's queries */
	const char *description;
	int64_t min, max, usual;
} parameters[] = {
	{ "type", STRING, true, "Sample type: cpu (the default), off-cpu, gpu, gpu-idle, or another that is listed" },
	{ "where", STRING, true, "Label selector, as in {job=\"train\",pod=~\"web-.*\",rank!=\"0\"}; {} is all" },
	{ "from", STRING, true,
	  "RFC 3339, Unix seconds or now-15m. Default: an hour before `to`, or all of the files" },
	{ "to", STRING, true, "End of the range, written like `from`. Default: now" },
	{ "capture", STRING, true, "Id of a closed capture, to read instead of the continuous data" },
	{ "before_where", STRING, true, "Replaces `where` for the baseline" },
	{ "before_from", STRING, true, "Replaces `from` for the baseline" },
	{ "before_to", STRING, true, "Replaces `to` for the baseline" },
	{ "before_capture", STRING, true, "Id of a capture to take as the baseline" },
	{ "before_file", STRING, true, "A listed file to take as the baseline" },
	{ "after_where", STRING, true, "Replaces `where` for the side under suspicion" },
	{ "after_from", STRING, true, "Replaces `from` for that side" },
	{ "after_to", STRING, true, "Replaces `to` for that side" },
	{ "after_capture", STRING, true, "Id of a capture to take as that side" },
	{ "after_file", STRING, true, "A listed file to take as that side" },
	{ "absolute", BOOLEAN, true, "Compare amounts and not shares; only if both sides did the same work" },
	{ "limit", INTEGER, false, "The most rows of each list", 1, 200, 20 },
	{ "function", STRING, false, "A function's name as other tools print it, without the (file:line)" },
	{ "python_only", BOOLEAN, false, "Leave out native and kernel frames; their time goes to their callers" },
	{ "max_chars", INTEGER, false, "Size budget of the answer", 500, 50000, 6000 },
	{ "metric", STRING, true, "A listed metric, to get its values over time" },
	{ "stat", STRING, true, "With `metric`: mean, min, max, sum, rate, count, or a percentile such as p99" },
	{ "by", STRING, true, "Labels to group by, with commas between" },
	{ "price", NUMBER, true, "Cost of one GPU-hour", 0, 1000000 },
	{ "seconds", INTEGER, false, "How long to record, or to look back", 1, 600, 10 },
	{ "look_back", BOOLEAN, false, "Take the seconds just past from the flight recorders, instead of recording" },
	{ "title", STRING, false, "A note of what the capture is for" },
};

#define RANGE "where from to "
#define SELECTION "type " RANGE "capture "

static const struct tool {
	const char *name;
	tool_runner *run;
	const char *parameters; /* each followed by a space */
	const char *description;
	const char *required;
	bool needs_captures, has_effect;
} tools[] = {
	{ "list_profiles", tool_list_profiles, SELECTION "limit ",
	  "List what is profiled: sample types, the span of the data, files, each label's values by cost, and the "
	  "total "
	  "over time. Call this first." },
	{ "top_functions", tool_top_functions, SELECTION "limit ",
	  "The functions that cost most by self time, with total time, file and hottest line." },
	{ "flamegraph", tool_flamegraph, SELECTION "function python_only max_chars ",
	  "The call tree as indented text, pruned to a size budget. With `function`, only what is below that one." },
	{ "callers_and_callees", tool_callers_and_callees, SELECTION "function python_only limit ",
	  "Who calls one function and what it calls, with the cost of each.", "function" },
	{ "compare", tool_compare,
	  SELECTION "before_where before_from before_to before_capture before_file after_where after_from after_to "
		    "after_capture after_file absolute limit ",
	  "Find a regression: the functions whose share grew or shrank beyond sampling noise between two time ranges, "
	  "versions, ranks, captures or files. More load or a longer range is no change." },
	{ "why", tool_why, RANGE "capture ",
	  "Why GPUs were idle or hung (data loader, syncs, launches, a slow rank...), largest cause first, with the "
	  "line "
	  "of code and what to try." },
	{ "gpu_metrics", tool_gpu_metrics, RANGE "metric stat by limit ",
	  "Each GPU's utilization, memory, power, temperature, throttling, errors and holders, and the names of all "
	  "GPU "
	  "and inference metrics. With `metric`, that one over time." },
	{ "gpu_ledger", tool_gpu_ledger, RANGE "by price ",
	  "GPU-hours held, busy and idle, with energy, cost and the main cause of idling, by namespace or other "
	  "labels." },
	{ "list_captures", tool_list_captures, "capture limit ",
	  "List detailed captures. With `capture`, that one's state and who took part.", .needs_captures = true },
	{ "start_capture", tool_start_capture, "where seconds look_back title ",
	  "Take a detailed trace of the matching GPU processes, which slows them a little meanwhile. Needs an admin's "
	  "token. Returns at once; when list_captures shows it closed, pass its id to other tools as `capture`.",
	  "where", true, true },
};

static bool takes(const struct tool *tool, const char *name)
{
	for (const char *at = tool->parameters; *at; at = strchr(at, ' ') + 1)
		if (strcspn(at, " ") == strlen(name) && text_starts_with(at, name))
			return true;
	return false;
}

static const struct parameter *find_parameter(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(parameters); i++)
		if (!strcmp(parameters[i].name, name))
			return &parameters[i];
	return NULL;
}

static json_t *schema_of(const struct tool *tool)
{
	json_t *properties = json_object();
	for (const struct parameter *each = parameters; each < parameters + COUNT_OF(parameters); each++) {
		if (!takes(tool, each->name))
			continue;
		json_t *schema = json_pack("{ss ss}", "type", type_names[each->type], "description", each->description);
		if (each->max) {
			field_set_number(schema, "minimum", each->min);
			field_set_number(schema, "maximum", each->max);
		}
		if (each->usual)
			field_set_number(schema, "default", each->usual);
		json_object_set_new(properties, each->name, schema);
	}
	return json_pack("{ss so so* sb}", "type", "object", "properties", properties, "required",
			 tool->required ? json_pack("[s]", tool->required) : NULL, "additionalProperties", false);
}

json_t *tools_describe(const struct mcp_api *api)
{
	json_t *list = json_array();
	for (const struct tool *tool = tools; tool < tools + COUNT_OF(tools); tool++)
		if (api->has_captures || !tool->needs_captures)
			json_array_append_new(list,
					      json_pack("{ss ss so s{sb sb sb}}", "name", tool->name, "description",
							tool->description, "inputSchema", schema_of(tool),
							"annotations", "readOnlyHint", !tool->has_effect,
							"destructiveHint", false, "openWorldHint", false));
	return list;
}

static struct error *check_value(const struct parameter *parameter, const json_t *value)
{
	double number = json_number_value(value);
	if (parameter->type == STRING && (!json_is_string(value) || json_string_length(value) > TEXT_MAX_BYTES))
		return error_new(ERROR_USAGE, "'%s' must be a string of up to %d bytes", parameter->name,
				 TEXT_MAX_BYTES);
	if (parameter->type == BOOLEAN && !json_is_boolean(value))
		return error_new(ERROR_USAGE, "'%s' must be true or false", parameter->name);
	if (parameter->max &&
	    (!json_is_number(value) || number < (double)parameter->min || number > (double)parameter->max ||
	     (parameter->type == INTEGER && number != floor(number))))
		return error_new(ERROR_USAGE, "'%s' must be a%s number from %" PRId64 " to %" PRId64, parameter->name,
				 parameter->type == INTEGER ? " whole" : "", parameter->min, parameter->max);
	return NULL;
}

/* A misspelled argument is refused, since ignoring it would answer another question. Null and "" are absent. */
static struct error *read_arguments(const struct tool *tool, const json_t *given, json_t *arguments)
{
	for (size_t i = 0; i < COUNT_OF(parameters); i++)
		if (parameters[i].usual)
			field_set_number(arguments, parameters[i].name, parameters[i].usual);
	json_each_member(at, given) {
		const char *name = json_object_iter_key(at);
		json_t *value = json_object_iter_value(at);
		const struct parameter *parameter = takes(tool, name) ? find_parameter(name) : NULL;
		if (!parameter)
			return error_new(ERROR_USAGE, "%s has no argument '%.100s'. It takes: %s", tool->name, name,
					 tool->parameters);
		if (json_is_null(value) || (json_is_string(value) && !json_string_length(value)))
			continue;
		TRY(check_value(parameter, value));
		if (parameter->type == INTEGER)
			field_set_number(arguments, name, (int64_t)json_number_value(value));
		else
			json_object_set(arguments, name, value);
	}
	if (tool->required && !json_object_get(arguments, tool->required))
		return error_new(ERROR_USAGE, "%s needs the argument '%s'", tool->name, tool->required);
	return NULL;
}

static struct error *tool_fetch(const struct tool_call *call, const char *route, const json_t *arguments,
				struct buffer *body)
{
	CLEANUP(buffer_release) struct buffer path = { 0 };
	buffer_printf(&path, "/api/v1/%s", route);
	json_each_member(at, arguments) {
		const json_t *value = json_object_iter_value(at);
		CLEANUP(freep) char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
		const struct parameter *parameter = find_parameter(json_object_iter_key(at));
		if (parameter && parameter->is_the_apis)
			http_path_add(&path, parameter->name, json_string_value(value) ?: text);
	}
	return call->api->call(call->api->context, buffer_text(&path), NULL, body);
}

struct error *tool_ask(const struct tool_call *call, const char *route, const json_t *arguments, json_t **reply)
{
	CLEANUP(buffer_release) struct buffer body = { 0 };
	TRY(tool_fetch(call, route, arguments, &body));
	*reply = json_loads(buffer_text(&body), 0, NULL);
	if (!json_is_object(*reply))
		return error_new(ERROR_CORRUPT, "the reply is not a Kernlight server's: check the address");
	return NULL;
}

/* Characters that a model reads and the person who checks on it cannot see: joiners, direction marks and tags. */
static bool is_invisible(const uint8_t *at)
{
	return (at[0] == 0xe2 && at[1] == 0x80 &&
		((at[2] >= 0x8b && at[2] <= 0x8f) || (at[2] >= 0xa8 && at[2] <= 0xae))) ||
	       (at[0] == 0xe2 && at[1] == 0x81 && at[2] >= 0xa0 && at[2] <= 0xaf) || (at[0] == 0xf3 && at[1] == 0xa0);
}

static json_t *visible_text(struct buffer *text)
{
	CLEANUP(buffer_release) struct buffer valid = { 0 };
	text_append_valid(&valid, buffer_text(text), MIN(text->size, RESULT_MAX_BYTES));
	if (text->size > RESULT_MAX_BYTES)
		buffer_string(&valid, "\n[cut at the size limit: narrow the selection]");
	uint8_t *to = (uint8_t *)buffer_text(&valid);
	for (const uint8_t *from = to; *from;) {
		size_t hidden = is_invisible(from) ? (*from == 0xf3 ? 4 : 3) : 0;
		*to++ = hidden ? '?' : *from;
		from += MAX(hidden, 1);
	}
	return json_stringn((const char *)valid.bytes, to - valid.bytes);
}

json_t *tools_call(const struct mcp_api *api, const char *name, const json_t *given)
{
	const struct tool *tool = tools;
	while (tool < tools + COUNT_OF(tools) &&
	       (strcmp(tool->name, name) || (tool->needs_captures && !api->has_captures)))
		tool++;
	if (tool == tools + COUNT_OF(tools))
		return NULL;
	json_auto_t *arguments = json_object();
	struct tool_call call = { api, arguments };
	CLEANUP(error_freep) struct error *error = read_arguments(tool, given, arguments) ?: tool->run(&call);
	if (error) {
		call.out.size = 0;
		text_append_printable(&call.out, error->message);
		buffer_u8(&call.out, '\n');
	}
	if (error && call.found_nothing)
		error_free(tool_write_inventory(&call));
	json_t *text = visible_text(&call.out);
	buffer_release(&call.out);
	return json_pack("{s[{ss so}] sb}", "content", "type", "text", "text", text, "isError", !!error);
}
