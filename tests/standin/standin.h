/*
 * Stand-ins for NVIDIA's driver, runtime and CUPTI, for machines with no GPU. They never ship.
 * A kernel's first parameter is how many nanoseconds it takes; each stream runs its kernels in turn, in real time.
 * What the real libraries forbid, these abort on. This header is what they have that NVIDIA's do not.
 */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cupti.h>

/* What cuDriverGetVersion() says, if not the headers' version. */
#define STANDIN_VERSION_VARIABLE "STANDIN_CUDA_VERSION"
/* How many devices there are, if not eight. */
#define STANDIN_DEVICES_VARIABLE "STANDIN_DEVICES"
#define STANDIN_MAX_DEVICES 128
/* If set, another tool has subscribed to CUPTI first. */
#define STANDIN_RIVAL_VARIABLE "STANDIN_OTHER_SUBSCRIBER"
/* If set, a flush never returns. */
#define STANDIN_HANG_VARIABLE "STANDIN_HUNG_FLUSH"

/* If set, the error with which PC sampling is refused; if empty, enabling it aborts. */
#define STANDIN_PC_ERROR_VARIABLE "STANDIN_PC_ERROR"

/* How fast copies and memsets go. */
#define STANDIN_BYTES_PER_NS 20
#define STANDIN_PAGEABLE_BYTES_PER_NS 5

/* From a header that the toolkit ships apart. */
CUresult cuProfilerStart(void);
CUresult cuProfilerStop(void);

/* For tests. */

enum standin_quirk {
	STANDIN_PLAIN,
	STANDIN_LAUNCHLESS, /* its record has a correlation id that no call had */
	STANDIN_ZERO_TIMES,
	STANDIN_REVERSED_TIMES,
	STANDIN_DROPPED,  /* CUPTI counts it as dropped, and gives no record */
	STANDIN_FATAL,	  /* CUPTI reports a fatal error, and stops */
	STANDIN_VANISHED, /* CUPTI gives no record, and does not say so */
};

struct standin_pc {
	CUmodule module;
	const char *function, *reason;
	uint32_t offset, count;
};

/* These three apply to this thread's next piece of work. The times are on the monotonic clock. */
void standin_set_quirk(enum standin_quirk quirk);
void standin_set_times(int64_t start_ns, int64_t end_ns);
/* They end with a zeroed one. Without any, a kernel has a sample for each microsecond. */
void standin_set_pcs(const struct standin_pc *pcs);
bool standin_is_sampling_pcs(CUcontext context);
bool standin_has_pending_pcs(CUcontext context);
/* From now on a kernel with "nccl" in its name waits for every rank's. The ranks share a new file at `path`. */
void standin_join(const char *path, int rank, int count);
void standin_set_correlation(uint32_t next);
/* The latest that CUPTI was lent. */
const void *standin_last_buffer(void);

/* Between the three libraries. */

/* On the monotonic clock. The end is INT64_MAX until it is known. */
struct standin_times {
	int64_t start_ns;
	_Atomic int64_t end_ns;
};

struct standin_work {
	CUpti_ActivityKind kind;
	const char *name;
	int64_t start_ns, duration_ns;
	const struct standin_times *later_times; /* instead, for work that waits for other ranks */
	uint64_t bytes;
	uint8_t direction, source, destination;
	uint32_t correlation, device, stream, graph, node, node_count;
	enum standin_quirk quirk;
	const struct standin_pc *pcs;
	uint32_t grid[3], block[3];
};

struct standin_tool {
	void (*on_call)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData *data);
	void (*on_work)(const struct standin_work *work);
	void (*on_resource)(CUpti_CallbackId id, CUcontext context, CUmodule module);
};

struct standin_call {
	CUpti_CallbackDomain domain;
	CUpti_CallbackId id;
	CUpti_CallbackData data;
	uint64_t correlation_data;
};

void standin_attach(const struct standin_tool *tool);
/* Calls within a call share its correlation id. */
void standin_enter(struct standin_call *call, CUpti_CallbackDomain domain, CUpti_CallbackId id, const char *name);
int standin_leave(struct standin_call *call, int result);
bool standin_is_in_call(void);
/* NULL unless the module was loaded from an ELF file. */
const void *standin_cubin(CUmodule module, size_t *size);
/* The kernel of the next call that this thread enters. */
void standin_set_symbol(const void *function);

#define STANDIN_CALL(domain, id, body)                      \
	({                                                  \
		struct standin_call call;                   \
		standin_enter(&call, domain, id, __func__); \
		standin_leave(&call, body);                 \
	})

static inline void standin_require(bool condition, const char *rule)
{
	if (condition)
		return;
	fprintf(stderr, "stand-in: %s\n", rule);
	abort();
}

/* One that takes no signal. */
static inline void standin_start_thread(void *(*run)(void *))
{
	sigset_t all, before;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	standin_require(!pthread_create(&thread, NULL, run, NULL), "cannot start a thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static inline int64_t standin_now_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
