/* A token, a password or a list of CAs in a file that may be replaced while we run. It owns its texts. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

enum credential_kind {
	CREDENTIAL_TOKEN,
	CREDENTIAL_CA,
	CREDENTIAL_PASSWORD,
};

struct credential {
	enum credential_kind kind;
	char *path;	    /* NULL if there is no file */
	char *value;	    /* the token, or certificates as PEM; NULL for none */
	uint64_t file_hash; /* of the bytes that gave the value */
	bool is_read_once, is_failing;
};

/* A NULL path gives one with no value. Release even after an error. */
struct error *credential_open(struct credential *credential, enum credential_kind kind, const char *path);
void credential_release(struct credential *credential);
/* Reads the file again, and returns whether the value changed. While the file is unusable the last value stays. */
bool credential_refresh(struct credential *credential);
