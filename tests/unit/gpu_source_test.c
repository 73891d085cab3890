/* Rings forged by hand, which the source finds among this process's own files. */
#include "unit.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "collect/gpu_source.h"
#include "inject/ring.h"
#include "model/batch_format.h"
#include "symbols/modules.h"

#define CAPACITY RING_MIN_BYTES
#define FILE_BYTES (RING_CONTROL_BYTES + CAPACITY)

struct rig {
	int fd;
	struct ring_control *control;
	struct modules *modules;
	struct gpu_source *source;
	struct batch *batch;
	uint64_t random;
};

static uint32_t label(void *context, struct batch *batch, pid_t pid, const char *process, const char *thread)
{
	return dictionary_with_label(&batch->dictionary, 0, "thread", thread);
}

static struct gpu_source *new_source(struct rig *rig)
{
	struct gpu_source *source =
		gpu_source_new(rig->modules, &(struct gpu_options){ 0 }, &(struct gpu_source_hooks){ label });
	gpu_source_attach(source, getpid());
	return source;
}

static int set_up_unsealed(void **state)
{
	struct rig *rig = *state = NEW(struct rig);
	rig->fd = memfd_create(RING_FILE_NAME, MFD_ALLOW_SEALING);
	assert_int_equal(ftruncate(rig->fd, FILE_BYTES), 0);
	/* Unlike the library's kind of lock, this one shows to the process that holds it. */
	assert_int_equal(fcntl(rig->fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK, .l_len = 1 }), 0);
	rig->control = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, rig->fd, 0);
	rig->control->identity =
		(struct ring_identity){ RING_MAGIC, RING_VERSION, CAPACITY, 0x1234567812345671, "forged" };
	rig->modules = modules_new();
	rig->source = new_source(rig);
	rig->batch = batch_new();
	rig->random = 1;
	return 0;
}

static int set_up(void **state)
{
	set_up_unsealed(state);
	return fcntl(((struct rig *)*state)->fd, F_ADD_SEALS, F_SEAL_SHRINK);
}

static int tear_down(void **state)
{
	struct rig *rig = *state;
	gpu_source_free(rig->source);
	modules_free(rig->modules);
	batch_free(rig->batch);
	munmap(rig->control, FILE_BYTES);
	close(rig->fd);
	free(rig);
	return 0;
}

static uint8_t *byte_at(struct rig *rig, uint64_t position)
{
	return (uint8_t *)rig->control + RING_CONTROL_BYTES + position % CAPACITY;
}

static void copy_in(struct rig *rig, uint64_t position, const void *bytes, size_t size)
{
	size_t first = MIN(size, CAPACITY - position % CAPACITY);
	memcpy(byte_at(rig, position), bytes, first);
	memcpy(byte_at(rig, 0), (const uint8_t *)bytes + first, size - first);
}

static void put(struct rig *rig, uint32_t type, const void *body, size_t size)
{
	if (rig->control->head + sizeof(struct ring_header) + ring_aligned(size) - rig->control->tail > CAPACITY)
		gpu_source_poll(rig->source, rig->batch);
	uint64_t position = rig->control->head;
	struct ring_header header = { rig->control->identity.nonce ^ position, sizeof(header) + size, type };
	copy_in(rig, position, &header, sizeof(header));
	copy_in(rig, position + sizeof(header), body, size);
	rig->control->head += ring_aligned(header.size_bytes);
}

/* Small keys stand for the lack of a stack. */
#define STACK(number) (100 + (number))

static void put_stack(struct rig *rig, uint64_t key)
{
	struct {
		struct ring_stack header;
		struct native_frame frame;
		uint64_t module;
	} stack = { { STACK(key), "worker", .native_count = 1 }, { 0x1000 } };
	put(rig, RING_STACK, &stack, sizeof(stack));
}

static void put_name(struct rig *rig, uint64_t key, size_t size)
{
	static struct {
		struct ring_kernel_name header;
		char text[RING_MAX_TEXT_BYTES];
	} name;
	name.header = (struct ring_kernel_name){ key, size };
	memset(name.text, 'k', size);
	name.text[snprintf(name.text, size, "%d", (int)key)] = '_';
	put(rig, RING_KERNEL_NAME, &name, sizeof(name.header) + size);
}

static void put_launch(struct rig *rig, uint64_t stack, uint16_t weight, uint32_t correlation)
{
	struct ring_call call = { clock_monotonic_ns(), weight ? STACK(stack) : 0,
				  correlation,		1,
				  RING_CALL_LAUNCHES,	weight };
	put(rig, RING_CALL, &call, sizeof(call));
}

static void put_work(struct rig *rig, struct ring_work work, int64_t duration_ns)
{
	work.end_ns = clock_monotonic_ns();
	work.start_ns = work.end_ns - duration_ns;
	put(rig, RING_WORK, &work, sizeof(work));
}

/* A launch and its kernel of 100 ns. */
static void put_kernel(struct rig *rig, uint64_t stack, uint64_t name)
{
	put_launch(rig, stack, 1, 9);
	put_work(rig, (struct ring_work){ .name = name, .correlation = 9 }, 100);
}

static void read_ring(struct rig *rig)
{
	gpu_source_poll(rig->source, rig->batch);
	gpu_source_close_batch(rig->source, rig->batch);
}

static void put_defined_kernel(struct rig *rig)
{
	put_stack(rig, 1);
	put_name(rig, 2, 8);
	put_kernel(rig, 1, 2);
}

static int64_t total_of(struct batch *batch, const char *name)
{
	int64_t total = 0;
	uint32_t type = batch_type(batch, name, "nanoseconds");
	vec_each(sample, &batch->samples)
		total += sample->type == type ? sample->value : 0;
	return total;
}

static int64_t gpu_ns(struct batch *batch)
{
	return total_of(batch, "gpu");
}

static size_t count_samples(struct batch *batch, const char *name)
{
	size_t count = 0;
	uint32_t type = batch_type(batch, name, "");
	vec_each(sample, &batch->samples)
		count += sample->type == type;
	return count;
}

static uint64_t lost(const struct batch *batch, const char *words)
{
	uint64_t count = 0;
	vec_each(loss, &batch->losses)
		count += strstr(dictionary_text(&batch->dictionary, loss->why), words) ? loss->count : 0;
	return count;
}

static void assert_storable(const struct batch *batch)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	CLEANUP(batch_freep) struct batch *decoded = NULL;
	assert_ok(batch_encode(batch, &bytes));
	assert_ok(batch_decode(bytes.bytes, bytes.size, &decoded));
}

static void next_batch(struct rig *rig)
{
	batch_free(rig->batch);
	rig->batch = batch_new();
}

static void test_kernels_are_summed_over_polls_and_definitions_outlive_batches(void **state)
{
	struct rig *rig = *state;
	put_defined_kernel(rig);
	for (int batch = 0; batch < 3; batch++, next_batch(rig)) {
		for (int i = !batch; i < 10000; i++)
			put_kernel(rig, 1, 2);
		read_ring(rig);
		assert_int_equal(gpu_ns(rig->batch), 1000000);
		assert_int_equal(count_samples(rig->batch, "gpu"), 1);
		assert_int_equal(rig->batch->losses.count, 0);
		const struct sample *sample = rig->batch->samples.items;
		assert_string_equal(dictionary_label_value(&rig->batch->dictionary, sample->labels, "thread"),
				    "worker");
		assert_in_range(sample->time_ns, clock_wall_ns() - 600 * SECOND_NS, clock_wall_ns());
	}
}

static void test_what_a_newer_library_adds_is_skipped_and_counted(void **state)
{
	struct rig *rig = *state;
	struct {
		struct ring_work work;
		uint64_t more[3];
	} longer = { { 100, 150 } };
	put(rig, 99, "from the future", 15);
	put(rig, RING_WORK, &longer, sizeof(longer));
	put_work(rig, (struct ring_work){ .kind = 99 }, 1000);
	rig->control->losses[15] = 7;
	read_ring(rig);
	assert_int_equal(lost(rig->batch, "upgrade"), 2 + 7);
	assert_int_equal(gpu_ns(rig->batch), 50);
	assert_int_equal(lost(rig->batch, "damaged"), 0);
}

static void test_an_unfinished_record_is_waited_for_and_at_the_end_skipped(void **state)
{
	struct rig *rig = *state;
	rig->control->head = 64;
	put_defined_kernel(rig);
	read_ring(rig);
	assert_int_equal(gpu_ns(rig->batch), 0);
	rig->control->is_closed = true;
	gpu_source_finish(rig->source, rig->batch);
	assert_int_equal(gpu_ns(rig->batch), 100);
	assert_int_equal(lost(rig->batch, "never finished"), 1);
	assert_false(gpu_source_is_active(rig->source));
}

static void test_reading_a_ring_of_holes_allocates_nothing(void **state)
{
	struct rig *rig = *state;
	struct stat before, after;
	rig->control->head = CAPACITY;
	rig->control->is_closed = true;
	assert_int_equal(fstat(rig->fd, &before), 0);
	gpu_source_finish(rig->source, rig->batch);
	assert_int_equal(fstat(rig->fd, &after), 0);
	assert_int_equal(rig->control->tail, CAPACITY);
	assert_int_equal(after.st_blocks, before.st_blocks);
}

static void test_a_ring_that_could_shrink_is_never_mapped(void **state)
{
	struct rig *rig = *state;
	put_defined_kernel(rig);
	gpu_source_finish(rig->source, rig->batch);
	assert_int_equal(gpu_ns(rig->batch), 0);
	assert_int_equal(lost(rig->batch, "no usable ring"), 1);
}

static void test_a_ring_that_lies_about_itself_is_refused(void **state)
{
	struct rig *rig = *state;
	const struct ring_identity identities[] = {
		{ 1, RING_VERSION, CAPACITY },
		{ RING_MAGIC, RING_VERSION, 0 },
		{ RING_MAGIC, RING_VERSION, 2 * CAPACITY },
		{ RING_MAGIC, RING_VERSION, CAPACITY - 8 },
		{ RING_MAGIC, RING_VERSION + 1, CAPACITY },
	};
	for (size_t i = 0; i < COUNT_OF(identities); i++) {
		rig->control->identity = identities[i];
		gpu_source_attach(rig->source, getpid());
		gpu_source_poll(rig->source, rig->batch);
		assert_false(gpu_source_is_active(rig->source));
	}
	assert_int_equal(lost(rig->batch, "damaged"), 4);
	assert_int_equal(lost(rig->batch, "upgrade"), 1);
}

static void test_a_silent_reader_is_replaced_and_the_definitions_are_asked_for_again(void **state)
{
	struct rig *rig = *state;
	put_defined_kernel(rig);
	gpu_source_poll(rig->source, rig->batch);
	rig->control->heartbeat_ns -= RING_OWNER_TIMEOUT_NS;
	CLEANUP(gpu_source_freep) struct gpu_source *next = new_source(rig);
	put_kernel(rig, 1, 2);
	gpu_source_poll(next, rig->batch);
	gpu_source_close_batch(next, rig->batch);
	gpu_source_poll(rig->source, rig->batch);
	assert_int_equal(rig->control->epoch, 1);
	assert_int_equal(gpu_ns(rig->batch), 200);
	assert_int_equal(lost(rig->batch, "[launch stack lost]"), 1);
	assert_int_equal(lost(rig->batch, "another reader took the ring"), 1);
}

static void test_endless_names_start_new_epochs_and_leave_the_total_exact(void **state)
{
	struct rig *rig = *state;
	for (uint64_t key = 1; key <= 4000; key++) {
		put_stack(rig, 1);
		put_name(rig, key, RING_MAX_TEXT_BYTES);
		put_kernel(rig, 1, key);
		gpu_source_poll(rig->source, rig->batch);
	}
	read_ring(rig);
	assert_true(rig->control->epoch > 0);
	assert_int_equal(gpu_ns(rig->batch), 400000);
	assert_true(lost(rig->batch, "the batch was full") > 0);
	assert_storable(rig->batch);
}

static void test_what_the_budget_left_out_is_shared_by_weight_and_duration(void **state)
{
	struct rig *rig = *state;
	const struct {
		uint16_t weight;
		int64_t duration_ns;
	} launches[] = { { 1, 5 }, { 3, 10 }, { 5, 20 }, { 0, 500 }, { 0, 501 } };
	put_name(rig, 2, 8);
	for (size_t i = 0; i < COUNT_OF(launches); i++) {
		put_stack(rig, i);
		put_launch(rig, i, launches[i].weight, 9);
		put_work(rig, (struct ring_work){ .name = 2, .correlation = 9 }, launches[i].duration_ns);
	}
	read_ring(rig);
	const int64_t wanted_ns[] = { 5, 10 + 200, 20 + 801 }, *wanted = wanted_ns;
	assert_int_equal(count_samples(rig->batch, "gpu"), COUNT_OF(wanted_ns));
	vec_each(sample, &rig->batch->samples)
		if (sample->type == batch_type(rig->batch, "gpu", ""))
			assert_int_equal(sample->value, *wanted++);
	assert_int_equal(lost(rig->batch, "--gpu-stack-budget"), 2);
}

static void test_a_copy_is_joined_by_the_runtimes_id_when_the_drivers_is_unknown(void **state)
{
	struct rig *rig = *state;
	put_stack(rig, 1);
	put_launch(rig, 1, 1, 9);
	put_work(rig, (struct ring_work){ .correlation = 10, .runtime_correlation = 9, .kind = RING_WORK_COPY }, 70);
	gpu_source_finish(rig->source, rig->batch);
	assert_int_equal(gpu_ns(rig->batch), 70);
	assert_int_equal(rig->batch->losses.count, 0);
}

static void test_the_time_before_a_reader_came_to_a_stopped_library_is_not_idle(void **state)
{
	struct rig *rig = *state;
	int64_t now_ns = clock_monotonic_ns();
	put(rig, RING_WORK, &(struct ring_work){ now_ns - 9 * SECOND_NS, now_ns - 8 * SECOND_NS },
	    sizeof(struct ring_work));
	rig->control->stopped_ns = now_ns - 7 * SECOND_NS;
	rig->control->resumed_ns = now_ns - 2 * SECOND_NS;
	rig->control->stop_reason = RING_MODE_NO_READER;
	put(rig, RING_WORK, &(struct ring_work){ now_ns - SECOND_NS, now_ns }, sizeof(struct ring_work));
	gpu_source_finish(rig->source, rig->batch);
	assert_int_equal(total_of(rig->batch, "gpu-busy"), 2 * SECOND_NS);
	assert_int_equal(total_of(rig->batch, "gpu-idle"), 2 * SECOND_NS);
	assert_int_equal(lost(rig->batch, "no reader held the ring"), 5000);
}

static void test_a_pause_that_one_reader_has_reported_is_not_the_next_ones(void **state)
{
	struct rig *rig = *state;
	int64_t now_ns = clock_monotonic_ns();
	rig->control->stopped_ns = now_ns - 7 * SECOND_NS;
	rig->control->resumed_ns = now_ns - 2 * SECOND_NS;
	rig->control->stop_reason = RING_MODE_PAUSED;
	for (int reader = 0; reader < 2; reader++) {
		gpu_source_finish(rig->source, rig->batch);
		gpu_source_free(rig->source);
		rig->source = new_source(rig);
	}
	assert_int_equal(lost(rig->batch, "paused"), 5000);
}

static uint64_t random_below(struct rig *rig, uint64_t limit)
{
	rig->random = rig->random * 6364136223846793005 + 1442695040888963407;
	return (rig->random >> 24) % limit;
}

/* Mostly small numbers, so that sizes fit and keys meet. */
static void put_noise(struct rig *rig)
{
	uint32_t words[64];
	for (size_t i = 0; i < COUNT_OF(words); i++)
		words[i] = random_below(rig, 2) ? 0 : random_below(rig, random_below(rig, 8) ? 5 : UINT32_MAX);
	put(rig, random_below(rig, RING_RANGE + 2), words, random_below(rig, sizeof(words)));
}

static void test_any_bytes_give_a_batch_that_can_be_stored(void **state)
{
	struct rig *rig = *state;
	uint64_t skipped = 0;
	for (int round = 0; round < 300; round++, next_batch(rig)) {
		*rig->control = (struct ring_control){ rig->control->identity, .is_closed = true };
		rig->control->head = rig->control->tail = random_below(rig, CAPACITY) * RING_ALIGNMENT - CAPACITY;
		gpu_source_attach(rig->source, getpid());
		gpu_source_poll(rig->source, rig->batch);
		for (int i = 0; i < 300; i++)
			put_noise(rig);
		for (int i = 0; i < round; i++)
			*byte_at(rig, rig->control->tail + random_below(rig, 40000)) = random_below(rig, 256);
		for (int i = 0; i < round % 40; i++)
			((uint8_t *)rig->control)[64 + random_below(rig, 256)] = random_below(rig, 256);
		gpu_source_finish(rig->source, rig->batch);
		assert_storable(rig->batch);
		skipped += lost(rig->batch, "damaged");
	}
	assert_true(skipped > 1000);
}

int main(void)
{
#define SEALED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		SEALED(test_kernels_are_summed_over_polls_and_definitions_outlive_batches),
		SEALED(test_what_a_newer_library_adds_is_skipped_and_counted),
		SEALED(test_an_unfinished_record_is_waited_for_and_at_the_end_skipped),
		cmocka_unit_test_setup_teardown(test_a_ring_that_could_shrink_is_never_mapped, set_up_unsealed,
						tear_down),
		SEALED(test_reading_a_ring_of_holes_allocates_nothing),
		SEALED(test_a_ring_that_lies_about_itself_is_refused),
		SEALED(test_a_silent_reader_is_replaced_and_the_definitions_are_asked_for_again),
		SEALED(test_endless_names_start_new_epochs_and_leave_the_total_exact),
		SEALED(test_what_the_budget_left_out_is_shared_by_weight_and_duration),
		SEALED(test_a_copy_is_joined_by_the_runtimes_id_when_the_drivers_is_unknown),
		SEALED(test_the_time_before_a_reader_came_to_a_stopped_library_is_not_idle),
		SEALED(test_a_pause_that_one_reader_has_reported_is_not_the_next_ones),
		SEALED(test_any_bytes_give_a_batch_that_can_be_stored),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
