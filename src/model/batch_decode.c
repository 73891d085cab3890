#include <math.h>
#include <string.h>
#include <zstd.h>

#include "model/batch_format.h"
#include "unwind/cursor.h"

/* A number below `limit`. One that is not fails the cursor and reads as 0, which is a valid id of every kind. */
static uint64_t read_below(struct cursor *in, uint64_t limit)
{
	uint64_t value = cursor_varint(in);
	if (value < limit)
		return value;
	cursor_fail(in);
	return 0;
}

static uint32_t read_string_id(struct cursor *in, const struct batch *batch)
{
	return read_below(in, batch->dictionary.strings.count);
}

/* An entry that repeats an earlier one would shift every id after it. */
static void expect_id(struct cursor *in, uint32_t id, size_t expected)
{
	if (id != expected)
		cursor_fail(in);
}

static struct error *read_strings(struct cursor *in, size_t count, struct batch *batch)
{
	for (size_t id = 1; id <= count && !in->failed; id++) {
		const char *text = cursor_string(in);
		size_t size = strlen(text);
		if (size > STRING_MAX_BYTES)
			return error_new(ERROR_LIMIT, "the batch is over the limit of %d bytes in a string: shorten it",
					 STRING_MAX_BYTES);
		expect_id(in, dictionary_string_sized(&batch->dictionary, text, size), id);
	}
	return NULL;
}

static struct error *read_frames(struct cursor *in, size_t count, struct batch *batch)
{
	for (size_t id = 1; id <= count && !in->failed; id++) {
		struct frame frame = { .kind = read_below(in, FRAME_KIND_COUNT) };
		frame.name = read_string_id(in, batch);
		frame.file = read_string_id(in, batch);
		frame.line = read_below(in, UINT32_MAX + 1ull);
		frame.build_id = read_string_id(in, batch);
		frame.offset = cursor_varint(in);
		expect_id(in, dictionary_frame(&batch->dictionary, &frame), id);
	}
	return NULL;
}

static struct error *read_stacks(struct cursor *in, size_t count, struct batch *batch)
{
	CLEANUP(freep) uint16_t *depths = memory_new(count + 1, sizeof(*depths));
	uint64_t frame = 0;
	for (size_t id = 1; id <= count && !in->failed; id++) {
		size_t parent = id - read_below(in, id + 1);
		frame += (uint64_t)cursor_zigzag(in);
		if (parent == id || !frame || frame >= batch->dictionary.frames.count) {
			cursor_fail(in);
			break;
		}
		if (depths[parent] == STACK_MAX_FRAMES)
			return error_new(ERROR_LIMIT,
					 "the batch is over the limit of %d frames in a stack: cut its stacks shorter",
					 STACK_MAX_FRAMES);
		depths[id] = depths[parent] + 1;
		expect_id(in, dictionary_stack(&batch->dictionary, parent, frame), id);
	}
	return NULL;
}

static struct error *read_label_sets(struct cursor *in, size_t count, struct batch *batch)
{
	for (size_t id = 1; id <= count && !in->failed; id++) {
		struct label labels[LABELS_MAX];
		size_t label_count = cursor_varint(in);
		if (label_count > LABELS_MAX)
			return error_new(ERROR_LIMIT,
					 "the batch is over the limit of %d labels on a sample: send fewer",
					 LABELS_MAX);
		for (size_t i = 0; i < label_count; i++) {
			labels[i].key = read_string_id(in, batch);
			labels[i].value = read_string_id(in, batch);
		}
		expect_id(in, dictionary_label_set(&batch->dictionary, labels, label_count), id);
	}
	return NULL;
}

/* This section's leading number is an id, not a count. */
static struct error *read_origin(struct cursor *in, size_t label_set, struct batch *batch)
{
	if (label_set < batch->dictionary.label_sets.count)
		batch->origin = label_set;
	else
		cursor_fail(in);
	return NULL;
}

static struct error *read_types(struct cursor *in, size_t count, struct batch *batch)
{
	for (size_t i = 0; i < count; i++) {
		struct sample_type type = { .name = read_string_id(in, batch) };
		type.unit = read_string_id(in, batch);
		vec_each(earlier, &batch->types)
			if (earlier->name == type.name)
				cursor_fail(in);
		if (!type.name)
			cursor_fail(in);
		vec_push(&batch->types, type);
	}
	return NULL;
}

static struct error *read_samples(struct cursor *in, size_t count, struct batch *batch)
{
	vec_reserve(&batch->samples, count);
	batch->samples.count = count;
	int64_t time_ns = batch->start_ns;
	vec_each(sample, &batch->samples) {
		if (__builtin_add_overflow(time_ns, cursor_zigzag(in), &time_ns) || time_ns < 0)
			cursor_fail(in);
		sample->time_ns = time_ns;
	}
	vec_each(sample, &batch->samples)
		sample->type = read_below(in, batch->types.count);
	vec_each(sample, &batch->samples)
		sample->labels = read_below(in, batch->dictionary.label_sets.count);
	vec_each(sample, &batch->samples)
		sample->stack = read_below(in, batch->dictionary.stacks.count);
	vec_each(sample, &batch->samples)
		sample->value = read_below(in, INT64_MAX + 1ull);
	return NULL;
}

static struct error *read_losses(struct cursor *in, size_t count, struct batch *batch)
{
	for (size_t i = 0; i < count; i++) {
		struct loss loss = { .what = read_string_id(in, batch) };
		loss.why = read_string_id(in, batch);
		loss.count = cursor_varint(in);
		vec_push(&batch->losses, loss);
	}
	return NULL;
}

static struct error *read_spans(struct cursor *in, size_t count, struct batch *batch)
{
	struct span span = { .start_ns = batch->start_ns };
	for (size_t i = 0; i < count && !in->failed; i++) {
		if (__builtin_add_overflow(span.start_ns, cursor_zigzag(in), &span.start_ns) || span.start_ns < 0 ||
		    __builtin_add_overflow(span.start_ns, cursor_varint(in), &span.end_ns))
			cursor_fail(in);
		span.correlation += (uint64_t)cursor_zigzag(in);
		vec_push(&batch->spans, span);
	}
	vec_each(rest, &batch->spans) {
		rest->kind = read_below(in, SPAN_KIND_COUNT);
		rest->track = read_below(in, UINT32_MAX + 1ull);
		rest->labels = read_below(in, batch->dictionary.label_sets.count);
		rest->name = read_string_id(in, batch);
		rest->stack = read_below(in, batch->dictionary.stacks.count);
		rest->bytes = read_below(in, INT64_MAX + 1ull);
		rest->block = rest->kind == SPAN_KERNEL ? read_below(in, UINT32_MAX + 1ull) : 0;
	}
	return NULL;
}

static struct error *read_points(struct cursor *in, size_t count, struct batch *batch)
{
	struct point point = { .time_ns = batch->start_ns };
	for (size_t i = 0; i < count && !in->failed; i++) {
		if (__builtin_add_overflow(point.time_ns, cursor_zigzag(in), &point.time_ns) || point.time_ns < 0)
			cursor_fail(in);
		vec_push(&batch->points, point);
	}
	vec_each(rest, &batch->points) {
		rest->metric = read_string_id(in, batch);
		rest->labels = read_below(in, batch->dictionary.label_sets.count);
	}
	vec_each(rest, &batch->points)
		if (!cursor_copy(in, &rest->value, sizeof(rest->value)) || !isfinite(rest->value) || !rest->metric)
			cursor_fail(in);
	return NULL;
}

static const struct section_reader {
	const char *name;
	size_t limit;
	/* Damage fails the cursor. An error is for a limit. */
	struct error *(*read)(struct cursor *in, size_t count, struct batch *batch);
} readers[SECTION_END] = {
	[SECTION_STRINGS] = { "strings", BATCH_MAX_ITEMS, read_strings },
	[SECTION_FRAMES] = { "frames", BATCH_MAX_ITEMS, read_frames },
	[SECTION_STACKS] = { "stacks", BATCH_MAX_ITEMS, read_stacks },
	[SECTION_LABEL_SETS] = { "label sets", BATCH_MAX_ITEMS, read_label_sets },
	[SECTION_ORIGIN] = { "origin labels", BATCH_MAX_ITEMS, read_origin },
	[SECTION_TYPES] = { "types", BATCH_MAX_TYPES, read_types },
	[SECTION_SAMPLES] = { "samples", BATCH_MAX_ITEMS, read_samples },
	[SECTION_LOSSES] = { "losses", BATCH_MAX_LOSSES, read_losses },
	[SECTION_SPANS] = { "spans", BATCH_MAX_SPANS, read_spans },
	[SECTION_POINTS] = { "points", BATCH_MAX_POINTS, read_points },
};

static struct error *read_section(const struct section_reader *reader, struct cursor *in, struct batch *batch)
{
	uint64_t count = cursor_varint(in);
	if (count > reader->limit)
		return error_new(ERROR_LIMIT, "the batch has more %s than the limit of %zu: send smaller batches",
				 reader->name, reader->limit);
	TRY(reader->read(in, count, batch));
	if (in->failed || cursor_left(in))
		return error_new(ERROR_CORRUPT, "the batch's %s are malformed", reader->name);
	return NULL;
}

static struct error *read_sections(struct cursor *in, struct batch *batch)
{
	for (uint64_t previous_tag = 0; cursor_left(in);) {
		uint64_t tag = cursor_varint(in);
		struct cursor section = cursor_slice(in, cursor_varint(in));
		if (in->failed || tag <= previous_tag)
			return error_new(ERROR_CORRUPT, "the batch's sections are cut short or out of order");
		if (tag < SECTION_END)
			TRY(read_section(&readers[tag], &section, batch));
		previous_tag = tag;
	}
	return NULL;
}

struct error *batch_decode_header(const void *bytes, size_t size, struct batch_header *header)
{
	struct cursor in = cursor_over(bytes, size);
	if (size && memcmp(bytes, BATCH_MAGIC, MIN(size, sizeof(header->magic))))
		return error_new(ERROR_CORRUPT, "this is not a Kernlight batch");
	if (!cursor_copy(&in, header, sizeof(*header)))
		return error_new(ERROR_TRUNCATED, "the batch ends inside its header");
	if (header->version > BATCH_VERSION)
		return error_new(ERROR_UNSUPPORTED,
				 "batch format %u is too new for this kernlight, which reads %u: upgrade it",
				 header->version, BATCH_VERSION);
	if (header->packed_bytes > BATCH_MAX_PACKED_BYTES || header->expanded_bytes > BATCH_MAX_EXPANDED_BYTES)
		return error_new(ERROR_LIMIT, "the batch is larger than the limit of %u MiB packed and %u MiB expanded",
				 BATCH_MAX_PACKED_BYTES >> 20, BATCH_MAX_EXPANDED_BYTES >> 20);
	if (!header->version || header->start_ns < 0 || header->end_ns < header->start_ns)
		return error_new(ERROR_CORRUPT, "the batch's header is damaged");
	return NULL;
}

struct error *batch_decode(const void *bytes, size_t size, struct batch **result)
{
	struct batch_header header = { 0 };
	TRY(batch_decode_header(bytes, size, &header));
	const uint8_t *packed = (const uint8_t *)bytes + sizeof(header);
	if (size - sizeof(header) < header.packed_bytes)
		return error_new(ERROR_TRUNCATED, "the batch ends after %zu of its %zu bytes", size,
				 sizeof(header) + header.packed_bytes);
	if (size - sizeof(header) > header.packed_bytes)
		return error_new(ERROR_CORRUPT, "more bytes follow the batch: send one batch at a time");
	if (batch_checksum(&header, packed) != header.checksum)
		return error_new(ERROR_CORRUPT, "the batch is damaged: its checksum is wrong");

	CLEANUP(freep) uint8_t *expanded = memory_resize(NULL, header.expanded_bytes, 1);
	if (ZSTD_decompress(expanded, header.expanded_bytes, packed, header.packed_bytes) != header.expanded_bytes)
		return error_new(ERROR_CORRUPT, "the batch does not expand to the size that it states");

	CLEANUP(batch_freep) struct batch *batch = batch_new();
	memcpy(batch->id, header.id, sizeof(batch->id));
	batch->start_ns = header.start_ns;
	batch->end_ns = header.end_ns;
	struct cursor in = cursor_over(expanded, header.expanded_bytes);
	TRY(read_sections(&in, batch));
	*result = TAKE(batch);
	return NULL;
}
