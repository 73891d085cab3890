#include "collect/inference_scraper.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "model/metrics.h"
#include "net/transfer.h"

/* A server that answers, but not with metrics, is asked ever less often, down to this. */
#define LONGEST_PAUSE_NS (60 * SECOND_NS)
#define MAX_WAITING 16

static const struct peer_words words = { "start the server, or mend --inference-target", "write http://",
					 "the system's trust store" };

struct result {
	int64_t time_ns;
	const char *engine;
	bool is_up;
	inference_readings readings;
};

struct inference_scraper {
	struct inference_target target; /* without its URL */
	struct inference_pace *pace;
	struct transfer *transfer;
	char *address;
	pthread_t thread;
	bool has_thread;

	/* The thread's. */
	const char *path;
	struct inference_meter meter;
	bool has_answered, is_failing;

	pthread_mutex_t lock; /* for the rest */
	VEC(struct result) results;
	uint64_t dropped;
	bool has_ended;
};

static struct error *fetch(struct inference_scraper *scraper, struct buffer *reply)
{
	static const char *const headers[] = { "Accept: text/plain; version=0.0.4", "Connection: close", NULL };
	struct transfer_request request = { .path = scraper->path,
					    .headers = headers,
					    .timeout_ns = INFERENCE_TIMEOUT_NS,
					    .reply_max_bytes = INFERENCE_REPLY_MAX_BYTES };
	TRY(transfer_run(scraper->transfer, &request, reply));
	/* Old versions of vLLM redirect to the same path with a slash. No redirect is followed, as it could lead
	 * anywhere. */
	if (transfer_status(scraper->transfer) == 307 && !text_ends_with(scraper->path, "/")) {
		request.path = scraper->path = *scraper->path ? "/metrics/" : "/";
		TRY(transfer_run(scraper->transfer, &request, reply));
	}
	long status = transfer_status(scraper->transfer);
	return status == 200 ? NULL
			     : error_new(status >= 500 ? ERROR_UNAVAILABLE : ERROR_UNSUPPORTED,
					 "it answers with status %ld; check that its metrics are on, and need no key",
					 status);
}

static struct error *scrape(struct inference_scraper *scraper, inference_readings *readings)
{
	CLEANUP(buffer_release) struct buffer reply = { 0 };
	TRY(fetch(scraper, &reply));
	TRY(inference_meter_read(&scraper->meter, &reply, readings));
	if (!scraper->target.engine && !scraper->meter.engine)
		return error_new(ERROR_UNSUPPORTED,
				 "it has no metric of vLLM, SGLang or Triton; check --inference-target");
	return NULL;
}

static void hand_over(struct inference_scraper *scraper, struct result result)
{
	pthread_mutex_lock(&scraper->lock);
	if (scraper->results.count < MAX_WAITING) {
		vec_push(&scraper->results, result);
	} else {
		scraper->dropped++;
		vec_release(&result.readings);
	}
	pthread_mutex_unlock(&scraper->lock);
}

static void tell_of_change(struct inference_scraper *scraper, const struct error *error)
{
	if (error && !scraper->is_failing)
		log_warning("cannot read the inference server at %s: %s", scraper->address, error->message);
	if (!error && (scraper->is_failing || !scraper->has_answered))
		log_info("reading the metrics of %s at %s", scraper->target.engine ?: scraper->meter.engine,
			 scraper->address);
	scraper->is_failing = error;
	scraper->has_answered |= !error;
}

/* The port is asked for nothing once its process has let go of it, since anything may have it then. */
static bool is_there(const struct inference_scraper *scraper)
{
	return !scraper->target.socket.pid || listening_socket_is_held(&scraper->target.socket);
}

/* Each server has an equal share of the readings. A longer pause loses nothing, as the next scrape makes up its counts.
 */
static int64_t least_pause_ns(struct inference_pace *pace, size_t readings)
{
	int64_t share_ns = atomic_load(&pace->scrapers) * (SECOND_NS / INFERENCE_READINGS_PER_SECOND);
	return MAX((int64_t)readings * share_ns, pace->interval_ns);
}

static void *run(void *context)
{
	struct inference_scraper *scraper = context;
	const struct listening_socket *socket = &scraper->target.socket;
	CLEANUP(error_freep) struct error *barred = socket->pid ? listening_socket_enter_network(socket) : NULL;
	for (int64_t pause_ns = scraper->pace->interval_ns; is_there(scraper);) {
		struct result result = { 0 };
		CLEANUP(error_freep) struct error *error = barred ? NULL : scrape(scraper, &result.readings);
		/* Neither our own stopping nor the server's is a failure. */
		if (error && (!transfer_pause(scraper->transfer, 0) || !is_there(scraper)))
			break;
		tell_of_change(scraper, barred ?: error);
		hand_over(scraper, (struct result){ clock_wall_ns(), scraper->target.engine ?: scraper->meter.engine,
						    !barred && !error, result.readings });
		bool is_wrong = error && (error->kind != ERROR_UNAVAILABLE || !scraper->has_answered);
		pause_ns = MAX(is_wrong ? MIN(2 * pause_ns, LONGEST_PAUSE_NS) : 0,
			       least_pause_ns(scraper->pace, result.readings.count));
		if (!transfer_pause(scraper->transfer, pause_ns))
			break;
	}
	pthread_mutex_lock(&scraper->lock);
	scraper->has_ended = true;
	pthread_mutex_unlock(&scraper->lock);
	return NULL;
}

struct error *inference_scraper_new(const struct inference_target *target, struct inference_pace *pace,
				    struct inference_scraper **result)
{
	CLEANUP(inference_scraper_freep) struct inference_scraper *scraper = NEW(struct inference_scraper);
	*scraper = (struct inference_scraper){ *target, pace, .lock = PTHREAD_MUTEX_INITIALIZER };
	atomic_fetch_add(&pace->scrapers, 1);
	scraper->target.url = NULL;
	/* A socket that was found is known by its process, and its certificate names some other host. */
	struct client_options options = { .server = target->url,
					  .disable_tls = true,
					  .skips_verification = target->socket.pid };
	TRY(transfer_new(&options, &words, &scraper->transfer));
	curl_easy_setopt(transfer_handle(scraper->transfer), CURLOPT_NOPROXY, "*");
	const char *authority = strstr(transfer_address(scraper->transfer)->url, "://") + strlen("://");
	scraper->address = text_copy(authority);
	scraper->path = strchr(authority, '/') ? "" : "/metrics";
	TRY(thread_start("inference", run, scraper, &scraper->thread));
	scraper->has_thread = true;
	*result = TAKE(scraper);
	return NULL;
}

void inference_scraper_free(struct inference_scraper *scraper)
{
	if (scraper->has_thread) {
		transfer_cancel(scraper->transfer);
		pthread_join(scraper->thread, NULL);
	}
	atomic_fetch_sub(&scraper->pace->scrapers, 1);
	transfer_free(scraper->transfer);
	vec_each(result, &scraper->results)
		vec_release(&result->readings);
	vec_release(&scraper->results);
	inference_meter_release(&scraper->meter);
	free(scraper->address);
	free(scraper);
}

bool inference_scraper_covers(const struct inference_scraper *scraper, const struct listening_socket *socket)
{
	const struct address *address = transfer_address(scraper->transfer);
	if (scraper->target.socket.pid)
		return scraper->target.socket.network == socket->network &&
		       !strcmp(scraper->target.socket.address, socket->address);
	return address->port == socket->port && listening_socket_is_in_our_network(socket) &&
	       (address->is_loopback || text_starts_with(scraper->address, socket->address));
}

bool inference_scraper_is_over(struct inference_scraper *scraper)
{
	pthread_mutex_lock(&scraper->lock);
	bool is_over = scraper->has_ended && !scraper->results.count;
	pthread_mutex_unlock(&scraper->lock);
	return is_over;
}

static void add_points(const struct inference_scraper *scraper, const struct result *result,
		       const struct point_sink *sink)
{
	struct batch *batch = sink->batch;
	struct dictionary *dictionary = &batch->dictionary;
	pid_t pid = scraper->target.socket.pid;
	uint32_t server = pid ? sink->process_labels(sink->context, batch, pid) : batch->origin;
	server = dictionary_with_label(dictionary, server, LABEL_ENGINE, result->engine ?: "");
	server = dictionary_with_label(dictionary, server, LABEL_ADDRESS, scraper->address);
	batch_add_point(batch, METRIC_INFERENCE_UP, server, result->time_ns, result->is_up);
	vec_each(reading, &result->readings) {
		uint32_t labels = dictionary_with_label(dictionary, server, LABEL_MODEL, reading->model);
		labels = dictionary_with_label(dictionary, labels, LABEL_LE, reading->le);
		batch_add_point(batch, reading->metric, labels, result->time_ns, reading->value);
	}
}

void inference_scraper_take(struct inference_scraper *scraper, const struct point_sink *sink)
{
	pthread_mutex_lock(&scraper->lock);
	vec_each(result, &scraper->results) {
		add_points(scraper, result, sink);
		vec_release(&result->readings);
	}
	batch_add_loss(sink->batch, "readings of inference servers lost", "the collector fell behind",
		       scraper->dropped);
	scraper->results.count = scraper->dropped = 0;
	pthread_mutex_unlock(&scraper->lock);
}
