/* OpenTelemetry's profiles: one export request to or from a batch. docs/reference/otlp.md says what becomes what. */
#pragma once

#include "base/error.h"
#include "base/input.h"
#include "model/batch.h"

#define OTLP_PROFILES_PATH "/v1development/profiles"
#define OTLP_PROFILES_METHOD "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"
#define OTLP_CONTENT_TYPE "application/x-protobuf"

/* v1.10 renumbered the fields of a sample, and nothing in a request says which numbers it uses. */
enum otlp_layout {
	OTLP_FROM_1_10,
	OTLP_BEFORE_1_10, /* v1.8 and v1.9 */
	OTLP_LAYOUT_COUNT,
};

/* `start` is the first 64 KiB or more, or all there is. Versions too old to read are recognised too. */
bool otlp_recognises(struct bytes start);
/*
 * Reads untrusted bytes in either layout; the caller owns the batch. Its id follows from the bytes, so a request that
 * is read twice counts once. A sample for which the request gives no time has the time 0.
 */
struct error *otlp_read(const void *bytes, size_t size, struct batch **batch);

/* A request ends once it is this large, to stay under the 4 MiB that a gRPC server takes by default. */
#define OTLP_REQUEST_BYTES (3u << 20)

struct otlp_writer;

/* Takes the batch. */
struct otlp_writer *otlp_writer_new(struct batch *batch, enum otlp_layout layout);
void otlp_writer_free(struct otlp_writer *writer);
DEFINE_FREEP(otlp_writer)
/* Replaces `out` with the next request, which stands alone. Returns how many samples it holds: 0 at the end. */
size_t otlp_writer_next(struct otlp_writer *writer, struct buffer *out);

/* What a receiver says of a request that it took. The message points into the reply, and may be empty. */
struct otlp_partial_success {
	uint64_t rejected;
	struct bytes message;
};

/* These serve traces and metrics too, whose replies have the same fields. False if it is no such reply. */
bool otlp_reply_read(struct bytes reply, struct otlp_partial_success *partial);
void otlp_reply_write_warning(const char *message, struct buffer *out);

/* A google.rpc.Status: the body of an error over HTTP, and the details of one over gRPC. */
struct otlp_status {
	struct bytes message;
	bool invites_retry;
	int64_t retry_after_ns; /* up to an hour */
};

bool otlp_status_read(struct bytes bytes, struct otlp_status *status);
void otlp_status_write(const char *message, struct buffer *out);
