/* All that an SQLite store holds, as batches for another store. */
#pragma once

#include "store/store.h"

/* What a retry of a batch is known by. */
struct batch_name {
	int64_t start_ns;
	uint8_t id[sizeof((struct batch){ 0 }.id)];
};

struct export_sink {
	struct error *(*take)(void *context, const char *project, const struct batch *batch);
	/* Of the batches that the store was sent, which come after all their data. */
	struct error *(*take_names)(void *context, const char *project, const struct batch_name *names, size_t count);
	void *context;
};

/*
 * `store` is from store_open(). Data lies at the start of its finest window, whose points keep their number, sum,
 * least and greatest. The same store always gives the same batches with the same ids, so a copy can be repeated.
 */
struct error *sqlite_export(struct store *store, struct export_sink sink);
