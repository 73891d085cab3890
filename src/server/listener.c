#include "server/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "net/address.h"
#include "net/listen_host.h"

union endpoint {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static in_port_t *port_of(union endpoint *endpoint)
{
	return endpoint->any.sa_family == AF_INET6 ? &endpoint->v6.sin6_port : &endpoint->v4.sin_port;
}

static struct error *resolve(const char *text, union endpoint *endpoint)
{
	const char *colon = strrchr(text, ':');
	int64_t port;
	if (!colon || strchr(text, '/') || !text_to_integer(colon + 1, &port) || port < 0 || port > UINT16_MAX)
		return error_new(ERROR_USAGE, "--listen cannot be '%s': give host:port, as in " SERVER_DEFAULT_LISTEN,
				 text);
	bool has_brackets = text[0] == '[' && colon[-1] == ']';
	CLEANUP(freep) char *host = text_format("%.*s", (int)(colon - text) - 2 * has_brackets, text + has_brackets);
	struct addrinfo *found, hints = { .ai_socktype = SOCK_STREAM };
	int code = getaddrinfo(listen_host(host), NULL, &hints, &found);
	if (code)
		return error_new(ERROR_USAGE, "cannot listen on %s: %s; give --listen an address of this machine", text,
				 gai_strerror(code));
	memcpy(endpoint, found->ai_addr, MIN(found->ai_addrlen, sizeof(*endpoint)));
	freeaddrinfo(found);
	*port_of(endpoint) = htons(port);
	return NULL;
}

/* The host as a URL spells it. */
static char *host_of(const union endpoint *endpoint)
{
	char host[NI_MAXHOST] = "";
	getnameinfo(&endpoint->any, sizeof(*endpoint), host, sizeof(host), NULL, 0, NI_NUMERICHOST);
	return endpoint->any.sa_family == AF_INET6 ? text_format("[%s]", host) : text_copy(host);
}

/* Fills in the port that it got. Returns the socket, or an errno negated. */
static int bind_socket(union endpoint *endpoint)
{
	CLEANUP(closep) int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(*endpoint);
	int yes = 1;
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes)) || bind(fd, &endpoint->any, size) ||
	    listen(fd, SOMAXCONN) || getsockname(fd, &endpoint->any, &size))
		return -errno;
	return take_fd(&fd);
}

static struct error *explain_refusal(const char *address, int number)
{
	const char *remedy = "give --listen an address of this machine";
	if (number == EADDRINUSE)
		remedy = "stop the program that has this port, or give --listen another (port 0 picks a free one)";
	else if (number == EACCES)
		remedy = "give --listen a port above 1023";
	return error_remedy(error_errno(number, "cannot listen on %s", address), "%s", remedy);
}

struct error *listener_open(const struct server_options *options, bool has_tokens, struct listener *listener)
{
	union endpoint endpoint = { 0 };
	TRY(resolve(options->listen, &endpoint));
	CLEANUP(freep) char *host = host_of(&endpoint);
	bool is_loopback = address_is_loopback(host);
	if (!is_loopback && !options->no_auth && !has_tokens)
		return error_new(ERROR_USAGE,
				 "%s is beyond loopback, where anyone who can reach it could read and add profiles: "
				 "give --token-file, make a token with 'kernlight token create', or add --no-auth",
				 options->listen);
	int fd = bind_socket(&endpoint);
	if (fd == -EADDRINUSE && options->takes_any_port) {
		*port_of(&endpoint) = 0;
		fd = bind_socket(&endpoint);
	}
	if (fd < 0)
		return explain_refusal(options->listen, -fd);
	bool takes_v4 = *options->listen == ':' || !strcmp(host, "0.0.0.0");
	const char *reachable = takes_v4 ? "127.0.0.1" : !strcmp(host, "[::]") ? "[::1]" : host;
	if (takes_v4 || !strcmp(host, "[::]"))
		log_info("listening on every address of this machine%s", has_tokens ? "" : ", and asking for no token");
	const char *scheme = options->tls_cert_file ? "https" : "http";
	*listener = (struct listener){ fd, text_format("%s://%s:%d", scheme, reachable, ntohs(*port_of(&endpoint))),
				       is_loopback };
	return NULL;
}
