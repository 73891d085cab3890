/* What the parts of the idle engine share: idle.c takes input, idle_sweep.c cuts time, idle_settle.c emits it. */
#pragma once

#include "analysis/idle.h"
#include "analysis/idle_queue.h"
#include "analysis/translator.h"

enum idle_share {
	SHARE_QUEUED,
	SHARE_IN_SYNC,
	SHARE_BLOCKED,
	SHARE_HOST_BUSY,
	SHARE_UNKNOWN,
	SHARE_DEVICE_BUSY,
	SHARE_EXPOSED,
	SHARE_COUNT,
};

/* The key of a map of nanoseconds. */
union idle_account {
	uint64_t key;
	struct {
		uint32_t stack;
		uint32_t labels : 29;
		uint32_t share : 3;
	};
};

/* The first two are the values of enum idle_stretch_kind. */
enum {
	DEPTH_CONTEXTS = IDLE_UNTRACED + 1,
	DEPTH_COUNT
};

/* Where a stretch or a context begins or ends. */
struct idle_edge {
	int64_t time_ns;
	int32_t depth, change;
};

struct idle_device {
	struct idle_queue work, edges;
	bool has_begun;
	int64_t cursor_ns;	     /* all before it is settled, once it has begun */
	int64_t depths[DEPTH_COUNT]; /* at the cursor */
	/* Of the work that starts before the cursor, whichever ends last. */
	struct idle_work covering, collective;
	int64_t compute_end_ns;
	/* These three take in the pending input too. */
	struct idle_work last_launch;
	int64_t launcher_gone_ns;
	int64_t quiet_since_ns;
	struct map held; /* the accounts of a gap that may turn out to lie after the window */
};

struct idle_thread {
	struct idle_queue activities[IDLE_ACTIVITY_KINDS];
	size_t clipped[IDLE_ACTIVITY_KINDS]; /* how many at the front are known not to overlap */
	int64_t latest_ns;
	uint32_t latest_stack;
};

struct idle_source {
	struct translator ids;
	bool was_used; /* since the last settling */
};

/* A stretch of time that went to one account. */
struct idle_piece {
	int64_t start_ns, end_ns;
	union idle_account account;
};

struct idle {
	enum idle_window window;
	size_t pending, max_pending;
	struct dictionary *dictionary;
	size_t compacted_size; /* of the dictionary, when it last held only what was in use */
	struct map sources;    /* by the hash seed of their dictionaries, which is random and so tells them apart */
	struct map devices, threads;
	struct map accounts;
	VEC(uint32_t) sampled_stacks;	    /* scratch */
	VEC(struct idle_piece) unexplained; /* scratch */
	struct idle_gap_spans gap_spans;
	bool keeps_within_batches;
	VEC(struct idle_piece) gaps; /* empty between settlings */
	uint64_t late_work, dropped, malformed;
};

void idle_charge(struct map *accounts, union idle_account account, int64_t duration_ns);
/* The stack of the call that launched this work. */
uint32_t idle_launch_stack(const struct idle *idle, const struct idle_work *work);
/* Moves the cursor towards `until_ns`. The threads' activities must be sorted and must not overlap. */
void idle_sweep(struct idle *idle, struct idle_device *device, int64_t until_ns);
void idle_thread_free(struct idle_thread *thread);
/* All of them, or those not used since the last call. */
void idle_forget_sources(struct idle *idle, bool all);
