#include "inject/ring_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "inject/description.h"
#include "inject/futex.h"
#include "inject/hash.h"

/* The reader orders a record before the one that overwrites it, in a process that ThreadSanitizer cannot see. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define AS_IF_READ(control) __tsan_release(&(control)->tail)
#else
#define AS_IF_READ(control) ((void)0)
#endif

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
#define SENT_WAYS 4
#define READER_CHECK_NS 2000000

/* Growing a file past RLIMIT_FSIZE raises SIGXFSZ, which would end the workload. */
static uint64_t allowed_capacity(uint64_t wanted)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_FSIZE, &limit))
		return 0;
	for (uint64_t capacity = wanted; capacity >= RING_MIN_BYTES; capacity /= 2)
		if (RING_CONTROL_BYTES + capacity <= limit.rlim_cur)
			return capacity;
	return 0;
}

static int create_file(size_t size)
{
	int fd = memfd_create(RING_FILE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	/* A workload that has closed its standard output must not print into the ring. */
	if (fd >= 0 && fd <= STDERR_FILENO) {
		int low = fd;
		fd = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		close(low);
	}
	if (fd < 0)
		return -1;
	if (ftruncate(fd, size) || fcntl(fd, F_ADD_SEALS, SEALS)) {
		close(fd);
		return -1;
	}
	return fd;
}

static void publish(struct ring_writer *writer, enum ring_kind kind, bool is_invited)
{
	struct ring_control *control = writer->control;
	control->identity = (struct ring_identity){
		0, RING_VERSION, writer->capacity_bytes, writer->nonce, .kind = kind, getpid()
	};
	if (syscall(SYS_gettid) == getpid())
		prctl(PR_GET_NAME, control->identity.process_name);
	else
		strncpy(control->identity.process_name, program_invocation_short_name, RING_NAME_BYTES - 1);
	control->heartbeat_ns = futex_now_ns();
	control->owner = is_invited ? RING_OWNER_INVITED : 0;
	control->stack_budget = is_invited ? RING_WHOLE_BUDGET : RING_DEFAULT_BUDGET;
	control->wants_spans = is_invited;
	__atomic_store_n(&control->identity.magic, RING_MAGIC, __ATOMIC_RELEASE);
}

static bool create(struct ring_writer *writer, uint64_t wanted_bytes, int lock_command)
{
	writer->capacity_bytes = allowed_capacity(wanted_bytes);
	size_t size = RING_CONTROL_BYTES + writer->capacity_bytes;
	writer->fd = writer->capacity_bytes ? create_file(size) : -1;
	if (writer->fd < 0)
		return false;
	fcntl(writer->fd, lock_command, &(struct flock){ .l_type = F_WRLCK, .l_len = 1 });
	uint8_t *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, writer->fd, 0);
	if (mapping == MAP_FAILED) {
		close(writer->fd);
		return false;
	}
	madvise(mapping, size, MADV_DONTFORK);
	madvise(mapping, size, MADV_DONTDUMP);
	writer->control = (struct ring_control *)mapping;
	writer->records = mapping + RING_CONTROL_BYTES;
	writer->nonce = hash_word((uintptr_t)mapping, futex_now_ns()) | 1;
	return true;
}

bool ring_writer_open(struct ring_writer *writer, bool is_invited)
{
	if (!create(writer, is_invited ? RING_MAX_BYTES : RING_USUAL_BYTES, F_SETLK))
		return false;
	description_write_environment(writer->control);
	publish(writer, RING_OF_GPU, is_invited);
	return true;
}

/* This kind of lock belongs to the open file, which the mapping keeps. */
bool ring_writer_open_host(struct ring_writer *writer, const char *environment)
{
	if (!create(writer, RING_USUAL_BYTES, F_OFD_SETLK))
		return false;
	memcpy(writer->control->environment, environment, RING_ENVIRONMENT_BYTES);
	publish(writer, RING_OF_HOST, true);
	return true;
}

/* The workload may have closed the descriptor, and given its number to a file of its own. */
void ring_writer_disown(struct ring_writer *writer)
{
	int seals = fcntl(writer->fd, F_GET_SEALS);
	if (seals >= 0 && (seals & SEALS) == SEALS)
		close(writer->fd);
}

/* The tail is read first: read second, it could have passed the head that was read. */
static bool has_room(const struct ring_writer *writer, uint64_t size, uint64_t *head)
{
	uint64_t tail = atomic_load_explicit(&writer->control->tail, memory_order_acquire);
	*head = atomic_load_explicit(&writer->control->head, memory_order_relaxed);
	return *head - tail <= writer->capacity_bytes - size && *head % RING_ALIGNMENT == 0;
}

static bool reserve(struct ring_writer *writer, uint64_t size, uint64_t *position)
{
	while (has_room(writer, size, position))
		if (atomic_compare_exchange_weak(&writer->control->head, position, *position + size))
			return true;
	return false;
}

static void copy_in(struct ring_writer *writer, uint64_t position, const void *bytes, size_t size)
{
	size_t offset = position & (writer->capacity_bytes - 1), before_end = writer->capacity_bytes - offset;
	if (size > before_end) {
		memcpy(writer->records, (const uint8_t *)bytes + before_end, size - before_end);
		size = before_end;
	}
	if (size)
		memcpy(writer->records + offset, bytes, size);
}

bool ring_write_parts(struct ring_writer *writer, enum ring_type type, const struct ring_part *parts, size_t count)
{
	uint64_t size = sizeof(struct ring_header), position;
	for (size_t i = 0; i < count; i++)
		size += parts[i].size;
	if (size > RING_MAX_RECORD_BYTES || !reserve(writer, ring_aligned(size), &position))
		return false;

	uint32_t size_and_type[] = { size, type };
	copy_in(writer, position + offsetof(struct ring_header, size_bytes), size_and_type, sizeof(size_and_type));
	uint64_t at = position + sizeof(struct ring_header);
	for (size_t i = 0; i < count; at += parts[i++].size)
		copy_in(writer, at, parts[i].bytes, parts[i].size);
	_Atomic uint64_t *seal = (_Atomic uint64_t *)(writer->records + (position & (writer->capacity_bytes - 1)));
	atomic_store_explicit(seal, ring_seal(writer->nonce, position), memory_order_release);
	AS_IF_READ(writer->control);
	return true;
}

bool ring_write(struct ring_writer *writer, enum ring_type type, const void *bytes, size_t size)
{
	return ring_write_parts(writer, type, &(struct ring_part){ bytes, size }, 1);
}

bool ring_is_full(const struct ring_writer *writer)
{
	uint64_t head;
	return !has_room(writer, sizeof(struct ring_header) + sizeof(struct ring_call), &head);
}

void ring_count_loss(struct ring_writer *writer, enum ring_loss loss, uint64_t count)
{
	atomic_fetch_add_explicit(&writer->control->losses[loss], count, memory_order_relaxed);
}

void ring_report(struct ring_writer *writer, enum ring_problem problem, uint32_t detail)
{
	writer->control->problem = (uint64_t)detail << 32 | problem;
}

uint32_t ring_epoch(const struct ring_writer *writer)
{
	return atomic_load_explicit(&writer->control->epoch, memory_order_acquire);
}

static uint64_t sent_mark(uint32_t epoch, uint64_t key)
{
	return hash_key(hash_word(key, epoch));
}

static size_t sent_bucket(uint64_t key)
{
	return (key >> 8) % (RING_WRITER_SENT_KEYS / SENT_WAYS) * SENT_WAYS;
}

bool ring_is_defined(const struct ring_writer *writer, uint32_t epoch, uint64_t key)
{
	uint64_t mark = sent_mark(epoch, key);
	for (size_t way = 0; way < SENT_WAYS; way++)
		if (atomic_load_explicit(&writer->sent[sent_bucket(key) + way], memory_order_acquire) == mark)
			return true;
	return false;
}

/* The key is marked only after its record, so whoever sees the mark writes later in the ring. */
bool ring_define(struct ring_writer *writer, uint32_t epoch, uint64_t key, enum ring_type type,
		 const struct ring_part *parts, size_t count)
{
	if (!ring_write_parts(writer, type, parts, count))
		return false;
	_Atomic uint64_t *bucket = &writer->sent[sent_bucket(key)];
	size_t way = 0;
	while (way < SENT_WAYS && bucket[way])
		way++;
	if (way == SENT_WAYS)
		way = hash_word(key, writer->control->head) % SENT_WAYS;
	atomic_store_explicit(&bucket[way], sent_mark(epoch, key), memory_order_release);
	return true;
}

void ring_await_reader(const struct ring_writer *writer, int64_t deadline_ns)
{
	const struct ring_control *control = writer->control;
	for (int64_t now_ns = futex_now_ns(); now_ns < deadline_ns; now_ns = futex_now_ns()) {
		bool has_reader = control->owner && control->heartbeat_ns > now_ns - RING_OWNER_TIMEOUT_NS;
		if (!has_reader || control->tail == control->head)
			return;
		futex_pause(READER_CHECK_NS);
	}
}
