#include "inject/guessed_read.h"

#include <sys/auxv.h>

/* Of the stack's pages that one walk tries, to learn that they are the thread's. */
#define MAX_NEW_PAGES 512

/* The kernel leaves its random bytes above the first thread's frames, and libc puts another's struct above them. */
void guessed_reader_init(struct guessed_reader *reader)
{
	if (reader->stack.end)
		return;
	bool is_first = RAW_CALL(SYS_gettid) == RAW_CALL(SYS_getpid);
	uint64_t top = is_first ? getauxval(AT_RANDOM) : (uintptr_t)__builtin_thread_pointer();
	reader->stack = (struct code_range){ top, top };
}

/* A guard page or a gap lies between a thread's stack and any other, such as a coroutine's. */
void guessed_reader_begin(struct guessed_reader *reader, struct page_probe *probe, uint64_t sp)
{
	uint64_t depth_bytes = reader->stack.start - sp;
	reader->block_address = 0;
	if (depth_bytes <= MAX_NEW_PAGES * GUARDED_PAGE_BYTES && page_probe_range(probe, sp, depth_bytes))
		reader->stack.start = sp;
}

static size_t bytes_copied(struct guessed_reader *reader, long result)
{
	reader->is_refused |= result < 0 && result != -EFAULT && result != -ENOMEM;
	return result < 0 ? 0 : result;
}

bool guessed_read(struct guessed_reader *reader, uint64_t address, void *out, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		uint64_t offset = (address + done) % GUESSED_BLOCK_BYTES, start = address + done - offset;
		if (!start || start != reader->block_address) {
			struct iovec to = { reader->block, GUESSED_BLOCK_BYTES }, from = { (void *)start, to.iov_len };
			size_t copied = bytes_copied(
				reader, RAW_CALL(SYS_process_vm_readv, RAW_CALL(SYS_gettid), &to, 1, &from, 1));
			if (!(reader->block_address = copied == GUESSED_BLOCK_BYTES ? start : 0))
				return false;
		}
		part = size - done < GUESSED_BLOCK_BYTES - offset ? size - done : GUESSED_BLOCK_BYTES - offset;
		memcpy((uint8_t *)out + done, reader->block + offset, part);
	}
	return true;
}

/* As a write to ourselves, since the kernel pins a page for each piece of the far side, and none for the near. */
size_t guessed_gather(struct guessed_reader *reader, const uint64_t *addresses, size_t count, void *out, size_t size)
{
	struct iovec *from = reader->pieces, to = { out, count * size };
	if (reader->is_refused || !to.iov_len)
		return 0;
	for (size_t i = 0; i < count; i++)
		from[i] = (struct iovec){ (void *)addresses[i], size };
	return bytes_copied(reader, RAW_CALL(SYS_process_vm_writev, RAW_CALL(SYS_gettid), from, count, &to, 1)) / size;
}
