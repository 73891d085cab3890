/* For LD_PRELOAD: disks have the size and free space in the file that DISK_FILE names, and hang while that is empty. */
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool read_disk(struct statvfs *disk)
{
	char text[64] = "", *rest;
	FILE *file = fopen(getenv("DISK_FILE") ?: "", "re");
	bool is_read = file && fgets(text, sizeof(text), file);
	if (file)
		fclose(file);
	*disk = (struct statvfs){ .f_frsize = 1 << 20, .f_blocks = strtoul(text, &rest, 10) };
	disk->f_bavail = strtoul(rest, NULL, 10);
	return is_read;
}

__attribute__((visibility("default"))) int fstatvfs(int fd, struct statvfs *disk)
{
	(void)fd;
	read_disk(disk);
	return 0;
}

__attribute__((visibility("default"))) int fdatasync(int fd)
{
	while (!read_disk(&(struct statvfs){ 0 }))
		poll(NULL, 0, 10);
	return (int)syscall(SYS_fdatasync, fd);
}
