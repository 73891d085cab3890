/*
 * Keeping each type to one unit among servers, with no lock. One that is about to store a type that is new to it
 * writes a claim and then reads all the claims, so of two that clash at least one sees the other, and withdraws.
 */
#include <string.h>

#include "base/text.h"
#include "store/clickhouse_store.h"

/* By then its batch is in the summary, or never will be. */
#define CLAIM_LIFE_S 600
/* Well within a claim's life. Retention may also have freed a type's name since. */
#define KNOWN_LIFE_NS (120 * SECOND_NS)

void types_write(struct buffer *rows, const struct summary *summary)
{
	buffer_varint(rows, 2 * summary->types.count);
	vec_each(type, &summary->types) {
		row_put_text(rows, type->name);
		row_put_text(rows, type->unit);
	}
}

struct error *types_read(struct cursor *in, struct summary *summary)
{
	for (uint64_t count = cursor_varint(in) / 2; count && !in->failed; count--) {
		CLEANUP(freep) char *name = row_text(in), *unit = row_text(in);
		TRY(rows_check(in));
		TRY(summary_add_type(summary, name, unit));
	}
	return NULL;
}

static bool has_types(const struct summary *known, const struct summary *wanted)
{
	vec_each(type, &wanted->types) {
		const struct source_type *same = summary_find_type(known, type->name);
		if (!same || strcmp(same->unit, type->unit))
			return false;
	}
	return true;
}

static bool remembers_types(struct clickhouse_store *store, const struct arrival *arrival)
{
	pthread_mutex_lock(&store->lock);
	struct project_intake *intake = clickhouse_find_intake(store, arrival->project);
	bool remembers = clock_monotonic_ns() < intake->known_until_ns && has_types(&intake->known, &arrival->extent);
	pthread_mutex_unlock(&store->lock);
	return remembers;
}

static struct summary copy_types(const struct summary *summary)
{
	struct summary copy = { 0 };
	vec_each(type, &summary->types)
		error_free(summary_add_type(&copy, type->name, type->unit));
	return copy;
}

static void remember_types(struct clickhouse_store *store, const char *project, const struct summary *types)
{
	pthread_mutex_lock(&store->lock);
	struct project_intake *intake = clickhouse_find_intake(store, project);
	summary_release(&intake->known);
	intake->known = copy_types(types);
	intake->known_until_ns = clock_monotonic_ns() + KNOWN_LIFE_NS;
	pthread_mutex_unlock(&store->lock);
}

static struct error *write_claim(struct clickhouse *clickhouse, const struct arrival *arrival, uint64_t stamp,
				 bool is_withdrawn)
{
	CLEANUP(buffer_release) struct buffer row = { 0 };
	row_put_u64(&row, stamp);
	row_put_text(&row, arrival->project);
	types_write(&row, &arrival->extent);
	buffer_u8(&row, is_withdrawn);
	CLEANUP(freep) char *proof = text_format("SELECT count() FROM type_claims WHERE stamp = %" PRIu64, stamp);
	return clickhouse_insert(clickhouse, (struct insertion){ table_name(TABLE_TYPE_CLAIMS), &row, proof });
}

static struct error *add_claimed(struct clickhouse_source *source, uint64_t now_s, struct summary *types)
{
	CLEANUP(buffer_release) struct buffer rows = { 0 };
	TRY(clickhouse_select(source->store->clickhouse, CLICKHOUSE_QUICK_NS, &rows,
			      "SELECT DISTINCT types FROM (SELECT types FROM type_claims WHERE project = %s"
			      " AND stamp >= %" PRIu64 " GROUP BY stamp, types HAVING max(is_withdrawn) = 0)",
			      source->quoted, stamp_at(now_s - CLAIM_LIFE_S)));
	struct cursor in = cursor_over(rows.bytes, rows.size);
	while (cursor_left(&in)) {
		CLEANUP(error_freep) struct error *clash = types_read(&in, types);
		if (clash && !in.failed)
			return error_new(ERROR_UNAVAILABLE, "another batch that is arriving clashes with this one: %s",
					 clash->message);
	}
	return rows_check(&in);
}

/* `own` has the types that are stored, and the batch's. Others' claims are not added to it: they may be withdrawn. */
static struct error *claim_types(struct clickhouse_source *source, const struct arrival *arrival,
				 const struct summary *own)
{
	CLEANUP(summary_release) struct summary all = copy_types(own);
	struct clickhouse *clickhouse = source->store->clickhouse;
	uint64_t now_s;
	TRY(clickhouse_now_s(clickhouse, &now_s));
	uint64_t stamp = stamp_random(now_s);
	struct error *error = write_claim(clickhouse, arrival, stamp, false);
	if (!error && (error = add_claimed(source, now_s, &all)))
		error_free(write_claim(clickhouse, arrival, stamp, true));
	return error;
}

static struct error *admit_types(struct clickhouse_source *source, const struct arrival *arrival)
{
	if (remembers_types(source->store, arrival))
		return NULL;
	CLEANUP(summary_release) struct summary types = { 0 };
	TRY(clickhouse_summarize(&source->source, &types));
	if (!has_types(&types, &arrival->extent)) {
		TRY(summary_add_batch(&types, arrival->batch));
		TRY(claim_types(source, arrival, &types));
	}
	remember_types(source->store, arrival->project, &types);
	return NULL;
}

/* One thread asks, and the rest then remember. If ClickHouse hangs, they do not wait in line for it. */
struct error *clickhouse_admit_types(struct clickhouse_source *source, const struct arrival *arrival)
{
	if (remembers_types(source->store, arrival))
		return NULL;
	struct timespec deadline = { (clock_wall_ns() + CLICKHOUSE_QUICK_NS) / SECOND_NS };
	if (pthread_mutex_timedlock(&source->store->types_lock, &deadline))
		return error_new(ERROR_UNAVAILABLE, "ClickHouse is slow to list the types of samples: check its load");
	struct error *error = admit_types(source, arrival);
	pthread_mutex_unlock(&source->store->types_lock);
	return error;
}
