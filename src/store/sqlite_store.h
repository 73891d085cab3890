/* What the files of the SQLite store share. The writer has one connection; each read opens its own. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "store/generation.h"
#include "store/series_limit.h"
#include "store/sql.h"
#include "store/store.h"

/* With a limit on size, a partition or a generation's dictionaries may have this share of it. */
#define STORE_SIZE_SHARES 8

struct partition {
	int64_t id, opened_ns;
	int64_t stored_bytes;
	struct summary summary; /* its types are numbered by their place here */
};

/* What is kept in memory to take a project's batches. All but `series` can be forgotten, and is then read again. */
struct intake {
	char *project;
	struct series_limit series;
	struct generation *generation; /* or NULL */
	struct partition partition;    /* with id 0 until a batch needs one */
	struct summary known;	       /* the whole project's types; read when `partition` is opened */
};

struct sqlite_store {
	struct store store;
	char *folder, *path;
	int lock_fd;
	struct store_options options;

	pthread_mutex_t writing; /* over these */
	struct sql writer;
	struct columns columns;
	VEC(struct intake) intakes;

	atomic_uint waiting_batches; /* which go before upkeep */
	pthread_rwlock_t reading;    /* held alone to empty the log, which overlapping reads would never allow */
	pthread_mutex_t counting;
	struct store_figures figures;
};

struct project_source {
	struct source source;
	struct sqlite_store *store;
	char *project;
};

#define STORE_COUNT(store, figure, count)                 \
	do {                                              \
		pthread_mutex_lock(&(store)->counting);   \
		(store)->figures.figure += (count);       \
		pthread_mutex_unlock(&(store)->counting); \
	} while (0)

/* sqlite_read.c */
void sqlite_read_summary(struct sql *sql, const char *project, struct summary *summary);
/* Into an empty dictionary and history. Returns the stored size. */
int64_t sqlite_read_dictionary(struct sql *sql, int64_t generation, enum dictionary_role role,
			       struct dictionary *dictionary, struct chunk_history *history);
/* The same for one that is only read. It fills `dictionary`, and `sampled` if given; the caller releases them. */
void sqlite_load_dictionary(struct sql *sql, int64_t generation, enum dictionary_role role,
			    struct dictionary *dictionary, sampled_stacks *sampled);
struct error *sqlite_summarize(struct source *source, struct summary *summary);
struct error *sqlite_find_resolution(struct source *source, const struct scan *scan, int64_t *resolution_ns);
struct error *sqlite_read_profile(struct source *source, const struct scan *scan, struct profile *profile);
struct error *sqlite_read_timeline(struct source *source, const struct scan *scan, struct timeline *timeline);
struct error *sqlite_read_losses(struct source *source, const struct scan *scan, loss_visitor *visit, void *context);
struct error *sqlite_read_points(struct source *source, const struct scan *scan, struct point_table *table);

/* Where a block lies. */
struct block_place {
	int64_t part, level, type, window, origin;
};

/* sqlite_write.c; the second needs the writer's lock. */
struct error *sqlite_add_batch(struct source *source, const struct batch *batch, bool *is_new);
void sqlite_write_block(struct sql *sql, struct block_place place, const struct block *block);
/* ERROR_NO_SPACE if writing more would leave too little room to drop old data. */
struct error *sqlite_check_room(const struct sqlite_store *store, struct sql *sql);

/* sqlite_intake.c; they need the writer's lock. The result holds until the next call. */
struct intake *sqlite_find_intake(struct sqlite_store *store, const char *project);
/* Within a transaction: gives the intake a generation and a partition with room for a batch. */
void sqlite_prepare_intake(struct sqlite_store *store, struct intake *intake, int64_t now_ns);
void intake_close_partition(struct intake *intake);
void intake_forget(struct intake *intake);

/* One call of store_tend(). */
struct upkeep {
	struct sqlite_store *store;
	int64_t now_ns;
	int64_t deadline_ns; /* on the monotonic clock */
};

struct error *sqlite_tend(struct store *store, int64_t now_ns);
/* sqlite_upkeep.c. A step is a transaction under the writer's lock, taken once no batch is waiting for it. */
struct sql *upkeep_begin_step(const struct upkeep *upkeep);
struct error *upkeep_end_step(const struct upkeep *upkeep);
bool upkeep_has_time(const struct upkeep *upkeep);

/* sqlite_retention.c and sqlite_roll_up.c */
struct error *sqlite_apply_retention(const struct upkeep *upkeep);
struct error *sqlite_roll_up(const struct upkeep *upkeep);
