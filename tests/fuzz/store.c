/* What the stores read back: the blocks and dictionaries of SQLite's, and ClickHouse's answers. */
#include <string.h>

#include "formats/format.h"
#include "fuzz.h"
#include "store/clickhouse_link.h"
#include "store/clickhouse_schema.h"
#include "store/dictionary_chunk.h"
#include "store/gatherer.h"
#include "store/point_block.h"
#include "store/store.h"

/* Its compressor is slow to make. */
static struct columns columns;

/* A count and that many pieces, compressed as columns. */
static void pack(struct cursor *in, struct buffer *out)
{
	size_t count = cursor_u8(in) % (COLUMNS_MAX + 1);
	for (size_t i = 0; i < count; i++) {
		struct bytes piece = fuzz_piece(in);
		buffer_append(&columns.written[i], piece.start, piece.size);
	}
	out->size = 0;
	columns_pack(&columns, count, out);
}

static void read_block(struct cursor *in, const struct dictionary *dictionary, const sampled_stacks *sampled)
{
	CLEANUP(buffer_release) struct buffer packed = { 0 }, folded = { 0 };
	CLEANUP(profile_freep) struct profile *profile = profile_new(PROFILE_FULL, "cpu", "nanoseconds");
	CLEANUP(gatherer_release) struct gatherer gatherer = gatherer_by_number(profile, dictionary, sampled);
	struct bytes directory = fuzz_piece(in);
	pack(in, &packed);
	if (!block_open_stacks(&columns, packed.bytes, packed.size))
		return;
	for (struct block_reader reader = block_reader_of(directory.start, directory.size);
	     block_next_series(&reader);) {
		CLEANUP(vec_release) row_list rows = { 0 };
		if (block_read_rows(&reader, &columns, sampled->count, &rows))
			fuzz_accepts(gatherer_add(&gatherer, 0, &rows));
	}
	if (fuzz_accepts(gatherer_finish(&gatherer)))
		folded_write(profile, &folded);
}

static void read_samples(struct bytes input)
{
	struct cursor in = cursor_over(input.start, input.size);
	CLEANUP(buffer_release) struct buffer packed = { 0 };
	CLEANUP(chunk_history_release) struct chunk_history history = chunk_history_new();
	CLEANUP(dictionary_release) struct dictionary dictionary;
	dictionary_init(&dictionary);
	for (int chunks = cursor_u8(&in) % 3; chunks--;) {
		pack(&in, &packed);
		if (!dictionary_chunk_read(&dictionary, &history, &columns, packed.bytes, packed.size))
			return;
	}
	dictionary_index(&dictionary);
	struct frame later = { .name = dictionary_string(&dictionary, "later") };
	vec_push(&history.sampled, dictionary_stack(&dictionary, 0, dictionary_frame(&dictionary, &later)));
	dictionary_chunk_write(&dictionary, &history, &columns, &packed);
	read_block(&in, &dictionary, &history.sampled);
}

#define SAME_ITEMS(a, b) ((a).count == (b).count && !memcmp((a).items, (b).items, (a).count * sizeof(*(a).items)))

/* Two bytes say what a frame is. */
static uint32_t add_stack(struct dictionary *dictionary, struct bytes frames)
{
	uint32_t stack = 0;
	for (struct cursor in = cursor_over(frames.start, frames.size); cursor_left(&in);) {
		uint8_t name = cursor_u8(&in), rest = cursor_u8(&in);
		struct frame frame = { (uint64_t)rest << (rest & 56), .line = rest & 4 ? -rest : rest,
				       .kind = rest / 32 };
		frame.name = dictionary_string(dictionary, (char[]){ (char)(name % 32), 0 });
		frame.file = dictionary_string(dictionary, (char[]){ (char)(name / 32), 0 });
		frame.build_id = rest % 2 ? frame.file : 0;
		uint32_t id = dictionary_frame(dictionary, &frame);
		stack = id ? dictionary_stack(dictionary, stack, id) : stack;
	}
	return stack;
}

/* Writer and reader each guess at nodes, and must agree. A piece is a stack, and an empty one ends a chunk. */
static void write_and_read_chunks(struct bytes input)
{
	CLEANUP(chunk_history_release)
	struct chunk_history writing = chunk_history_new(), reading = chunk_history_new();
	CLEANUP(dictionary_release) struct dictionary written, read;
	CLEANUP(map_release) struct map sampled = { 0 };
	dictionary_init(&written);
	dictionary_init(&read);
	for (struct cursor in = cursor_over(input.start, input.size); cursor_left(&in);) {
		CLEANUP(buffer_release) struct buffer chunk = { 0 };
		for (struct bytes frames; (frames = fuzz_piece(&in)).size;) {
			uint32_t stack = add_stack(&written, frames);
			if (stack && !map_put(&sampled, stack)->number++)
				vec_push(&writing.sampled, stack);
		}
		dictionary_chunk_write(&written, &writing, &columns, &chunk);
		REQUIRE(!chunk.size || dictionary_chunk_read(&read, &reading, &columns, chunk.bytes, chunk.size));
	}
	REQUIRE(SAME_ITEMS(read.strings, written.strings) && SAME_ITEMS(read.frames, written.frames));
	REQUIRE(SAME_ITEMS(read.stacks, written.stacks) && SAME_ITEMS(reading.sampled, writing.sampled));
}

static void read_points(struct bytes input)
{
	struct cursor in = cursor_over(input.start, input.size);
	CLEANUP(vec_release) point_row_list rows = { 0 };
	CLEANUP(block_release) struct block block = { 0 };
	struct bytes directory = fuzz_piece(&in);
	struct point_block_reader reader = { cursor_over(directory.start, directory.size), in };
	while (point_block_next_metric(&reader))
		if (!point_block_read_rows(&reader, &rows))
			return;
	point_rows_merge(&rows);
	point_block_write(&rows, &block);
}

/* Each query is answered with the next piece, and none is sent. */
static struct cursor answers;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
__typeof__(clickhouse_migrate) __wrap_clickhouse_migrate;
__typeof__(clickhouse_link_post) __wrap_clickhouse_link_post;

struct error *__wrap_clickhouse_migrate(struct clickhouse *clickhouse, const struct clickhouse_schema *schema)
{
	return NULL;
}

struct error *__wrap_clickhouse_link_post(struct clickhouse_link *link, struct link_request request,
					  struct buffer *reply, struct link_outcome *outcome)
{
	struct bytes answer = fuzz_piece(&answers);
	buffer_release(reply);
	if (answer.size)
		*reply = (struct buffer){ memory_copy(answer.start, answer.size), answer.size, answer.size };
	*outcome = (struct link_outcome){ 0 };
	return NULL;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void ask_clickhouse(struct bytes input)
{
	static struct clickhouse *clickhouse;
	if (!clickhouse)
		REQUIRE_OK(clickhouse_open(&(struct clickhouse_options){ "clickhouse://127.0.0.1:1/d" }, &clickhouse));
	CLEANUP(store_freep) struct store *store = NULL;
	REQUIRE_OK(store_open_clickhouse(clickhouse, &STORE_DEFAULT_OPTIONS, &store));
	CLEANUP(source_freep) struct source *source = store_project(store, PROJECT_DEFAULT);
	answers = cursor_over(input.start, input.size);
	fuzz_ask(source, cursor_u8(&answers));
}

void fuzz_store(struct bytes input)
{
	static fuzz_target *const targets[] = { read_samples, read_points, ask_clickhouse, write_and_read_chunks };
	fuzz_choose(input, targets, COUNT_OF(targets));
	/* The frames are honest, so only a size that none of them has could take so much. */
	REQUIRE(columns.expanded.capacity < 16u << 20);
}
