/*
 * What the collector writes for the BPF programs to read. All but the process entries are arrays that it shares.
 *
 * The code of every module lies end to end in one "table space", which is cut into chunks. The directory says where
 * each chunk's rows are, once some stack has needed them. A row names the rule that holds up to the next row.
 */
#pragma once

#include "runtimes/step_types.h"
#include "runtimes/table.h"
#include "unwind/inline.h"
#include "unwind/python_layout.h"
#include "unwind/rule.h"

#define TABLE_PAGE_BITS 12
#define CHUNK_BITS 15
#define CHUNK_BYTES (1u << CHUNK_BITS)
#define DIRECTORY_SLOTS (1u << 18)
/* Rows come in blocks because old kernels limit one map value to 4 MB. No chunk straddles two. */
#define BLOCK_ROWS (1u << 16)
#define ROW_BLOCKS 32
#define TABLE_RULES (1u << 15)

#define PROCESS_MAPPING_BITS 7
#define PROCESS_MAX_MAPPINGS (1u << PROCESS_MAPPING_BITS)
#define PUBLISHED_MAX_PROCESSES 2048
#define KNOWN_CODE_SETS 8192
#define KNOWN_CODE_WAYS 4
/* Few enough for the kernel to keep the map in its own large pages. */
#define RECENT_RULES 4000

#define WAITING_MAX_THREADS 16384
#define WAIT_KNOWN_SITES 8192
#define WATCHED_MAX_THREADS 4096
#define DETAILED_MAX_PROCESSES 4096
/* In each window a thread's first waits are all walked; then one in two, one in three, and so on. */
#define WAITS_PER_WINDOW 20

#define PID_LIMIT (1u << 22)
/* The least that an element can hold, since on old kernels the collector rewrites a whole one to mark a pid. */
#define TARGET_BLOCK_PIDS 8

struct table_row {
	uint16_t offset; /* into the chunk; the first row's is 0 */
	uint16_t rule;	 /* rule 0 is RULE_NONE */
};

struct directory_slot {
	uint32_t first_row;
	uint32_t row_count; /* 0 until loaded; written last */
};

struct process_mapping {
	uint64_t start;
	uint32_t size;
	uint32_t table_page; /* where `start` lies in table space; 0 for code with no table */
};

/* A forked child starts with a copy of its parent's. */
struct process_entry {
	/* The kernel's count of execs: the entry is stale once that moves on. 0 until the first sample fills it in. */
	uint64_t exec_id;
	uint64_t python_runtime; /* 0 if there is none */
	uint64_t python_seed;
	struct python_layout python_layout;
	uint64_t stepper; /* which of STEPPED_RUNTIMES, from 1; or 0 */
	struct runtime_layout runtime_layout;
	uint64_t tables_age; /* how often they had been emptied */
	uint64_t mapping_count;
	struct process_mapping mappings[PROCESS_MAX_MAPPINGS]; /* sorted; only those that stacks have gone through */
};

/* Keys of code that the collector has been told of, the latest first. One that drops out is merely told of again. */
struct known_codes {
	uint64_t keys[KNOWN_CODE_WAYS];
};

UNWIND_INLINE uint32_t known_code_set(uint64_t key)
{
	return (key * 0x9e3779b97f4a7c15 >> 32) % KNOWN_CODE_SETS;
}

struct wait_pace {
	uint64_t window_ns;
	uint64_t long_wait_ns; /* a site is reported once it has this much waiting to report */
};

/* Only the collector writes this, and only BPF the tally, so either can be copied whole. */
struct sampler_control {
	uint64_t pid_namespace; /* the collector's, by inode */
	uint64_t only_targets;	/* sample just the processes marked in `targets`, whose children inherit the mark */
	uint64_t only_cgroup;	/* for waits; samples are confined by their perf events */
	uint64_t is_sampling;
	uint64_t kernel_stack_bytes;
	uint64_t ring_bytes;	  /* or those of one CPU's perf buffer */
	uint64_t round;		  /* how often the collector has read the perf buffers */
	int64_t copy_limit_pages; /* for the tally's `copied_pages`; the collector keeps raising it */
	/* Kept for stacks that lack only a table, since a busy JIT would otherwise use up the budget for good. */
	int64_t copy_reserve_pages;
	uint64_t all_waits;	 /* and not only those of watched threads */
	uint64_t detailed_count; /* processes that have a clock of their own, and all their waits followed */
	struct wait_pace usual_pace, detailed_pace;
};

/* Since the programs were loaded. */
struct sampler_tally {
	int64_t copied_pages;
	uint64_t lost_samples, lost_waits, untracked_waits;
	uint64_t misread_samples; /* the task was not where the kernel's types say */
};

/* The key of the map `watched`. With `own_tid` 0 it stands for the main thread, and says that there may be others. */
struct watched_thread {
	uint32_t pid;
	uint32_t own_tid;
};

#define RUNTIME_STAGE(name) STAGE_OF_##name,

/* The programs that follow one another by tail call. A runtime's is STAGE_SEND plus its number. */
enum sampler_stage {
	STAGE_NATIVE,
	STAGE_FIND_PYTHON,
	STAGE_PYTHON,
	STAGE_SEND,
	STEPPED_RUNTIMES(RUNTIME_STAGE) STAGE_COUNT,
};

/* All ones if a <= b, for values below 2^63. A branch in a search would multiply the verifier's paths. */
UNWIND_INLINE uint64_t mask_if_at_most(uint64_t a, uint64_t b)
{
	int64_t difference = (int64_t)(a - b - 1);
	__asm__("" : "+r"(difference));
	difference >>= 63;
	__asm__("" : "+r"(difference));
	return (uint64_t)difference;
}

/* The rule for `offset` among `count` rows that start at `first` in `block`. */
UNWIND_INLINE uint32_t table_find_rule(const struct table_row *block, uint64_t first, uint64_t count, uint64_t offset)
{
#ifdef __bpf__
#pragma unroll
#endif
	for (int i = 0; i < CHUNK_BITS; i++) {
		uint64_t half = count / 2;
		first += half & mask_if_at_most(block[(first + half) % BLOCK_ROWS].offset, offset);
		count -= half;
	}
	return block[first % BLOCK_ROWS].rule % TABLE_RULES;
}
