#include "server/capture_report.h"

#include <ctype.h>
#include <inttypes.h>
#include <xxhash.h>

#include "base/buffer.h"
#include "formats/json_fields.h"
#include "model/vocabulary.h"
#include "net/capture_protocol.h"

#define MAX_LABELS 32
#define LABELS_MAX_BYTES 2048
#define TEXT_MAX_BYTES 256
#define REASON_MAX_BYTES 1024
#define NAME_PART_MAX_BYTES 32

struct error *participant_check_id(const char *what, const char *id)
{
	size_t size = 0;
	while (id && id[size] && (isalnum((unsigned char)id[size]) || strchr("-_.", id[size])))
		size++;
	if (!size || id[size] || size > PARTICIPANT_ID_MAX_BYTES)
		return error_new(ERROR_USAGE, "the %s's id is missing or wrong: give up to %d letters, digits and -_.",
				 what, PARTICIPANT_ID_MAX_BYTES);
	return NULL;
}

static json_t *labels_of(const json_t *given)
{
	json_t *labels = json_object();
	size_t size = 0;
	json_each_member(at, given) {
		const char *key = json_object_iter_key(at), *value = field_text(given, key);
		size_t cost = strlen(key) + strnlen(value, TEXT_MAX_BYTES);
		if (!*value || size + cost > LABELS_MAX_BYTES || json_object_size(labels) == MAX_LABELS)
			continue;
		size += cost;
		json_object_set_new(labels, key, json_shortened(value, TEXT_MAX_BYTES));
	}
	return labels;
}

static void add_name_part(struct buffer *name, const char *prefix, const char *text)
{
	size_t start = name->size;
	for (; *text && name->size - start < NAME_PART_MAX_BYTES; text++) {
		if (name->size == start && isalnum((unsigned char)*text))
			buffer_string(name, prefix);
		if (isalnum((unsigned char)*text) || (name->size > start && strchr("-_", *text)))
			buffer_u8(name, *text);
	}
	if (name->size > start)
		buffer_u8(name, '_');
}

/* Labels only make it readable: the hash is what tells processes apart. */
static json_t *file_name_of(const char *participant, const char *id, const char *node, const json_t *labels)
{
	CLEANUP(buffer_release) struct buffer name = { 0 };
	add_name_part(&name, "rank", field_text(labels, LABEL_RANK));
	add_name_part(&name, "", node);
	add_name_part(&name, "", field_text(labels, "process"));
	add_name_part(&name, "", field_text(labels, "pid"));
	uint64_t hash = XXH3_64bits_withSeed(id, strlen(id), XXH3_64bits(participant, strlen(participant)));
	return json_sprintf("%s%012" PRIx64 ".klight", buffer_text(&name), hash >> 16);
}

static struct error *check_state(const char *state)
{
	static const char *const states[] = { "recording", "done", "exited", "failed" };
	for (size_t i = 0; i < COUNT_OF(states); i++)
		if (!strcmp(state, states[i]))
			return NULL;
	return error_new(ERROR_USAGE, "a process's state cannot be '%.40s': give recording, done, exited or failed",
			 state);
}

static struct error *merge_process(json_t *entry, const json_t *given)
{
	const char *id = field_text(given, "id");
	TRY(participant_check_id("process", id));
	TRY(check_state(field_text(given, "state")));
	json_t *processes = json_object_get(entry, "processes"), *labels = labels_of(json_object_get(given, "labels"));
	json_t *file = json_incref(json_object_get(json_object_get(processes, id), "file"))
			       ?: file_name_of(field_text(entry, "id"), id, field_text(entry, "node"), labels);
	json_object_set_new(processes, id,
			    json_pack("{sososs so}", "file", file, "labels", labels, "state",
				      field_text(given, "state"), "reason",
				      json_shortened(field_text(given, "reason"), REASON_MAX_BYTES)));
	if (json_object_size(processes) > PARTICIPANT_MAX_PROCESSES)
		return error_new(ERROR_LIMIT,
				 "the participant is over the limit of %d processes in one capture: narrow --where",
				 PARTICIPANT_MAX_PROCESSES);
	return NULL;
}

struct error *capture_report_merge(json_t *entry, const char *participant, const json_t *report)
{
	static const char *const texts[] = { "node", "kind" };
	static const char *const numbers[] = { "clock_offset_ns", "clock_uncertainty_ns" };
	if (!json_is_object(report))
		return error_new(ERROR_USAGE,
				 "the report is not a JSON object: see docs/reference/capture-protocol.md");
	field_set_text(entry, "id", participant);
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		json_object_set_new(entry, texts[i], json_shortened(field_text(report, texts[i]), TEXT_MAX_BYTES));
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		if (json_is_integer(json_object_get(report, numbers[i])))
			field_set_number(entry, numbers[i], field_number(report, numbers[i]));
	json_object_set_new(entry, "done", json_boolean(field_flag(report, "done")));
	if (!json_object_get(entry, "processes"))
		json_object_set_new(entry, "processes", json_object());
	json_each(process, json_object_get(report, "processes"))
		TRY(merge_process(entry, process));
	json_t *others = json_array();
	json_each(labels, json_object_get(report, "others"))
		if (!json_object_size(json_object_get(entry, "processes")) &&
		    json_array_size(others) < PARTICIPANT_MAX_OTHERS)
			json_array_append_new(others, labels_of(labels));
	json_object_set_new(entry, "others", others);
	return NULL;
}
