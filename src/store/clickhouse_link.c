#include "store/clickhouse_link.h"

#include <pthread.h>
#include <string.h>

#include "base/text.h"
#include "base/vec.h"
#include "net/credential.h"
#include "net/transfer.h"

#define SCHEME "clickhouse://"
#define TLS_SCHEME "clickhouses://" /* which insists on TLS, on loopback too */
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define QUOTE_MAX_CHARACTERS 400

static const struct peer_words words = { "start ClickHouse", "add --store-disable-tls", "--store-ca-file" };

struct node {
	char *server;
	VEC(struct transfer *) idle; /* as many as threads have used at once */
};

struct clickhouse_link {
	char *user, *database, *ca_file;
	bool disable_tls;
	VEC(struct node) nodes;

	pthread_mutex_t lock; /* over these, and the idle connections */
	struct credential password;
	size_t chosen;
};

static bool is_name(const char *text)
{
	return *text && !text[strspn(text, NAME_LETTERS)];
}

/* No message quotes the URL, which may hold a password. */
static struct error *parse_url(struct clickhouse_link *link, const char *url)
{
	bool is_tls = text_starts_with(url, TLS_SCHEME);
	const char *start = is_tls || text_starts_with(url, SCHEME) ? strstr(url, "//") + 2 : "";
	const char *at = strrchr(start, '@'), *host = at ? at + 1 : start, *slash = strchr(host, '/');
	if (at && memchr(start, ':', at - start))
		return error_new(ERROR_USAGE, "--store holds a password, which every user of this machine can read: "
					      "put it in a file, and give --store-password-file");
	for (size_t size; slash && (size = strcspn(host, ",/")) && host < slash; host += size + 1)
		vec_push(&link->nodes,
			 (struct node){ text_format("%s%.*s", is_tls ? "https://" : "", (int)size, host) });
	if (!slash || host <= slash || !is_name(host))
		return error_new(ERROR_USAGE, "--store is not " SCHEME "[USER@]HOST:PORT/DATABASE: give ClickHouse's "
					      "HTTP port, and a database named with letters, digits, _ and -");
	link->user = at ? text_format("%.*s", (int)(at - start), start) : text_copy("default");
	link->database = text_copy(host);
	return NULL;
}

static struct error *add_connection(struct clickhouse_link *link, struct node *node)
{
	struct client_options options = { .server = node->server,
					  .ca_file = link->ca_file,
					  .disable_tls = link->disable_tls };
	struct transfer *transfer;
	TRY(transfer_new(&options, &words, &transfer));
	CURL *handle = transfer_handle(transfer);
	curl_easy_setopt(handle, CURLOPT_USERNAME, link->user);
	/* A proxy could read a password that TLS does not hide. */
	if (!transfer_address(transfer)->is_tls)
		curl_easy_setopt(handle, CURLOPT_NOPROXY, "*");
	vec_push(&node->idle, transfer);
	return NULL;
}

struct error *clickhouse_link_new(const struct clickhouse_options *options, struct clickhouse_link **result)
{
	struct clickhouse_link *link = *result = NEW(struct clickhouse_link);
	*link = (struct clickhouse_link){ .ca_file = options->ca_file ? text_copy(options->ca_file) : NULL,
					  .disable_tls = options->disable_tls,
					  .lock = PTHREAD_MUTEX_INITIALIZER };
	TRY(parse_url(link, options->url));
	if (options->cluster && !is_name(options->cluster))
		return error_new(ERROR_USAGE, "--store-cluster cannot be '%s': use letters, digits, _ and -",
				 options->cluster);
	if (!options->cluster && link->nodes.count > 1)
		return error_new(ERROR_USAGE, "--store names several nodes, which would each keep data of their own: "
					      "give --store-cluster, or one node");
	vec_each(node, &link->nodes)
		TRY(add_connection(link, node));
	return credential_open(&link->password, CREDENTIAL_PASSWORD, options->password_file);
}

void clickhouse_link_free(struct clickhouse_link *link)
{
	if (!link)
		return;
	vec_each(node, &link->nodes) {
		vec_each(transfer, &node->idle)
			transfer_free(*transfer);
		vec_release(&node->idle);
		free(node->server);
	}
	vec_release(&link->nodes);
	credential_release(&link->password);
	free(link->user);
	free(link->database);
	free(link->ca_file);
	free(link);
}

const char *clickhouse_link_database(const struct clickhouse_link *link)
{
	return link->database;
}

size_t clickhouse_link_node_count(const struct clickhouse_link *link)
{
	return link->nodes.count;
}

struct loan {
	struct node *node;
	struct transfer *transfer;
};

static struct error *borrow(struct clickhouse_link *link, struct loan *loan)
{
	pthread_mutex_lock(&link->lock);
	struct node *node = &link->nodes.items[link->chosen];
	struct error *error = node->idle.count ? NULL : add_connection(link, node);
	if (!error) {
		*loan = (struct loan){ node, node->idle.items[--node->idle.count] };
		credential_refresh(&link->password);
		curl_easy_setopt(transfer_handle(loan->transfer), CURLOPT_PASSWORD, link->password.value ?: "");
	}
	pthread_mutex_unlock(&link->lock);
	return error;
}

static void give_back(struct clickhouse_link *link, struct loan loan, bool has_replied)
{
	pthread_mutex_lock(&link->lock);
	vec_push(&loan.node->idle, loan.transfer);
	if (!has_replied && loan.node == &link->nodes.items[link->chosen])
		link->chosen = (link->chosen + 1) % link->nodes.count;
	pthread_mutex_unlock(&link->lock);
}

static enum refusal refusal_in(const char *text)
{
	const char *code = strstr(text, "Code: ");
	return code ? (int)strtoul(code + strlen("Code: "), NULL, 10) : 0;
}

static struct error *explain_refusal(const struct transfer *transfer, const char *text)
{
	const char *url = transfer_address(transfer)->url;
	if (refusal_in(text) == REFUSAL_STALE_REPLICAS || refusal_in(text) == REFUSAL_THROW_IF)
		return error_new(ERROR_UNAVAILABLE,
				 "ClickHouse at %s would answer from a replica that lacks data: wait for it to catch "
				 "up, and start any that is down",
				 url);
	long status = transfer_status(transfer);
	const char *remedy = status == 401 || status == 403 || strstr(text, "assword")
				     ? "check the user in --store, its rights, and --store-password-file"
				     : "check that every shard and replica is up, and read ClickHouse's log";
	CLEANUP(freep) char *said = transfer_quote(transfer, text);
	said[strcspn(said, "\n")] = 0;
	CLEANUP(buffer_release) struct buffer brief = { 0 };
	text_append_valid(&brief, said, MIN(strlen(said), QUOTE_MAX_CHARACTERS));
	return error_new(ERROR_UNAVAILABLE, "ClickHouse at %s answered %ld (%s): %s", url, status, buffer_text(&brief),
			 remedy);
}

struct error *clickhouse_link_post(struct clickhouse_link *link, struct link_request request, struct buffer *reply,
				   struct link_outcome *outcome)
{
	struct loan loan;
	*outcome = (struct link_outcome){ 0 };
	TRY(borrow(link, &loan));
	struct transfer_request post = {
		.method = "POST",
		.path = request.path,
		.headers = (const char *const[]){ "Content-Type: application/octet-stream", NULL },
		.body = request.body,
		.size = request.size,
		.timeout_ns = request.timeout_ns,
	};
	struct error *error = transfer_run(loan.transfer, &post, reply);
	long connections = 0;
	curl_easy_getinfo(transfer_handle(loan.transfer), CURLINFO_NUM_CONNECTS, &connections);
	outcome->has_connected = connections;
	if (error) {
		outcome->refusal = error->kind == ERROR_UNAVAILABLE ? REFUSAL_NO_REPLY : 0;
		error = error_wrap(error, "ClickHouse");
	} else if (transfer_status(loan.transfer) != 200) {
		outcome->refusal = refusal_in(buffer_text(reply));
		error = explain_refusal(loan.transfer, buffer_text(reply));
	}
	give_back(link, loan, outcome->refusal != REFUSAL_NO_REPLY);
	return error;
}
