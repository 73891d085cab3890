#include <string.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/saved_client.h"
#include "formats/json.h"
#include "query/moment.h"
#include "server/tokens.h"

#define TIMEOUT_NS (60 * SECOND_NS)
#define LIST_ROW "%-12s  %-16s  %-11s  %-20s  %-20s  %s"

struct token_values {
	struct client_options client;
	const char *data_dir, *scope, *name, *expires_in;
	bool as_json;
	word_list words;
	/* The tokens are behind one of these. */
	struct http_client *server;
	struct records *records;
};

#define AT(field) offsetof(struct token_values, field)
static const struct flag flags[] = {
	{ "scope", FLAG_TEXT, AT(scope), "SCOPE", "what a new token may do: participant, write, read or admin" },
	{ "name", FLAG_TEXT, AT(name), "TEXT", "a note of what it is for" },
	{ "expires-in", FLAG_TEXT, AT(expires_in), "DURATION", "when it stops working (default: never)" },
	{ "json", FLAG_SWITCH, AT(as_json), NULL, "print JSON for programs" },
	{ "data-dir", FLAG_TEXT, AT(data_dir), "DIR", "the server's folder, instead of --server; it may be running" },
	{ 0 },
};

static void values_release(struct token_values *values)
{
	vec_release(&values->words);
	http_client_free(values->server);
	records_free(values->records);
}

static struct error *call(struct http_client *server, const char *method, const char *path, const json_t *body,
			  const char *expected_field, json_t **reply)
{
	CLEANUP(freep) char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	const char *const headers[] = { "Content-Type: application/json", NULL };
	struct transfer_request request = { method, path, headers, text, text ? strlen(text) : 0, TIMEOUT_NS };
	TRY(http_client_request(server, &request, &bytes));
	*reply = json_loads(buffer_text(&bytes), 0, NULL);
	if (!json_object_get(*reply, expected_field))
		return error_new(ERROR_CORRUPT, "the reply is not a Kernlight server's: check the address");
	return NULL;
}

static const char *text_in(const json_t *token, const char *key)
{
	return json_string_value(json_object_get(token, key)) ?: "";
}

static struct moment moment_in(const json_t *token, const char *key)
{
	json_int_t seconds = json_integer_value(json_object_get(token, key)) / 1000;
	return seconds > 0 && seconds < INT64_MAX / SECOND_NS ? moment_of(seconds * SECOND_NS)
							      : (struct moment){ "never" };
}

static void add_line(struct buffer *out, const char *text)
{
	text_append_printable(out, text);
	while (out->size && out->bytes[out->size - 1] == ' ')
		out->size--;
	buffer_u8(out, '\n');
}

static struct error *create(const struct token_values *values, json_t **token, struct buffer *out)
{
	json_auto_t *wish = json_pack("{ss*soss*}", "scope", values->scope, "name", json_text(values->name ?: ""),
				      "expires_in", values->expires_in);
	bool had_tokens = true;
	if (values->records)
		TRY(tokens_were_ever_made(values->records, &had_tokens));
	TRY(values->server ? call(values->server, "POST", "/api/v1/tokens", wish, "token", token)
			   : tokens_create(values->records, values->client.project ?: PROJECT_DEFAULT, wish, token));
	log_info("made the %s token %s for the project %s; it cannot be shown again", text_in(*token, "scope"),
		 text_in(*token, "id"), text_in(*token, "project"));
	if (!had_tokens)
		log_warning("it is the folder's first, so from now on its server asks every caller for a token, even "
			    "with no --token-file: make one with --scope read or admin for the page");
	add_line(out, text_in(*token, "token"));
	return NULL;
}

static struct error *list(const struct token_values *values, json_t **reply, struct buffer *out)
{
	json_t *token;
	size_t i;
	if (values->server) {
		TRY(call(values->server, "GET", "/api/v1/tokens", NULL, "tokens", reply));
	} else {
		json_t *tokens;
		TRY(tokens_list(values->records, values->client.project, &tokens));
		*reply = json_pack("{so}", "tokens", tokens);
	}
	buffer_printf(out, LIST_ROW "\n", "ID", "PROJECT", "SCOPE", "CREATED", "EXPIRES", "NAME");
	json_array_foreach(json_object_get(*reply, "tokens"), i, token) {
		CLEANUP(freep)
		char *row = text_format(LIST_ROW, text_in(token, "id"), text_in(token, "project"),
					text_in(token, "scope"), moment_in(token, "created_ms").text,
					moment_in(token, "expires_ms").text, text_in(token, "name"));
		add_line(out, row);
	}
	return NULL;
}

static struct error *revoke_one(const struct token_values *values, json_t **reply, struct buffer *out)
{
	(void)out;
	const char *id = values->words.items[1];
	/* Which also keeps a token that was given by mistake out of the URL. */
	if (!*id || id[strspn(id, "0123456789abcdef")])
		return error_new(ERROR_USAGE, "that is not a token's id: see 'kernlight token list'");
	if (values->server) {
		CLEANUP(freep) char *path = text_format("/api/v1/tokens/%s", id);
		TRY(call(values->server, "DELETE", path, NULL, "revoked", reply));
	} else {
		TRY(tokens_revoke(values->records, values->client.project, id));
		*reply = json_pack("{sb}", "revoked", true);
	}
	log_info("revoked the token %s", id);
	return NULL;
}

static const struct action {
	const char *name;
	size_t word_count;
	bool may_make_folder;
	/* Gives its outcome twice: as the API does, and as text. */
	struct error *(*run)(const struct token_values *values, json_t **reply, struct buffer *out);
} actions[] = { { "create", 1, true, create }, { "list", 1, false, list }, { "revoke", 2, false, revoke_one } };

static struct error *open_tokens(struct token_values *values, bool may_make_folder)
{
	if (values->client.server && values->data_dir)
		return error_new(ERROR_USAGE,
				 "token takes --server or --data-dir: leave one out, of the environment too");
	if (!values->data_dir)
		TRY(saved_client_try(&values->client, &values->server));
	if (values->server)
		return NULL;
	CLEANUP(freep) char *usual = NULL;
	if (!values->data_dir)
		TRY(folder_default("server", &usual));
	const char *folder = values->data_dir ?: usual;
	TRY(tokens_open_existing(folder, &values->records));
	if (values->records)
		return NULL;
	if (!may_make_folder)
		return error_new(ERROR_NOT_FOUND, "%s holds no server's data: give its --data-dir, or --server",
				 folder);
	/* A mistyped folder would otherwise pass for a server that is now locked. */
	log_info("no server has used %s yet: the token is for one that is started with it as --data-dir", folder);
	return records_open(folder, &values->records);
}

static struct error *run(char **argv, int *status)
{
	(void)status;
	CLEANUP(values_release) struct token_values values = { 0 };
	TRY(flags_parse(&token_command, argv,
			(struct flag_group[]){ { flags, &values }, { client_flags, &values.client }, { 0 } },
			&values.words));
	const struct action *action = NULL;
	for (size_t i = 0; i < COUNT_OF(actions); i++)
		if (values.words.count == actions[i].word_count && !strcmp(values.words.items[0], actions[i].name))
			action = &actions[i];
	if (!action)
		return error_new(ERROR_USAGE, "token needs one action: write create, list, or revoke ID");
	enum access scope;
	if (action->run == create && !scope_by_name(values.scope, &scope))
		return error_new(ERROR_USAGE, "a token needs a scope: add --scope participant, write, read or admin");
	TRY(open_tokens(&values, action->may_make_folder));
	json_auto_t *reply = NULL;
	CLEANUP(buffer_release) struct buffer out = { 0 };
	TRY(action->run(&values, &reply, &out));
	if (values.as_json) {
		out.size = 0;
		json_append_line(&out, TAKE(reply));
	}
	return file_write_all(STDOUT_FILENO, out.bytes, out.size, "standard output");
}

const struct command token_command = {
	.name = "token",
	.usage = "(create --scope SCOPE [--project NAME] | list | revoke ID) [--data-dir DIR | --server ADDRESS] "
		 "[flags]",
	.summary = "Create, list and revoke a server's tokens.",
	.takes_words = true,
	.run = run,
	.actions = (const char *const[]){ "create", "list", "revoke", NULL },
};
