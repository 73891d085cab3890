#include "net/credential.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_decoder.h"

#define TOKEN_MAX_BYTES 8192
#define FILE_MAX_BYTES (4u << 20)

static bool is_token(const char *text)
{
	for (const char *at = text; *at; at++)
		if (*at <= ' ' || *at > '~')
			return false;
	return strlen(text) <= TOKEN_MAX_BYTES;
}

/* With a blank for each NUL, which would hide what follows it. */
static char *decoded(const struct buffer *bytes)
{
	struct buffer text = { 0 };
	text_decode(bytes->bytes, bytes->size, &text);
	for (size_t i = 0; i < text.size; i++)
		text.bytes[i] = text.bytes[i] ?: ' ';
	return buffer_text(&text);
}

/* No message quotes the file. */
static struct error *read_token(const char *path, const struct buffer *bytes, char **value)
{
	CLEANUP(freep) char *text = decoded(bytes);
	const char *token = NULL;
	size_t number = 0;
	for (char *rest = text, *line; (line = text_next_line(&rest, &number));) {
		if (token || !is_token(line))
			return error_new(ERROR_USAGE,
					 "%s holds something besides a token: leave only the token, on one line of at "
					 "most 8 KiB",
					 path);
		token = line;
	}
	if (!token)
		return error_new(ERROR_USAGE, "%s holds no token: put one there, from 'kernlight token create'", path);
	*value = text_copy(token);
	return NULL;
}

/* Blanks may be part of it, so only the end of the line is left out. */
static struct error *read_password(const char *path, const struct buffer *bytes, char **value)
{
	CLEANUP(freep) char *text = decoded(bytes);
	size_t size = strcspn(text, "\r\n");
	if (!size || size > TOKEN_MAX_BYTES || text[size + strspn(text + size, " \t\r\n")])
		return error_new(ERROR_USAGE, "%s does not hold one password: leave only that, on the first line",
				 path);
	*value = text_format("%.*s", (int)size, text);
	return NULL;
}

static void bio_freep(BIO **bio)
{
	BIO_free(*bio);
}

static void append_certificate(BIO *out, X509 *certificate)
{
	if (certificate)
		PEM_write_bio_X509(out, certificate);
	X509_free(certificate);
}

/* Certificates that were pasted from YAML are indented. */
static char *without_margins(char *text)
{
	struct buffer out = { 0 };
	size_t number = 0;
	for (char *line; (line = text_next_line(&text, &number));)
		buffer_printf(&out, "%s\n", line);
	return buffer_text(&out);
}

static struct error *read_certificates(const char *path, const struct buffer *bytes, char **value)
{
	CLEANUP(freep) char *text = decoded(bytes), *plain = without_margins(text);
	CLEANUP(bio_freep) BIO *in = BIO_new_mem_buf(plain, -1), *out = BIO_new(BIO_s_mem());
	for (X509 *certificate; (certificate = PEM_read_bio_X509(in, NULL, NULL, ""));)
		append_certificate(out, certificate);
	bool is_whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
	if (!BIO_pending(out) && bytes->size)
		append_certificate(out, d2i_X509(NULL, &(const uint8_t *){ bytes->bytes }, (long)bytes->size));
	ERR_clear_error();
	char *pem;
	int size = (int)BIO_get_mem_data(out, &pem);
	if (!size || !is_whole)
		return error_new(ERROR_USAGE, "%s holds %s: give --ca-file the CA's certificate, as PEM or DER", path,
				 is_whole ? "no certificate" : "a damaged certificate");
	*value = text_format("%.*s", size, pem);
	return NULL;
}

static const struct {
	const char *flag;
	struct error *(*read)(const char *path, const struct buffer *bytes, char **value);
} kinds[] = {
	[CREDENTIAL_TOKEN] = { "--token-file", read_token },
	[CREDENTIAL_CA] = { "--ca-file", read_certificates },
	[CREDENTIAL_PASSWORD] = { "--store-password-file", read_password },
};

/* Gives no value if the file is as it was: parsing a whole bundle of CAs takes some 30 ms. */
static struct error *read_value(struct credential *credential, char **value)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct error *error = file_read_all(credential->path, FILE_MAX_BYTES, &bytes);
	/* Whoever gave the token itself in place of its file must not find it in a log. */
	if (error && error->kind == ERROR_NOT_FOUND && credential->kind == CREDENTIAL_TOKEN &&
	    !strpbrk(credential->path, "/.") && strlen(credential->path) >= 20) {
		error_free(error);
		return error_new(ERROR_USAGE, "--token-file names no file: give it a path, and not the token itself");
	}
	if (error)
		return error_remedy(error, "check %s", kinds[credential->kind].flag);
	uint64_t hash = XXH3_64bits(bytes.bytes, bytes.size);
	if (credential->value && hash == credential->file_hash)
		return NULL;
	TRY(kinds[credential->kind].read(credential->path, &bytes, value));
	credential->file_hash = hash;
	return NULL;
}

struct error *credential_open(struct credential *credential, enum credential_kind kind, const char *path)
{
	*credential = (struct credential){ kind };
	if (!path || !*path)
		return NULL;
	struct stat status;
	credential->path = text_copy(path);
	credential->is_read_once = !stat(path, &status) && !S_ISREG(status.st_mode);
	return read_value(credential, &credential->value);
}

void credential_release(struct credential *credential)
{
	free(TAKE(credential->path));
	free(TAKE(credential->value));
}

bool credential_refresh(struct credential *credential)
{
	if (!credential->path || credential->is_read_once)
		return false;
	CLEANUP(freep) char *value = NULL;
	CLEANUP(error_freep) struct error *error = read_value(credential, &value);
	if (error && !credential->is_failing)
		log_warning("%s (what it held before stays in use)", error->message);
	credential->is_failing = error;
	if (!value || !strcmp(value, credential->value))
		return false;
	log_debug("%s has changed", credential->path);
	free(credential->value);
	credential->value = TAKE(value);
	return true;
}
