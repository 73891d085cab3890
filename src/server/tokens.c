#include "server/tokens.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "net/participant_token.h"

#define SECRET_BYTES 24
#define ID_DIGITS 12
#define NAME_MAX_BYTES 200
#define PROJECT_MAX_TOKENS 5000

/* A token is looked up by its hash before its project is known, so the project is in the record and not in its name. */
#define ANY_PROJECT ""
static const struct record_name ever_made = { ACCESS_KIND, ANY_PROJECT, "tokens" };

static const char *const scope_names[] = {
	[ACCESS_ADMIN] = "admin", [ACCESS_READ] = "read", [ACCESS_WRITE] = "write", [ACCESS_PARTICIPANT] = "participant"
};

static void write_hex(char *out, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		snprintf(out + 2 * i, sizeof("00"), "%02x", bytes[i]);
}

struct token_hash token_hash_of(const char *token)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	struct token_hash hash;
	CLEANUP(freep) char *lesser = participant_token_of(token);
	write_hex(hash.text, SHA256((const uint8_t *)lesser, strlen(lesser), digest), sizeof(digest));
	return hash;
}

char *token_new_secret(void)
{
	uint8_t secret[SECRET_BYTES];
	char digits[2 * SECRET_BYTES + 1];
	random_fill(secret, sizeof(secret));
	write_hex(digits, secret, sizeof(secret));
	return text_format("klt_%s", digits);
}

struct error *project_check_name(const char *project)
{
	size_t size = 0;
	while (isalnum((unsigned char)project[size]) || (size && project[size] && strchr("-_.", project[size])))
		size++;
	if (!size || project[size] || size > PROJECT_MAX_BYTES)
		return error_new(ERROR_USAGE,
				 "a project cannot be named '%.100s': use up to %d letters, digits, '-', '_' and '.', "
				 "starting with a letter or digit",
				 project, PROJECT_MAX_BYTES);
	return NULL;
}

const char *scope_name(enum access scope)
{
	return scope_names[scope];
}

bool scope_by_name(const char *name, enum access *scope)
{
	for (size_t i = 0; name && i < COUNT_OF(scope_names); i++) {
		if (!strcmp(name, scope_names[i])) {
			*scope = i;
			return true;
		}
	}
	return false;
}

static const char *text_in(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* A new object from hash to description. */
static struct error *gather(struct records *records, const char *project, json_t **tokens)
{
	json_auto_t *all = NULL;
	const char *hash;
	json_t *token;
	TRY(records_list(records, TOKEN_KIND, ANY_PROJECT, &all));
	*tokens = json_object();
	json_object_foreach(json_object_get(all, ANY_PROJECT), hash, token)
		if (!project || !strcmp(project, text_in(token, "project") ?: ""))
			json_object_set(*tokens, hash, token);
	return NULL;
}

/* A misspelt field would otherwise make a token that never expires. */
static struct error *check_wish(const json_t *wish)
{
	const char *key;
	json_t *value;
	enum access scope;
	json_object_foreach((json_t *)wish, key, value)
		if (!json_is_string(value) ||
		    (strcmp(key, "scope") && strcmp(key, "name") && strcmp(key, "expires_in")))
			return error_new(ERROR_USAGE,
					 "a token cannot have this '%.100s': give "
					 "strings for scope, name and expires_in",
					 key);
	if (!scope_by_name(text_in(wish, "scope"), &scope))
		return error_new(ERROR_USAGE, "a token needs a scope: give participant, write, read or admin");
	if (strlen(text_in(wish, "name") ?: "") > NAME_MAX_BYTES)
		return error_new(ERROR_LIMIT, "the token's name is over the limit of %d bytes: shorten it",
				 NAME_MAX_BYTES);
	return NULL;
}

static struct error *describe(const struct token_hash *hash, const char *project, const json_t *wish, json_t **token)
{
	const char *life = text_in(wish, "expires_in");
	int64_t life_ns = 0, now_ms = clock_wall_ns() / MILLISECOND_NS;
	if (life && (!duration_parse(life, &life_ns) || !life_ns))
		return error_new(ERROR_USAGE, "a token cannot expire in '%.100s': give a duration such as 12h or 90d",
				 life);
	*token =
		json_pack("{ss#sssssssIso}", "id", hash->text, ID_DIGITS, "project", project, "scope",
			  text_in(wish, "scope"), "name", text_in(wish, "name") ?: "", "created_ms", (json_int_t)now_ms,
			  "expires_ms", life ? json_integer(now_ms + life_ns / MILLISECOND_NS) : json_null());
	return NULL;
}

struct error *tokens_create(struct records *records, const char *project, const json_t *wish, json_t **description)
{
	CLEANUP(freep) char *secret = token_new_secret();
	struct token_hash hash = token_hash_of(secret);
	json_auto_t *token = NULL, *others = NULL, *mark = json_object();
	TRY(project_check_name(project));
	TRY(check_wish(wish));
	TRY(describe(&hash, project, wish, &token));
	TRY(gather(records, project, &others));
	if (json_object_size(others) >= PROJECT_MAX_TOKENS)
		return error_new(ERROR_LIMIT, "the project is at the limit of %d tokens: revoke some",
				 PROJECT_MAX_TOKENS);
	/* First, so that a crash in between leaves the server shut. */
	TRY(records_put(records, ever_made, mark));
	TRY(records_put(records, (struct record_name){ TOKEN_KIND, ANY_PROJECT, hash.text }, token));
	json_object_set_new(token, "token", json_string(secret));
	*description = TAKE(token);
	return NULL;
}

static int compare_ages(const void *a, const void *b)
{
	return COMPARE(json_integer_value(json_object_get(*(json_t *const *)a, "created_ms")),
		       json_integer_value(json_object_get(*(json_t *const *)b, "created_ms")));
}

struct error *tokens_list(struct records *records, const char *project, json_t **descriptions)
{
	json_auto_t *tokens = NULL;
	CLEANUP(vec_release) VEC(json_t *) sorted = { 0 };
	const char *hash;
	json_t *token;
	TRY(gather(records, project, &tokens));
	json_object_foreach(tokens, hash, token)
		vec_push(&sorted, token);
	vec_sort(&sorted, compare_ages);
	*descriptions = json_array();
	vec_each(each, &sorted)
		json_array_append(*descriptions, *each);
	return NULL;
}

struct error *tokens_revoke(struct records *records, const char *project, const char *id)
{
	json_auto_t *tokens = NULL;
	const char *hash;
	json_t *token;
	TRY(gather(records, project, &tokens));
	json_object_foreach(tokens, hash, token)
		if (!strcmp(id, text_in(token, "id") ?: ""))
			return records_put(records, (struct record_name){ TOKEN_KIND, ANY_PROJECT, hash }, NULL);
	/* The id is not repeated, since it may be the token itself. */
	return error_new(ERROR_NOT_FOUND, "no token has that id: see 'kernlight token list'");
}

struct error *tokens_find(struct records *records, const struct token_hash *hash, json_t **description)
{
	return records_get(records, (struct record_name){ TOKEN_KIND, ANY_PROJECT, hash->text }, description);
}

struct error *tokens_were_ever_made(struct records *records, bool *were_made)
{
	json_auto_t *mark = NULL;
	TRY(records_get(records, ever_made, &mark));
	*were_made = mark;
	return NULL;
}

struct error *tokens_open_existing(const char *folder, struct records **records)
{
	CLEANUP(freep) char *path = text_format("%s/records.db", folder);
	return access(path, F_OK) && errno == ENOENT ? NULL : records_open(folder, records);
}
