#include "server/service_webhook.h"

#include <stdatomic.h>

#include "formats/prometheus.h"

/* A review holds the pod, and its old version if it is an update. */
#define REVIEW_MAX_BYTES (2 * KUBE_OBJECT_MAX_BYTES)
/* Anyone may call, and jansson needs 200 bytes for a value of two. */
#define REVIEW_MAX_VALUES 50000

struct webhook {
	struct injector *injector;
	atomic_uint_least64_t outcomes[INJECTION_OUTCOME_COUNT];
};

static size_t count_values(const struct buffer *json)
{
	size_t count = 0;
	bool is_in_text = false;
	for (size_t i = 0; i < json->size; i++) {
		uint8_t byte = json->bytes[i];
		is_in_text ^= byte == '"';
		i += byte == '\\';
		count += !is_in_text && (byte == ',' || byte == '[' || byte == '{');
	}
	return count;
}

static struct error *mutate(const struct request *request, struct reply *reply)
{
	struct webhook *webhook = request->state;
	if (request->body.size > REVIEW_MAX_BYTES || count_values(&request->body) > REVIEW_MAX_VALUES)
		return error_new(ERROR_LIMIT,
				 "the review is over the limit of %u MiB or %d values: register the webhook "
				 "for new pods alone",
				 REVIEW_MAX_BYTES >> 20, REVIEW_MAX_VALUES);
	json_auto_t *review = json_loadb((const char *)request->body.bytes, request->body.size, JSON_ALLOW_NUL, NULL);
	json_t *answer = NULL;
	enum injection_outcome outcome;
	TRY(injector_review(webhook->injector, review, &answer, &outcome));
	webhook->outcomes[outcome]++;
	return reply_json(reply, answer);
}

/* It can answer as soon as it listens, whatever the state of the API server and of Kernlight's. */
static struct error *confirm(const struct request *request, struct reply *reply)
{
	(void)request;
	reply->content_type = "text/plain; charset=utf-8";
	buffer_string(&reply->body, "ok\n");
	return NULL;
}

static void write_metrics(void *state, struct buffer *out)
{
	static const char *const names[] = {
		[INJECTION_DONE] = "injected", [INJECTION_UNWANTED] = "unchanged", [INJECTION_FAILED] = "failed"
	};
	struct webhook *webhook = state;
	const char *metric = "kernlight_webhook_reviews_total";
	prometheus_open(out, metric,
			"Pods shown to the webhook. One that failed runs as it is, though it has the label.");
	for (size_t i = 0; i < COUNT_OF(names); i++)
		prometheus_value(out, metric, (const char *[]){ "outcome", names[i], NULL }, webhook->outcomes[i]);
}

static struct error *start(const struct service_context *context, void **state)
{
	struct injector *injector;
	TRY(injector_new(context->options->sole_options, &injector));
	*state = memory_copy(&(struct webhook){ injector }, sizeof(struct webhook));
	return NULL;
}

static void webhook_free(void *state)
{
	injector_free(((struct webhook *)state)->injector);
	free(state);
}

static const struct route routes[] = {
	{ "POST", "/mutate", ACCESS_OPEN, LANE_INGEST, mutate },
	{ "GET", "/ready", ACCESS_OPEN, LANE_AT_ONCE, confirm },
	{ "GET", "/healthy", ACCESS_OPEN, LANE_AT_ONCE, confirm },
	{ 0 },
};

const struct service webhook_service = { routes, .start = start, .free = webhook_free, .write_metrics = write_metrics };
