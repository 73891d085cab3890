/* Waits for the server's orders on a thread of its own, and measures the clock for each new capture. */
#pragma once

#include "capture/orders.h"
#include "collect/collector.h"

struct order_feed;

/* It borrows the collector, to wake it when the orders change. */
struct error *order_feed_new(const struct client_options *options, const char *participant_id,
			     struct collector *collector, struct order_feed **feed);
void order_feed_free(struct order_feed *feed);
DEFINE_FREEP(order_feed)

/* The latest orders, which the caller then owns, or NULL if they have not changed. Never blocks. */
struct orders *order_feed_take(struct order_feed *feed);
/* Says that the orders last taken are in force, and how many processes they have paused. */
void order_feed_confirm(struct order_feed *feed, size_t paused_count);
/* Whether the last request was answered. From any thread. */
bool order_feed_is_connected(const struct order_feed *feed);
