#include "collect/procfs.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "collect/kernel_features.h"
#include "collect/maps_query.h"

#define SMALL_FILE_MAX_BYTES 65536
/* Left alone, stdio asks /proc for 1 KiB at a time. */
#define MAPS_AT_ONCE_BYTES 16384
#define MOUNTS_MAX_BYTES (256 << 10)
#define ENVIRONMENT_MAX_BYTES (1 << 20)
#define HOST_PID_NAMESPACE 0xeffffffcu /* the kernel's PROC_PID_INIT_INO */

bool procfs_is_in_host_namespace(void)
{
	struct stat own;
	return stat("/proc/self/ns/pid", &own) || own.st_ino == HOST_PID_NAMESPACE;
}

static void list_numbers(const char *path, pid_list *numbers)
{
	DIR *folder = opendir(path);
	if (!folder)
		return;
	int64_t number;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (text_to_integer(entry->d_name, &number))
			vec_push(numbers, number);
	closedir(folder);
}

void procfs_list_processes(pid_list *pids)
{
	list_numbers("/proc", pids);
}

static bool read_small_file(pid_t pid, const char *name, struct buffer *out)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	CLEANUP(error_freep) struct error *error = file_read_all(path, SMALL_FILE_MAX_BYTES, out);
	return !error;
}

/* "42 (any name) S 41 …", which costs the kernel half of what `status` does. */
pid_t procfs_parent(pid_t pid)
{
	CLEANUP(buffer_release) struct buffer line = { 0 };
	const char *rest = read_small_file(pid, "stat", &line) ? strrchr(buffer_text(&line), ')') : NULL;
	return rest && strlen(rest) > strlen(") S ") ? strtol(rest + strlen(") S "), NULL, 10) : 0;
}

void procfs_name(pid_t pid, char name[PROCFS_NAME_BYTES])
{
	CLEANUP(buffer_release) struct buffer line = { 0 };
	int size = read_small_file(pid, "comm", &line) && line.size ? (int)line.size - 1 : 0;
	snprintf(name, PROCFS_NAME_BYTES, "%.*s", size, buffer_text(&line));
}

/* The kernel escapes line ends in a process's name here, so a field cannot be forged. */
pid_t procfs_thread_group(pid_t tid)
{
	const char *heading = "\nTgid:";
	CLEANUP(buffer_release) struct buffer status = { 0 };
	const char *field = read_small_file(tid, "status", &status) ? strstr(buffer_text(&status), heading) : NULL;
	return field ? strtol(field + strlen(heading), NULL, 10) : 0;
}

static void list_threads(pid_t pid, pid_list *tids)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	list_numbers(path, tids);
}

/* "NSpid:\t4711\t12", from our namespace inwards. A kernel without namespaces has no such line. */
static pid_t own_tid_of(pid_t tid)
{
	const char *heading = "\nNSpid:";
	CLEANUP(buffer_release) struct buffer status = { 0 };
	char *at = read_small_file(tid, "status", &status) ? strstr(buffer_text(&status), heading) : NULL;
	for (at = at ? at + strlen(heading) : NULL; at && *at == '\t';)
		tid = strtol(at + 1, &at, 10);
	return tid;
}

void procfs_list_own_tids(pid_t pid, pid_list *own_tids)
{
	CLEANUP(vec_release) pid_list tids = { 0 };
	list_threads(pid, &tids);
	vec_each(tid, &tids)
		vec_push(own_tids, own_tid_of(*tid));
}

void procfs_add_maps_line(char *line, struct address_space *space)
{
	char *at, *access = strchrnul(line, ' ');
	if (strlen(access) < sizeof(" r-xp") || access[3] != 'x')
		return;
	uint64_t start = strtoull(line, &at, 16), end = strtoull(at + 1, NULL, 16);
	uint64_t offset = strtoull(access + 5, &at, 16);
	if (!*at || !(at = strchr(at + 1, ' ')))
		return;
	uint64_t inode = strtoull(at, &at, 10);
	at[strcspn(at, "\n")] = 0;
	address_space_map(space, start, end, offset, inode, at + strspn(at, " "));
}

static bool read_thread_maps(pid_t tid, struct address_space *space)
{
	char path[32], room[MAPS_AT_ONCE_BYTES];
	snprintf(path, sizeof(path), "/proc/%d/maps", tid);
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	if (!file || (!kernel_features_are_forced_off() && maps_query_code(fileno(file), space)))
		return space->mappings.count;
	setvbuf(file, room, _IOFBF, sizeof(room));
	CLEANUP(freep) char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
		procfs_add_maps_line(line, space);
	return space->mappings.count;
}

pid_t procfs_read_maps(pid_t pid, struct address_space *space)
{
	if (read_thread_maps(pid, space))
		return pid;
	CLEANUP(vec_release) pid_list threads = { 0 };
	list_threads(pid, &threads);
	vec_each(tid, &threads)
		if (*tid != pid && read_thread_maps(*tid, space))
			return *tid;
	return 0;
}

static void read_container_name(pid_t pid, struct placement *placement)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/mountinfo", pid);
	CLEANUP(buffer_release) struct buffer mounts = { 0 };
	error_free(file_read_all(path, MOUNTS_MAX_BYTES, &mounts));
	placement_read_mounts(placement, buffer_text(&mounts));
}

bool procfs_placement(pid_t pid, struct placement *placement)
{
	CLEANUP(buffer_release) struct buffer cgroups = { 0 };
	struct placement found;
	if (!read_small_file(pid, "cgroup", &cgroups) || !placement_read_cgroups(&found, buffer_text(&cgroups)))
		return false;
	if (!strcmp(found.container_id, placement->container_id))
		memcpy(found.container_name, placement->container_name, sizeof(found.container_name));
	if (*found.pod_uid && !*found.container_name)
		read_container_name(pid, &found);
	*placement = found;
	return true;
}

bool procfs_identity(pid_t pid, struct identity *identity)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/environ", pid);
	CLEANUP(buffer_release) struct buffer environment = { 0 };
	error_free(file_read_all(path, ENVIRONMENT_MAX_BYTES, &environment));
	if (environment.size)
		identity_read(identity, environment.bytes, environment.size);
	return environment.size;
}
