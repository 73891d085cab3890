/*
 * Each token has a lesser one, which can only take part in captures. It is a hash of the token, so whoever holds the
 * token can make it without the server, and it gives the token away no more than any hash does.
 */
#pragma once

#include <stdbool.h>

/* One that is shorter may have been chosen by a person, and so may be found by trying. */
#define TOKEN_SAFE_BYTES 32

bool token_is_participants(const char *token);
/* The caller frees it. That of a participant's token is that token. */
char *participant_token_of(const char *token);
