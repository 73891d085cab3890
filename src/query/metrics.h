/* Questions about metrics, as metrics.md and ledger.md in docs/reference describe. The query's type is ignored. */
#pragma once

#include "query/query.h"

#define SERIES_DEFAULT_POINTS 120
#define SERIES_MAX_POINTS 2000
#define SERIES_DEFAULT_LIMIT 100
#define SERIES_MAX_LIMIT 10000
#define GPUS_DEFAULT_POINTS 30
#define GPUS_MAX_POINTS 500
#define GPUS_DEFAULT_LIMIT 2000

/* Each part is NULL or 0 for its default. A question reads those that it has a use for. */
struct metric_question {
	const char *metric, *by, *stat, *price;
	int64_t points, limit;
};

/* Each gives a new reference. */
typedef struct error *metric_answerer(struct query *query, const struct metric_question *question, json_t **reply);
metric_answerer query_metrics, query_series, query_gpus, query_report;

/* Those replies as a table or as CSV. A reply may be a server's, so nothing about it is trusted. */
typedef void reply_tabulator(const json_t *reply, bool is_csv, struct buffer *out);
reply_tabulator metrics_tabulate, series_tabulate, gpus_tabulate, report_tabulate;

enum reply_form {
	FORM_TABLE,
	FORM_CSV,
	FORM_JSON,
};

struct error *reply_form_parse(const char *name, enum reply_form *form);
