#include "capture/order_feed.h"

#include <string.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "capture/doorbell.h"
#include "net/backoff.h"
#include "net/capture_protocol.h"

#define TIMEOUT_NS ((PARTICIPANT_MAX_WAIT_S + 15) * SECOND_NS)
#define REPLY_MAX_BYTES (16u << 20)
/* The collector looks at once, unless it is stuck. */
#define CONFIRM_NS (5 * SECOND_NS)
/* Against a proxy or a server that answers at once without a change. */
#define SHORTEST_IDLE_TURN_NS SECOND_NS
/* A restart of the server is not worth a warning. */
#define QUIET_NS (30 * SECOND_NS)

struct order_feed {
	struct http_client *client;
	struct collector *collector;
	char *participant_id;
	pthread_t thread;
	bool has_thread;
	atomic_bool is_connected;

	/* The thread's. */
	char *version;
	struct map clocks; /* owns one for each capture in the orders, by the hash of its id */
	int64_t failing_since_ns;
	bool has_warned;

	struct doorbell bell; /* which guards the rest */
	struct orders *fresh;
	bool is_confirmed, is_stopping;
	size_t paused_count;
};

static void release_clocks(struct map *clocks)
{
	map_each(entry, clocks)
		free(entry->value.pointer);
	map_release(clocks);
}

static struct error *set_clocks(struct order_feed *feed, struct orders *orders)
{
	CLEANUP(release_clocks) struct map clocks = { 0 };
	struct server_clock measured = { .uncertainty_ns = -1 };
	vec_each(capture, &orders->captures) {
		uint64_t key = XXH3_64bits(capture->id, strlen(capture->id));
		const struct server_clock *known = map_pointer(&feed->clocks, key);
		if (!known && measured.uncertainty_ns < 0)
			TRY(server_clock_measure(feed->client, &measured));
		orders_set_clock(capture, known ? *known : measured);
		if (!map_find(&clocks, key))
			map_put(&clocks, key)->pointer = memory_copy(&capture->clock, sizeof(capture->clock));
	}
	struct map old = feed->clocks;
	feed->clocks = clocks;
	clocks = old;
	return NULL;
}

static void hand_over(struct order_feed *feed, struct orders *orders)
{
	free(feed->version);
	feed->version = text_copy(orders->version);
	int64_t deadline_ns = clock_monotonic_ns() + CONFIRM_NS;
	DOORBELL_HOLD(&feed->bell);
	orders_free(feed->fresh);
	feed->fresh = orders;
	feed->is_confirmed = false;
	collector_wake(feed->collector);
	while (!feed->is_confirmed && !feed->is_stopping && doorbell_wait(&feed->bell, deadline_ns))
		continue;
}

static void write_path(struct order_feed *feed, struct buffer *path)
{
	buffer_string(path, PARTICIPANT_ORDERS_PATH);
	http_path_add(path, "participant", feed->participant_id);
	http_path_add(path, "version", feed->version);
	DOORBELL_HOLD(&feed->bell);
	/* After a failure it asks for an answer at once, to learn that the server is back. */
	buffer_printf(path, "&wait=%d&paused=%zu", feed->failing_since_ns ? 0 : PARTICIPANT_MAX_WAIT_S,
		      feed->paused_count);
}

static struct error *ask(struct order_feed *feed, bool *has_changed)
{
	CLEANUP(buffer_release) struct buffer path = { 0 };
	CLEANUP(buffer_release) struct buffer reply = { 0 };
	write_path(feed, &path);
	struct transfer_request request = { .path = buffer_text(&path),
					    .timeout_ns = TIMEOUT_NS,
					    .reply_max_bytes = REPLY_MAX_BYTES };
	TRY(http_client_request(feed->client, &request, &reply));
	CLEANUP(orders_freep) struct orders *orders = NULL;
	TRY(orders_parse(buffer_text(&reply), &orders));
	*has_changed = !feed->version || strcmp(feed->version, orders->version) != 0;
	if (!*has_changed)
		return NULL;
	TRY(set_clocks(feed, orders));
	hand_over(feed, TAKE(orders));
	return NULL;
}

static void note_outcome(struct order_feed *feed, const struct error *error)
{
	int64_t now_ns = clock_monotonic_ns();
	if (!error && feed->has_warned)
		log_info("taking part in captures again");
	if (!error && !feed->is_connected)
		log_debug("waiting for orders to capture");
	feed->is_connected = !error;
	feed->failing_since_ns = error ? feed->failing_since_ns ?: now_ns : 0;
	bool is_lasting = error && now_ns - feed->failing_since_ns > QUIET_NS;
	if (error)
		(is_lasting && !feed->has_warned ? log_warning : log_debug)("cannot take part in captures: %s",
									    error->message);
	feed->has_warned = is_lasting;
}

/* False if the feed is stopping. */
static bool rest_until(struct order_feed *feed, int64_t deadline_ns)
{
	DOORBELL_HOLD(&feed->bell);
	while (!feed->is_stopping && doorbell_wait(&feed->bell, deadline_ns))
		continue;
	return !feed->is_stopping;
}

static void *run(void *context)
{
	struct order_feed *feed = context;
	struct backoff backoff = { 250 * MILLISECOND_NS, PARTICIPANT_LONGEST_RETRY_NS };
	for (int64_t next_ns = 0; rest_until(feed, next_ns);) {
		bool is_news = feed->failing_since_ns, has_changed = false;
		int64_t asked_ns = clock_monotonic_ns();
		CLEANUP(error_freep) struct error *error = ask(feed, &has_changed);
		if (!rest_until(feed, 0))
			break;
		note_outcome(feed, error);
		backoff.delay_ns = error ? backoff.delay_ns : 0;
		next_ns = error			   ? clock_monotonic_ns() + backoff_next_ns(&backoff, 0)
			  : is_news || has_changed ? 0
						   : asked_ns + SHORTEST_IDLE_TURN_NS;
	}
	return NULL;
}

struct error *order_feed_new(const struct client_options *options, const char *participant_id,
			     struct collector *collector, struct order_feed **result)
{
	CLEANUP(order_feed_freep) struct order_feed *feed = NEW(struct order_feed);
	feed->participant_id = text_copy(participant_id);
	feed->collector = collector;
	feed->bell = DOORBELL_INITIALIZER;
	TRY(http_client_new(options, &feed->client));
	http_client_avoid_http2(feed->client);
	TRY(thread_start("orders", run, feed, &feed->thread));
	feed->has_thread = true;
	*result = TAKE(feed);
	return NULL;
}

static void ask_to_stop(struct order_feed *feed)
{
	DOORBELL_HOLD(&feed->bell);
	feed->is_stopping = true;
	doorbell_ring(&feed->bell);
}

void order_feed_free(struct order_feed *feed)
{
	if (!feed)
		return;
	if (feed->has_thread) {
		ask_to_stop(feed);
		http_client_cancel(feed->client);
		pthread_join(feed->thread, NULL);
	}
	http_client_free(feed->client);
	orders_free(feed->fresh);
	release_clocks(&feed->clocks);
	free(feed->version);
	free(feed->participant_id);
	free(feed);
}

struct orders *order_feed_take(struct order_feed *feed)
{
	DOORBELL_HOLD(&feed->bell);
	return TAKE(feed->fresh);
}

void order_feed_confirm(struct order_feed *feed, size_t paused_count)
{
	DOORBELL_HOLD(&feed->bell);
	feed->paused_count = paused_count;
	if (feed->is_confirmed || feed->fresh)
		return;
	feed->is_confirmed = true;
	doorbell_ring(&feed->bell);
}

bool order_feed_is_connected(const struct order_feed *feed)
{
	return feed->is_connected;
}
