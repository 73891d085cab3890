#include "collect/cpu_arrivals.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel makes this folder anew each time that it brings the CPU up. */
static ino_t life_of(int cpu)
{
	char path[64];
	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/topology", cpu);
	struct stat folder;
	return stat(path, &folder) ? 0 : folder.st_ino;
}

/* The folder comes before perf is ready for the CPU. Reading this waits until the CPU is all the way up. */
static bool is_up(int cpu)
{
	char path[64], state = '1';
	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/online", cpu);
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	/* One that cannot be taken offline has no such file. */
	return fd < 0 || (read(fd, &state, 1) == 1 && state == '1');
}

int cpu_arrivals_next(cpu_arrivals *seen, int cpu)
{
	/* libbpf keeps the answer, which costs as much to read as all the rest. */
	for (long cpus = libbpf_num_possible_cpus(); (long)seen->count < cpus;)
		vec_push(seen, 0);
	for (; (size_t)cpu < seen->count; cpu++) {
		ino_t life = life_of(cpu);
		if (life && life != seen->items[cpu] && is_up(cpu)) {
			seen->items[cpu] = life;
			return cpu;
		}
	}
	return -1;
}

void cpu_arrivals_forget(cpu_arrivals *seen, int cpu)
{
	seen->items[cpu] = 0;
}
