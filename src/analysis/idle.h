/*
 * Cuts each device's time into busy and idle, and charges the idle part to stacks by the rule in
 * docs/reference/idle.md.
 *
 * Input comes in any order and in one clock. Its stacks and labels are ids in whichever dictionary comes with the call:
 * the engine copies them, once for each dictionary and id, so a dictionary may grow, or be gone, after the call.
 */
#pragma once

#include "model/batch.h"

enum idle_window {
	/* From a device's first work to the end of its last. A gap is not emitted until work has ended it. */
	IDLE_WINDOW_WORK,
	/* While a process holds a context, and whenever there is work. */
	IDLE_WINDOW_CONTEXTS,
};

/* A thread's key. It is never 0, and `process` is the caller's own number for a process, such as its pid. */
#define IDLE_THREAD(process, tid) ((uint64_t)(uint32_t)(process) << 32 | (uint32_t)(tid))

/* A kernel, copy or memset. */
struct idle_work {
	int64_t start_ns, end_ns;
	uint64_t thread;     /* that launched it; 0 if there is no record of the launch */
	int64_t returned_ns; /* when the launching call returned */
	uint32_t labels;     /* of the samples for it, and for the gap that it ends */
	uint32_t stack;	     /* the launch's, with or without the work's FRAME_GPU leaf; a collective needs the leaf */
	bool is_collective;
};

/* Where several apply, the first wins. */
enum idle_activity_kind {
	IDLE_IN_SYNC,
	IDLE_BLOCKED,
	IDLE_RUNNING, /* with this stack throughout, as between two events of a trace */
	IDLE_SAMPLED, /* a CPU sample at `start_ns` */
	IDLE_ACTIVITY_KINDS,
};

/* One that goes on may be given in pieces. Where two of one kind and thread overlap, the earlier counts. */
struct idle_activity {
	int64_t start_ns, end_ns;
	uint32_t stack;
	enum idle_activity_kind kind;
};

enum idle_stretch_kind {
	/* Records were lost, or a process that is untraced or paused shares the device: gaps are [unknown]. */
	IDLE_UNKNOWN,
	/* Nothing on the device was traced, by a pause or the duty cycle: gaps are outside the window. */
	IDLE_UNTRACED,
};

struct idle;

/* At most `max_pending` inputs wait to be settled; more are dropped and counted. */
struct idle *idle_new(enum idle_window window, size_t max_pending);
void idle_free(struct idle *idle);
DEFINE_FREEP(idle)

/* How many inputs wait to be settled. */
size_t idle_pending(const struct idle *idle);

/* `device` is any number that all processes agree on, such as a hash of the UUID. */
void idle_add_work(struct idle *idle, uint64_t device, const struct dictionary *from, struct idle_work work);
void idle_add_activity(struct idle *idle, uint64_t thread, const struct dictionary *from,
		       struct idle_activity activity);
/* One that goes on is given in pieces, each before its time is settled. */
void idle_add_stretch(struct idle *idle, uint64_t device, enum idle_stretch_kind kind, int64_t start_ns,
		      int64_t end_ns);
/* One pair for each process and device. `labels` serve until the device has had work. */
void idle_open_context(struct idle *idle, uint64_t device, int64_t time_ns, const struct dictionary *from,
		       uint32_t labels);
/* With either kind of window, this also ends the blame on that process's threads for a gap that stays open. */
void idle_close_context(struct idle *idle, uint64_t device, int64_t time_ns, uint32_t process);

#define NOTE_BATCH_FULL "[too many GPU stacks]"

/* For batches that are encoded as they are: once one is half full, further stacks give way to NOTE_BATCH_FULL. */
void idle_keep_within_batches(struct idle *idle);

/* Zeroed, it asks for none. */
struct idle_gap_spans {
	size_t max_spans;    /* in a batch, of all kinds */
	int64_t shortest_ns; /* shorter pieces are in the samples alone */
	int64_t offset_ns;   /* from the engine's clock to Unix time */
};

/* From now on, settling also adds a SPAN_GAP for each piece of idle time that it charges. */
void idle_keep_gaps(struct idle *idle, struct idle_gap_spans wanted);

/*
 * Adds `gpu-idle`, `gpu-busy` and `gpu-exposed` samples for the time up to `until_ns`, all stamped `sample_time_ns`,
 * and the losses, then frees what is settled. Work that later turns out to lie before `until_ns` is a counted loss.
 * To finish a file or a recording, settle up to the end of its last work, or to any time after that.
 */
void idle_settle(struct idle *idle, int64_t until_ns, struct batch *batch, int64_t sample_time_ns);

struct idle_open_gap {
	uint64_t device;
	uint64_t thread; /* that launched last */
	int64_t start_ns;
	uint32_t labels; /* of its last launch */
	uint32_t stack;	 /* its latest, of a launch or an activity, with no note added */
};

typedef void idle_gap_visitor(void *context, const struct idle_open_gap *gap);

/* Visits each device known to have run nothing since `since_ns` whose last launcher lives. Ids are in `into`. */
void idle_visit_open_gaps(const struct idle *idle, int64_t since_ns, struct dictionary *into, idle_gap_visitor *visit,
			  void *context);
