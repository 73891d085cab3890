#include <string.h>

#include "base/heap.h"
#include "cli/agent_flags.h"
#include "cli/client_flags.h"
#include "cli/commands.h"
#include "collect/nvml_child.h"

#define AT(field) offsetof(struct uploader_options, field)

static const struct flag destination_flags[] = {
	{ "data-dir", FLAG_TEXT, AT(data_dir), "DIR",
	  "keep unsent batches here (default: under /var/lib/kernlight/agent)" },
	{ "spool-size", FLAG_SIZE, AT(spool_bytes), "SIZE", "the most that they may take on disk (256MiB)",
	  .min = 16L * SPOOL_BLOCK_BYTES },
	{ 0 },
};

static struct error *run(char **argv, int *status)
{
	if (argv[1] && !strcmp(argv[1], NVML_CHILD_FLAG)) {
		*status = nvml_child_main(argv + 2);
		return NULL;
	}
	CLEANUP(agent_values_release) struct agent_values values = AGENT_DEFAULT_VALUES;
	struct uploader_options destination = { 0 };
	const struct flag_group groups[] = { { client_flags, &destination.client },
					     { destination_flags, &destination },
					     AGENT_FLAG_GROUPS(&values),
					     { 0 } };
	TRY(flags_parse(&agent_command, argv, groups, NULL));
	if (!destination.client.server && !values.is_metrics_only)
		return error_new(ERROR_USAGE,
				 "the agent has nowhere to send to: give --server ADDRESS, or run 'kernlight up'");
	struct agent_options options;
	TRY(agent_options_from(&values, &options));
	if (!values.http_address) {
		options.http_address = AGENT_DEFAULT_HTTP_ADDRESS;
		options.does_without_http = destination.client.server;
	}
	if (!destination.client.server && !options.http_address)
		return error_new(ERROR_USAGE, "the metrics have nowhere to go: give --server or --http-address");
	CLEANUP(agent_freep) struct agent *agent = NULL;
	heap_share_one_arena();
	TRY(agent_new(&options, &agent));
	return agent_run(agent, &destination);
}

const struct command agent_command = {
	.name = NVML_CHILD_COMMAND,
	.usage = "(--server ADDRESS | --metrics-only) [flags]",
	.summary = "Profile this machine continuously, and send it to a server.",
	.run = run,
};
