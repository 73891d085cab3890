#include "net/transfer.h"

#include <stdatomic.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/vec.h"
#include "net/credential.h"
#include "net/transfer_failure.h"

#define CONNECT_TIMEOUT_MS 10000L
#define MAX_HEADERS 256
#define MAX_REDIRECTS 5L
#define LONGEST_RETRY_AFTER_S 3600
#define QUOTE_MAX_BYTES 2000

static const struct peer_words server_words = { "start 'kernlight server'", "add --disable-tls or write http://",
						"--ca-file" };

struct transfer {
	struct address address;
	struct peer_words words;
	struct credential token, ca;
	CURL *handle;
	CURLM *driver; /* because only its wait can be woken from another thread */
	bool may_use_proxy;
	atomic_bool is_cancelled;

	/* Of the last exchange. */
	long status;
	VEC(char *) headers;
	char detail[CURL_ERROR_SIZE];
};

/* Where a reply's body goes. */
struct intake {
	struct transfer *transfer;
	const struct transfer_request *request;
	struct buffer *reply;
	size_t size;
	struct error *error;
};

static size_t take_body(char *bytes, size_t one, size_t count, void *context)
{
	struct intake *intake = context;
	size_t size = one * count, limit = intake->request->reply_max_bytes ?: HTTP_REPLY_MAX_BYTES;
	long status = 0;
	curl_easy_getinfo(intake->transfer->handle, CURLINFO_RESPONSE_CODE, &status);
	if (intake->request->stream.take && status == 200)
		intake->error = intake->request->stream.take(intake->request->stream.context, bytes, size);
	else if ((intake->size += size) > limit)
		intake->error =
			error_new(ERROR_LIMIT, "the reply of %s is longer than the limit of %zu bytes: ask for less",
				  intake->transfer->address.url, limit);
	else if (intake->request->reply_fd > 0 && status == 200)
		intake->error = file_write_all(intake->request->reply_fd, bytes, size, "a download");
	else
		buffer_append(intake->reply, bytes, size);
	return intake->error ? 0 : size;
}

static void forget_headers(struct transfer *transfer)
{
	vec_each(header, &transfer->headers)
		free(*header);
	transfer->headers.count = 0;
}

static size_t take_header(char *bytes, size_t one, size_t count, void *context)
{
	struct transfer *transfer = context;
	size_t size = one * count;
	while (size && bytes[size - 1] && strchr(" \t\r\n", bytes[size - 1]))
		size--;
	/* Each reply starts anew: a proxy's and a redirect's come before the one that counts. */
	if (size > 5 && !memcmp(bytes, "HTTP/", 5))
		forget_headers(transfer);
	else if (size && transfer->headers.count < MAX_HEADERS)
		vec_push(&transfer->headers, text_format("%.*s", (int)size, bytes));
	return one * count;
}

static void trust_ca(struct transfer *transfer)
{
	struct curl_blob blob = { transfer->ca.value, strlen(transfer->ca.value), CURL_BLOB_COPY };
	curl_easy_setopt(transfer->handle, CURLOPT_CAINFO_BLOB, &blob);
	curl_easy_setopt(transfer->handle, CURLOPT_CAINFO, NULL);
	curl_easy_setopt(transfer->handle, CURLOPT_CAPATH, NULL);
}

static bool environment_names_proxy(bool is_tls)
{
	const char *const names[] = { is_tls ? "https_proxy" : "http_proxy", is_tls ? "HTTPS_PROXY" : "http_proxy",
				      "all_proxy", "ALL_PROXY" };
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (*(getenv(names[i]) ?: ""))
			return true;
	return false;
}

static void configure(struct transfer *transfer, const struct client_options *options)
{
	CURL *handle = transfer->handle;
	curl_easy_setopt(handle, CURLOPT_USERAGENT, "kernlight/" KERNLIGHT_VERSION);
	curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
	curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->detail);
	curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
	curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, take_header);
	curl_easy_setopt(handle, CURLOPT_HEADERDATA, transfer);
	curl_easy_setopt(handle, CURLOPT_MAXREDIRS, MAX_REDIRECTS);
#if LIBCURL_VERSION_NUM >= 0x075500
	curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS_STR, transfer->address.is_tls ? "https" : "http,https");
#else
	curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS,
			 (long)(CURLPROTO_HTTPS | (transfer->address.is_tls ? 0 : CURLPROTO_HTTP)));
#endif
	curl_easy_setopt(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, options->skips_verification ? 0L : 1L);
	curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, options->skips_verification ? 0L : 2L);
	if (transfer->ca.value)
		trust_ca(transfer);
	/* A proxy could read a token that TLS does not hide. */
	if (transfer->address.is_loopback || (transfer->token.value && !transfer->address.is_tls))
		curl_easy_setopt(handle, CURLOPT_NOPROXY, "*");
	else
		transfer->may_use_proxy = environment_names_proxy(transfer->address.is_tls);
}

struct error *transfer_new(const struct client_options *options, const struct peer_words *words,
			   struct transfer **result)
{
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return error_new(ERROR_SYSTEM, "libcurl does not start: check its installation");
	CLEANUP(transfer_freep) struct transfer *transfer = NEW(struct transfer);
	transfer->words = *(words ?: &server_words);
	TRY(address_parse(options->server, options->disable_tls, &transfer->address));
	TRY(credential_open(&transfer->token, CREDENTIAL_TOKEN, options->token_file));
	TRY(credential_open(&transfer->ca, CREDENTIAL_CA, options->ca_file));
	if (options->token && !transfer->token.value)
		transfer->token.value = text_copy(options->token);
	transfer->handle = curl_easy_init();
	transfer->driver = curl_multi_init();
	if (!transfer->handle || !transfer->driver)
		return error_new(ERROR_SYSTEM,
				 "libcurl has no room for a client: raise the limits on memory and open files");
	configure(transfer, options);
	*result = TAKE(transfer);
	return NULL;
}

void transfer_free(struct transfer *transfer)
{
	if (!transfer)
		return;
	curl_easy_cleanup(transfer->handle);
	curl_multi_cleanup(transfer->driver);
	forget_headers(transfer);
	vec_release(&transfer->headers);
	credential_release(&transfer->token);
	credential_release(&transfer->ca);
	address_release(&transfer->address);
	free(transfer);
	curl_global_cleanup();
}

const struct address *transfer_address(const struct transfer *transfer)
{
	return &transfer->address;
}

bool transfer_has_token(const struct transfer *transfer)
{
	return transfer->token.value;
}

CURL *transfer_handle(struct transfer *transfer)
{
	return transfer->handle;
}

void transfer_cancel(struct transfer *transfer)
{
	transfer->is_cancelled = true;
	curl_multi_wakeup(transfer->driver);
}

bool transfer_pause(struct transfer *transfer, int64_t duration_ns)
{
	int64_t deadline_ns = clock_monotonic_ns() + duration_ns;
	for (int64_t left_ns; !transfer->is_cancelled && (left_ns = deadline_ns - clock_monotonic_ns()) > 0;)
		curl_multi_poll(transfer->driver, NULL, 0, (int)MIN(left_ns / MILLISECOND_NS + 1, 1000), NULL);
	return !transfer->is_cancelled;
}

static CURLcode drive(struct transfer *transfer)
{
	int count = 1;
	CURLMcode state = curl_multi_add_handle(transfer->driver, transfer->handle);
	while (state == CURLM_OK && count && !transfer->is_cancelled) {
		state = curl_multi_perform(transfer->driver, &count);
		if (state == CURLM_OK && count)
			state = curl_multi_poll(transfer->driver, NULL, 0, 1000, NULL);
	}
	const CURLMsg *outcome = curl_multi_info_read(transfer->driver, &count);
	CURLcode code = outcome ? outcome->data.result : CURLE_ABORTED_BY_CALLBACK;
	curl_multi_remove_handle(transfer->driver, transfer->handle);
	return code;
}

static struct curl_slist *headers_for(const struct transfer *transfer, const struct transfer_request *request)
{
	/* An empty Expect saves the round trip that curl otherwise spends before a large body. */
	struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
	for (const char *const *header = request->headers; header && *header; header++)
		headers = curl_slist_append(headers, *header);
	if (!transfer->token.value)
		return headers;
	CLEANUP(freep) char *authorization = text_format("Authorization: Bearer %s", transfer->token.value);
	return curl_slist_append(headers, authorization);
}

static void describe(struct transfer *transfer, const struct transfer_request *request)
{
	CURL *handle = transfer->handle;
	CLEANUP(freep)
	char *url = text_format("%s%s%s", transfer->address.url, !*request->path || *request->path == '/' ? "" : "/",
				request->path);
	curl_easy_setopt(handle, CURLOPT_URL, url);
	curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
	if (request->body) {
		curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->size);
		curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request->body);
	}
	curl_easy_setopt(handle, CURLOPT_NOBODY, (long)(request->method && !strcmp(request->method, "HEAD")));
	curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
	curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, (long)(request->follows_redirects && !transfer->token.value));
	curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)MAX(request->timeout_ns / MILLISECOND_NS, 1));
}

struct error *transfer_run(struct transfer *transfer, const struct transfer_request *request, struct buffer *reply)
{
	credential_refresh(&transfer->token);
	if (credential_refresh(&transfer->ca))
		trust_ca(transfer);
	forget_headers(transfer);
	reply->size = 0;
	transfer->status = 0;
	*transfer->detail = 0;
	struct intake intake = { transfer, request, reply };
	struct curl_slist *headers = headers_for(transfer, request);
	describe(transfer, request);
	curl_easy_setopt(transfer->handle, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(transfer->handle, CURLOPT_WRITEDATA, &intake);
	CURLcode code = drive(transfer);
	curl_easy_setopt(transfer->handle, CURLOPT_HTTPHEADER, NULL);
	curl_slist_free_all(headers);
	if (code == CURLE_OK)
		curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &transfer->status);
	log_debug("%s %s%s with %zu bytes: %ld, %s", request->method ?: "GET", transfer->address.url, request->path,
		  request->size, transfer->status, curl_easy_strerror(code));
	if (code == CURLE_OK || intake.error)
		return intake.error;
	return transfer_failure_explain(&(struct transfer_failure){ transfer->handle, code, transfer->detail,
								    &transfer->address, &transfer->words,
								    transfer->may_use_proxy });
}

long transfer_status(const struct transfer *transfer)
{
	return transfer->status;
}

const char *transfer_header(const struct transfer *transfer, const char *name)
{
	size_t size = strlen(name);
	vec_each(header, &transfer->headers)
		if (!strncasecmp(*header, name, size) && (*header)[size] == ':')
			return *header + size + 1 + strspn(*header + size + 1, " \t");
	return NULL;
}

int64_t transfer_retry_after_ns(const struct transfer *transfer)
{
	const char *text = transfer_header(transfer, "Retry-After"), *date = transfer_header(transfer, "Date");
	int64_t seconds = 0;
	/* A date is by the peer's clock. */
	if (text && !text_to_integer(text, &seconds))
		seconds = curl_getdate(text, NULL) - (date ? curl_getdate(date, NULL) : time(NULL));
	return MIN(MAX(seconds, 0), LONGEST_RETRY_AFTER_S) * SECOND_NS;
}

char *transfer_quote(const struct transfer *transfer, const char *text)
{
	const char *token = transfer->token.value;
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	while (*text && bytes.size < QUOTE_MAX_BYTES) {
		bool is_token = token && *token && text_starts_with(text, token);
		buffer_append(&bytes, is_token ? "[token]" : text, is_token ? strlen("[token]") : 1);
		text += is_token ? strlen(token) : 1;
	}
	struct buffer valid = { 0 };
	text_append_valid(&valid, buffer_text(&bytes), bytes.size);
	return buffer_text(&valid);
}
