/* What participants and the server agree on about captures. docs/reference/capture-protocol.md has the fields. */
#pragma once

#include "base/clock.h"

#define PARTICIPANT_ORDERS_PATH "/api/v1/participant/orders"
#define PARTICIPANT_CLOCK_PATH "/api/v1/participant/clock"
#define PARTICIPANT_REPORT_PATH "/api/v1/participant/report"
#define PARTICIPANT_BATCHES_PATH "/api/v1/participant/batches"
#define PARTICIPANT_OFFER_PATH "/api/v1/participant/offer"

/* Below the minute after which proxies, and the server itself, close a silent connection. */
#define PARTICIPANT_MAX_WAIT_S 50
#define PARTICIPANT_LONGEST_RETRY_NS (10 * SECOND_NS)
/* Of a participant's id, and of a process's. */
#define PARTICIPANT_ID_MAX_BYTES 64
#define PARTICIPANT_MAX_PROCESSES 1024
#define PARTICIPANT_MAX_OTHERS 16
