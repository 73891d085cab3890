#include "server/gate.h"

#include <openssl/evp.h>
#include <string.h>
#include <strings.h>
#include <sys/queue.h>

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "formats/json_fields.h"
#include "net/address.h"
#include "net/credential.h"
#include "net/participant_token.h"
#include "server/guesses.h"
#include "server/sessions.h"
#include "server/watched_file.h"

#define WARNING_PAUSE_NS (600 * SECOND_NS)

struct file_token {
	struct credential credential;
	struct watched_file file;
};

struct gate {
	const struct server_options *options;
	bool is_loopback, has_tokens;
	struct file_token admin, reader, writer;
	struct records *records; /* NULL over files */
	/* Unless they are shared: a connection of its own, which only reads, and so never waits for a writer. */
	struct records *own_records;
	char *agent_token;
	struct token_hash agent_hash;
	struct sessions sessions;
	char *cookie_name;
	struct guesses guesses;
	int64_t warned_ns; /* of guessing */
};

const struct watched_kind gate_kinds[] = {
	{ TOKEN_KIND, true }, { SESSION_KIND, true }, { ACCESS_KIND, false }, { 0 }
};

static struct error *look_for_tokens(struct gate *gate)
{
	return gate->has_tokens || !gate->records ? NULL : tokens_were_ever_made(gate->records, &gate->has_tokens);
}

static struct error *open_file_token(struct file_token *token, const char *path)
{
	token->file.path = path;
	return credential_open(&token->credential, CREDENTIAL_TOKEN, path);
}

struct error *gate_open(const struct server_options *options, struct gate **result)
{
	if (options->no_auth && options->token_file)
		return error_new(ERROR_USAGE, "--no-auth and --token-file contradict each other: leave one out");
	if ((options->read_token_file || options->write_token_file) && !options->token_file)
		return error_new(ERROR_USAGE, "a server with tokens in files needs an admin's too: add --token-file");
	CLEANUP(gate_freep) struct gate *gate = NEW(struct gate);
	*gate = (struct gate){ options, .has_tokens = options->token_file, .agent_token = token_new_secret() };
	gate->agent_hash = token_hash_of(gate->agent_token);
	gate->sessions = SESSIONS_NONE;
	/* Browsers share cookies among the ports of a host, where another server may be. */
	unsigned run = 0;
	if (!server_options_share_store(options))
		random_fill(&run, sizeof(run));
	gate->cookie_name = text_format("kernlight_%08x=", run);
	TRY(open_file_token(&gate->admin, options->token_file));
	TRY(open_file_token(&gate->reader, options->read_token_file));
	TRY(open_file_token(&gate->writer, options->write_token_file));
	if (options->data_dir && !server_options_share_store(options))
		TRY(tokens_open_existing(options->data_dir, &gate->own_records));
	gate->records = gate->own_records;
	TRY(look_for_tokens(gate));
	*result = TAKE(gate);
	return NULL;
}

struct error *gate_start(struct gate *gate, bool is_loopback, struct records *records)
{
	const struct server_options *options = gate->options;
	gate->is_loopback = is_loopback;
	if (gate->has_tokens && options->no_auth)
		log_warning("tokens have been made in %s, so callers need one despite --no-auth", options->data_dir);
	if (gate->has_tokens && !is_loopback && !options->tls_cert_file)
		log_warning("tokens will cross the network in plain text: give --tls-cert-file and --tls-key-file, "
			    "unless a proxy ends TLS");
	if (records && records->are_shared)
		gate->sessions.shared = records;
	else if (options->data_dir && !gate->own_records)
		TRY(records_open(options->data_dir, &gate->own_records));
	gate->records = gate->sessions.shared ?: gate->own_records;
	return NULL;
}

void gate_free(struct gate *gate)
{
	if (!gate)
		return;
	credential_release(&gate->admin.credential);
	credential_release(&gate->reader.credential);
	credential_release(&gate->writer.credential);
	records_free(gate->own_records);
	sessions_release(&gate->sessions);
	free(gate->agent_token);
	free(gate->cookie_name);
	free(gate);
}

bool gate_has_tokens(const struct gate *gate)
{
	return gate->has_tokens;
}

const char *gate_agent_token(const struct gate *gate)
{
	return gate->agent_token;
}

/* What follows the scheme in Authorization; NULL for another scheme. */
static const char *authorization(const struct request *request, const char *scheme)
{
	const char *header = request_header(request, "Authorization");
	size_t size = strlen(scheme);
	return header && !strncasecmp(header, scheme, size) ? header + size + strspn(header + size, " ") : NULL;
}

/* A name in --allowed-hosts stands for itself, and for itself with any port. */
static bool is_allowed(const struct gate *gate, const char *authority)
{
	for (const char *name = gate->options->allowed_hosts ?: ""; *(name += strspn(name, ", "));) {
		size_t size = strcspn(name, ", ");
		if (!strncasecmp(name, authority, size) && (!authority[size] || authority[size] == ':'))
			return true;
		name += size;
	}
	return false;
}

static bool is_own_page(const struct gate *gate, const struct request *request, const char *origin)
{
	const char *host = request_header(request, "Host"), *authority = strstr(origin, "://");
	/* No page can set this header, and it stays true through a proxy that changes Host. */
	if (!strcmp(request_header(request, "Sec-Fetch-Site") ?: "", "same-origin"))
		return true;
	if (!authority)
		return false;
	authority += strlen("://");
	return (host && !strcasecmp(authority, host)) || is_allowed(gate, authority);
}

struct error *gate_check_page(const struct gate *gate, const struct request *request)
{
	const char *origin = request_header(request, "Origin");
	if (origin && !is_own_page(gate, request, origin))
		return error_new(ERROR_PERMISSION,
				 "pages from %.200s may not call this server: open its own page, or give the server "
				 "--allowed-hosts if that is its proxy",
				 origin);
	return NULL;
}

/* Any web page can make a browser call loopback: under its own name, by rebinding DNS, or from its own origin. */
struct error *gate_check_origin(const struct gate *gate, const struct request *request, const char *method)
{
	const char *host = request_header(request, "Host");
	if (gate->is_loopback && host && !address_is_loopback(host) && !is_allowed(gate, host))
		return error_new(
			ERROR_PERMISSION,
			"this server is on loopback and does not answer to the name '%.200s': use localhost or "
			"127.0.0.1, or give the server --allowed-hosts",
			host);
	/* Elsewhere another site can neither read a reply nor send a bearer token, since CORS is never granted. */
	bool is_harmless = !gate->is_loopback && (!strcmp(method, "GET") || authorization(request, "Bearer "));
	return is_harmless ? NULL : gate_check_page(gate, request);
}

/* The password is the token, or the user if there is none. The caller frees it. */
static char *basic_token(const char *base64)
{
	CLEANUP(freep) char *pair = memory_new(strlen(base64) + 1, 1);
	if (EVP_DecodeBlock((unsigned char *)pair, (const unsigned char *)base64, strlen(base64)) < 0)
		return text_copy("");
	char *password = strchrnul(pair, ':');
	if (*password)
		*password++ = 0;
	return text_copy(*password ? password : pair);
}

/* HTTP/2 may send each cookie in a header of its own. The caller frees it. */
static char *find_cookie(const struct gate *gate, const struct request *request)
{
	const struct evkeyval *header;
	TAILQ_FOREACH(header, &request->headers, next) {
		const char *found = strcasecmp(header->key, "Cookie") ? NULL : strstr(header->value, gate->cookie_name);
		if (!found)
			continue;
		found += strlen(gate->cookie_name);
		return text_format("%.*s", (int)strcspn(found, "; "), found);
	}
	return NULL;
}

static void set_project(struct caller *caller, const char *project)
{
	snprintf(caller->project, sizeof(caller->project), "%s", project);
}

/* A short one has no participant's token, by way of which it could be guessed at full speed. */
static bool is_file_token(struct file_token *token, const struct token_hash *hash, bool is_lesser)
{
	if (!token->credential.value)
		return false;
	if (watched_file_is_due(&token->file) || token->credential.is_failing)
		credential_refresh(&token->credential);
	if (is_lesser && strlen(token->credential.value) < TOKEN_SAFE_BYTES)
		return false;
	return !strcmp(token_hash_of(token->credential.value).text, hash->text);
}

static struct error *refuse_unknown(void)
{
	return error_new(ERROR_PERMISSION, "the token is not known to this server, or has been revoked: check it, "
					   "or make another with 'kernlight token create'");
}

/* Only hashes are compared, so the time taken tells nothing of a token. ERROR_PERMISSION if it is no good. */
static struct error *look_up(struct gate *gate, struct token_hash hash, bool is_lesser, struct caller *caller)
{
	*caller = (struct caller){ PROOF_TOKEN, ACCESS_WRITE, .project = PROJECT_DEFAULT, .token = hash };
	/* In this order, a token that is in two files by mistake never lets the fleet read. */
	if (!strcmp(hash.text, gate->agent_hash.text) || is_file_token(&gate->writer, &hash, is_lesser))
		return NULL;
	if (is_file_token(&gate->reader, &hash, is_lesser)) {
		caller->scope = ACCESS_READ;
		return NULL;
	}
	if (is_file_token(&gate->admin, &hash, is_lesser)) {
		caller->scope = ACCESS_ADMIN;
		caller->has_all_projects = true;
		return NULL;
	}
	json_auto_t *token = NULL;
	if (gate->records)
		TRY(tokens_find(gate->records, &hash, &token));
	const char *project = json_string_value(json_object_get(token, "project"));
	const json_t *expiry = json_object_get(token, "expires_ms");
	if (!project || !scope_by_name(json_string_value(json_object_get(token, "scope")), &caller->scope))
		return refuse_unknown();
	if (json_is_integer(expiry) && clock_wall_ns() / MILLISECOND_NS >= json_integer_value(expiry))
		return error_new(ERROR_PERMISSION, "the token has expired: make another with 'kernlight token create'");
	set_project(caller, project);
	return NULL;
}

/* Long tokens are never refused for others' guesses, so nobody can lock a fleet out. */
static struct error *look_up_short(struct gate *gate, struct token_hash hash, struct caller *caller)
{
	int64_t now_ns = clock_monotonic_ns();
	if (guesses_allow(&gate->guesses, now_ns)) {
		struct error *error = look_up(gate, hash, false, caller);
		if (error && error->kind == ERROR_PERMISSION)
			guesses_add(&gate->guesses, &hash, now_ns);
		return error;
	}
	struct error *refusal = error_new(ERROR_LIMIT,
					  "after many wrong tokens, those of under %d characters are tried only once "
					  "a second: use a longer one, which is never slowed",
					  TOKEN_SAFE_BYTES);
	if (!gate->warned_ns || now_ns - gate->warned_ns > WARNING_PAUSE_NS) {
		log_warning("%s", refusal->message);
		gate->warned_ns = now_ns;
	}
	return refusal;
}

static struct error *check_token(struct gate *gate, const char *token, struct caller *caller)
{
	if (strlen(token) < TOKEN_SAFE_BYTES)
		return look_up_short(gate, token_hash_of(token), caller);
	bool is_lesser = token_is_participants(token);
	TRY(look_up(gate, token_hash_of(token), is_lesser, caller));
	if (!is_lesser)
		return NULL;
	if (caller->scope == ACCESS_READ)
		return refuse_unknown();
	caller->scope = ACCESS_PARTICIPANT;
	caller->has_all_projects = false;
	return NULL;
}

/* A session outranks a password, which may be meant for a proxy. Its scope is read, whatever its token's is. */
static struct error *authenticate(struct gate *gate, const struct request *request, struct caller *caller)
{
	const char *bearer = authorization(request, "Bearer "), *basic = authorization(request, "Basic ");
	if (bearer)
		return check_token(gate, bearer, caller);
	CLEANUP(freep) char *cookie = find_cookie(gate, request);
	json_auto_t *session = NULL;
	if (cookie)
		TRY(sessions_find(&gate->sessions, cookie, &session));
	if (session) {
		struct token_hash token;
		snprintf(token.text, sizeof(token.text), "%s", field_text(session, "token"));
		TRY(look_up(gate, token, false, caller));
		*caller = (struct caller){ PROOF_SESSION, ACCESS_READ,
					   .is_admins_session = caller->scope == ACCESS_ADMIN };
		set_project(caller, field_text(session, "project"));
		return NULL;
	}
	if (!basic)
		return error_new(ERROR_PERMISSION, "this server needs a token: give kernlight --token-file, send "
						   "'Authorization: Bearer TOKEN', or sign in on the page");
	CLEANUP(freep) char *token = basic_token(basic);
	return check_token(gate, token, caller);
}

static struct error *choose_project(const struct request *request, struct caller *caller)
{
	const char *named = request_parameter(request, "project") ?: request_header(request, "Kernlight-Project");
	if (!named)
		return NULL;
	TRY(project_check_name(named));
	if (!caller->has_all_projects && strcmp(named, caller->project))
		return error_new(ERROR_PERMISSION, "the token is for the project '%s': use one for '%s'",
				 caller->project, named);
	caller->has_named_project = true;
	set_project(caller, named);
	return NULL;
}

struct error *gate_identify(struct gate *gate, const struct request *request, struct caller *caller,
			    struct reply *reply)
{
	*caller = (struct caller){ PROOF_NONE, ACCESS_ADMIN, .has_all_projects = true, .project = PROJECT_DEFAULT };
	TRY(look_for_tokens(gate));
	struct error *error = gate->has_tokens ? authenticate(gate, request, caller) : NULL;
	if (error && error->kind == ERROR_PERMISSION) {
		/* Not Basic, which would make a browser show its own prompt and then send the answer for any site. */
		reply_add_header(reply, "WWW-Authenticate", "Bearer realm=\"kernlight\"");
		reply->status = 401;
	}
	if (error && error->kind == ERROR_LIMIT)
		reply->status = 429;
	return error ?: choose_project(request, caller);
}

static struct error *caller_check(const struct caller *caller, enum access access)
{
	if (access == ACCESS_OPEN || caller->scope == ACCESS_ADMIN || caller->scope == access ||
	    (caller->scope == ACCESS_WRITE && access == ACCESS_PARTICIPANT))
		return NULL;
	return error_new(
		ERROR_PERMISSION,
		"the token's scope is %s, and this needs %s: make one with 'kernlight token create --scope %s'",
		scope_name(caller->scope), scope_name(access), scope_name(access));
}

/* A form cannot set the header, and another origin's script needs CORS for it, which is never granted. */
struct error *gate_check_route(const struct request *request, const struct route *route)
{
	if (route->is_for_page && request->caller->is_admins_session && request_header(request, "Kernlight-Page"))
		return NULL;
	return caller_check(request->caller, route->access);
}

/* With no Path, it goes to the folder of the address as the browser sees it, whatever a proxy has stripped. */
static void set_cookie(const struct gate *gate, const struct request *request, const char *value, struct reply *reply)
{
	const char *origin = request_header(request, "Origin");
	bool is_secure = origin ? text_starts_with(origin, "https:") : !!gate->options->tls_cert_file;
	CLEANUP(freep)
	char *cookie = text_format("%s%s; Max-Age=%d; HttpOnly; SameSite=Strict%s", gate->cookie_name, value,
				   *value ? SESSION_LIFE_S : 0, is_secure ? "; Secure" : "");
	reply_add_header(reply, "Set-Cookie", cookie);
}

struct error *gate_sign_in(struct gate *gate, const struct request *request, struct reply *reply)
{
	if (request->caller->proof != PROOF_TOKEN)
		return error_new(ERROR_USAGE,
				 "signing in takes a token, on a server that has them: send it as a bearer");
	CLEANUP(freep) char *value = NULL;
	TRY(sessions_begin(&gate->sessions, &request->caller->token, request->project, &value));
	set_cookie(gate, request, value, reply);
	return NULL;
}

struct error *gate_sign_out(struct gate *gate, const struct request *request, struct reply *reply)
{
	CLEANUP(freep) char *cookie = find_cookie(gate, request);
	set_cookie(gate, request, "", reply);
	return cookie ? sessions_end(&gate->sessions, cookie) : NULL;
}
