/* Batches on their way into ClickHouse. Those that come during one flush go together in the next. */
#include <string.h>

#include "base/text.h"
#include "store/clickhouse_store.h"

/* Each insert makes a part for ClickHouse to merge, so a busy server lets batches gather for this long. */
#define FLUSH_PERIOD_NS (250 * MILLISECOND_NS)
/* A stack is stored with all its frames, which a batch shares between stacks. */
#define BATCH_MAX_STACK_FRAMES (16u << 20)

static void arrival_release(struct arrival *arrival)
{
	packed_batch_release(&arrival->packed);
	content_hashes_release(&arrival->hashes);
	summary_release(&arrival->extent);
}

static struct error *check_depths(const struct batch *batch)
{
	const struct dictionary *dictionary = &batch->dictionary;
	CLEANUP(freep) uint32_t *depths = memory_new(dictionary->stacks.count, sizeof(*depths));
	for (size_t id = 1; id < dictionary->stacks.count; id++)
		depths[id] = depths[dictionary->stacks.items[id].parent] + 1;
	uint64_t frames = 0;
	vec_each(sample, &batch->samples) {
		frames += depths[sample->stack];
		depths[sample->stack] = 0;
	}
	if (frames <= BATCH_MAX_STACK_FRAMES)
		return NULL;
	return error_new(ERROR_LIMIT, "the batch's stacks are over the limit of %u frames in all: send it in parts",
			 BATCH_MAX_STACK_FRAMES);
}

static struct error *prepare(struct arrival *arrival)
{
	const struct batch *batch = arrival->batch;
	TRY(check_depths(batch));
	TRY(summary_add_batch(&arrival->extent, batch));
	TRY(packed_batch_sort(batch, &arrival->packed));
	vec_each(window, &arrival->packed.windows)
		rows_merge(&window->rows);
	vec_each(window, &arrival->packed.point_windows)
		point_rows_merge(&window->rows);
	arrival->hashes = content_hashes_of(&batch->dictionary);
	struct batch_name name = { batch->start_ns };
	memcpy(name.id, batch->id, sizeof(name.id));
	arrival->id = receipt_id(arrival->project, &name);
	return NULL;
}

struct project_intake *clickhouse_find_intake(struct clickhouse_store *store, const char *project)
{
	vec_each(intake, &store->intakes)
		if (!strcmp(intake->project, project))
			return intake;
	vec_push(&store->intakes, (struct project_intake){ text_copy(project) });
	return &store->intakes.items[store->intakes.count - 1];
}

static void wait_for_more(struct clickhouse_store *store)
{
	int64_t left_ns = store->next_flush_ns - clock_monotonic_ns();
	pthread_mutex_unlock(&store->lock);
	if (left_ns > 0)
		usleep(left_ns / MICROSECOND_NS);
	pthread_mutex_lock(&store->lock);
}

/* Called with the lock, which it gives up meanwhile. */
static void flush_waiting(struct clickhouse_store *store)
{
	store->is_flushing = true;
	wait_for_more(store);
	CLEANUP(vec_release) __typeof__(store->waiting) group = store->waiting;
	store->waiting = (__typeof__(store->waiting)){ 0 };
	/* A lone sender is never kept waiting for company. */
	store->next_flush_ns = group.count > 1 ? clock_monotonic_ns() + FLUSH_PERIOD_NS : 0;
	pthread_mutex_unlock(&store->lock);
	CLEANUP(error_freep) struct error *error = clickhouse_flush(store, group.items, group.count);
	pthread_mutex_lock(&store->lock);
	vec_each(arrival, &group) {
		(*arrival)->error = error ? error_new(error->kind, "%s", error->message) : NULL;
		(*arrival)->is_done = true;
	}
	store->is_flushing = false;
	pthread_cond_broadcast(&store->flushed);
}

/* Called with the lock. Whoever finds no flush under way makes the next. */
static struct error *deliver(struct clickhouse_store *store, struct arrival *arrival)
{
	TRY(series_limit_admit(&clickhouse_find_intake(store, arrival->project)->series, arrival->batch,
			       store->options.max_series, clock_wall_ns()));
	vec_push(&store->waiting, arrival);
	while (!arrival->is_done) {
		if (store->is_flushing)
			pthread_cond_wait(&store->flushed, &store->lock);
		else
			flush_waiting(store);
	}
	return arrival->error;
}

struct error *clickhouse_add_batch(struct source *base, const struct batch *batch, bool *is_new)
{
	struct clickhouse_source *source = (struct clickhouse_source *)base;
	struct clickhouse_store *store = source->store;
	CLEANUP(arrival_release) struct arrival arrival = { source->project, batch };
	struct error *error = prepare(&arrival) ?: clickhouse_admit_types(source, &arrival);
	pthread_mutex_lock(&store->lock);
	error = error ?: deliver(store, &arrival);
	*is_new = arrival.is_new;
	store_figures_count(&store->figures, batch, error, *is_new);
	pthread_mutex_unlock(&store->lock);
	return error;
}
