/* The known program's copies, NVTX ranges, idle time and pause. */
#include <signal.h>
#include <unistd.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

#include "base/signals.h"
#include "inject/environment.h"
#include "inject/ring.h"
#include "known.h"

#define COPY_BYTES (8 << 20)
#define COPY_COUNT 3
#define STEPS 20
#define LOAD_US 60000
#define STEP_KERNEL_NS 40000000
#define MODE_WAIT_MS 8000
#define MAX_FD 1024

static void want(const char *type, double least, double most, const char *frames)
{
	printf("want %s %.0f %.0f %s\n", type, least, most, frames);
}

static void want_count(int count, const char *frames)
{
	want("gpu-calls", count, count, frames);
}

struct memory {
	CUdeviceptr device, other;
	void *pageable, *pinned;
	CUstream stream;
};

#define COPIER(name, call)                                        \
	FRAME void name(struct gpu *gpu, const struct memory *at) \
	{                                                         \
		call;                                             \
	}

COPIER(pageable_to_device, DRIVER(cuMemcpyHtoD, at->device, at->pageable, COPY_BYTES))
COPIER(pageable_from_device, DRIVER(cuMemcpyDtoH, at->pageable, at->device, COPY_BYTES))
COPIER(pinned_to_device, DRIVER(cuMemcpyHtoDAsync, at->device, at->pinned, COPY_BYTES, at->stream))
COPIER(pinned_from_device, DRIVER(cuMemcpyDtoHAsync, at->pinned, at->device, COPY_BYTES, at->stream))
COPIER(within_device, DRIVER(cuMemcpyAsync, at->other, at->device, COPY_BYTES, at->stream))
COPIER(driver_memset, DRIVER(cuMemsetD8Async, at->device, 1, COPY_BYTES, at->stream))
COPIER(runtime_copy, RUNTIME(cudaMemcpy, (void *)at->device, at->pageable, COPY_BYTES, cudaMemcpyHostToDevice))
COPIER(runtime_memset, RUNTIME(cudaMemsetAsync, (void *)at->device, 1, COPY_BYTES, at->stream))

FRAME void copy_in_graph(struct gpu *gpu, const struct memory *at)
{
	CUgraph graph;
	CUgraphExec executable;
	DRIVER(cuStreamBeginCapture, at->stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
	pinned_to_device(gpu, at);
	launch(gpu, gpu->spin, at->stream, 1);
	DRIVER(cuStreamEndCapture, at->stream, &graph);
	DRIVER(cuGraphInstantiateWithFlags, &executable, graph, 0);
	DRIVER(cuGraphLaunch, executable, at->stream);
}

void run_copies(struct gpu *gpu)
{
#define WAY(name, leaf) name, #name ";" leaf
	static const struct {
		void (*copy)(struct gpu *gpu, const struct memory *at);
		const char *frames;
	} ways[] = {
		{ WAY(pageable_to_device, "memcpy HtoD (pageable)") },
		{ WAY(pageable_from_device, "memcpy DtoH (pageable)") },
		{ WAY(pinned_to_device, "memcpy HtoD (pinned)") },
		{ WAY(pinned_from_device, "memcpy DtoH (pinned)") },
		{ WAY(within_device, "memcpy DtoD") },
		{ WAY(driver_memset, "memset") },
		{ WAY(copy_in_graph, "memcpy HtoD (pinned)") },
		{ WAY(runtime_copy, "memcpy HtoD (pageable)") },
		{ WAY(runtime_memset, "memset") },
	};
	const double bytes = COPY_COUNT * COPY_BYTES;
	struct memory at = { .pageable = calloc(1, COPY_BYTES), .stream = new_stream(gpu) };
	DRIVER(cuMemAlloc, &at.device, COPY_BYTES);
	DRIVER(cuMemAlloc, &at.other, COPY_BYTES);
	DRIVER(cuMemAllocHost, &at.pinned, COPY_BYTES);
	for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++) {
		if (!gpu->runtime && strstr(ways[i].frames, "runtime_")) {
			printf("skip %s: there is no libcudart\n", ways[i].frames);
			continue;
		}
		for (int round = 0; round < COPY_COUNT; round++)
			ways[i].copy(gpu, &at);
		DRIVER(cuCtxSynchronize);
		want("gpu-bytes", bytes, bytes, ways[i].frames);
		/* From 20 TB/s down to 0.1 GB/s. */
		want("gpu", bytes / 20000, bytes * 10, ways[i].frames);
	}
	free(at.pageable);
}

#ifdef NVTX_VERSION
void run_ranges(struct gpu *gpu)
{
	nvtxEventAttributes_t event = { NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
					.messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = "reduce" };
	nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
	nvtxRangePushA("outer range");
	launch(gpu, gpu->spin, NULL, 2);
	nvtxRangePushA("inner range");
	want_count(launch(gpu, gpu->spin, NULL, 3), "outer range;inner range;run_ranges;spin");
	nvtxRangePop();
	nvtxRangePop();
	want_count(2 + 3, "outer range;run_ranges;spin");
	nvtxRangeId_t started = nvtxRangeStartA("started range");
	want_count(launch(gpu, gpu->spin, NULL, 7), "started range;run_ranges;spin");
	nvtxRangeEnd(started);
	nvtxDomainRangePushEx(domain, &event);
	want_count(launch(gpu, gpu->spin, NULL, 11), "library: reduce;run_ranges;spin");
	nvtxDomainRangePop(domain);
	want_count(2 + 3 + 7 + 11 + launch(gpu, gpu->spin, NULL, 13), "run_ranges;spin");
	DRIVER(cuCtxSynchronize);
}
#else
void run_ranges(struct gpu *gpu)
{
	(void)gpu;
	puts("skip the bundle was made without NVTX's headers");
}
#endif

FRAME void load_batch(void)
{
	usleep(LOAD_US);
}

FRAME void train_step(struct gpu *gpu)
{
	launch(gpu, gpu->spin, NULL, 1);
}

FRAME void await_step(struct gpu *gpu)
{
	DRIVER(cuCtxSynchronize);
}

/* Opening the ring again, and closing it, would drop the library's lock on it. */
static int ring_fd(void)
{
	for (int fd = 0; fd < MAX_FD; fd++) {
		char path[32], target[64] = "";
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		if (readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, "kernlight-ring"))
			return fd;
	}
	return -1;
}

static uint64_t ring_word(int fd, off_t offset)
{
	uint64_t word = 0;
	check(pread(fd, &word, sizeof(word), offset) < 0, "reading the ring");
	return word;
}

/* A thread's waits are followed once its first launch has been read. */
static void await_reader(void)
{
	int fd = ring_fd();
	uint64_t head = fd < 0 ? 0 : ring_word(fd, offsetof(struct ring_control, head));
	for (int waited_ms = 0; head && ring_word(fd, offsetof(struct ring_control, tail)) < head; usleep(1000))
		check(waited_ms++ > MODE_WAIT_MS, "waiting for the ring to be read");
}

/* The truth is the program's own clock, so a loaded machine moves both. It takes BPF or the shim to see a wait. */
void run_idle(struct gpu *gpu)
{
	int64_t loading_ns = 0, waiting_ns = 0;
	train_step(gpu);
	DRIVER(cuCtxSynchronize);
	*(uint64_t *)gpu->parameters[0] = STEP_KERNEL_NS;
	int64_t start_ns = now_ns();
	await_reader();
	for (int i = 0; i < STEPS; i++) {
		loading_ns -= now_ns();
		load_batch();
		loading_ns += now_ns();
		train_step(gpu);
		waiting_ns -= now_ns();
		await_step(gpu);
		waiting_ns += now_ns();
	}
	double window_ns = now_ns() - start_ns, slack_ns = 0.03 * window_ns, busy_ns = (double)STEPS * STEP_KERNEL_NS;
	double idle_ns = window_ns - busy_ns;
	want("gpu-busy", 0.99 * busy_ns, 1.01 * busy_ns, "");
	want("gpu-idle", idle_ns - slack_ns, idle_ns + slack_ns, "");
	want("gpu-idle", 0, slack_ns, "[queued]");
	want("gpu-idle", 0, 0, "[unknown]");
	want("gpu-sync", waiting_ns - slack_ns, waiting_ns + slack_ns, "await_step");
	want("gpu-sync-calls", STEPS, STEPS, "await_step");
	want("gpu-idle", loading_ns - slack_ns, idle_ns + slack_ns,
	     getenv("KNOWN_HAS_BPF") || getenv(INJECT_HOST_VARIABLE) ? "load_batch;[host blocked]"
								     : "train_step;[host busy]");
}

/* Signals `record`, which is the parent. */
static void change_mode(int signal, enum ring_mode wanted)
{
	int fd = ring_fd();
	uint32_t mode = RING_MODE_COUNT;
	check(fd < 0, "finding the library's ring");
	check(kill(getppid(), signal), "signalling record");
	for (int waited_ms = 0; mode != wanted; waited_ms++, usleep(1000)) {
		check(waited_ms > MODE_WAIT_MS, wanted == RING_MODE_PAUSED ? "waiting to pause" : "waiting to resume");
		check(pread(fd, &mode, sizeof(mode), offsetof(struct ring_control, mode)) < 0, "reading the ring");
	}
}

FRAME void while_traced(struct gpu *gpu)
{
	launch(gpu, gpu->spin, NULL, 100);
	DRIVER(cuCtxSynchronize);
}

FRAME void while_paused(struct gpu *gpu)
{
	launch(gpu, gpu->spin, NULL, 77);
	DRIVER(cuCtxSynchronize);
}

void run_pause(struct gpu *gpu)
{
	while_traced(gpu);
	for (int i = 0; i < 2; i++) {
		change_mode(SIGNAL_PAUSE_GPU, RING_MODE_PAUSED);
		while_paused(gpu);
		change_mode(SIGNAL_RESUME_GPU, RING_MODE_TRACING);
		while_traced(gpu);
	}
	want_count(300, "while_traced;spin");
	want_count(300, "spin");
	want("gpu-busy", 300 * 0.98 * KERNEL_NS, 300 * 1.2 * KERNEL_NS, "");
}
