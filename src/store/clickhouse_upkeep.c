/* Roll-ups and retention in ClickHouse. Every server does both, and none depends on being the only one. */
#include "base/text.h"
#include "store/clickhouse_store.h"

/* After an hour's end: RECEIPT_DEADLINE_NS, IS_ON_TIME, and clocks of nodes that disagree. */
#define SETTLING_S 300
#define ROLL_UP_TIMEOUT_NS (600 * SECOND_NS)
/* For so long, others leave a roll-up to the server that began it. It only saves work. */
#define CLAIM_S 600
#define UPKEEP_NS (20 * SECOND_NS)

struct upkeep {
	struct clickhouse_store *store;
	struct clickhouse *clickhouse;
	uint64_t now_s;
	struct roll_ups roll_ups;
};

static void upkeep_release(struct upkeep *upkeep)
{
	roll_ups_release(&upkeep->roll_ups);
}

static void count(struct clickhouse_store *store, uint64_t *figure)
{
	pthread_mutex_lock(&store->lock);
	++*figure;
	pthread_mutex_unlock(&store->lock);
}

static uint64_t window_start_s(uint64_t time_s, enum level level)
{
	return time_s / level_window_s(level) * level_window_s(level);
}

static struct error *write_receipt(const struct upkeep *upkeep, enum level level, uint64_t stamp, bool is_done)
{
	CLEANUP(buffer_release) struct buffer row = { 0 };
	row_put_u64(&row, stamp);
	buffer_u8(&row, level);
	buffer_u8(&row, is_done);
	row_put_u64(&row, upkeep->now_s);
	return clickhouse_insert(upkeep->clickhouse, (struct insertion){ table_name(TABLE_ROLL_UPS), &row });
}

static struct error *sum_fact(const struct upkeep *upkeep, const struct fact *fact, struct slice made, uint64_t stamp)
{
	CLEANUP(freep)
	char *source = slice_source(upkeep->clickhouse, &upkeep->roll_ups, fact,
				    (struct slice){ made.level - 1, made.arrival }, "1");
	return clickhouse_execute(
		upkeep->clickhouse, ROLL_UP_TIMEOUT_NS,
		"INSERT INTO %s SELECT toUInt64(%" PRIu64 ") AS new_stamp, toUInt32(cityHash64(%s) %% 65536),"
		" toUInt8(%d) AS new_level, project, toUInt64(time - time %% %" PRIu64 ") AS t, %s, %s %s"
		" GROUP BY project, t, %s",
		table_name(fact->rolled), stamp, fact->spread, made.level, level_window_s(made.level), fact->keys,
		fact->sums, source, fact->keys);
}

static struct error *make_roll_up(const struct upkeep *upkeep, struct slice made, bool *is_made)
{
	uint64_t claims;
	TRY(clickhouse_number(upkeep->clickhouse, &claims,
			      "SELECT count() FROM roll_ups WHERE level = %d AND bitShiftRight(stamp, 32) = %" PRIu64
			      " AND written_s > %" PRIu64,
			      made.level, made.arrival.from, upkeep->now_s - CLAIM_S));
	if (claims)
		return NULL;
	uint64_t stamp = stamp_random(made.arrival.from);
	TRY(write_receipt(upkeep, made.level, stamp, false));
	TRY(sum_fact(upkeep, &sample_fact, made, stamp));
	TRY(sum_fact(upkeep, &point_fact, made, stamp));
	TRY(sum_fact(upkeep, &extent_fact, made, stamp));
	TRY(write_receipt(upkeep, made.level, stamp, true));
	count(upkeep->store, &upkeep->store->figures.roll_ups);
	*is_made = true;
	return NULL;
}

static struct slice slice_around(uint64_t time_s, enum level level)
{
	uint64_t start_s = window_start_s(time_s, level);
	return (struct slice){ level, { start_s, start_s + level_window_s(level) } };
}

/* Each level is made in order, so that one mark tells what has a roll-up. A day waits for its last hour. */
static struct error *make_next_roll_up(const struct upkeep *upkeep, bool *is_made)
{
	const struct roll_ups *done = &upkeep->roll_ups;
	uint64_t first, settled_s = upkeep->now_s - SETTLING_S;
	TRY(clickhouse_number(upkeep->clickhouse, &first, "SELECT min(stamp) FROM batches WHERE stamp >= %" PRIu64,
			      stamp_at(done->marks_s[LEVEL_HOUR])));
	uint64_t rolled_s = first ? MIN(stamp_time_s(first), settled_s) : settled_s;
	vec_each(stamp, &done->stamps[LEVEL_HOUR]) {
		struct slice day = slice_around(stamp_time_s(*stamp), LEVEL_DAY);
		if (day.arrival.from >= done->marks_s[LEVEL_DAY] && day.arrival.to <= rolled_s)
			return make_roll_up(upkeep, day, is_made);
	}
	struct slice hour = slice_around(stamp_time_s(first), LEVEL_HOUR);
	return first && hour.arrival.to <= settled_s ? make_roll_up(upkeep, hour, is_made) : NULL;
}

static struct error *drop_days(const struct upkeep *upkeep, enum table table, uint64_t before_s)
{
	CLEANUP(buffer_release) struct buffer days = { 0 };
	TRY(clickhouse_select(upkeep->clickhouse, QUERY_TIMEOUT_NS, &days,
			      "SELECT DISTINCT toUInt64(intDiv(stamp, %" PRIu64
			      ")) AS day FROM %s WHERE stamp < %" PRIu64 " ORDER BY day",
			      stamp_at(level_window_s(LEVEL_DAY)), table_name(table), stamp_at(before_s)));
	for (struct cursor in = cursor_over(days.bytes, days.size); cursor_left(&in) >= sizeof(uint64_t);) {
		TRY(clickhouse_drop_partition(upkeep->clickhouse, table_name(table), cursor_u64(&in)));
		if (table == TABLE_BATCHES)
			count(upkeep->store, &upkeep->store->figures.dropped_for_age);
	}
	return NULL;
}

/* The start of the oldest day that a retention keeps. */
static uint64_t kept_since_s(const struct upkeep *upkeep, int64_t retention_ns)
{
	uint64_t kept_s = MAX(retention_ns / SECOND_NS, SETTLING_S);
	return window_start_s(upkeep->now_s - MIN(kept_s, upkeep->now_s), LEVEL_DAY);
}

/* Data goes before the dictionaries that it uses, and the receipts of roll-ups go last. */
static struct error *drop_old_days(const struct upkeep *upkeep)
{
	uint64_t kept_s = kept_since_s(upkeep, upkeep->store->options.retention_ns);
	for (enum table table = TABLE_ROLL_UPS; table-- > 0;) {
		bool is_detail = table == TABLE_SAMPLES || table == TABLE_POINTS || table == TABLE_EXTENTS;
		TRY(drop_days(upkeep, table, MAX(kept_s, is_detail ? upkeep->roll_ups.marks_s[LEVEL_DETAIL] : 0)));
	}
	return drop_days(upkeep, TABLE_ROLL_UPS, kept_s);
}

/* Queries stop reading old detail now, and the next upkeep drops it. */
static struct error *give_up_detail(const struct upkeep *upkeep)
{
	const uint64_t *marks_s = upkeep->roll_ups.marks_s;
	uint64_t kept_s = kept_since_s(upkeep, upkeep->store->options.detail_retention_ns);
	kept_s = MIN(kept_s, marks_s[LEVEL_DAY]);
	return kept_s > marks_s[LEVEL_DETAIL] ? write_receipt(upkeep, LEVEL_DETAIL, stamp_at(kept_s), true) : NULL;
}

struct error *clickhouse_tend(struct store *base, int64_t now_ns)
{
	(void)now_ns;
	struct clickhouse_store *store = (struct clickhouse_store *)base;
	CLEANUP(upkeep_release) struct upkeep upkeep = { store, store->clickhouse };
	TRY(clickhouse_count_replicas(store->clickhouse));
	TRY(clickhouse_now_s(store->clickhouse, &upkeep.now_s));
	TRY(roll_ups_read(store->clickhouse, &upkeep.roll_ups));
	TRY(drop_old_days(&upkeep));
	int64_t deadline_ns = clock_monotonic_ns() + UPKEEP_NS;
	for (bool is_made = true; is_made;) {
		roll_ups_release(&upkeep.roll_ups);
		TRY(roll_ups_read(store->clickhouse, &upkeep.roll_ups));
		is_made = false;
		/* Sums cannot be sent twice, as a lower quorum needs. */
		if (clock_monotonic_ns() < deadline_ns && !clickhouse_missing_replicas(store->clickhouse))
			TRY(make_next_roll_up(&upkeep, &is_made));
	}
	return give_up_detail(&upkeep);
}
