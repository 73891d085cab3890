#include "store/store.h"

#include <inttypes.h>
#include <zstd.h>

#include "analysis/rare_stacks.h"
#include "base/random.h"
#include "base/text.h"
#include "model/batch_format.h"
#include "query/query.h"
#include "store/gatherer.h"
#include "store/schema.h"
#include "store_fixture.h"

#define START_NS (1700000000 * SECOND_NS)

/* Stacks of `depth` frames, whose roots are numbered from `first`. Each has the value 7. */
static struct batch *batch_of_stacks(size_t first, size_t count, size_t depth)
{
	struct batch *batch = batch_new();
	struct dictionary *dictionary = &batch->dictionary;
	batch->start_ns = batch->end_ns = START_NS;
	batch->origin = dictionary_with_label(dictionary, 0, "process", "train");
	uint32_t type = batch_type(batch, "cpu", "nanoseconds"),
		 inner = dictionary_named_frame(dictionary, FRAME_PYTHON, "inner");
	for (size_t i = first; i < first + count; i++) {
		CLEANUP(freep) char *name = text_format("root%zu", i);
		uint32_t stack =
			dictionary_stack(dictionary, 0, dictionary_named_frame(dictionary, FRAME_NATIVE, name));
		for (size_t level = 1; level < depth; level++)
			stack = dictionary_stack(dictionary, stack, inner);
		vec_push(&batch->samples, (struct sample){ START_NS, 7, type, batch->origin, stack });
	}
	batch_add_loss(batch, "samples lost", "a test", 1);
	return batch;
}

static void add_stacks(struct fixture *fixture, size_t first, size_t count, size_t depth)
{
	CLEANUP(batch_freep) struct batch *batch = batch_of_stacks(first, count, depth);
	bool is_new = false;
	assert_ok(fixture->store->calls->add_batch(fixture->store, batch, &is_new));
	assert_true(is_new);
}

static int64_t ask_database(const struct fixture *fixture, const char *text)
{
	CLEANUP(freep) char *path = text_format("%s/kernlight.db", fixture->folder);
	CLEANUP(sql_close) struct sql sql = sql_open(path, SQLITE_OPEN_READONLY);
	int64_t number = sql_number(&sql, text);
	assert_ok(sql_finish(&sql));
	return number;
}

static struct query *query_everything(const struct fixture *fixture)
{
	struct query *query = NULL;
	assert_ok(query_new(fixture->store, &(struct question){ .from = "0", .to = "7000000000" }, &query));
	return query;
}

static void known_stacks_are_not_stored_again(void **state)
{
	add_stacks(*state, 0, 100, 20);
	int64_t bytes = ask_database(*state, "SELECT sum(length(bytes)) FROM chunks");
	add_stacks(*state, 20, 50, 20);
	reopen(*state);
	add_stacks(*state, 0, 100, 20);
	assert_int_equal(ask_database(*state, "SELECT sum(length(bytes)) FROM chunks"), bytes);
	assert_int_equal(ask_database(*state, "SELECT count(*) FROM samples"), 3);
}

static struct profile *profile_of_everything(const struct fixture *fixture)
{
	CLEANUP(query_freep) struct query *query = query_everything(fixture);
	struct profile *profile = NULL;
	assert_ok(query_profile(query, PROFILE_FUNCTIONS, &profile));
	return profile;
}

/* The value of the rows whose leaf has this name. */
static int64_t total_at(const struct profile *profile, const char *leaf)
{
	const struct dictionary *dictionary = &profile->dictionary;
	int64_t total = 0;
	vec_each(row, &profile->rows) {
		const struct frame *frame = &dictionary->frames.items[dictionary->stacks.items[row->stack].frame];
		total += strcmp(dictionary_text(dictionary, frame->name), leaf) ? 0 : row->value;
	}
	return total;
}

static void too_many_stacks_start_a_new_generation_and_the_rarest_are_folded(void **state)
{
	for (size_t first = 0; first < 7000; first += 1000)
		add_stacks(*state, first, 1000, 1000);
	add_stacks(*state, 0, 100, 1000);
	add_stacks(*state, 0, 100, 1000);
	assert_int_equal(ask_database(*state, "SELECT count(*) FROM generations"), 2);

	CLEANUP(profile_freep) struct profile *profile = profile_of_everything(*state);
	assert_int_equal(profile->total, 7200 * 7);
	assert_in_range(profile->dictionary.stacks.count, 100 * 1000, GATHER_MAX_STACKS);
	assert_in_range(total_at(profile, "inner"), 2 * 100 * 7, 1200 * 7);
	assert_int_equal(total_at(profile, "inner") + total_at(profile, NOTE_RARE), profile->total);

	CLEANUP(query_freep) struct query *query = query_everything(*state);
	assert_error(query_profile(query, PROFILE_FULL, &profile), ERROR_USAGE, "limit of 1000000 stacks");
}

/* Samples at random times over four days, kept here too as the truth. */
struct truth {
	VEC(struct sample) samples; /* `labels` and `stack` are the numbers in their names */
	unsigned seed;
};

static int64_t random_time_ns(struct truth *truth, int64_t unit_ns)
{
	return (START_NS + rand_r(&truth->seed) % (4 * DAY_NS / SECOND_NS) * SECOND_NS) / unit_ns * unit_ns;
}

static void add_random_batches(struct fixture *fixture, struct truth *truth, size_t count)
{
	while (count--) {
		CLEANUP(batch_freep) struct batch *batch = batch_new();
		uint32_t node = rand_r(&truth->seed) % 2, type = batch_type(batch, "cpu", "nanoseconds");
		batch->origin = dictionary_with_label(&batch->dictionary, 0, "node", node ? "1" : "0");
		batch->start_ns = batch->end_ns = random_time_ns(truth, SECOND_NS);
		for (size_t i = 0; i < 30; i++) {
			struct sample made = { batch->start_ns + rand_r(&truth->seed) % 9000 * SECOND_NS,
					       1 + rand_r(&truth->seed) % 1000, type, node, rand_r(&truth->seed) % 3 };
			vec_push(&truth->samples, made);
			uint32_t frame = dictionary_named_frame(&batch->dictionary, FRAME_PYTHON,
								(char[]){ '0' + made.stack, 0 });
			made.stack = dictionary_stack(&batch->dictionary, 0, frame);
			made.labels = batch->origin;
			vec_push(&batch->samples, made);
		}
		assert_ok(fixture->store->calls->add_batch(fixture->store, batch, &(bool){ false }));
	}
}

static int64_t true_total(const struct truth *truth, int64_t from_ns, int64_t to_ns, int stack)
{
	int64_t total = 0;
	vec_each(sample, &truth->samples)
		if (sample->time_ns >= from_ns && sample->time_ns < to_ns && sample->labels == 1 &&
		    (stack < 0 || sample->stack == (uint32_t)stack))
			total += sample->value;
	return total;
}

static void check_timeline(const struct truth *truth, struct query *query, size_t points)
{
	json_auto_t *reply = NULL;
	assert_ok(query_timeline(query, points, &reply));
	const json_t *values = json_object_get(reply, "values");
	int64_t start_ns = json_integer_value(json_object_get(reply, "start_ms")) * MILLISECOND_NS;
	int64_t step_ns = json_integer_value(json_object_get(reply, "step_ms")) * MILLISECOND_NS;
	for (size_t i = 0; i < json_array_size(values); i++, start_ns += step_ns)
		assert_int_equal(json_integer_value(json_array_get(values, i)),
				 true_total(truth, MAX(start_ns, query->scan.from_ns),
					    MIN(start_ns + step_ns, query->scan.to_ns), -1));
}

/* Returns how many of the ranges were widened to hours. */
static size_t check_random_ranges(const struct fixture *fixture, struct truth *truth)
{
	size_t widened = 0;
	for (size_t round = 0; round < 30; round++) {
		int64_t unit_ns = level_window_ns(round % LEVEL_COUNT);
		int64_t a = random_time_ns(truth, unit_ns), b = random_time_ns(truth, unit_ns);
		CLEANUP(freep) char *from = text_format("%" PRId64, MIN(a, b) / SECOND_NS);
		CLEANUP(freep) char *to = text_format("%" PRId64, MAX(a, b) / SECOND_NS);
		CLEANUP(query_freep) struct query *query = NULL;
		CLEANUP(profile_freep) struct profile *profile = NULL;
		assert_ok(query_new(fixture->store, &(struct question){ "cpu", "node=\"1\"", from, to }, &query));
		assert_ok(query_profile(query, PROFILE_FUNCTIONS, &profile));
		assert_in_range(MIN(a, b) - profile->from_ns, 0, HOUR_NS - 1);
		assert_in_range(profile->to_ns - MAX(a, b), 0, HOUR_NS - 1);
		widened += profile->from_ns != MIN(a, b);
		for (int stack = 0; stack < 3; stack++)
			assert_int_equal(total_at(profile, (char[]){ '0' + stack, 0 }),
					 true_total(truth, profile->from_ns, profile->to_ns, stack));
		check_timeline(truth, query, 1 + round * round / 4);
	}
	return widened;
}

static void answers_stay_exact_through_roll_ups_late_batches_and_the_loss_of_detail(void **state)
{
	struct fixture *fixture = *state;
	struct truth truth = { .seed = 1 };
	for (int64_t day = 1; day <= 5; day += 2) {
		add_random_batches(fixture, &truth, 15);
		assert_int_equal(check_random_ranges(fixture, &truth), 0);
		assert_ok(store_tend(fixture->owner, START_NS + day * DAY_NS));
		assert_int_equal(check_random_ranges(fixture, &truth), 0);
	}
	assert_true(ask_database(fixture, "SELECT count(*) FROM samples WHERE level = 2") > 0);
	assert_true(ask_database(fixture, "SELECT count(*) FROM samples WHERE level = 0 AND state = 1") > 0);

	assert_ok(store_tend(fixture->owner, clock_wall_ns() + 4 * DAY_NS));
	assert_int_equal(ask_database(fixture, "SELECT count(*) FROM samples WHERE level = 0 AND state = 1"), 0);
	add_random_batches(fixture, &truth, 5);
	assert_true(check_random_ranges(fixture, &truth) > 0);
	vec_release(&truth.samples);
}

static void a_long_range_reads_its_roll_ups_and_not_the_detail(void **state)
{
	struct fixture *fixture = *state;
	add_stacks(fixture, 0, 2, 3);
	add_stacks(fixture, 1, 2, 3);
	assert_ok(store_tend(fixture->owner, clock_wall_ns()));
	CLEANUP(freep) char *path = text_format("%s/kernlight.db", fixture->folder);
	CLEANUP(sql_close) struct sql sql = sql_open(path, SQLITE_OPEN_READWRITE);
	sql_execute(&sql, "UPDATE samples SET stacks = x'ff' WHERE level = 0");
	assert_ok(sql_finish(&sql));
	CLEANUP(profile_freep) struct profile *profile = profile_of_everything(fixture);
	assert_int_equal(profile->total, 4 * 7);
}

static void points_that_are_alone_in_their_minutes_still_reach_their_hour(void **state)
{
	struct fixture *fixture = *state;
	CLEANUP(batch_freep) struct batch *batch = batch_new();
	batch->start_ns = batch->end_ns = START_NS;
	for (int64_t i = 0; i < 3; i++)
		batch_add_point(batch, "watts", 0, START_NS + i * 300 * SECOND_NS, 5);
	assert_ok(fixture->store->calls->add_batch(fixture->store, batch, &(bool){ false }));
	for (int twice = 0; twice < 2; twice++)
		assert_ok(store_tend(fixture->owner, clock_wall_ns() + 4 * DAY_NS));
	assert_int_equal(ask_database(fixture, "SELECT count(*) FROM samples WHERE level = 1"), 1);
	assert_int_equal(ask_database(fixture, "SELECT count(*) FROM samples WHERE level NOT IN (1, 2)"), 0);
}

/* Names that do not compress, so that each call adds about 100 KB. */
static void add_bulky_batch(struct source *source, int64_t time_ns)
{
	CLEANUP(batch_freep) struct batch *batch = batch_new();
	batch->start_ns = batch->end_ns = time_ns;
	for (size_t i = 0; i < 100; i++) {
		char name[1400];
		random_fill(name, sizeof(name));
		for (size_t at = 0; at < sizeof(name); at++)
			name[at] = (char)('0' + (name[at] & 63));
		uint32_t frame = dictionary_frame(
			&batch->dictionary,
			&(struct frame){ .name = dictionary_string_sized(&batch->dictionary, name, sizeof(name)) });
		vec_push(&batch->samples, (struct sample){ time_ns, 1, batch_type(batch, "cpu", "nanoseconds"), 0,
							   dictionary_stack(&batch->dictionary, 0, frame) });
	}
	assert_ok(source->calls->add_batch(source, batch, &(bool){ false }));
}

static void a_limit_on_size_drops_the_oldest_of_any_project_and_gives_the_space_back(void **state)
{
	struct fixture *fixture = *state;
	fixture->options.max_bytes = 2 << 20;
	reopen(fixture);
	CLEANUP(source_freep) struct source *other = store_project(fixture->owner, "other");
	add_bulky_batch(other, START_NS);
	for (int64_t i = 0; i < 50; i++)
		add_bulky_batch(fixture->store, START_NS + i * HOUR_NS);
	assert_ok(store_tend(fixture->owner, clock_wall_ns()));

	assert_in_range(ask_database(fixture, "PRAGMA page_count") * 4096, 3 << 19, 2 << 20);
	CLEANUP(summary_release) struct summary kept = { 0 }, emptied = { 0 };
	assert_ok(other->calls->summarize(other, &emptied));
	assert_ok(fixture->store->calls->summarize(fixture->store, &kept));
	assert_int_equal(emptied.batches, 0);
	assert_int_equal(kept.last_ns, START_NS + 49 * HOUR_NS);
	assert_int_equal(kept.first_ns, START_NS + (50 - kept.batches) * HOUR_NS);
	assert_int_equal(ask_database(fixture, "SELECT count(*) FROM batches"), kept.batches);
	CLEANUP(profile_freep) struct profile *profile = profile_of_everything(fixture);
	assert_int_equal(profile->total, kept.batches * 100);
	add_bulky_batch(other, START_NS);
}

static void projects_share_neither_ids_nor_types_nor_names(void **state)
{
	struct fixture *fixture = *state;
	CLEANUP(source_freep) struct source *other = store_project(fixture->owner, "other");
	CLEANUP(batch_freep) struct batch *ours = batch_of_stacks(0, 1, 1), *theirs = batch_of_stacks(5, 2, 1);
	memcpy(theirs->id, ours->id, sizeof(ours->id));
	theirs->types.items->unit = dictionary_string(&theirs->dictionary, "bytes");
	bool is_new[2] = { false };
	assert_ok(other->calls->add_batch(other, theirs, &is_new[0]));
	assert_ok(fixture->store->calls->add_batch(fixture->store, ours, &is_new[1]));
	assert_true(is_new[0] && is_new[1]);
	CLEANUP(profile_freep) struct profile *profile = profile_of_everything(fixture);
	assert_int_equal(profile->total, 7);
	assert_int_equal(total_at(profile, "root0"), 7);
}

static void a_migration_is_whole_or_not_at_all(void **state)
{
	static const char *const sound[] = { "CREATE TABLE t (a); INSERT INTO t VALUES (5)",
					     "ALTER TABLE t ADD b DEFAULT 2", "UPDATE t SET b = b * a" };
	static const char *const failing[] = { "", "ALTER TABLE t ADD b DEFAULT 3", "UPDATE absent SET b = 1" };
	CLEANUP(freep) char *path = text_format("%s/other.db", ((struct fixture *)*state)->folder);
	CLEANUP(sql_close) struct sql sql = { 0 };
	assert_ok(schema_open(&(struct schema){ "", 7, sound, 1 }, path, &sql));
	sql_close(&sql);
	assert_error(schema_open(&(struct schema){ "", 7, failing, 3 }, path, &sql), ERROR_SYSTEM, "absent");
	for (int round = 0; round < 2; round++) {
		sql_close(&sql);
		assert_ok(schema_open(&(struct schema){ "", 7, sound, 3 }, path, &sql));
		assert_int_equal(sql_number(&sql, "SELECT b FROM t"), 10);
	}
	sql_close(&sql);
	assert_error(schema_open(&(struct schema){ "", 7, sound, 2 }, path, &sql), ERROR_UNSUPPORTED, "upgrade it");
}

static void an_output_far_larger_than_its_batch_is_refused(void **state)
{
	struct fixture *fixture = *state;
	CLEANUP(batch_freep) struct batch *batch = batch_of_stacks(0, 1, 1);
	CLEANUP(freep) char *name = text_format("%01000d", 0);
	uint32_t frame = dictionary_named_frame(&batch->dictionary, FRAME_NATIVE, name), stack = 0;
	for (size_t depth = 0; depth < STACK_MAX_FRAMES; depth++) {
		stack = dictionary_stack(&batch->dictionary, stack, frame);
		vec_push(&batch->samples, (struct sample){ .time_ns = START_NS, .value = 1, .stack = stack });
	}
	assert_ok(fixture->store->calls->add_batch(fixture->store, batch, &(bool){ false }));
	CLEANUP(query_freep) struct query *query = query_everything(fixture);
	CLEANUP(buffer_release) struct buffer out = { 0 };
	const struct format *format;
	assert_ok(format_by_name("folded", &format));
	assert_error(query_write(query, format, &out), ERROR_USAGE, "over the limit of 512 MiB");
}

/* Changes a few bytes inside the compression and repairs the checksum, so that the parser meets the damage. */
static struct buffer mutate_inside(const struct buffer *encoded, unsigned *seed)
{
	struct batch_header header;
	memcpy(&header, encoded->bytes, sizeof(header));
	CLEANUP(freep) uint8_t *expanded = memory_new(header.expanded_bytes, 1);
	ZSTD_decompress(expanded, header.expanded_bytes, encoded->bytes + sizeof(header), header.packed_bytes);
	for (int left = 1 + rand_r(seed) % 2; left; left--)
		expanded[rand_r(seed) % header.expanded_bytes] ^= 1 << rand_r(seed) % 8;
	struct buffer out = { 0 };
	size_t room = ZSTD_compressBound(header.expanded_bytes);
	uint8_t *packed = buffer_reserve(&out, sizeof(header) + room) + sizeof(header);
	header.packed_bytes = ZSTD_compress(packed, room, expanded, header.expanded_bytes, 1);
	memcpy(header.id, seed, sizeof(*seed));
	header.checksum = batch_checksum(&header, packed);
	memcpy(out.bytes, &header, sizeof(header));
	out.size = sizeof(header) + header.packed_bytes;
	return out;
}

/* The CPU time that the store took from these bytes. */
static int64_t offer(struct fixture *fixture, const struct buffer *bytes)
{
	CLEANUP(batch_freep) struct batch *batch = NULL;
	bool is_new = false;
	CLEANUP(error_freep)
	struct error *error = batch_decode(bytes->bytes, bytes->size, &batch)
				      ?: fixture->store->calls->add_batch(fixture->store, batch, &is_new);
	int64_t total = 0;
	if (error || !is_new)
		return 0;
	vec_each(sample, &batch->samples)
		if (!strcmp(dictionary_text(&batch->dictionary, batch->types.items[sample->type].name), "cpu"))
			total += sample->value;
	return total;
}

static void mutated_batches_are_refused_or_stored_exactly(void **state)
{
	static const char *const format_names[] = { "top", "folded", "pprof", "json", "svg" };
	CLEANUP(batch_freep) struct batch *batch = batch_of_stacks(0, 5, 4);
	CLEANUP(buffer_release) struct buffer encoded = { 0 };
	assert_ok(batch_encode(batch, &encoded));
	int64_t total = offer(*state, &encoded);
	unsigned seed = 1;
	for (int round = 0; round < 600; round++) {
		CLEANUP(buffer_release) struct buffer mutated = mutate_inside(&encoded, &seed);
		total += offer(*state, &mutated);
	}
	assert_in_range(ask_database(*state, "SELECT count(*) FROM batches"), 50, 550);

	CLEANUP(query_freep) struct query *query = query_everything(*state);
	for (size_t i = 0; i < COUNT_OF(format_names); i++) {
		const struct format *format;
		CLEANUP(profile_freep) struct profile *profile = NULL;
		assert_ok(format_by_name(format_names[i], &format));
		assert_ok(query_profile(query, format->detail, &profile));
		assert_int_equal(profile->total, total);
		assert_true(format->write(profile, &encoded));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_TEST(known_stacks_are_not_stored_again),
		STORE_TEST(too_many_stacks_start_a_new_generation_and_the_rarest_are_folded),
		STORE_TEST(answers_stay_exact_through_roll_ups_late_batches_and_the_loss_of_detail),
		STORE_TEST(a_long_range_reads_its_roll_ups_and_not_the_detail),
		STORE_TEST(points_that_are_alone_in_their_minutes_still_reach_their_hour),
		STORE_TEST(a_limit_on_size_drops_the_oldest_of_any_project_and_gives_the_space_back),
		STORE_TEST(projects_share_neither_ids_nor_types_nor_names),
		STORE_TEST(a_migration_is_whole_or_not_at_all),
		STORE_TEST(an_output_far_larger_than_its_batch_is_refused),
		STORE_TEST(mutated_batches_are_refused_or_stored_exactly),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
