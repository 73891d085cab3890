/* Random batches, which must come back from their bytes, and from files and a store, with nothing lost or moved. */
#include <math.h>
#include <xxhash.h>

#include "base/text.h"
#include "model/batch_format.h"
#include "query/file_source.h"
#include "seeds.h"
#include "store_fixture.h"

#define START_NS (1700000000 * SECOND_NS)
#define CALLS_MAX 12

static const char *const type_names[] = { "cpu", "gpu", "alloc" };
static const char *const metric_names[] = { "watts", "ratio", "errors" };

static uint64_t below(unsigned *chance, uint64_t limit)
{
	return ((uint64_t)rand_r(chance) << 33 ^ (uint64_t)rand_r(chance) << 16 ^ rand_r(chance)) % limit;
}

/* Of up to so many bits, with every length as likely and each length's ends more so. */
static uint64_t any_number(unsigned *chance, unsigned bits)
{
	uint64_t mask = UINT64_MAX >> (63 - below(chance, bits));
	return below(chance, 4) ? below(chance, UINT64_MAX) & mask : mask * below(chance, 2);
}

static uint32_t any_string(unsigned *chance, struct dictionary *dictionary, const char *prefix, size_t choices)
{
	size_t number = below(chance, choices);
	CLEANUP(freep) char *text = text_format("%s é%zu", prefix, number);
	return number ? dictionary_string(dictionary, text) : 0;
}

static uint32_t any_frame(unsigned *chance, struct dictionary *dictionary)
{
	struct frame frame = { .name = any_string(chance, dictionary, "function", 14), .offset = below(chance, 3) };
	if (below(chance, 4))
		return dictionary_frame(dictionary, &frame);
	frame.kind = below(chance, FRAME_KIND_COUNT);
	frame.file = any_string(chance, dictionary, below(chance, 2) ? "file" : "function", 3);
	frame.build_id = any_string(chance, dictionary, "build", 2);
	frame.line = any_number(chance, 32);
	frame.offset = any_number(chance, 64);
	return dictionary_frame(dictionary, &frame);
}

/* As real ones do, they branch off one another, and have stretches that come again in this batch and in others. */
static uint32_t any_stack(unsigned *chance, struct dictionary *dictionary)
{
	uint32_t stack = below(chance, 2) ? below(chance, dictionary->stacks.count) : 0;
	for (size_t stretches = below(chance, 3); stretches--;) {
		unsigned stretch = below(chance, 2) ? below(chance, 4) : (unsigned)rand_r(chance);
		for (size_t calls = below(chance, CALLS_MAX); calls--;)
			stack = dictionary_stack(dictionary, stack, any_frame(&stretch, dictionary));
	}
	return stack;
}

static uint32_t any_labels(unsigned *chance, struct dictionary *dictionary)
{
	struct label labels[2];
	for (size_t i = 0; i < COUNT_OF(labels); i++) {
		labels[i].key = any_string(chance, dictionary, "key", 3);
		labels[i].value = any_string(chance, dictionary, "value", 3);
	}
	return dictionary_label_set(dictionary, labels, COUNT_OF(labels));
}

/* Crowded enough to be summed in windows of every length. */
static int64_t any_time_ns(unsigned *chance)
{
	int64_t day = (int64_t)below(chance, 2), hour = (int64_t)below(chance, 3);
	return START_NS + day * DAY_NS + hour * HOUR_NS + (int64_t)below(chance, 150 * SECOND_NS);
}

static void add_samples(unsigned *chance, struct batch *batch, unsigned value_bits)
{
	int64_t period = 1 + (int64_t)below(chance, 3);
	for (size_t count = below(chance, 200); count--;) {
		struct sample sample = { any_time_ns(chance) };
		sample.value = (int64_t)any_number(chance, value_bits) / period * period;
		sample.type = batch_type(batch, type_names[below(chance, COUNT_OF(type_names))], "things");
		sample.labels = any_labels(chance, &batch->dictionary);
		sample.stack = any_stack(chance, &batch->dictionary);
		vec_push(&batch->samples, sample);
	}
}

/* Eighths, so that their sums are exact in any order. */
static void add_points(unsigned *chance, struct batch *batch)
{
	for (size_t count = below(chance, 200); count--;) {
		size_t metric = below(chance, COUNT_OF(metric_names));
		double value = (double)any_number(chance, metric ? 2 : 40);
		value = metric == 2 ? value : value / 8 - 1;
		uint32_t labels = any_labels(chance, &batch->dictionary);
		batch_add_point(batch, metric_names[metric], labels, any_time_ns(chance), value);
	}
}

static void add_spans(unsigned *chance, struct batch *batch)
{
	for (size_t count = below(chance, 20); count--;) {
		struct span span = { (int64_t)any_number(chance, 62) };
		span.end_ns = span.start_ns + (int64_t)any_number(chance, 62);
		span.correlation = any_number(chance, 64);
		span.bytes = any_number(chance, 63);
		span.kind = below(chance, SPAN_KIND_COUNT);
		span.track = any_number(chance, 32);
		span.labels = any_labels(chance, &batch->dictionary);
		span.name = any_string(chance, &batch->dictionary, "span", 5);
		span.stack = any_stack(chance, &batch->dictionary);
		span.block = span.kind == SPAN_KERNEL ? any_number(chance, 32) : 0;
		vec_push(&batch->spans, span);
	}
}

static struct batch *any_batch(unsigned *chance, unsigned value_bits)
{
	struct batch *batch = batch_new();
	batch->start_ns = any_time_ns(chance);
	batch->end_ns = batch->start_ns + (int64_t)any_number(chance, 34);
	batch->origin = below(chance, 2) ? dictionary_with_label(&batch->dictionary, 0, "node", "a") : 0;
	add_spans(chance, batch);
	add_samples(chance, batch, value_bits);
	add_points(chance, batch);
	batch_add_loss(batch, "samples lost", "a test", any_number(chance, value_bits));
	return batch;
}

#define assert_same(a, b, list)                                                                                    \
	do {                                                                                                       \
		assert_int_equal((a)->list.count, (b)->list.count);                                                \
		assert_memory_equal((a)->list.items, (b)->list.items, (a)->list.count * sizeof(*(a)->list.items)); \
	} while (0)

static void assert_same_batch(const struct batch *a, const struct batch *b)
{
	assert_memory_equal(a, b, offsetof(struct batch, origin) + sizeof(a->origin));
	assert_same(a, b, dictionary.strings);
	assert_memory_equal(a->dictionary.characters.bytes, b->dictionary.characters.bytes,
			    a->dictionary.characters.size);
	assert_same(a, b, dictionary.frames);
	assert_same(a, b, dictionary.stacks);
	assert_same(a, b, dictionary.label_sets);
	assert_same(a, b, dictionary.labels);
	assert_same(a, b, types);
	assert_same(a, b, losses);
	assert_same(a, b, spans);
	assert_same(a, b, points);
	assert_int_equal(a->samples.count, b->samples.count);
	for (size_t i = 0; i < a->samples.count; i++)
		assert_memory_equal(&a->samples.items[i], &b->samples.items[i],
				    offsetof(struct sample, stack) + sizeof(uint32_t));
}

static void a_batch_comes_back_from_its_bytes(void **state)
{
	each_seed(seed, 100) {
		unsigned chance = seed;
		CLEANUP(batch_freep) struct batch *batch = any_batch(&chance, 63), *copy = NULL;
		CLEANUP(buffer_release) struct buffer bytes = { 0 };
		assert_ok(batch_encode(batch, &bytes));
		assert_ok(batch_decode(bytes.bytes, bytes.size, &copy));
		assert_same_batch(batch, copy);
	}
}

/* These know a thing by its contents, whatever its dictionary. */
static uint64_t hash_string(const struct dictionary *dictionary, uint32_t string, uint64_t seed)
{
	const char *text = dictionary_text(dictionary, string);
	return XXH3_64bits_withSeed(text, strlen(text), seed);
}

static uint64_t hash_labels(const struct dictionary *dictionary, uint32_t set)
{
	size_t count;
	const struct label *labels = dictionary_labels(dictionary, set, &count);
	uint64_t hash = 0;
	for (size_t i = 0; i < count; i++)
		hash += hash_string(dictionary, labels[i].value, hash_string(dictionary, labels[i].key, 0));
	return hash;
}

static uint64_t hash_row(const struct dictionary *dictionary, uint32_t labels, uint32_t stack)
{
	uint64_t hash = hash_labels(dictionary, labels);
	for (; stack; stack = dictionary->stacks.items[stack].parent) {
		const struct frame *frame = &dictionary->frames.items[dictionary->stacks.items[stack].frame];
		uint64_t parts[] = { frame->kind,
				     frame->line,
				     frame->offset,
				     hash_string(dictionary, frame->name, 0),
				     hash_string(dictionary, frame->file, 0),
				     hash_string(dictionary, frame->build_id, 0) };
		hash = XXH3_64bits_withSeed(parts, sizeof(parts), hash);
	}
	return hash;
}

/* What a source was given. */
typedef VEC(struct batch *) batch_list;

static void batch_list_release(batch_list *batches)
{
	vec_each(batch, batches)
		batch_free(*batch);
	vec_release(batches);
}

static bool is_in(const struct scan *scan, int64_t time_ns)
{
	return time_ns >= scan->from_ns && time_ns < scan->to_ns;
}

static void check_samples(struct source *source, const batch_list *batches, const struct scan *scan)
{
	CLEANUP(map_release) struct map truth = { 0 };
	vec_each(each, batches) {
		const struct dictionary *dictionary = &(*each)->dictionary;
		vec_each(sample, &(*each)->samples)
			if (sample->value && is_in(scan, sample->time_ns) &&
			    !strcmp(dictionary_text(dictionary, (*each)->types.items[sample->type].name), scan->type))
				map_put(&truth, hash_row(dictionary, sample->labels, sample->stack))->number +=
					sample->value;
	}
	CLEANUP(profile_freep) struct profile *profile = profile_new(PROFILE_FULL, "", "");
	assert_ok(source->calls->read_profile(source, scan, profile));
	assert_int_equal(profile->rows.count, truth.count);
	vec_each(row, &profile->rows)
		assert_int_equal(row->value,
				 map_put(&truth, hash_row(&profile->dictionary, row->labels, row->stack))->number);
}

static void check_points(struct source *source, const batch_list *batches, struct scan scan, int64_t step_ns)
{
	int64_t start_ns = scan.from_ns / step_ns * step_ns;
	size_t steps = MIN((scan.to_ns - start_ns) / step_ns + 1, 200);
	scan.to_ns = MIN(scan.to_ns, start_ns + (int64_t)steps * step_ns);
	scan.type = SCAN_POINTS;
	CLEANUP(point_table_freep)
	struct point_table *table = point_table_new((struct point_shape){ NULL, NULL, start_ns, step_ns, steps });
	assert_ok(source->calls->read_points(source, &scan, table));
	CLEANUP(map_release) struct map places = { 0 };
	vec_each(series, &table->series)
		map_put(&places, hash_string(&table->dictionary, series->metric,
					     hash_labels(&table->dictionary, series->labels)))
			->number = (series - table->series.items) * steps;
	CLEANUP(freep) struct point_sum *truth = memory_new(table->sums.count, sizeof(*truth));
	vec_each(each, batches) {
		const struct dictionary *dictionary = &(*each)->dictionary;
		vec_each(point, &(*each)->points) {
			if (!is_in(&scan, point->time_ns))
				continue;
			const union map_value *place =
				map_find(&places, hash_string(dictionary, point->metric,
							      hash_labels(dictionary, point->labels)));
			assert_non_null(place);
			struct point_sum *sum = &truth[place->number + (point->time_ns - start_ns) / step_ns];
			*sum = (struct point_sum){ sum->count + 1, sum->sum + point->value,
						   sum->count ? fmin(sum->least, point->value) : point->value,
						   sum->count ? fmax(sum->greatest, point->value) : point->value };
		}
	}
	assert_memory_equal(table->sums.items, truth, table->sums.count * sizeof(*truth));
}

static void add_loss(void *total, const struct dictionary *dictionary, const struct timed_loss *loss)
{
	*(uint64_t *)total += loss->loss.count;
}

/* Of everything, and of some ranges in whole units. */
static void check_source(unsigned *chance, struct source *source, const batch_list *batches, int64_t unit_ns)
{
	static const int64_t steps_ns[] = { DAY_NS, HOUR_NS, 120 * SECOND_NS, 30 * SECOND_NS };
	struct scan scan = scan_unfiltered((struct scan){ NULL, 0, START_NS / DAY_NS * DAY_NS + 4 * DAY_NS });
	uint64_t lost = 0;
	assert_ok(source->calls->read_losses(source, &scan, add_loss, &lost));
	vec_each(batch, batches)
		vec_each(loss, &(*batch)->losses)
			lost -= loss->count;
	assert_int_equal(lost, 0);
	scan.from_ns = START_NS / DAY_NS * DAY_NS;
	for (size_t round = 0; round < 2 * COUNT_OF(steps_ns); round++) {
		scan.type = type_names[round % COUNT_OF(type_names)];
		check_samples(source, batches, &scan);
		check_points(source, batches, scan, MAX(steps_ns[round / 2], unit_ns));
		int64_t a = any_time_ns(chance) / unit_ns * unit_ns, b = any_time_ns(chance) / unit_ns * unit_ns;
		scan.from_ns = MIN(a, b);
		scan.to_ns = MAX(a, b) + unit_ns;
	}
}

static void merged_files_hold_each_sample_once(void **state)
{
	each_seed(seed, 20) {
		unsigned chance = seed;
		CLEANUP(batch_list_release) batch_list batches = { 0 };
		CLEANUP(source_freep) struct source *files = file_source_new((struct file_limits){ .spans = 10 });
		for (size_t file = 0; file < 3; file++) {
			CLEANUP(buffer_release) struct buffer bytes = { 0 };
			for (size_t count = 1 + below(&chance, 3); count--;) {
				vec_push(&batches, any_batch(&chance, 40));
				assert_ok(batch_encode(batches.items[batches.count - 1], &bytes));
			}
			assert_ok(batch_encode(batches.items[below(&chance, batches.count)], &bytes));
			CLEANUP(input_freep) struct input *input = input_over("a file", bytes.bytes, bytes.size);
			assert_ok(file_source_add_input(files, input, "a file"));
		}
		check_source(&chance, files, &batches, MILLISECOND_NS);
	}
}

static void add_batches(unsigned *chance, struct source *store, batch_list *batches)
{
	for (size_t count = 1 + below(chance, 4); count--;) {
		vec_push(batches, any_batch(chance, 40));
		assert_ok(store->calls->add_batch(store, batches->items[batches->count - 1], &(bool){ false }));
	}
	assert_ok(store->calls->add_batch(store, batches->items[below(chance, batches->count)], &(bool){ false }));
}

/* What is tried is the arithmetic, and a sync for each roll-up would be all of its time. */
int fdatasync(int fd)
{
	return 0;
}

int fsync(int fd)
{
	return 0;
}

static void a_store_holds_each_sample_once_through_restarts_and_roll_ups(void **state)
{
	each_seed(seed, 4) {
		unsigned chance = seed;
		CLEANUP(batch_list_release) batch_list batches = { 0 };
		void *opened;
		open_store(&opened);
		struct fixture *fixture = opened;
		for (int64_t round = 0; round < 4; round++) {
			add_batches(&chance, fixture->store, &batches);
			assert_ok(store_tend(fixture->owner, any_time_ns(&chance) + round * round * 6 * HOUR_NS));
			check_source(&chance, fixture->store, &batches, fixture->store->resolution_ns);
			if (round == 1)
				reopen(fixture);
		}
		assert_true(store_figures(fixture->owner).roll_ups > 0);
		for (int twice = 0; twice < 2; twice++)
			assert_ok(store_tend(fixture->owner, clock_wall_ns() + 4 * DAY_NS));
		check_source(&chance, fixture->store, &batches, HOUR_NS);
		remove_store(&opened);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_batch_comes_back_from_its_bytes),
		cmocka_unit_test(merged_files_hold_each_sample_once),
		cmocka_unit_test(a_store_holds_each_sample_once_through_restarts_and_roll_ups),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
