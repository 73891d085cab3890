#include "kube/pod_access.h"

#include <string.h>

#include "net/address.h"
#include "net/credential.h"
#include "net/participant_token.h"

/* A variable past 128 KiB would keep the init container from starting. */
#define CA_MAX_BYTES 65536

struct pod_access {
	struct address server;
	struct credential token, ca;
	char *lesser_token;
	bool skips_verification;
};

DEFINE_FREEP(pod_access)

struct error *pod_access_new(const struct client_options *options, struct pod_access **result)
{
	*result = NULL;
	if (!options->server)
		return NULL;
	CLEANUP(pod_access_freep) struct pod_access *access = NEW(struct pod_access);
	TRY(address_parse(options->server, options->disable_tls, &access->server));
	TRY(credential_open(&access->token, CREDENTIAL_TOKEN, options->token_file));
	TRY(credential_open(&access->ca, CREDENTIAL_CA, options->ca_file));
	if (strlen(access->ca.value ?: "") > CA_MAX_BYTES)
		return error_new(ERROR_USAGE,
				 "--ca-file is over the limit of %d KiB for pods: keep only the server's CA",
				 CA_MAX_BYTES >> 10);
	access->skips_verification = options->skips_verification;
	*result = TAKE(access);
	return NULL;
}

void pod_access_free(struct pod_access *access)
{
	if (!access)
		return;
	address_release(&access->server);
	credential_release(&access->token);
	credential_release(&access->ca);
	free(access->lesser_token);
	free(access);
}

struct error *pod_access_get(struct pod_access *access, struct pod_destination *destination)
{
	credential_refresh(&access->ca);
	credential_refresh(&access->token);
	const char *token = access->token.value;
	bool is_short = token && strlen(token) < TOKEN_SAFE_BYTES;
	free(access->lesser_token);
	access->lesser_token = token && !is_short ? participant_token_of(token) : NULL;
	*destination = (struct pod_destination){
		.url = access->server.url,
		.token = access->lesser_token,
		.ca = strlen(access->ca.value ?: "") <= CA_MAX_BYTES ? access->ca.value : NULL,
		.skips_verification = access->skips_verification,
	};
	if (is_short)
		return error_new(ERROR_PERMISSION,
				 "the webhook's --token-file is short enough to be guessed from what pods would get: "
				 "give it a write token of at least %d random characters",
				 TOKEN_SAFE_BYTES);
	return NULL;
}
