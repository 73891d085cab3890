#include "server/server.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <event2/thread.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>

#include "base/folder.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/assets.h"
#include "server/exchange.h"
#include "server/listener.h"

#define EXPIRY_PERIOD_S 60
#define MAX_CONNECTIONS 2048
#define MAX_POLLERS 16384
/* For databases, symbol files, and the agent of `up`. */
#define SPARE_DESCRIPTORS 256
/* For the replies of the last requests to leave. */
#define STOP_DELAY_US 10000

static const struct workers_limits query_limits = { .threads = 2, .tasks = 64 };
static const struct workers_limits ingest_limits = { .threads = 2, .tasks = 1024 };
/* These mostly wait for ClickHouse, and their batches share one insert. */
static const struct workers_limits shared_ingest_limits = { .threads = 64, .tasks = 1024 };
/* The webhook's, which mostly wait for Kubernetes' API server. */
static const struct workers_limits sole_ingest_limits = { .threads = 8, .tasks = 1024 };
static const struct workers_limits bulk_limits = { .threads = 2, .tasks = 64 };
/* A whole fleet answers an order at once. */
static const struct workers_limits control_limits = { .threads = 2, .tasks = 8192 };

static const struct quota quotas[QUOTA_COUNT] = {
	[LANE_QUERY] = { "query_bodies", 4u << 20 },
	[LANE_INGEST] = { "ingest_bodies", 36u << 20 },
	[LANE_BULK] = { "bulk_bodies", 20u << 20 },
	[LANE_CONTROL] = { "control_bodies", 32u << 20 },
	[LANE_AT_ONCE] = { "other_bodies", 2u << 20 },
	[QUOTA_HEADS] = { "heads", 16u << 20 },
	[QUOTA_REPLIES] = { "replies", 32u << 20, .grace_ns = 5 * SECOND_NS },
	[QUOTA_CONNECTIONS] = { "connections", MAX_CONNECTIONS },
	[QUOTA_HANDSHAKES] = { "handshakes", 256, .grace_ns = SECOND_NS },
	[QUOTA_POLLS] = { "polls", 48u << 20 },
	[QUOTA_POLLERS] = { "pollers", MAX_POLLERS },
};

struct server {
	struct task expiry; /* first, so that the task leads back to the server */
	atomic_bool is_expiring;
	struct event *expiry_timer, *sweep_timer;
	struct server_options options; /* the caller's, made whole */
	char *default_folder, *base_path;
	struct listener listener;
	struct site site;
	struct evconnlistener *acceptor;
	pthread_t thread;
	bool is_serving;
};

static void expire(struct task *task, bool is_stopping)
{
	struct server *server = (struct server *)task;
	if (!is_stopping)
		services_tend(server->site.services);
	server->is_expiring = false;
}

static void on_expiry_due(evutil_socket_t fd, short events, void *context)
{
	(void)fd, (void)events;
	struct server *server = context;
	if (!atomic_exchange(&server->is_expiring, true) &&
	    !workers_submit(server->site.lanes[LANE_BULK], &server->expiry))
		server->is_expiring = false;
}

static bool schedule_expiry(struct server *server, int64_t retention_ns)
{
	struct timeval period = { .tv_sec = MIN(retention_ns / SECOND_NS / 4 + 1, EXPIRY_PERIOD_S) };
	server->expiry.run = expire;
	server->expiry_timer = event_new(server->site.loop, -1, EV_PERSIST, on_expiry_due, server);
	/* Once at the start too, for a server that never runs for a whole period. */
	return server->expiry_timer && !event_add(server->expiry_timer, &period) &&
	       !event_base_once(server->site.loop, -1, EV_TIMEOUT, on_expiry_due, server, NULL);
}

static void resume_accepting(evutil_socket_t fd, short events, void *acceptor)
{
	(void)fd, (void)events;
	evconnlistener_enable(acceptor);
}

/* With no descriptor to spare, the waiting connection would wake the loop without end. */
static void pause_accepting(struct evconnlistener *acceptor, void *context)
{
	(void)context;
	CLEANUP(error_freep) struct error *error = error_errno(errno, "cannot accept a connection");
	log_warning("%s; raise the limit on open files (ulimit -n)", error->message);
	if (!event_base_once(evconnlistener_get_base(acceptor), -1, EV_TIMEOUT, resume_accepting, acceptor,
			     &(struct timeval){ .tv_sec = 1 }))
		evconnlistener_disable(acceptor);
}

static void on_accepted(struct evconnlistener *acceptor, evutil_socket_t fd, struct sockaddr *peer, int size,
			void *site)
{
	connection_accept(site, fd, peer, size);
	/* One at each turn of the loop, so that a crowd neither holds up the others nor outruns the closing of the old.
	 */
	if (!event_base_once(evconnlistener_get_base(acceptor), -1, EV_TIMEOUT, resume_accepting, acceptor, NULL))
		evconnlistener_disable(acceptor);
}

static void on_sweep_due(evutil_socket_t fd, short events, void *context)
{
	(void)fd, (void)events;
	struct site *site = context;
	connections_sweep(site);
	if (site->tls)
		tls_refresh(site->tls);
}

/* Raises the soft limit on open files as far as is needed and allowed. */
static size_t affordable_connections(void)
{
	struct rlimit files = { 0 };
	getrlimit(RLIMIT_NOFILE, &files);
	struct rlimit wanted = { MIN(files.rlim_max, MAX_CONNECTIONS + MAX_POLLERS + SPARE_DESCRIPTORS),
				 files.rlim_max };
	if (wanted.rlim_cur > files.rlim_cur && !setrlimit(RLIMIT_NOFILE, &wanted))
		files = wanted;
	return MIN(MAX_CONNECTIONS + MAX_POLLERS, files.rlim_cur - MIN(SPARE_DESCRIPTORS, files.rlim_cur / 2));
}

/* EV_READ stands for news, and a timeout for the next turn at the same news. */
static void on_news(evutil_socket_t fd, short events, void *context)
{
	(void)fd;
	struct site *site = context;
	if (exchanges_review_polls(site, events & EV_READ))
		event_add(site->news, &(struct timeval){ .tv_usec = 1 });
}

void site_announce(struct site *site)
{
	event_active(site->news, EV_READ, 0);
}

/* Before the services, whose threads may have news at once. */
static bool create_loop(struct site *site)
{
	return !evthread_use_pthreads() && (site->loop = event_base_new()) &&
	       (site->news = event_new(site->loop, -1, 0, on_news, site));
}

static bool prepare_loop(struct server *server)
{
	struct site *site = &server->site;
	server->acceptor =
		evconnlistener_new(site->loop, on_accepted, site, LEV_OPT_CLOSE_ON_EXEC, 0, server->listener.fd);
	server->sweep_timer = event_new(site->loop, -1, EV_PERSIST, on_sweep_due, site);
	if (!server->acceptor || !server->sweep_timer)
		return false;
	evconnlistener_set_error_cb(server->acceptor, pause_accepting);
	memcpy(site->quotas, quotas, sizeof(quotas));
	size_t affordable = affordable_connections();
	site->quotas[QUOTA_CONNECTIONS].limit = MIN(affordable, MAX_CONNECTIONS);
	site->quotas[QUOTA_POLLERS].limit = affordable - site->quotas[QUOTA_CONNECTIONS].limit;
	return !event_add(server->sweep_timer, &(struct timeval){ .tv_sec = 1 });
}

static void *serve(void *loop)
{
	event_base_loop(loop, EVLOOP_NO_EXIT_ON_EMPTY);
	return NULL;
}

static struct workers_limits ingest_limits_for(const struct server_options *options)
{
	if (options->sole_service)
		return sole_ingest_limits;
	return server_options_share_store(options) ? shared_ingest_limits : ingest_limits;
}

static struct error *start_threads(struct server *server)
{
	TRY(workers_new("kernlight-query", query_limits, &server->site.lanes[LANE_QUERY]));
	TRY(workers_new("kernlight-store", ingest_limits_for(&server->options), &server->site.lanes[LANE_INGEST]));
	TRY(workers_new("kernlight-bulk", bulk_limits, &server->site.lanes[LANE_BULK]));
	TRY(workers_new("kernlight-ctl", control_limits, &server->site.lanes[LANE_CONTROL]));
	int number = pthread_create(&server->thread, NULL, serve, server->site.loop);
	if (number)
		return error_remedy(error_errno(number, "cannot start serving"), "raise the limit on processes");
	pthread_setname_np(server->thread, "kernlight-http");
	server->is_serving = true;
	return NULL;
}

/* SIGPIPE is among those blocked, which makes a write to a closed connection a plain error. */
static struct error *start_without_signals(struct server *server)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	struct error *error = start_threads(server);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}

static bool has_store(const struct server_options *options)
{
	return !options->file_count && !options->sole_service;
}

/* A base path gets one slash before it and none after. */
static struct error *complete_options(struct server *server)
{
	struct server_options *options = &server->options;
	if (has_store(options) && !options->data_dir)
		TRY(folder_default("server", &server->default_folder));
	options->data_dir = options->data_dir ?: server->default_folder;
	const char *base = options->base_path ?: "";
	if (strpbrk(base, " :?#"))
		return error_new(ERROR_USAGE, "--base-path cannot be '%s': give only a path, as in /kernlight", base);
	base += strspn(base, "/");
	int size = strlen(base);
	while (size && base[size - 1] == '/')
		size--;
	options->base_path = server->base_path = size ? text_format("/%.*s", size, base) : NULL;
	return NULL;
}

/* What can be refused comes before what makes files. */
static struct error *open_site(struct server *server)
{
	const struct server_options *options = &server->options;
	struct site *site = &server->site;
	site->options = options;
	site->policy = assets_policy();
	if (options->tls_cert_file || options->tls_key_file)
		TRY(tls_open(options->tls_cert_file, options->tls_key_file, &site->tls));
	TRY(gate_open(options, &site->gate));
	TRY(listener_open(options, gate_has_tokens(site->gate), &server->listener));
	TRY(services_start(options, site, &site->services));
	return gate_start(site->gate, server->listener.is_loopback, services_context(site->services)->records);
}

struct error *server_start(const struct server_options *options, struct server **result)
{
	heap_limit_slack();
	CLEANUP(server_freep) struct server *server = NEW(struct server);
	server->options = *options;
	server->listener.fd = -1;
	TRY(complete_options(server));
	bool has_loop = create_loop(&server->site);
	if (has_loop)
		TRY(open_site(server));
	if (!has_loop || !prepare_loop(server) ||
	    (has_store(options) && !schedule_expiry(server, options->store.retention_ns)))
		return error_new(ERROR_SYSTEM, "libevent does not start: raise the limits on memory and open files");
	TRY(start_without_signals(server));
	*result = TAKE(server);
	return NULL;
}

const char *server_url(const struct server *server)
{
	return server->listener.url;
}

const char *server_agent_token(const struct server *server)
{
	return gate_agent_token(server->site.gate);
}

/* Workers first, while the loop still runs: each exchange that they hold is finished and freed there. */
static void stop_threads(struct server *server)
{
	for (size_t lane = 0; lane < COUNT_OF(server->site.lanes); lane++)
		workers_stop(server->site.lanes[lane]);
	if (server->is_serving) {
		event_base_loopexit(server->site.loop, &(struct timeval){ .tv_usec = STOP_DELAY_US });
		pthread_join(server->thread, NULL);
	}
	for (size_t lane = 0; lane < COUNT_OF(server->site.lanes); lane++)
		workers_free(server->site.lanes[lane]);
}

void server_free(struct server *server)
{
	if (!server)
		return;
	/* First, since a worker may be waiting for a bucket. */
	if (server->site.services)
		objects_cancel(services_context(server->site.services)->objects);
	stop_threads(server);
	if (server->expiry_timer)
		event_free(server->expiry_timer);
	if (server->sweep_timer)
		event_free(server->sweep_timer);
	if (server->acceptor)
		evconnlistener_free(server->acceptor);
	connections_free(&server->site);
	services_free(server->site.services);
	if (server->site.news)
		event_free(server->site.news);
	if (server->site.loop)
		event_base_free(server->site.loop);
	closep(&server->listener.fd);
	free(server->listener.url);
	gate_free(server->site.gate);
	tls_free(server->site.tls);
	traffic_release(&server->site.traffic);
	free(server->site.policy);
	free(server->site.last_failure);
	free(server->default_folder);
	free(server->base_path);
	free(server);
}
