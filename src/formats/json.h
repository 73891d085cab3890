/* A profile as the JSON of docs/api.md. Each result is a new reference. */
#pragma once

#include <jansson.h>

#include "analysis/shape.h"

#define FLAMEGRAPH_MAX_NODES 200000
/* Functions share a long path in a profile, and each repeats it in JSON. Past this, fewer nodes are given. */
#define FLAMEGRAPH_MAX_NAME_BYTES (64u << 20)

json_t *flamegraph_json(const struct profile *profile, size_t max_nodes);

/* The calls whose names start so, at that depth or, if it is 0, at any. A NULL name stands for none. */
struct expanded_calls {
	const char *name;
	uint32_t depth;
};

/* With as many nodes again from under those calls. */
json_t *flamegraph_json_expanded(const struct profile *profile, size_t max_nodes, struct expanded_calls calls);
json_t *lines_json(const struct profile *profile, struct function_name function, size_t limit);
json_t *top_json(const struct profile *profile, size_t limit);
/* Each label's values, by their totals. */
json_t *labels_json(const struct profile *profile, size_t limit);

/* The flamegraph with as many nodes as are allowed. */
bool flamegraph_json_write(const struct profile *profile, struct buffer *out);
/* Appends `value` as one line, and drops the reference. */
void json_append_line(struct buffer *out, json_t *value);
json_t *label_set_json(const struct dictionary *dictionary, uint32_t set);
/* A string from bytes that may not be UTF-8. */
json_t *json_text(const char *text);
