#include "base/folder.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/store_flags.h"
#include "store/migration.h"

struct options {
	const char *data_dir, *storage_config;
};

static const struct flag flags[] = {
	{ "data-dir", FLAG_TEXT, offsetof(struct options, data_dir), "DIR",
	  "the folder of the stopped server (default: as for 'kernlight server')" },
	{ "storage-config", FLAG_TEXT, offsetof(struct options, storage_config), "FILE",
	  "copy captures and symbols into the bucket that this names" },
	{ 0 },
};

static struct error *run(char **argv, int *status)
{
	(void)status;
	struct options options = { 0 };
	struct clickhouse_options destination = { 0 };
	CLEANUP(freep) char *default_folder = NULL;
	TRY(flags_parse(&migrate_command, argv,
			(struct flag_group[]){ { flags, &options }, { clickhouse_flags, &destination }, { 0 } }, NULL));
	if (!destination.url)
		return error_new(ERROR_USAGE,
				 "migrate needs a destination: give --store clickhouse://HOST:PORT/DATABASE");
	if (!options.data_dir)
		TRY(folder_default("server", &default_folder));
	PROGRESS("copying to ClickHouse");
	return migration_run(options.data_dir ?: default_folder, &destination, options.storage_config);
}

const struct command migrate_command = {
	.name = "migrate",
	.usage = "[--data-dir DIR] --store URL",
	.summary = "Copy a stopped server's data into ClickHouse and a bucket.",
	.run = run,
};
