#include "collect/inference_source.h"

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "collect/inference_command.h"
#include "collect/inference_scraper.h"

#define COMMAND_MAX_BYTES (256u << 10)
/* A server is looked at ever less often, down to this. */
#define LONGEST_PAUSE_NS (60 * SECOND_NS)
/* The pause is this many times its age, or one such part of it for a server that does not listen yet. */
#define PATIENCE 4
#define EAGERNESS 16

/* What the finder remembers of a process. */
struct sighting {
	uint32_t program;
	int64_t first_ns, next_ns;
	bool is_announced, has_complaint;
};

struct inference_source {
	struct point_source source;
	struct inference_pace pace;
	int64_t port;
	int64_t listing_due_ns; /* the collector's */
	pthread_t finder;	/* reading /proc can wait on a process, so it has a thread */
	bool has_finder;
	struct map sightings; /* the finder's; it owns them */

	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t has_news;
	program_list programs;
	bool has_programs, is_stopping;
	VEC(struct inference_scraper *) scrapers; /* changed only by the finder, which may read it freely */
};

static struct error *add_scraper(struct inference_source *source, const struct inference_target *target)
{
	struct inference_scraper *scraper;
	if (source->scrapers.count >= INFERENCE_MAX_SERVERS)
		return error_new(ERROR_LIMIT, "at most %d inference servers are read at once", INFERENCE_MAX_SERVERS);
	TRY(inference_scraper_new(target, &source->pace, &scraper));
	pthread_mutex_lock(&source->lock);
	vec_push(&source->scrapers, scraper);
	pthread_mutex_unlock(&source->lock);
	return NULL;
}

static void remove_ended(struct inference_source *source)
{
	for (size_t i = source->scrapers.count; i--;) {
		struct inference_scraper *scraper = source->scrapers.items[i];
		if (!inference_scraper_is_over(scraper))
			continue;
		pthread_mutex_lock(&source->lock);
		source->scrapers.items[i] = source->scrapers.items[--source->scrapers.count];
		pthread_mutex_unlock(&source->lock);
		inference_scraper_free(scraper);
	}
}

/* ERROR_NOT_FOUND until it listens, which it does once its model is loaded. */
static struct error *follow(struct inference_source *source, pid_t pid, const struct inference_command *command)
{
	if (command->refusal)
		return error_new(ERROR_UNSUPPORTED, "%s", command->refusal);
	struct inference_target target = { .engine = command->engine };
	CLEANUP(error_freep) struct error *absent = listening_socket_find(pid, command->port, &target.socket);
	if (absent && (command->names_port || !source->port))
		return TAKE(absent);
	if (absent)
		TRY(listening_socket_find(pid, (int)source->port, &target.socket));
	vec_each(scraper, &source->scrapers)
		if (inference_scraper_covers(*scraper, &target.socket))
			return NULL;
	CLEANUP(freep) char *url = text_format("%s://%s", command->is_tls ? "https" : "http", target.socket.address);
	target.url = url;
	return add_scraper(source, &target);
}

static void look_at(struct inference_source *source, pid_t pid, struct sighting *sighting, int64_t now_ns)
{
	CLEANUP(freep) char *path = text_format("/proc/%d/cmdline", pid);
	CLEANUP(buffer_release) struct buffer line = { 0 };
	CLEANUP(error_freep) struct error *unread = file_read_all(path, COMMAND_MAX_BYTES, &line);
	struct inference_command command = unread ? (struct inference_command){ 0 } : inference_command_read(&line);
	CLEANUP(error_freep) struct error *error = command.engine ? follow(source, pid, &command) : NULL;
	bool is_coming = error && error->kind == ERROR_NOT_FOUND;
	int64_t age_ns = now_ns - sighting->first_ns;
	sighting->next_ns = now_ns + MIN(is_coming ? age_ns / EAGERNESS : age_ns * PATIENCE, LONGEST_PAUSE_NS);
	/* Only an exec could make it one. The line is empty halfway through one, and always for the kernel's. */
	if (!command.engine && (line.size || age_ns > LONGEST_PAUSE_NS))
		sighting->next_ns = INT64_MAX;
	if (is_coming && !sighting->is_announced)
		log_info("process %d is %s, and is read once it listens on port %d%s", pid, command.engine,
			 command.port,
			 command.names_port ? "" : "; if a file gives it another, pass that as --inference-port");
	if (error && !is_coming && !sighting->has_complaint)
		log_warning("process %d is %s, and is not read: %s", pid, command.engine, error->message);
	sighting->is_announced |= command.engine != NULL;
	sighting->has_complaint |= error && !is_coming;
}

static void forget_sightings(struct map *sightings)
{
	map_each(entry, sightings)
		free(entry->value.pointer);
	map_release(sightings);
}

static int compare_pids(const void *left, const void *right)
{
	return COMPARE(((const struct running_program *)left)->pid, ((const struct running_program *)right)->pid);
}

/* In order of pid, so that a socket goes to a server before the workers that inherit it. */
static void look_through(struct inference_source *source, program_list *programs)
{
	CLEANUP(forget_sightings) struct map earlier = source->sightings;
	source->sightings = (struct map){ 0 };
	int64_t now_ns = clock_monotonic_ns();
	vec_sort(programs, compare_pids);
	vec_each(program, programs) {
		union map_value *known = map_put(&earlier, program->pid);
		struct sighting *sighting = TAKE(known->pointer);
		if (!sighting || sighting->program != program->number)
			*(sighting = sighting ?: NEW(struct sighting)) = (struct sighting){ program->number, now_ns };
		map_put(&source->sightings, program->pid)->pointer = sighting;
		if (now_ns >= sighting->next_ns)
			look_at(source, program->pid, sighting, now_ns);
	}
}

/* False when it is time to stop. */
static bool await_programs(struct inference_source *source, program_list *programs)
{
	pthread_mutex_lock(&source->lock);
	while (!source->has_programs && !source->is_stopping)
		pthread_cond_wait(&source->has_news, &source->lock);
	bool goes_on = !source->is_stopping;
	vec_release(programs);
	*programs = source->programs;
	source->programs = (program_list){ 0 };
	source->has_programs = false;
	pthread_mutex_unlock(&source->lock);
	return goes_on;
}

static void *find_servers(void *context)
{
	CLEANUP(vec_release) program_list programs = { 0 };
	while (await_programs(context, &programs)) {
		remove_ended(context);
		look_through(context, &programs);
	}
	return NULL;
}

static void poll_source(struct point_source *base, const struct point_sink *sink)
{
	struct inference_source *source = (struct inference_source *)base;
	int64_t now_ns = clock_monotonic_ns();
	pthread_mutex_lock(&source->lock);
	vec_each(scraper, &source->scrapers)
		inference_scraper_take(*scraper, sink);
	if (source->has_finder && !source->has_programs && now_ns >= source->listing_due_ns) {
		sink->list_profiled(sink->context, &source->programs);
		source->listing_due_ns = now_ns + source->pace.interval_ns;
		source->has_programs = true;
		pthread_cond_signal(&source->has_news);
	}
	pthread_mutex_unlock(&source->lock);
}

static void free_source(struct point_source *base)
{
	struct inference_source *source = (struct inference_source *)base;
	pthread_mutex_lock(&source->lock);
	source->is_stopping = true;
	pthread_cond_signal(&source->has_news);
	pthread_mutex_unlock(&source->lock);
	if (source->has_finder)
		pthread_join(source->finder, NULL);
	vec_each(scraper, &source->scrapers)
		inference_scraper_free(*scraper);
	vec_release(&source->scrapers);
	vec_release(&source->programs);
	forget_sightings(&source->sightings);
	free(source);
}

static struct error *start(struct inference_source *source, const struct inference_options *options)
{
	for (size_t i = 0; i < options->target_count; i++) {
		struct error *error = add_scraper(source, &(struct inference_target){ options->targets[i] });
		if (error)
			return error_wrap(error, "--inference-target");
	}
	if (!options->is_off)
		TRY(thread_start("inference-find", find_servers, source, &source->finder));
	source->has_finder = !options->is_off;
	return NULL;
}

struct error *inference_source_new(const struct inference_options *options, struct point_source **result)
{
	*result = NULL;
	if (options->is_off && !options->target_count)
		return NULL;
	struct inference_source *source = NEW(struct inference_source);
	*source = (struct inference_source){ { poll_source, free_source },
					     { options->interval_ns ?: INFERENCE_DEFAULT_INTERVAL_NS },
					     options->port,
					     .lock = PTHREAD_MUTEX_INITIALIZER,
					     .has_news = PTHREAD_COND_INITIALIZER };
	struct error *error = start(source, options);
	if (error)
		free_source(&source->source);
	else
		*result = &source->source;
	return error;
}
