#include "symbols/confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unit.h"

static bool is_forbidden(long result)
{
	return result < 0 && errno == EPERM;
}

/* Returns the place, from 1, of the first that went otherwise. Each is harmless if it is let through. */
static int try_calls(int own_fd)
{
	pid_t self = getpid();
	confine_to_open_files();
	const bool outcomes[] = {
		write(own_fd, "x", 1) == 1,
		fcntl(own_fd, F_GETFD) >= 0,
		is_forbidden(open("/dev/null", O_RDONLY | O_CLOEXEC)),
		is_forbidden(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)),
		is_forbidden(syscall(SYS_clone, CLONE_SIGHAND, 0, 0, 0, 0)),
		is_forbidden(execve("", (char *[]){ "", NULL }, (char *[]){ NULL })),
		is_forbidden(kill(self, 0)),
		is_forbidden(fcntl(own_fd, F_SETOWN, self)),
		is_forbidden(fcntl(own_fd, F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_PID, self })),
	};
	for (size_t i = 0; i < COUNT_OF(outcomes); i++)
		if (!outcomes[i])
			return (int)i + 1;
	return 0;
}

static void a_confined_reader_uses_its_files_and_reaches_nothing_else(void **state)
{
	/* Where there are filters, it is the missing program that is refused. */
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) && errno != EFAULT)
		skip();
	int ends[2], status;
	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	pid_t child = fork();
	/* Before _exit(), AddressSanitizer would make a call that is forbidden by then. */
	if (!child)
		syscall(SYS_exit_group, try_calls(ends[1]));
	assert_int_equal(waitpid(child, &status, 0), child);
	close(ends[0]);
	close(ends[1]);
	assert_true(WIFEXITED(status));
	assert_int_equal(WEXITSTATUS(status), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_confined_reader_uses_its_files_and_reaches_nothing_else),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
