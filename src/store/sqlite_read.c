/* Reading the SQLite store. Each read sees one snapshot, through its own connection, and never holds the writer up. */
#include "store/gatherer.h"
#include "store/ladder.h"
#include "store/sqlite_store.h"

/* A scan on its way through the generations. */
struct reader {
	struct sql sql;
	const char *project;
	const struct scan *scan;
	int64_t start_ns, step_ns; /* of the buckets that no window may straddle; 0 for a single one */
	void (*read_partition)(struct reader *reader, int64_t part, bool has_detail);
	/* For each series that the scan accepts. `row` is the block's. */
	void (*read_series)(struct reader *reader, const struct block_reader *series, sqlite3_stmt *row);

	/* Of the present generation. Its stacks are loaded when first needed. */
	int64_t generation;
	struct dictionary labels, stacks;
	sampled_stacks sampled;
	struct verdicts verdicts;
	struct translator label_ids;
	struct gatherer gatherer;
	struct point_filler filler;

	/* Of the present block. */
	int64_t window_start_ns;
	bool has_stacks;
	struct columns columns;
	row_list rows;
	point_row_list point_rows;

	/* What is being filled: one of these. */
	struct profile *profile;
	struct timeline *timeline;
	struct point_table *points;
	loss_visitor *visit;
	void *context;
};

/* From the first to before the last, in windows of some level. */
struct windows {
	int64_t from, to;
};

static int64_t column_amount(sqlite3_stmt *statement, int column)
{
	int64_t amount = sqlite3_column_int64(statement, column);
	return MAX(amount, 0);
}

void sqlite_read_summary(struct sql *sql, const char *project, struct summary *summary)
{
	STATEMENT *extent =
		sql_prepare(sql, "SELECT sum(batches), min(first_ns), max(last_ns) FROM partitions WHERE project = ?");
	SQL_BIND_TEXTS(extent, 1, project);
	while (sql_step(sql, extent)) {
		summary->batches = column_amount(extent, 0);
		summary->first_ns = column_amount(extent, 1);
		summary->last_ns = column_amount(extent, 2);
	}
	STATEMENT *types = sql_prepare(
		sql, "SELECT name, unit FROM partitions JOIN types ON part = id WHERE project = ? AND number >= 0"
		     " ORDER BY id, number");
	SQL_BIND_TEXTS(types, 1, project);
	while (sql_step(sql, types))
		sql_fail(sql, summary_add_type(summary, sql_text(types, 0), sql_text(types, 1)));
}

int64_t sqlite_read_dictionary(struct sql *sql, int64_t generation, enum dictionary_role role,
			       struct dictionary *dictionary, struct chunk_history *history)
{
	CLEANUP(columns_release) struct columns columns = { 0 };
	STATEMENT *chunks =
		sql_prepare(sql, "SELECT bytes FROM chunks WHERE generation = ? AND dictionary = ? ORDER BY rowid");
	SQL_BIND(chunks, generation, role);
	int64_t size = 0;
	while (sql_step(sql, chunks)) {
		struct sql_bytes chunk = sql_bytes(chunks, 0);
		size += (int64_t)chunk.size;
		if (!dictionary_chunk_read(dictionary, history, &columns, chunk.start, chunk.size))
			sql_fail_damaged(sql, "a dictionary cannot be read");
	}
	return size;
}

void sqlite_load_dictionary(struct sql *sql, int64_t generation, enum dictionary_role role,
			    struct dictionary *dictionary, sampled_stacks *sampled)
{
	CLEANUP(chunk_history_release) struct chunk_history history = chunk_history_new();
	dictionary_init(dictionary);
	sqlite_read_dictionary(sql, generation, role, dictionary, &history);
	if (!sampled)
		return;
	*sampled = history.sampled;
	history.sampled = (sampled_stacks){ 0 };
}

static struct sql open_snapshot(struct source *source)
{
	struct sqlite_store *store = ((struct project_source *)source)->store;
	pthread_rwlock_rdlock(&store->reading);
	struct sql sql = sql_open(store->path, SQLITE_OPEN_READONLY);
	sql_execute(&sql, "BEGIN");
	return sql;
}

static struct error *close_snapshot(struct source *source, struct sql *sql)
{
	struct error *error = sql_finish(sql);
	sql_close(sql);
	pthread_rwlock_unlock(&((struct project_source *)source)->store->reading);
	return error;
}

struct error *sqlite_summarize(struct source *source, struct summary *summary)
{
	struct sql sql = open_snapshot(source);
	sqlite_read_summary(&sql, ((struct project_source *)source)->project, summary);
	return close_snapshot(source, &sql);
}

static int64_t windows_before(int64_t time_ns, int64_t window_ns)
{
	return time_ns / window_ns + (time_ns % window_ns > 0);
}

static bool has_only_hours(struct sql *sql, const char *project, const struct scan *scan)
{
	STATEMENT *find = sql_prepare(
		sql,
		"SELECT 1 FROM partitions p CROSS JOIN types t CROSS JOIN samples s WHERE p.project = ?4"
		" AND NOT p.has_detail AND t.part = p.id AND t.name = ?5 AND s.part = p.id AND s.level = ?1"
		" AND s.state IN (0, 1, 2) AND s.type = t.number AND s.window_number >= ?2 AND s.window_number < ?3");
	SQL_BIND(find, LEVEL_HOUR, scan->from_ns / HOUR_NS, windows_before(scan->to_ns, HOUR_NS));
	SQL_BIND_TEXTS(find, 4, project, scan->type);
	return sql_step(sql, find);
}

struct error *sqlite_find_resolution(struct source *source, const struct scan *scan, int64_t *resolution_ns)
{
	struct sql sql = open_snapshot(source);
	*resolution_ns = has_only_hours(&sql, ((struct project_source *)source)->project, scan) ? HOUR_NS
												: source->resolution_ns;
	return close_snapshot(source, &sql);
}

static void enter_generation(struct reader *reader, int64_t generation)
{
	reader->generation = generation;
	sqlite_load_dictionary(&reader->sql, generation, DICTIONARY_LABELS, &reader->labels, NULL);
	reader->verdicts = verdicts_of(reader->scan, &reader->labels, reader->visit);
	if (reader->profile)
		reader->label_ids = profile_translator(reader->profile, &reader->labels);
	if (reader->points)
		reader->filler = point_filler_into(reader->points, &reader->labels);
}

static void leave_generation(struct reader *reader)
{
	if (reader->gatherer.pending && !reader->sql.error)
		sql_fail(&reader->sql, gatherer_finish(&reader->gatherer));
	gatherer_release(&reader->gatherer);
	point_filler_release(&reader->filler);
	translator_release(&reader->label_ids);
	verdicts_release(&reader->verdicts);
	vec_release(&reader->sampled);
	dictionary_release(&reader->stacks);
	dictionary_release(&reader->labels);
}

/* A partition without detail has its samples at the start of their hours, which may be before its first. */
static void visit_partitions(struct reader *reader)
{
	STATEMENT *partitions = sql_prepare(&reader->sql, "SELECT id, generation, has_detail FROM partitions"
							  " WHERE last_ns >= ? AND first_ns - ? < ? AND project = ?"
							  " ORDER BY generation, id");
	SQL_BIND(partitions, reader->scan->from_ns, HOUR_NS, reader->scan->to_ns);
	SQL_BIND_TEXTS(partitions, 4, reader->project);
	while (sql_step(&reader->sql, partitions)) {
		int64_t generation = sqlite3_column_int64(partitions, 1);
		if (!reader->verdicts.known || generation != reader->generation) {
			leave_generation(reader);
			enter_generation(reader, generation);
		}
		reader->read_partition(reader, sqlite3_column_int64(partitions, 0), sqlite3_column_int(partitions, 2));
	}
	leave_generation(reader);
}

static struct error *run_scan(struct source *source, struct reader *reader)
{
	reader->sql = open_snapshot(source);
	reader->project = ((struct project_source *)source)->project;
	visit_partitions(reader);
	columns_release(&reader->columns);
	vec_release(&reader->rows);
	vec_release(&reader->point_rows);
	return close_snapshot(source, &reader->sql);
}

static bool is_label_set(struct reader *reader, uint64_t labels)
{
	if (labels < reader->labels.label_sets.count)
		return true;
	sql_fail_damaged(&reader->sql, "a row has unknown labels");
	return false;
}

static void read_block(struct reader *reader, sqlite3_stmt *row)
{
	struct sql_bytes directory = sql_bytes(row, 1);
	struct block_reader series = block_reader_of(directory.start, directory.size);
	reader->has_stacks = false;
	while (!reader->sql.error && block_next_series(&series))
		if (is_label_set(reader, series.labels) && verdicts_accept(&reader->verdicts, series.labels))
			reader->read_series(reader, &series, row);
	if (series.directory.failed)
		sql_fail_damaged(&reader->sql, "a block's directory cannot be read");
}

static void read_point_block(struct reader *reader, sqlite3_stmt *row)
{
	struct sql_bytes directory = sql_bytes(row, 1), packed = sql_bytes(row, 2);
	struct point_block_reader block = { cursor_over(directory.start, directory.size),
					    cursor_over(packed.start, packed.size) };
	bool is_sound = true;
	for (reader->point_rows.count = 0; is_sound && point_block_next_metric(&block);)
		is_sound = block.metric < reader->labels.strings.count &&
			   (!point_filler_wants(&reader->filler, block.metric) ||
			    point_block_read_rows(&block, &reader->point_rows));
	if (!is_sound || block.directory.failed)
		sql_fail_damaged(&reader->sql, "a block of points cannot be read");
	vec_each(point, &reader->point_rows)
		if (!reader->sql.error && is_label_set(reader, point->series.labels) &&
		    verdicts_accept(&reader->verdicts, point->series.labels))
			point_filler_add(&reader->filler, point->series, reader->window_start_ns, point->sum);
}

static void read_blocks(struct reader *reader, sqlite3_stmt *rows, int64_t part, const struct rung *rung,
			enum block_state state, struct windows windows)
{
	SQL_BIND(rows, part, rung->level, state, windows.from, windows.to);
	while (windows.from < windows.to && sql_step(&reader->sql, rows)) {
		int64_t window = sqlite3_column_int64(rows, 0);
		if (window < windows.from || window >= windows.to) {
			sql_fail_damaged(&reader->sql, "an index is out of order");
			continue;
		}
		reader->window_start_ns = window * rung->window_ns;
		(reader->points ? read_point_block : read_block)(reader, rows);
	}
}

/* Those that the scan takes whole; where hours are all there is, those that start in it. */
static struct windows windows_of(const struct reader *reader, const struct rung *rung, bool has_detail)
{
	const struct scan *scan = reader->scan;
	int64_t window_ns = rung->window_ns, from = windows_before(scan->from_ns, window_ns);
	if (rung->level == LEVEL_HOUR && !has_detail)
		return (struct windows){ from, windows_before(scan->to_ns, window_ns) };
	bool is_split = rung->level != LEVEL_DETAIL && (reader->start_ns % window_ns || reader->step_ns % window_ns);
	return (struct windows){ from, is_split ? from : scan->to_ns / window_ns };
}

/* Each sample once: a block that is rolled up is read only where the block above it is not. */
static void read_samples(struct reader *reader, int64_t part, bool has_detail)
{
#define BLOCKS_OF_SCAN                                                                                               \
	" FROM samples WHERE part = ?1 AND level = ?2 AND state = ?3 AND window_number >= ?4 AND window_number < ?5" \
	" AND type = (SELECT number FROM types WHERE part = ?1 AND name = ?6)"
	bool needs_stacks = reader->points || (reader->profile && reader->profile->detail != PROFILE_LABELS);
	STATEMENT *rows = sql_prepare(&reader->sql, needs_stacks ? "SELECT window_number, labels, stacks" BLOCKS_OF_SCAN
								 : "SELECT window_number, labels" BLOCKS_OF_SCAN);
	SQL_BIND_TEXTS(rows, 6, reader->scan->type);
	for (const struct rung *rung = ladder_of(reader->points); rung->window_ns; rung++) {
		struct windows own = windows_of(reader, rung, has_detail);
		read_blocks(reader, rows, part, rung, BLOCK_WAITING, own);
		read_blocks(reader, rows, part, rung, BLOCK_ALONE, own);
		if (!rung[1].window_ns || (rung->window_ns < HOUR_NS && !has_detail))
			continue;
		struct windows above = windows_of(reader, rung + 1, has_detail);
		int64_t ratio = rung[1].window_ns / rung->window_ns;
		above = above.from < above.to ? (struct windows){ above.from * ratio, above.to * ratio }
					      : (struct windows){ own.to, own.to };
		read_blocks(reader, rows, part, rung, BLOCK_ROLLED, (struct windows){ own.from, above.from });
		read_blocks(reader, rows, part, rung, BLOCK_ROLLED, (struct windows){ above.to, own.to });
	}
}

static void add_total(struct reader *reader, const struct block_reader *series, sqlite3_stmt *row)
{
	(void)row;
	profile_add(reader->profile, profile_labels(reader->profile, &reader->label_ids, series->labels), 0,
		    series->total);
}

static void add_stacks(struct reader *reader, const struct block_reader *series, sqlite3_stmt *row)
{
	if (!reader->gatherer.pending) {
		sqlite_load_dictionary(&reader->sql, reader->generation, DICTIONARY_STACKS, &reader->stacks,
				       &reader->sampled);
		reader->gatherer = gatherer_by_number(reader->profile, &reader->stacks, &reader->sampled);
	}
	struct sql_bytes stacks = sql_bytes(row, 2);
	reader->has_stacks = reader->has_stacks || block_open_stacks(&reader->columns, stacks.start, stacks.size);
	reader->rows.count = 0;
	if (!reader->has_stacks || !block_read_rows(series, &reader->columns, reader->sampled.count, &reader->rows))
		sql_fail_damaged(&reader->sql, "a block of samples cannot be read");
	if (reader->sql.error)
		return;
	uint32_t labels = profile_labels(reader->profile, &reader->label_ids, series->labels);
	sql_fail(&reader->sql, gatherer_add(&reader->gatherer, labels, &reader->rows));
}

struct error *sqlite_read_profile(struct source *source, const struct scan *scan, struct profile *profile)
{
	return run_scan(source,
			&(struct reader){ .scan = scan,
					  .read_partition = read_samples,
					  .read_series = profile->detail == PROFILE_LABELS ? add_total : add_stacks,
					  .profile = profile });
}

static void add_to_bucket(struct reader *reader, const struct block_reader *series, sqlite3_stmt *row)
{
	(void)row;
	timeline_add(reader->timeline, reader->window_start_ns, series->total);
}

static void set_buckets(struct reader *reader, int64_t start_ns, int64_t step_ns, size_t count)
{
	reader->start_ns = count > 1 ? start_ns : 0;
	reader->step_ns = count > 1 ? step_ns : 0;
}

struct error *sqlite_read_timeline(struct source *source, const struct scan *scan, struct timeline *timeline)
{
	struct reader reader = {
		.scan = scan, .read_partition = read_samples, .read_series = add_to_bucket, .timeline = timeline
	};
	set_buckets(&reader, timeline->start_ns, timeline->step_ns, timeline->count);
	return run_scan(source, &reader);
}

struct error *sqlite_read_points(struct source *source, const struct scan *scan, struct point_table *table)
{
	struct reader reader = { .scan = scan, .read_partition = read_samples, .points = table };
	set_buckets(&reader, table->shape.start_ns, table->shape.step_ns, table->shape.count);
	return run_scan(source, &reader);
}

/* Summed here, since a lasting loss has a row for every batch. total() is exact below 2^53, and cannot overflow. */
static void read_losses(struct reader *reader, int64_t part, bool has_detail)
{
	(void)has_detail;
	STATEMENT *rows = sql_prepare(
		&reader->sql, "SELECT min(start_ns), max(end_ns), origin, what, why, total(count) FROM losses"
			      " WHERE part = ?1 AND end_ns >= ?2 AND start_ns < ?3 AND (end_ns > ?2 OR start_ns = ?2)"
			      " GROUP BY origin, what, why");
	SQL_BIND(rows, part, reader->scan->from_ns, reader->scan->to_ns);
	while (sql_step(&reader->sql, rows)) {
		struct timed_loss lost = {
			.start_ns = sqlite3_column_int64(rows, 0),
			.end_ns = sqlite3_column_int64(rows, 1),
			.origin = sqlite3_column_int(rows, 2),
			.loss = { sqlite3_column_int(rows, 3), sqlite3_column_int(rows, 4), column_amount(rows, 5) },
		};
		if (MAX(lost.loss.what, lost.loss.why) >= reader->labels.strings.count)
			sql_fail_damaged(&reader->sql, "a loss has unknown words");
		else if (is_label_set(reader, lost.origin) && verdicts_accept_loss(&reader->verdicts, &lost))
			reader->visit(reader->context, &reader->labels, &lost);
	}
}

struct error *sqlite_read_losses(struct source *source, const struct scan *scan, loss_visitor *visit, void *context)
{
	return run_scan(
		source,
		&(struct reader){ .scan = scan, .read_partition = read_losses, .visit = visit, .context = context });
}
