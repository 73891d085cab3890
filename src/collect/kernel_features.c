#include "collect/kernel_features.h"

#include <errno.h>
#include <linux/bpf.h>
#include <stdint.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/memory.h"

/* Kernels before 5.11 charge maps to this limit. Later ones do not, so being refused is no error yet. */
static void raise_locked_memory(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
	if (setrlimit(RLIMIT_MEMLOCK, &limit) && !getrlimit(RLIMIT_MEMLOCK, &limit))
		setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

/* Any other refusal is for the loading of the programs to meet, and to explain. */
static bool is_unknown(long result)
{
	return result < 0 && errno == EINVAL;
}

static bool lacks_map(enum bpf_map_type type, uint32_t item_bytes, uint32_t count, uint32_t flags)
{
	union bpf_attr map;
	memset(&map, 0, sizeof(map));
	map.map_type = type;
	map.key_size = map.value_size = item_bytes;
	map.max_entries = count;
	map.map_flags = flags;
	CLEANUP(closep) int fd = syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map));
	return is_unknown(fd);
}

/* A kernel that knows the command complains of the descriptor instead. */
static bool lacks_batches(void)
{
	union bpf_attr lookup;
	memset(&lookup, 0, sizeof(lookup));
	lookup.batch.map_fd = UINT32_MAX;
	return is_unknown(syscall(SYS_bpf, BPF_MAP_LOOKUP_BATCH, &lookup, sizeof(lookup)));
}

bool kernel_features_are_forced_off(void)
{
	const char *forced = getenv(OLD_KERNEL_VARIABLE);
	return forced && !strcmp(forced, "1");
}

struct kernel_features kernel_features_probe(void)
{
	raise_locked_memory();
	if (kernel_features_are_forced_off())
		return (struct kernel_features){ true, true, true };
	return (struct kernel_features){
		.lacks_mapped_arrays = lacks_map(BPF_MAP_TYPE_ARRAY, sizeof(uint32_t), 1, BPF_F_MMAPABLE),
		.lacks_batches = lacks_batches(),
		.lacks_ring = lacks_map(BPF_MAP_TYPE_RINGBUF, 0, sysconf(_SC_PAGESIZE), 0),
	};
}
