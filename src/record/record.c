#include "record/record.h"

#include <sys/syscall.h>

#include "base/log.h"
#include "collect/nvml_source.h"
#include "inject/environment.h"
#include "inject/gate_protocol.h"
#include "record/preloading.h"
#include "record/recording.h"
#include "record/session.h"

static struct error *fork_command(struct session *session, const char *const *command,
				  const struct preloading *preloading)
{
	CLEANUP(freep) char *library = session_find_library(session, NULL);
	const char *environment[] = {
		INJECT_READER_VARIABLE, NULL, INJECT_CUDA_VARIABLE, library, INJECT_NVTX_VARIABLE, library, NULL
	};
	if (session_names_another_tool(INJECT_NVTX_VARIABLE))
		environment[4] = NULL;
	if (!library)
		environment[2] = NULL;
	TRY(collector_listen_for_gpu(session->collector, &environment[1]));
	return child_fork(&session->child,
			  &(struct child_setup){ command, environment, preloading->variables, &session->signal_mask });
}

static void say_how_cpu_is_sampled(struct session *session, const struct error *no_bpf, const struct error *no_shim)
{
	if (no_bpf && !no_shim)
		log_info("sampling from inside the command, with no kernel frames: %s", no_bpf->message);
	if (no_bpf && no_shim)
		log_warning("%s", no_bpf->message);
	if (!no_shim)
		return;
	log_warning("recording GPU time alone: %s", no_shim->message);
	collector_add_loss(session->collector, "command's CPU time is not recorded", no_shim->message, 1);
}

/* Where BPF is not to be had, the command samples itself. */
static struct error *start_command(struct session *session, const struct record_options *options, int *status)
{
	struct host_options host = { options->cpu.frequency_hz, .times_calls = true };
	CLEANUP(preloading_release) struct preloading preloading = { 0 };
	CLEANUP(error_freep) struct error *no_shim = preloading_prepare(&preloading, host);
	TRY(fork_command(session, options->command, &preloading));
	struct cpu_options cpu = options->cpu;
	/* A command may be over before a program that it needs has been loaded. */
	cpu.loads_all = true;
	cpu.pid = session->child.pid;
	CLEANUP(error_freep)
	struct error *no_bpf = options->without_bpf ? NULL : collector_sample_cpu(session->collector, &cpu);
	bool lacks_bpf = options->without_bpf || no_bpf;
	if (lacks_bpf && !no_shim)
		collector_steer_hosts(session->collector, host);
	/* We may ourselves be running under a `profile` that wants less. */
	CLEANUP(error_freep) struct error *error = child_run(&session->child, lacks_bpf, GATE_VARIABLE "=");
	if (error) {
		log_error("%s", error->message);
		*status = session->child.status;
	} else if (lacks_bpf) {
		say_how_cpu_is_sampled(session, no_bpf, no_shim);
	}
	return NULL;
}

static struct error *start_watching(struct session *session, const struct record_options *options)
{
	if (options->cpu.pid)
		session->process_fd = syscall(SYS_pidfd_open, options->cpu.pid, 0);
	TRY(collector_sample_cpu(session->collector, &options->cpu));
	log_info("recording%s", options->duration_ns ? "" : "; press Ctrl-C to finish");
	return NULL;
}

static struct error *collect(struct session *session, const struct record_options *options)
{
	int64_t duration_ns = options->duration_ns;
	int64_t until_ns = duration_ns ? clock_monotonic_ns() + duration_ns : INT64_MAX;
	bool has_command = options->command;
	struct pollfd watched[] = { { session->signal_fd, POLLIN }, { session->process_fd, POLLIN } };
	while (clock_monotonic_ns() < until_ns && !watched[1].revents &&
	       !(has_command && child_has_ended(&session->child))) {
		TRY(collector_run(session->collector, watched, COUNT_OF(watched), until_ns));
		if (session_take_signals(session))
			until_ns = MIN(until_ns, clock_monotonic_ns() + (has_command ? SESSION_SHUTDOWN_NS : 0));
	}
	collector_expect_cpu(session->collector, session->child.cpu_ns);
	return collector_finish(session->collector);
}

struct error *record_run(const struct record_options *options, int *status)
{
	CLEANUP(recording_release) struct recording recording;
	TRY(recording_open(&recording, options->output, options->type));
	CLEANUP(session_release) struct session session = SESSION_EMPTY;
	TRY(session_open(&session, options->gpu, recording_write, &recording));
	collector_add_points(session.collector, nvml_source_new(&options->nvml));
	TRY(options->command ? start_command(&session, options, status) : start_watching(&session, options));
	if (*status)
		return NULL;
	return session_outlast_command(&session, collect(&session, options) ?: recording_finish(&recording), status);
}
