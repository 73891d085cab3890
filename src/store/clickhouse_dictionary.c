/*
 * Label sets, frames and stacks in ClickHouse. They are known by hashes of their content, so servers need not agree on
 * ids. Each day's partition has all that the day's batches use, and so is dropped with them.
 */
#include <string.h>
#include <xxhash.h>

#include "store/clickhouse_store.h"

/* So that no hash is 0. */
#define HASH_BIT (UINT64_C(1) << 63)
#define HASHES_IN_A_QUERY 100000

static uint64_t hash_words(const uint64_t *words, size_t count)
{
	return XXH3_64bits(words, count * sizeof(*words)) | HASH_BIT;
}

/* A sum, because a set's order depends on its dictionary. */
static uint64_t hash_label_set(const struct dictionary *dictionary, const uint64_t *strings, uint32_t set)
{
	size_t count;
	const struct label *labels = dictionary_labels(dictionary, set, &count);
	uint64_t sum = 0;
	for (size_t i = 0; i < count; i++)
		sum += hash_words((uint64_t[]){ strings[labels[i].key], strings[labels[i].value] }, 2);
	return hash_words(&sum, 1);
}

struct content_hashes content_hashes_of(const struct dictionary *dictionary)
{
	CLEANUP(freep) uint64_t *strings = memory_new(dictionary->strings.count, sizeof(*strings));
	struct content_hashes hashes = { memory_new(dictionary->label_sets.count, sizeof(uint64_t)),
					 memory_new(dictionary->frames.count, sizeof(uint64_t)),
					 memory_new(dictionary->stacks.count, sizeof(uint64_t)) };
	for (size_t id = 0; id < dictionary->strings.count; id++)
		strings[id] = XXH3_64bits(dictionary_text(dictionary, id), dictionary->strings.items[id].count);
	for (size_t id = 0; id < dictionary->label_sets.count; id++)
		hashes.label_sets[id] = hash_label_set(dictionary, strings, id);
	for (size_t id = 0; id < dictionary->frames.count; id++) {
		const struct frame *frame = &dictionary->frames.items[id];
		const uint64_t words[] = { frame->kind,		 strings[frame->name],
					   strings[frame->file], strings[frame->build_id],
					   frame->offset,	 frame->line };
		hashes.frames[id] = hash_words(words, COUNT_OF(words));
	}
	hashes.stacks[0] = HASH_BIT;
	for (size_t id = 1; id < dictionary->stacks.count; id++) {
		const struct stack *stack = &dictionary->stacks.items[id];
		hashes.stacks[id] =
			hash_words((uint64_t[]){ hashes.stacks[stack->parent], hashes.frames[stack->frame] }, 2);
	}
	return hashes;
}

void content_hashes_release(struct content_hashes *hashes)
{
	free(TAKE(hashes->label_sets));
	free(TAKE(hashes->frames));
	free(TAKE(hashes->stacks));
}

/* Where the rest of the row goes; NULL if the entry is there already. */
static struct buffer *begin_entry(const struct entry_writer *writer, enum table table, uint64_t hash)
{
	if (map_put(writer->written, hash_words((uint64_t[]){ writer->project_hash, table, hash }, 3))->number++)
		return NULL;
	struct buffer *rows = table_rows_begin(&writer->tables[table]);
	row_put_u64(rows, writer->stamp);
	row_put_text(rows, writer->project);
	row_put_u64(rows, hash);
	return rows;
}

uint64_t entry_write_label_set(const struct entry_writer *writer, uint32_t set)
{
	struct buffer *rows = begin_entry(writer, TABLE_LABEL_SETS, writer->hashes->label_sets[set]);
	size_t count;
	const struct label *labels = dictionary_labels(writer->dictionary, set, &count);
	if (rows)
		buffer_varint(rows, 2 * count);
	for (size_t i = 0; rows && i < count; i++) {
		row_put_text(rows, dictionary_text(writer->dictionary, labels[i].key));
		row_put_text(rows, dictionary_text(writer->dictionary, labels[i].value));
	}
	return writer->hashes->label_sets[set];
}

static uint64_t write_frame(const struct entry_writer *writer, uint32_t id)
{
	struct buffer *rows = begin_entry(writer, TABLE_FRAMES, writer->hashes->frames[id]);
	const struct frame *frame = &writer->dictionary->frames.items[id];
	if (rows) {
		buffer_u8(rows, frame->kind);
		row_put_text(rows, dictionary_text(writer->dictionary, frame->name));
		row_put_text(rows, dictionary_text(writer->dictionary, frame->file));
		row_put_text(rows, dictionary_text(writer->dictionary, frame->build_id));
		row_put_u64(rows, frame->offset);
		row_put_u32(rows, frame->line);
	}
	return writer->hashes->frames[id];
}

uint64_t entry_write_stack(const struct entry_writer *writer, uint32_t stack)
{
	struct buffer *rows = begin_entry(writer, TABLE_STACKS, writer->hashes->stacks[stack]);
	if (rows) {
		CLEANUP(vec_release) VEC(uint64_t) frames = { 0 };
		for (uint32_t at = stack; at; at = writer->dictionary->stacks.items[at].parent)
			vec_push(&frames, write_frame(writer, writer->dictionary->stacks.items[at].frame));
		buffer_varint(rows, frames.count);
		while (frames.count)
			row_put_u64(rows, frames.items[--frames.count]);
	}
	return writer->hashes->stacks[stack];
}

void entries_init(struct entries *entries)
{
	*entries = (struct entries){ 0 };
	dictionary_init(&entries->dictionary);
}

void entries_release(struct entries *entries)
{
	dictionary_release(&entries->dictionary);
	map_release(&entries->ids);
}

/* Gives one row for each key of `wanted` that the table has: the hash, and then `columns`. */
static struct error *fetch(const struct clickhouse_source *source, enum table table, const char *columns,
			   const struct map *wanted, struct buffer *rows)
{
	CLEANUP(buffer_release) struct buffer list = { 0 }, reply = { 0 };
	size_t count = 0;
	map_each(entry, wanted) {
		list_add(&list, entry->key);
		if (++count % HASHES_IN_A_QUERY && count < wanted->count)
			continue;
		TRY(clickhouse_select(
			source->store->clickhouse, QUERY_TIMEOUT_NS, count > HASHES_IN_A_QUERY ? &reply : rows,
			"SELECT hash, %s FROM %s WHERE project = %s AND hash IN (SELECT arrayJoin(" ARRAY_OF(
				"UInt64") ")) LIMIT 1 BY hash",
			columns, table_name(table), source->quoted, buffer_text(&list)));
		buffer_append(rows, reply.bytes, reply.size);
		list.size = 0;
	}
	return NULL;
}

static struct error *check_found(const struct cursor *in, size_t found, size_t wanted)
{
	TRY(rows_check(in));
	if (found == wanted)
		return NULL;
	return error_new(ERROR_UNAVAILABLE, "ClickHouse has samples whose names are missing: ask again, since their "
					    "day may just have been dropped; else check it for broken parts");
}

/* Reads the rest of a row into the dictionary, and returns its id there. */
typedef uint32_t entry_reader(struct cursor *in, struct dictionary *dictionary);

static struct error *read_rows(const struct buffer *rows, entry_reader *read, struct dictionary *dictionary,
			       struct map *ids)
{
	struct cursor in = cursor_over(rows->bytes, rows->size);
	size_t wanted = ids->count, found = 0;
	for (; cursor_left(&in); found++) {
		uint64_t hash = cursor_u64(&in);
		uint32_t id = read(&in, dictionary);
		map_put(ids, hash)->number = id;
	}
	return check_found(&in, found, wanted);
}

static uint32_t read_string(struct cursor *in, struct dictionary *dictionary)
{
	struct cursor bytes = row_bytes(in);
	return cursor_left(&bytes) ? dictionary_string_sized(dictionary, (const char *)bytes.at, cursor_left(&bytes))
				   : 0;
}

static uint32_t read_label_set(struct cursor *in, struct dictionary *dictionary)
{
	struct label labels[LABELS_MAX];
	uint64_t count = cursor_varint(in) / 2;
	if (count > LABELS_MAX)
		cursor_fail(in);
	for (size_t i = 0; i < count && !in->failed; i++) {
		labels[i].key = read_string(in, dictionary);
		labels[i].value = read_string(in, dictionary);
	}
	return in->failed ? 0 : dictionary_label_set(dictionary, labels, count);
}

static uint32_t read_frame(struct cursor *in, struct dictionary *dictionary)
{
	struct frame frame = { .kind = cursor_u8(in) % FRAME_KIND_COUNT };
	frame.name = read_string(in, dictionary);
	frame.file = read_string(in, dictionary);
	frame.build_id = read_string(in, dictionary);
	frame.offset = cursor_u64(in);
	frame.line = cursor_u32(in);
	return dictionary_frame(dictionary, &frame);
}

struct error *entries_read_label_sets(const struct clickhouse_source *source, struct entries *entries)
{
	CLEANUP(buffer_release) struct buffer rows = { 0 };
	TRY(fetch(source, TABLE_LABEL_SETS, "pairs", &entries->ids, &rows));
	return read_rows(&rows, read_label_set, &entries->dictionary, &entries->ids);
}

struct fetched_stack {
	uint64_t hash;
	struct cursor frames; /* their hashes, from the root */
	size_t shared;	      /* how many of those the stack before it starts with too */
};

typedef VEC(struct fetched_stack) fetched_stacks;

static int compare_frames(const void *first, const void *second)
{
	const struct cursor *a = &((const struct fetched_stack *)first)->frames,
			    *b = &((const struct fetched_stack *)second)->frames;
	return memcmp(a->at, b->at, MIN(cursor_left(a), cursor_left(b))) ?: COMPARE(cursor_left(a), cursor_left(b));
}

/* Most of a stack is also its neighbour's, once they are sorted. Each is left with the frames that follow that. */
static struct error *sort_stacks(const struct buffer *rows, size_t wanted, fetched_stacks *stacks)
{
	struct cursor in = cursor_over(rows->bytes, rows->size);
	while (rows->bytes && cursor_left(&in)) {
		uint64_t hash = cursor_u64(&in), count = cursor_varint(&in);
		struct cursor frames = cursor_slice(&in, count <= STACK_MAX_FRAMES ? count * sizeof(hash) : UINT64_MAX);
		vec_push(stacks, (struct fetched_stack){ hash, frames });
	}
	TRY(check_found(&in, stacks->count, wanted));
	if (stacks->count)
		qsort(stacks->items, stacks->count, sizeof(*stacks->items), compare_frames);
	struct cursor last = { 0 };
	vec_each(stack, stacks) {
		struct cursor whole = stack->frames;
		for (struct cursor own = whole;
		     cursor_left(&own) && cursor_left(&last) && cursor_u64(&own) == cursor_u64(&last);)
			stack->shared++;
		cursor_take(&stack->frames, stack->shared * sizeof(uint64_t));
		last = whole;
	}
	return NULL;
}

struct error *entries_read_stacks(const struct clickhouse_source *source, struct entries *entries)
{
	CLEANUP(buffer_release) struct buffer stack_rows = { 0 }, frame_rows = { 0 };
	CLEANUP(vec_release) fetched_stacks stacks = { 0 };
	CLEANUP(map_release) struct map frame_ids = { 0 };
	TRY(fetch(source, TABLE_STACKS, "frames", &entries->ids, &stack_rows));
	TRY(sort_stacks(&stack_rows, entries->ids.count, &stacks));
	vec_each(stack, &stacks)
		for (struct cursor hashes = stack->frames; cursor_left(&hashes);)
			map_put(&frame_ids, cursor_u64(&hashes));
	TRY(fetch(source, TABLE_FRAMES, "kind, name, file, build_id, address, line", &frame_ids, &frame_rows));
	TRY(read_rows(&frame_rows, read_frame, &entries->dictionary, &frame_ids));
	uint32_t path[STACK_MAX_FRAMES + 1] = { 0 };
	vec_each(stack, &stacks) {
		size_t depth = stack->shared;
		for (; cursor_left(&stack->frames); depth++)
			path[depth + 1] = dictionary_stack(&entries->dictionary, path[depth],
							   map_find(&frame_ids, cursor_u64(&stack->frames))->number);
		map_put(&entries->ids, stack->hash)->number = path[depth];
	}
	return NULL;
}
