/* The flight recorders: each process's latest pieces, within bounds of age and size. For one thread. */
#pragma once

#include "capture/piece.h"

struct recorder_options {
	int64_t duration_ns; /* 0 turns the recorders off */
	int64_t process_bytes, node_bytes;
};

#define RECORDER_DEFAULT_OPTIONS ((struct recorder_options){ 30 * SECOND_NS, 32000000, 256000000 })

struct tape {
	piece_list pieces; /* oldest first */
	int64_t size_bytes;
	int64_t crowded_ns; /* the end of the latest piece that made way for lack of room */
};

/* Set the options, and zero the rest. */
struct recorder {
	struct recorder_options options;
	struct map tapes; /* by the pieces' pid */
	int64_t size_bytes;
	uint64_t crowded_pieces;
};

void recorder_release(struct recorder *recorder);
/* Takes references of its own, and lets go of what is too old or has no room. */
void recorder_add(struct recorder *recorder, const piece_list *pieces, int64_t now_ns);
/* The wall clock has been set forward by this much. */
void recorder_step(struct recorder *recorder, int64_t step_ns);
/* NULL if nothing is held. Valid until the next addition. */
const struct tape *recorder_tape(const struct recorder *recorder, pid_t pid);
