#include "collect/maps_query.h"

#include <errno.h>
#include <limits.h>
#include <sys/ioctl.h>

/* The kernel's struct procmap_query, which Debian's headers lack. */
struct question {
	uint64_t size_bytes, wanted, address;
	uint64_t start, end, access, page_bytes, offset, inode;
	uint32_t device[2], path_bytes, build_id_bytes;
	uint64_t path, build_id;
};

#define ASK _IOWR('f', 17, struct question)
#define WANT_EXECUTABLE 0x04
#define WANT_THIS_OR_NEXT 0x10

bool maps_query_code(int fd, struct address_space *space)
{
	char path[PATH_MAX];
	for (uint64_t address = 0;;) {
		struct question question = { sizeof(question), WANT_EXECUTABLE | WANT_THIS_OR_NEXT, address,
					     .path_bytes = sizeof(path), .path = (uintptr_t)path };
		/* Nothing is written for a mapping that has no name. */
		*path = 0;
		if (ioctl(fd, ASK, &question))
			return errno == ENOENT;
		address_space_map(space, question.start, question.end, question.offset, question.inode, path);
		address = question.end;
	}
}
