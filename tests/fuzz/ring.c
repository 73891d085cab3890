/*
 * The rings that a workload writes. The input is a byte of options, and then steps: a byte that is a record's type or
 * an action, and a piece. Records are sealed here. The monotonic clock is made up, so that a failure can be repeated.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/gpu_source.h"
#include "collect/host_source.h"
#include "fuzz.h"
#include "symbols/cubin_job.h"
#include "symbols/mapped_file.h"
#include "symbols/modules.h"

#define FILE_BYTES (RING_CONTROL_BYTES + RING_MIN_BYTES)
#define MOST_BATCHES 4
#define START_NS (100 * SECOND_NS)

enum {
	IS_HOST = 1,
	IS_CONTINUOUS = 2,
	SAMPLES_PCS = 4,
	WRAPS = 8,
};

enum {
	ACTION_CLOSE_BATCH = 32, /* after as many tenths of a second as its first byte says */
	ACTION_WRITE,		 /* a 16-bit offset in the file, and bytes to put there */
};

static int64_t made_up_ns; /* 0 for the real clock */

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
__typeof__(mapped_file_open) __wrap_mapped_file_open;
__typeof__(cubin_job_start_lines) __wrap_cubin_job_start_lines;
__typeof__(clock_monotonic_ns) __wrap_clock_monotonic_ns, __real_clock_monotonic_ns;
typedef long system_call(long number, long a, long b, long c, long d, long e, long f);
system_call __wrap_syscall, __real_syscall;

/* A pause moves the made-up clock, or a wait of seconds for the workload would last for hours. */
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (number != SYS_futex || !made_up_ns)
		return __real_syscall(number, a, b, c, d, e, f);
	made_up_ns += SECOND_NS;
	return 0;
}

int64_t __wrap_clock_monotonic_ns(void)
{
	return made_up_ns ? made_up_ns += MICROSECOND_NS : __real_clock_monotonic_ns();
}

int __wrap_mapped_file_open(pid_t pid, const struct mapped_file *file)
{
	return -1;
}

struct error *__wrap_cubin_job_start_lines(struct cubin_job *job, int fd, const char *function)
{
	return error_new(ERROR_UNAVAILABLE, "no child is started here");
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

struct rig {
	struct ring_control *control;
	uint64_t head;
	struct batch *batch;
	struct gpu_source *gpu; /* or else: */
	struct host_source host;
	struct idle *idle;
};

static uint32_t label(void *context, struct batch *batch, pid_t pid, const char *process, const char *thread)
{
	return dictionary_with_label(&batch->dictionary, 0, "thread", thread);
}

static const struct gpu_source_hooks hooks = { label };

static void copy_in(struct rig *rig, uint64_t position, const void *bytes, size_t size)
{
	uint8_t *records = (uint8_t *)rig->control + RING_CONTROL_BYTES;
	size_t first = MIN(size, RING_MIN_BYTES - position % RING_MIN_BYTES);
	memcpy(records + position % RING_MIN_BYTES, bytes, first);
	memcpy(records, (const uint8_t *)bytes + first, size - first);
}

static void put(struct rig *rig, uint8_t type, struct bytes body)
{
	struct ring_header header = { ring_seal(1, rig->head), sizeof(header) + body.size, type };
	copy_in(rig, rig->head, &header, sizeof(header));
	copy_in(rig, rig->head + sizeof(header), body.start, body.size);
	rig->control->head = rig->head += ring_aligned(header.size_bytes);
}

static void write_anywhere(struct rig *rig, struct bytes piece)
{
	struct cursor in = cursor_over(piece.start, piece.size);
	uint8_t *place = (uint8_t *)rig->control + cursor_u16(&in);
	cursor_copy(&in, place, cursor_left(&in));
}

static void close_batch(struct rig *rig, bool is_last)
{
	static struct gpu_ring_window window;
	struct host_reading reading = { rig->batch,	   &hooks,
					&window,	   rig->idle,
					&rig->host.ledger, clock_monotonic_ns(),
					INT64_MAX,	   .is_last = is_last,
					.with_spans = true };
	rig->batch->end_ns = clock_wall_ns();
	rig->batch->start_ns = rig->batch->end_ns - SECOND_NS;
	if (rig->gpu) {
		(is_last ? gpu_source_finish : gpu_source_poll)(rig->gpu, rig->batch);
		gpu_source_close_batch(rig->gpu, rig->batch);
	} else {
		host_source_read(&rig->host, &reading);
		host_source_close_batch(&rig->host, &reading);
	}
	/* One batch holds every workload's samples, so none may spoil it. */
	fuzz_require_storable(rig->batch);
	batch_free(rig->batch);
	rig->batch = batch_new();
}

static void attach(struct rig *rig, int fd, uint8_t options, struct modules *modules)
{
	if (options & IS_HOST) {
		struct gpu_ring *ring;
		/* Opened afresh, since a copy of the descriptor would not see the lock. */
		CLEANUP(freep) char *path = text_format("/proc/self/fd/%d", fd);
		REQUIRE_OK(gpu_ring_open(open(path, O_RDWR | O_CLOEXEC), &ring));
		REQUIRE(gpu_ring_claim(ring, true, clock_monotonic_ns()));
		rig->idle = idle_new(IDLE_WINDOW_WORK, 1000);
		host_source_steer(&rig->host, (struct host_options){ 99, true });
		host_source_adopt(&rig->host, (struct gpu_origin){ modules, getpid() }, ring, rig->batch);
		host_source_watch(&rig->host, getpid(), 1);
		return;
	}
	struct gpu_options wanted = { .is_continuous = options & IS_CONTINUOUS, .samples_pcs = options & SAMPLES_PCS };
	rig->gpu = gpu_source_new(modules, &wanted, &hooks);
	gpu_source_attach(rig->gpu, getpid());
	gpu_source_poll(rig->gpu, rig->batch);
	REQUIRE(rig->control->owner);
}

void fuzz_ring(struct bytes input)
{
	struct cursor in = cursor_over(input.start, input.size);
	uint8_t options = cursor_u8(&in);
	made_up_ns = START_NS;
	CLEANUP(closep) int fd = memfd_create(RING_FILE_NAME, MFD_ALLOW_SEALING);
	REQUIRE(!ftruncate(fd, FILE_BYTES) && !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
	REQUIRE(!fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK, .l_len = 1 }));
	struct rig rig = { mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), .batch = batch_new() };
	rig.control->identity =
		(struct ring_identity){ RING_MAGIC, RING_VERSION, RING_MIN_BYTES, 1, "fuzz", options & IS_HOST, 1 };
	rig.control->head = rig.control->tail = rig.head = options & WRAPS ? RING_MIN_BYTES - 128 : 0;
	CLEANUP(modules_freep) struct modules *modules = modules_new();
	attach(&rig, fd, options, modules);
	for (int closes = 0; cursor_left(&in);) {
		uint8_t type = cursor_u8(&in);
		struct bytes piece = fuzz_piece(&in);
		if (type == ACTION_CLOSE_BATCH && closes++ < MOST_BATCHES) {
			made_up_ns += piece.size ? *piece.start * SECOND_NS / 10 : 0;
			rig.control->ticks++;
			close_batch(&rig, false);
		} else if (type == ACTION_WRITE) {
			write_anywhere(&rig, piece);
		} else {
			put(&rig, type, piece);
		}
	}
	/* With no lock the process has ended, and is not waited for. */
	REQUIRE(!fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK, .l_len = 1 }));
	close_batch(&rig, true);
	gpu_source_free(rig.gpu);
	host_source_release(&rig.host);
	if (rig.idle)
		idle_free(rig.idle);
	batch_free(rig.batch);
	munmap(rig.control, FILE_BYTES);
	made_up_ns = 0;
}
