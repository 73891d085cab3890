/* The processes that orders may concern, with their labels and how they ended. For the collector's thread. */
#pragma once

#include <jansson.h>

#include "capture/liveness.h"
#include "collect/collector.h"
#include "net/capture_protocol.h"
#include "query/selector.h"

struct member {
	pid_t pid;
	char id[PARTICIPANT_ID_MAX_BYTES + 1];
	json_t *labels;
	bool has_library, has_gpu; /* at some time */
	int64_t ended_ns;	   /* Unix time; 0 while it lives */
	int status;		   /* as wait() gives it, or STATUS_UNKNOWN */
	bool has_open_gpu;	   /* still so after its end, if exit() was not called */

	/* Its users'. It is not freed while `uses` is above 0. */
	size_t uses;
	const struct take *owner;
	bool is_paused, was_mourned;

	/* The roster's. */
	uint64_t start_ticks, round;
	int64_t started_ns, read_ns;
	int pidfd;
	int64_t replaced_ns; /* when another with its pid started, or 0 */
	bool is_ignored, seems_gone, has_predecessor;
};

/* Set the first two, and zero the rest. */
struct roster {
	struct collector *collector;
	int64_t keep_ns; /* how long a process with the library stays after its end */
	VEC(struct member *) members;
	struct map by_pid; /* the latest with each */
	uint64_t changes;  /* rises when a member comes, or its labels change */
	uint64_t round;
	bool has_all;
	int64_t refreshed_ns;
};

void roster_release(struct roster *roster);
/* Lists those with the library, or `with_all` every process in the collector's scope. Cheap to call often. */
void roster_refresh(struct roster *roster, bool with_all);
/* For the last look: finds out at once which have ended. */
void roster_settle(struct roster *roster);
/* The wall clock has been set forward by this much. */
void roster_step(struct roster *roster, int64_t step_ns);
struct member *roster_find(const struct roster *roster, pid_t pid);

/* A NULL selector accepts those with the library. */
bool member_matches(const struct member *member, struct selector *selector);
const char *member_label(const struct member *member, const char *key);
/* False for a period, in Unix time, whose samples with its pid are those of an earlier or later process. */
bool member_owns_period(const struct member *member, int64_t start_ns, int64_t stop_ns);
/* Whether it ended by a signal or with a status other than 0. */
bool member_has_died(const struct member *member);
/* As in "was killed by SIGKILL". The caller frees it. */
char *member_describe_end(const struct member *member);
