/*
 * Does what a sampler inside the process could spoil, and ends with status 1 and a reason if it was spoiled.
 * Usage: unharmed CASE SECONDS [ARGUMENT...]. The seconds are of CPU time.
 */
#include <alloca.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <threads.h>
#include <ucontext.h>
#include <unistd.h>

#include "../../src/inject/raw_call.h"
#include "spin.h"

#define PAGE_BYTES 4096
#define EXPECT(condition) expect(condition, #condition)

static double seconds;
static char **arguments;
static atomic_bool is_done;

static void expect(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "not so: %s (errno %d)\n", what, errno);
	_exit(1);
}

FRAME static void burn(double duration)
{
	SPIN(duration);
}

static pthread_t start(void *(*run)(void *))
{
	pthread_t thread;
	EXPECT(!pthread_create(&thread, NULL, run, NULL));
	return thread;
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
	sigaction(number, &(struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags }, NULL);
}

static void expect_success(pid_t child)
{
	int status;
	EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static long raw_call(long number, long a, long b, long c)
{
#ifdef __aarch64__
	register long call __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = 0;
	__asm__ volatile("svc #0" : "+r"(x0) : "r"(call), "r"(x1), "r"(x2), "r"(x3) : "memory");
	return x0;
#else
	register long fourth __asm__("r10") = 0;
	__asm__ volatile("xor %%ecx, %%ecx; syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(fourth)
			 : "rcx", "r11", "memory");
	return number;
#endif
}

static atomic_long signals_seen[NSIG];

static void count_signal(int number, siginfo_t *info, void *context)
{
	signals_seen[number]++;
}

/* Nearly all of this thread's CPU time is spent entering and leaving calls that no flag would restart. */
FRAME static void *wait_every_way(void *unused)
{
	int pair[2], poller = epoll_create1(0), word = 0;
	struct timespec brief = { 0, 10000 }, until;
	struct epoll_event event;
	sigset_t none, all;
	sem_t semaphore;
	sem_init(&semaphore, 0, 0);
	sigemptyset(&none);
	sigfillset(&all);
	prctl(PR_SET_TIMERSLACK, 1);
	socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
	setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 0, 1 }, sizeof(struct timeval));
	struct pollfd many[256];
	for (size_t i = 0; i < sizeof(many) / sizeof(*many); i++)
		many[i] = (struct pollfd){ pair[0], POLLIN };
	long turn = 0;
	for (; thread_seconds() < seconds; turn++) {
		EXPECT(poll(many, 256, turn % 256 == 0) == 0);
		EXPECT(raw_call(SYS_ppoll, (long)many, 256, (long)&(struct timespec){ 0 }) == 0);
		EXPECT(select(0, NULL, NULL, NULL, &(struct timeval){ 0, 10 }) == 0);
		EXPECT(epoll_wait(poller, &event, 1, turn % 256 == 0) == 0);
		EXPECT(nanosleep(&brief, NULL) == 0);
		EXPECT(raw_call(SYS_nanosleep, (long)&brief, 0, 0) == 0);
		EXPECT(syscall(SYS_futex, &word, FUTEX_WAIT, 0, &brief) == -1 && errno == ETIMEDOUT);
		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_nsec = until.tv_nsec < 999000000 ? until.tv_nsec + 10000 : until.tv_nsec;
		EXPECT(sem_timedwait(&semaphore, &until) == -1 && errno == ETIMEDOUT);
		EXPECT(turn % 1024 || (recv(pair[0], &word, 1, 0) == -1 && errno == EAGAIN));
		/* What was held back meanwhile would come out in these two. */
		pthread_sigmask(SIG_SETMASK, &all, NULL);
		EXPECT(sigtimedwait(&all, NULL, &brief) == -1 && errno == EAGAIN);
		EXPECT(ppoll(many, 256, &brief, &none) == 0);
		pthread_sigmask(SIG_SETMASK, &none, NULL);
	}
	printf("%ld turns\n", turn);
	return unused;
}

static void waits(void)
{
	pthread_t threads[] = { start(wait_every_way), start(wait_every_way), start(wait_every_way) };
	for (size_t i = 0; i < sizeof(threads) / sizeof(*threads); i++)
		pthread_join(threads[i], NULL);
}

/* The usual way to sample, which shows that the case above can fail. */
static void waits_with_sigprof(void)
{
	handle(SIGPROF, count_signal, SA_RESTART);
	setitimer(ITIMER_PROF, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, NULL);
	waits();
}

static int alarm_pipe[2];
static atomic_long restarts;

static void on_alarm(int number, siginfo_t *info, void *context)
{
#ifdef __aarch64__
	const mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
	restarts += saved->regs[8] == SYS_read && *(const unsigned *)saved->pc == 0xd4000001; /* svc #0 */
#else
	const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	restarts += registers[REG_RAX] == SYS_read && registers[REG_RCX] == registers[REG_RIP] + 2;
#endif
	EXPECT(write(alarm_pipe[1], "", 1) == 1);
}

/* Returns how many reads failed. */
FRAME static long read_through_alarms(int flags)
{
	long failures = 0;
	char byte;
	handle(SIGALRM, on_alarm, flags);
	restarts = 0;
	for (double end = thread_seconds() + seconds; thread_seconds() < end;) {
		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = { 0, 30 } }, NULL);
		while (raw_call(SYS_read, alarm_pipe[0], (long)&byte, 1) == -EINTR)
			failures++;
	}
	return failures;
}

static void own_interruptions(void)
{
	EXPECT(!pipe(alarm_pipe));
	EXPECT(read_through_alarms(0) > 0 && restarts == 0);
	EXPECT(read_through_alarms(SA_RESTART) == 0 && restarts > 0);
}

/* Not before: inside pthread_create() the main thread blocks every signal, and so spoils the wait by itself. */
static atomic_bool has_started_all;

static void *send_ignored(void *unused)
{
	for (; !is_done; usleep(1))
		if (has_started_all)
			kill(getpid(), SIGCHLD);
	return unused;
}

static void *stay_in_epoll(void *unused)
{
	struct epoll_event event;
	for (int poller = epoll_create1(0); !is_done;)
		EXPECT(epoll_wait(poller, &event, 1, 20) == 0);
	return unused;
}

static void ignored_signals(void)
{
	pthread_t waiter = start(stay_in_epoll), sender = start(send_ignored);
	has_started_all = true;
	for (double end = thread_seconds() + seconds; thread_seconds() < end; usleep(60))
		for (double rest = thread_seconds() + 0.00002; thread_seconds() < rest;)
			continue;
	is_done = true;
	pthread_join(sender, NULL);
	pthread_join(waiter, NULL);
}

static int allocate_in_loader(struct dl_phdr_info *object, size_t size, void *unused)
{
	free(strdup(object->dlpi_name));
	return 0;
}

FRAME static void *allocate(void *unused)
{
	void *frames[16];
	for (unsigned turn = 0; !is_done; turn++) {
		void *blocks[] = { malloc(1 + turn % 5000), malloc(1 + turn % 300000) };
		__asm__ volatile("" : : "r"(blocks) : "memory");
		free(blocks[0]);
		free(blocks[1]);
		dl_iterate_phdr(allocate_in_loader, NULL);
		backtrace(frames, 16);
	}
	return unused;
}

FRAME static void *load_and_unload(void *unused)
{
	while (!is_done) {
		for (char **path = arguments; *path; path++) {
			void *library = dlopen(*path, RTLD_NOW);
			EXPECT(library);
			((void (*)(double))dlsym(library, "plugin_run"))(0.0001);
			EXPECT(!dlclose(library));
		}
	}
	return unused;
}

static void *end_at_once(void *unused)
{
	return unused;
}

static void locks(void)
{
	pthread_t threads[] = { start(allocate), start(allocate), start(load_and_unload), start(load_and_unload) };
	for (unsigned turn = 0; clock() < seconds * CLOCKS_PER_SEC; turn++) {
		pid_t child = fork();
		if (!child) {
			burn(turn % 8 ? 0 : 0.02);
			_exit(0);
		}
		pthread_join(start(end_at_once), NULL);
		expect_success(child);
	}
	is_done = true;
	for (size_t i = 0; i < sizeof(threads) / sizeof(*threads); i++)
		pthread_join(threads[i], NULL);
}

static void *fail_to_load(void *unused)
{
	while (!is_done)
		EXPECT(!dlopen(arguments[0], RTLD_NOW) && strstr(dlerror(), "undefined symbol"));
	return unused;
}

static void *nap(void *unused)
{
	usleep(1);
	return unused;
}

static void *start_nappers(void *unused)
{
	while (!is_done)
		pthread_join(start(nap), NULL);
	return unused;
}

/* A new thread's first stack takes a look at every library, one of which is being unmapped. */
static void failing_loads(void)
{
	pthread_t threads[] = { start(fail_to_load), start(start_nappers), start(start_nappers), start(start_nappers) };
	while (clock() < seconds * CLOCKS_PER_SEC)
		usleep(10000);
	is_done = true;
	for (size_t i = 0; i < sizeof(threads) / sizeof(*threads); i++)
		pthread_join(threads[i], NULL);
}

static pthread_barrier_t gathering;

FRAME static void *gather(void *unused)
{
	pthread_barrier_wait(&gathering);
	return unused;
}

/* As many threads at once as the argument says. */
static void crowd(void)
{
	size_t count = strtoul(arguments[0], NULL, 10);
	pthread_t *threads = calloc(count, sizeof(*threads));
	EXPECT(threads && !pthread_barrier_init(&gathering, NULL, count));
	for (size_t i = 0; i < count; i++)
		threads[i] = start(gather);
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

static void *burn_until_done(void *unused)
{
	while (!is_done)
		burn(0.001);
	return unused;
}

static int burn_in_c11_thread(void *unused)
{
	return burn_until_done(unused) != NULL;
}

static void signals(void)
{
	sigset_t all, set;
	struct sigaction action;
	sigfillset(&all);
	for (int number = 1; number < NSIG; number++) {
		EXPECT(sigaction(number, NULL, &action) || action.sa_handler == SIG_DFL ||
		       action.sa_handler == SIG_IGN);
		handle(number, count_signal, 0);
	}
	setitimer(ITIMER_PROF, &(struct itimerval){ { 0, 20000 }, { 0, 20000 } }, NULL);
	for (int turn = 0; turn < 50 && !signals_seen[SIGPROF]; turn++)
		burn(seconds);
	setitimer(ITIMER_PROF, &(struct itimerval){ 0 }, NULL);
	for (int number = 1; number < NSIG; number++)
		EXPECT(number == SIGPROF ? signals_seen[number] > 0 : signals_seen[number] == 0);
	sigprocmask(SIG_SETMASK, &all, NULL);
	burn(seconds);
	EXPECT(!sigpending(&set) && sigisemptyset(&set));
	EXPECT(!sigprocmask(SIG_SETMASK, NULL, &set) && sigismember(&set, SIGINT) && sigismember(&set, SIGRTMAX));

	/* glibc's own use of the signal: setgid() waits until every thread has answered it. */
	thrd_t unseen;
	EXPECT(thrd_create(&unseen, burn_in_c11_thread, NULL) == thrd_success);
	pthread_t thread = start(burn_until_done);
	for (int i = 0; i < 10; i++, burn(seconds / 10))
		EXPECT(!setgid(getgid()));
	is_done = true;
	pthread_join(thread, NULL);
	thrd_join(unseen, NULL);
}

/* Each program burns a little in a child, and the child then becomes one that knows nothing of any sampler. */
static void execs(void)
{
	for (int turn = 0; turn < seconds / 0.02; turn++) {
		pid_t child = fork();
		if (!child) {
			uint64_t everything = UINT64_MAX, before = 0;
			burn(0.016);
			syscall(SYS_rt_sigprocmask, SIG_SETMASK, &everything, &before, sizeof(before));
			burn(0.006);
			execv(arguments[0], arguments);
			_exit(2);
		}
		expect_success(child);
	}
}

static void unblock_everything(void)
{
	uint64_t set = 0;
	EXPECT(!syscall(SYS_rt_sigprocmask, SIG_SETMASK, &set, NULL, sizeof(set)));
	burn(seconds);
}

/* Directly above a page that faults. */
static char *guarded_stack(size_t size)
{
	char *mapping = mmap(NULL, PAGE_BYTES + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(mapping, PAGE_BYTES, PROT_NONE);
	return mapping + PAGE_BYTES;
}

FRAME static void on_small_stack(void)
{
	burn(seconds);
	usleep(3000);
}

FRAME static void fill_signal_stack(int number, siginfo_t *info, void *context)
{
	stack_t present;
	sigaltstack(NULL, &present);
	EXPECT(present.ss_flags == SS_ONSTACK);
	char *room = alloca(32 * 1024 - sysconf(_SC_MINSIGSTKSZ) - 512);
	__asm__ volatile("" : : "r"(room) : "memory");
	burn(seconds);
	NOT_A_TAIL_CALL();
}

static void small_stacks(void)
{
	stack_t ours = { guarded_stack(32 * 1024), 0, 32 * 1024 }, present;
	EXPECT(!sigaltstack(NULL, &present) && present.ss_flags == SS_DISABLE);
	ucontext_t caller, coroutine;
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ guarded_stack(PAGE_BYTES), 0, 1024 };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, on_small_stack, 0);
	swapcontext(&caller, &coroutine);

	EXPECT(!sigaltstack(&ours, NULL) && !sigaltstack(NULL, &present));
	EXPECT(present.ss_sp == ours.ss_sp && present.ss_size == ours.ss_size && !present.ss_flags);
	handle(SIGUSR1, fill_signal_stack, SA_ONSTACK);
	raise(SIGUSR1);
	EXPECT(!sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, &present) && present.ss_sp == ours.ss_sp);
	EXPECT(!sigaltstack(NULL, &present) && present.ss_flags == SS_DISABLE);
}

static atomic_int cleanups;

static void clean_up(void *unused)
{
	cleanups++;
}

static void *await_cancellation(void *unused)
{
	pthread_cleanup_push(clean_up, NULL);
	for (;;)
		usleep(100);
	pthread_cleanup_pop(false);
	return unused;
}

static void *spin_until_cancelled(void *unused)
{
	pthread_cleanup_push(clean_up, NULL);
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c): that is the test
	for (;;)
		__asm__ volatile("");
	pthread_cleanup_pop(false);
	return unused;
}

static void *outlive_pending_cancellation(void *unused)
{
	pthread_cancel(pthread_self());
	burn(0.02);
	return unused;
}

static void cancellation(void)
{
	void *result;
	for (int turn = 0; clock() < seconds * CLOCKS_PER_SEC; turn++) {
		pthread_t thread = start(turn % 2 ? await_cancellation : spin_until_cancelled);
		usleep(turn % 7 * 1000);
		EXPECT(!pthread_cancel(thread) && !pthread_join(thread, &result) && result == PTHREAD_CANCELED);
		EXPECT(cleanups == turn + 1);
	}
	EXPECT(!pthread_join(start(outlive_pending_cancellation), &result) && !result);
}

static int count_entries(const char *path)
{
	DIR *folder = opendir(path);
	int count = -2;
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

/* Prints what must be the same with and without a sampler. */
static void surroundings(void)
{
	printf("errno %d, dlerror %s\n", errno, dlerror() ?: "none");
	errno = EDOM;
	burn(seconds);
	usleep(3000);
	EXPECT(errno == EDOM);
	printf("%d threads, %d files\n", count_entries("/proc/self/task"), count_entries("/proc/self/fd"));
	printf("a user namespace: %s\n",
	       unshare(CLONE_NEWUSER) && errno == EINVAL ? "refused for threads" : "not refused");
	fflush(stdout);
	for (int fd = 3; fd < 1024; fd++)
		close(fd);
	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	burn(seconds);
	usleep(3000);
	if (!child)
		_exit(0);
	expect_success(child);
	pthread_exit(NULL);
}

/* From then on any call but read, write and exit kills the process. */
static void sandbox(void)
{
	burn(seconds);
	pid_t child = fork();
	if (!child) {
		if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT))
			_exit(0);
		for (long turn = 0; turn < 200000000; turn++)
			__asm__ volatile("");
		EXPECT(write(STDOUT_FILENO, "confined\n", 9) == 9);
		syscall(SYS_exit, 0);
	}
	expect_success(child);
}

/* Counts down with no unwind information, and with the frame pointer at `page`. */
void count_with_stray_pointer(long turns, void *page);
__asm__(".pushsection .text\n"
	".type count_with_stray_pointer, @function\n"
	"count_with_stray_pointer:\n"
#ifdef __aarch64__
	"stp x29, x30, [sp, -16]!\n"
	"mov x29, x1\n"
	"mov x30, xzr\n"
	"1: subs x0, x0, 1\n"
	"b.ne 1b\n"
	"ldp x29, x30, [sp], 16\n"
#else
	"push %rbp\n"
	"mov %rsi, %rbp\n"
	"1: dec %rdi\n"
	"jnz 1b\n"
	"pop %rbp\n"
#endif
	"ret\n"
	".size count_with_stray_pointer, . - count_with_stray_pointer\n"
	".popsection");

static void *vanished_page;

static void *stray(void *unused)
{
	REPEAT_FOR(seconds, count_with_stray_pointer(100, vanished_page));
	return unused;
}

/*
 * As if another thread unmapped a page just after the sampler had tried it: a filter, which libc does not hear of, has
 * that try succeed. The page is mapped before the thread's stack, and so lies above it, where a caller's frame could.
 */
static void stray_pointer(void)
{
	vanished_page = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigprocmask, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(uintptr_t)vanished_page, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(steps) / sizeof(*steps), steps };
	EXPECT(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !RAW_CALL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter));
	pthread_join(start(stray), NULL);
}

#define CASE(name)          \
	{                   \
#name, name \
	}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = { CASE(waits),
		      CASE(waits_with_sigprof),
		      CASE(own_interruptions),
		      CASE(ignored_signals),
		      CASE(locks),
		      CASE(crowd),
		      CASE(failing_loads),
		      CASE(signals),
		      CASE(execs),
		      CASE(unblock_everything),
		      CASE(small_stacks),
		      CASE(cancellation),
		      CASE(surroundings),
		      CASE(stray_pointer),
		      CASE(sandbox) };
	for (size_t i = 0; argc >= 3 && i < sizeof(cases) / sizeof(*cases); i++) {
		if (!strcmp(argv[1], cases[i].name)) {
			seconds = strtod(argv[2], NULL);
			arguments = argv + 3;
			cases[i].run();
			return 0;
		}
	}
	fputs("usage: unharmed CASE SECONDS [ARGUMENT...]\n", stderr);
	return 2;
}
