/* Who held GPUs, how much of that time they were idle, why, and what it cost, by docs/reference/ledger.md. */
#include <math.h>
#include <string.h>

#include "analysis/finding_job.h"
#include "base/clock.h"
#include "base/text.h"
#include "model/metrics.h"
#include "model/vocabulary.h"
#include "query/metrics.h"
#include "query/points.h"

#define HOUR_S 3600.0
#define KWH_JOULES 3.6e6
#define MAX_ROWS 10000
#define MAX_PRICE 1e9
/* Whether a node has points is decided for each of this many steps, and each may cost a reading of the samples. */
#define COVERAGE_STEPS 100
#define COVERAGE_LEAST_STEP_NS (120 * SECOND_NS) /* twice the longest time between readings */

/* In GPU-seconds. */
struct account {
	uint32_t labels;
	double held, busy, idle;
	double traced; /* the part of `held` that is from samples */
	struct point_sum joules;
	double explained_ns; /* all of its `gpu-idle` */
	struct amount cause; /* the largest part of that, with its heaviest stack */
};

struct ledger {
	struct query *query;
	struct grouping grouping;
	double price; /* or NaN */
	struct dictionary dictionary;
	struct map numbers; /* from labels to a place in `accounts`, from 1 */
	VEC(struct account) accounts;
	struct account unheld;
	struct profile *idle;
	struct stack_facts *facts; /* of its stacks */
	char *warning;
};

static void ledger_release(struct ledger *ledger)
{
	grouping_release(&ledger->grouping);
	dictionary_release(&ledger->dictionary);
	map_release(&ledger->numbers);
	vec_release(&ledger->accounts);
	profile_free(ledger->idle);
	free(ledger->facts);
	free(ledger->warning);
}

/* Valid until the next call. */
static struct account *account_of(struct ledger *ledger, const struct dictionary *dictionary, uint32_t labels)
{
	uint32_t own = labels_with_keys(dictionary, labels, ledger->grouping.keys, &ledger->dictionary);
	uint64_t *number = &map_put(&ledger->numbers, own)->number;
	if (!*number) {
		vec_push(&ledger->accounts, (struct account){ own });
		*number = ledger->accounts.count;
	}
	return &ledger->accounts.items[*number - 1];
}

static void add_series(struct ledger *ledger, const struct point_table *table, const struct point_series *series)
{
	struct point_sum total = point_table_total(table, series);
	if (point_table_is(table, series, METRIC_GPU_UNHELD)) {
		ledger->unheld.held += total.sum;
		return;
	}
	bool is_unheld = point_table_is(table, series, METRIC_GPU_UNHELD_ENERGY);
	struct account *account = is_unheld ? &ledger->unheld : account_of(ledger, &table->dictionary, series->labels);
	if (point_table_is(table, series, METRIC_GPU_BUSY))
		account->busy += total.sum;
	else if (point_table_is(table, series, METRIC_GPU_IDLE))
		account->idle += total.sum;
	else if (point_table_is(table, series, METRIC_GPU_HELD))
		account->held += total.sum;
	else
		point_sum_add(&account->joules, total);
}

static struct error *read_points(struct ledger *ledger)
{
	static const char *const metrics[] = { METRIC_GPU_HELD,
					       METRIC_GPU_BUSY,
					       METRIC_GPU_IDLE,
					       METRIC_GPU_HELD_ENERGY,
					       METRIC_GPU_UNHELD,
					       METRIC_GPU_UNHELD_ENERGY,
					       NULL };
	CLEANUP(point_table_freep) struct point_table *table = NULL;
	TRY(points_read(ledger->query, ledger->query->scan, (struct point_shape){ metrics, ledger->grouping.keys },
			&table));
	vec_each(series, &table->series)
		add_series(ledger, table, series);
	return NULL;
}

/* CUDA names a MIG instance as in "NVIDIA A100-SXM4-40GB MIG 3g.20gb", or "MIG 1c.3g.20gb" for a part of one. */
static double size_of_model(const char *model)
{
	const char *profile = strstr(model, " MIG ");
	double slices = profile ? strtod(profile + strlen(" MIG "), NULL) : 0;
	bool has_four = strstr(model, " A30 ") || strstr(model, "RTX PRO 6000");
	return slices >= 1 ? MIN(slices / (has_four ? 4 : 7), 1) : 1;
}

struct uncovered {
	const struct query *query;
	struct label_sieve covered;
};

static bool accepts_uncovered(void *context, const struct dictionary *dictionary, uint32_t labels, bool is_origin)
{
	const struct uncovered *uncovered = context;
	return selector_accepts(uncovered->query->selector, dictionary, labels, is_origin) &&
	       (is_origin || !label_sieve_passes(&uncovered->covered, dictionary, labels));
}

static struct error *read_traced_type(struct ledger *ledger, struct scan scan, const char *type)
{
	CLEANUP(profile_freep) struct profile *profile = profile_new(PROFILE_LABELS, "", "");
	TRY(samples_read(ledger->query, scan, type, profile));
	vec_each(row, &profile->rows) {
		struct account *account = account_of(ledger, &profile->dictionary, row->labels);
		double seconds =
			(double)row->value / SECOND_NS *
			size_of_model(dictionary_label_value(&profile->dictionary, row->labels, LABEL_GPU_MODEL));
		account->held += seconds;
		account->traced += seconds;
		*(strcmp(type, TYPE_GPU_BUSY) ? &account->idle : &account->busy) += seconds;
	}
	return NULL;
}

static bool is_covered(const struct point_table *coverage, const struct point_series *series, size_t step)
{
	return point_table_steps(coverage, series)[step].count > 0;
}

/* Counts the samples of some steps, on the nodes that have no points in them. */
static struct error *read_traced_steps(struct ledger *ledger, const struct point_table *coverage, size_t first,
				       size_t end)
{
	const struct point_shape *shape = &coverage->shape;
	CLEANUP(label_sieve_release) struct label_sieve covered = { shape->keys };
	vec_each(series, &coverage->series)
		if (is_covered(coverage, series, first))
			label_sieve_add(&covered, &coverage->dictionary, series->labels);
	struct scan scan = ledger->query->scan;
	scan.from_ns = MAX(scan.from_ns, shape->start_ns + (int64_t)first * shape->step_ns);
	scan.to_ns = end < shape->count ? shape->start_ns + (int64_t)end * shape->step_ns : scan.to_ns;
	scan.accepts = accepts_uncovered;
	scan.context = &(struct uncovered){ ledger->query, covered };
	TRY(read_traced_type(ledger, scan, TYPE_GPU_BUSY));
	return read_traced_type(ledger, scan, TYPE_GPU_IDLE);
}

static bool coverage_changes(const struct point_table *coverage, size_t step)
{
	vec_each(series, &coverage->series)
		if (is_covered(coverage, series, step - 1) != is_covered(coverage, series, step))
			return true;
	return false;
}

/* Whether a node has points does not depend on the selector, which may match its samples alone. */
static struct error *read_traced(struct ledger *ledger)
{
	static const char *const metrics[] = { METRIC_GPU_UP, METRIC_GPU_HELD, METRIC_GPU_UNHELD, NULL };
	static const char *const keys[] = { "node", NULL };
	struct query *query = ledger->query;
	CLEANUP(profile_freep) struct profile *traced = profile_new(PROFILE_LABELS, "", "");
	TRY(samples_read(query, query->scan, TYPE_GPU_BUSY, traced));
	TRY(samples_read(query, query->scan, TYPE_GPU_IDLE, traced));
	if (!traced->rows.count)
		return NULL;
	CLEANUP(label_sieve_release) struct label_sieve nodes = { keys };
	vec_each(row, &traced->rows)
		label_sieve_add(&nodes, &traced->dictionary, row->labels);
	struct point_shape shape =
		points_in_steps(query, (struct point_shape){ metrics, keys }, COVERAGE_STEPS, COVERAGE_LEAST_STEP_NS);
	CLEANUP(point_table_freep) struct point_table *coverage = NULL;
	TRY(points_read(query, label_sieve_scan(query, &nodes), shape, &coverage));
	for (size_t first = 0, end = 1; first < shape.count; first = end++) {
		while (end < shape.count && !coverage_changes(coverage, end))
			end++;
		TRY(read_traced_steps(ledger, coverage, first, end));
	}
	return NULL;
}

static const char *kind_of_cause(uint32_t marks)
{
	return marks & MARK_BLOCKED   ? "host blocked"
	       : marks & MARK_IN_SYNC ? "host in sync"
	       : marks & MARK_BUSY    ? "host busy"
	       : marks & MARK_QUEUED  ? "queued"
				      : "unknown";
}

/* A cause is a state of the host at one line. */
static void choose_causes(struct ledger *ledger)
{
	struct dictionary *dictionary = &ledger->idle->dictionary;
	ledger->facts = stack_facts_of(dictionary);
	CLEANUP(tally_release) struct tally causes = { 0 };
	CLEANUP(map_release) struct map places = { 0 };
	vec_each(row, &ledger->idle->rows) {
		struct stack_facts facts = ledger->facts[row->stack];
		uint64_t *place = &map_put(&places, row->labels)->number;
		if (!*place) {
			const struct account *account = account_of(ledger, dictionary, row->labels);
			*place = 1 + (account - ledger->accounts.items);
		}
		uint64_t line = dictionary->stacks.items[facts.place].frame;
		ledger->accounts.items[*place - 1].explained_ns += (double)row->value;
		tally_add(&causes, *place << 40 | line << 8 | (facts.marks & (MARKS_HOST | MARK_QUEUED)),
			  (struct amount){ *place - 1, row->stack, (double)row->value });
	}
	vec_each(cause, &causes.sums) {
		struct account *account = &ledger->accounts.items[cause->heaviest.labels];
		if (cause->value > account->cause.value)
			account->cause = (struct amount){ 0, cause->heaviest.stack, cause->value };
	}
}

/* Too many stacks cost the causes, and not the ledger. */
static struct error *read_causes(struct ledger *ledger)
{
	ledger->idle = profile_new(PROFILE_LINES, "", "");
	CLEANUP(error_freep)
	struct error *error = samples_read(ledger->query, ledger->query->scan, TYPE_GPU_IDLE, ledger->idle);
	if (error && error->kind != ERROR_USAGE)
		return TAKE(error);
	if (error)
		ledger->warning = text_format("the causes of idle time are left out: %s", error->message);
	else
		choose_causes(ledger);
	return selector_check(ledger->query->selector);
}

static json_t *cause_json(const struct ledger *ledger, const struct account *account)
{
	if (!account->cause.value)
		return json_null();
	const struct dictionary *dictionary = &ledger->idle->dictionary;
	struct stack_facts facts = ledger->facts[account->cause.stack];
	const struct frame *frame = &dictionary->frames.items[dictionary->stacks.items[facts.place].frame];
	const char *kind = kind_of_cause(facts.marks), *function = dictionary_text(dictionary, frame->name);
	CLEANUP(buffer_release) struct buffer text = { 0 };
	buffer_printf(&text, "%s%s%s", kind, *function ? " in " : "", function);
	if (frame->line)
		buffer_printf(&text, " (%s:%u)", text_base_name(dictionary_text(dictionary, frame->file)), frame->line);
	return json_pack("{ss ss ss sf}", "kind", kind, "function", function, "text", buffer_text(&text), "share",
			 account->cause.value / account->explained_ns);
}

static json_t *energy_json(const struct account *account)
{
	return json_measure(account->joules.count ? account->joules.sum / KWH_JOULES : NAN);
}

static json_t *figures_json(const struct ledger *ledger, const struct account *account)
{
	double unknown = account->held - account->busy - account->idle;
	/* Less than this is the rounding of sums. */
	unknown = unknown > 1e-9 * account->held ? unknown : 0;
	return json_pack("{so so so so so so so so}", "held_hours", json_measure(account->held / HOUR_S), "busy_hours",
			 json_measure(account->busy / HOUR_S), "idle_hours", json_measure(account->idle / HOUR_S),
			 "unknown_hours", json_measure(unknown / HOUR_S), "traced_hours",
			 json_measure(account->traced / HOUR_S), "energy_kwh", energy_json(account), "cost",
			 json_measure(account->held / HOUR_S * ledger->price), "idle_cost",
			 json_measure(account->idle / HOUR_S * ledger->price));
}

static json_t *row_json(const struct ledger *ledger, const struct account *account)
{
	json_t *labels = json_object(), *row = json_pack("{so}", "labels", labels);
	for (const char *const *key = ledger->grouping.keys; *key; key++)
		json_object_set_new(labels, *key,
				    json_string(dictionary_label_value(&ledger->dictionary, account->labels, *key)));
	json_object_update_new(row, figures_json(ledger, account));
	json_object_set_new(row, "cause", cause_json(ledger, account));
	return row;
}

static int compare_accounts(const void *left, const void *right)
{
	const struct account *a = left, *b = right;
	return COMPARE(b->held, a->held) ?: COMPARE(a->labels, b->labels);
}

static json_t *ledger_json(struct ledger *ledger)
{
	json_t *reply = reply_with_range(ledger->query), *by = json_array(), *rows = json_array();
	for (const char *const *key = ledger->grouping.keys; *key; key++)
		json_array_append_new(by, json_string(*key));
	vec_sort(&ledger->accounts, compare_accounts);
	struct account total = { 0 };
	json_int_t omitted = 0;
	vec_each(account, &ledger->accounts) {
		total.held += account->held;
		total.busy += account->busy;
		total.idle += account->idle;
		total.traced += account->traced;
		point_sum_add(&total.joules, account->joules);
		if (account->held > 0 && json_array_size(rows) < MAX_ROWS)
			json_array_append_new(rows, row_json(ledger, account));
		else
			omitted += account->held > 0;
	}
	double unheld_hours = ledger->unheld.held / HOUR_S;
	json_object_update_new(
		reply, json_pack("{so so so sI so s{so so so} ss*}", "by", by, "price", json_measure(ledger->price),
				 "rows", rows, "omitted", omitted, "total", figures_json(ledger, &total), "unheld",
				 "hours", json_measure(unheld_hours), "energy_kwh", energy_json(&ledger->unheld),
				 "cost", json_measure(unheld_hours * ledger->price), "warning", ledger->warning));
	return reply;
}

static struct error *read_price(const char *text, double *price)
{
	char *end;
	*price = text ? strtod(text, &end) : NAN;
	if (!text || (end != text && !*end && *price >= 0 && *price <= MAX_PRICE))
		return NULL;
	return error_new(ERROR_USAGE,
			 "'price' cannot be '%.50s': give the price of a GPU-hour as a bare number, such as 2.50",
			 text);
}

struct error *query_report(struct query *query, const struct metric_question *question, json_t **reply)
{
	CLEANUP(ledger_release) struct ledger ledger = { query };
	dictionary_init(&ledger.dictionary);
	TRY(read_price(question->price, &ledger.price));
	TRY(grouping_parse(question->by ?: LABEL_NAMESPACE, &ledger.grouping));
	TRY(query_widen_for(query, SCAN_POINTS));
	TRY(query_widen_for(query, TYPE_GPU_IDLE));
	TRY(query_widen_for(query, TYPE_GPU_BUSY));
	TRY(read_points(&ledger));
	TRY(read_traced(&ledger));
	TRY(read_causes(&ledger));
	*reply = ledger_json(&ledger);
	return NULL;
}
