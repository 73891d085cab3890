/*
 * The dictionary is most of a store, and stacks are most of that. Each newly sampled stack is a run: the node where it
 * leaves the known ones, and how many nodes follow, which may be none.
 */
#include "store/dictionary_chunk.h"

#include <string.h>

enum column {
	COLUMN_STRINGS, /* first, to lie next to the earlier ones, against which it is compressed */
	COLUMN_PARENTS, /* twice the step from the last parent of an older chunk; or twice the way back, plus 1 */
	COLUMN_LENGTHS,
	COLUMN_LABEL_SETS,
	COLUMN_CALLEES,
	COLUMN_COUNT = COLUMN_CALLEES + CALLEE_COLUMNS,
};
_Static_assert(COLUMN_COUNT <= COLUMNS_MAX, "there is room for them");

/* The compressor reads this many bytes of earlier strings for each new one, which bounds what a batch can cost. */
#define PAST_BYTES_PER_BYTE 64

struct chunk_history chunk_history_new(void)
{
	struct chunk_history history = { 0 };
	vec_push(&history.sampled, 0);
	return history;
}

void chunk_history_release(struct chunk_history *history)
{
	vec_release(&history->sampled);
	callee_history_release(&history->callees);
}

static void write_runs(const struct dictionary *dictionary, struct chunk_history *history, struct buffer *out)
{
	size_t last_old = history->stacks;
	if (last_old + 1 < dictionary->stacks.count)
		callee_history_follow(&history->callees, dictionary);
	for (uint64_t old_parent = 0; history->written_sampled + 1 < history->sampled.count;) {
		size_t leaf = history->sampled.items[++history->written_sampled], first = history->stacks + 1;
		uint64_t parent = leaf < first ? leaf : dictionary->stacks.items[first].parent;
		bool is_step = parent <= last_old && parent >= old_parent;
		buffer_varint(&out[COLUMN_PARENTS],
			      is_step ? (parent - old_parent) * 2 : (history->stacks - parent) * 2 + 1);
		old_parent = is_step ? parent : old_parent;
		buffer_varint(&out[COLUMN_LENGTHS], leaf < first ? 0 : leaf + 1 - first);
		for (size_t node = first; node <= leaf; node++)
			callee_write(dictionary, &history->callees, node,
				     (struct run_place){ node == first, node == leaf }, &out[COLUMN_CALLEES]);
		history->stacks = MAX(history->stacks, leaf);
	}
}

static void write_label_sets(const struct dictionary *dictionary, struct chunk_history *history, struct buffer *out)
{
	for (size_t count; history->label_sets + 1 < dictionary->label_sets.count;) {
		const struct label *labels = dictionary_labels(dictionary, ++history->label_sets, &count);
		buffer_varint(out, count);
		for (size_t i = 0; i < count; i++) {
			buffer_varint(out, labels[i].key);
			buffer_varint(out, labels[i].value);
		}
	}
}

void dictionary_chunk_write(const struct dictionary *dictionary, struct chunk_history *history, struct columns *columns,
			    struct buffer *out)
{
	struct extent last = dictionary->strings.items[history->strings];
	size_t old_bytes = last.start + last.count + 1, new_bytes = dictionary->characters.size - old_bytes;
	const uint8_t *fresh = dictionary->characters.bytes + old_bytes;
	buffer_append(&columns->written[COLUMN_STRINGS], fresh, new_bytes);
	history->strings = dictionary->strings.count - 1;
	write_runs(dictionary, history, columns->written);
	write_label_sets(dictionary, history, &columns->written[COLUMN_LABEL_SETS]);
	size_t size = 0, past_bytes = MIN(old_bytes, new_bytes * PAST_BYTES_PER_BYTE);
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		size += columns->written[i].size;
	if (size)
		columns_pack_after(columns, COLUMN_COUNT, cursor_over(fresh - past_bytes, past_bytes), out);
}

static void read_strings(struct dictionary *dictionary, struct cursor *in)
{
	while (cursor_left(in)) {
		const char *text = cursor_string(in);
		size_t size = strlen(text);
		vec_push(&dictionary->strings, (struct extent){ dictionary->characters.size, size });
		buffer_append(&dictionary->characters, text, size + 1);
	}
}

static bool read_runs(struct dictionary *dictionary, struct chunk_history *history, struct cursor *in)
{
	size_t nodes = 0;
	for (size_t column = CALLEE_CHOICES_FIRST; column <= CALLEE_CHOICES_LEAF; column++)
		nodes += cursor_left(&in[COLUMN_CALLEES + column]);
	if (nodes)
		callee_history_follow(&history->callees, dictionary);
	vec_reserve(&dictionary->stacks, dictionary->stacks.count + nodes);
	for (uint64_t old_parent = 0; cursor_left(&in[COLUMN_PARENTS]);) {
		uint64_t code = cursor_varint(&in[COLUMN_PARENTS]), length = cursor_varint(&in[COLUMN_LENGTHS]);
		uint64_t node = code & 1 ? dictionary->stacks.count - 1 - code / 2 : (old_parent += code / 2);
		if (node >= dictionary->stacks.count || length > nodes)
			return false;
		nodes -= length;
		for (size_t i = 0; i < length; i++, node = dictionary->stacks.count - 1)
			if (!callee_read(dictionary, &history->callees, node, (struct run_place){ !i, i + 1 == length },
					 &in[COLUMN_CALLEES]))
				return false;
		vec_push(&history->sampled, node);
	}
	return true;
}

static bool read_label_sets(struct dictionary *dictionary, struct cursor *in)
{
	while (cursor_left(in)) {
		struct extent set = { dictionary->labels.count, cursor_varint(in) };
		for (size_t i = 0; i < set.count; i++) {
			struct label label = { .key = cursor_varint(in) };
			label.value = cursor_varint(in);
			if (i == LABELS_MAX || MAX(label.key, label.value) >= dictionary->strings.count)
				return false;
			vec_push(&dictionary->labels, label);
		}
		vec_push(&dictionary->label_sets, set);
	}
	return true;
}

bool dictionary_chunk_read(struct dictionary *dictionary, struct chunk_history *history, struct columns *columns,
			   const void *bytes, size_t size)
{
	struct cursor past = cursor_over(dictionary->characters.bytes, dictionary->characters.size);
	if (!columns_unpack_after(columns, COLUMN_COUNT, past, bytes, size))
		return false;
	read_strings(dictionary, &columns->read[COLUMN_STRINGS]);
	bool is_sound = read_runs(dictionary, history, columns->read) &&
			read_label_sets(dictionary, &columns->read[COLUMN_LABEL_SETS]);
	history->strings = dictionary->strings.count - 1;
	history->stacks = dictionary->stacks.count - 1;
	history->label_sets = dictionary->label_sets.count - 1;
	history->written_sampled = history->sampled.count - 1;
	return is_sound && columns_are_spent(columns, COLUMN_COUNT);
}
