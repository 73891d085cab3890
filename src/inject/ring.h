/*
 * The ring between the injected library and its reader: a control page, then records. docs/reference/ring.md specifies
 * it. A job keeps its library for weeks, so no layout or number here ever changes, and ring_layout.c holds them still.
 * What is new takes a new type, loss or problem, or spare bytes where 0 means what it did; an older reader skips it.
 * RING_VERSION rises only for what that reader would misread, and a reader reads every version up to its own.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "unwind/frames.h"

#define RING_FILE_NAME "kernlight-ring"
#define RING_MAGIC UINT64_C(0x474e49525448474c) /* "LGHTRING" */
#define RING_VERSION 1
#define RING_CONTROL_BYTES 8192
/* The room for records: a power of two. */
#define RING_MIN_BYTES (256u << 10)
#define RING_USUAL_BYTES (16u << 20)
#define RING_MAX_BYTES (64u << 20) /* for a reader that is waiting, and takes everything */
#define RING_MAX_RECORD_BYTES (128u << 10)
#define RING_ALIGNMENT 8

#define RING_MAX_NATIVE_FRAMES 1024
#define RING_MAX_PYTHON_ITEMS 1024
#define RING_MAX_TEXT_BYTES 16384
#define RING_MAX_LINE_TABLE_BYTES 65536
#define RING_MAX_BUILD_ID_BYTES 32
#define RING_NAME_BYTES 16
#define RING_MAX_RANGES 64
#define RING_RANGE_NAME_BYTES 256
#define RING_MAX_DEVICES 64
#define RING_ENVIRONMENT_BYTES 1536
#define RING_MAX_OPEN_WAITS 256
#define RING_MAX_CUBIN_BYTES (64u << 20)
#define RING_MAX_SAMPLE_HZ 5000
/* A libc call that returns sooner has no record. */
#define RING_MIN_WAIT_NS 50000

/* The library has sent the ring to a socket, whose reader goes before any that finds it through /proc. */
#define RING_OWNER_INVITED 1
/* An owner whose heartbeat is older than this may be replaced. */
#define RING_OWNER_TIMEOUT_NS INT64_C(10000000000)
/* Tracing stops when the heartbeat is older than this. */
#define RING_READER_TIMEOUT_NS INT64_C(30000000000)
#define RING_FLUSH_PERIOD_NS INT64_C(1000000000)
/* Budgets are in millionths of a thread's time. The whole of it means a stack for every call. */
#define RING_WHOLE_BUDGET 1000000
#define RING_DEFAULT_BUDGET 10000

/* Why there is no data, or less. */
enum ring_problem {
	RING_PROBLEM_NONE,
	RING_PROBLEM_NO_DRIVER,
	RING_PROBLEM_OLD_DRIVER, /* detail: its major version of CUDA */
	RING_PROBLEM_NO_CUPTI,	 /* detail: the major version that suits the driver */
	RING_PROBLEM_OTHER_SUBSCRIBER,
	RING_PROBLEM_CUPTI_FAILED, /* detail: its error */
	RING_PROBLEM_NO_THREAD,	   /* detail: errno */
	RING_PROBLEM_PYTHON_UNSUPPORTED,
	RING_PROBLEM_DISABLED,
	RING_PROBLEM_WRONG_CUPTI, /* detail: its major version */
	RING_PROBLEM_CANNOT_RESUME,
	RING_PROBLEM_NO_CALLBACKS,
	RING_PROBLEM_COUNT,
};

enum ring_loss {
	RING_LOSS_LAUNCHES,	 /* no room in the ring */
	RING_LOSS_KERNELS,	 /* no room in the ring */
	RING_LOSS_CUPTI_DROPPED, /* CUPTI had no buffer */
	RING_LOSS_RANGE_SPANS,	 /* no room in the ring */
	RING_LOSS_RANGES,	 /* too many were open */
	RING_LOSS_PC_SAMPLES,	 /* no room in the ring */
	RING_LOSS_PC_DROPPED,	 /* by the GPU */
	RING_LOSS_PCS_DISCARDED, /* instructions that did not fit in CUPTI's last buffer */
	RING_LOSS_COUNT,
};

/* A process can have one of each. */
enum ring_kind {
	RING_OF_GPU,
	RING_OF_HOST, /* CPU samples and libc calls, where the shim has loaded the library */
};

/* What a host ring counts in place of `enum ring_loss`. */
enum ring_host_loss {
	RING_HOST_LOSS_SAMPLES, /* no room in the ring */
	RING_HOST_LOSS_WAITS,	/* no room in the ring */
	RING_HOST_LOSS_THREADS, /* no timer, no memory, or too many */
	RING_HOST_LOSS_OLD_KERNEL,
	RING_HOST_LOSS_PYTHON,
	RING_HOST_LOSS_WITHDRAWN,
	RING_HOST_LOSS_COUNT,
};

enum ring_wait_kind {
	RING_WAIT_SLEEP,
	RING_WAIT_IO,
	RING_WAIT_LOCK,
	RING_WAIT_GIL,
	RING_WAIT_KIND_COUNT,
};

/* The libc call that a thread is in. The rest holds if `start_ns` is the same before and after it is read. */
struct ring_open_wait {
	_Atomic int64_t start_ns; /* 0 for none */
	_Atomic uint64_t stack;
	_Atomic uint32_t thread;
	_Atomic uint16_t call, kind;
};

/* Anything but the first lets go of CUPTI. */
enum ring_mode {
	RING_MODE_TRACING,
	RING_MODE_PAUSED,
	RING_MODE_RESTING,   /* between the turns of a duty cycle */
	RING_MODE_NO_READER, /* the library's own choice */
	RING_MODE_COUNT,
};

enum ring_devices_state {
	RING_DEVICES_UNKNOWN,
	RING_DEVICES_COMING, /* from before the first launch's record */
	RING_DEVICES_READY,
};

struct ring_device {
	uint8_t uuid[16]; /* zeros if it is not known */
	uint32_t index;	  /* on the machine, as far as CUDA_VISIBLE_DEVICES tells */
	char model[76];
};

/* What the library writes once, `magic` last. */
struct ring_identity {
	uint64_t magic;
	uint32_t version;
	uint32_t capacity_bytes;
	uint64_t nonce; /* odd */
	char process_name[RING_NAME_BYTES];
	uint32_t kind;	      /* enum ring_kind */
	uint32_t main_thread; /* the pid in its own namespace */
};

struct ring_control {
	struct ring_identity identity;

	/* The library's. While its process lives, it also holds a lock on the file's first byte. */
	_Alignas(64) _Atomic uint64_t head;	  /* bytes ever reserved */
	_Alignas(64) _Atomic uint64_t problem;	  /* enum ring_problem, with its detail in the upper half */
	_Atomic uint32_t is_closed;		  /* no more records will come */
	_Atomic uint32_t ticks;			  /* rises every RING_FLUSH_PERIOD_NS */
	_Atomic uint32_t flushes_done;		  /* the last value of `flushes_asked` that has been served; a futex */
	_Atomic uint32_t mode;			  /* enum ring_mode, once it has been carried out */
	_Atomic int64_t stopped_ns, resumed_ns;	  /* the latest of each */
	_Atomic uint32_t stop_reason;		  /* enum ring_mode */
	_Atomic uint32_t devices_state;		  /* enum ring_devices_state */
	_Atomic uint32_t has_pcs;		  /* PC samples may still come */
	_Alignas(64) _Atomic uint64_t losses[16]; /* by enum ring_loss; the reader swaps in zeros */

	/* The reader's. */
	_Alignas(64) _Atomic uint64_t tail; /* bytes ever consumed */
	_Atomic uint64_t owner;		    /* 0, RING_OWNER_INVITED, or a reader's random number */
	_Atomic int64_t heartbeat_ns;	    /* CLOCK_MONOTONIC */
	_Atomic uint32_t epoch;		    /* a new value makes the library send its definitions again */
	_Atomic uint32_t flushes_asked;	    /* a futex */
	_Atomic uint32_t wanted_mode;	    /* enum ring_mode */
	_Atomic uint32_t stack_budget;
	_Atomic uint32_t wants_spans;
	_Atomic uint32_t sample_hz; /* this and the next steer a host ring; 0 is off */
	_Atomic uint32_t wants_waits;
	_Atomic uint32_t wants_pcs;

	/* The library's again: what every reader needs, however late it comes. */
	_Alignas(512) char environment[RING_ENVIRONMENT_BYTES]; /* NAME=VALUE, each with a NUL; before `magic` */
	union {
		struct ring_device devices[RING_MAX_DEVICES]; /* by the process's own numbers */
		struct ring_open_wait open_waits[RING_MAX_OPEN_WAITS];
	};
};

enum ring_type {
	RING_CALL = 1,
	RING_RETURN,
	RING_WORK,
	RING_STACK,
	RING_MODULE,
	RING_PYTHON_CODE,
	RING_KERNEL_NAME,
	RING_RANGE,
	RING_SAMPLE,
	RING_WAIT,
	RING_CPU_CLOCK,
	RING_PC_SAMPLES,
	RING_PC_FAILURE,
	RING_PC_TEXT,
	RING_CUBIN,
	RING_TYPE_COUNT,
};

/* A record may wrap around the ring's end. It is there once `seal`, which is written last, fits its position. */
struct ring_header {
	uint64_t seal;
	uint32_t size_bytes; /* with this header; the next record starts at the next multiple of RING_ALIGNMENT */
	uint32_t type;
};

/* Differs on every lap, so nobody has to clear what has been read. */
static inline uint64_t ring_seal(uint64_t nonce, uint64_t position)
{
	return nonce ^ position;
}

static inline uint64_t ring_aligned(uint64_t size_bytes)
{
	return (size_bytes + RING_ALIGNMENT - 1) & ~(uint64_t)(RING_ALIGNMENT - 1);
}

enum {
	RING_CALL_LAUNCHES = 1,
	RING_CALL_MAY_RUN_MANY = 2, /* a graph, or a copy, which can be done in parts */
	RING_CALL_MAY_RUN_NONE = 4, /* a copy, which can be empty, or a launch while some stream was being captured */
	RING_CALL_WAITS = 8,
	RING_CALL_FAILED = 16,
	RING_CALL_IS_INNER = 32, /* the driver's, within the runtime's, with another id; it has no return */
};

/* Written on entering the call, so it precedes its work. */
struct ring_call {
	uint64_t time_ns; /* all times are CLOCK_MONOTONIC */
	uint64_t stack;	  /* a key, or 0 if no stack was taken */
	uint32_t correlation;
	uint32_t thread; /* its id in the workload's PID namespace */
	uint16_t flags;
	uint16_t weight;     /* the stack was taken with a chance of 1 in this; 0 if the budget left it out */
	uint16_t domain, id; /* CUPTI's, of the callback */
};

/* Of the thread's latest call. */
struct ring_return {
	uint64_t time_ns;
	uint32_t thread;
	uint32_t flags; /* to add to the call's */
};

enum ring_work_kind {
	RING_WORK_KERNEL,
	RING_WORK_COPY,
	RING_WORK_MEMSET,
};

/* As CUPTI gave it, with times that may be zero or reversed. */
struct ring_work {
	uint64_t start_ns;
	uint64_t end_ns;
	union {
		uint64_t name; /* of a kernel: a key, or 0 if the name could not be read */
		uint64_t bytes;
	};
	uint32_t correlation;
	uint32_t runtime_correlation; /* another to try, unless 0 */
	uint32_t stream;
	uint32_t device;
	uint8_t kind;				/* enum ring_work_kind */
	uint8_t direction, source, destination; /* of a copy, in CUPTI's numbers */
	uint32_t grid_x;			/* this and the rest are of a kernel */
	uint16_t grid_y, grid_z;
	uint32_t block_x : 11, block_y : 11, block_z : 10;
};

/* An NVTX range that has ended. Then its name, with a NUL. */
struct ring_range {
	uint64_t start_ns;
	uint64_t end_ns;
	uint32_t thread;
	uint32_t unused;
};

/* What a thread has used of the CPU since its last sample. */
struct ring_sample {
	uint64_t time_ns;
	uint64_t stack; /* 0 if none could be taken */
	uint64_t cpu_ns;
	uint32_t thread;
	uint32_t unused;
};

/* A libc call that has returned. */
struct ring_wait {
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t stack;
	uint64_t blocked_ns; /* how much of it was off the CPU */
	uint32_t thread;
	uint16_t call; /* its number in TIMED_CALLS */
	uint16_t kind; /* enum ring_wait_kind */
};

enum ring_moment {
	RING_AT_FORK,
	RING_AT_START, /* of the library, in a new program */
	RING_AT_EXIT,
};

/* The whole process's, which exec does not reset. What it has over the samples was not sampled. */
struct ring_cpu_clock {
	uint64_t time_ns;
	uint64_t cpu_ns;
	uint32_t moment; /* enum ring_moment */
	uint32_t unused;
};

/* How often the GPU found warps at one instruction for one reason, from `time_ns` until about a second later. */
struct ring_pc_samples {
	uint64_t time_ns;
	uint64_t cubin;		   /* its checksum */
	uint64_t function, reason; /* keys of texts */
	uint64_t offset;	   /* in the function */
	uint32_t device;
	uint32_t count;
};

/* In place of an error of CUPTI's: it named no stall reason that the library knows. */
#define RING_PC_NO_REASONS UINT32_MAX
/* Likewise: the library has no room for another context. */
#define RING_PC_TOO_MANY_CONTEXTS (UINT32_MAX - 1)

struct ring_pc_failure {
	uint32_t error;
	uint32_t unused;
};

/*
 * Definitions. Each starts with its key, a hash that is never 0, and precedes the first record of the epoch to use it.
 * Any of them may come again.
 */

/* Then, each leaf first: `struct native_frame`s (at address 0 in generated code), the key of each one's module or 0,
 * and `struct python_item`s. Then the names of the NVTX ranges that it is in, outermost first, each with a NUL. */
struct ring_stack {
	uint64_t key;
	char thread_name[RING_NAME_BYTES];
	uint16_t native_count;
	uint16_t python_count;
	uint16_t native_end; /* enum walk_end */
	uint16_t python_end;
	uint32_t range_count;
	uint32_t was_searched; /* for a caller, so frames may be missing */
	uint64_t kernel;       /* the name's key of the first that it launched, or 0 */
};

/* Then the build id and the path. */
struct ring_module {
	uint64_t key;
	uint64_t bias;	  /* added to the file's addresses */
	uint64_t address; /* any in its code, by which to find its mapping */
	uint32_t build_id_bytes;
	uint32_t path_bytes;
};

struct ring_python_text {
	uint32_t size_bytes;
	uint32_t width_bytes;
};

/* Then the qualified name, the file's name and the line table. */
struct ring_python_code {
	uint64_t key;
	struct ring_python_text name, file;
	uint32_t lines_bytes;
	uint32_t first_line;
	uint64_t lines_format; /* enum python_lines_format */
};

/* Then the mangled name. */
struct ring_kernel_name {
	uint64_t key;
	uint32_t size_bytes;
	uint32_t unused;
};

/* Then a function's mangled name, or a stall reason's. */
struct ring_pc_text {
	uint64_t key;
	uint32_t size_bytes;
	uint32_t unused;
};

/* Then the next of its bytes. The first part of each sending is empty, has no size, and may be the only one. */
struct ring_cubin {
	uint64_t crc;
	uint32_t size_bytes; /* of the whole */
	uint32_t offset;
};
