/* Reads one inference server's metrics on a thread of its own, so that a slow server holds up nothing else. */
#pragma once

#include <stdatomic.h>

#include "collect/inference_meter.h"
#include "collect/listening_socket.h"
#include "collect/point_source.h"

#define INFERENCE_REPLY_MAX_BYTES (4u << 20)
#define INFERENCE_TIMEOUT_NS (5 * SECOND_NS)
/* Of all servers together. Workloads name their own models, and so could make batches as large as they liked. */
#define INFERENCE_READINGS_PER_SECOND 10000

/* What all scrapers share. It must outlive them. */
struct inference_pace {
	int64_t interval_ns;
	atomic_int scrapers; /* they count themselves */
};

/* Given by hand, it has only a URL. */
struct inference_target {
	const char *url; /* with no path, /metrics is meant */
	const char *engine;
	struct listening_socket socket;
};

struct inference_scraper;

/* Checks the URL, and starts. */
struct error *inference_scraper_new(const struct inference_target *target, struct inference_pace *pace,
				    struct inference_scraper **scraper);
/* Ends the scrape under way. */
void inference_scraper_free(struct inference_scraper *scraper);
DEFINE_FREEP(inference_scraper)

/* Whether it reads this socket already. */
bool inference_scraper_covers(const struct inference_scraper *scraper, const struct listening_socket *socket);
/* Whether its server has gone, and all that was read has been taken. */
bool inference_scraper_is_over(struct inference_scraper *scraper);
/* Adds what has been read as points. It waits for no scrape. */
void inference_scraper_take(struct inference_scraper *scraper, const struct point_sink *sink);
