/* The replies about metrics, as tables for a terminal and as CSV. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "formats/json_fields.h"
#include "formats/table.h"
#include "model/metrics.h"
#include "model/vocabulary.h"
#include "query/metrics.h"
#include "query/moment.h"

#define TREND_WIDTH 30

/* A number in a reply's rows. CSV is headed with its field. */
struct column {
	const char *field, *heading;
	double scale;
	int decimals;
	const char *suffix;
	bool is_optional; /* a terminal gets it only if the total has some */
};

struct error *reply_form_parse(const char *name, enum reply_form *form)
{
	static const char *const names[] = { [FORM_TABLE] = "table", [FORM_CSV] = "csv", [FORM_JSON] = "json" };
	for (*form = 0; *form < COUNT_OF(names); ++*form)
		if (!strcmp(names[*form], name))
			return NULL;
	return error_new(ERROR_USAGE, "'format' cannot be '%.50s': give table, csv or json", name);
}

static double number_of(const json_t *value)
{
	return json_is_number(value) ? json_number_value(value) : NAN;
}

static double number_at(const json_t *object, const char *key)
{
	return number_of(json_object_get(object, key));
}

static struct moment moment_at_ms(double time_ms)
{
	return moment_of((int64_t)fmin(fmax(time_ms, 0), 9e12) * MILLISECOND_NS);
}

static void add_texts(struct table *table, const char *const *texts)
{
	for (; *texts; texts++)
		table_text(table, *texts);
}

static void add_number(struct table *table, const struct column *column, double number)
{
	table_number(table, number, column->scale, column->decimals, column->suffix);
}

static void write_omitted(const json_t *reply, bool is_csv, const char *remedy, struct buffer *out)
{
	if (!is_csv && number_at(reply, "omitted") > 0)
		buffer_printf(out, "and %.0f more: %s\n", number_at(reply, "omitted"), remedy);
}

void metrics_tabulate(const json_t *reply, bool is_csv, struct buffer *out)
{
	CLEANUP(table_release) struct table table = { .is_csv = is_csv };
	add_texts(&table, (const char *[]){ "name", "kind", "unit", "series", "help", NULL });
	table_end_row(&table);
	json_each(metric, json_object_get(reply, "metrics")) {
		add_texts(&table, (const char *[]){ field_text(metric, "name"), field_text(metric, "kind"),
						    field_text(metric, "unit"), NULL });
		table_number(&table, number_at(metric, "series"), 1, 0, "");
		table_text(&table, field_text(metric, "help"));
		table_end_row(&table);
	}
	table_write(&table, out);
}

/* Bars from 0 to the greatest, each the mean of some steps; a blank where there is none. */
static void add_trend(struct table *table, const json_t *values, double greatest)
{
	static const char *const bars[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	size_t count = json_array_size(values), width = MIN(count, TREND_WIDTH);
	CLEANUP(buffer_release) struct buffer text = { 0 };
	for (size_t bar = 0; bar < width; bar++) {
		struct point_sum sum = { 0 };
		for (size_t i = bar * count / width; i < (bar + 1) * count / width; i++)
			if (json_is_number(json_array_get(values, i)))
				point_sum_add(&sum, point_sum_of(number_of(json_array_get(values, i))));
		double height = greatest > 0 ? fmin(fmax(point_sum_mean(sum) / greatest, 0), 1) : 0;
		buffer_string(&text, sum.count ? bars[lround(height * 7)] : " ");
	}
	table_text(table, buffer_text(&text));
}

/* Every label that some series has; for a terminal, less those that only repeat what others say. */
static json_t *keys_of_series(const json_t *list, bool is_csv)
{
	json_t *keys = json_object();
	json_each(series, list)
		json_object_update(keys, json_object_get(series, "labels"));
	if (!is_csv && json_object_get(keys, LABEL_GPU) && json_object_get(keys, "node")) {
		json_object_del(keys, LABEL_GPU_UUID);
		json_object_del(keys, LABEL_GPU_MODEL);
	}
	if (!is_csv && json_object_get(keys, LABEL_CONTAINER))
		json_object_del(keys, "container_id");
	return keys;
}

/* The keys themselves if `labels` is NULL. */
static void add_labels(struct table *table, json_t *keys, const json_t *labels)
{
	for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at))
		table_text(table, labels ? field_text(labels, json_object_iter_key(at)) : json_object_iter_key(at));
}

static void add_steps(struct table *table, const json_t *reply, json_t *keys, const json_t *series)
{
	json_each(value, json_object_get(series, "values")) {
		if (!json_is_number(value))
			continue;
		table_text(table, moment_at_ms(number_at(reply, "start_ms") +
					       (double)value_index * number_at(reply, "step_ms"))
					  .text);
		add_labels(table, keys, json_object_get(series, "labels") ?: series);
		table_number(table, number_of(value), 1, 0, "");
		table_end_row(table);
	}
}

static void add_overview(struct table *table, json_t *keys, const json_t *series)
{
	const json_t *values = json_object_get(series, "values");
	double least = NAN, greatest = NAN, last = NAN;
	json_each(value, values) {
		least = fmin(least, number_of(value));
		greatest = fmax(greatest, number_of(value));
		last = json_is_number(value) ? number_of(value) : last;
	}
	add_labels(table, keys, json_object_get(series, "labels") ?: series);
	double numbers[] = { number_at(series, "value"), least, greatest, last };
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		table_number(table, numbers[i], 1, fabs(numbers[i]) >= 1000 ? 0 : fabs(numbers[i]) >= 10 ? 1 : 3, "");
	add_trend(table, values, greatest);
	table_end_row(table);
}

void series_tabulate(const json_t *reply, bool is_csv, struct buffer *out)
{
	CLEANUP(table_release) struct table table = { .is_csv = is_csv };
	const json_t *list = json_object_get(reply, "series");
	json_auto_t *keys = keys_of_series(list, is_csv);
	if (is_csv)
		table_text(&table, "time");
	add_labels(&table, keys, NULL);
	table_text(&table, field_text(reply, "stat"));
	if (!is_csv)
		add_texts(&table, (const char *[]){ "lowest step", "highest step", "last step", "trend", NULL });
	table_end_row(&table);
	json_each(series, list) {
		if (is_csv)
			add_steps(&table, reply, keys, series);
		else
			add_overview(&table, keys, series);
	}
	table_write(&table, out);
	write_omitted(reply, is_csv, "raise --limit, or group them with --by", out);
}

static void add_troubles(struct table *table, const json_t *gpu)
{
	CLEANUP(buffer_release) struct buffer text = { 0 };
	json_t *throttled = json_object_get(gpu, "throttled_seconds");
	if (json_is_false(json_object_get(gpu, "is_up")))
		buffer_string(&text, ", not answering");
	if (number_at(gpu, "xid_errors") > 0)
		buffer_printf(&text, ", %.0f Xid", number_at(gpu, "xid_errors"));
	if (number_at(gpu, "ecc_errors") > 0)
		buffer_printf(&text, ", %.0f ECC", number_at(gpu, "ecc_errors"));
	for (void *at = json_object_iter(throttled); at; at = json_object_iter_next(throttled, at))
		buffer_printf(&text, ", %s %.0f s", json_object_iter_key(at), number_of(json_object_iter_value(at)));
	table_text(table, buffer_text(&text) + (text.size ? 2 : 0));
}

static void add_holders(struct table *table, const json_t *holders)
{
	const json_t *labels = json_object_get(json_array_get(holders, 0), "labels");
	const char *space = field_text(labels, LABEL_NAMESPACE), *name = field_text(labels, LABEL_POD);
	name = *name				? name
	       : *field_text(labels, LABEL_JOB) ? field_text(labels, LABEL_JOB)
						: field_text(labels, "process");
	CLEANUP(buffer_release) struct buffer text = { 0 };
	buffer_printf(&text, "%s%s%s", space, *space ? "/" : "", *name || !labels ? name : "(unnamed)");
	if (json_array_size(holders) > 1)
		buffer_printf(&text, " and %zu more", json_array_size(holders) - 1);
	table_text(table, buffer_text(&text));
}

void gpus_tabulate(const json_t *reply, bool is_csv, struct buffer *out)
{
	static const char *const keys[] = { "node", LABEL_GPU, LABEL_MIG, LABEL_GPU_MODEL, NULL };
	static const struct column columns[] = {
		{ "utilization", "busy", 100, 0, "%" },
		{ "memory_used_bytes", "memory", 0x1p-30, 1, " GiB" },
		{ "memory_capacity_bytes", "of", 0x1p-30, 0, " GiB" },
		{ "power_watts", "power", 1, 0, " W" },
		{ "temperature_celsius", "hottest", 1, 0, " C" },
	};
	CLEANUP(table_release) struct table table = { .is_csv = is_csv };
	add_texts(&table, keys);
	for (size_t i = 0; i < COUNT_OF(columns); i++)
		table_text(&table, is_csv ? columns[i].field : columns[i].heading);
	add_texts(&table, (const char *[]){ "holders", "trouble", NULL });
	table_end_row(&table);
	json_each(gpu, json_object_get(reply, "gpus")) {
		for (const char *const *key = keys; *key; key++)
			table_text(&table, field_text(json_object_get(gpu, "labels"), *key));
		for (size_t i = 0; i < COUNT_OF(columns); i++)
			add_number(&table, &columns[i], number_at(gpu, columns[i].field));
		add_holders(&table, json_object_get(gpu, "holders"));
		add_troubles(&table, gpu);
		table_end_row(&table);
	}
	table_write(&table, out);
	write_omitted(reply, is_csv, "raise --limit, or narrow --where", out);
}

static const struct column ledger_columns[] = {
	{ "held_hours", "held h", 1, 2, "" },
	{ "busy_hours", "busy h", 1, 2, "" },
	{ "idle_hours", "idle h", 1, 2, "" },
	{ "unknown_hours", "unknown h", 1, 2, "", true },
	{ "traced_hours", "by tracing h", 1, 2, "", true },
	{ "energy_kwh", "kWh", 1, 2, "", true },
	{ "cost", "cost", 1, 2, "", true },
	{ "idle_cost", "idle cost", 1, 2, "", true },
};

static bool is_shown(const struct table *table, const json_t *reply, const struct column *column)
{
	return table->is_csv || !column->is_optional || number_at(json_object_get(reply, "total"), column->field) > 0;
}

/* A recording holds a GPU for seconds, and would be all zeros. */
static int extra_decimals(const json_t *reply)
{
	double hours = number_at(json_object_get(reply, "total"), "held_hours");
	return hours >= 1 || !(hours > 0) ? 0 : (int)fmin(ceil(-log10(hours)), 6);
}

/* `name` is for a row without labels. */
static void add_account(struct table *table, const json_t *reply, const json_t *row, const char *name)
{
	const json_t *cause = json_object_get(row, "cause");
	json_each(key, json_object_get(reply, "by")) {
		const char *value = field_text(json_object_get(row, "labels"), json_string_value(key) ?: "");
		table_text(table, name ? (key_index ? "" : name) : *value || table->is_csv ? value : "(none)");
	}
	for (const struct column *column = ledger_columns; column < ledger_columns + COUNT_OF(ledger_columns); column++)
		if (is_shown(table, reply, column))
			table_number(table, number_at(row, column->field), 1, column->decimals + extra_decimals(reply),
				     "");
	table_text(table, field_text(cause, "text"));
	if (table->is_csv || json_is_object(cause))
		table_number(table, number_at(cause, "share"), 100, 0, "%");
	table_end_row(table);
}

static void write_unheld(const json_t *unheld, int decimals, struct buffer *out)
{
	if (!(number_at(unheld, "hours") > 0))
		return;
	buffer_printf(out, "\nHeld by nobody: %.*f h", decimals, number_at(unheld, "hours"));
	if (isfinite(number_at(unheld, "energy_kwh")))
		buffer_printf(out, ", %.*f kWh", decimals, number_at(unheld, "energy_kwh"));
	if (isfinite(number_at(unheld, "cost")))
		buffer_printf(out, ", at a cost of %.*f", decimals, number_at(unheld, "cost"));
	buffer_string(out, ".\n");
}

/* CSV has the rows alone, so that its columns can be summed. */
void report_tabulate(const json_t *reply, bool is_csv, struct buffer *out)
{
	CLEANUP(table_release) struct table table = { .is_csv = is_csv };
	const json_t *rows = json_object_get(reply, "rows");
	json_each(key, json_object_get(reply, "by"))
		table_text(&table, json_string_value(key) ?: "");
	for (const struct column *column = ledger_columns; column < ledger_columns + COUNT_OF(ledger_columns); column++)
		if (is_shown(&table, reply, column))
			table_text(&table, is_csv ? column->field : column->heading);
	add_texts(&table, is_csv ? (const char *[]){ "cause", "cause_share", NULL }
				 : (const char *[]){ "largest cause of idle time", "share", NULL });
	table_end_row(&table);
	json_each(row, rows)
		add_account(&table, reply, row, NULL);
	if (is_csv) {
		table_write(&table, out);
		return;
	}
	if (json_array_size(rows) > 1)
		add_account(&table, reply, json_object_get(reply, "total"), "total");
	buffer_printf(out, "GPU-hours from %s to %s\n\n", moment_at_ms(number_at(reply, "from_ms")).text,
		      moment_at_ms(number_at(reply, "to_ms")).text);
	table_write(&table, out);
	write_omitted(reply, false, "they are in the total", out);
	write_unheld(json_object_get(reply, "unheld"), 2 + extra_decimals(reply), out);
}
