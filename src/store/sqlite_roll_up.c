/*
 * Rolling up: the blocks that have one origin and lie in a finished window of the next level are summed into a block of
 * that level. The summing reads through a connection of its own; only the result takes the writer's lock.
 */
#include "store/ladder.h"
#include "store/sqlite_store.h"

/* Rows are merged whenever there are this many, and the block ends if that leaves more than two thirds. */
#define MERGE_ROWS (768u << 10)
/* Bounds a step, and what is listed at one time. */
#define GROUP_MAX_BLOCKS 2048
#define LIST_MAX_BLOCKS 262144

struct waiting {
	int64_t id, origin;
};

struct roller {
	const struct upkeep *upkeep;
	struct sql sql;
	const struct rung *rung; /* this and the next are of the block to be made */
	struct block_place place;
	VEC(struct waiting) waiting;
	struct columns columns;
	row_list rows;
	point_row_list points; /* in place of `rows`, for blocks of points */
	struct block block;
};

static void roller_release(struct roller *roller)
{
	sql_close(&roller->sql);
	vec_release(&roller->waiting);
	columns_release(&roller->columns);
	vec_release(&roller->rows);
	vec_release(&roller->points);
	block_release(&roller->block);
}

static int64_t windows_below(const struct rung *rung)
{
	return rung->window_ns / rung[-1].window_ns;
}

/* A partition that has fallen quiet does not wait for windows that a wrong clock has put in the future. */
static bool find_due(struct roller *roller, bool is_of_points)
{
	STATEMENT *find = sql_prepare(
		&roller->sql,
		"SELECT p.id, t.number, s.window_number FROM partitions p CROSS JOIN types t CROSS JOIN samples s"
		" WHERE p.project IS NOT NULL AND t.part = p.id AND (t.number < 0) = ?5"
		" AND s.part = p.id AND s.type = t.number AND s.level = ?1 AND s.state = ?2"
		" AND s.window_number < iif(p.written_ns < ?3, 1 << 62, ?4) LIMIT 1");
	const struct rung *rung = roller->rung;
	int64_t settled_ns = roller->upkeep->now_ns - rung->settling_ns;
	SQL_BIND(find, rung[-1].level, BLOCK_WAITING, settled_ns - rung->window_ns,
		 settled_ns / rung->window_ns * windows_below(rung), is_of_points);
	if (!sql_step(&roller->sql, find))
		return false;
	roller->place = (struct block_place){ sqlite3_column_int64(find, 0), rung->level, sqlite3_column_int64(find, 1),
					      sqlite3_column_int64(find, 2) / windows_below(rung) };
	return true;
}

static void list_waiting(struct roller *roller)
{
	struct block_place place = roller->place;
	STATEMENT *rows = sql_prepare(
		&roller->sql, "SELECT id, origin FROM samples WHERE part = ? AND level = ? AND state = ? AND type = ?"
			      " AND window_number >= ? AND window_number < ? ORDER BY origin, id LIMIT ?");
	int64_t ratio = windows_below(roller->rung);
	SQL_BIND(rows, place.part, roller->rung[-1].level, BLOCK_WAITING, place.type, place.window * ratio,
		 (place.window + 1) * ratio, LIST_MAX_BLOCKS);
	roller->waiting.count = 0;
	while (sql_step(&roller->sql, rows))
		vec_push(&roller->waiting,
			 (struct waiting){ sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1) });
	if (!roller->waiting.count)
		sql_fail_damaged(&roller->sql, "a block has a time that cannot be");
}

static bool add_rows(struct roller *roller, sqlite3_stmt *row)
{
	struct sql_bytes directory = sql_bytes(row, 0), stacks = sql_bytes(row, 1);
	struct block_reader reader = block_reader_of(directory.start, directory.size);
	bool is_sound = block_open_stacks(&roller->columns, stacks.start, stacks.size);
	while (is_sound && block_next_series(&reader))
		is_sound = block_read_rows(&reader, &roller->columns, UINT32_MAX, &roller->rows);
	return is_sound && !reader.directory.failed;
}

static bool add_points(struct roller *roller, sqlite3_stmt *row)
{
	struct sql_bytes directory = sql_bytes(row, 0), packed = sql_bytes(row, 1);
	struct point_block_reader reader = { cursor_over(directory.start, directory.size),
					     cursor_over(packed.start, packed.size) };
	bool is_sound = true;
	while (is_sound && point_block_next_metric(&reader))
		is_sound = point_block_read_rows(&reader, &roller->points);
	return is_sound && !reader.directory.failed;
}

static void merge(struct roller *roller)
{
	rows_merge(&roller->rows);
	point_rows_merge(&roller->points);
}

/* Sums as many as fit in a block, and returns how many. It stops before a damaged one, which is then left alone. */
static size_t sum_blocks(struct roller *roller, const struct waiting *first, size_t count)
{
	STATEMENT *row = sql_prepare(&roller->sql, "SELECT labels, stacks FROM samples WHERE id = ?");
	bool has_points = roller->place.type == BLOCK_TYPE_POINTS;
	size_t taken = 0, *row_count = has_points ? &roller->points.count : &roller->rows.count;
	for (*row_count = 0; taken < count; taken++) {
		if (*row_count > MERGE_ROWS) {
			merge(roller);
			if (*row_count > MERGE_ROWS / 3 * 2)
				break;
		}
		size_t before = *row_count;
		SQL_BIND(row, first[taken].id);
		bool is_sound = sql_step(&roller->sql, row) && (has_points ? add_points : add_rows)(roller, row);
		sqlite3_reset(row);
		if (!is_sound) {
			*row_count = before;
			break;
		}
	}
	merge(roller);
	return taken;
}

/* With `is_summed` false, the one block is left alone. */
static struct error *store_sum(struct roller *roller, const struct waiting *first, size_t count, bool is_summed)
{
	if (is_summed && roller->place.type == BLOCK_TYPE_POINTS)
		point_block_write(&roller->points, &roller->block);
	else if (is_summed)
		block_write(&roller->rows, &roller->columns, &roller->block);
	struct sql *sql = upkeep_begin_step(roller->upkeep);
	roller->place.origin = first->origin;
	if (is_summed)
		sqlite_write_block(sql, roller->place, &roller->block);
	sqlite3_stmt *update = sql_prepare(sql, "UPDATE samples SET state = ? WHERE id = ?");
	for (size_t i = 0; i < count; i++) {
		SQL_BIND(update, is_summed ? BLOCK_ROLLED : BLOCK_ALONE, first[i].id);
		sql_step(sql, update);
	}
	sqlite3_finalize(update);
	TRY(upkeep_end_step(roller->upkeep));
	STORE_COUNT(roller->upkeep->store, roll_ups, is_summed);
	return NULL;
}

static bool can_go_on(struct roller *roller)
{
	CLEANUP(error_freep) struct error *no_room = sqlite_check_room(roller->upkeep->store, &roller->sql);
	return !no_room && upkeep_has_time(roller->upkeep);
}

static struct error *roll_window(struct roller *roller)
{
	list_waiting(roller);
	const struct waiting *waiting = roller->waiting.items;
	for (size_t at = 0, count; at < roller->waiting.count && can_go_on(roller); at += count) {
		for (count = 1; count < GROUP_MAX_BLOCKS && at + count < roller->waiting.count; count++)
			if (waiting[at + count].origin != waiting[at].origin)
				break;
		size_t summed = sum_blocks(roller, &waiting[at], count);
		count = summed ?: 1;
		TRY(sql_finish(&roller->sql));
		/* A lone block of points is copied, since it may not be alone in the window above. */
		TRY(store_sum(roller, &waiting[at], count, summed > (roller->place.type != BLOCK_TYPE_POINTS)));
	}
	return sql_finish(&roller->sql);
}

struct error *sqlite_roll_up(const struct upkeep *upkeep)
{
	CLEANUP(roller_release) struct roller roller = { upkeep, sql_open(upkeep->store->path, SQLITE_OPEN_READONLY) };
	for (int is_of_points = false; is_of_points <= true; is_of_points++)
		for (roller.rung = ladder_of(is_of_points) + 1; roller.rung->window_ns; roller.rung++)
			while (can_go_on(&roller) && find_due(&roller, is_of_points))
				TRY(roll_window(&roller));
	return sql_finish(&roller.sql);
}
