/* The tools that an assistant may call. Each answers in text, which is kept short because a model pays to read it. */
#pragma once

#include "formats/json_fields.h"
#include "mcp/mcp.h"

#define RESULT_MAX_BYTES 60000

/* The list for `tools/list`, as a new reference. */
json_t *tools_describe(const struct mcp_api *api);
/* The result for `tools/call`, as a new reference; NULL if there is no such tool. */
json_t *tools_call(const struct mcp_api *api, const char *name, const json_t *arguments);

/* For the tools themselves */

struct tool_call {
	const struct mcp_api *api;
	json_t *arguments; /* checked against the tool's parameters, with their defaults */
	struct buffer out;
	bool found_nothing; /* then the error that the tool returns is followed by what does exist */
};

/*
 * Reads the JSON of a route below /api/v1/, with those of `arguments` that the API knows added to its query.
 * The caller drops the reply, even after an error.
 */
struct error *tool_ask(const struct tool_call *call, const char *route, const json_t *arguments, json_t **reply);
/* The same for a route that gives a profile, with an error if that is empty. Writes its type, total and range. */
struct error *tool_ask_profile(struct tool_call *call, const char *route, json_t **reply);
struct error *tool_found_nothing(struct tool_call *call, const char *why);

void tool_write_range(struct tool_call *call, const json_t *reply);
/* As a selector, which can be passed back. */
void tool_write_labels(struct tool_call *call, const json_t *labels);
/* The types, times and labels that there are, whatever the call selected. */
struct error *tool_write_inventory(struct tool_call *call);

typedef struct error *tool_runner(struct tool_call *call);
tool_runner tool_list_profiles, tool_top_functions, tool_flamegraph, tool_callers_and_callees, tool_compare, tool_why,
	tool_gpu_metrics, tool_gpu_ledger, tool_list_captures, tool_start_capture;
