#include "symbols/confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "unwind/machine.h"

#define NOBODY 65534
#define CANCEL_POLL_MS 100

/* AddressSanitizer's shadow would count as data, and its check for leaks needs ptrace. */
#ifdef __SANITIZE_ADDRESS__
#define IS_SANITIZED true
#else
#define IS_SANITIZED false
#endif

static const int allowed_calls[] = {
	SYS_pread64,	  SYS_write,	     SYS_fstat,	       SYS_newfstatat,	 SYS_madvise,	   SYS_mmap,
	SYS_munmap,	  SYS_mremap,	     SYS_brk,	       SYS_futex,	 SYS_getrandom,	   SYS_gettid,
	SYS_timer_create, SYS_timer_settime, SYS_timer_delete, SYS_rt_sigaction, SYS_rt_sigreturn, SYS_rt_sigprocmask,
	SYS_setitimer,	  SYS_clock_gettime, SYS_ftruncate,    SYS_exit_group,	 SYS_read,	   SYS_close,
};

struct error *confinement_spawn(const char *const *arguments, const int *fds, int count, pid_t *pid)
{
	/* None of our environment, where tokens may be, but for what finds our libraries. */
	const char *libraries = getenv("LD_LIBRARY_PATH");
	CLEANUP(freep) char *variable = libraries ? text_format("LD_LIBRARY_PATH=%s", libraries) : NULL;
	char *environment[] = { "ASAN_OPTIONS=detect_leaks=0:exitcode=70", variable, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	/* By way of higher numbers, so that none is overwritten before its turn. */
	int high[CONFINEMENT_MAX_FILES], failure = 0;
	for (int i = 0; i < count; i++) {
		high[i] = fds[i] < 0 ? -1 : fcntl(fds[i], F_DUPFD_CLOEXEC, count);
		if (fds[i] >= 0 && !failure)
			failure = high[i] < 0 ? errno : posix_spawn_file_actions_adddup2(&actions, high[i], i);
	}
	if (!failure)
		failure = posix_spawn(pid, "/proc/self/exe", &actions, NULL, (char **)arguments,
				      environment + !IS_SANITIZED);
	posix_spawn_file_actions_destroy(&actions);
	for (int i = 0; i < count; i++)
		closep(&high[i]);
	return failure ? error_errno(failure, "cannot start /proc/self/exe to read the file") : NULL;
}

/* Returns whether the child closed its end in time. */
static bool read_message(const struct confined_run *run, int messages, char *said, size_t room)
{
	int64_t deadline_ns = clock_monotonic_ns() + run->limit_ns;
	for (size_t size = 0; !(run->is_cancelled && *run->is_cancelled) && clock_monotonic_ns() < deadline_ns;) {
		if (poll(&(struct pollfd){ messages, POLLIN }, 1, CANCEL_POLL_MS) <= 0)
			continue;
		char excess[256];
		ssize_t got =
			size < room ? read(messages, said + size, room - size) : read(messages, excess, sizeof(excess));
		if (got <= 0)
			return true;
		size += got;
	}
	return false;
}

struct error *confinement_run(const struct confined_run *run, struct confined_end *end)
{
	int ends[2], fds[CONFINEMENT_MAX_FILES];
	if (pipe2(ends, O_CLOEXEC))
		return error_errno(errno, "cannot start a process to read the file");
	CLEANUP(closep) int messages = ends[0];
	memcpy(fds, run->fds, run->count * sizeof(*fds));
	fds[STDERR_FILENO] = ends[1];
	pid_t pid = 0;
	struct error *error = confinement_spawn(run->arguments, fds, run->count, &pid);
	closep(&ends[1]);
	TRY(error);
	*end = (struct confined_end){ 0 };
	end->is_in_time = read_message(run, messages, end->message, sizeof(end->message) - 1);
	/* A process closes its files only once its exit status is fixed, so this ends just one that would linger. */
	kill(pid, SIGKILL);
	while (waitpid(pid, &end->status, 0) < 0 && errno == EINTR)
		continue;
	return NULL;
}

/* Where there is no seccomp, as under some emulators, the limit of no open files still holds. */
static void filter_calls(void)
{
	struct sock_filter program[9 + 2 * COUNT_OF(allowed_calls)] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MACHINE_IS_ARM64 ? AUDIT_ARCH_AARCH64 : AUDIT_ARCH_X86_64, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	};
	struct sock_filter *next = program + 4;
	for (size_t i = 0; i < COUNT_OF(allowed_calls); i++) {
		*next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed_calls[i], 0, 1);
		*next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	}
	/* fcntl()'s later commands could have signals sent to any process of this user. */
	*next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 3);
	*next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1]));
	*next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, F_GETFL, 1, 0);
	*next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	*next = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT_OF(program), program });
}

static void lower_limit(int resource, rlim_t most)
{
	struct rlimit limit = { 0 };
	getrlimit(resource, &limit);
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, most);
	setrlimit(resource, &limit);
}

void confine_resources(const char *name, int files_end, uint64_t memory_bytes, uint64_t file_bytes)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, name);
	/* If memory runs out, this goes and its parent stays. */
	int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	error_free(file_write_all(score, "1000", 4, "the score"));
	closep(&score);
	closep(&(int){ STDIN_FILENO });
	closefrom(files_end);
	sigset_t blocked;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGPROF);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	if (!IS_SANITIZED)
		lower_limit(RLIMIT_DATA, memory_bytes);
	lower_limit(RLIMIT_FSIZE, file_bytes);
	lower_limit(RLIMIT_CORE, 0);
}

void confine_to_open_files(void)
{
	closep(&(int){ STDOUT_FILENO });
	lower_limit(RLIMIT_NOFILE, 0);
	filter_calls();
}

struct error *confine_to_nobody(void)
{
	if (!geteuid() && (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY)))
		return error_errno(errno, "cannot change from root to the user %d", NOBODY);
	/* A change of user clears the first. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	return NULL;
}
