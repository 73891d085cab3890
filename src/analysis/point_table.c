#include "analysis/point_table.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

void point_sum_add(struct point_sum *into, struct point_sum more)
{
	if (!more.count)
		return;
	into->least = into->count ? MIN(into->least, more.least) : more.least;
	into->greatest = into->count ? MAX(into->greatest, more.greatest) : more.greatest;
	into->count += more.count;
	into->sum += more.sum;
}

double point_sum_mean(struct point_sum sum)
{
	return sum.count ? sum.sum / sum.count : NAN;
}

struct point_table *point_table_new(struct point_shape shape)
{
	struct point_table *table = NEW(struct point_table);
	table->shape = shape.count ? shape : (struct point_shape){ shape.metrics, shape.keys, 0, INT64_MAX, 1 };
	dictionary_init(&table->dictionary);
	return table;
}

void point_table_free(struct point_table *table)
{
	if (!table)
		return;
	dictionary_release(&table->dictionary);
	vec_release(&table->series);
	vec_release(&table->sums);
	map_release(&table->numbers);
	free(table);
}

static uint64_t key_of(struct point_series series)
{
	return (uint64_t)series.metric << 32 | series.labels;
}

/* Each window has its series in the order of the one before, which spares a large table's misses of the cache. */
static bool find_number(struct point_table *table, struct point_series series)
{
	size_t next = table->last_number + 1;
	if (next < table->series.count && key_of(table->series.items[next]) == key_of(series)) {
		table->last_number = next;
		return true;
	}
	const union map_value *known = map_find(&table->numbers, key_of(series));
	table->last_number = known ? known->number : table->series.count;
	return known;
}

/* The ids are the table's own. */
static void point_table_add(struct point_table *table, struct point_series series, int64_t time_ns,
			    struct point_sum sum)
{
	const struct point_shape *shape = &table->shape;
	if (!find_number(table, series)) {
		table->is_over_limit = table->sums.count + shape->count > POINT_TABLE_MAX_SUMS;
		if (table->is_over_limit)
			return;
		map_put(&table->numbers, key_of(series))->number = table->series.count;
		vec_push(&table->series, series);
		for (size_t i = 0; i < shape->count; i++)
			vec_push(&table->sums, (struct point_sum){ 0 });
	}
	size_t step = shape->count > 1 ? MAX(time_ns - shape->start_ns, 0) / shape->step_ns : 0;
	point_sum_add(&table->sums.items[table->last_number * shape->count + MIN(step, shape->count - 1)], sum);
}

struct point_sum point_table_total(const struct point_table *table, const struct point_series *series)
{
	struct point_sum total = { 0 };
	for (size_t i = 0; i < table->shape.count; i++)
		point_sum_add(&total, point_table_steps(table, series)[i]);
	return total;
}

bool point_table_is(const struct point_table *table, const struct point_series *series, const char *metric)
{
	return !strcmp(dictionary_text(&table->dictionary, series->metric), metric);
}

const struct point_series *point_table_find(struct point_table *table, const char *metric, uint32_t labels)
{
	struct point_series wanted = { dictionary_string(&table->dictionary, metric), labels };
	const union map_value *number = map_find(&table->numbers, key_of(wanted));
	return number ? &table->series.items[number->number] : NULL;
}

struct point_filler point_filler_into(struct point_table *table, const struct dictionary *from)
{
	return (struct point_filler){ table, translator_between(from, &table->dictionary),
				      .groups = memory_new(from->label_sets.count, sizeof(uint32_t)) };
}

void point_filler_release(struct point_filler *filler)
{
	translator_release(&filler->ids);
	map_release(&filler->wanted);
	free(TAKE(filler->groups));
}

static bool is_listed(const char *const *list, const char *text)
{
	while (*list && strcmp(*list, text))
		list++;
	return *list;
}

bool point_filler_wants(struct point_filler *filler, uint32_t metric)
{
	const char *const *metrics = filler->table->shape.metrics;
	uint64_t *verdict = &map_put(&filler->wanted, metric)->number;
	if (!*verdict)
		*verdict = 1 + (!metrics || is_listed(metrics, dictionary_text(filler->ids.from, metric)));
	return *verdict > 1;
}

void point_filler_add(struct point_filler *filler, struct point_series series, int64_t time_ns, struct point_sum sum)
{
	const char *const *keys = filler->table->shape.keys;
	if (filler->table->is_over_limit)
		return;
	uint32_t *group = &filler->groups[series.labels];
	if (!*group)
		*group = 1 + (keys ? labels_with_keys(filler->ids.from, series.labels, keys, filler->ids.to)
				   : translate_label_set(&filler->ids, series.labels));
	point_table_add(filler->table,
			(struct point_series){ translate_string(&filler->ids, series.metric), *group - 1 }, time_ns,
			sum);
}

uint32_t labels_with_keys(const struct dictionary *from, uint32_t set, const char *const *keys, struct dictionary *to)
{
	struct label kept[LABELS_MAX];
	size_t count, kept_count = 0;
	const struct label *labels = dictionary_labels(from, set, &count);
	for (size_t i = 0; i < count; i++) {
		const char *key = dictionary_text(from, labels[i].key);
		if (!is_listed(keys, key))
			continue;
		kept[kept_count++] =
			from == to ? labels[i]
				   : (struct label){ dictionary_string(to, key),
						     dictionary_string(to, dictionary_text(from, labels[i].value)) };
	}
	return dictionary_label_set(to, kept, kept_count);
}

uint64_t labels_hash(const struct dictionary *dictionary, uint32_t set, const char *const *keys)
{
	uint64_t hash = 0;
	for (; *keys; keys++) {
		const char *value = dictionary_label_value(dictionary, set, *keys);
		hash = XXH3_64bits_withSeed(value, strlen(value), hash);
	}
	return hash;
}
