/* Which generation and partition a project's next batch goes into. */
#include <string.h>

#include "base/text.h"
#include "store/sqlite_store.h"

/* For the dictionaries of all projects together. It also bounds what a query loads at one time. */
#define GENERATIONS_MAX_BYTES (48u << 20)

void intake_close_partition(struct intake *intake)
{
	summary_release(&intake->partition.summary);
	summary_release(&intake->known);
	intake->partition = (struct partition){ 0 };
}

void intake_forget(struct intake *intake)
{
	intake_close_partition(intake);
	generation_free(TAKE(intake->generation));
}

struct intake *sqlite_find_intake(struct sqlite_store *store, const char *project)
{
	vec_each(intake, &store->intakes)
		if (!strcmp(intake->project, project))
			return intake;
	vec_push(&store->intakes, (struct intake){ text_copy(project) });
	return &store->intakes.items[store->intakes.count - 1];
}

static bool is_over_share(const struct sqlite_store *store, int64_t bytes)
{
	return store->options.max_bytes && bytes > store->options.max_bytes / STORE_SIZE_SHARES;
}

static void retire(struct sql *sql, struct intake *intake)
{
	STATEMENT *update = sql_prepare(sql, "UPDATE generations SET is_full = 1 WHERE id = ?");
	SQL_BIND(update, intake->generation->id);
	sql_step(sql, update);
	intake_forget(intake);
}

static void keep_within_memory(struct sqlite_store *store)
{
	struct intake *largest = NULL;
	size_t total = 0, most = 0;
	vec_each(intake, &store->intakes) {
		size_t bytes = intake->generation ? generation_memory_bytes(intake->generation) : 0;
		largest = bytes > most ? intake : largest;
		most = MAX(most, bytes);
		total += bytes;
	}
	pthread_mutex_lock(&store->counting);
	store->figures.dictionary_bytes = total;
	pthread_mutex_unlock(&store->counting);
	if (largest && total > GENERATIONS_MAX_BYTES)
		retire(&store->writer, largest);
}

/* So that a restart does not store every stack again. One that is damaged is left to the queries to report. */
static void resume_generation(struct sql *sql, struct intake *intake)
{
	STATEMENT *last = sql_prepare(sql, "SELECT id, opened_ns FROM generations WHERE project = ? AND NOT is_full");
	SQL_BIND_TEXTS(last, 1, intake->project);
	if (!sql_step(sql, last))
		return;
	struct generation *generation = generation_new(sqlite3_column_int64(last, 0), sqlite3_column_int64(last, 1));
	intake->generation = generation;
	for (size_t role = 0; role < DICTIONARY_ROLES; role++)
		generation->stored_bytes += sqlite_read_dictionary(
			sql, generation->id, role, &generation->dictionaries[role], &generation->histories[role]);
	if (sql->error) {
		error_free(TAKE(sql->error));
		retire(sql, intake);
		return;
	}
	generation_index(generation);
}

static void choose_generation(struct sqlite_store *store, struct intake *intake, int64_t now_ns)
{
	struct sql *sql = &store->writer;
	if (!intake->generation)
		resume_generation(sql, intake);
	keep_within_memory(store);
	/* Names outstay the samples that had them by at most the age of their generation. */
	if (intake->generation && (now_ns - intake->generation->opened_ns > store->options.retention_ns ||
				   is_over_share(store, intake->generation->stored_bytes)))
		retire(sql, intake);
	if (intake->generation)
		return;
	STATEMENT *insert = sql_prepare(sql, "INSERT INTO generations (opened_ns, project) VALUES (?, ?)");
	SQL_BIND(insert, now_ns);
	SQL_BIND_TEXTS(insert, 2, intake->project);
	sql_step(sql, insert);
	intake->generation = generation_new(sqlite3_last_insert_rowid(sql->database), now_ns);
}

/* Data goes a partition at a time, so it outstays a retention by a quarter, or a day, at most. */
static bool has_room(const struct sqlite_store *store, const struct partition *partition, int64_t now_ns)
{
	return partition->id && now_ns / DAY_NS == partition->opened_ns / DAY_NS &&
	       now_ns - partition->opened_ns < store->options.retention_ns / 4 &&
	       !is_over_share(store, partition->stored_bytes);
}

void sqlite_prepare_intake(struct sqlite_store *store, struct intake *intake, int64_t now_ns)
{
	struct sql *sql = &store->writer;
	choose_generation(store, intake, now_ns);
	if (has_room(store, &intake->partition, now_ns))
		return;
	intake_close_partition(intake);
	STATEMENT *insert = sql_prepare(sql, "INSERT INTO partitions (generation, project) VALUES (?, ?)");
	SQL_BIND(insert, intake->generation->id);
	SQL_BIND_TEXTS(insert, 2, intake->project);
	sql_step(sql, insert);
	intake->partition = (struct partition){ sqlite3_last_insert_rowid(sql->database), now_ns };
}
