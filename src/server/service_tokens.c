/* An admin's routes for the tokens of a project. */
#include "server/gate.h"

/* Else anyone could lock the owner out of an open server. */
static struct error *check_has_token(const struct request *request)
{
	if (request->caller->proof == PROOF_NONE)
		return error_new(ERROR_PERMISSION,
				 "this server has no tokens, and so no admin: start it with --token-file, or run "
				 "'kernlight token create --data-dir DIR' on its machine");
	return NULL;
}

/* NULL for all of them. */
static const char *project_in_view(const struct request *request)
{
	return request->caller->has_all_projects && !request->caller->has_named_project ? NULL : request->project;
}

static struct error *list_tokens(const struct request *request, struct reply *reply)
{
	json_t *tokens;
	TRY(check_has_token(request));
	TRY(tokens_list(request->state, project_in_view(request), &tokens));
	return reply_json(reply, json_pack("{so}", "tokens", tokens));
}

static struct error *create_token(const struct request *request, struct reply *reply)
{
	TRY(check_has_token(request));
	json_auto_t *wish = json_loadb((const char *)request->body.bytes, request->body.size, 0, NULL);
	json_t *token;
	if (!json_is_object(wish))
		return error_new(ERROR_USAGE, "the body is not a JSON object: send one such as {\"scope\": \"write\"}");
	TRY(tokens_create(request->state, request->project, wish, &token));
	return reply_json(reply, token);
}

static struct error *revoke_token(const struct request *request, struct reply *reply)
{
	TRY(check_has_token(request));
	TRY(tokens_revoke(request->state, project_in_view(request), request->rest));
	return reply_json(reply, json_pack("{sb}", "revoked", true));
}

static struct error *start(const struct service_context *context, void **state)
{
	*state = context->records;
	return NULL;
}

/* On the control lane, so that no flood of batches, queries or files keeps its sender's token from being revoked. */
static const struct route routes[] = {
	{ "GET", "/api/v1/tokens", ACCESS_ADMIN, LANE_CONTROL, list_tokens },
	{ "POST", "/api/v1/tokens", ACCESS_ADMIN, LANE_CONTROL, create_token },
	{ "DELETE", "/api/v1/tokens/", ACCESS_ADMIN, LANE_CONTROL, revoke_token },
	{ 0 },
};

const struct service tokens_service = { routes, .needs_store = true, .start = start };
