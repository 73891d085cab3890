/* What the parts of the outbox share: outbox.c queues, and outbox_send.c makes the requests. */
#pragma once

#include "capture/doorbell.h"
#include "capture/outbox.h"
#include "capture/spill.h"

/* A report, or a piece for some processes. Once it is queued, all but `next` is the sending thread's. */
struct parcel {
	struct parcel *next;
	int64_t queued_ns;
	json_t *report;
	struct piece *piece; /* NULL once it is on disk */
	struct spilled place;
	struct window window;	   /* by the clock of the piece's batch */
	int64_t shift_ns;	   /* from that clock to the one that was compared with the server's */
	recipient_list recipients; /* that have yet to get it */
};

struct delivery {
	struct outbox *outbox;
	struct delivery *next;

	/* The sending thread's. */
	char *participant_id;
	char *capture_id; /* NULL until the offer has been taken */
	json_t *offer;
	struct server_clock clock;
	int64_t sent_ns;

	/* Under the lock. */
	struct parcel *first, *last;
	json_t *refusals; /* the reason, by process id */
	int64_t closed_ns;
	bool is_gone;
};

struct outbox {
	struct http_client *client;
	char *participant_id;
	int64_t max_memory_bytes;
	uint64_t offers;
	pthread_t thread;
	bool has_thread;
	struct spill spill; /* the sending thread's */
	bool has_warned_of_disk;
	_Atomic int64_t memory_bytes, disk_bytes;
	_Atomic uint64_t sent_batches, dropped_batches;

	struct doorbell bell; /* which guards the rest */
	struct delivery *deliveries;
	bool is_closing, is_cancelled;
};

/* Without the lock. An error means that it is to be tried again; otherwise the parcel is done with, for good or ill. */
struct error *outbox_send(struct delivery *delivery, struct parcel *parcel);
