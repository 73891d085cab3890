/*
 * Holds reports and pieces until the server has them, and sends them from a thread of its own: in order within a
 * capture, and captures by turns. The calls are for one other thread, and never wait for the disk or the network.
 */
#pragma once

#include <jansson.h>

#include "capture/piece.h"
#include "capture/server_clock.h"
#include "net/capture_protocol.h"

struct outbox_options {
	const struct client_options *client;
	const char *participant_id;
	const char *folder; /* may be NULL */
	int64_t memory_bytes;
};

struct outbox;
/* All that goes to one capture. */
struct delivery;

struct recipient {
	char process_id[PARTICIPANT_ID_MAX_BYTES + 1];
	pid_t pid;
	bool takes_losses;
};

typedef VEC(struct recipient) recipient_list;

struct error *outbox_new(const struct outbox_options *options, struct outbox **outbox);
/* Tries for up to 5 s to send the rest. Every delivery must have been closed. */
void outbox_free(struct outbox *outbox);
DEFINE_FREEP(outbox)
/* From any thread. */
void outbox_write_metrics(struct outbox *outbox, struct buffer *out);

struct delivery *outbox_open(struct outbox *outbox, const char *capture_id, struct server_clock clock);
/* For a capture that the server has yet to be offered. Takes the reference. */
struct delivery *outbox_offer(struct outbox *outbox, json_t *offer);
/* Nothing more will be added. The delivery is the outbox's to free. */
void delivery_close(struct delivery *delivery);

/* Takes the reference. The clock, and the failure of any process that the server has refused, are filled in. */
void delivery_add_report(struct delivery *delivery, json_t *report);
/*
 * Copies the list. False, and counted, if there is no room. `window` is by the present clock, which has been set
 * forward by `stepped_ns` since the delivery was opened.
 */
bool delivery_add_piece(struct delivery *delivery, struct piece *piece, struct window window, int64_t stepped_ns,
			const recipient_list *recipients);
/* Whether the server wants no more of this process, or with NULL of any. */
bool delivery_is_refused(struct delivery *delivery, const char *process_id);
