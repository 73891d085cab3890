/*
 * A long-lived program on the stand-in, with a second profiler inside it that uses CUPTI as torch.profiler does.
 * Each line of input is "COMMAND NUMBER", and is answered with a number when the GPU has finished.
 */
#include <inttypes.h>
#include <unistd.h>

#include "kernel_record.h"
#include "launching.h"

#define RIVAL_BUFFER_BYTES (1 << 20)
#define PACE_PER_SECOND 200000
#define DEPTH 60

static CUfunction saxpy, rare;
static CUstream side_stream;
static CUpti_SubscriberHandle rival;
static _Atomic int64_t rivals_kernels;

static FRAME void heavy(void)
{
	launch_on(NULL, saxpy, 1500);
}

static FRAME void light(void)
{
	launch_on(NULL, saxpy, 500);
}

/* Under a stack about as deep as PyTorch's. */
static FRAME void launch_pair(int depth)
{
	if (depth) {
		launch_pair(depth - 1);
		return;
	}
	heavy();
	light();
}

/* This and pace() answer with the nanoseconds that they took. */
static FRAME int64_t launch(int64_t count)
{
	int64_t start_ns = standin_now_ns(CLOCK_MONOTONIC);
	for (int64_t i = 0; i < count; i += 2)
		launch_pair(DEPTH);
	return standin_now_ns(CLOCK_MONOTONIC) - start_ns;
}

static FRAME int64_t pace(int64_t count)
{
	int64_t start_ns = standin_now_ns(CLOCK_MONOTONIC);
	for (int64_t done = 0; done < count; done += 1000) {
		int64_t ahead_ns = start_ns + done * (SECOND_NS / PACE_PER_SECOND) - standin_now_ns(CLOCK_MONOTONIC);
		if (ahead_ns > 0)
			usleep(ahead_ns / 1000);
		launch(1000);
	}
	return standin_now_ns(CLOCK_MONOTONIC) - start_ns;
}

static FRAME int64_t launch_rare(int64_t duration_ns)
{
	launch_on(NULL, rare, duration_ns);
	return 0;
}

/* One record in a hundred never comes, and a slow kernel now and then holds its buffer back while others pass. */
static FRAME int64_t disorder(int64_t count)
{
	for (int64_t i = 0; i < count; i++) {
		bool is_slow = i % 100000 == 1;
		standin_set_quirk(i % 100 ? STANDIN_PLAIN : STANDIN_VANISHED);
		launch_on(is_slow ? side_stream : NULL, is_slow ? rare : saxpy, is_slow ? SECOND_NS / 10 : 1000);
	}
	return 0;
}

static int64_t wrap_after(int64_t count)
{
	standin_set_correlation(-count);
	return 0;
}

/* Answers with the address of the buffer that was filled last. */
static int64_t flush(int64_t unused)
{
	CHECK(cuptiActivityFlushAll(0));
	return (intptr_t)standin_last_buffer();
}

static void on_call(void *argument, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
}

static void lend(uint8_t **buffer, size_t *size, size_t *max_records)
{
	*buffer = malloc(*size = RIVAL_BUFFER_BYTES);
	*max_records = 0;
}

/* Only kernels on the clock that it expects count. It frees whatever buffer it is given. */
static void take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid_size)
{
	CUpti_Activity *record = NULL;
	while (!cuptiActivityGetNextRecord(buffer, valid_size, &record))
		rivals_kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL &&
				  llabs((int64_t)((kernel_record *)record)->end - standin_now_ns(CLOCK_REALTIME)) <
					  600 * SECOND_NS;
	free(buffer);
}

/* Answers with the error of subscribing, and takes the buffers either way. */
static int64_t start_rival(int64_t unused)
{
	CUptiResult result = cuptiSubscribe(&rival, on_call, NULL);
	CHECK(cuptiActivityRegisterCallbacks(lend, take) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
	return result;
}

/* Answers with the kernels that it saw. */
static int64_t stop_rival(int64_t unused)
{
	CHECK(cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ||
	      cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
	return rivals_kernels;
}

static int64_t unsubscribe_rival(int64_t unused)
{
	return cuptiUnsubscribe(rival);
}

static uint64_t default_clock(void)
{
	return standin_now_ns(CLOCK_REALTIME);
}

/* What cuptiFinalize, which the stand-in forbids, does to every user of CUPTI. */
static int64_t tear_down_rival(int64_t unused)
{
	static const CUpti_ActivityKind kinds[] = { CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
						    CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET };
	CHECK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		CHECK(cuptiActivityDisable(kinds[i]));
	CHECK(cuptiActivityRegisterTimestampCallback(default_clock) || cuptiActivityRegisterCallbacks(lend, take));
	return cuptiUnsubscribe(rival);
}

static int64_t obey(const char *name, int64_t number)
{
	static const struct {
		const char *name;
		int64_t (*run)(int64_t number);
	} commands[] = {
#define COMMAND(name) { #name, name }
		COMMAND(launch),	  COMMAND(pace),	COMMAND(launch_rare), COMMAND(disorder),
		COMMAND(wrap_after),	  COMMAND(start_rival), COMMAND(stop_rival),  COMMAND(unsubscribe_rival),
		COMMAND(tear_down_rival), COMMAND(flush),
	};
	for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++)
		if (!strcmp(commands[i].name, name))
			return commands[i].run(number);
	standin_require(false, "no such command");
	return 0;
}

int main(void)
{
	CUmodule module;
	CHECK(cuInit(0));
	CHECK(cuModuleLoadData(&module, "") || cuStreamCreate(&side_stream, 0));
	saxpy = function_in(module, "saxpy");
	rare = function_in(module, "rare");
	char name[32];
	for (int64_t number; scanf("%31s %" SCNd64, name, &number) == 2; fflush(stdout)) {
		int64_t answer = obey(name, number);
		CHECK(cudaDeviceSynchronize());
		printf("%" PRId64 "\n", answer);
	}
	return 0;
}
