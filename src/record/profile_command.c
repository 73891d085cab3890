#include "record/profile_command.h"

#include "base/log.h"
#include "record/preloading.h"

static bool tries_bpf(struct profile *profile)
{
	const struct host_options *host = &profile->options->host;
	if (!profile->options->may_use_bpf || !host->frequency_hz)
		return false;
	const struct cpu_options cpu = { host->frequency_hz, profile->session.child.pid, .btf = getenv("KERNLIGHT_BTF"),
					 .loads_all = true, .all_waits = host->times_calls };
	CLEANUP(error_freep) struct error *error = collector_sample_cpu(profile->session.collector, &cpu);
	if (error)
		log_info("sampling from inside the command, with no kernel frames: %s", error->message);
	return !error;
}

static struct error *start(struct profile *profile, const char *const *command, int *status)
{
	struct session *session = &profile->session;
	const struct host_options host = profile->options->host;
	CLEANUP(preloading_release) struct preloading preloading = { 0 };
	CLEANUP(error_freep) struct error *no_shim = preloading_prepare(&preloading, host);
	TRY(child_fork(&session->child, &(struct child_setup){ command, (const char *const *)profile->variables.items,
							       preloading.variables, &session->signal_mask }));
	TRY(profile_open_file(profile, session->child.pid));
	bool preloads = (host.frequency_hz || host.times_calls) && !tries_bpf(profile);
	if (preloads && no_shim)
		collector_add_loss(session->collector, "command's CPU time is not recorded", no_shim->message, 1);
	else if (preloads)
		collector_steer_hosts(session->collector, host);
	CLEANUP(freep) char *gate = profile_begin(profile, clock_monotonic_ns());
	CLEANUP(freep) char *gate_variable = text_format(GATE_VARIABLE "=%s", gate);
	CLEANUP(error_freep) struct error *error = child_run(&session->child, preloads, gate_variable);
	if (error) {
		log_error("%s", error->message);
		*status = session->child.status;
	}
	return NULL;
}

static struct error *collect(struct profile *profile)
{
	while (!profile_is_over(profile) && !child_has_ended(&profile->session.child))
		TRY(profile_step(profile, -1, INT64_MAX));
	collector_expect_cpu(profile->session.collector, profile->session.child.cpu_ns);
	TRY(profile_stop(profile));
	return profile_close_file(profile);
}

struct error *profile_command_run(const struct profile_options *options, const char *const *command, int *status)
{
	CLEANUP(profile_release) struct profile profile = PROFILE_EMPTY;
	profile.options = options;
	profile.process_name = text_copy(text_base_name(command[0]));
	TRY(profile_open(&profile, NULL));
	TRY(start(&profile, command, status));
	return *status ? NULL : session_outlast_command(&profile.session, collect(&profile), status);
}
