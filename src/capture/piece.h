/*
 * A piece is one process's share of a slice, or the share of all the rest, as an encoded batch. Any thread may hold
 * a reference. Only its times change, and they are for the collector's thread.
 */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "collect/procfs.h"
#include "collect/slice.h"

/* Unix time by our own clock; the stop is outside it. */
struct window {
	int64_t start_ns, stop_ns;
};

struct piece {
	atomic_int references;
	pid_t pid;	      /* 0 for the rest, which also has the losses that are no one process's */
	pid_list pids;	      /* those that the rest has samples of, sorted */
	struct window period; /* the slice's */
	int64_t first_ns;     /* the earliest that it tells of */
	bool has_losses;
	struct buffer bytes;
	int64_t stepped_ns; /* how far the clock has been set since: the two times above follow it, and `bytes` do not
			     */
};

typedef VEC(struct piece *) piece_list;

struct splitting {
	bool (*is_apart)(void *context, pid_t pid);
	void *context;
	bool keeps_rest; /* its samples; its losses are always kept */
};

/* Appends the pieces, whose references are the caller's. Returns how many were too large to encode. */
size_t pieces_split(const struct slice *slice, const struct splitting *splitting, piece_list *pieces);
struct piece *piece_ref(struct piece *piece);
void piece_unref(struct piece *piece);
bool piece_has(const struct piece *piece, pid_t pid);

static inline struct window window_moved(struct window window, int64_t by_ns)
{
	return (struct window){ window.start_ns + by_ns, window.stop_ns + by_ns };
}

static inline bool window_overlaps(struct window window, int64_t from_ns, int64_t to_ns)
{
	return from_ns < window.stop_ns && to_ns >= window.start_ns && window.start_ns < window.stop_ns;
}
