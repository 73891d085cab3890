/* The reader's end of a ring. Its process can rewrite any of it at any moment, so all is copied out, then checked. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "inject/ring.h"
#include "model/batch.h"
#include "unwind/cursor.h"

/* How long an unfinished record may hold up those after it. */
#define GPU_RING_STALL_NS INT64_C(5000000000)

/*
 * A copy of part of a ring; one serves any number of rings. Records are read and not mapped, since touching a hole in a
 * mapping would allocate memory in our name. A copy's order is not known, so seals are taken from an earlier one.
 */
struct gpu_ring_window {
	uint64_t start, size;
	uint64_t seals[2 * RING_MAX_RECORD_BYTES / sizeof(uint64_t)];
	uint8_t bytes[2 * RING_MAX_RECORD_BYTES];
};

struct gpu_ring {
	int fd;
	ino_t inode;
	struct ring_identity identity; /* a checked copy */
	struct ring_control *control;
	uint64_t owner; /* our number, once the ring is claimed */
	uint64_t tail, limit;
	struct gpu_ring_window *window; /* during a round */
	int64_t stalled_since_ns;
	bool is_stalled, may_skip;
	uint64_t skips;	  /* over what was damaged or never finished */
	uint64_t unknown; /* records that only a newer reader knows */
	uint32_t ticks;
	int64_t ticked_ns;
	int64_t left_ns; /* when the reader before us last read it, or it was made */
	int64_t awaits_devices_since_ns;
};

struct gpu_record {
	uint32_t type;
	struct cursor body; /* valid until the next record */
};

/* Takes `fd`. ERROR_UNAVAILABLE if the library has not finished making the ring. */
struct error *gpu_ring_open(int fd, struct gpu_ring **ring);
/* Opens the ring among a process's files. ERROR_UNAVAILABLE if it has none now; ERROR_NOT_FOUND if it has ended. */
struct error *gpu_ring_find(pid_t pid, struct gpu_ring **ring);
/* Gives up the claim, if there is one. */
void gpu_ring_free(struct gpu_ring *ring);
DEFINE_FREEP(gpu_ring)

/* False while another reader holds the ring, or is expected and we are not the one `is_invited`. */
bool gpu_ring_claim(struct gpu_ring *ring, bool is_invited, int64_t now_ns);
/* Keeps the claim alive. False if it has been lost. */
bool gpu_ring_beat(struct gpu_ring *ring, int64_t now_ns);
/* Whether the process still holds its lock, which proves that it lives. */
bool gpu_ring_is_locked(const struct gpu_ring *ring);
/* Whether the process has exited or called exec. This can take a few seconds to show. */
bool gpu_ring_is_abandoned(struct gpu_ring *ring, int64_t now_ns);

/* Whether the library is just finding out what its devices are, which is worth a short wait. */
bool gpu_ring_awaits_devices(struct gpu_ring *ring, int64_t now_ns);

/* A round of reading covers what is in the ring at its start. `is_last`: nothing unfinished will be waited for. */
void gpu_ring_begin(struct gpu_ring *ring, struct gpu_ring_window *window, bool is_last, int64_t now_ns);
bool gpu_ring_next(struct gpu_ring *ring, struct gpu_record *record);
/* Gives the room back. Returns whether the round was read to its end. */
bool gpu_ring_end(struct gpu_ring *ring, int64_t now_ns);

uint64_t gpu_ring_take_loss(struct gpu_ring *ring, unsigned loss);
/* Turns `skips`, `unknown` and the counters of a newer library into losses, and zeroes them. */
void gpu_ring_report_unread(struct gpu_ring *ring, struct batch *batch);
void gpu_ring_new_epoch(struct gpu_ring *ring);
/* Tells the library what this reader wants. */
void gpu_ring_steer(struct gpu_ring *ring, enum ring_mode mode, uint32_t stack_budget, bool wants_spans);
void gpu_ring_steer_pcs(struct gpu_ring *ring, bool wants_pcs);
void gpu_ring_ask_flush(struct gpu_ring *ring);
bool gpu_ring_is_flushing(const struct gpu_ring *ring);
