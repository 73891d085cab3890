/*
 * The tokens that a server has made, among its records. Only a token's hash is kept: it is 192 random bits, so a slow
 * hash would add nothing. A token is described by a JSON object, as in docs/api.md.
 */
#pragma once

#include "server/service.h"

#define PROJECT_MAX_BYTES 63
/* The kinds of record that tokens_find() and tokens_were_ever_made() read. */
#define TOKEN_KIND "token"
#define ACCESS_KIND "access"

/* SHA-256, in hexadecimal. */
struct token_hash {
	char text[65];
};

/* A token and its participant's token have the same hash, so they are found, expire and are revoked together. */
struct token_hash token_hash_of(const char *token);
/* The caller frees it. */
char *token_new_secret(void);
struct error *project_check_name(const char *project);
/* "admin", "read", "write" or "participant". */
const char *scope_name(enum access scope);
/* False for any other name. */
bool scope_by_name(const char *name, enum access *scope);

/* `wish` has "scope", and may have "name" and "expires_in". The description is a new reference, and has "token". */
struct error *tokens_create(struct records *records, const char *project, const json_t *wish, json_t **description);
/* A new array, oldest first. A NULL `project`, here and below, means all of them. */
struct error *tokens_list(struct records *records, const char *project, json_t **descriptions);
struct error *tokens_revoke(struct records *records, const char *project, const char *id);
/* A new reference, or NULL if there is no such token. It may have expired. */
struct error *tokens_find(struct records *records, const struct token_hash *hash, json_t **description);
/* It stays true when the last one is revoked, so that doing so opens no server. */
struct error *tokens_were_ever_made(struct records *records, bool *were_made);
/* Opens the records in a folder, or leaves them NULL if it has none. */
struct error *tokens_open_existing(const char *folder, struct records **records);
