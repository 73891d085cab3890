#include "mutations.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "formats/foreign.h"
#include "formats/protobuf.h"

#define MOST_GROWTH 16

static size_t pick(unsigned *random, size_t count)
{
	return count ? rand_r(random) % count : 0;
}

static uint64_t edge_number(unsigned *random)
{
	static const uint64_t edges[] = { 0,
					  0,
					  4,
					  INT32_MAX,
					  UINT32_MAX,
					  FOREIGN_LATEST_NS,
					  INT64_MAX / 1000,
					  INT64_MAX / 2,
					  INT64_MAX - SECOND_NS,
					  INT64_MAX };
	return edges[pick(random, COUNT_OF(edges))] + pick(random, 5) - 2;
}

static void append_rest(struct buffer *out, struct cursor in)
{
	buffer_append(out, in.at, cursor_left(&in));
}

/* Takes the bytes for a run of varints, or else changes them as they are. */
static void change_run(struct cursor in, unsigned *random, struct buffer *out)
{
	size_t size = cursor_left(&in), kept = pick(random, size);
	if (!size || !pick(random, 3)) {
		uint8_t *bytes = buffer_reserve(out, size + MOST_GROWTH);
		cursor_copy(&in, bytes, size);
		out->size += LLVMFuzzerMutate(bytes, size, size + MOST_GROWTH);
		return;
	}
	while (kept && in.at[kept - 1] & 0x80)
		kept--;
	buffer_append(out, cursor_take(&in, kept), kept);
	cursor_varint(&in);
	buffer_varint(out, edge_number(random) << pick(random, 2));
	append_rest(out, in);
}

/* 0 if it is no message. */
static size_t count_fields(struct cursor in)
{
	size_t count = 0;
	for (struct protobuf_field field; protobuf_next(&in, &field);)
		count++;
	return in.failed ? 0 : count;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the input is long
static void change_message(struct cursor in, unsigned *random, struct buffer *out)
{
	size_t count = count_fields(in);
	if (!count) {
		change_run(in, random, out);
		return;
	}
	const uint8_t *first = in.at, *start;
	struct protobuf_field field = { 0 };
	size_t skipped = pick(random, count);
	do
		start = in.at;
	while (protobuf_next(&in, &field) && skipped--);
	buffer_append(out, first, start - first);
	CLEANUP(buffer_release) struct buffer inner = { 0 };
	if (!pick(random, 6)) {
		for (size_t copies = pick(random, 2) * 2; copies--;)
			buffer_append(out, start, in.at - start);
	} else if (field.wire_type == PROTOBUF_BYTES) {
		change_message(field.bytes, random, &inner);
		protobuf_nest(out, field.number, &inner);
	} else {
		(field.wire_type == PROTOBUF_VARINT ? protobuf_number : protobuf_fixed64)(out, field.number,
											  edge_number(random));
	}
	append_rest(out, in);
}

static void change_protobuf(struct bytes input, unsigned *random, struct buffer *out)
{
	change_message(cursor_over(input.start, input.size), random, out);
}

static void change_batch(struct bytes input, unsigned *random, struct buffer *out)
{
	struct cursor in = cursor_over(input.start, input.size);
	struct batch_header header;
	cursor_copy(&in, &header, sizeof(header));
	uint64_t chosen = pick(random, SECTION_END);
	if (!chosen)
		*(pick(random, 2) ? &header.start_ns : &header.end_ns) = (int64_t)edge_number(random);
	buffer_append(out, &header, sizeof(header));
	while (cursor_left(&in)) {
		CLEANUP(buffer_release) struct buffer changed = { 0 };
		uint64_t tag = cursor_varint(&in);
		struct cursor section = cursor_slice(&in, cursor_varint(&in));
		if (tag == chosen)
			change_run(section, random, &changed);
		else
			append_rest(&changed, section);
		buffer_varint(out, tag);
		buffer_varint(out, changed.size);
		buffer_append(out, changed.bytes, changed.size);
	}
}

static void change_digits(struct bytes input, unsigned *random, struct buffer *out)
{
	size_t start = pick(random, input.size), end;
	while (start < input.size && !isdigit(input.start[start]))
		start++;
	for (end = start; end < input.size && isdigit(input.start[end]);)
		end++;
	buffer_append(out, input.start, start);
	buffer_printf(out, "%" PRId64, (int64_t)(edge_number(random) / (pick(random, 2) ? 1 : 1000)));
	buffer_append(out, input.start + end, input.size - end);
}

mutation *mutation_for(const char *target)
{
	static const struct {
		const char *target;
		mutation *change;
	} mutations[] = {
		{ "pprof", change_protobuf },	   { "otlp", change_protobuf },	       { "batch", change_batch },
		{ "folded", change_digits },	   { "perf_script", change_digits },   { "pytorch", change_digits },
		{ "request_text", change_digits }, { "workload_text", change_digits },
	};
	for (size_t i = 0; i < COUNT_OF(mutations); i++)
		if (!strcmp(mutations[i].target, target))
			return mutations[i].change;
	return NULL;
}
