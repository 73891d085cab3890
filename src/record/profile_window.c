#include "record/profile_window.h"

#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/text.h"
#include "inject/gate_protocol.h"
#include "model/vocabulary.h"

/* For work that was launched before the stop, and for a rank whose range has yet to start. */
#define AFTER_STOP_NS SECOND_NS
#define MAX_MARKS_AT_ONCE 1024

static void open_at(struct profile_window *window, int64_t from_ns)
{
	window->from_ns = from_ns;
	window->until_ns = window->options.duration_ns ? from_ns + window->options.duration_ns : INT64_MAX;
}

struct error *window_init(struct profile_window *window, const struct window_options *options)
{
	*window = (struct profile_window){ *options, INT64_MAX, INT64_MAX, INT64_MAX, .socket.fd = -1 };
	return options->awaits_start ? gpu_socket_open(&window->socket, "") : NULL;
}

void window_begin(struct profile_window *window, int64_t start_ns)
{
	if (!window->options.awaits_start)
		open_at(window, start_ns + window->options.delay_ns);
}

void window_release(struct profile_window *window)
{
	closep(&window->socket.fd);
}

char *window_gate_text(const struct profile_window *window, bool has_whole_graphs)
{
	const struct window_options *options = &window->options;
	unsigned flags = (has_whole_graphs ? GATE_WHOLE_GRAPHS : 0) | (options->awaits_start ? GATE_AWAITS_START : 0) |
			 (options->heeds_stop ? GATE_HEEDS_STOP : 0);
	return text_format("%u:%" PRId64 ":%s", flags, options->delay_ns ? window->from_ns : 0, window->socket.address);
}

static void take_mark(struct profile_window *window, const struct gate_mark *mark)
{
	int64_t time_ns = MAX(MIN(mark->time_ns, clock_monotonic_ns()), 0);
	window->open_ranges += mark->is_start ? 1 : -1;
	if (mark->is_start && time_ns < window->from_ns)
		open_at(window, time_ns);
	window->stopped_ns = window->open_ranges ? INT64_MAX : time_ns;
}

void window_read_marks(struct profile_window *window)
{
	struct gate_mark mark;
	for (int i = 0; window->socket.fd >= 0 && i < MAX_MARKS_AT_ONCE; i++) {
		ssize_t size = recv(window->socket.fd, &mark, sizeof(mark), 0);
		if (size < 0)
			return;
		if (size == sizeof(mark) &&
		    !strncmp(mark.token, strchr(window->socket.address, ':') + 1, sizeof(mark.token)))
			take_mark(window, &mark);
	}
}

int64_t window_deadline_ns(const struct profile_window *window)
{
	return window->stopped_ns == INT64_MAX ? window->until_ns
					       : MIN(window->until_ns, window->stopped_ns + AFTER_STOP_NS);
}

static int64_t on_wall_clock(int64_t time_ns, int64_t offset_ns)
{
	return time_ns == INT64_MAX ? INT64_MAX : time_ns + offset_ns;
}

static void clip_samples(struct batch *batch, int64_t from_ns, int64_t until_ns, bool is_gpu_gated)
{
	size_t kept = 0;
	vec_each(sample, &batch->samples) {
		const char *type = dictionary_text(&batch->dictionary, batch->types.items[sample->type].name);
		if ((sample->time_ns >= from_ns && sample->time_ns <= until_ns) ||
		    (is_gpu_gated && text_starts_with(type, TYPE_GPU)))
			batch->samples.items[kept++] = *sample;
	}
	batch->samples.count = kept;
}

static void clip_spans(struct batch *batch, int64_t from_ns, int64_t until_ns, bool is_gpu_gated)
{
	size_t kept = 0;
	vec_each(span, &batch->spans) {
		if (!is_gpu_gated || span->kind > SPAN_SYNC) {
			span->start_ns = MAX(span->start_ns, from_ns);
			span->end_ns = MIN(span->end_ns, until_ns);
		}
		if (span->start_ns <= span->end_ns)
			batch->spans.items[kept++] = *span;
	}
	batch->spans.count = kept;
}

static void clip_points(struct batch *batch, int64_t from_ns, int64_t until_ns)
{
	size_t kept = 0;
	vec_each(point, &batch->points)
		if (point->time_ns >= from_ns && point->time_ns <= until_ns)
			batch->points.items[kept++] = *point;
	batch->points.count = kept;
}

/* Tracing is paused outside the window, and nobody misses that time. */
static void drop_expected_losses(struct batch *batch)
{
	size_t kept = 0;
	vec_each(loss, &batch->losses)
		if (strcmp(dictionary_text(&batch->dictionary, loss->why), "tracing was paused"))
			batch->losses.items[kept++] = *loss;
	batch->losses.count = kept;
}

bool window_clip(const struct profile_window *window, struct batch *batch, int64_t wall_offset_ns, bool is_gpu_gated)
{
	int64_t from_ns = window->options.delay_ns || window->options.awaits_start
				  ? on_wall_clock(window->from_ns, wall_offset_ns)
				  : 0;
	int64_t until_ns = on_wall_clock(MIN(window->until_ns, window->stopped_ns), wall_offset_ns);
	clip_samples(batch, from_ns, until_ns, is_gpu_gated);
	clip_spans(batch, from_ns, until_ns, is_gpu_gated);
	clip_points(batch, from_ns, until_ns);
	if (window->options.delay_ns || window_deadline_ns(window) <= clock_monotonic_ns())
		drop_expected_losses(batch);
	if (batch->end_ns < from_ns)
		return false;
	batch->end_ns = MIN(batch->end_ns, MAX(until_ns, from_ns));
	batch->start_ns = MIN(MAX(batch->start_ns, from_ns), batch->end_ns);
	return true;
}
