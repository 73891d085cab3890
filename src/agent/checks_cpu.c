/* What sampling needs of the kernel. */
#include <linux/capability.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "agent/checks.h"
#include "collect/collector.h"
#include "collect/kernel_check.h"
#include "collect/kernel_features.h"

struct diagnosis check_kernel(struct examination *examination)
{
	struct utsname names;
	uname(&names);
	char *rest;
	long major = strtol(names.release, &rest, 10), minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
	if (kernel_has_user_read_fault(names.release, names.version))
		return diagnosis_of(
			examination->options->allow_unsafe_kernel ? VERDICT_WARNING : VERDICT_FAILED,
			"Linux %s can lock up when BPF reads a process's memory; upgrade to 6.1.36, 6.3.10 or "
			"later, or pass --allow-unsafe-kernel if your distribution has backported the fix",
			names.release);
	/* Distributions backport BPF, so loading the programs has the last word. */
	if (major < 5 || (major == 5 && minor < 4))
		return diagnosis_of(VERDICT_WARNING, "Linux %s is older than 5.4; upgrade it if sampling fails",
				    names.release);
	return diagnosis_of(VERDICT_OK, "Linux %s on %s", names.release, names.machine);
}

struct diagnosis check_btf(struct examination *examination)
{
	CLEANUP(freep) char *path = NULL;
	struct error *error = kernel_find_btf(examination->options->btf, &path);
	return error ? diagnosis_of_failure(error) : diagnosis_of(VERDICT_OK, "%s", path ?: KERNEL_BTF_PATH);
}

struct diagnosis check_privileges(struct examination *examination)
{
	(void)examination;
	CLEANUP(error_freep) struct error *error = kernel_check(true);
	if (error && error->kind == ERROR_PERMISSION)
		return diagnosis_of_failure(TAKE(error));
	struct __user_cap_data_struct sets[2] = { 0 };
	syscall(SYS_capget, &(struct __user_cap_header_struct){ .version = _LINUX_CAPABILITY_VERSION_3 }, sets);
	if (!(sets[0].effective >> CAP_SYS_PTRACE & 1))
		return diagnosis_of(VERDICT_FAILED,
				    "this process may not read other users' processes; " PRIVILEGE_REMEDY);
	return diagnosis_of(VERDICT_OK, "this process may load BPF programs and read other processes");
}

struct diagnosis check_processes(struct examination *examination)
{
	(void)examination;
	if (!procfs_is_in_host_namespace())
		return diagnosis_of(VERDICT_WARNING, "only those of this container are seen; to profile the machine, "
						     "share the host's PID namespace (hostPID: true, or --pid=host)");
	return diagnosis_of(VERDICT_OK, "all of the machine's are seen");
}

struct diagnosis check_sampling(struct examination *examination)
{
	if (examination->failures)
		return diagnosis_of(VERDICT_SKIPPED, "it needs what failed above");
	CLEANUP(collector_freep) struct collector *collector = collector_new(&(struct collector_options){ 0 });
	struct cpu_options itself = { .frequency_hz = 1,
				      .pid = getpid(),
				      .allow_unsafe_kernel = true,
				      .btf = examination->options->btf,
				      .loads_all = true };
	struct error *error = collector_sample_cpu(collector, &itself);
	return error ? diagnosis_of_failure(error) : diagnosis_of(VERDICT_OK, "the BPF programs load and attach");
}

struct diagnosis check_fallbacks(struct examination *examination)
{
	if (examination->failures)
		return diagnosis_of(VERDICT_SKIPPED, "it needs what failed above");
	const struct kernel_features features = kernel_features_probe();
	CLEANUP(buffer_release) struct buffer used = { 0 };
	if (features.lacks_ring)
		buffer_printf(&used, "; perf buffers for the ring, at 512 KiB or more for each CPU");
	if (features.lacks_mapped_arrays)
		buffer_printf(
			&used,
			"; copied tables, at up to 15 MiB and a system call for each fork, exec and mmap of a --pid");
	if (features.lacks_batches)
		buffer_printf(&used, "; waits read singly, at four system calls a second for each followed thread");
	if (!used.size)
		return diagnosis_of(VERDICT_OK, "none is in use");
	return diagnosis_of(VERDICT_OK, "profiles are the same, and cost a little more%s", buffer_text(&used));
}
