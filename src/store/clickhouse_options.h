/* How to reach ClickHouse. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All but `url` may be zero. */
struct clickhouse_options {
	const char *url;	   /* clickhouse://[USER@]HOST:PORT[,HOST:PORT...]/DATABASE */
	const char *cluster;	   /* as ClickHouse's remote_servers names it; NULL for one node */
	const char *password_file; /* this and the next are read again when they change */
	const char *ca_file;
	bool disable_tls;
	int64_t min_replicas; /* of each shard, below which inserts fail */
};
