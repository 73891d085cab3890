/* What a client and a server say to each other about a file's symbols, as docs/reference/symbols.md describes. */
#pragma once

#include "symbols/debug_file.h"

#define OFFERS_PATH "/api/v1/symbols/offers"
#define PARTS_PATH "/api/v1/symbols/parts"

#define UPLOAD_ID_TEXT_BYTES 33
#define PART_DIGEST_TEXT_BYTES 65
#define VERDICT_PROBLEM_BYTES 256

struct offer {
	char build_id[BUILD_ID_TEXT_BYTES];
	char upload[UPLOAD_ID_TEXT_BYTES]; /* chosen at random by the client */
	enum symbol_quality quality;
	uint64_t size_bytes; /* of what it has to offer: with the quality, this tells one file from another */
	bool insists;	     /* despite another's claim, or an earlier failure */
};

enum verdict_state {
	VERDICT_UNWANTED, /* the server has as good or better */
	VERDICT_WANTED,	  /* the claim is this upload's */
	VERDICT_BUSY,	  /* it is another's, or there is no room for one more */
	VERDICT_INDEXING,
	VERDICT_REFUSED,
	VERDICT_STATE_COUNT,
};

struct verdict {
	enum verdict_state state;
	enum symbol_quality quality; /* of what the server has */
	uint64_t received_bytes;
	char problem[VERDICT_PROBLEM_BYTES];
};

const char *verdict_state_name(enum verdict_state state);
/* SHA-256, in lower-case hexadecimal. */
void part_digest(const void *bytes, size_t size, char digest[PART_DIGEST_TEXT_BYTES]);
