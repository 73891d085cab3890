/* The maps, and the state that one sample carries from program to program. */
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/records.h"
#include "bpf/tables.h"
#include "unwind/python_walk.h"

#define BLOCK_BYTES 512
/* No block starts here, since its address has the bits of an offset cleared. */
#define NO_BLOCK (BLOCK_BYTES / 2)

/* The piece of the stopped thread's memory that was read last. A read costs the same for a word as for all of this. */
struct memory_block {
	uint64_t address;
	uint64_t is_read;
	uint8_t bytes[BLOCK_BYTES];
};

/*
 * Everything that changes lives here and not in registers. The verifier knows nothing of a map's contents, so all
 * paths through one turn of a loop look alike to it, and it checks each turn once.
 */
struct scratch {
	struct user_registers saved;
	struct unwind_state state;
	struct python_walk python;
	struct runtime_walk runtime_walk;
	struct runtime_words frame_words;
	uint32_t step_result, is_urgent;
	uint64_t thread_pointer;
	uint64_t start_stack;
	uint32_t word_count;
	uint32_t has_guessed;
	uint32_t search_rounds;
	struct memory_block block;
	struct sample_record sample;
	uint64_t words[SAMPLE_MAX_WORDS];
};

#define DEFINE_MAP(name, map_type, count, key_bytes, value_bytes, flags) \
	struct {                                                         \
		__uint(type, map_type);                                  \
		__uint(max_entries, count);                              \
		__uint(key_size, key_bytes);                             \
		__uint(value_size, value_bytes);                         \
		__uint(map_flags, flags);                                \
	} name SEC(".maps")
#define DEFINE_SHARED(name, count, value_bytes) \
	DEFINE_MAP(name, BPF_MAP_TYPE_ARRAY, count, 4, value_bytes, BPF_F_MMAPABLE)

DEFINE_SHARED(control, 1, sizeof(struct sampler_control));
DEFINE_SHARED(tally, 1, sizeof(struct sampler_tally));
DEFINE_SHARED(targets, PID_LIMIT / TARGET_BLOCK_PIDS, TARGET_BLOCK_PIDS);
DEFINE_SHARED(directory, DIRECTORY_SLOTS, sizeof(struct directory_slot));
DEFINE_SHARED(rows, ROW_BLOCKS, BLOCK_ROWS * sizeof(struct table_row));
DEFINE_SHARED(rules, TABLE_RULES, sizeof(struct unwind_rule));
DEFINE_SHARED(known_codes, KNOWN_CODE_SETS, sizeof(struct known_codes));
DEFINE_MAP(processes, BPF_MAP_TYPE_HASH, PUBLISHED_MAX_PROCESSES, 4, sizeof(struct process_entry), 0);
DEFINE_MAP(recent_rules, BPF_MAP_TYPE_ARRAY, RECENT_RULES, 4, sizeof(uint64_t), 0);
DEFINE_MAP(scratches, BPF_MAP_TYPE_PERCPU_ARRAY, 1, 4, sizeof(struct scratch), 0);
DEFINE_MAP(code_scratches, BPF_MAP_TYPE_PERCPU_ARRAY, 1, 4, sizeof(struct python_code_record), 0);
DEFINE_MAP(stages, BPF_MAP_TYPE_PROG_ARRAY, STAGE_COUNT, 4, 4, 0);
DEFINE_MAP(wait_stages, BPF_MAP_TYPE_PROG_ARRAY, STAGE_COUNT, 4, 4, 0);
/* By the kernel's own thread id. */
DEFINE_MAP(waits, BPF_MAP_TYPE_HASH, WAITING_MAX_THREADS, 4, sizeof(struct wait_record), 0);
DEFINE_MAP(known_sites, BPF_MAP_TYPE_LRU_HASH, WAIT_KNOWN_SITES, 8, sizeof(struct skipped_waits), 0);
DEFINE_MAP(watched, BPF_MAP_TYPE_HASH, WATCHED_MAX_THREADS, sizeof(struct watched_thread), 1, 0);
DEFINE_MAP(detailed, BPF_MAP_TYPE_HASH, DETAILED_MAX_PROCESSES, 4, 1, 0);
DEFINE_MAP(cgroup, BPF_MAP_TYPE_CGROUP_ARRAY, 1, 4, 4, 0);

UNWIND_INLINE void *element(void *map, uint32_t index)
{
	return bpf_map_lookup_elem(map, &index);
}

#define COUNT(field, amount)                                            \
	do {                                                            \
		struct sampler_tally *counts = element(&tally, 0);      \
		if (counts)                                             \
			__sync_fetch_and_add(&counts->field, (amount)); \
	} while (0)

/* Keeps the compiler from checking one copy of a value and using another, which the verifier cannot follow. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))
/* Makes the compiler load from the scratch again, rather than carry a value round a loop. */
#define FORGET_MEMORY() __asm__ volatile("" ::: "memory")

UNWIND_INLINE bool is_code_known(uint64_t key)
{
	const struct known_codes *set = element(&known_codes, known_code_set(key));
	uint64_t is_new = 1ull << 63;
#pragma unroll
	for (int way = 0; set && way < KNOWN_CODE_WAYS; way++) {
		/* Its top bit is set unless it is 0. A branch for each way would multiply the verifier's paths. */
		uint64_t difference = set->keys[way] ^ key, negated = -difference;
		OPAQUE(negated);
		is_new &= difference | negated;
	}
	return !is_new;
}

UNWIND_INLINE void mark_code_known(uint64_t key)
{
	volatile struct known_codes *set = element(&known_codes, known_code_set(key));
	if (!set)
		return;
#pragma unroll
	for (int way = KNOWN_CODE_WAYS - 1; way; way--)
		set->keys[way] = set->keys[way - 1];
	set->keys[0] = key;
}

UNWIND_INLINE void push_words(struct scratch *scratch, uint64_t first, uint64_t second)
{
	uint64_t at = scratch->word_count;
	OPAQUE(at);
	if (at > SAMPLE_MAX_WORDS - 2)
		return;
	scratch->words[at] = first;
	scratch->words[at + 1] = second;
	scratch->word_count = at + 2;
}

UNWIND_INLINE bool read_user(void *out, uint64_t size, uint64_t address)
{
#ifdef FOR_OLD_KERNELS
	/* The workload chooses the address. This helper would follow it into the kernel, or warn of a malformed one. */
	address &= mask_if_at_most(address >> 1, (USER_SPACE_END - 1) >> 1);
	return !bpf_probe_read(out, size, (const void *)address);
#else
	return !bpf_probe_read_user(out, size, (const void *)address);
#endif
}

struct unwind_memory {
	const struct process_entry *process;
	struct scratch *scratch;
	bool has_block; /* for reads that lie close together */
};

/* An address that is not aligned gets a block that is not, so the value always lies within it. */
UNWIND_INLINE bool read_from_block(struct memory_block *block, uint64_t address, void *out, uint32_t size)
{
	uint64_t offset = address & (BLOCK_BYTES - size);
	if (block->address != address - offset) {
		block->address = address - offset;
		block->is_read = read_user(block->bytes, BLOCK_BYTES, address - offset);
	}
	FORGET_MEMORY();
	if (size == sizeof(uint64_t))
		*(uint64_t *)out = *(const uint64_t *)(block->bytes + offset);
	else
		*(uint8_t *)out = block->bytes[offset];
	return block->is_read;
}

UNWIND_INLINE bool unwind_read(struct unwind_memory *memory, uint64_t address, void *out, uint32_t size)
{
	if (memory && memory->has_block && (size == sizeof(uint64_t) || size == 1))
		return read_from_block(&memory->scratch->block, address, out, size);
	return read_user(out, size, address);
}
