#include "formats/foreign.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/format.h"
#include "model/vocabulary.h"
#include "symbols/demangle.h"

#define TYPE_NAME_MAX_BYTES 200

const struct foreign_limits foreign_file_limits = { FORMAT_MAX_BYTES, 32u << 20, UINT64_C(4) << 30, 60 * SECOND_NS };
const struct foreign_limits foreign_upload_limits = { BATCH_MAX_EXPANDED_BYTES, BATCH_MAX_ITEMS, 64u << 20,
						      2 * SECOND_NS };

struct foreign *foreign_new(const struct foreign_limits *limits)
{
	struct foreign *foreign = NEW(struct foreign);
	foreign->batch = batch_new();
	foreign->batch->start_ns = INT64_MAX;
	foreign->limits = limits;
	foreign->hash = XXH3_createState();
	if (XXH3_128bits_reset(foreign->hash) != XXH_OK) {
		log_error("out of memory for a profile: raise this process's memory limit");
		_exit(1);
	}
	return foreign;
}

void foreign_free(struct foreign *foreign)
{
	if (!foreign)
		return;
	batch_free(foreign->batch);
	map_release(&foreign->demangled);
	XXH3_freeState(foreign->hash);
	free(foreign);
}

struct batch *foreign_finish(struct foreign *foreign)
{
	XXH128_hash_t id = XXH3_128bits_digest(foreign->hash);
	memcpy(foreign->batch->id, &id, BATCH_ID_BYTES);
	foreign->batch->start_ns = MIN(foreign->batch->start_ns, foreign->batch->end_ns);
	return TAKE(foreign->batch);
}

static struct error *over_limit(uint64_t limit, const char *what)
{
	return error_new(ERROR_LIMIT, "it is over the limit of %" PRIu64 " %s: split it", limit, what);
}

struct error *foreign_check(const struct foreign *foreign)
{
	const struct dictionary *dictionary = &foreign->batch->dictionary;
	const struct foreign_limits *limits = foreign->limits;
	if (foreign->other_entries + foreign->batch->samples.count + dictionary->stacks.count +
		    dictionary->frames.count + dictionary->strings.count + dictionary->labels.count >
	    limits->entries)
		return over_limit(limits->entries, "entries (samples, stacks, frames, names and labels)");
	if (dictionary->characters.size > limits->bytes)
		return over_limit(limits->bytes >> 20, "MiB of names");
	return foreign->walked_frames > limits->frames ? over_limit(limits->frames, "frames in all its samples") : NULL;
}

uint32_t foreign_string(struct foreign *foreign, const char *text, size_t size)
{
	if (size > STRING_MAX_BYTES)
		batch_add_loss(foreign->batch, "names cut", "they are over the limit of 16 KiB", 1);
	return dictionary_string_sized(&foreign->batch->dictionary, text, MIN(size, STRING_MAX_BYTES + 4));
}

static int64_t thread_time_ns(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * SECOND_NS + time.tv_nsec;
}

static uint32_t add_demangled(struct foreign *foreign, const char *text, size_t size)
{
	/* The text may lie in the dictionary, which a loss can move. */
	CLEANUP(freep) char *symbol = text_format("%.*s", (int)size, text);
	if (foreign->demangling_ns > foreign->limits->demangling_ns) {
		batch_add_loss(foreign->batch, "names left mangled", "the limit on demangling time was reached", 1);
		return foreign_string(foreign, symbol, strlen(symbol));
	}
	foreign->demangling_ns -= thread_time_ns();
	CLEANUP(freep) char *name = demangle(symbol);
	foreign->demangling_ns += thread_time_ns();
	return foreign_string(foreign, name, strlen(name));
}

uint32_t foreign_symbol(struct foreign *foreign, const char *text, size_t size)
{
	if (size < 3 || size > STRING_MAX_BYTES || text[0] != '_' || (text[1] != 'Z' && text[1] != 'R'))
		return foreign_string(foreign, text, size);
	uint64_t key = XXH3_64bits_withSeed(text, size, foreign->batch->dictionary.hash_seed);
	uint64_t *id = &map_put(&foreign->demangled, key)->number;
	if (!*id) {
		*id = add_demangled(foreign, text, size);
		foreign->other_entries++;
	}
	return *id;
}

struct error *foreign_add_frame(struct foreign *foreign, uint32_t frame)
{
	if (foreign->depth == STACK_MAX_FRAMES)
		return error_new(ERROR_LIMIT,
				 "a stack is over the limit of %d frames on stack depth: have the profiler keep fewer",
				 STACK_MAX_FRAMES);
	foreign->frames[foreign->depth++] = frame;
	foreign->walked_frames++;
	return foreign_check(foreign);
}

uint32_t foreign_take_stack(struct foreign *foreign, bool is_leaf_first)
{
	uint32_t stack = 0;
	for (size_t i = 0; i < foreign->depth; i++)
		stack = dictionary_stack(&foreign->batch->dictionary, stack,
					 foreign->frames[is_leaf_first ? foreign->depth - 1 - i : i]);
	foreign->depth = 0;
	return stack;
}

struct error *foreign_too_many_labels(void)
{
	return error_new(ERROR_LIMIT, "a sample is over the limit of %d labels on label count: use fewer", LABELS_MAX);
}

struct error *foreign_labels(struct dictionary *dictionary, uint32_t base, const struct label *labels, size_t count,
			     uint32_t *set)
{
	struct label all[LABELS_MAX];
	size_t kept;
	const struct label *old = dictionary_labels(dictionary, base, &kept);
	memcpy(all, old, kept * sizeof(*old));
	for (const struct label *label = labels; label < labels + count; label++) {
		size_t at = 0;
		while (at < kept && all[at].key != label->key)
			at++;
		if (at < kept)
			all[at] = label->value ? *label : all[--kept];
		else if (label->key && label->value && kept == LABELS_MAX)
			return foreign_too_many_labels();
		else if (label->key && label->value)
			all[kept++] = *label;
	}
	*set = dictionary_label_set(dictionary, all, kept);
	return NULL;
}

struct error *foreign_relabel(struct foreign *foreign, size_t first, const struct label *labels, size_t count)
{
	CLEANUP(map_release) struct map sets = { 0 };
	struct batch *batch = foreign->batch;
	for (size_t i = first; count && i < batch->samples.count; i++) {
		uint32_t *set = &batch->samples.items[i].labels, old = *set;
		const union map_value *known = map_find(&sets, old);
		if (known) {
			*set = known->number;
			continue;
		}
		TRY(foreign_labels(&batch->dictionary, old, labels, count, set));
		TRY(foreign_check(foreign));
		map_put(&sets, old)->number = *set;
	}
	return NULL;
}

/* `spellings` and `names` are words between spaces. */
static const struct {
	const char *spellings, *unit;
	int64_t scale;
} units[] = {
	{ " nanoseconds nanosecond nanos ns ", UNIT_NANOSECONDS, 1 },
	{ " microseconds microsecond us ", UNIT_NANOSECONDS, MICROSECOND_NS },
	{ " milliseconds millisecond ms ", UNIT_NANOSECONDS, MILLISECOND_NS },
	{ " seconds second s ", UNIT_NANOSECONDS, SECOND_NS },
	{ " bytes byte ", UNIT_BYTES, 1 },
	{ " kilobytes kb ", UNIT_BYTES, 1 << 10 },
	{ " megabytes mb ", UNIT_BYTES, 1 << 20 },
	{ " count counts samples objects events  ", UNIT_COUNT, 1 },
};

/* Whoever writes first, these names keep the unit that Kernlight's agents and most other tools give them. */
static const struct {
	const char *unit, *names;
} reserved[] = {
	{ UNIT_NANOSECONDS, " " TYPE_CPU " " TYPE_OFF_CPU " " TYPE_GPU " " TYPE_GPU_IDLE " " TYPE_GPU_BUSY
			    " " TYPE_GPU_EXPOSED " " TYPE_GPU_SYNC " " TYPE_STALLED " " TYPE_HOST " wall delay " },
	{ UNIT_COUNT, " " TYPE_GPU_CALLS " " TYPE_GPU_SYNC_CALLS " samples alloc_objects inuse_objects contentions " },
	{ UNIT_BYTES, " " TYPE_GPU_BYTES " alloc_space inuse_space " },
};

static bool is_among(const char *word, const char *words)
{
	CLEANUP(freep) char *spaced = text_format(" %s ", word);
	return !strchr(word, ' ') && strstr(words, spaced);
}

static bool has_other_unit(const struct batch *batch, const char *name, const char *unit)
{
	for (size_t i = 0; i < COUNT_OF(reserved); i++)
		if (is_among(name, reserved[i].names))
			return strcmp(unit, reserved[i].unit);
	vec_each(type, &batch->types)
		if (!strcmp(dictionary_text(&batch->dictionary, type->name), name))
			return strcmp(dictionary_text(&batch->dictionary, type->unit), unit);
	return false;
}

/* Neither text may lie in the batch's dictionary. */
static struct error *add_type(struct batch *batch, const char *name, const char *unit, uint32_t *index)
{
	CLEANUP(buffer_release) struct buffer free_name = { 0 };
	buffer_string(&free_name, name);
	while (has_other_unit(batch, buffer_text(&free_name), unit))
		buffer_printf(&free_name, "_%s", unit);
	*index = batch_type(batch, buffer_text(&free_name), unit);
	return batch->types.count > BATCH_MAX_TYPES ? over_limit(BATCH_MAX_TYPES, "sample types") : NULL;
}

struct error *foreign_type(struct foreign *foreign, const char *name, const char *unit, struct foreign_type *type)
{
	if (strlen(name) > TYPE_NAME_MAX_BYTES || strlen(unit) > TYPE_NAME_MAX_BYTES)
		return error_new(ERROR_LIMIT,
				 "type '%.40s' is over the limit of %d bytes on a name or unit: shorten it", name,
				 TYPE_NAME_MAX_BYTES);
	type->scale = 1;
	for (size_t i = 0; i < COUNT_OF(units); i++) {
		if (is_among(unit, units[i].spellings)) {
			unit = units[i].unit;
			type->scale = units[i].scale;
			break;
		}
	}
	CLEANUP(freep) char *own_name = text_format("%s%s", foreign->type_prefix ?: "", *name ? name : "samples");
	CLEANUP(freep) char *own_unit = text_copy(unit);
	return add_type(foreign->batch, own_name, own_unit, &type->index);
}

static struct error *add_negative_type(struct batch *batch, uint32_t positive, struct negative_type *negative)
{
	struct sample_type type = batch->types.items[positive];
	CLEANUP(freep) char *name = text_format("%s_negative", dictionary_text(&batch->dictionary, type.name));
	CLEANUP(freep) char *unit = text_copy(dictionary_text(&batch->dictionary, type.unit));
	CLEANUP(freep) char *why = text_format("their sizes are in type '%s'", name);
	struct loss loss = { dictionary_string(&batch->dictionary, "negative values set apart") };
	loss.why = dictionary_string(&batch->dictionary, why);
	*negative = (struct negative_type){ true, .loss = batch->losses.count };
	vec_push(&batch->losses, loss);
	return add_type(batch, name, unit, &negative->type);
}

/* Sums here only grow, so what a difference between two profiles has lost becomes a type of its own. */
static struct error *move_to_negative_type(struct foreign *foreign, struct sample *sample)
{
	struct negative_type *negative = &foreign->negative_types[sample->type];
	if (!negative->exists)
		TRY(add_negative_type(foreign->batch, sample->type, negative));
	foreign->batch->losses.items[negative->loss].count++;
	sample->type = negative->type;
	sample->value = -sample->value;
	return NULL;
}

struct error *foreign_add_sample(struct foreign *foreign, struct foreign_type type, struct sample sample)
{
	sample.type = type.index;
	if (__builtin_mul_overflow(sample.value, type.scale, &sample.value) || sample.value == INT64_MIN)
		return error_new(ERROR_CORRUPT, "a value does not fit in 63 bits: check the profile's unit");
	if (sample.value < 0)
		TRY(move_to_negative_type(foreign, &sample));
	if (sample.value)
		vec_push(&foreign->batch->samples, sample);
	return foreign_check(foreign);
}

void foreign_place(struct foreign *foreign, size_t first, int64_t start_ns, int64_t end_ns)
{
	struct batch *batch = foreign->batch;
	batch->start_ns = MIN(batch->start_ns, start_ns);
	batch->end_ns = MAX(batch->end_ns, end_ns);
	for (size_t i = first; i < batch->samples.count; i++)
		batch->samples.items[i].time_ns = MAX(start_ns, end_ns - 1);
}
