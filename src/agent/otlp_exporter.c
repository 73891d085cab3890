#include "agent/otlp_exporter.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/gzip.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/otlp.h"
#include "formats/otlp_sender.h"
#include "formats/prometheus.h"
#include "model/batch_format.h"
#include "net/backoff.h"

#define FIRST_RETRY_NS (500 * MILLISECOND_NS)
#define LONGEST_RETRY_NS (30 * SECOND_NS)
/* For one request, so that one which is never taken cannot stop the rest. */
#define PATIENCE_NS (300 * SECOND_NS)
#define FAREWELL_NS (3 * SECOND_NS)
#define REMINDER_NS (60 * SECOND_NS)

#define LOSS_WHAT "samples not exported as OTLP"

static const struct otlp_signal profiles = {
	OTLP_PROFILES_PATH,
	OTLP_PROFILES_METHOD,
	"give the collector a profiles pipeline, and start it with --feature-gates=service.profilesSupport",
	"check that --otlp-layout is its version of OTLP, and read its log",
	"--otlp-",
	"raise its limit on a request's size, or lower --batch-interval",
};

enum drop {
	DROP_QUEUE_FULL,
	DROP_UNDELIVERED,
	DROP_REFUSED,
	DROP_TOO_LARGE,
	DROP_COUNT,
};

static const struct {
	const char *reason, *why;
} drops[DROP_COUNT] = {
	[DROP_QUEUE_FULL] = { "queue_full", "the collector was away or slow for longer than the queue lasts" },
	[DROP_UNDELIVERED] = { "undelivered", "the collector was away or busy for as long as they were retried" },
	[DROP_REFUSED] = { "refused", "the collector refused them, and the agent's log says why" },
	[DROP_TOO_LARGE] = { "too_large", "their batch was over the format's limits; lower --batch-interval" },
};

struct waiting {
	struct buffer bytes; /* an encoded batch */
	size_t samples;
};

struct counts {
	uint64_t exported, failures, rejected, dropped[DROP_COUNT];
	size_t queued, queued_bytes;
};

/* Lets a message through when it is news, or as a reminder. */
struct notice {
	char *last;
	int64_t said_ns;
};

struct exporter {
	struct outlet outlet;
	struct otlp_sender *sender;
	enum otlp_layout layout;
	pthread_t thread;

	/* The exporting thread's. */
	struct backoff backoff;
	struct notice failure, remark;
	bool is_working;
	/* The collector's thread's. */
	uint64_t reported[DROP_COUNT];

	pthread_mutex_t lock; /* over the rest, and never held while waiting for the network */
	pthread_cond_t changed;
	struct waiting queue[OTLP_QUEUE_MAX_BATCHES];
	size_t oldest;
	struct counts counts;
	bool is_stopping, has_stopped;
};

static void count(struct exporter *exporter, uint64_t *counter, uint64_t amount)
{
	pthread_mutex_lock(&exporter->lock);
	*counter += amount;
	pthread_mutex_unlock(&exporter->lock);
}

static struct counts read_counts(struct exporter *exporter)
{
	pthread_mutex_lock(&exporter->lock);
	struct counts counts = exporter->counts;
	pthread_mutex_unlock(&exporter->lock);
	return counts;
}

/* With the lock held. Returns whether `flag` came true in time. */
static bool wait_for(struct exporter *exporter, const bool *flag, int64_t duration_ns)
{
	int64_t end_ns = clock_monotonic_ns() + duration_ns;
	struct timespec end = { end_ns / SECOND_NS, end_ns % SECOND_NS };
	while (!*flag && !pthread_cond_clockwait(&exporter->changed, &exporter->lock, CLOCK_MONOTONIC, &end))
		continue;
	return *flag;
}

/* With the lock held. */
static struct waiting take_oldest(struct exporter *exporter)
{
	struct waiting taken = exporter->queue[exporter->oldest];
	exporter->oldest = (exporter->oldest + 1) % OTLP_QUEUE_MAX_BATCHES;
	exporter->counts.queued--;
	exporter->counts.queued_bytes -= taken.bytes.size;
	return taken;
}

/* With the lock held. */
static void drop_oldest(struct exporter *exporter, enum drop drop)
{
	struct waiting dropped = take_oldest(exporter);
	exporter->counts.dropped[drop] += dropped.samples;
	buffer_release(&dropped.bytes);
}

static void enqueue(struct exporter *exporter, const struct batch *batch)
{
	CLEANUP(buffer_release) struct buffer encoded = { 0 };
	CLEANUP(error_freep) struct error *error = batch_encode(batch, &encoded);
	if (error) {
		count(exporter, &exporter->counts.dropped[DROP_TOO_LARGE], batch->samples.count);
		return;
	}
	struct buffer snug = { memory_copy(encoded.bytes, encoded.size), encoded.size, encoded.size };
	struct counts *counts = &exporter->counts;
	pthread_mutex_lock(&exporter->lock);
	while (counts->queued == OTLP_QUEUE_MAX_BATCHES || counts->queued_bytes + snug.size > OTLP_QUEUE_MAX_BYTES)
		drop_oldest(exporter, DROP_QUEUE_FULL);
	exporter->queue[(exporter->oldest + counts->queued++) % OTLP_QUEUE_MAX_BATCHES] =
		(struct waiting){ snug, batch->samples.count };
	counts->queued_bytes += snug.size;
	pthread_cond_broadcast(&exporter->changed);
	pthread_mutex_unlock(&exporter->lock);
}
_Static_assert(OTLP_QUEUE_MAX_BYTES >= BATCH_MAX_PACKED_BYTES + sizeof(struct batch_header), "any batch fits");

static void see_batch(struct outlet *outlet, struct batch *batch)
{
	struct exporter *exporter = (struct exporter *)outlet;
	if (batch->samples.count)
		enqueue(exporter, batch);
	struct counts counts = read_counts(exporter);
	for (size_t drop = 0; drop < DROP_COUNT; drop++) {
		batch_add_loss(batch, LOSS_WHAT, drops[drop].why, counts.dropped[drop] - exporter->reported[drop]);
		exporter->reported[drop] = counts.dropped[drop];
	}
}

static bool is_due(struct notice *notice, const char *message)
{
	int64_t now_ns = clock_monotonic_ns();
	if (notice->last && !strcmp(notice->last, message) && now_ns - notice->said_ns < REMINDER_NS)
		return false;
	free(notice->last);
	*notice = (struct notice){ text_copy(message), now_ns };
	return true;
}

static void note_success(struct exporter *exporter, const struct otlp_outcome *outcome, size_t samples)
{
	const char *name = otlp_sender_name(exporter->sender);
	if (!exporter->is_working)
		log_info("OTLP export works: %s took a request", name);
	exporter->is_working = true;
	exporter->backoff.delay_ns = 0;
	free(TAKE(exporter->failure.last));
	count(exporter, &exporter->counts.exported, samples);
	count(exporter, &exporter->counts.rejected, outcome->rejected);
	if ((outcome->rejected || outcome->remark) && is_due(&exporter->remark, outcome->remark ?: ""))
		log_warning("%s took an OTLP request, less %" PRIu64 " of its profiles: %s", name, outcome->rejected,
			    outcome->remark ?: "its log may say why");
}

static void note_failure(struct exporter *exporter, const struct error *error)
{
	exporter->is_working = false;
	count(exporter, &exporter->counts.failures, 1);
	if (is_due(&exporter->failure, error->message))
		log_warning("OTLP export %s: %s", error->kind == ERROR_UNAVAILABLE ? "waits" : "drops a request",
			    error->message);
}

/* Returns whether to try again. A stop cuts one wait short, for a last try, and after that gives up the queue too. */
static bool back_off(struct exporter *exporter, int64_t asked_ns, int64_t deadline_ns)
{
	int64_t wait_ns = backoff_next_ns(&exporter->backoff, asked_ns);
	pthread_mutex_lock(&exporter->lock);
	bool tries_again = !exporter->is_stopping && clock_monotonic_ns() < deadline_ns;
	if (tries_again)
		wait_for(exporter, &exporter->is_stopping, wait_ns);
	while (!tries_again && exporter->is_stopping && exporter->counts.queued)
		drop_oldest(exporter, DROP_UNDELIVERED);
	pthread_mutex_unlock(&exporter->lock);
	return tries_again;
}

static void deliver(struct exporter *exporter, const struct buffer *request, size_t samples)
{
	CLEANUP(buffer_release) struct buffer gzipped = { 0 };
	gzip_append(&gzipped, request->bytes, request->size);
	for (int64_t deadline_ns = clock_monotonic_ns() + PATIENCE_NS;;) {
		CLEANUP(otlp_outcome_release)
		struct otlp_outcome outcome = otlp_sender_send(exporter->sender, &gzipped);
		if (!outcome.error) {
			note_success(exporter, &outcome, samples);
			return;
		}
		note_failure(exporter, outcome.error);
		bool may_pass = outcome.error->kind == ERROR_UNAVAILABLE;
		if (!may_pass || !back_off(exporter, outcome.retry_after_ns, deadline_ns)) {
			count(exporter, &exporter->counts.dropped[may_pass ? DROP_UNDELIVERED : DROP_REFUSED], samples);
			return;
		}
	}
}

static void export_batch(struct exporter *exporter, const struct waiting *waiting)
{
	struct batch *batch;
	CLEANUP(error_freep) struct error *error = batch_decode(waiting->bytes.bytes, waiting->bytes.size, &batch);
	if (error) {
		log_warning("OTLP export drops a batch: %s", error->message);
		count(exporter, &exporter->counts.dropped[DROP_TOO_LARGE], waiting->samples);
		return;
	}
	CLEANUP(otlp_writer_freep) struct otlp_writer *writer = otlp_writer_new(batch, exporter->layout);
	CLEANUP(buffer_release) struct buffer request = { 0 };
	for (size_t samples; (samples = otlp_writer_next(writer, &request));)
		deliver(exporter, &request, samples);
}

static void *export_all(void *context)
{
	struct exporter *exporter = context;
	pthread_mutex_lock(&exporter->lock);
	while (exporter->counts.queued || !exporter->is_stopping) {
		if (!exporter->counts.queued) {
			pthread_cond_wait(&exporter->changed, &exporter->lock);
			continue;
		}
		struct waiting waiting = take_oldest(exporter);
		pthread_mutex_unlock(&exporter->lock);
		export_batch(exporter, &waiting);
		buffer_release(&waiting.bytes);
		pthread_mutex_lock(&exporter->lock);
	}
	exporter->has_stopped = true;
	pthread_cond_broadcast(&exporter->changed);
	pthread_mutex_unlock(&exporter->lock);
	return NULL;
}

static void write_metrics(struct outlet *outlet, struct buffer *out)
{
	static const char dropped[] = "kernlight_agent_otlp_dropped_samples_total";
	struct counts counts = read_counts((struct exporter *)outlet);
	prometheus_plain(out, "kernlight_agent_otlp_exported_samples_total",
			 "Samples in the requests that the OTLP collector took.", counts.exported);
	prometheus_open(out, dropped, "Samples that were never exported as OTLP.");
	for (size_t drop = 0; drop < DROP_COUNT; drop++)
		prometheus_value(out, dropped, (const char *[]){ "reason", drops[drop].reason, NULL },
				 counts.dropped[drop]);
	prometheus_plain(out, "kernlight_agent_otlp_rejected_profiles_total",
			 "Profiles that the OTLP collector left out of requests that it took.", counts.rejected);
	prometheus_plain(out, "kernlight_agent_otlp_failed_requests_total",
			 "OTLP requests that failed, retries included.", counts.failures);
	prometheus_plain(out, "kernlight_agent_otlp_queued_batches", "Batches that wait for OTLP export.",
			 counts.queued);
	prometheus_plain(out, "kernlight_agent_otlp_queued_bytes", "The size of the batches that wait for OTLP export.",
			 counts.queued_bytes);
}

static void stop(struct exporter *exporter)
{
	pthread_mutex_lock(&exporter->lock);
	exporter->is_stopping = true;
	pthread_cond_broadcast(&exporter->changed);
	wait_for(exporter, &exporter->has_stopped, FAREWELL_NS);
	pthread_mutex_unlock(&exporter->lock);
	otlp_sender_cancel(exporter->sender);
	pthread_join(exporter->thread, NULL);
	for (size_t drop = 0; drop < DROP_COUNT; drop++)
		if (exporter->counts.dropped[drop])
			log_warning("in all, %" PRIu64 " " LOSS_WHAT ": %s", exporter->counts.dropped[drop],
				    drops[drop].why);
}

static void exporter_free(struct exporter *exporter)
{
	otlp_sender_free(exporter->sender);
	pthread_cond_destroy(&exporter->changed);
	free(exporter->failure.last);
	free(exporter->remark.last);
	free(exporter);
}
DEFINE_FREEP(exporter)

static void free_outlet(struct outlet *outlet)
{
	stop((struct exporter *)outlet);
	exporter_free((struct exporter *)outlet);
}

static struct error *read_layout(const char *version, enum otlp_layout *layout)
{
	const char *bare = version + (*version == 'v');
	char *end;
	long minor = text_starts_with(bare, "1.") ? strtol(bare + 2, &end, 10) : 0;
	if (minor < 8 || (*end && *end != '.'))
		return error_new(ERROR_USAGE,
				 "--otlp-layout cannot be '%s': give the collector's version of OTLP, 1.8 or later",
				 version);
	*layout = minor < 10 ? OTLP_BEFORE_1_10 : OTLP_FROM_1_10;
	return NULL;
}

static struct exporter *exporter_new(void)
{
	struct exporter *exporter = NEW(struct exporter);
	*exporter = (struct exporter){
		.outlet = { .see_batch = see_batch, .write_metrics = write_metrics, .free = free_outlet },
		.backoff = { FIRST_RETRY_NS, LONGEST_RETRY_NS },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	return exporter;
}

struct error *otlp_exporter_new(const struct otlp_options *options, struct outlet **outlet)
{
	*outlet = NULL;
	if (!options->endpoint || !*options->endpoint) {
		if (options->protocol || options->layout || options->headers || options->headers_file)
			log_warning("nothing is exported as OTLP, whatever the other --otlp flags say: add "
				    "--otlp-endpoint");
		return NULL;
	}
	CLEANUP(exporter_freep) struct exporter *exporter = exporter_new();
	if (options->layout)
		TRY(read_layout(options->layout, &exporter->layout));
	TRY(otlp_sender_new(options, &profiles, &exporter->sender));
	int failure = pthread_create(&exporter->thread, NULL, export_all, exporter);
	if (failure)
		return error_errno(failure, "cannot start the thread that exports OTLP");
	*outlet = &TAKE(exporter)->outlet;
	return NULL;
}
