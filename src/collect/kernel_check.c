#include "collect/kernel_check.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "collect/kernel_features.h"

#define VERSION(major, minor, patch) ((major) << 24 | (minor) << 16 | (patch))

static unsigned long parse_version(const char *text)
{
	unsigned long parts[3] = { 0 };
	for (size_t i = 0; i < COUNT_OF(parts); i++) {
		char *end;
		parts[i] = strtoul(text, &end, 10);
		if (*end != '.')
			break;
		text = end + 1;
	}
	return VERSION(parts[0], parts[1], parts[2]);
}

bool kernel_has_user_read_fault(const char *release, const char *version)
{
	/* Debian's release is always x.y.0; the real one follows its name in the version. */
	const char *debian = strstr(version, "Debian ");
	unsigned long number = parse_version(debian ? debian + strlen("Debian ") : release);
	return (number >= VERSION(5, 19, 0) && number < VERSION(6, 1, 36)) ||
	       (number >= VERSION(6, 2, 0) && number < VERSION(6, 3, 10));
}

static bool has_privilege(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2] = { 0 };
	syscall(SYS_capget, &header, sets);
	uint64_t effective = (uint64_t)sets[1].effective << 32 | sets[0].effective;
	return (effective >> CAP_SYS_ADMIN & 1) || (effective >> CAP_BPF & effective >> CAP_PERFMON & 1);
}

/* Otherwise a pid from the kernel would lead to some other process's files. */
static bool is_own_proc(void)
{
	char text[16] = "";
	int64_t pid;
	return readlink("/proc/self", text, sizeof(text) - 1) > 0 && text_to_integer(text, &pid) && pid == getpid();
}

struct error *kernel_check(bool allow_unsafe_kernel)
{
	struct utsname names;
	uname(&names);
	if (!has_privilege())
		return error_new(ERROR_PERMISSION,
				 "this process lacks the privilege to load BPF programs; " PRIVILEGE_REMEDY);
	if (!is_own_proc())
		return error_new(ERROR_UNSUPPORTED, "/proc is not that of this PID namespace; mount a new one, as "
						    "'unshare --mount-proc' does");
	if (!allow_unsafe_kernel && kernel_has_user_read_fault(names.release, names.version))
		return error_new(ERROR_UNSUPPORTED,
				 "Linux %s can lock up when BPF reads a process's memory; upgrade to 6.1.36, 6.3.10 or "
				 "later, or pass --allow-unsafe-kernel if your distribution has backported the fix",
				 names.release);
	/* Elsewhere the older helper reads only the kernel's memory. The forced fallbacks run on one that reads both.
	 */
	if (strcmp(names.machine, "x86_64") != 0 && !kernel_features_are_forced_off() &&
	    kernel_features_probe().lacks_ring)
		return error_new(ERROR_UNSUPPORTED, "on %s, BPF needs Linux 5.8 or later to read stacks; upgrade it",
				 names.machine);
	return NULL;
}

static struct error *check_btf_file(const char *path)
{
	if (access(path, R_OK))
		return error_remedy(error_errno(errno, "cannot read the kernel's types from %s", path),
				    "give --btf the BTF file of the kernel that 'uname -r' names");
	libbpf_print_fn_t print = libbpf_set_print(NULL);
	struct btf *types = btf__parse(path, NULL);
	libbpf_set_print(print);
	bool is_kernel = !libbpf_get_error(types) && btf__find_by_name_kind(types, "task_struct", BTF_KIND_STRUCT) > 0;
	btf__free(types);
	if (!is_kernel)
		return error_new(
			ERROR_UNSUPPORTED,
			"%s does not hold a kernel's types; give --btf an unpacked BTF file, or a vmlinux with a "
			".BTF section",
			path);
	return NULL;
}

struct error *kernel_find_btf(const char *given, char **path)
{
	struct stat status;
	bool is_folder = given && !stat(given, &status) && S_ISDIR(status.st_mode);
	*path = NULL;
	if ((!given || is_folder) && !access(KERNEL_BTF_PATH, R_OK))
		return NULL;
	if (!given)
		return error_new(ERROR_UNSUPPORTED, "the kernel's type information (BTF) is not at " KERNEL_BTF_PATH
						    "; mount /sys, or pass "
						    "--btf FILE for a kernel built without CONFIG_DEBUG_INFO_BTF=y");
	struct utsname names;
	uname(&names);
	CLEANUP(freep) char *file = is_folder ? text_format("%s/%s.btf", given, names.release) : text_copy(given);
	TRY(check_btf_file(file));
	*path = TAKE(file);
	return NULL;
}
