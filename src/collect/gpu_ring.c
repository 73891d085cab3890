#include "collect/gpu_ring.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/random.h"
#include "inject/futex.h"

#define RING_LINK "/memfd:" RING_FILE_NAME " (deleted)"
#define TOO_NEW "the library is newer than this kernlight; upgrade kernlight"
#define MAX_FILES_SEARCHED 65536
#define SILENCE_NS (3 * RING_FLUSH_PERIOD_NS)
#define DEVICES_WAIT_NS (2 * RING_FLUSH_PERIOD_NS)
#define MAX_LOSS_AT_ONCE (UINT64_C(1) << 48)

static struct error *damaged(void)
{
	return error_new(ERROR_CORRUPT, "the ring is damaged");
}

/* Touching a mapping faults if the file has shrunk, or is made of huge pages and they have run out. */
static bool is_safe_to_map(int fd, struct stat *status)
{
	struct statfs filesystem;
	int seals = fcntl(fd, F_GET_SEALS);
	return seals >= 0 && seals & F_SEAL_SHRINK && !fstatfs(fd, &filesystem) && filesystem.f_type == TMPFS_MAGIC &&
	       !fstat(fd, status);
}

static struct error *read_identity(struct gpu_ring *ring)
{
	struct stat status;
	struct ring_identity *identity = &ring->identity;
	if (!is_safe_to_map(ring->fd, &status) || !file_read_at(ring->fd, identity, sizeof(*identity), 0) ||
	    !identity->magic)
		return error_new(ERROR_UNAVAILABLE, "the library made no usable ring");
	if (identity->magic != RING_MAGIC || !identity->version)
		return damaged();
	if (identity->version > RING_VERSION || identity->kind > RING_OF_HOST)
		return error_new(ERROR_UNSUPPORTED, TOO_NEW);
	uint32_t capacity = identity->capacity_bytes;
	if (capacity < RING_MIN_BYTES || capacity > RING_MAX_BYTES || capacity & (capacity - 1) ||
	    status.st_size < RING_CONTROL_BYTES + capacity)
		return damaged();
	identity->process_name[RING_NAME_BYTES - 1] = '\0';
	ring->inode = status.st_ino;
	return NULL;
}

/* A host ring's lock belongs to the open file that was sent, and so would last for as long as we kept that. */
static struct error *open_afresh(struct gpu_ring *ring)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", ring->fd);
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return error_remedy(error_errno(errno, "cannot open the ring through /proc/self/fd"), "mount /proc");
	close(ring->fd);
	ring->fd = fd;
	return NULL;
}

struct error *gpu_ring_open(int fd, struct gpu_ring **out)
{
	CLEANUP(gpu_ring_freep) struct gpu_ring *ring = NEW(struct gpu_ring);
	ring->fd = fd;
	TRY(read_identity(ring));
	if (ring->identity.kind == RING_OF_HOST)
		TRY(open_afresh(ring));
	void *control = mmap(NULL, RING_CONTROL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
	if (control == MAP_FAILED)
		return error_errno(errno, "cannot map the ring");
	ring->control = control;
	*out = TAKE(ring);
	return NULL;
}

static bool is_ring_link(int folder, const char *name)
{
	char target[sizeof(RING_LINK)];
	return readlinkat(folder, name, target, sizeof(target)) == sizeof(target) - 1 &&
	       !memcmp(target, RING_LINK, sizeof(target) - 1);
}

/* The process can swap the descriptor after it was looked at, so it is pinned, looked at again, and only then opened.
 */
static int open_ring_link(int folder, const char *name)
{
	CLEANUP(closep) int pinned = is_ring_link(folder, name) ? openat(folder, name, O_PATH | O_CLOEXEC) : -1;
	struct stat status;
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", pinned);
	if (pinned < 0 || !is_ring_link(AT_FDCWD, path) || fstat(pinned, &status) || !S_ISREG(status.st_mode))
		return -1;
	return open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
}

struct error *gpu_ring_find(pid_t pid, struct gpu_ring **ring)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	DIR *files = opendir(path);
	if (!files && (errno == ENOENT || errno == ESRCH))
		return error_new(ERROR_NOT_FOUND, "the process ended before its ring could be opened");
	if (!files)
		return error_errno(errno, "cannot list the process's files, where its ring is");
	int fd = -1;
	struct dirent *file;
	for (int i = 0; fd < 0 && i < MAX_FILES_SEARCHED && (file = readdir(files)); i++)
		fd = open_ring_link(dirfd(files), file->d_name);
	closedir(files);
	if (fd < 0)
		return error_new(ERROR_UNAVAILABLE,
				 "the library is loaded, but no ring could be opened; the process must start CUDA, the "
				 "reader needs "
				 "root or CAP_SYS_PTRACE, and the process an `ulimit -f` of 264 KiB");
	return gpu_ring_open(fd, ring);
}

void gpu_ring_free(struct gpu_ring *ring)
{
	if (!ring)
		return;
	if (ring->owner && ring->control->owner == ring->owner)
		gpu_ring_steer_pcs(ring, false);
	/* The next reader then finds the definitions of all that was written while there was none. */
	if (ring->owner && atomic_compare_exchange_strong(&ring->control->owner, &ring->owner, 0))
		gpu_ring_new_epoch(ring);
	if (ring->control)
		munmap(ring->control, RING_CONTROL_BYTES);
	close(ring->fd);
	free(ring);
}

bool gpu_ring_claim(struct gpu_ring *ring, bool is_invited, int64_t now_ns)
{
	struct ring_control *control = ring->control;
	uint64_t owner = control->owner, mine;
	int64_t heartbeat_ns = control->heartbeat_ns;
	/* One far ahead comes from a time namespace, or is damage. */
	bool is_alive = heartbeat_ns > now_ns - RING_OWNER_TIMEOUT_NS && heartbeat_ns < now_ns + RING_OWNER_TIMEOUT_NS;
	if (owner && is_alive && !(is_invited && owner == RING_OWNER_INVITED))
		return false;
	random_fill(&mine, sizeof(mine));
	mine |= RING_OWNER_INVITED << 1;
	control->heartbeat_ns = now_ns;
	if (!atomic_compare_exchange_strong(&control->owner, &owner, mine))
		return false;
	ring->owner = mine;
	ring->tail = ring_aligned(control->tail);
	ring->ticked_ns = now_ns;
	ring->left_ns = heartbeat_ns <= now_ns ? heartbeat_ns : 0;
	if (ring->tail)
		gpu_ring_new_epoch(ring);
	return true;
}

bool gpu_ring_beat(struct gpu_ring *ring, int64_t now_ns)
{
	if (ring->control->owner != ring->owner)
		return false;
	ring->control->heartbeat_ns = now_ns;
	return true;
}

bool gpu_ring_is_locked(const struct gpu_ring *ring)
{
	struct flock lock = { .l_type = F_WRLCK, .l_len = 1 };
	return !fcntl(ring->fd, F_GETLK, &lock) && lock.l_type != F_UNLCK;
}

/* The lock alone would mistake a process that closed the descriptor, and the ticks alone one that is stopped. */
bool gpu_ring_is_abandoned(struct gpu_ring *ring, int64_t now_ns)
{
	uint32_t ticks = ring->control->ticks;
	if (ticks != ring->ticks)
		ring->ticked_ns = now_ns;
	ring->ticks = ticks;
	return (ring->control->is_closed || now_ns - ring->ticked_ns >= SILENCE_NS) && !gpu_ring_is_locked(ring);
}

bool gpu_ring_awaits_devices(struct gpu_ring *ring, int64_t now_ns)
{
	if (ring->control->devices_state != RING_DEVICES_COMING)
		return false;
	ring->awaits_devices_since_ns = ring->awaits_devices_since_ns ?: now_ns;
	return now_ns - ring->awaits_devices_since_ns < DEVICES_WAIT_NS;
}

void gpu_ring_begin(struct gpu_ring *ring, struct gpu_ring_window *window, bool is_last, int64_t now_ns)
{
	ring->limit = ring_aligned(ring->control->head);
	if (ring->limit - ring->tail > ring->identity.capacity_bytes) {
		ring->tail = ring->limit;
		ring->skips++;
	}
	ring->window = window;
	window->size = 0;
	ring->is_stalled = false;
	ring->may_skip = is_last || (ring->stalled_since_ns && now_ns - ring->stalled_since_ns > GPU_RING_STALL_NS);
}

static void copy_out(const struct gpu_ring *ring, void *out, size_t size)
{
	size_t offset = ring->tail & (ring->identity.capacity_bytes - 1);
	size_t first = MIN(size, ring->identity.capacity_bytes - offset);
	if (!file_read_at(ring->fd, out, first, RING_CONTROL_BYTES + offset) ||
	    !file_read_at(ring->fd, (uint8_t *)out + first, size - first, RING_CONTROL_BYTES))
		memset(out, 0, size);
}

/* Makes the window hold `size` bytes from the tail, which lie before the limit, and returns where in it they start. */
static size_t look_at_tail(struct gpu_ring *ring, size_t size)
{
	struct gpu_ring_window *window = ring->window;
	if (!window->size || ring->tail - window->start + size > window->size) {
		window->start = ring->tail;
		window->size = MIN(ring->limit - ring->tail, sizeof(window->bytes));
		copy_out(ring, window->seals, window->size);
		copy_out(ring, window->bytes, window->size);
	}
	return ring->tail - window->start;
}

static bool is_tail_sealed(struct gpu_ring *ring)
{
	size_t offset = look_at_tail(ring, sizeof(uint64_t));
	return ring->window->seals[offset / sizeof(uint64_t)] == ring_seal(ring->identity.nonce, ring->tail);
}

static bool read_record(struct gpu_ring *ring, struct gpu_record *record)
{
	struct ring_header header;
	uint64_t max_bytes = MIN(RING_MAX_RECORD_BYTES, ring->limit - ring->tail);
	if (max_bytes < sizeof(header))
		return false;
	memcpy(&header, ring->window->bytes + look_at_tail(ring, sizeof(header)), sizeof(header));
	if (header.size_bytes < sizeof(header) || header.size_bytes > max_bytes)
		return false;
	const uint8_t *start = ring->window->bytes + look_at_tail(ring, header.size_bytes);
	*record = (struct gpu_record){ header.type,
				       cursor_over(start + sizeof(header), header.size_bytes - sizeof(header)) };
	ring->tail += ring_aligned(header.size_bytes);
	return true;
}

static void skip_to_next_seal(struct gpu_ring *ring)
{
	do
		ring->tail += RING_ALIGNMENT;
	while (ring->tail != ring->limit && !is_tail_sealed(ring));
	ring->skips++;
}

bool gpu_ring_next(struct gpu_ring *ring, struct gpu_record *record)
{
	while (ring->tail != ring->limit) {
		bool is_there = is_tail_sealed(ring);
		ring->is_stalled = !is_there && !ring->may_skip;
		if (ring->is_stalled)
			return false;
		ring->stalled_since_ns = 0;
		if (!is_there || !read_record(ring, record))
			skip_to_next_seal(ring);
		else if (record->type >= RING_TYPE_COUNT)
			ring->unknown++;
		else
			return true;
	}
	return false;
}

bool gpu_ring_end(struct gpu_ring *ring, int64_t now_ns)
{
	if (ring->control->owner == ring->owner)
		ring->control->tail = ring->tail;
	if (ring->is_stalled && !ring->stalled_since_ns)
		ring->stalled_since_ns = now_ns;
	ring->window = NULL;
	return ring->tail == ring->limit;
}

uint64_t gpu_ring_take_loss(struct gpu_ring *ring, unsigned loss)
{
	uint64_t count = atomic_exchange(&ring->control->losses[loss], 0);
	return MIN(count, MAX_LOSS_AT_ONCE);
}

void gpu_ring_report_unread(struct gpu_ring *ring, struct batch *batch)
{
	bool is_host = ring->identity.kind == RING_OF_HOST;
	for (unsigned loss = is_host ? RING_HOST_LOSS_COUNT : RING_LOSS_COUNT; loss < COUNT_OF(ring->control->losses);
	     loss++)
		batch_add_loss(batch, "losses of an unknown kind", TOO_NEW, gpu_ring_take_loss(ring, loss));
	batch_add_loss(batch, "records of an unknown kind skipped", TOO_NEW, ring->unknown);
	batch_add_loss(batch, is_host ? "parts of host rings skipped" : "parts of GPU rings skipped",
		       "they were damaged, or their writer never finished", ring->skips);
	/* What was skipped may have been a definition. */
	if (ring->skips)
		gpu_ring_new_epoch(ring);
	ring->skips = ring->unknown = 0;
}

void gpu_ring_new_epoch(struct gpu_ring *ring)
{
	ring->control->epoch++;
}

void gpu_ring_ask_flush(struct gpu_ring *ring)
{
	ring->control->flushes_asked++;
	futex_wake(&ring->control->flushes_asked);
}

/* Launching threads read these words, so they are written only to change them. */
void gpu_ring_steer(struct gpu_ring *ring, enum ring_mode mode, uint32_t stack_budget, bool wants_spans)
{
	struct ring_control *control = ring->control;
	if (control->wanted_mode == mode && control->stack_budget == stack_budget &&
	    control->wants_spans == wants_spans)
		return;
	control->stack_budget = stack_budget;
	control->wants_spans = wants_spans;
	control->wanted_mode = mode;
	gpu_ring_ask_flush(ring);
}

void gpu_ring_steer_pcs(struct gpu_ring *ring, bool wants_pcs)
{
	if (ring->control->wants_pcs == wants_pcs)
		return;
	ring->control->wants_pcs = wants_pcs;
	gpu_ring_ask_flush(ring);
}

bool gpu_ring_is_flushing(const struct gpu_ring *ring)
{
	return !ring->control->is_closed && ring->control->flushes_done != ring->control->flushes_asked;
}
