/* Writing a group of batches to ClickHouse: dictionaries, then data, then receipts. */
#include <string.h>
#include <xxhash.h>

#include "base/text.h"
#include "store/clickhouse_store.h"

/* Past this many, entries are written again. It keeps the map to 64 MiB. */
#define WRITTEN_MAX_ENTRIES 1500000
#define INSERT_BYTES (16u << 20)

struct flush {
	struct clickhouse_store *store;
	uint64_t now_s;
	uint32_t serial;
	struct map stamps;	  /* of first receipts, by the batch's id */
	struct buffer new_stamps; /* a list */
	struct table_rows tables[TABLE_BATCHES];
	struct buffer receipts;
};

static void flush_release(struct flush *flush)
{
	map_release(&flush->stamps);
	buffer_release(&flush->new_stamps);
	buffer_release(&flush->receipts);
	for (size_t table = 0; table < COUNT_OF(flush->tables); table++)
		buffer_release(&flush->tables[table].unsent);
}

struct error *clickhouse_now_s(struct clickhouse *clickhouse, uint64_t *now_s)
{
	return clickhouse_number(clickhouse, now_s, "SELECT toUInt64(toUnixTimestamp(now()))");
}

uint64_t receipt_id(const char *project, const struct batch_name *name)
{
	return XXH3_64bits_withSeed(name->id, sizeof(name->id),
				    XXH3_64bits_withSeed(project, strlen(project), name->start_ns));
}

static struct error *find_receipts(struct flush *flush, struct arrival *const *arrivals, size_t count)
{
	CLEANUP(buffer_release) struct buffer starts = { 0 }, ids = { 0 }, rows = { 0 };
	for (size_t i = 0; i < count; i++) {
		list_add(&starts, arrivals[i]->batch->start_ns);
		list_add(&ids, arrivals[i]->id);
	}
	TRY(clickhouse_select(flush->store->clickhouse, CLICKHOUSE_QUICK_NS, &rows,
			      "SELECT id, min(stamp) FROM batches WHERE start_ns IN (%s) AND id IN (%s) AND " IS_ON_TIME
			      " GROUP BY id",
			      buffer_text(&starts), buffer_text(&ids)));
	struct cursor in = cursor_over(rows.bytes, rows.size);
	while (cursor_left(&in)) {
		uint64_t id = cursor_u64(&in);
		map_put(&flush->stamps, id)->number = cursor_u64(&in);
	}
	return rows_check(&in);
}

static void put_stamp(struct buffer *rows, uint64_t stamp, uint64_t id, int64_t start_ns)
{
	row_put_u64(rows, stamp);
	row_put_u32(rows, (uint32_t)id);
	row_put_u64(rows, start_ns);
}

static void write_receipt(struct flush *flush, uint64_t stamp, uint64_t id, int64_t start_ns)
{
	put_stamp(&flush->receipts, stamp, id, start_ns);
	row_put_u64(&flush->receipts, id);
	row_put_u32(&flush->receipts, flush->now_s);
}

static uint64_t new_stamp(struct flush *flush)
{
	uint64_t stamp = stamp_at(flush->now_s) | flush->serial++;
	list_add(&flush->new_stamps, stamp);
	return stamp;
}

static struct buffer *begin_row(const struct entry_writer *writer, const struct arrival *arrival, enum table table,
				int64_t window)
{
	struct buffer *rows = table_rows_begin(&writer->tables[table]);
	put_stamp(rows, writer->stamp, arrival->id, arrival->batch->start_ns);
	row_put_text(rows, arrival->project);
	row_put_u64(rows, window * level_window_s(LEVEL_DETAIL));
	return rows;
}

static void write_samples(const struct entry_writer *writer, const struct arrival *arrival)
{
	vec_each(window, &arrival->packed.windows) {
		const char *type = dictionary_text(writer->dictionary, arrival->batch->types.items[window->type].name);
		vec_each(row, &window->rows) {
			struct buffer *rows = begin_row(writer, arrival, TABLE_SAMPLES, window->window);
			row_put_text(rows, type);
			row_put_u64(rows, entry_write_label_set(writer, row->labels));
			row_put_u64(rows, entry_write_stack(writer, row->stack));
			row_put_u64(rows, row->value);
		}
	}
}

static void write_points(const struct entry_writer *writer, const struct arrival *arrival)
{
	vec_each(window, &arrival->packed.point_windows) {
		vec_each(row, &window->rows) {
			struct buffer *rows = begin_row(writer, arrival, TABLE_POINTS, window->window);
			row_put_text(rows, dictionary_text(writer->dictionary, row->series.metric));
			row_put_u64(rows, entry_write_label_set(writer, row->series.labels));
			row_put_double(rows, row->sum.count);
			row_put_double(rows, row->sum.sum);
			row_put_double(rows, row->sum.least);
			row_put_double(rows, row->sum.greatest);
		}
	}
}

static void write_losses(const struct entry_writer *writer, const struct arrival *arrival)
{
	vec_each(loss, &arrival->batch->losses) {
		struct buffer *rows = begin_row(writer, arrival, TABLE_LOSSES, 0);
		row_put_u64(rows, arrival->batch->end_ns);
		row_put_u64(rows, entry_write_label_set(writer, arrival->batch->origin));
		row_put_text(rows, dictionary_text(writer->dictionary, loss->what));
		row_put_text(rows, dictionary_text(writer->dictionary, loss->why));
		row_put_u64(rows, loss->count);
	}
}

static void write_extent(const struct entry_writer *writer, const struct arrival *arrival)
{
	struct buffer *rows = begin_row(writer, arrival, TABLE_EXTENTS, 0);
	types_write(rows, &arrival->extent);
	row_put_u64(rows, arrival->extent.batches);
	row_put_u64(rows, arrival->extent.first_ns);
	row_put_u64(rows, arrival->extent.last_ns);
	row_put_u64(rows, clock_wall_ns());
}

/* A receipt that was found is written again, since it may be from an insert that only one replica has. */
static void write_batch(struct flush *flush, struct arrival *arrival)
{
	uint64_t *stamp = &map_put(&flush->stamps, arrival->id)->number;
	arrival->is_new = !*stamp;
	if (arrival->is_new) {
		*stamp = new_stamp(flush);
		struct entry_writer writer = { .dictionary = &arrival->batch->dictionary,
					       .hashes = &arrival->hashes,
					       .project = arrival->project,
					       .project_hash = XXH3_64bits(arrival->project, strlen(arrival->project)),
					       .stamp = *stamp,
					       .written = &flush->store->written,
					       .tables = flush->tables };
		write_samples(&writer, arrival);
		write_points(&writer, arrival);
		write_losses(&writer, arrival);
		write_extent(&writer, arrival);
	}
	write_receipt(flush, *stamp, arrival->id, arrival->batch->start_ns);
}

static struct error *insert_data(struct flush *flush, struct clickhouse *clickhouse, size_t least_bytes)
{
	for (enum table table = 0; table < TABLE_BATCHES; table++) {
		struct table_rows *rows = &flush->tables[table];
		if (rows->unsent.size < least_bytes)
			continue;
		bool is_summed = table >= TABLE_SAMPLES;
		CLEANUP(freep)
		char *proof = text_format("SELECT toUInt64(count() %s %zu) FROM %s WHERE stamp IN (%s)",
					  is_summed ? "=" : ">=", rows->count, table_name(table),
					  buffer_text(&flush->new_stamps));
		TRY(clickhouse_insert(clickhouse,
				      (struct insertion){ table_name(table), &rows->unsent, proof, is_summed }));
		rows->unsent.size = 0;
	}
	return NULL;
}

static struct error *insert_receipts(struct flush *flush, struct clickhouse *clickhouse)
{
	CLEANUP(buffer_release) struct buffer stamps = { 0 };
	map_each(stamp, &flush->stamps)
		list_add(&stamps, stamp->value.number);
	CLEANUP(freep)
	char *proof = text_format("SELECT toUInt64(uniqExact(id) >= %zu) FROM batches WHERE stamp IN (%s)",
				  flush->stamps.count, buffer_text(&stamps));
	return clickhouse_insert(clickhouse, (struct insertion){ "batches (stamp, spread, start_ns, id, sent_s)",
								 &flush->receipts, proof });
}

struct error *clickhouse_add_receipts(struct clickhouse *clickhouse, const char *project,
				      const struct batch_name *names, size_t count)
{
	CLEANUP(flush_release) struct flush flush = { 0 };
	random_fill(&flush.serial, sizeof(flush.serial));
	TRY(clickhouse_now_s(clickhouse, &flush.now_s));
	for (size_t i = 0; i < count; i++) {
		uint64_t id = receipt_id(project, &names[i]), stamp = new_stamp(&flush);
		map_put(&flush.stamps, id)->number = stamp;
		write_receipt(&flush, stamp, id, names[i].start_ns);
	}
	return insert_receipts(&flush, clickhouse);
}

static struct error *write_all(struct flush *flush, struct arrival *const *arrivals, size_t count)
{
	struct clickhouse_store *store = flush->store;
	int64_t deadline_ns = clock_monotonic_ns() + RECEIPT_DEADLINE_NS;
	TRY(clickhouse_now_s(store->clickhouse, &flush->now_s));
	uint64_t day = flush->now_s / level_window_s(LEVEL_DAY);
	if (day != store->written_day || store->written.count > WRITTEN_MAX_ENTRIES)
		map_release(&store->written);
	store->written_day = day;
	TRY(find_receipts(flush, arrivals, count));
	for (size_t i = 0; i < count; i++) {
		write_batch(flush, arrivals[i]);
		TRY(insert_data(flush, store->clickhouse, INSERT_BYTES));
	}
	TRY(insert_data(flush, store->clickhouse, 1));
	if (clock_monotonic_ns() > deadline_ns)
		return error_new(ERROR_UNAVAILABLE, "ClickHouse took over a minute to store a batch: check its load");
	return insert_receipts(flush, store->clickhouse);
}

struct error *clickhouse_flush(struct clickhouse_store *store, struct arrival *const *arrivals, size_t count)
{
	CLEANUP(flush_release) struct flush flush = { store };
	random_fill(&flush.serial, sizeof(flush.serial));
	struct error *error = write_all(&flush, arrivals, count);
	if (error)
		map_release(&store->written);
	return error;
}
