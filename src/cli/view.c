#include <string.h>

#include "cli/commands.h"
#include "cli/server_flags.h"
#include "server/file_job.h"

static struct error *run(char **argv, int *status)
{
	if (argv[1] && !strcmp(argv[1], FILE_JOB_FLAG)) {
		*status = file_job_main(argv + 2);
		return NULL;
	}
	struct server_options options = { 0 };
	CLEANUP(vec_release) word_list files = { 0 };
	TRY(flags_parse(&view_command, argv, (struct flag_group[]){ { listen_flags, &options }, { 0 } }, &files));
	if (!files.count)
		return error_new(ERROR_USAGE, "view has nothing to show: give it .klight files, as 'kernlight record' "
					      "writes, traces or profiles");
	options.files = files.items;
	options.file_count = files.count;
	options.takes_any_port = !options.listen;
	options.listen = options.listen ?: SERVER_DEFAULT_LISTEN;
	return server_run(&options);
}

const struct command view_command = {
	.name = FILE_JOB_COMMAND,
	.usage = "FILE... [flags]",
	.summary = "Serve the page over recordings, traces and profiles.",
	.takes_words = true,
	.run = run,
};
