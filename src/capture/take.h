/* One participant's side of one capture: which processes are in it, what they need, and what is sent of them. */
#pragma once

#include "capture/orders.h"
#include "capture/outbox.h"
#include "capture/recorder.h"
#include "capture/roster.h"

/* Borrowed for a take's life. */
struct take_context {
	const char *node, *kind;
	struct roster *roster;
	const struct recorder *recorder;
	struct outbox *outbox;
};

struct take;

struct take *take_new(const struct take_context *context, const struct capture_order *order);
/* Offers the flight recorder of a process that has died. */
struct take *take_new_offer(const struct take_context *context, struct member *member);
/* One that is not finished just stops. */
void take_free(struct take *take);

/* NULL for an offer. */
const char *take_id(const struct take *take);
bool take_is_finished(const struct take *take);
/* Whether it may still gain processes that lack the library. */
bool take_needs_all(const struct take *take);

/* A later version of its order. */
void take_follow(struct take *take, const struct capture_order *order);
/* The wall clock has been set forward by this much. The capture keeps to the clock that it began with. */
void take_step(struct take *take, int64_t step_ns);
/* Lets in the processes that match, adds what they need now to the steering, and reports. */
void take_tend(struct take *take, struct steering *steering);
/* Sends its share of a slice's pieces, and ends the parts that are then whole. */
void take_see(struct take *take, const struct slice *slice, const piece_list *pieces);
