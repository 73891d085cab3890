/* Adding batches to the SQLite store, one transaction each. */
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "store/sqlite_store.h"

/* Dropping data writes to the log first, so this much is left free: or a sixteenth of a very small disk. */
#define RESERVE_BYTES (UINT64_C(64) << 20)
/* What a block's row and its place in the index take. */
#define ROW_BYTES 48
/* Collectors share this many origins for their points, so that a minute of any fleet takes few transactions to roll up.
 */
#define POINT_ORIGINS 31

struct error *sqlite_check_room(const struct sqlite_store *store, struct sql *sql)
{
	struct statvfs disk;
	struct stat file;
	if (statvfs(store->folder, &disk) || !disk.f_blocks || stat(store->path, &file))
		return NULL;
	/* What is still in the log has to fit into the database too. */
	int64_t growth = sql_number(sql, "PRAGMA page_count") * sql_number(sql, "PRAGMA page_size") - file.st_size;
	uint64_t reserve = MIN(RESERVE_BYTES, disk.f_blocks * disk.f_frsize / 16);
	if (disk.f_bavail * disk.f_frsize >= reserve + MAX(growth, 0))
		return NULL;
	return error_new(ERROR_NO_SPACE,
			 "the disk of %s is full, with under %" PRIu64
			 " KiB to spare: free some space, or lower --retention "
			 "or --retention-size",
			 store->folder, reserve >> 10);
}

static bool has_batch(struct sql *sql, const char *project, const struct batch *batch)
{
	STATEMENT *find = sql_prepare(sql, "SELECT 1 FROM batches JOIN partitions ON partitions.id = part"
					   " WHERE start_ns = ? AND batches.id = ? AND project = ?");
	SQL_BIND(find, batch->start_ns);
	sqlite3_bind_blob(find, 2, batch->id, sizeof(batch->id), SQLITE_STATIC);
	SQL_BIND_TEXTS(find, 3, project);
	return sql_step(sql, find);
}

/* Before anything is written, so that a refused batch does not cost the generation in memory. */
static struct error *admit(struct sqlite_store *store, struct intake *intake, const struct batch *batch, int64_t now_ns)
{
	TRY(sqlite_check_room(store, &store->writer));
	if (!intake->known.types.count)
		sqlite_read_summary(&store->writer, intake->project, &intake->known);
	struct error *error = summary_add_batch(&intake->known, batch)
				      ?: series_limit_admit(&intake->series, batch, store->options.max_series, now_ns);
	if (error)
		summary_release(&intake->known);
	return error;
}

static void write_summary(struct sql *sql, const struct partition *partition, size_t old_types, int64_t now_ns)
{
	const struct summary *summary = &partition->summary;
	STATEMENT *update = sql_prepare(
		sql, "UPDATE partitions SET written_ns = ?, batches = ?, first_ns = ?, last_ns = ? WHERE id = ?");
	SQL_BIND(update, now_ns, summary->batches, summary->first_ns, summary->last_ns, partition->id);
	sql_step(sql, update);
	for (size_t number = old_types; number < summary->types.count; number++) {
		STATEMENT *insert = sql_prepare(sql, "INSERT INTO types VALUES (?, ?, ?, ?)");
		SQL_BIND(insert, partition->id, number);
		SQL_BIND_TEXTS(insert, 3, summary->types.items[number].name, summary->types.items[number].unit);
		sql_step(sql, insert);
	}
}

static void bind_bytes(sqlite3_stmt *statement, int parameter, const struct buffer *bytes)
{
	sqlite3_bind_blob64(statement, parameter, bytes->bytes, bytes->size, SQLITE_STATIC);
}

void sqlite_write_block(struct sql *sql, struct block_place place, const struct block *block)
{
	STATEMENT *insert = sql_prepare(sql, "INSERT INTO samples VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)");
	SQL_BIND(insert, place.part, place.level, BLOCK_WAITING, place.type, place.window, place.origin);
	bind_bytes(insert, 7, &block->directory);
	bind_bytes(insert, 8, &block->stacks);
	sql_step(sql, insert);
}

static void write_blocks(struct sqlite_store *store, struct partition *partition, const struct batch *batch,
			 const struct packed_batch *packed)
{
	CLEANUP(freep) uint32_t *types = summary_type_numbers(&partition->summary, batch);
	CLEANUP(block_release) struct block block = { 0 };
	vec_each(window, &packed->windows) {
		struct block_place place = { partition->id, LEVEL_DETAIL, types[window->type], window->window,
					     packed->origin };
		block_write(&window->rows, &store->columns, &block);
		sqlite_write_block(&store->writer, place, &block);
		partition->stored_bytes += (int64_t)(block.directory.size + block.stacks.size) + ROW_BYTES;
	}
}

static void write_points(struct sqlite_store *store, struct partition *partition, const struct packed_batch *packed)
{
	if (!packed->point_windows.count)
		return;
	STATEMENT *add_type = sql_prepare(&store->writer, "INSERT OR IGNORE INTO types VALUES (?, ?, ?, '')");
	SQL_BIND(add_type, partition->id, BLOCK_TYPE_POINTS);
	SQL_BIND_TEXTS(add_type, 3, SCAN_POINTS);
	sql_step(&store->writer, add_type);
	CLEANUP(block_release) struct block block = { 0 };
	vec_each(window, &packed->point_windows) {
		struct block_place place = { partition->id, LEVEL_DETAIL, BLOCK_TYPE_POINTS, window->window,
					     packed->origin % POINT_ORIGINS };
		point_block_write(&window->rows, &block);
		sqlite_write_block(&store->writer, place, &block);
		partition->stored_bytes += (int64_t)(block.directory.size + block.stacks.size) + ROW_BYTES;
	}
}

static void write_chunks(struct sql *sql, int64_t generation, const struct packed_batch *packed)
{
	STATEMENT *insert = sql_prepare(sql, "INSERT INTO chunks VALUES (?, ?, ?)");
	for (int64_t role = 0; role < DICTIONARY_ROLES; role++) {
		SQL_BIND(insert, generation, role);
		bind_bytes(insert, 3, &packed->chunks[role]);
		if (packed->chunks[role].size)
			sql_step(sql, insert);
	}
}

static void write_receipt(struct sql *sql, struct partition *partition, const struct batch *batch,
			  const struct packed_batch *packed)
{
	STATEMENT *add_loss = sql_prepare(sql, "INSERT INTO losses VALUES (?, ?, ?, ?, ?, ?, ?)");
	vec_each(lost, &packed->losses) {
		SQL_BIND(add_loss, partition->id, lost->start_ns, lost->end_ns, lost->origin, lost->loss.what,
			 lost->loss.why, MIN(lost->loss.count, (uint64_t)INT64_MAX));
		sql_step(sql, add_loss);
	}
	STATEMENT *add_id = sql_prepare(sql, "INSERT INTO batches (start_ns, part, id) VALUES (?, ?, ?)");
	SQL_BIND(add_id, batch->start_ns, partition->id);
	sqlite3_bind_blob(add_id, 3, batch->id, sizeof(batch->id), SQLITE_STATIC);
	sql_step(sql, add_id);
	partition->stored_bytes += (int64_t)(packed->losses.count + 1) * ROW_BYTES;
}

static struct error *write_batch(struct sqlite_store *store, struct intake *intake, const struct batch *batch,
				 struct packed_batch *packed, int64_t now_ns)
{
	struct sql *sql = &store->writer;
	struct partition *partition = &intake->partition;
	sql_execute(sql, "BEGIN IMMEDIATE");
	TRY(TAKE(sql->error));
	sqlite_prepare_intake(store, intake, now_ns);
	size_t old_types = partition->summary.types.count;
	sql_fail(sql, summary_add_batch(&partition->summary, batch));
	if (!sql->error) {
		generation_pack(intake->generation, batch, &store->columns, packed);
		write_summary(sql, partition, old_types, now_ns);
		write_chunks(sql, intake->generation->id, packed);
		write_blocks(store, partition, batch, packed);
		write_points(store, partition, packed);
		write_receipt(sql, partition, batch, packed);
	}
	return sql_finish(sql);
}

static struct error *add_batch(struct sqlite_store *store, const char *project, const struct batch *batch,
			       struct packed_batch *packed, bool *is_new)
{
	int64_t now_ns = clock_wall_ns();
	*is_new = !has_batch(&store->writer, project, batch);
	if (!*is_new)
		return NULL;
	struct intake *intake = sqlite_find_intake(store, project);
	sql_fail(&store->writer, admit(store, intake, batch, now_ns));
	TRY(sql_finish(&store->writer));
	struct error *error = write_batch(store, intake, batch, packed, now_ns);
	if (error)
		intake_forget(intake);
	return error;
}

struct error *sqlite_add_batch(struct source *source, const struct batch *batch, bool *is_new)
{
	struct project_source *own = (struct project_source *)source;
	struct sqlite_store *store = own->store;
	CLEANUP(packed_batch_release) struct packed_batch packed = { 0 };
	struct error *error = packed_batch_sort(batch, &packed);
	if (!error) {
		store->waiting_batches++;
		pthread_mutex_lock(&store->writing);
		store->waiting_batches--;
		error = add_batch(store, own->project, batch, &packed, is_new);
		pthread_mutex_unlock(&store->writing);
	}
	pthread_mutex_lock(&store->counting);
	store_figures_count(&store->figures, batch, error, !error && *is_new);
	pthread_mutex_unlock(&store->counting);
	return error;
}
