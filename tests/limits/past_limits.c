/*
 * Limits that a whole agent would take too long, or too many of the machine's pids, to reach. test_agent_at_limits.py
 * runs each case under caps. Usage: past_limits CASE [FOLDER SERVER]
 */
#include <poll.h>

#include "base/text.h"
#include "capture/outbox.h"
#include "collect/collector.h"
#include "unit.h"

#define MIB (INT64_C(1) << 20)
/* No pid is so high on a machine with the usual pid_max; and only our own process is in the scope. */
#define FIRST_PID 4000000

static char **arguments;

static int64_t waiting_mib(struct outbox *outbox, const char *place)
{
	CLEANUP(buffer_release) struct buffer page = { 0 };
	CLEANUP(freep) char *name = text_format("\nkernlight_agent_capture_%s_bytes ", place);
	outbox_write_metrics(outbox, &page);
	return (int64_t)strtod(strstr(buffer_text(&page), name) + strlen(name), NULL) / MIB;
}

/* Nothing listens at the server's address. One piece stands for all, so that they take no memory. */
static void captures_fill_the_disks_share_and_then_memory(void **state)
{
	CLEANUP(outbox_freep) struct outbox *outbox = NULL;
	struct client_options client = { arguments[1] };
	assert_ok(outbox_new(&(struct outbox_options){ &client, "id", arguments[0], 1200 * MIB }, &outbox));
	struct piece *piece = NEW(struct piece);
	piece->references = 1;
	memset(buffer_reserve(&piece->bytes, 8 * MIB), 1, 8 * MIB);
	piece->bytes.size = 8 * MIB;
	CLEANUP(vec_release) recipient_list recipients = { 0 };
	vec_push(&recipients, (struct recipient){ "p", FIRST_PID });

	struct delivery *delivery = outbox_open(outbox, "capture", (struct server_clock){ 0 });
	delivery_add_report(delivery, json_pack("{s[]}", "processes"));
	int taken = 0;
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 1000; i++)
			taken += delivery_add_piece(delivery, piece, (struct window){ 0, INT64_MAX }, 0, &recipients);
		while (waiting_mib(outbox, "disk") < 1024)
			poll(NULL, 0, 10);
	}
	assert_int_equal(8 * taken, 1024 + 1200);
	assert_int_equal(waiting_mib(outbox, "memory"), 1200);
	CLEANUP(buffer_release) struct buffer page = { 0 };
	outbox_write_metrics(outbox, &page);
	assert_non_null(strstr(buffer_text(&page), "_dropped_total 1722\n"));
	assert_int_equal(waiting_mib(outbox, "disk"), 1024);
	delivery_close(delivery);
	piece_unref(piece);
}

struct refusals {
	uint64_t said, charged;
};

static void count_refusals(void *context, const struct slice *slice)
{
	struct refusals *refusals = context;
	const struct batch *batch = slice->batch;
	vec_each(loss, &batch->losses)
		if (strstr(dictionary_text(&batch->dictionary, loss->why), "at most 4096 processes"))
			refusals->said += loss->count;
	vec_each(own, slice->own_losses)
		refusals->charged += own->pid >= FIRST_PID && own->count == 1;
}

static void do_nothing(void *context)
{
}

static struct error *discard(void *context, struct batch *batch)
{
	return NULL;
}

static void ask_for_detail(struct collector *collector, struct steering *steering, pid_t first, int count)
{
	map_release(&steering->processes);
	for (int i = 0; i < count; i++)
		map_put(&steering->processes, first + i)->number = STEER_DETAIL;
	assert_ok(collector_run(collector, NULL, 0, clock_monotonic_ns() + 2 * SLICE_NS));
}

static void each_process_past_4096_in_detail_has_a_loss_and_room_comes_back(void **state)
{
	struct steering steering = { .is_frequent = true };
	struct refusals refusals = { 0 };
	CLEANUP(collector_freep)
	struct collector *collector = collector_new(&(struct collector_options){
		.first_interval_ns = SECOND_NS, .interval_ns = SECOND_NS, .sink = discard });
	assert_ok(collector_sample_cpu(collector, &(struct cpu_options){ 19, getpid() }));
	collector_watch_slices(collector, (struct slice_watcher){ do_nothing, count_refusals, &refusals, &steering });
	ask_for_detail(collector, &steering, FIRST_PID, 40960);
	ask_for_detail(collector, &steering, FIRST_PID + 40960, 4096);
	assert_ok(collector_finish(collector));
	collector_watch_slices(collector, (struct slice_watcher){ 0 });
	assert_int_equal(refusals.said, 40960 - 4096);
	assert_int_equal(refusals.charged, 40960 - 4096);
	map_release(&steering.processes);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(captures_fill_the_disks_share_and_then_memory),
		cmocka_unit_test(each_process_past_4096_in_detail_has_a_loss_and_room_comes_back),
	};
	if (argc < 2)
		return 2;
	arguments = argv + 2;
	cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
