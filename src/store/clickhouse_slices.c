/* Which rows hold each sample exactly once: those of the coarsest level that fits, and of first receipts alone. */
#include "base/text.h"
#include "store/clickhouse_store.h"

void list_add(struct buffer *list, uint64_t number)
{
	buffer_printf(list, "%s%" PRIu64, list->size ? "," : "", number);
}

struct error *roll_ups_read(struct clickhouse *clickhouse, struct roll_ups *roll_ups)
{
	CLEANUP(buffer_release) struct buffer rows = { 0 };
	TRY(clickhouse_select(clickhouse, CLICKHOUSE_QUICK_NS, &rows,
			      "SELECT level, min(stamp) AS chosen FROM roll_ups WHERE is_done AND level < %d"
			      " GROUP BY level, bitShiftRight(stamp, 32) ORDER BY chosen",
			      LEVEL_COUNT));
	struct cursor in = cursor_over(rows.bytes, rows.size);
	while (cursor_left(&in)) {
		enum level level = cursor_u8(&in) % LEVEL_COUNT;
		uint64_t stamp = cursor_u64(&in);
		vec_push(&roll_ups->stamps[level], stamp);
		roll_ups->marks_s[level] = stamp_time_s(stamp) + (level == LEVEL_DETAIL ? 0 : level_window_s(level));
	}
	/* Nothing arrived between a day's last hourly roll-up and its end. */
	roll_ups->marks_s[LEVEL_DAY] = MAX(roll_ups->marks_s[LEVEL_DAY], roll_ups->marks_s[LEVEL_DETAIL]);
	roll_ups->marks_s[LEVEL_HOUR] = MAX(roll_ups->marks_s[LEVEL_HOUR], roll_ups->marks_s[LEVEL_DAY]);
	return rows_check(&in);
}

void roll_ups_release(struct roll_ups *roll_ups)
{
	for (size_t level = 0; level < LEVEL_COUNT; level++)
		vec_release(&roll_ups->stamps[level]);
	*roll_ups = (struct roll_ups){ 0 };
}

/* The subqueries run in each shard, over its own rows. */
static char *detail_source(const struct clickhouse *clickhouse, enum table table, struct seconds arrival,
			   const char *test)
{
	CLEANUP(freep) char *rows = clickhouse_local_table(clickhouse, table_name(table));
	CLEANUP(freep) char *receipts = clickhouse_local_table(clickhouse, table_name(TABLE_BATCHES));
	CLEANUP(freep)
	char *wanted = text_format("%s AND stamp >= %" PRIu64 " AND stamp < %" PRIu64, test, stamp_at(arrival.from),
				   stamp_at(arrival.to));
	CLEANUP(freep) char *caught_up = clickhouse_caught_up_sql(clickhouse, table_name(TABLE_BATCHES));
	return text_format("FROM %s WHERE %s AND stamp IN (SELECT min(stamp) FROM %s WHERE %s AND " IS_ON_TIME
			   " AND start_ns IN (SELECT start_ns FROM %s WHERE %s) GROUP BY start_ns, id)",
			   table_name(table), wanted, receipts, caught_up, rows, wanted);
}

char *slice_source(const struct clickhouse *clickhouse, const struct roll_ups *roll_ups, const struct fact *fact,
		   struct slice slice, const char *test)
{
	if (slice.arrival.from >= slice.arrival.to)
		return NULL;
	if (slice.level == LEVEL_DETAIL)
		return detail_source(clickhouse, fact->detail, slice.arrival, test);
	CLEANUP(buffer_release) struct buffer stamps = { 0 };
	vec_each(stamp, &roll_ups->stamps[slice.level])
		if (stamp_time_s(*stamp) >= slice.arrival.from && stamp_time_s(*stamp) < slice.arrival.to)
			list_add(&stamps, *stamp);
	if (!stamps.size)
		return NULL;
	return text_format("FROM %s WHERE level = %d AND %s AND stamp IN (%s)", table_name(fact->rolled), slice.level,
			   test, buffer_text(&stamps));
}

/* The windows of a level that the range holds whole. */
static struct seconds whole_windows(const struct grouping *grouping, enum level level)
{
	uint64_t window_s = level_window_s(level);
	struct seconds whole = { (grouping->range.from + window_s - 1) / window_s * window_s,
				 grouping->range.to / window_s * window_s };
	return level <= grouping->top_level && whole.from < whole.to ? whole : (struct seconds){ 0 };
}

/* NULL if nothing is left of `times`. */
static char *test_of_times(const char *test, struct seconds times, struct seconds except)
{
	if (times.from >= times.to || (except.from <= times.from && times.to <= except.to))
		return NULL;
	return text_format("%s AND time >= %" PRIu64 " AND time < %" PRIu64 " AND (time < %" PRIu64
			   " OR time >= %" PRIu64 ")",
			   test, times.from, times.to, except.from, except.to);
}

char *grouping_sql(const struct clickhouse *clickhouse, const struct roll_ups *roll_ups,
		   const struct grouping *grouping)
{
	const uint64_t *marks_s = roll_ups->marks_s;
	struct seconds all = grouping->range, hours = whole_windows(grouping, LEVEL_HOUR),
		       days = whole_windows(grouping, LEVEL_DAY);
	/* The first is never left out, so that an empty range is still a query. */
	all.to = MAX(all.to, all.from + 1);
	const struct {
		struct slice slice;
		struct seconds times, except;
	} parts[] = {
		{ { LEVEL_DETAIL, { marks_s[LEVEL_HOUR], END_OF_STAMPS_S } }, all },
		{ { LEVEL_DETAIL, { marks_s[LEVEL_DETAIL], marks_s[LEVEL_HOUR] } }, all, hours },
		{ { LEVEL_HOUR, { marks_s[LEVEL_DAY], marks_s[LEVEL_HOUR] } }, hours },
		{ { LEVEL_HOUR, { marks_s[LEVEL_DETAIL], marks_s[LEVEL_DAY] } }, hours, days },
		/* Where hours are all there is, those that start in the range. */
		{ { LEVEL_HOUR, { 0, marks_s[LEVEL_DETAIL] } }, all, days },
		{ { LEVEL_DAY, { 0, marks_s[LEVEL_DAY] } }, days },
	};
	CLEANUP(freep)
	char *wanted = text_format("%s%s", grouping->test, grouping->range.from < grouping->range.to ? "" : " AND 0");
	struct buffer sql = { 0 };
	for (size_t i = 0; i < COUNT_OF(parts); i++) {
		CLEANUP(freep) char *test = test_of_times(wanted, parts[i].times, parts[i].except);
		CLEANUP(freep)
		char *source = test ? slice_source(clickhouse, roll_ups, grouping->fact, parts[i].slice, test) : NULL;
		if (source)
			buffer_printf(&sql, "%sSELECT %s %s AND %s GROUP BY %s", sql.size ? " UNION ALL " : "(",
				      grouping->columns, source, grouping->filter ?: "1", grouping->keys);
	}
	buffer_string(&sql, ")");
	return buffer_text(&sql);
}
