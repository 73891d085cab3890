#include <string.h>
#include <xxhash.h>
#include <zstd.h>

#include "model/batch_format.h"

#define COMPRESSION_LEVEL 3

/* An older server would take a kind that it does not know for damage, and the agent would then drop the batch. */
_Static_assert(BATCH_VERSION > 1 || (FRAME_KIND_COUNT == 9 && SPAN_KIND_COUNT == 10), "a new kind needs a new version");

static void write_strings(const struct batch *batch, struct buffer *out)
{
	const struct dictionary *dictionary = &batch->dictionary;
	buffer_varint(out, dictionary->strings.count - 1);
	buffer_append(out, dictionary->characters.bytes + 1, dictionary->characters.size - 1);
}

static void write_frames(const struct batch *batch, struct buffer *out)
{
	buffer_varint(out, batch->dictionary.frames.count - 1);
	for (size_t i = 1; i < batch->dictionary.frames.count; i++) {
		const struct frame *frame = &batch->dictionary.frames.items[i];
		buffer_varint(out, frame->kind);
		buffer_varint(out, frame->name);
		buffer_varint(out, frame->file);
		buffer_varint(out, frame->line);
		buffer_varint(out, frame->build_id);
		buffer_varint(out, frame->offset);
	}
}

/* New stacks mostly extend the one before with the next new frame, so both differences are mostly 1. */
static void write_stacks(const struct batch *batch, struct buffer *out)
{
	const struct stack *stacks = batch->dictionary.stacks.items;
	buffer_varint(out, batch->dictionary.stacks.count - 1);
	for (size_t i = 1; i < batch->dictionary.stacks.count; i++) {
		buffer_varint(out, i - stacks[i].parent);
		buffer_zigzag(out, (int64_t)stacks[i].frame - stacks[i - 1].frame);
	}
}

static void write_label_sets(const struct batch *batch, struct buffer *out)
{
	buffer_varint(out, batch->dictionary.label_sets.count - 1);
	for (size_t set = 1, count; set < batch->dictionary.label_sets.count; set++) {
		const struct label *labels = dictionary_labels(&batch->dictionary, set, &count);
		buffer_varint(out, count);
		for (size_t i = 0; i < count; i++) {
			buffer_varint(out, labels[i].key);
			buffer_varint(out, labels[i].value);
		}
	}
}

static void write_origin(const struct batch *batch, struct buffer *out)
{
	buffer_varint(out, batch->origin);
}

static void write_types(const struct batch *batch, struct buffer *out)
{
	buffer_varint(out, batch->types.count);
	vec_each(type, &batch->types) {
		buffer_varint(out, type->name);
		buffer_varint(out, type->unit);
	}
}

/* By column, because like values side by side compress best. */
static void write_samples(const struct batch *batch, struct buffer *out)
{
	int64_t previous_ns = batch->start_ns;
	buffer_varint(out, batch->samples.count);
	vec_each(sample, &batch->samples) {
		buffer_zigzag(out, sample->time_ns - previous_ns);
		previous_ns = sample->time_ns;
	}
	vec_each(sample, &batch->samples)
		buffer_varint(out, sample->type);
	vec_each(sample, &batch->samples)
		buffer_varint(out, sample->labels);
	vec_each(sample, &batch->samples)
		buffer_varint(out, sample->stack);
	vec_each(sample, &batch->samples)
		buffer_varint(out, sample->value);
}

static void write_losses(const struct batch *batch, struct buffer *out)
{
	buffer_varint(out, batch->losses.count);
	vec_each(loss, &batch->losses) {
		buffer_varint(out, loss->what);
		buffer_varint(out, loss->why);
		buffer_varint(out, loss->count);
	}
}

static void write_spans(const struct batch *batch, struct buffer *out)
{
	struct span previous = { .start_ns = batch->start_ns };
	buffer_varint(out, batch->spans.count);
	vec_each(span, &batch->spans) {
		buffer_zigzag(out, span->start_ns - previous.start_ns);
		buffer_varint(out, span->end_ns - span->start_ns);
		buffer_zigzag(out, (int64_t)(span->correlation - previous.correlation));
		previous = *span;
	}
	vec_each(span, &batch->spans) {
		buffer_varint(out, span->kind);
		buffer_varint(out, span->track);
		buffer_varint(out, span->labels);
		buffer_varint(out, span->name);
		buffer_varint(out, span->stack);
		buffer_varint(out, span->bytes);
		if (span->kind == SPAN_KERNEL)
			buffer_varint(out, span->block);
	}
}

static void write_points(const struct batch *batch, struct buffer *out)
{
	int64_t previous_ns = batch->start_ns;
	buffer_varint(out, batch->points.count);
	vec_each(point, &batch->points) {
		buffer_zigzag(out, point->time_ns - previous_ns);
		previous_ns = point->time_ns;
	}
	vec_each(point, &batch->points) {
		buffer_varint(out, point->metric);
		buffer_varint(out, point->labels);
	}
	vec_each(point, &batch->points)
		buffer_append(out, &point->value, sizeof(point->value));
}

static void write_sections(const struct batch *batch, struct buffer *out)
{
	static void (*const writers[SECTION_END])(const struct batch *, struct buffer *) = {
		[SECTION_STRINGS] = write_strings, [SECTION_FRAMES] = write_frames,
		[SECTION_STACKS] = write_stacks,   [SECTION_LABEL_SETS] = write_label_sets,
		[SECTION_ORIGIN] = write_origin,   [SECTION_TYPES] = write_types,
		[SECTION_SAMPLES] = write_samples, [SECTION_LOSSES] = write_losses,
		[SECTION_SPANS] = write_spans,	   [SECTION_POINTS] = write_points,
	};
	CLEANUP(buffer_release) struct buffer section = { 0 };
	for (int tag = SECTION_STRINGS; tag < SECTION_END; tag++) {
		if ((tag == SECTION_SPANS && !batch->spans.count) || (tag == SECTION_POINTS && !batch->points.count))
			continue;
		section.size = 0;
		writers[tag](batch, &section);
		buffer_varint(out, tag);
		buffer_varint(out, section.size);
		buffer_append(out, section.bytes, section.size);
	}
}

uint64_t batch_checksum(const struct batch_header *header, const void *packed)
{
	uint64_t seed = XXH3_64bits(header, offsetof(struct batch_header, checksum));
	return XXH3_64bits_withSeed(packed, header->packed_bytes, seed);
}

static bool has_too_many_items(const struct batch *batch)
{
	const struct dictionary *dictionary = &batch->dictionary;
	size_t most = MAX(MAX(dictionary->strings.count, dictionary->frames.count),
			  MAX(dictionary->stacks.count, dictionary->label_sets.count));
	return MAX(most - 1, batch->samples.count) > BATCH_MAX_ITEMS || batch->types.count > BATCH_MAX_TYPES ||
	       batch->losses.count > BATCH_MAX_LOSSES || batch->spans.count > BATCH_MAX_SPANS ||
	       batch->points.count > BATCH_MAX_POINTS;
}

struct error *batch_encode(const struct batch *batch, struct buffer *out)
{
	CLEANUP(buffer_release) struct buffer expanded = { 0 };
	write_sections(batch, &expanded);
	size_t room = ZSTD_compressBound(expanded.size);
	uint8_t *start = buffer_reserve(out, sizeof(struct batch_header) + room);
	uint8_t *packed = start + sizeof(struct batch_header);
	size_t packed_bytes = ZSTD_compress(packed, room, expanded.bytes, expanded.size, COMPRESSION_LEVEL);
	if (ZSTD_isError(packed_bytes))
		return error_new(ERROR_SYSTEM, "cannot compress a batch: %s", ZSTD_getErrorName(packed_bytes));
	if (has_too_many_items(batch) || expanded.size > BATCH_MAX_EXPANDED_BYTES ||
	    packed_bytes > BATCH_MAX_PACKED_BYTES)
		return error_new(ERROR_LIMIT, "a batch of %zu samples and %zu bytes is over the format's limits",
				 batch->samples.count, expanded.size);

	struct batch_header header = {
		.magic = BATCH_MAGIC,
		.version = BATCH_VERSION,
		.packed_bytes = packed_bytes,
		.expanded_bytes = expanded.size,
		.start_ns = batch->start_ns,
		.end_ns = batch->end_ns,
	};
	memcpy(header.id, batch->id, sizeof(header.id));
	header.checksum = batch_checksum(&header, packed);
	memcpy(start, &header, sizeof(header));
	out->size += sizeof(header) + packed_bytes;
	return NULL;
}
