/* Durable storage for batches, kept apart by project. Any number of threads may use it at once. */
#pragma once

#include "store/clickhouse_options.h"
#include "store/layout.h"
#include "store/source.h"

#define PROJECT_DEFAULT "default"

struct store_options {
	int64_t retention_ns;
	int64_t detail_retention_ns;	      /* after which only hourly sums are left */
	int64_t max_bytes;		      /* 0 for no limit */
	int64_t max_series;		      /* for each project, in an hour */
	struct clickhouse_options clickhouse; /* without a URL, the store is SQLite */
};

#define STORE_DEFAULT_OPTIONS \
	((struct store_options){ .retention_ns = 14 * DAY_NS, .detail_retention_ns = 3 * DAY_NS, .max_series = 500000 })

/* The counts are since it was opened. */
struct store_figures {
	uint64_t batches, repeated_batches, refused_batches, samples;
	uint64_t roll_ups, dropped_for_age, dropped_for_size;
	uint64_t size_bytes, free_bytes;
	uint64_t missing_replicas;
	uint64_t dictionary_bytes;
};

static inline void store_figures_count(struct store_figures *figures, const struct batch *batch,
				       const struct error *error, bool is_new)
{
	++*(error ? &figures->refused_batches : is_new ? &figures->batches : &figures->repeated_batches);
	figures->samples += !error && is_new ? batch->samples.count : 0;
}

struct store {
	const struct store_calls *calls;
};

struct store_calls {
	struct source *(*project)(struct store *store, const char *project);
	struct error *(*tend)(struct store *store, int64_t now_ns);
	struct store_figures (*figures)(struct store *store);
	void (*free)(struct store *store);
};

struct clickhouse;

/* Opens or creates the SQLite store in a folder, and keeps other servers out of it. */
struct error *store_open(const char *folder, const struct store_options *options, struct store **store);
/* Opens or creates one that any number of servers share. It borrows `clickhouse`, and goes by that one's clock. */
struct error *store_open_clickhouse(struct clickhouse *clickhouse, const struct store_options *options,
				    struct store **store);

static inline void store_free(struct store *store)
{
	if (store)
		store->calls->free(store);
}
DEFINE_FREEP(store)

/* One project's samples, to read and add to. It costs nothing to make; the caller frees it before the store. */
static inline struct source *store_project(struct store *store, const char *project)
{
	return store->calls->project(store, project);
}

/*
 * Drops what has passed its retention, and rolls finished windows up. It works in steps that let batches in between,
 * and begins none after some seconds, leaving the rest to the next call. For one thread at a time.
 */
static inline struct error *store_tend(struct store *store, int64_t now_ns)
{
	return store->calls->tend(store, now_ns);
}

/* Never waits. */
static inline struct store_figures store_figures(struct store *store)
{
	return store->calls->figures(store);
}

/* Copies the samples in a server's folder to another folder, as they are at one moment, while the server runs. */
struct error *store_copy(const char *folder, const char *destination);
