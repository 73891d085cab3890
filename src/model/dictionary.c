#include "model/dictionary.h"

#include <string.h>
#include <xxhash.h>

#include "base/random.h"
#include "base/text.h"
#include "model/dictionary_find.h"

const char *frame_kind_name(enum frame_kind kind)
{
	static const char *const names[FRAME_KIND_COUNT] = {
		"native", "kernel", "python", "go", "java", "js", "gpu", "range", "note",
	};
	return names[kind];
}

void dictionary_init(struct dictionary *dictionary)
{
	*dictionary = (struct dictionary){ 0 };
	random_fill(&dictionary->hash_seed, sizeof(dictionary->hash_seed));
	buffer_u8(&dictionary->characters, 0);
	vec_push(&dictionary->strings, (struct extent){ 0 });
	vec_push(&dictionary->frames, (struct frame){ 0 });
	vec_push(&dictionary->stacks, (struct stack){ 0 });
	vec_push(&dictionary->label_sets, (struct extent){ 0 });
	vec_reserve(&dictionary->labels, 1);
}

void dictionary_release(struct dictionary *dictionary)
{
	buffer_release(&dictionary->characters);
	vec_release(&dictionary->strings);
	vec_release(&dictionary->frames);
	vec_release(&dictionary->stacks);
	vec_release(&dictionary->labels);
	vec_release(&dictionary->label_sets);
	map_release(&dictionary->string_ids);
	map_release(&dictionary->frame_ids);
	map_release(&dictionary->stack_ids);
	map_release(&dictionary->label_set_ids);
}

typedef bool holds_function(const struct dictionary *dictionary, uint32_t id, const void *bytes, size_t size);

/* Where the id of `bytes` is kept: 0 if they are new. Two contents with one hash take consecutive keys. */
static uint64_t *find_id(struct dictionary *dictionary, struct map *ids, const void *bytes, size_t size,
			 holds_function *holds)
{
	for (uint64_t key = XXH3_64bits_withSeed(bytes, size, dictionary->hash_seed);; key++) {
		uint64_t *id = &map_put(ids, key)->number;
		if (!*id || holds(dictionary, *id, bytes, size))
			return id;
	}
}

static uint32_t known_id(const struct dictionary *dictionary, const struct map *ids, const void *bytes, size_t size,
			 holds_function *holds)
{
	for (uint64_t key = XXH3_64bits_withSeed(bytes, size, dictionary->hash_seed);; key++) {
		const union map_value *id = map_find(ids, key);
		if (!id || holds(dictionary, id->number, bytes, size))
			return id ? id->number : 0;
	}
}

static bool holds_string(const struct dictionary *dictionary, uint32_t id, const void *bytes, size_t size)
{
	return dictionary->strings.items[id].count == size && !memcmp(dictionary_text(dictionary, id), bytes, size);
}

static uint32_t add_valid_string(struct dictionary *dictionary, const char *text, size_t size)
{
	if (size > STRING_MAX_BYTES)
		for (size = STRING_MAX_BYTES; (text[size] & 0xc0) == 0x80;)
			size--;
	uint64_t *id = find_id(dictionary, &dictionary->string_ids, text, size, holds_string);
	if (!*id) {
		*id = dictionary->strings.count;
		vec_push(&dictionary->strings, (struct extent){ dictionary->characters.size, size });
		buffer_append(&dictionary->characters, text, size);
		buffer_u8(&dictionary->characters, 0);
	}
	return *id;
}

uint32_t dictionary_string_sized(struct dictionary *dictionary, const char *text, size_t size)
{
	if (!size)
		return 0;
	if (text_is_valid(text, size))
		return add_valid_string(dictionary, text, size);
	CLEANUP(buffer_release) struct buffer valid = { 0 };
	text_append_valid(&valid, text, size);
	return add_valid_string(dictionary, buffer_text(&valid), valid.size);
}

uint32_t dictionary_string(struct dictionary *dictionary, const char *text)
{
	return dictionary_string_sized(dictionary, text, strlen(text));
}

uint32_t dictionary_find_string(const struct dictionary *dictionary, const char *text)
{
	return known_id(dictionary, &dictionary->string_ids, text, strlen(text), holds_string);
}

static bool holds_frame(const struct dictionary *dictionary, uint32_t id, const void *bytes, size_t size)
{
	return !memcmp(&dictionary->frames.items[id], bytes, size);
}

uint32_t dictionary_frame(struct dictionary *dictionary, const struct frame *frame)
{
	uint64_t *id = find_id(dictionary, &dictionary->frame_ids, frame, sizeof(*frame), holds_frame);
	if (!*id) {
		*id = dictionary->frames.count;
		vec_push(&dictionary->frames, *frame);
	}
	return *id;
}

uint32_t dictionary_find_frame(const struct dictionary *dictionary, const struct frame *frame)
{
	return known_id(dictionary, &dictionary->frame_ids, frame, sizeof(*frame), holds_frame);
}

uint32_t dictionary_named_frame(struct dictionary *dictionary, enum frame_kind kind, const char *name)
{
	return dictionary_frame(dictionary,
				&(struct frame){ .kind = kind, .name = dictionary_string(dictionary, name) });
}

static uint64_t key_of(struct stack stack)
{
	return (uint64_t)stack.parent << 32 | stack.frame;
}

static uint64_t *find_stack(struct dictionary *dictionary, struct stack stack)
{
	return &map_put(&dictionary->stack_ids, key_of(stack))->number;
}

/* Most stacks directly follow their parent, where they are found with no place in the hash table. */
static bool follows_parent(const struct dictionary *dictionary, struct stack stack)
{
	return stack.parent + 1 < dictionary->stacks.count &&
	       !memcmp(&dictionary->stacks.items[stack.parent + 1], &stack, sizeof(stack));
}

uint32_t dictionary_find_stack(const struct dictionary *dictionary, uint32_t parent, uint32_t frame)
{
	struct stack stack = { parent, frame };
	if (follows_parent(dictionary, stack))
		return parent + 1;
	const union map_value *id = map_find(&dictionary->stack_ids, key_of(stack));
	return id ? id->number : 0;
}

uint32_t dictionary_stack(struct dictionary *dictionary, uint32_t parent, uint32_t frame)
{
	struct stack stack = { parent, frame };
	uint32_t next = parent + 1, id = dictionary->stacks.count;
	if (follows_parent(dictionary, stack))
		return next;
	if (next < id) {
		uint64_t *known = find_stack(dictionary, stack);
		if (*known)
			return *known;
		*known = id;
	}
	vec_push(&dictionary->stacks, stack);
	return id;
}

static bool holds_label_set(const struct dictionary *dictionary, uint32_t id, const void *bytes, size_t size)
{
	size_t count;
	const struct label *labels = dictionary_labels(dictionary, id, &count);
	return count * sizeof(*labels) == size && !memcmp(labels, bytes, size);
}

/* Returns the new count of `sorted`, which has room for LABELS_MAX. */
static size_t set_label(struct label *sorted, size_t count, struct label label)
{
	size_t at = 0;
	while (at < count && sorted[at].key < label.key)
		at++;
	if (at < count && sorted[at].key == label.key)
		memmove(sorted + at, sorted + at + 1, (--count - at) * sizeof(*sorted));
	if (!label.key || !label.value || count == LABELS_MAX)
		return count;
	memmove(sorted + at + 1, sorted + at, (count - at) * sizeof(*sorted));
	sorted[at] = label;
	return count + 1;
}

uint32_t dictionary_label_set(struct dictionary *dictionary, const struct label *labels, size_t count)
{
	struct label sorted[LABELS_MAX];
	size_t kept = 0;
	for (size_t i = 0; i < count; i++)
		kept = set_label(sorted, kept, labels[i]);
	if (!kept)
		return 0;
	uint64_t *id = find_id(dictionary, &dictionary->label_set_ids, sorted, kept * sizeof(*sorted), holds_label_set);
	if (!*id) {
		*id = dictionary->label_sets.count;
		vec_push(&dictionary->label_sets, (struct extent){ dictionary->labels.count, kept });
		for (size_t i = 0; i < kept; i++)
			vec_push(&dictionary->labels, sorted[i]);
	}
	return *id;
}

uint32_t dictionary_with_label(struct dictionary *dictionary, uint32_t base, const char *key, const char *value)
{
	struct label labels[LABELS_MAX + 1];
	size_t count;
	const struct label *old = dictionary_labels(dictionary, base, &count);
	memcpy(labels, old, count * sizeof(*old));
	labels[count].key = dictionary_string(dictionary, key);
	labels[count].value = dictionary_string(dictionary, value);
	return dictionary_label_set(dictionary, labels, count + 1);
}

void dictionary_index(struct dictionary *dictionary)
{
	for (size_t id = 1; id < dictionary->strings.count; id++)
		*find_id(dictionary, &dictionary->string_ids, dictionary_text(dictionary, id),
			 dictionary->strings.items[id].count, holds_string) = id;
	for (size_t id = 1; id < dictionary->frames.count; id++)
		*find_id(dictionary, &dictionary->frame_ids, &dictionary->frames.items[id], sizeof(struct frame),
			 holds_frame) = id;
	for (size_t id = 1; id < dictionary->stacks.count; id++)
		if (dictionary->stacks.items[id].parent + 1 != id)
			*find_stack(dictionary, dictionary->stacks.items[id]) = id;
	for (size_t id = 1, count; id < dictionary->label_sets.count; id++) {
		const struct label *labels = dictionary_labels(dictionary, id, &count);
		*find_id(dictionary, &dictionary->label_set_ids, labels, count * sizeof(*labels), holds_label_set) = id;
	}
}

size_t dictionary_size_bytes(const struct dictionary *dictionary)
{
	size_t slots = dictionary->string_ids.capacity + dictionary->frame_ids.capacity +
		       dictionary->stack_ids.capacity + dictionary->label_set_ids.capacity;
	return dictionary->characters.size + dictionary->frames.count * sizeof(struct frame) +
	       (dictionary->strings.count + dictionary->label_sets.count) * sizeof(struct extent) +
	       dictionary->stacks.count * sizeof(struct stack) + dictionary->labels.count * sizeof(struct label) +
	       slots * sizeof(struct map_entry);
}

const char *dictionary_label_value(const struct dictionary *dictionary, uint32_t set, const char *key)
{
	size_t count;
	const struct label *labels = dictionary_labels(dictionary, set, &count);
	for (size_t i = 0; i < count; i++)
		if (!strcmp(dictionary_text(dictionary, labels[i].key), key))
			return dictionary_text(dictionary, labels[i].value);
	return "";
}
