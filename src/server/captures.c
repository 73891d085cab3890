#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "formats/prometheus.h"
#include "server/capture_state.h"

void keeper_wake(struct keeper *keeper)
{
	keeper->is_due = true;
	pthread_cond_signal(&keeper->woken);
}

void keeper_note(struct keeper *keeper, struct error *error)
{
	if (error && (!keeper->last_failure || strcmp(keeper->last_failure, error->message)))
		log_error("%s", error->message);
	free(keeper->last_failure);
	keeper->last_failure = error ? text_copy(error->message) : NULL;
	error_free(error);
}

static void rest(struct keeper *keeper, int64_t duration_ns)
{
	int64_t end_ns = clock_monotonic_ns() + duration_ns;
	struct timespec end = { end_ns / SECOND_NS, end_ns % SECOND_NS };
	CAPTURES_LOCK(keeper->captures);
	while (!keeper->is_due && !pthread_cond_clockwait(&keeper->woken, &locked->lock, CLOCK_MONOTONIC, &end))
		continue;
	keeper->is_due = false;
}

static void *keep(void *context)
{
	struct keeper *keeper = context;
	while (!keeper->captures->is_stopping)
		rest(keeper, keeper->work(keeper->captures));
	return NULL;
}

static struct error *start_keeper(struct keeper *keeper, const char *name)
{
	TRY(thread_start(name, keep, keeper, &keeper->thread));
	keeper->is_running = true;
	return NULL;
}

static void stop_keeper(struct keeper *keeper)
{
	pthread_mutex_lock(&keeper->captures->lock);
	keeper_wake(keeper);
	pthread_mutex_unlock(&keeper->captures->lock);
	if (keeper->is_running)
		pthread_join(keeper->thread, NULL);
	free(keeper->last_failure);
}

struct error *captures_open(const struct service_context *context, struct captures **result)
{
	CLEANUP(captures_freep) struct captures *captures = NEW(struct captures);
	*captures = (struct captures){
		.context = context,
		.options = &context->options->captures,
		.records = context->records,
		.board = capture_board_new(context->records->are_shared),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.backoff = { SECOND_NS, 60 * SECOND_NS },
		.started_ms = capture_now_ms(),
		.closer = { captures, captures_close_due, .woken = PTHREAD_COND_INITIALIZER },
		.storer = { captures, captures_store_due, .woken = PTHREAD_COND_INITIALIZER },
	};
	TRY(mirror_new(&context->options->mirror, &captures->mirror));
	/* Before the first poll, to which empty orders would say that every capture is over. */
	TRY(context->records->are_shared ? capture_peers_join(captures) : captures_refresh(captures));
	TRY(start_keeper(&captures->closer, "kernlight-close"));
	TRY(start_keeper(&captures->storer, "kernlight-keep"));
	*result = TAKE(captures);
	return NULL;
}

void captures_free(struct captures *captures)
{
	if (!captures)
		return;
	captures->is_stopping = true;
	stop_keeper(&captures->closer);
	stop_keeper(&captures->storer);
	capture_peers_leave(captures);
	json_decref(TAKE(captures->posted));
	capture_intakes_prune(captures);
	map_release(&captures->intakes);
	mirror_free(captures->mirror);
	capture_board_free(captures->board);
	free(captures);
}

struct capture_board *captures_board(struct captures *captures)
{
	return captures->board;
}

void captures_write_metrics(struct captures *captures, struct buffer *out)
{
	const struct {
		const char *name, *help;
		uint64_t value;
	} metrics[] = {
		{ "kernlight_captures_open", "Captures that take data.", captures->open_count },
		{ "kernlight_captures_unstored", "Closed captures that the object store has yet to confirm.",
		  captures->unstored_count },
		{ "kernlight_captures_closed_total", "Captures closed.", captures->closed_total },
		{ "kernlight_captures_dropped_total", "Captures dropped for their age, size or number.",
		  captures->dropped_total },
		{ "kernlight_captures_storage_failures_total", "Failed attempts to store or delete a capture.",
		  captures->storage_failures_total },
		{ "kernlight_captures_received_bytes_total", "Batches added to captures.",
		  captures->received_bytes_total },
		{ "kernlight_captures_refused_batches_total", "Batches that came too late, or past a capture's size.",
		  captures->refused_batches_total },
	};
	for (size_t i = 0; i < COUNT_OF(metrics); i++)
		prometheus_plain(out, metrics[i].name, metrics[i].help, (double)metrics[i].value);
	mirror_write_metrics(captures->mirror, out);
}
