#include "cli/store_flags.h"

#include "store/store.h"

#define AT(field) offsetof(struct store_options, field)

const struct flag store_flags[] = {
	{ "retention", FLAG_DURATION, AT(retention_ns), "DURATION",
	  "drop data this long after it arrived (default 14d)" },
	{ "retention-size", FLAG_SIZE, AT(max_bytes), "SIZE",
	  "drop the oldest data once samples take this much, as in 50GB (default: no limit)", .min = 1 << 20 },
	{ "retention-detail", FLAG_DURATION, AT(detail_retention_ns), "DURATION",
	  "keep 10 s windows this long, and then only hourly sums (default 3d)" },
	{ "max-series", FLAG_INTEGER, AT(max_series), "COUNT",
	  "refuse new label sets past this many in an hour, for each project (default 500000)", .min = 1,
	  .max = 100000000 },
	{ 0 },
};

#define CLICKHOUSE(field) offsetof(struct clickhouse_options, field)

const struct flag clickhouse_flags[] = {
	{ "store", FLAG_TEXT, CLICKHOUSE(url), "URL", "keep data in clickhouse://[USER@]HOST:PORT/DATABASE" },
	{ "store-cluster", FLAG_TEXT, CLICKHOUSE(cluster), "NAME",
	  "shard and replicate it over this ClickHouse cluster" },
	{ "store-min-replicas", FLAG_INTEGER, CLICKHOUSE(min_replicas), "COUNT",
	  "refuse data while a shard has fewer live replicas than this (default 1)", .min = 1, .max = 100 },
	{ "store-password-file", FLAG_TEXT, CLICKHOUSE(password_file), "FILE",
	  "holds the password of ClickHouse's user" },
	{ "store-ca-file", FLAG_TEXT, CLICKHOUSE(ca_file), "FILE", "trust this CA for ClickHouse's certificate" },
	{ "store-disable-tls", FLAG_SWITCH, CLICKHOUSE(disable_tls), NULL,
	  "speak plain HTTP to ClickHouse beyond loopback" },
	{ 0 },
};
