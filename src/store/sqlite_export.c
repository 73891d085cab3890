#include "store/sqlite_export.h"

#include <string.h>
#include <xxhash.h>

#include "store/sqlite_store.h"

/* Few enough for any limit on a batch, however deep and scattered they are. */
#define BATCH_ROWS 4000
#define NAMES_AT_A_TIME 10000

struct exporter {
	struct sql *sql;
	struct export_sink sink;
	const char *project;
	int64_t name[3]; /* of the next batch: when its generation was opened, its partition, and its number in that */
	struct dictionary dictionaries[DICTIONARY_ROLES];
	sampled_stacks sampled;
	struct columns columns;
	struct batch *batch; /* or NULL */
	struct translator ids[DICTIONARY_ROLES];
};

static void send_batch(struct exporter *exporter)
{
	CLEANUP(batch_freep) struct batch *batch = TAKE(exporter->batch);
	if (batch && !exporter->sql->error)
		sql_fail(exporter->sql, exporter->sink.take(exporter->sink.context, exporter->project, batch));
	for (size_t role = 0; role < DICTIONARY_ROLES; role++)
		translator_release(&exporter->ids[role]);
}

static struct batch *batch_with_room(struct exporter *exporter, int64_t time_ns)
{
	if (exporter->batch && exporter->batch->samples.count + exporter->batch->points.count < BATCH_ROWS)
		return exporter->batch;
	send_batch(exporter);
	struct batch *batch = exporter->batch = batch_new();
	XXH128_hash_t id = XXH3_128bits(exporter->name, sizeof(exporter->name));
	exporter->name[2]++;
	memcpy(batch->id, &id, sizeof(batch->id));
	batch->start_ns = batch->end_ns = time_ns;
	for (size_t role = 0; role < DICTIONARY_ROLES; role++)
		exporter->ids[role] = translator_between(&exporter->dictionaries[role], &batch->dictionary);
	return batch;
}

/* The columns of `row` are those that export_blocks() selects. */
static bool export_samples(struct exporter *exporter, sqlite3_stmt *row, int64_t time_ns)
{
	struct sql_bytes directory = sql_bytes(row, 2), stacks = sql_bytes(row, 3);
	struct block_reader series = block_reader_of(directory.start, directory.size);
	CLEANUP(vec_release) row_list rows = { 0 };
	if (!block_open_stacks(&exporter->columns, stacks.start, stacks.size))
		return false;
	while (block_next_series(&series))
		if (series.labels >= exporter->dictionaries[DICTIONARY_LABELS].label_sets.count ||
		    !block_read_rows(&series, &exporter->columns, exporter->sampled.count, &rows))
			return false;
	vec_each(each, &rows) {
		struct batch *batch = batch_with_room(exporter, time_ns);
		vec_push(&batch->samples,
			 (struct sample){ time_ns, each->value, batch_type(batch, sql_text(row, 4), sql_text(row, 5)),
					  translate_label_set(&exporter->ids[DICTIONARY_LABELS], each->labels),
					  translate_stack(&exporter->ids[DICTIONARY_STACKS],
							  exporter->sampled.items[each->stack]) });
	}
	return !series.directory.failed;
}

static void export_point_row(struct exporter *exporter, const struct point_row *row, int64_t time_ns)
{
	const struct point_sum *sum = &row->sum;
	for (uint64_t i = 0; (double)i < sum->count && !exporter->sql->error; i++) {
		struct batch *batch = batch_with_room(exporter, time_ns);
		struct translator *ids = &exporter->ids[DICTIONARY_LABELS];
		double value = i > 1 ? (sum->sum - sum->least - sum->greatest) / (sum->count - 2)
			       : i   ? sum->greatest
				     : sum->least;
		vec_push(&batch->points, (struct point){ time_ns, value, translate_string(ids, row->series.metric),
							 translate_label_set(ids, row->series.labels) });
	}
}

static bool export_points(struct exporter *exporter, sqlite3_stmt *row, int64_t time_ns)
{
	const struct dictionary *names = &exporter->dictionaries[DICTIONARY_LABELS];
	struct sql_bytes directory = sql_bytes(row, 2), packed = sql_bytes(row, 3);
	struct point_block_reader block = { cursor_over(directory.start, directory.size),
					    cursor_over(packed.start, packed.size) };
	CLEANUP(vec_release) point_row_list rows = { 0 };
	while (point_block_next_metric(&block))
		if (block.metric >= names->strings.count || !point_block_read_rows(&block, &rows))
			return false;
	vec_each(each, &rows) {
		if (each->series.labels >= names->label_sets.count)
			return false;
		export_point_row(exporter, each, time_ns);
	}
	return !block.directory.failed;
}

static void export_blocks(struct exporter *exporter, int64_t part, enum level level, bool with_rolled)
{
	STATEMENT *rows = sql_prepare(
		exporter->sql, "SELECT window_number, type, labels, stacks, name, unit FROM samples s"
			       " JOIN types t ON t.part = s.part AND number = type WHERE s.part = ? AND level = ?"
			       " AND (? OR state != ?) ORDER BY s.id");
	SQL_BIND(rows, part, level, with_rolled, BLOCK_ROLLED);
	while (sql_step(exporter->sql, rows)) {
		int64_t time_ns;
		bool is_points = sqlite3_column_int64(rows, 1) == BLOCK_TYPE_POINTS;
		if (__builtin_mul_overflow(sqlite3_column_int64(rows, 0), level_window_ns(level), &time_ns) ||
		    time_ns < 0 || !(is_points ? export_points : export_samples)(exporter, rows, time_ns))
			sql_fail_damaged(exporter->sql, "a block cannot be read");
	}
	send_batch(exporter);
}

/* A loss has the times of its batch, so each is a batch: that of an hour's losses with one origin and cause. */
static void export_losses(struct exporter *exporter, int64_t part)
{
	const struct dictionary *names = &exporter->dictionaries[DICTIONARY_LABELS];
	STATEMENT *rows =
		sql_prepare(exporter->sql,
			    "SELECT min(start_ns), max(end_ns), origin, what, why, total(count)"
			    " FROM losses WHERE part = ? GROUP BY origin, what, why, start_ns / ? ORDER BY 1, 3, 4, 5");
	SQL_BIND(rows, part, HOUR_NS);
	while (sql_step(exporter->sql, rows)) {
		uint32_t origin = sqlite3_column_int(rows, 2), what = sqlite3_column_int(rows, 3),
			 why = sqlite3_column_int(rows, 4);
		if (origin >= names->label_sets.count || MAX(what, why) >= names->strings.count) {
			sql_fail_damaged(exporter->sql, "a loss has unknown words");
			return;
		}
		struct batch *batch = batch_with_room(exporter, sqlite3_column_int64(rows, 0));
		batch->end_ns = sqlite3_column_int64(rows, 1);
		batch->origin = translate_label_set(&exporter->ids[DICTIONARY_LABELS], origin);
		batch_add_loss(batch, dictionary_text(names, what), dictionary_text(names, why),
			       sqlite3_column_int64(rows, 5));
		send_batch(exporter);
	}
}

static void export_generation(struct exporter *exporter, int64_t generation)
{
	for (size_t role = 0; role < DICTIONARY_ROLES; role++)
		sqlite_load_dictionary(exporter->sql, generation, role, &exporter->dictionaries[role],
				       role == DICTIONARY_STACKS ? &exporter->sampled : NULL);
	STATEMENT *partitions = sql_prepare(
		exporter->sql,
		"SELECT id, has_detail FROM partitions WHERE generation = ? AND project IS NOT NULL ORDER BY id");
	SQL_BIND(partitions, generation);
	while (sql_step(exporter->sql, partitions)) {
		int64_t part = exporter->name[1] = sqlite3_column_int64(partitions, 0);
		exporter->name[2] = 0;
		bool has_detail = sqlite3_column_int(partitions, 1);
		export_blocks(exporter, part, LEVEL_DETAIL, has_detail);
		if (!has_detail)
			export_blocks(exporter, part, LEVEL_HOUR, true);
		export_losses(exporter, part);
	}
	for (size_t role = 0; role < DICTIONARY_ROLES; role++)
		dictionary_release(&exporter->dictionaries[role]);
	vec_release(&exporter->sampled);
}

static void export_names(struct exporter *exporter)
{
	CLEANUP(vec_release) VEC(struct batch_name) names = { 0 };
	STATEMENT *rows = sql_prepare(exporter->sql, "SELECT start_ns, batches.id FROM batches"
						     " JOIN partitions ON partitions.id = part WHERE project = ?");
	SQL_BIND_TEXTS(rows, 1, exporter->project);
	for (bool has_row = true; has_row;) {
		if ((has_row = sql_step(exporter->sql, rows))) {
			struct batch_name name = { sqlite3_column_int64(rows, 0) };
			struct sql_bytes id = sql_bytes(rows, 1);
			if (id.size == sizeof(name.id))
				memcpy(name.id, id.start, id.size);
			else
				sql_fail_damaged(exporter->sql, "a batch has no id");
			vec_push(&names, name);
		}
		if (exporter->sql->error || (has_row && names.count < NAMES_AT_A_TIME))
			continue;
		sql_fail(exporter->sql, exporter->sink.take_names(exporter->sink.context, exporter->project,
								  names.items, names.count));
		names.count = 0;
	}
}

struct error *sqlite_export(struct store *store, struct export_sink sink)
{
	CLEANUP(sql_close) struct sql sql = sql_open(((struct sqlite_store *)store)->path, SQLITE_OPEN_READONLY);
	struct exporter exporter = { &sql, sink };
	STATEMENT *generations = sql_prepare(
		&sql, "SELECT id, opened_ns, project FROM generations WHERE project IS NOT NULL ORDER BY id");
	while (sql_step(&sql, generations)) {
		exporter.name[0] = sqlite3_column_int64(generations, 1);
		exporter.project = sql_text(generations, 2);
		export_generation(&exporter, sqlite3_column_int64(generations, 0));
	}
	STATEMENT *projects = sql_prepare(&sql, "SELECT DISTINCT project FROM partitions WHERE project IS NOT NULL");
	while (sql_step(&sql, projects)) {
		exporter.project = sql_text(projects, 0);
		export_names(&exporter);
	}
	columns_release(&exporter.columns);
	return sql_finish(&sql);
}
