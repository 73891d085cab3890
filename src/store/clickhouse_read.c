/*
 * Reading the ClickHouse store. A selector is tested here, once for each label set in the range, so that it means just
 * what it does for any source. ClickHouse is told the outcome, and filters and groups the rows by it.
 */
#include <string.h>

#include "analysis/rare_stacks.h"
#include "base/text.h"
#include "store/clickhouse_store.h"
#include "store/gatherer.h"

/* It bounds the memory that their frames take. */
#define STACKS_AT_A_TIME 40000
#define STACK_ROW_BYTES (sizeof(uint32_t) + 2 * sizeof(uint64_t))

struct series {
	uint64_t hash;
	int64_t total;
	uint32_t labels; /* in the reader's entries */
};

struct reader {
	const struct clickhouse_source *source;
	struct roll_ups roll_ups;
	struct grouping grouping;
	struct buffer test;
	struct entries label_sets;
	VEC(struct series) series;    /* those that the scan accepts */
	struct buffer hashes, groups; /* lists that match */
	struct buffer reply;
	struct cursor rows; /* of the last query */
};

static void reader_release(struct reader *reader)
{
	roll_ups_release(&reader->roll_ups);
	buffer_release(&reader->test);
	entries_release(&reader->label_sets);
	vec_release(&reader->series);
	buffer_release(&reader->hashes);
	buffer_release(&reader->groups);
	buffer_release(&reader->reply);
}

static uint64_t seconds_before(int64_t time_ns)
{
	return MAX(time_ns, 0) / SECOND_NS + (time_ns % SECOND_NS > 0);
}

static int64_t read_amount(struct cursor *in)
{
	uint64_t amount = cursor_u64(in);
	return (int64_t)MIN(amount, (uint64_t)INT64_MAX);
}

static struct error *reader_open(struct reader *reader, struct source *source, const struct scan *scan,
				 const struct fact *fact, enum level top_level)
{
	reader->source = (const struct clickhouse_source *)source;
	reader->grouping =
		(struct grouping){ fact, { seconds_before(scan->from_ns), seconds_before(scan->to_ns) }, top_level };
	entries_init(&reader->label_sets);
	buffer_printf(&reader->test, "project = %s", reader->source->quoted);
	if (fact == &sample_fact) {
		CLEANUP(freep) char *type = clickhouse_quote(scan->type);
		buffer_printf(&reader->test, " AND type = %s", type);
	}
	return roll_ups_read(reader->source->store->clickhouse, &reader->roll_ups);
}

/* Groups each slice by `keys`, and then all of them. The texts are SQL. */
struct totals {
	const char *keys;
	const char *columns; /* of each slice: the keys, and sums with aliases */
	const char *sums;    /* of those sums */
	const char *tail;    /* or NULL */
	bool is_filtered;    /* to the series that have a group, which is then the key `g` */
};

static struct error *read_totals(struct reader *reader, struct totals totals)
{
	struct clickhouse *clickhouse = reader->source->store->clickhouse;
	CLEANUP(buffer_release) struct buffer columns = { 0 };
	if (totals.is_filtered)
		buffer_printf(&columns,
			      "transform(labels, " ARRAY_OF("UInt64") ", " ARRAY_OF("UInt32") ", toUInt32(0)) AS g, ",
			      buffer_text(&reader->hashes), buffer_text(&reader->groups));
	buffer_string(&columns, totals.columns);
	struct grouping grouping = reader->grouping;
	grouping.test = buffer_text(&reader->test);
	grouping.columns = buffer_text(&columns);
	grouping.keys = totals.keys;
	grouping.filter = totals.is_filtered ? "g != 0" : NULL;
	CLEANUP(freep) char *slices = grouping_sql(clickhouse, &reader->roll_ups, &grouping);
	TRY(clickhouse_select(clickhouse, QUERY_TIMEOUT_NS, &reader->reply, "SELECT %s, %s FROM %s GROUP BY %s %s",
			      totals.keys, totals.sums, slices, totals.keys, totals.tail ?: ""));
	reader->rows = cursor_over(reader->reply.bytes, reader->reply.size);
	return NULL;
}

/* The label set that starts each row, whose other columns `skip` passes over. */
static struct error *read_label_sets(struct reader *reader, void (*skip)(struct cursor *in))
{
	struct cursor in = reader->rows;
	for (; cursor_left(&in); skip(&in))
		map_put(&reader->label_sets.ids, cursor_u64(&in));
	TRY(rows_check(&in));
	return entries_read_label_sets(reader->source, &reader->label_sets);
}

static void skip_total(struct cursor *in)
{
	cursor_u64(in);
}

static struct error *find_series(struct reader *reader, const struct scan *scan)
{
	const char *columns =
		reader->grouping.fact == &sample_fact ? "labels, " SUM("value") " AS s" : "labels, count() AS s";
	TRY(read_totals(reader, (struct totals){ "labels", columns, SUM("s"), "ORDER BY labels" }));
	TRY(read_label_sets(reader, skip_total));
	while (cursor_left(&reader->rows)) {
		struct series series = { cursor_u64(&reader->rows) };
		series.total = read_amount(&reader->rows);
		series.labels = entries_id(&reader->label_sets, series.hash);
		if (scan->accepts(scan->context, &reader->label_sets.dictionary, series.labels, false))
			vec_push(&reader->series, series);
	}
	return NULL;
}

static void put_in_group(struct reader *reader, const struct series *series, uint32_t group)
{
	list_add(&reader->hashes, series->hash);
	list_add(&reader->groups, (uint64_t)group + 1);
}

/* One below `count`, or the reply is damaged. */
static uint32_t read_group(struct cursor *in, size_t count)
{
	uint32_t group = cursor_u32(in) - 1;
	if (group >= count)
		cursor_fail(in);
	return in->failed ? 0 : group;
}

struct error *clickhouse_summarize(struct source *source, struct summary *summary)
{
	CLEANUP(reader_release) struct reader reader = { 0 };
	TRY(reader_open(&reader, source, &(struct scan){ .to_ns = DAY_NS }, &extent_fact, LEVEL_DAY));
	TRY(read_totals(&reader, (struct totals){ "types",
						  "types, sum(batches) AS b, min(first_ns) AS f, max(last_ns) AS l,"
						  " min(seen_ns) AS s",
						  "sum(b), min(f), max(l)", "ORDER BY min(s)" }));
	for (struct cursor *in = &reader.rows; cursor_left(in);) {
		TRY(types_read(in, summary));
		uint64_t batches = cursor_u64(in);
		int64_t first_ns = read_amount(in), last_ns = read_amount(in);
		summary->first_ns = summary->batches ? MIN(summary->first_ns, first_ns) : first_ns;
		summary->last_ns = MAX(summary->last_ns, last_ns);
		summary->batches += batches;
	}
	return rows_check(&reader.rows);
}

struct error *clickhouse_find_resolution(struct source *source, const struct scan *scan, int64_t *resolution_ns)
{
	const struct fact *fact = strcmp(scan->type, SCAN_POINTS) ? &sample_fact : &point_fact;
	CLEANUP(reader_release) struct reader reader = { 0 };
	TRY(reader_open(&reader, source, scan, fact, LEVEL_HOUR));
	struct clickhouse *clickhouse = reader.source->store->clickhouse;
	buffer_printf(&reader.test, " AND time >= %" PRId64 " AND time < %" PRIu64,
		      scan->from_ns / HOUR_NS * (HOUR_NS / SECOND_NS), reader.grouping.range.to);
	struct slice only_hours = { LEVEL_HOUR, { 0, reader.roll_ups.marks_s[LEVEL_DETAIL] } };
	CLEANUP(freep)
	char *rows = slice_source(clickhouse, &reader.roll_ups, fact, only_hours, buffer_text(&reader.test));
	uint64_t has_any = 0;
	if (rows)
		TRY(clickhouse_number(clickhouse, &has_any, "SELECT toUInt64(level) %s LIMIT 1", rows));
	*resolution_ns = has_any ? HOUR_NS : source->resolution_ns;
	return NULL;
}

/* Adds the next rows of (group, stack, value), and takes their values off their groups' in `rest`. */
static struct error *add_stacks(struct reader *reader, struct profile *profile, struct map *rest)
{
	struct cursor in =
		cursor_slice(&reader->rows, MIN(cursor_left(&reader->rows), STACKS_AT_A_TIME * STACK_ROW_BYTES));
	CLEANUP(entries_release) struct entries stacks;
	entries_init(&stacks);
	for (struct cursor ahead = in; cursor_take(&ahead, sizeof(uint32_t)); cursor_u64(&ahead))
		map_put(&stacks.ids, cursor_u64(&ahead));
	TRY(entries_read_stacks(reader->source, &stacks));
	CLEANUP(gatherer_release) struct gatherer gatherer = gatherer_into(profile, &stacks.dictionary);
	while (cursor_left(&in)) {
		struct profile_row row = { read_group(&in, profile->dictionary.label_sets.count) };
		row.stack = entries_id(&stacks, cursor_u64(&in));
		row.value = read_amount(&in);
		uint64_t *left = &map_put(rest, row.labels)->number;
		*left -= MIN(*left, (uint64_t)row.value);
		TRY(gatherer_add(&gatherer, row.labels, &(row_list){ &row, 1 }));
	}
	return rows_check(&in) ?: gatherer_finish(&gatherer);
}

/* `totals` is by the profile's labels. */
static struct error *read_stacks(struct reader *reader, struct profile *profile, struct map *totals)
{
	CLEANUP(freep) char *heaviest = text_format("ORDER BY v DESC, stack, g LIMIT %d", GATHER_MAX_STACKS);
	TRY(read_totals(reader, (struct totals){ "g, stack", "stack, " SUM("value") " AS s", SUM("s") " AS v", heaviest,
						 .is_filtered = true }));
	bool is_cut = reader->reply.size / STACK_ROW_BYTES == GATHER_MAX_STACKS;
	if (is_cut && profile->detail != PROFILE_FUNCTIONS)
		return gatherer_limit_error();
	while (cursor_left(&reader->rows))
		TRY(add_stacks(reader, profile, totals));
	if (!is_cut)
		return NULL;
	uint32_t note = dictionary_named_frame(&profile->dictionary, FRAME_NOTE, NOTE_RARE);
	map_each(rest, totals)
		profile_add(profile, rest->key, dictionary_stack(&profile->dictionary, 0, note),
			    (int64_t)rest->value.number);
	return NULL;
}

struct error *clickhouse_read_profile(struct source *source, const struct scan *scan, struct profile *profile)
{
	CLEANUP(reader_release) struct reader reader = { 0 };
	TRY(reader_open(&reader, source, scan, &sample_fact, LEVEL_DAY));
	TRY(find_series(&reader, scan));
	CLEANUP(translator_release) struct translator ids = profile_translator(profile, &reader.label_sets.dictionary);
	CLEANUP(map_release) struct map totals = { 0 };
	vec_each(series, &reader.series) {
		uint32_t labels = profile_labels(profile, &ids, series->labels);
		if (profile->detail == PROFILE_LABELS) {
			profile_add(profile, labels, 0, series->total);
			continue;
		}
		value_add((int64_t *)&map_put(&totals, labels)->number, series->total);
		put_in_group(&reader, series, labels);
	}
	return totals.count ? read_stacks(&reader, profile, &totals) : NULL;
}

/* SQL for the number of a row's step, as `b`, and then `rest`. */
static char *with_step(int64_t start_ns, int64_t step_ns, const char *rest)
{
	return text_format("toInt64(intDiv(toInt64(time * 1000000000) - toInt64(%" PRId64 "), toInt64(%" PRId64
			   "))) AS b, %s",
			   start_ns, step_ns, rest);
}

struct error *clickhouse_read_timeline(struct source *source, const struct scan *scan, struct timeline *timeline)
{
	CLEANUP(reader_release) struct reader reader = { 0 };
	TRY(reader_open(&reader, source, scan, &sample_fact,
			level_of_buckets(timeline->start_ns, timeline->step_ns, timeline->count)));
	TRY(find_series(&reader, scan));
	if (!reader.series.count)
		return NULL;
	vec_each(series, &reader.series)
		put_in_group(&reader, series, 0);
	CLEANUP(freep) char *columns = with_step(timeline->start_ns, timeline->step_ns, SUM("value") " AS s");
	TRY(read_totals(&reader, (struct totals){ "g, b", columns, SUM("s"), .is_filtered = true }));
	for (struct cursor *in = &reader.rows; cursor_left(in);) {
		read_group(in, 1);
		uint64_t bucket = cursor_u64(in);
		int64_t value = read_amount(in);
		if (bucket < timeline->count)
			value_add(&timeline->values[bucket], value);
		else
			cursor_fail(in);
	}
	return rows_check(&reader.rows);
}

static void ask_for_metrics(struct buffer *test, const char *const *metrics)
{
	buffer_string(test, " AND metric IN (''");
	for (; *metrics; metrics++) {
		CLEANUP(freep) char *metric = clickhouse_quote(*metrics);
		buffer_printf(test, ", %s", metric);
	}
	buffer_string(test, ")");
}

/* A group is known by the labels of its first series. */
static void group_by_keys(struct reader *reader, const char *const *keys)
{
	CLEANUP(map_release) struct map firsts = { 0 };
	vec_each(series, &reader->series) {
		uint64_t group =
			keys ? labels_hash(&reader->label_sets.dictionary, series->labels, keys) : series->hash;
		uint64_t *first = &map_put(&firsts, group)->number;
		*first = *first ?: (uint64_t)series->labels + 1;
		put_in_group(reader, series, *first - 1);
	}
}

static struct error *add_points(struct reader *reader, struct point_table *table)
{
	struct dictionary *dictionary = &reader->label_sets.dictionary;
	CLEANUP(point_filler_release) struct point_filler filler = point_filler_into(table, dictionary);
	for (struct cursor *in = &reader->rows; cursor_left(in);) {
		struct point_series series = { .labels = read_group(in, dictionary->label_sets.count) };
		uint64_t step = read_amount(in);
		CLEANUP(freep) char *metric = row_text(in);
		series.metric = dictionary_string(dictionary, metric);
		translator_follow(&filler.ids, dictionary);
		struct point_sum sum;
		cursor_copy(in, &sum, sizeof(sum));
		int64_t time_ns =
			table->shape.start_ns + (int64_t)MIN(step, table->shape.count - 1) * table->shape.step_ns;
		point_filler_add(&filler, series, time_ns, sum);
	}
	return rows_check(&reader->rows);
}

struct error *clickhouse_read_points(struct source *source, const struct scan *scan, struct point_table *table)
{
	const struct point_shape *shape = &table->shape;
	CLEANUP(reader_release) struct reader reader = { 0 };
	TRY(reader_open(&reader, source, scan, &point_fact,
			level_of_buckets(shape->start_ns, shape->step_ns, shape->count)));
	if (shape->metrics)
		ask_for_metrics(&reader.test, shape->metrics);
	TRY(find_series(&reader, scan));
	if (!reader.series.count)
		return NULL;
	group_by_keys(&reader, shape->keys);
	CLEANUP(freep)
	char *columns = with_step(shape->start_ns, shape->step_ns,
				  "metric, sum(points) AS p, sum(total) AS t, min(lowest) AS l, max(highest) AS h");
	/* One more than the table takes, so that it knows when it is over its limit. */
	CLEANUP(freep) char *tail = text_format("ORDER BY metric, g, b LIMIT %u", POINT_TABLE_MAX_SUMS + 1);
	TRY(read_totals(&reader, (struct totals){ "g, b, metric", columns, "sum(p), sum(t), min(l), max(h)", tail,
						  .is_filtered = true }));
	return add_points(&reader, table);
}

static void skip_loss(struct cursor *in)
{
	row_bytes(in);
	row_bytes(in);
	cursor_take(in, 3 * sizeof(uint64_t));
}

static struct timed_loss read_loss(struct cursor *in, struct entries *origins)
{
	struct timed_loss lost = { .origin = entries_id(origins, cursor_u64(in)) };
	CLEANUP(freep) char *what = row_text(in), *why = row_text(in);
	lost.loss.what = dictionary_string(&origins->dictionary, what);
	lost.loss.why = dictionary_string(&origins->dictionary, why);
	lost.start_ns = read_amount(in);
	lost.end_ns = read_amount(in);
	lost.loss.count = read_amount(in);
	return lost;
}

/* They are few, and are never rolled up. */
struct error *clickhouse_read_losses(struct source *source, const struct scan *scan, loss_visitor *visit, void *context)
{
	static const struct fact loss_fact = { TABLE_LOSSES };
	CLEANUP(reader_release) struct reader reader = { (const struct clickhouse_source *)source };
	struct clickhouse *clickhouse = reader.source->store->clickhouse;
	entries_init(&reader.label_sets);
	buffer_printf(&reader.test,
		      "project = %s AND end_ns >= %" PRId64 " AND start_ns < %" PRId64 " AND (end_ns > %" PRId64
		      " OR start_ns = %" PRId64 ")",
		      reader.source->quoted, scan->from_ns, scan->to_ns, scan->from_ns, scan->from_ns);
	struct slice all = { LEVEL_DETAIL, { 0, END_OF_STAMPS_S } };
	CLEANUP(freep) char *rows = slice_source(clickhouse, NULL, &loss_fact, all, buffer_text(&reader.test));
	TRY(clickhouse_select(clickhouse, QUERY_TIMEOUT_NS, &reader.reply,
			      "SELECT origin, what, why, min(start_ns), max(end_ns), " SUM(
				      "amount") " %s"
						" GROUP BY origin, what, why ORDER BY what, why, origin",
			      rows));
	reader.rows = cursor_over(reader.reply.bytes, reader.reply.size);
	TRY(read_label_sets(&reader, skip_loss));
	const struct dictionary *dictionary = &reader.label_sets.dictionary;
	CLEANUP(verdicts_release) struct verdicts verdicts = verdicts_of(scan, dictionary, true);
	while (cursor_left(&reader.rows)) {
		struct timed_loss lost = read_loss(&reader.rows, &reader.label_sets);
		if (verdicts_accept_loss(&verdicts, &lost))
			visit(context, dictionary, &lost);
	}
	return NULL;
}
