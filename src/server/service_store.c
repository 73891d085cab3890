/* Batches in, and the upkeep of the store. */
#include "formats/prometheus.h"
#include "model/batch_format.h"
#include "server/service.h"

static struct error *post_batch(const struct request *request, struct reply *reply)
{
	CLEANUP(batch_freep) struct batch *batch = NULL;
	bool is_new;
	TRY(batch_decode(request->body.bytes, request->body.size, &batch));
	TRY(request->source->calls->add_batch(request->source, batch, &is_new));
	return reply_json(reply, json_pack("{sb}", "stored", is_new));
}

static struct error *start(const struct service_context *context, void **state)
{
	*state = context->store;
	return NULL;
}

static struct error *tend(void *store)
{
	return store_tend(store, clock_wall_ns());
}

static void write_metrics(void *store, struct buffer *out)
{
#define FIGURE(name) offsetof(struct store_figures, name)
	static const struct {
		const char *name, *help;
		size_t offset;
	} metrics[] = {
		{ "kernlight_store_batches_total", "Batches stored.", FIGURE(batches) },
		{ "kernlight_store_repeated_batches_total", "Batches that were stored already.",
		  FIGURE(repeated_batches) },
		{ "kernlight_store_refused_batches_total", "Sound batches refused for a limit or a failure.",
		  FIGURE(refused_batches) },
		{ "kernlight_store_samples_total", "Samples stored.", FIGURE(samples) },
		{ "kernlight_store_roll_ups_total", "Sums of minutes, hours and days made.", FIGURE(roll_ups) },
		{ "kernlight_store_partitions_dropped_for_age_total", "Partitions dropped by --retention.",
		  FIGURE(dropped_for_age) },
		{ "kernlight_store_partitions_dropped_for_size_total", "Partitions dropped by --retention-size.",
		  FIGURE(dropped_for_size) },
		{ "kernlight_store_size_bytes", "The database of samples and its log, at the last upkeep.",
		  FIGURE(size_bytes) },
		{ "kernlight_store_disk_free_bytes", "Room left on its disk, at the last upkeep.", FIGURE(free_bytes) },
		{ "kernlight_store_dictionary_memory_bytes", "What SQLite's open generations took at the last batch.",
		  FIGURE(dictionary_bytes) },
		{ "kernlight_store_missing_replicas", "Replicas that a shard of ClickHouse lacked at the last insert.",
		  FIGURE(missing_replicas) },
	};
	struct store_figures figures = store_figures(store);
	for (size_t i = 0; i < COUNT_OF(metrics); i++)
		prometheus_plain(out, metrics[i].name, metrics[i].help,
				 (double)*(uint64_t *)((char *)&figures + metrics[i].offset));
}

static const struct route routes[] = {
	{ "POST", "/api/v1/batches", ACCESS_WRITE, LANE_INGEST, post_batch },
	{ 0 },
};

const struct service store_service = { routes, .needs_store = true, .start = start, .tend = tend,
				       .write_metrics = write_metrics };
