#include "record/profile.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "formats/quantity.h"
#include "inject/ring.h"
#include "model/vocabulary.h"

/* Marks carry their own times, so they can wait this long to be read. */
#define STEP_NS (100 * MILLISECOND_NS)

static struct error *write_batch(void *context, struct batch *batch)
{
	struct profile *profile = context;
	profile->batch_count++;
	int64_t wall_offset_ns = collector_wall_offset_ns(profile->session.collector);
	profile->settled_ns = collector_settled_ns(profile->session.collector) - wall_offset_ns;
	if (profile->recording.fd < 0)
		return NULL;
	window_read_marks(&profile->window);
	if (!window_clip(&profile->window, batch, wall_offset_ns, !profile->is_shared)) {
		recording_copy_losses(profile->early_losses, batch);
		return NULL;
	}
	recording_copy_losses(batch, profile->early_losses);
	profile->early_losses->losses.count = 0;
	return recording_write(&profile->recording, batch);
}

void profile_add_variable(struct profile *profile, const char *name, const char *value)
{
	profile->variables.count -= !!profile->variables.count;
	vec_push(&profile->variables, text_copy(name));
	vec_push(&profile->variables, text_copy(value));
	vec_push(&profile->variables, NULL);
}

static struct error *add_users_variables(struct profile *profile)
{
	CLEANUP(freep) char *list = text_copy(profile->options->variables ?: "");
	for (char *rest, *entry = strtok_r(list, ",", &rest); entry; entry = strtok_r(NULL, ",", &rest)) {
		char *equals = strchr(entry, '=');
		if (!equals || equals == entry)
			return error_new(ERROR_USAGE, "--env-var cannot hold '%s': write A=B,C=D", entry);
		*equals = '\0';
		profile_add_variable(profile, entry, equals + 1);
		/* Ours are made from the same environment, so that the user's LD_PRELOAD is kept. */
		setenv(entry, equals + 1, true);
	}
	return NULL;
}

static void add_gpu_variables(struct profile *profile, const char *known_library)
{
	const struct profile_options *options = profile->options;
	CLEANUP(freep)
	char *library = options->traces_cuda ? session_find_library(&profile->session, known_library) : NULL;
	if (!library)
		return;
	profile_add_variable(profile, INJECT_CUDA_VARIABLE, library);
	if (options->traces_nvtx && !session_names_another_tool(INJECT_NVTX_VARIABLE))
		profile_add_variable(profile, INJECT_NVTX_VARIABLE, library);
}

struct error *profile_open(struct profile *profile, const char *library)
{
	const struct gpu_options between_captures = { .is_continuous = true, .stack_budget = RING_DEFAULT_BUDGET };
	const char *address;
	profile->early_losses = batch_new();
	profile->signalled_until_ns = INT64_MAX;
	TRY(add_users_variables(profile));
	TRY(window_init(&profile->window, &profile->options->window));
	profile->session.labels = profile->options->labels;
	profile->session.label_count = profile->options->label_count;
	/* Where captures share the collector, processes start after the window too, and must not begin by sampling. */
	const struct gpu_options for_file = { .samples_pcs = profile->options->samples_pcs && !profile->is_shared };
	TRY(session_open(&profile->session, profile->options->output ? for_file : between_captures, write_batch,
			 profile));
	TRY(collector_listen_for_gpu(profile->session.collector, &address));
	profile_add_variable(profile, INJECT_READER_VARIABLE, address);
	add_gpu_variables(profile, library);
	return NULL;
}

void profile_release(struct profile *profile)
{
	session_release(&profile->session);
	window_release(&profile->window);
	recording_release(&profile->recording);
	batch_free(profile->early_losses);
	free(profile->path);
	free(profile->process_name);
	vec_each(text, &profile->variables)
		free(*text);
	vec_release(&profile->variables);
}

struct error *profile_open_file(struct profile *profile, pid_t pid)
{
	const struct output_name name = { profile->options->output, profile->options->overwrites, profile->process_name,
					  pid };
	return name.pattern ? output_name_open(&name, &profile->path, &profile->recording) : NULL;
}

char *profile_begin(struct profile *profile, int64_t start_ns)
{
	profile->start_ns = start_ns;
	window_begin(&profile->window, start_ns);
	profile->is_waiting = profile->options->window.delay_ns && !profile->is_shared;
	if (profile->is_waiting)
		collector_set_collecting(profile->session.collector, false);
	/* The environment may have had the library in it already. */
	if (!profile->options->traces_cuda)
		return text_format("0:%" PRId64 ":", INT64_MAX);
	const struct profile_window always = { 0 };
	return window_gate_text(profile->is_shared ? &always : &profile->window, profile->options->has_whole_graphs);
}

static int64_t deadline_ns(const struct profile *profile)
{
	return MIN(profile->signalled_until_ns, profile->is_shared ? INT64_MAX : window_deadline_ns(&profile->window));
}

struct error *profile_step(struct profile *profile, int fd, int64_t until_ns)
{
	struct session *session = &profile->session;
	struct pollfd watched[] = { { session->signal_fd, POLLIN }, { fd, POLLIN } };
	until_ns = MIN(until_ns, profile->is_waiting ? profile->window.from_ns : INT64_MAX);
	until_ns = MIN(until_ns, profile->window.socket.fd >= 0 ? clock_monotonic_ns() + STEP_NS : INT64_MAX);
	TRY(collector_run(session->collector, watched, COUNT_OF(watched), MIN(until_ns, deadline_ns(profile))));
	window_read_marks(&profile->window);
	int64_t now_ns = clock_monotonic_ns();
	if (profile->is_waiting && now_ns >= profile->window.from_ns) {
		profile->is_waiting = false;
		collector_set_collecting(session->collector, true);
	}
	if (profile->is_shared && profile->options->samples_pcs)
		collector_sample_pcs(session->collector, now_ns >= profile->window.from_ns &&
								 now_ns < window_deadline_ns(&profile->window));
	if (session_take_signals(session))
		profile->signalled_until_ns = MIN(profile->signalled_until_ns, now_ns + SESSION_SHUTDOWN_NS);
	return NULL;
}

bool profile_is_over(const struct profile *profile)
{
	return clock_monotonic_ns() >= deadline_ns(profile);
}

struct error *profile_stop(struct profile *profile)
{
	/* A workload that goes on then lets go of CUPTI at once, and not when it misses its reader. */
	if (profile_is_over(profile) && clock_monotonic_ns() < profile->signalled_until_ns)
		collector_set_collecting(profile->session.collector, false);
	return collector_finish(profile->session.collector);
}

static void explain_no_file(const struct profile *profile)
{
	const struct window_options *window = &profile->options->window;
	if (window->awaits_start)
		log_warning("nothing was written: %s never called cudaProfilerStart() while CUDA was traced; call it, "
			    "or drop --capture-range",
			    profile->process_name);
	else
		log_warning(
			"nothing was written: %s %s after %s, before the --delay of %s was over; give a shorter one",
			profile->process_name, profile->signalled_until_ns == INT64_MAX ? "ended" : "was interrupted",
			quantity_of(clock_monotonic_ns() - profile->start_ns, UNIT_NANOSECONDS).text,
			quantity_of(window->delay_ns, UNIT_NANOSECONDS).text);
	recording_log_losses(profile->early_losses);
}

struct error *profile_close_file(struct profile *profile)
{
	struct error *error = NULL;
	if (profile->recording.has_begun)
		error = recording_finish(&profile->recording);
	else if (profile->recording.fd >= 0)
		explain_no_file(profile);
	recording_release(&profile->recording);
	return error;
}
