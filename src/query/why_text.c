/* The reply of `why` for a terminal. Every text in it goes through text_append_printable(). */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "formats/json_fields.h"
#include "formats/quantity.h"
#include "model/vocabulary.h"
#include "query/moment.h"
#include "query/why.h"

#define WIDTH 100
#define INDENT "        "
#define FIELD_COLUMN 15
#define NAME_MAX_BYTES 100
/* Of a stack's frames, around the one to lead with. */
#define CALLERS_SHOWN 3
#define CALLEES_SHOWN 5
#define MAX_LOSSES 5

static struct quantity time_in(const json_t *object, const char *key)
{
	return quantity_of(field_number(object, key), UNIT_NANOSECONDS);
}

/* Breaks lines between words, or before each " > " if `is_stack`. */
static void write_field(const char *label, const char *text, bool is_stack, struct buffer *out)
{
	CLEANUP(buffer_release) struct buffer safe = { 0 };
	text_append_printable(&safe, text);
	buffer_printf(out, INDENT "%-*s", FIELD_COLUMN - (int)strlen(INDENT), label);
	size_t column = FIELD_COLUMN;
	for (const char *word = buffer_text(&safe); *word;) {
		size_t size = (strstr(word + 1, is_stack ? " > " : " ") ?: strchr(word, 0)) - word;
		if (column > FIELD_COLUMN && column + size > WIDTH) {
			buffer_printf(out, "\n%*s", FIELD_COLUMN, "");
			column = FIELD_COLUMN;
			word++, size--;
		}
		buffer_append(out, word, size);
		column += size;
		word += size;
	}
	buffer_u8(out, '\n');
}

static void append_name(const json_t *frame, struct buffer *out)
{
	const char *name = field_text(frame, "name");
	size_t size = strnlen(name, NAME_MAX_BYTES);
	while (size && (name[size] & 0xc0) == 0x80)
		size--;
	buffer_printf(out, "%.*s%s", (int)size, name, name[size] ? "..." : "");
}

static bool is_kind(const json_t *frame, const char *kind)
{
	return !strcmp(field_text(frame, "kind"), kind);
}

static void append_lead(const json_t *place, struct buffer *out)
{
	const json_t *frame = json_object_get(place, "frame");
	int64_t line = field_number(frame, "line");
	if (line)
		buffer_printf(out, "%s:%lld in ", field_text(frame, "file"), (long long)line);
	if (json_is_object(frame))
		append_name(frame, out);
	else
		append_name(json_array_get(json_object_get(place, "stack"), 0), out);
	if (!line && is_kind(frame, "native"))
		buffer_printf(out, " in %s", field_text(frame, "file"));
}

/* Of native frames, only CUDA's calls and the last say anything, unless the program itself is native. */
static bool is_worth_showing(const json_t *stack, size_t index, const json_t *lead)
{
	const json_t *frame = json_array_get(stack, index), *next = json_array_get(stack, index + 1);
	if (!is_kind(frame, "native"))
		return !is_kind(frame, "kernel");
	return !json_is_object(lead) || is_kind(lead, "native") ||
	       !(is_kind(next, "native") || is_kind(next, "python") || is_kind(next, "range")) ||
	       text_starts_with(field_text(frame, "name"), "cuda");
}

static void append_stack(const json_t *place, struct buffer *out)
{
	const json_t *stack = json_object_get(place, "stack"), *lead = json_object_get(place, "frame");
	CLEANUP(vec_release) VEC(const json_t *) frames = { 0 };
	size_t lead_at = 0;
	for (size_t i = 0; i < json_array_size(stack); i++) {
		if (json_equal(json_array_get(stack, i), lead))
			lead_at = frames.count;
		if (is_worth_showing(stack, i, lead))
			vec_push(&frames, json_array_get(stack, i));
	}
	bool skips = false;
	for (size_t i = 0; i < frames.count; i++) {
		bool skipped = skips;
		skips = i + CALLERS_SHOWN < lead_at || (i > lead_at + 1 && i + CALLEES_SHOWN - 1 < frames.count);
		if (skips && skipped)
			continue;
		buffer_printf(out, "%s%s", i ? " > " : "", skips ? "..." : "");
		if (!skips)
			append_name(frames.items[i], out);
	}
}

/* `amount` may be "". */
static void write_lead(const char *label, const json_t *place, const char *amount, struct buffer *out)
{
	CLEANUP(buffer_release) struct buffer text = { 0 };
	append_lead(place, &text);
	if (*amount)
		buffer_printf(&text, " (%s)", amount);
	write_field(label, buffer_text(&text), true, out);
}

static void write_stack(const json_t *place, struct buffer *out)
{
	CLEANUP(buffer_release) struct buffer text = { 0 };
	append_stack(place, &text);
	write_field("stack", buffer_text(&text), true, out);
}

static void write_places(const json_t *places, struct buffer *out)
{
	for (size_t i = 0; i < json_array_size(places); i++) {
		const json_t *place = json_array_get(places, i);
		if (!json_is_object(json_object_get(place, "frame")) &&
		    json_array_size(json_object_get(place, "stack")) < 2)
			continue;
		write_lead(i ? "also" : "at", place, time_in(place, "time_ns").text, out);
		if (!i)
			write_stack(place, out);
	}
}

static void write_finding(const json_t *finding, struct buffer *out)
{
	double share = json_number_value(json_object_get(finding, "share"));
	double job_share = json_number_value(json_object_get(finding, "job_share"));
	buffer_printf(out, "\n%5.1f%%  ", 100 * share);
	text_append_printable(out, field_text(finding, "title"));
	buffer_printf(out, " (%s)\n", time_in(finding, "time_ns").text);
	if (job_share != share) {
		CLEANUP(freep)
		char *job = text_format("%s: %.1f%% of its own GPU time",
					*field_text(finding, "job") ? field_text(finding, "job") : "(none)",
					100 * job_share);
		write_field("job", job, false, out);
	}
	write_field("what", field_text(finding, "detail"), false, out);
	write_places(json_object_get(finding, "places"), out);
	const json_t *lost_at = json_array_get(json_object_get(finding, "lost_at"), 0);
	if (lost_at)
		write_lead("waits", lost_at, time_in(lost_at, "time_ns").text, out);
	write_field("try", field_text(finding, "advice"), false, out);
}

static bool is_next_rank(const json_t *ranks, size_t index)
{
	int64_t before, after;
	return index && text_to_integer(json_string_value(json_array_get(ranks, index - 1)) ?: "", &before) &&
	       text_to_integer(json_string_value(json_array_get(ranks, index)) ?: "", &after) && before < after &&
	       after - 1 == before;
}

/* As in "ranks 0-2, 4". */
static void append_ranks(const json_t *ranks, int64_t processes, struct buffer *out)
{
	size_t count = json_array_size(ranks);
	if (count)
		buffer_string(out, count > 1 ? "ranks " : "rank ");
	else
		buffer_printf(out, "%lld process%s", (long long)processes, processes == 1 ? "" : "es");
	for (size_t i = 0; i < count; i++) {
		if (is_next_rank(ranks, i) && is_next_rank(ranks, i + 1))
			continue;
		buffer_string(out, is_next_rank(ranks, i) ? "-" : i ? ", " : "");
		text_append_printable(out, json_string_value(json_array_get(ranks, i)) ?: "");
	}
}

static void write_whereabouts(const json_t *group, struct buffer *out)
{
	static const char *const keys[] = { "node", "process", "pid", "thread" };
	const json_t *labels = json_object_get(group, "labels");
	CLEANUP(buffer_release) struct buffer text = { 0 };
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		if (*field_text(labels, keys[i]))
			buffer_printf(&text, "%s%s=%s", text.size ? " " : "", keys[i], field_text(labels, keys[i]));
	if (text.size)
		write_field(field_number(group, "count") > 1 ? "first" : "in", buffer_text(&text), false, out);
}

static void write_group(const json_t *group, struct buffer *out)
{
	const json_t *place = json_object_get(group, "place"), *unfinished = json_object_get(group, "unfinished");
	buffer_string(out, "\n  ");
	append_ranks(json_object_get(group, "ranks"), field_number(group, "count"), out);
	buffer_string(out, ": ");
	text_append_printable(out, field_text(group, "state"));
	if (field_number(group, "stuck_ns"))
		buffer_printf(out, " for at least %s", time_in(group, "stuck_ns").text);
	buffer_string(out, json_is_true(json_object_get(group, "differs")) ? "  <- differs\n" : "\n");
	write_whereabouts(group, out);
	if (json_is_object(place)) {
		write_lead("at", place, "", out);
		write_stack(place, out);
	}
	if (json_is_object(unfinished) && !json_equal(unfinished, place)) {
		write_lead("launch", unfinished, "never finished", out);
		write_stack(unfinished, out);
	}
}

static void write_hang(const json_t *hang, int64_t time_ms, struct buffer *out)
{
	const json_t *groups = json_object_get(hang, "groups");
	json_auto_t *odd = json_array();
	int64_t odd_count = 0;
	for (size_t i = 0; i < json_array_size(groups); i++) {
		const json_t *group = json_array_get(groups, i);
		if (json_is_true(json_object_get(group, "differs"))) {
			json_array_extend(odd, json_object_get(group, "ranks"));
			value_add(&odd_count, field_number(group, "count"));
		}
	}
	buffer_string(out, *field_text(hang, "job") ? "HANG in job " : "HANG");
	text_append_printable(out, field_text(hang, "job"));
	buffer_printf(out, " as of %s: ",
		      moment_of(MIN(MAX(time_ms, 0), INT64_MAX / MILLISECOND_NS) / 1000 * SECOND_NS).text);
	if (odd_count) {
		append_ranks(odd, odd_count, out);
		buffer_printf(out, " differ%s from the rest. Start there.\n", odd_count > 1 ? "" : "s");
	} else {
		buffer_string(out, "no rank stands out.\nLook for a rank that is not traced, collectives that do not "
				   "match, a failed link or GPU,\nor a kernel that is merely long.\n");
	}
	for (size_t i = 0; i < json_array_size(groups); i++)
		write_group(json_array_get(groups, i), out);
	if (field_number(hang, "more"))
		buffer_printf(out, "\n  and %lld more groups of ranks\n", (long long)field_number(hang, "more"));
	buffer_u8(out, '\n');
}

static int compare_losses(const void *left, const void *right)
{
	return COMPARE(field_number(*(json_t *const *)right, "count"), field_number(*(json_t *const *)left, "count"));
}

static void write_losses(const json_t *list, struct buffer *out)
{
	CLEANUP(vec_release) VEC(json_t *) losses = { 0 };
	for (size_t i = 0; i < json_array_size(list); i++)
		vec_push(&losses, json_array_get(list, i));
	vec_sort(&losses, compare_losses);
	if (losses.count)
		buffer_string(out, "\nThe data is incomplete:\n");
	for (size_t i = 0; i < MIN(losses.count, MAX_LOSSES); i++) {
		const json_t *loss = losses.items[i];
		const char *node = field_text(json_object_get(loss, "labels"), "node");
		CLEANUP(freep)
		char *line = text_format("  %s%s%lld %s: %s", node, *node ? ": " : "",
					 (long long)field_number(loss, "count"), field_text(loss, "what"),
					 field_text(loss, "why"));
		text_append_printable(out, line);
		buffer_u8(out, '\n');
	}
	if (losses.count > MAX_LOSSES)
		buffer_printf(out, "  and %zu more; --json has them all\n", losses.count - MAX_LOSSES);
}

static void write_list(const json_t *reply, struct buffer *out)
{
	const json_t *findings = json_object_get(reply, "findings");
	for (size_t i = 0; i < json_array_size(findings); i++)
		write_finding(json_array_get(findings, i), out);
	if (field_number(reply, "more"))
		buffer_printf(out, "\nand %lld more; choose a job with --where\n",
			      (long long)field_number(reply, "more"));
}

static void write_findings(const json_t *reply, struct buffer *out)
{
	const json_t *findings = json_object_get(reply, "findings");
	int64_t window_ns = field_number(reply, "window_ns");
	buffer_printf(out, "GPU time: %s, of which %.1f%% busy and %.1f%% idle.\n", time_in(reply, "window_ns").text,
		      percent_of(field_number(reply, "busy_ns"), window_ns),
		      percent_of(field_number(reply, "idle_ns"), window_ns));
	write_list(reply, out);
	if (!json_array_size(findings) && !json_array_size(json_object_get(reply, "hangs")))
		buffer_printf(out, "\nnothing large found: no cause takes %.0f%% of a job's GPU time\n",
			      100 * FINDING_LEAST_SHARE);
}

void why_write_text(const json_t *reply, struct buffer *out)
{
	const json_t *hangs = json_object_get(reply, "hangs");
	for (size_t i = 0; i < json_array_size(hangs); i++)
		write_hang(json_array_get(hangs, i), field_number(reply, "hangs_at_ms"), out);
	if (*field_text(reply, "why_empty")) {
		buffer_string(out,
			      json_array_size(json_object_get(reply, "findings")) ? "Only metrics: " : "No GPU data: ");
		text_append_printable(out, field_text(reply, "why_empty"));
		buffer_string(out, ".\n");
		write_list(reply, out);
	} else {
		write_findings(reply, out);
	}
	write_losses(json_object_get(reply, "losses"), out);
}
