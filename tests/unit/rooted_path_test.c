#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/memory.h"
#include "symbols/rooted_path.h"
#include "unit.h"

static ino_t inode_of(int handle)
{
	CLEANUP(closep) int owned = handle;
	struct stat status;
	return fstat(owned, &status) ? 0 : status.st_ino;
}

static int find_by_kernel(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH, .resolve = RESOLVE_IN_ROOT };
	int handle;
	/* A rename anywhere on the machine makes the kernel give up at `..`. */
	do
		handle = syscall(SYS_openat2, root, path, &how, sizeof(how));
	while (handle < 0 && errno == EAGAIN);
	return handle;
}

static void the_walk_finds_what_the_kernel_does(void **state)
{
	if (!inode_of(find_by_kernel(AT_FDCWD, "/")))
		skip();
	char folder[] = "/tmp/kernlight-root-XXXXXX";
	CLEANUP(closep) int root = open(mkdtemp(folder), O_PATH);
	assert_false(mkdirat(root, "etc", 0700) || mknodat(root, "etc/passwd", S_IFREG, 0));
	const char *const links[][2] = { { "absolute", "/etc" },     { "climbs", "../../../etc" }, { "loops", "loops" },
					 { "etc/near", "./passwd" }, { "chain", "climbs/near" },   { "out", "/usr" } };
	for (size_t i = 0; i < COUNT_OF(links); i++)
		assert_false(symlinkat(links[i][1], root, links[i][0]));

	const char *const found[] = { "/etc/passwd",
				      "/absolute/passwd",
				      "/climbs/near",
				      "/chain",
				      "//../etc/./passwd",
				      "/absolute/../chain",
				      "/" };
	const char *const missing[] = { "/loops", "/out/bin", "/../usr", "/etc/passwd/more", "/absolute/group" };
	for (size_t i = 0; i < COUNT_OF(found); i++) {
		ino_t inode = inode_of(find_by_kernel(root, found[i]));
		assert_true(inode);
		assert_int_equal(inode_of(rooted_path_walk(root, found[i])), inode);
	}
	for (size_t i = 0; i < COUNT_OF(missing); i++)
		assert_true(find_by_kernel(root, missing[i]) < 0 && rooted_path_walk(root, missing[i]) < 0);

	for (size_t i = 0; i < COUNT_OF(links); i++)
		unlinkat(root, links[i][0], 0);
	assert_false(unlinkat(root, "etc/passwd", 0) || unlinkat(root, "etc", AT_REMOVEDIR) || rmdir(folder));
}

static void the_walk_ends_at_a_depth_of_128(void **state)
{
	char folder[] = "/tmp/kernlight-root-XXXXXX", path[2 * 129 + 1] = "";
	CLEANUP(closep) int root = open(mkdtemp(folder), O_PATH);
	for (size_t depth = 1; depth <= 129; depth++) {
		memcpy(path + 2 * (depth - 1), "d/", 2);
		assert_false(mkdirat(root, path, 0700));
		assert_int_equal(inode_of(rooted_path_walk(root, path)) != 0, depth <= 128);
	}
	for (size_t depth = 129; depth; path[2 * --depth] = 0)
		assert_false(unlinkat(root, path, AT_REMOVEDIR));
	assert_false(rmdir(folder));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_walk_finds_what_the_kernel_does),
		cmocka_unit_test(the_walk_ends_at_a_depth_of_128),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
