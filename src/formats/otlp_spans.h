/* A capture's NVTX ranges and GPU work as OTLP trace requests. docs/reference/otlp.md says what becomes what. */
#pragma once

#include "model/batch.h"

#define OTLP_TRACES_PATH "/v1/traces"
#define OTLP_TRACES_METHOD "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

struct otlp_capture {
	const char *id, *title;
};

/* How many of a batch's spans are sent, and the memory that a writer of them takes until it is first used. */
size_t otlp_spans_count(const struct batch *batch, size_t *size_bytes);

struct otlp_span_writer;

/* Only copies what it needs: the work is done by the calls that follow. */
struct otlp_span_writer *otlp_span_writer_new(struct otlp_capture capture, const struct batch *batch);
/* One that gives only the span at the root of the capture's trace. */
struct otlp_span_writer *otlp_span_writer_of_root(struct otlp_capture capture, int64_t start_ns, int64_t end_ns);
void otlp_span_writer_free(struct otlp_span_writer *writer);
DEFINE_FREEP(otlp_span_writer)

/* Replaces `out` with a request of at most `most` spans, parents before their children. Returns how many: 0 at the end.
 */
size_t otlp_span_writer_next(struct otlp_span_writer *writer, size_t most, struct buffer *out);
/* The spans that it has not given yet. */
size_t otlp_span_writer_left(const struct otlp_span_writer *writer);
