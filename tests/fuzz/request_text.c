/* The small parsers of what comes in a request, a reply or a flag. */
#include <event2/http.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "capture/orders.h"
#include "fuzz.h"
#include "net/address.h"
#include "query/file_source.h"
#include "query/moment.h"
#include "query/selector.h"
#include "server/service.h"
#include "store/s3_xml.h"

#define NOW_NS (1700000000 * SECOND_NS)

static const char *value_of(const void *context, const char *key)
{
	return *key == 'x' ? "" : "train-aaaaaaaaaaaa-é";
}

static void read_selector(struct bytes input)
{
	CLEANUP(freep) char *text = fuzz_text(input);
	CLEANUP(selector_freep) struct selector *selector = NULL;
	if (!fuzz_accepts(selector_parse(text, &selector)))
		return;
	selector_accepts_values(selector, value_of, NULL, input.size % 2);
	fuzz_accepts(selector_check(selector));
}

static void read_time(struct bytes input)
{
	CLEANUP(freep) char *text = fuzz_text(input);
	int64_t time_ns, again_ns;
	if (duration_parse(text, &time_ns))
		REQUIRE(time_ns >= 0);
	if (!moment_parse(text, NOW_NS, &time_ns))
		return;
	REQUIRE(moment_parse(moment_of(time_ns).text, NOW_NS, &again_ns));
	REQUIRE(again_ns == time_ns / MILLISECOND_NS * MILLISECOND_NS);
}

static void read_address(struct bytes input)
{
	CLEANUP(freep) char *text = fuzz_text(input);
	CLEANUP(address_release) struct address address = { 0 };
	address_is_loopback(text);
	fuzz_accepts(address_parse(text, false, &address));
}

static void read_orders(struct bytes input)
{
	CLEANUP(freep) char *text = fuzz_text(input);
	CLEANUP(orders_freep) struct orders *orders = NULL;
	if (fuzz_accepts(orders_parse(text, &orders)))
		vec_each(order, &orders->captures)
			orders_set_clock(order, (struct server_clock){ SECOND_NS });
}

static void read_xml(struct bytes input)
{
	free(xml_find(&(struct buffer){ (uint8_t *)input.start, input.size }, "Error/Code"));
}

static struct error *add_batch(struct source *source, const struct batch *batch, bool *is_new)
{
	fuzz_require_storable(batch);
	*is_new = true;
	return NULL;
}

/* Pyroscope's routes, with their protobuf and forms: a route's number, the query, the content type, and the body. */
static void call_pyroscope(struct bytes input)
{
	static const char profile[] = "app 1 1.5: 9 cpu-clock:\n\t2 work\n\t1 main\n\nsh 2 9.5: 7 cpu-clock: 3 read\n";
	CLEANUP(input_freep) struct input *file = input_over("profile", profile, strlen(profile));
	CLEANUP(source_freep) struct source *source = file_source_new((struct file_limits){ 0 });
	REQUIRE_OK(file_source_add_input(source, file, "profile"));
	struct source_calls calls = *source->calls;
	const struct source_calls *own_calls = source->calls;
	calls.add_batch = add_batch;
	source->calls = &calls;

	struct cursor in = cursor_over(input.start, input.size);
	const struct route *route = pyroscope_service.routes;
	for (int skipped = cursor_u8(&in); skipped-- && route[1].path;)
		route++;
	CLEANUP(freep) char *query = fuzz_text(fuzz_piece(&in)), *type = fuzz_text(fuzz_piece(&in));
	struct request request = { .source = source, .body = { (uint8_t *)in.at, cursor_left(&in) } };
	struct reply reply = { 0 };
	TAILQ_INIT(&request.headers);
	TAILQ_INIT(&reply.headers);
	evhttp_add_header(&request.headers, "Content-Type", type);
	if (!evhttp_parse_query_str(query, &request.parameters))
		fuzz_accepts(route->handle(&request, &reply));
	evhttp_clear_headers(&request.parameters);
	evhttp_clear_headers(&request.headers);
	evhttp_clear_headers(&reply.headers);
	buffer_release(&reply.body);
	source->calls = own_calls;
}

void fuzz_request_text(struct bytes input)
{
	static fuzz_target *const targets[] = { read_selector, read_time, read_address,
						read_orders,   read_xml,  call_pyroscope };
	fuzz_choose(input, targets, COUNT_OF(targets));
}
