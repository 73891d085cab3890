#include "base/log.h"
#include "cli/capture_flags.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "query/capture_progress.h"
#include "query/capture_text.h"

struct session_values {
	struct client_options client;
	struct download_options download;
	const char *id, *where, *title;
	int64_t duration_ns, timeout_ns;
	bool as_json;
};

#define AT(field) offsetof(struct session_values, field)
#define SESSION_FLAG                                                                                       \
	{                                                                                                  \
		"session", FLAG_TEXT, AT(id), "ID", "which session (default: the project's only open one)" \
	}

static const struct flag begin_flags[] = {
	{ "title", FLAG_TEXT, AT(title), "TEXT", "a note of what it is for" },
	{ "where", FLAG_TEXT, AT(where), "SELECTOR", "which processes (default: all that have Kernlight's library)" },
	{ "timeout", FLAG_DURATION, AT(timeout_ns), "DURATION",
	  "end by itself this long after its last step (default 10m)" },
	{ 0 },
};

static const struct flag start_flags[] = {
	SESSION_FLAG,
	{ "duration", FLAG_DURATION, AT(duration_ns), "DURATION", "stop by itself after this long", 'd' },
	{ 0 },
};

static const struct flag stop_flags[] = { SESSION_FLAG, { 0 } };

static const struct flag end_flags[] = {
	SESSION_FLAG,
	{ "output-dir", FLAG_TEXT, AT(download.output_dir), "DIR", "also download it, into a folder in here", 'o' },
	{ "force", FLAG_SWITCH, AT(download.overwrites), NULL, "replace files that are there and differ" },
	{ 0 },
};

static void write_id(const json_t *manifest, struct buffer *out)
{
	buffer_printf(out, "%s\n", field_text(manifest, "id"));
}

static struct error *begin(const struct session_values *values, const struct capture_shelf *shelf, json_t **manifest)
{
	json_auto_t *wish = json_pack("{sb}", "session", true);
	TRY(wish_add_text(wish, "where", values->where));
	TRY(wish_add_text(wish, "title", values->title));
	TRY(wish_add_duration(wish, "timeout", values->timeout_ns));
	TRY(capture_call_for_manifest(shelf->client, NULL, NULL, TAKE(wish), manifest));
	log_info("began a session, which records from 'kernlight session start'");
	return capture_print(*manifest, values->as_json, write_id);
}

/* Takes the wish. */
static struct error *take_step(const struct session_values *values, const struct capture_shelf *shelf, const char *step,
			       json_t *wish, json_t **manifest)
{
	json_auto_t *own = wish, *summaries = NULL;
	CLEANUP(buffer_release) struct buffer ids = { 0 };
	size_t count = 0;
	if (!values->id)
		TRY(capture_shelf_list(shelf, &summaries));
	json_each(summary, summaries)
		if (field_is(summary, "kind", "session") &&
		    (field_is(summary, "state", "waiting") || field_is(summary, "state", "recording")))
			buffer_printf(&ids, "%s%s", count++ ? ", " : "", field_text(summary, "id"));
	if (!values->id && !count)
		return error_new(ERROR_NOT_FOUND, "no session is open: run 'kernlight session begin'; one that passed "
						  "its --timeout is in 'kernlight ls'");
	if (count > 1)
		return error_new(ERROR_USAGE, "%zu sessions are open (%s): choose one with --session ID", count,
				 buffer_text(&ids));
	return capture_call_for_manifest(shelf->client, values->id ?: buffer_text(&ids), step, TAKE(own), manifest);
}

/* Returns only once the step holds, so that what a script does next is inside the recording, or outside it. */
static struct error *await_step(const struct session_values *values, const struct capture_shelf *shelf,
				const char *edge, json_t **manifest)
{
	const json_t *windows = json_object_get(*manifest, "windows");
	TRY(capture_await(shelf->client, field_number(json_array_get(windows, json_array_size(windows) - 1), edge),
			  manifest));
	if (!json_array_size(json_object_get(*manifest, "processes")))
		log_warning("no process is in the session so far");
	return capture_print(*manifest, values->as_json, capture_write_outcome);
}

static struct error *start(const struct session_values *values, const struct capture_shelf *shelf, json_t **manifest)
{
	json_auto_t *wish = json_object();
	TRY(wish_add_duration(wish, "duration", values->duration_ns));
	TRY(take_step(values, shelf, "start", TAKE(wish), manifest));
	return await_step(values, shelf, "start_ms", manifest);
}

static struct error *stop(const struct session_values *values, const struct capture_shelf *shelf, json_t **manifest)
{
	TRY(take_step(values, shelf, "stop", NULL, manifest));
	return await_step(values, shelf, "stop_ms", manifest);
}

static struct error *end(const struct session_values *values, const struct capture_shelf *shelf, json_t **manifest)
{
	const struct download_options *download = values->download.output_dir ? &values->download : NULL;
	if (download)
		TRY(capture_download_prepare(download));
	TRY(take_step(values, shelf, "end", NULL, manifest));
	return capture_conclude(shelf, manifest, values->as_json, download);
}

static const struct action {
	const char *word, *alias;
	struct command command;
	const struct flag *flags;
	struct error *(*run)(const struct session_values *values, const struct capture_shelf *shelf, json_t **manifest);
} actions[] = {
	{ "begin",
	  "session-begin",
	  { "session begin", "[--title TEXT] [--where SELECTOR] [flags]", "Open a session, and print its id." },
	  begin_flags,
	  begin },
	{ "start",
	  "profiler-start",
	  { "session start", "[flags]", "Start recording, on every node together." },
	  start_flags,
	  start },
	{ "stop",
	  "profiler-stop",
	  { "session stop", "[flags]", "Stop recording; the session can be started again." },
	  stop_flags,
	  stop },
	{ "end",
	  "session-end",
	  { "session end", "[flags]", "Close the session, and list who took part." },
	  end_flags,
	  end },
};

static struct error *run_action(const struct action *action, char **argv)
{
	struct session_values values = { 0 };
	const struct flag_group groups[] = {
		{ action->flags, &values }, { json_flags, &values.as_json }, { client_flags, &values.client }, { 0 }
	};
	TRY(flags_parse(&action->command, argv, groups, NULL));
	CLEANUP(capture_shelf_release) struct capture_shelf shelf = { 0 };
	json_auto_t *manifest = NULL;
	TRY(saved_client_open(&action->command, &values.client, &shelf.client));
	return action->run(&values, &shelf, &manifest);
}

static struct error *run(char **argv, int *status)
{
	(void)status;
	for (const struct action *action = actions; action < actions + COUNT_OF(actions); action++)
		if (!strcmp(argv[0], action->alias))
			return run_action(action, argv);
	const char *word = argv[1] ?: "";
	for (const struct action *action = actions; action < actions + COUNT_OF(actions); action++)
		if (!strcmp(word, action->word))
			return run_action(action, argv + 1);
	if (strcmp(word, "--help") && strcmp(word, "-h"))
		return error_new(ERROR_USAGE,
				 "session needs an action, before any flag: write begin, start, stop or end");
	printf("usage: kernlight session %s\n\n%s\n\n", session_command.usage, session_command.summary);
	for (const struct action *action = actions; action < actions + COUNT_OF(actions); action++)
		printf("  %-6s %s Also 'kernlight %s'.\n", action->word, action->command.summary, action->alias);
	help_print_examples("session");
	puts("\n'kernlight session ACTION --help' lists an action's flags.");
	return NULL;
}

const struct command session_command = {
	.name = "session",
	.usage = "(begin | start | stop | end) [flags]",
	.summary = "Take a capture step by step.",
	.aliases = (const char *const[]){ "session-begin", "profiler-start", "profiler-stop", "session-end", NULL },
	.run = run,
	.actions = (const char *const[]){ "begin", "start", "stop", "end", NULL },
	.has_flags_by_action = true,
};
