/* Copying a stopped server's SQLite store into ClickHouse, and its captures and symbols into a bucket. */
#pragma once

#include "base/error.h"
#include "store/clickhouse_options.h"

/*
 * Copies what is not there yet, and compares the totals of each project and type. The folder keeps its data.
 * Without `storage_config`, whole files are not copied.
 */
struct error *migration_run(const char *folder, const struct clickhouse_options *destination,
			    const char *storage_config);
