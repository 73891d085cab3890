/* The stretch of time that a profile keeps. It opens after a delay or at the workload's own word, and closes once. */
#pragma once

#include "collect/gpu_socket.h"
#include "model/batch.h"

struct window_options {
	int64_t delay_ns;
	int64_t duration_ns; /* from its opening; 0 for no limit */
	bool awaits_start;   /* of a range: cudaProfilerStart() */
	bool heeds_stop;
};

struct profile_window {
	struct window_options options;
	int64_t from_ns, until_ns; /* monotonic; INT64_MAX until known */
	int64_t stopped_ns;	   /* when the last open range stopped; INT64_MAX while there is none, or one is open */
	int open_ranges;
	struct gpu_socket socket; /* for the ranges' marks */
};

struct error *window_init(struct profile_window *window, const struct window_options *options);
/* `start_ns` is the process's. */
void window_begin(struct profile_window *window, int64_t start_ns);
void window_release(struct profile_window *window);
/* The value of GATE_VARIABLE, which the caller frees. */
char *window_gate_text(const struct profile_window *window, bool has_whole_graphs);

void window_read_marks(struct profile_window *window);
/* When collection may end. */
int64_t window_deadline_ns(const struct profile_window *window);
/*
 * Drops what lies outside, and returns whether the batch's own time reaches into the window.
 * `is_gpu_gated`: the library has left GPU work out already, which it can do by the launch.
 */
bool window_clip(const struct profile_window *window, struct batch *batch, int64_t wall_offset_ns, bool is_gpu_gated);
