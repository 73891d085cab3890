#include "net/participant_token.h"

#include <openssl/sha.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define PREFIX "klp_"

bool token_is_participants(const char *token)
{
	return text_starts_with(token, PREFIX) && strlen(token) == strlen(PREFIX) + 2 * (size_t)SHA256_DIGEST_LENGTH;
}

char *participant_token_of(const char *token)
{
	if (token_is_participants(token))
		return text_copy(token);
	CLEANUP(freep) char *marked = text_format(PREFIX "%s", token);
	uint8_t digest[SHA256_DIGEST_LENGTH];
	SHA256((const uint8_t *)marked, strlen(marked), digest);
	struct buffer lesser = { 0 };
	buffer_string(&lesser, PREFIX);
	for (size_t i = 0; i < sizeof(digest); i++)
		buffer_printf(&lesser, "%02x", digest[i]);
	return buffer_text(&lesser);
}
