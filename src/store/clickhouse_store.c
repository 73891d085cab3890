#include "store/clickhouse_store.h"

#include "base/text.h"

/* The day of arrival, in days since 1970: a stamp over 86400 << 32. */
#define BY_DAY "PARTITION BY intDiv(stamp, 371085174374400) ORDER BY "
#define ENTRY "stamp UInt64, project String, hash UInt64, "
/* `spread` keeps a batch's rows in the shard of its receipts, which `start_ns` finds. `time` is a window's start. */
#define OF_BATCH "stamp UInt64, spread UInt32, start_ns UInt64, project String, time UInt64, "
#define OF_ROLL_UP "stamp UInt64, spread UInt32, level UInt8, project String, time UInt64, "
#define SAMPLE "type String, labels UInt64, stack UInt64, value UInt64"
#define POINT "metric String, labels UInt64, points Float64, total Float64, lowest Float64, highest Float64"
/* What a summary is made from. Its `time` is 0. */
#define EXTENT "types Array(String), batches UInt64, first_ns UInt64, last_ns UInt64, seen_ns UInt64"

/* Migrations go after the tables. */
static const struct clickhouse_step steps[] = {
	[TABLE_LABEL_SETS] = { "label_sets", ENTRY "pairs Array(String)", BY_DAY "(project, hash)", "hash", "stamp" },
	[TABLE_FRAMES] = { "frames",
			   ENTRY "kind UInt8, name String, file String, build_id String, address UInt64, line UInt32",
			   BY_DAY "(project, hash)", "hash", "stamp" },
	[TABLE_STACKS] = { "stacks", ENTRY "frames Array(UInt64)", BY_DAY "(project, hash)", "hash", "stamp" },
	[TABLE_SAMPLES] = { "samples", OF_BATCH SAMPLE, BY_DAY "(project, type, time, labels)", "spread" },
	[TABLE_POINTS] = { "points", OF_BATCH POINT, BY_DAY "(project, metric, time, labels)", "spread" },
	[TABLE_EXTENTS] = { "extents", OF_BATCH EXTENT, BY_DAY "(project, stamp)", "spread" },
	[TABLE_LOSSES] = { "losses", OF_BATCH "end_ns UInt64, origin UInt64, what String, why String, amount UInt64",
			   BY_DAY "(project, end_ns)", "spread" },
	[TABLE_BATCHES] = { "batches",
			    "stamp UInt64, spread UInt32, start_ns UInt64, id UInt64, sent_s UInt32,"
			    " landed_s UInt32 DEFAULT toUnixTimestamp(now())",
			    BY_DAY "(start_ns, id)", "spread" },
	[TABLE_ROLLED_SAMPLES] = { "rolled_samples", OF_ROLL_UP SAMPLE, BY_DAY "(level, project, type, time, labels)",
				   "spread" },
	[TABLE_ROLLED_POINTS] = { "rolled_points", OF_ROLL_UP POINT, BY_DAY "(level, project, metric, time, labels)",
				  "spread" },
	[TABLE_ROLLED_EXTENTS] = { "rolled_extents", OF_ROLL_UP EXTENT, BY_DAY "(level, project)", "spread" },
	[TABLE_TYPE_CLAIMS] = { "type_claims", "stamp UInt64, project String, types Array(String), is_withdrawn UInt8",
				BY_DAY "(project, stamp)", "cityHash64(project)" },
	[TABLE_ROLL_UPS] = { "roll_ups", "stamp UInt64, level UInt8, is_done UInt8, written_s UInt64",
			     BY_DAY "(level, stamp)", "0" },
};

const struct fact sample_fact = { TABLE_SAMPLES, TABLE_ROLLED_SAMPLES, "type, labels, stack", SUM("value"), "labels" };
const struct fact point_fact = { TABLE_POINTS, TABLE_ROLLED_POINTS, "metric, labels",
				 "sum(points), sum(total), min(lowest), max(highest)", "labels" };
const struct fact extent_fact = { TABLE_EXTENTS, TABLE_ROLLED_EXTENTS, "types",
				  "sum(batches), min(first_ns), max(last_ns), min(seen_ns)", "types" };

const char *table_name(enum table table)
{
	return steps[table].table;
}

static void free_source(struct source *base)
{
	struct clickhouse_source *source = (struct clickhouse_source *)base;
	free(source->project);
	free(source->quoted);
	free(source);
}

static struct source *open_project(struct store *store, const char *project)
{
	static const struct source_calls calls = {
		.summarize = clickhouse_summarize,
		.find_resolution = clickhouse_find_resolution,
		.read_profile = clickhouse_read_profile,
		.read_timeline = clickhouse_read_timeline,
		.read_losses = clickhouse_read_losses,
		.read_points = clickhouse_read_points,
		.add_batch = clickhouse_add_batch,
		.free = free_source,
	};
	struct clickhouse_source *source = NEW(struct clickhouse_source);
	*source = (struct clickhouse_source){ { &calls, level_window_ns(LEVEL_DETAIL) },
					      (struct clickhouse_store *)store,
					      text_copy(project),
					      clickhouse_quote(project) };
	return &source->source;
}

static struct store_figures read_figures(struct store *base)
{
	struct clickhouse_store *store = (struct clickhouse_store *)base;
	pthread_mutex_lock(&store->lock);
	struct store_figures figures = store->figures;
	pthread_mutex_unlock(&store->lock);
	figures.missing_replicas = clickhouse_missing_replicas(store->clickhouse);
	return figures;
}

static void free_store(struct store *base)
{
	struct clickhouse_store *store = (struct clickhouse_store *)base;
	vec_each(intake, &store->intakes) {
		series_limit_release(&intake->series);
		summary_release(&intake->known);
		free(intake->project);
	}
	vec_release(&store->intakes);
	vec_release(&store->waiting);
	map_release(&store->written);
	free(store);
}

struct error *store_open_clickhouse(struct clickhouse *clickhouse, const struct store_options *options,
				    struct store **result)
{
	static const struct store_calls calls = { open_project, clickhouse_tend, read_figures, free_store };
	if (options->max_bytes)
		return error_new(ERROR_USAGE, "--retention-size does not apply to ClickHouse: use --retention");
	TRY(clickhouse_migrate(clickhouse, &(struct clickhouse_schema){ "samples", steps, COUNT_OF(steps) }));
	struct clickhouse_store *store = NEW(struct clickhouse_store);
	*store = (struct clickhouse_store){ .store = { &calls },
					    .clickhouse = clickhouse,
					    .options = *options,
					    .types_lock = PTHREAD_MUTEX_INITIALIZER,
					    .lock = PTHREAD_MUTEX_INITIALIZER,
					    .flushed = PTHREAD_COND_INITIALIZER };
	*result = &store->store;
	return NULL;
}
