#include "capture/orders.h"

#include <string.h>

#include "net/capture_protocol.h"

#define MAX_TIME_NS (INT64_MAX / 3)

static int64_t time_in(const json_t *object, const char *key)
{
	int64_t time_ns = json_integer_value(json_object_get(object, key));
	return MIN(MAX(time_ns, 0), MAX_TIME_NS);
}

static const char *text_in(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static struct capture_order read_capture(const json_t *capture)
{
	struct capture_order order = { text_in(capture, "id"), text_in(capture, "where") ?: "",
				       json_is_true(json_object_get(capture, "from_recorder")),
				       json_is_true(json_object_get(capture, "pc_sampling")),
				       .end_ns = time_in(capture, "end_ns") };
	size_t index;
	const json_t *window;
	json_array_foreach(json_object_get(capture, "windows"), index, window)
		vec_push(&order.windows,
			 (struct window){ time_in(window, "start_ns"), MIN(time_in(window, "stop_ns"), order.end_ns) });
	return order;
}

struct error *orders_parse(const char *text, struct orders **result)
{
	CLEANUP(orders_freep) struct orders *orders = NEW(struct orders);
	orders->document = json_loads(text, 0, NULL);
	if (!(orders->version = text_in(orders->document, "version")))
		return error_new(ERROR_UNAVAILABLE, "the reply to " PARTICIPANT_ORDERS_PATH
						    " is not a Kernlight server's; check the address and any proxy");
	size_t index;
	const json_t *item;
	json_array_foreach(json_object_get(orders->document, "captures"), index, item)
		if (text_in(item, "id"))
			vec_push(&orders->captures, read_capture(item));
	json_array_foreach(json_object_get(orders->document, "pauses"), index, item)
		vec_push(&orders->pauses, (struct pause_order){ text_in(item, "where") ?: "",
								json_is_true(json_object_get(item, "paused")) });
	*result = TAKE(orders);
	return NULL;
}

void orders_free(struct orders *orders)
{
	if (!orders)
		return;
	vec_each(capture, &orders->captures)
		vec_release(&capture->windows);
	vec_release(&orders->captures);
	vec_release(&orders->pauses);
	json_decref(orders->document);
	free(orders);
}

void orders_set_clock(struct capture_order *order, struct server_clock clock)
{
	order->clock = clock;
	order->end_ns -= clock.offset_ns;
	vec_each(window, &order->windows)
		*window = window_moved(*window, -clock.offset_ns);
}
