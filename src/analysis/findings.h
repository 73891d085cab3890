/* Why GPUs were not doing useful work, worked out from summed samples alone. docs/reference/why.md gives the rules. */
#pragma once

#include "model/dictionary.h"

/* A finding takes at least this part of its job's window. */
#define FINDING_LEAST_SHARE 0.05
#define FINDING_MAX_PLACES 3

/* Sums are doubles here: they are weighed and subtracted, and values from outside must not overflow. */
struct amount {
	uint32_t labels, stack;
	double value;
};

typedef VEC(struct amount) amounts;

enum measure {
	MEASURE_BUSY,
	MEASURE_IDLE,
	MEASURE_WORK,
	MEASURE_CALLS,
	MEASURE_BYTES,
	MEASURE_EXPOSED,
	MEASURE_SYNC,
	MEASURE_SYNC_CALLS,
	MEASURE_STALLED,
	/* Of the source's last moments: for each label set, what it reported last, and only `stalled` or work. */
	MEASURE_LAST_STALLED,
	MEASURE_LAST_WORK,
	MEASURE_COUNT,
};

struct evidence {
	struct dictionary *dictionary; /* borrowed; it gains stacks */
	amounts measures[MEASURE_COUNT];
	int64_t end_ns;	   /* of those last moments */
	bool ends_stalled; /* something was still stalled when the source ended, and had not gone before */
};

struct finding_kind {
	const char *name; /* programs read it, so it never changes */
	const char *title;
	const char *advice;
};

struct finding {
	const struct finding_kind *kind;
	uint32_t job, rank; /* strings; the rank is the straggler */
	double time_ns, job_window_ns;
	double window_ns; /* for one that comes from metrics, all the time held; else 0 */
	char *detail;
	const char *advice;
	amounts places;	 /* largest first, each as its heaviest stack */
	amounts lost_at; /* where the time itself went, if `places` are its cause and lie elsewhere */
};

/* Ranks that are in one state at one place. */
struct rank_group {
	const char *state;
	VEC(uint32_t) ranks;	/* strings, in numeric order; one empty one for a job without ranks */
	uint32_t labels, stack; /* of the first of them */
	uint32_t unfinished;	/* the stack of the oldest launch that has not finished, or 0 */
	double stuck_ns;
	bool is_waiting; /* for the GPU or for other ranks */
	bool differs;
};

struct hang {
	uint32_t job;
	VEC(struct rank_group) groups; /* those that differ first */
};

struct diagnosis {
	double busy_ns, idle_ns;
	VEC(struct finding) findings; /* largest first; no two from samples claim the same time */
	VEC(struct hang) hangs;
	struct stack_facts *facts; /* by stack */
};

/* Both fit CLEANUP(). */
void evidence_release(struct evidence *evidence);
void diagnosis_release(struct diagnosis *diagnosis);

struct diagnosis diagnose(const struct evidence *evidence);
void diagnosis_sort(struct diagnosis *diagnosis);
/* Samples with equal keys are of one rank of one job or, without ranks, of one process. */
uint64_t rank_key(const struct dictionary *dictionary, uint32_t labels);
