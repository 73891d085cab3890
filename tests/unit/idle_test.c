#include <malloc.h>

#include "analysis/idle.h"
#include "base/clock.h"
#include "base/text.h"
#include "model/vocabulary.h"
#include "seeds.h"
#include "unit.h"

#define GPU 7
#define MAIN IDLE_THREAD(100, 100)
#define OTHER IDLE_THREAD(200, 200)

struct rig {
	struct idle *idle;
	struct batch *in, *out;
};

static struct rig rig_new(enum idle_window window)
{
	return (struct rig){ idle_new(window, SIZE_MAX), batch_new(), batch_new() };
}

static void rig_release(struct rig *rig)
{
	idle_free(rig->idle);
	batch_free(rig->in);
	batch_free(rig->out);
}
#define RIG CLEANUP(rig_release) struct rig

static uint32_t stack_of(struct rig *rig, const char *name)
{
	return dictionary_stack(&rig->in->dictionary, 0,
				dictionary_named_frame(&rig->in->dictionary, FRAME_PYTHON, name));
}

static void add_work(struct rig *rig, uint64_t thread, const char *name, int64_t returned_ns, int64_t start_ns,
		     int64_t end_ns)
{
	struct dictionary *dictionary = &rig->in->dictionary;
	uint32_t stack =
		dictionary_stack(dictionary, stack_of(rig, name), dictionary_named_frame(dictionary, FRAME_GPU, "k"));
	idle_add_work(rig->idle, GPU, dictionary,
		      (struct idle_work){ start_ns, end_ns, thread, returned_ns, .stack = stack });
}

static void add_activity(struct rig *rig, enum idle_activity_kind kind, const char *name, int64_t start_ns,
			 int64_t end_ns)
{
	idle_add_activity(rig->idle, MAIN, &rig->in->dictionary,
			  (struct idle_activity){ start_ns, end_ns, stack_of(rig, name), kind });
}

static void settle(struct rig *rig, int64_t until_ns)
{
	idle_settle(rig->idle, until_ns, rig->out, until_ns);
}

static const char *leaf_name(const struct dictionary *dictionary, uint32_t stack)
{
	return dictionary_text(dictionary, dictionary->frames.items[dictionary->stacks.items[stack].frame].name);
}

/* NULL matches any frame. */
static int64_t total(const struct rig *rig, const char *type, const char *caller, const char *leaf)
{
	const struct dictionary *dictionary = &rig->out->dictionary;
	int64_t sum = 0;
	vec_each(sample, &rig->out->samples)
		if (!strcmp(dictionary_text(dictionary, rig->out->types.items[sample->type].name), type) &&
		    (!leaf || !strcmp(leaf_name(dictionary, sample->stack), leaf)) &&
		    (!caller || !strcmp(leaf_name(dictionary, dictionary->stacks.items[sample->stack].parent), caller)))
			sum += sample->value;
	return sum;
}

static uint64_t lost(const struct rig *rig, const char *words)
{
	vec_each(loss, &rig->out->losses)
		if (strstr(dictionary_text(&rig->out->dictionary, loss->why), words))
			return loss->count;
	return 0;
}

/* A random timeline, small enough to judge one nanosecond at a time. */
enum {
	LENGTH = 300,
	PIECES = 14,
	THREADS = 2,
	NAMES = 6,
	INTERVAL_KINDS = IDLE_SAMPLED
};
static const char *const names[NAMES] = { "a", "b", "c", "d", "e", "f" };
static const char *const notes[] = { NOTE_IDLE_SYNC, NOTE_IDLE_BLOCKED, NOTE_IDLE_BUSY, NOTE_IDLE_QUEUED,
				     NOTE_IDLE_UNKNOWN };
enum {
	QUEUED = INTERVAL_KINDS,
	UNKNOWN
};

struct timeline {
	unsigned seed;
	struct idle_work work[PIECES];			/* `stack` is an index into `names` */
	int doing[THREADS + 1][INTERVAL_KINDS][LENGTH]; /* likewise, plus 1 */
	bool is_unknown[LENGTH], is_untraced[LENGTH];
	int64_t opened_ns, closed_ns;
};

struct truth {
	int64_t busy_ns, exposed_ns, idle_ns[COUNT_OF(notes)][NAMES];
};

static int below(struct timeline *timeline, int limit)
{
	return rand_r(&timeline->seed) % limit;
}

/* Starts, and the times at which launches return, all differ, so that the rule has one answer. */
static void make_work(struct timeline *timeline, struct rig *rig)
{
	for (int i = 0; i < PIECES; i++) {
		struct idle_work *work = &timeline->work[i];
		work->start_ns = below(timeline, 18) * PIECES + i;
		work->end_ns = work->start_ns + below(timeline, 30);
		work->returned_ns = work->start_ns + (1 - below(timeline, 4)) * PIECES;
		work->thread = below(timeline, 8) ? 1 + below(timeline, THREADS) : 0;
		work->stack = below(timeline, NAMES);
		work->is_collective = !below(timeline, 3);
		struct idle_work given = *work;
		given.stack = stack_of(rig, names[work->stack]);
		idle_add_work(rig->idle, GPU, &rig->in->dictionary, given);
	}
}

/* Given from the last to the first. */
static void make_activities(struct timeline *timeline, struct rig *rig, int thread, int kind)
{
	for (int end = LENGTH - below(timeline, 30), start; (start = end - below(timeline, 20)) >= 0;
	     end = start - below(timeline, 30)) {
		int name = below(timeline, NAMES);
		for (int time = start; time < end; time++)
			timeline->doing[thread][kind][time] = name + 1;
		idle_add_activity(rig->idle, thread, &rig->in->dictionary,
				  (struct idle_activity){ start, end, stack_of(rig, names[name]), kind });
	}
}

static void make_timeline(struct timeline *timeline, struct rig *rig)
{
	make_work(timeline, rig);
	for (int i = 0; i < THREADS * INTERVAL_KINDS; i++)
		make_activities(timeline, rig, 1 + i % THREADS, i / THREADS);
	for (int count = below(timeline, 5); count; count--) {
		int start = below(timeline, LENGTH - 40), end = start + below(timeline, 40), kind = below(timeline, 2);
		memset((kind == IDLE_UNKNOWN ? timeline->is_unknown : timeline->is_untraced) + start, true,
		       end - start);
		idle_add_stretch(rig->idle, GPU, kind, start, end);
	}
	timeline->opened_ns = below(timeline, 60);
	timeline->closed_ns = LENGTH - below(timeline, 60);
	idle_open_context(rig->idle, GPU, timeline->opened_ns, &rig->in->dictionary, 0);
	idle_close_context(rig->idle, GPU, timeline->closed_ns, 1);
}

static void judge_gap(const struct timeline *timeline, int time, const struct idle_work *work, bool is_open,
		      struct truth *truth)
{
	int kind = 0;
	if (!work || !work->thread || timeline->is_unknown[time]) {
		truth->idle_ns[UNKNOWN][0]++;
	} else if (!is_open && time >= work->returned_ns) {
		truth->idle_ns[QUEUED][work->stack]++;
	} else {
		while (kind < IDLE_RUNNING && !timeline->doing[work->thread][kind][time])
			kind++;
		truth->idle_ns[kind][(timeline->doing[work->thread][kind][time] ?: (int)work->stack + 1) - 1]++;
	}
}

static void judge(const struct timeline *timeline, enum idle_window window, int time, struct truth *truth)
{
	const struct idle_work *next = NULL, *last = NULL;
	bool has_begun = false, computes = false, exchanges = false;
	for (const struct idle_work *work = timeline->work; work < timeline->work + PIECES; work++) {
		has_begun |= work->start_ns <= time;
		if (work->start_ns <= time && time < work->end_ns)
			*(work->is_collective ? &exchanges : &computes) = true;
		if (work->start_ns > time && (!next || work->start_ns < next->start_ns))
			next = work;
		if (work->thread && (!last || work->returned_ns > last->returned_ns))
			last = work;
	}
	truth->busy_ns += computes || exchanges;
	truth->exposed_ns += exchanges && !computes;
	bool is_inside = window == IDLE_WINDOW_WORK ? has_begun && next
						    : time >= timeline->opened_ns && time < timeline->closed_ns;
	if (!computes && !exchanges && is_inside && !timeline->is_untraced[time])
		judge_gap(timeline, time, next ?: last, !next, truth);
}

static void random_timelines_agree_with_a_judge_of_each_nanosecond(void **state)
{
	each_seed(seed, 2000) {
		enum idle_window window = seed % 2;
		RIG rig = rig_new(window);
		struct timeline timeline = { seed };
		struct truth truth = { 0 };
		make_timeline(&timeline, &rig);
		for (int time = 0; time < LENGTH; time++)
			judge(&timeline, window, time, &truth);
		for (int time = 0; time < 2 * LENGTH; time += 1 + below(&timeline, 90))
			settle(&rig, time);
		assert_int_equal(total(&rig, TYPE_GPU_BUSY, NULL, NULL), truth.busy_ns);
		assert_int_equal(total(&rig, TYPE_GPU_EXPOSED, NULL, NULL), truth.exposed_ns);
		assert_int_equal(total(&rig, TYPE_GPU_IDLE, "", NOTE_IDLE_UNKNOWN), truth.idle_ns[UNKNOWN][0]);
		for (int i = 0; i < UNKNOWN * NAMES; i++)
			assert_int_equal(total(&rig, TYPE_GPU_IDLE, names[i % NAMES], notes[i / NAMES]),
					 truth.idle_ns[i / NAMES][i % NAMES]);
		assert_int_equal(rig.out->losses.count, 0);
	}
}

static void cpu_samples_move_idle_time_between_stacks_and_change_no_total(void **state)
{
	each_seed(seed, 1000) {
		enum idle_window window = seed % 2;
		RIG rig = rig_new(window);
		struct timeline timeline = { seed };
		struct truth truth = { 0 };
		make_timeline(&timeline, &rig);
		for (int time = 0; time < LENGTH; time++) {
			judge(&timeline, window, time, &truth);
			uint64_t thread = 1 + below(&timeline, THREADS);
			uint32_t stack = stack_of(&rig, names[below(&timeline, NAMES)]);
			if (!below(&timeline, 3))
				idle_add_activity(rig.idle, thread, &rig.in->dictionary,
						  (struct idle_activity){ time, 0, stack, IDLE_SAMPLED });
		}
		for (int time = 0; time < 2 * LENGTH; time += 1 + below(&timeline, 90))
			settle(&rig, time);
		assert_int_equal(total(&rig, TYPE_GPU_BUSY, NULL, NULL), truth.busy_ns);
		for (size_t note = 0; note < COUNT_OF(notes); note++) {
			int64_t idle_ns = 0;
			for (int name = 0; name < NAMES; name++)
				idle_ns += truth.idle_ns[note][name];
			assert_int_equal(total(&rig, TYPE_GPU_IDLE, NULL, notes[note]), idle_ns);
		}
	}
}

static void cpu_samples_share_what_no_interval_explains(void **state)
{
	RIG rig = rig_new(IDLE_WINDOW_WORK);
	add_work(&rig, MAIN, "step", 0, 0, 100);
	add_work(&rig, MAIN, "step", 1000, 1100, 1200);
	add_activity(&rig, IDLE_IN_SYNC, "item", 50, 399);
	add_activity(&rig, IDLE_SAMPLED, "spin", 300, 0);
	add_activity(&rig, IDLE_SAMPLED, "decode", 500, 0);
	add_activity(&rig, IDLE_SAMPLED, "decode", 600, 0);
	add_activity(&rig, IDLE_SAMPLED, "collate", 700, 0);
	add_activity(&rig, IDLE_SAMPLED, "later", 1050, 0);
	settle(&rig, 1200);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, "item", NOTE_IDLE_SYNC), 299);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, "decode", NOTE_IDLE_BUSY), 400);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, "collate", NOTE_IDLE_BUSY), 201);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, "step", NOTE_IDLE_QUEUED), 100);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, NULL, NULL), 1000);
}

static void a_wait_that_is_reported_again_counts_once(void **state)
{
	RIG rig = rig_new(IDLE_WINDOW_WORK);
	add_work(&rig, MAIN, "step", 0, 0, 100);
	add_activity(&rig, IDLE_BLOCKED, "read", 100, 900);
	add_activity(&rig, IDLE_BLOCKED, "inner", 200, 300);
	add_work(&rig, MAIN, "step", 1000, 1000, 1100);
	settle(&rig, 500);
	add_activity(&rig, IDLE_BLOCKED, "read", 100, 950);
	settle(&rig, 1100);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, "read", NOTE_IDLE_BLOCKED), 850);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, NULL, NULL), 900);
}

static void a_recording_holds_an_open_gap_until_work_ends_it(void **state)
{
	RIG rig = rig_new(IDLE_WINDOW_WORK);
	add_work(&rig, MAIN, "step", 0, 0, SECOND_NS);
	for (int64_t time_ns = SECOND_NS; time_ns < 1000 * SECOND_NS; time_ns += SECOND_NS) {
		add_activity(&rig, IDLE_BLOCKED, "checkpoint", time_ns, time_ns + SECOND_NS);
		settle(&rig, time_ns);
	}
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, NULL, NULL), 0);
	/* This kernel ran for a minute before it was reported. */
	add_work(&rig, MAIN, "step", 940 * SECOND_NS, 940 * SECOND_NS, 1000 * SECOND_NS);
	settle(&rig, 2000 * SECOND_NS);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, "checkpoint", NOTE_IDLE_BLOCKED), 939 * SECOND_NS);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, NULL, NULL), 939 * SECOND_NS);
	assert_int_equal(total(&rig, TYPE_GPU_BUSY, NULL, NULL), 61 * SECOND_NS);
}

static void what_is_over_two_minutes_old_of_a_gap_goes_to_the_last_launcher(void **state)
{
	RIG rig = rig_new(IDLE_WINDOW_WORK);
	add_work(&rig, MAIN, "step", 0, 0, SECOND_NS);
	settle(&rig, 1201 * SECOND_NS);
	add_work(&rig, OTHER, "serve", 1201 * SECOND_NS, 1201 * SECOND_NS, 1202 * SECOND_NS);
	settle(&rig, 2000 * SECOND_NS);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, "step", NULL), 1080 * SECOND_NS);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, "serve", NULL), 120 * SECOND_NS);
}

static void late_work_is_counted_and_no_time_is_charged_twice(void **state)
{
	RIG rig = rig_new(IDLE_WINDOW_CONTEXTS);
	idle_open_context(rig.idle, GPU, 0, &rig.in->dictionary, 0);
	add_work(&rig, MAIN, "step", 0, 0, 100);
	settle(&rig, 500);
	add_work(&rig, MAIN, "step", 150, 200, 300);
	add_work(&rig, MAIN, "step", 160, 400, 600);
	settle(&rig, 1000);
	assert_int_equal(total(&rig, TYPE_GPU_BUSY, NULL, NULL), 200);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, NULL, NULL), 800);
	assert_int_equal(lost(&rig, "already settled"), 2);
}

static void note_gap(void *context, const struct idle_open_gap *gap)
{
	*(struct idle_open_gap *)context = *gap;
}

static const char *stalled_in(struct rig *rig, int64_t since_ns)
{
	struct idle_open_gap gap = { 0 };
	idle_visit_open_gaps(rig->idle, since_ns, &rig->out->dictionary, note_gap, &gap);
	return leaf_name(&rig->out->dictionary, gap.stack);
}

static void an_open_gap_goes_to_the_last_launcher_while_it_lives(void **state)
{
	RIG rig = rig_new(IDLE_WINDOW_CONTEXTS);
	idle_open_context(rig.idle, GPU, 0, &rig.in->dictionary, 0);
	idle_open_context(rig.idle, GPU, 0, &rig.in->dictionary, 0);
	add_work(&rig, MAIN, "step", 40, 50, 100);
	add_work(&rig, OTHER, "serve", 0, 0, 50);
	assert_string_equal(stalled_in(&rig, 99), "");
	assert_string_equal(stalled_in(&rig, 100), "step");
	add_activity(&rig, IDLE_BLOCKED, "barrier", 100, 600);
	settle(&rig, 500);
	assert_string_equal(stalled_in(&rig, 100), "barrier");
	idle_close_context(rig.idle, GPU, 600, 100);
	assert_string_equal(stalled_in(&rig, 100), "");
	settle(&rig, 1000);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, "barrier", NOTE_IDLE_BLOCKED), 500);
	assert_int_equal(total(&rig, TYPE_GPU_IDLE, NULL, NOTE_IDLE_UNKNOWN), 400);
}

static void what_does_not_fit_or_makes_no_sense_is_counted(void **state)
{
	RIG rig = { idle_new(IDLE_WINDOW_WORK, 2), batch_new(), batch_new() };
	add_work(&rig, MAIN, "step", 0, 20, 10);
	add_work(&rig, MAIN, "step", 0, -1, INT64_MAX);
	for (int i = 0; i < 5; i++)
		add_work(&rig, MAIN, "step", INT64_MIN, i, i + 1);
	settle(&rig, INT64_MAX);
	assert_int_equal(total(&rig, TYPE_GPU_BUSY, NULL, NULL), 2);
	assert_int_equal(lost(&rig, "too many"), 3);
	assert_int_equal(lost(&rig, "reversed"), 2);
}

static size_t heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();
	return heap.uordblks + heap.hblkhd;
}

/* Each second has a new batch and 2,000 stacks that were never seen before, and is settled 5 s later. */
static void memory_stays_flat_over_ten_million_launches(void **state)
{
	enum {
		SECONDS = 200,
		RATE = 50000,
		PERIOD_NS = SECOND_NS / RATE
	};
	RIG rig = rig_new(IDLE_WINDOW_WORK);
	size_t peaks[2] = { 0 };
	int64_t blocked_ns = 0;
	for (int64_t second = 0; second < SECONDS + 5; second++) {
		uint32_t stacks[2000];
		for (size_t i = 0; i < COUNT_OF(stacks); i++) {
			CLEANUP(freep) char *name = text_format("generated_%d_%zu", (int)second, i);
			stacks[i] = stack_of(&rig, name);
		}
		for (int64_t i = 0; i < RATE && second < SECONDS; i++) {
			int64_t start_ns = second * SECOND_NS + (i ^ 1) * PERIOD_NS;
			idle_add_work(rig.idle, GPU, &rig.in->dictionary,
				      (struct idle_work){ start_ns, start_ns + PERIOD_NS / 2, MAIN, start_ns,
							  .stack = stacks[i % 2000] });
		}
		add_activity(&rig, IDLE_BLOCKED, "load", second * SECOND_NS, second * SECOND_NS + SECOND_NS / 2);
		settle(&rig, (second - 4) * SECOND_NS);
		blocked_ns += total(&rig, TYPE_GPU_IDLE, "load", NOTE_IDLE_BLOCKED);
		peaks[second > SECONDS / 3] = MAX(peaks[second > SECONDS / 3], heap_bytes());
		batch_free(rig.in);
		batch_free(rig.out);
		rig = (struct rig){ rig.idle, batch_new(), batch_new() };
	}
	assert_int_equal(blocked_ns, SECONDS * SECOND_NS / 4);
	assert_in_range(peaks[1], 0, peaks[0] + peaks[0] / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_timelines_agree_with_a_judge_of_each_nanosecond),
		cmocka_unit_test(cpu_samples_move_idle_time_between_stacks_and_change_no_total),
		cmocka_unit_test(cpu_samples_share_what_no_interval_explains),
		cmocka_unit_test(a_wait_that_is_reported_again_counts_once),
		cmocka_unit_test(a_recording_holds_an_open_gap_until_work_ends_it),
		cmocka_unit_test(what_is_over_two_minutes_old_of_a_gap_goes_to_the_last_launcher),
		cmocka_unit_test(late_work_is_counted_and_no_time_is_charged_twice),
		cmocka_unit_test(an_open_gap_goes_to_the_last_launcher_while_it_lives),
		cmocka_unit_test(what_does_not_fit_or_makes_no_sense_is_counted),
		cmocka_unit_test(memory_stays_flat_over_ten_million_launches),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
