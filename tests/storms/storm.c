/*
 * Launches kernels on the stand-in while it forks, loads libraries, takes signals and churns threads, until its input
 * ends. It aborts if anything is not as it would be alone, and otherwise always prints the same and exits with STATUS.
 * Usage: storm [unsanitized]
 */
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launching.h"

#define STATUS 42
#define STUCK_NS (60 * SECOND_NS)
#define EXPECT(condition) standin_require(condition, #condition)
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

struct storm {
	const char *name;
	void (*turn)(unsigned number);
	pthread_t thread;
	atomic_uint turns;
};

static CUfunction saxpy;
static atomic_bool is_over;
/* ThreadSanitizer puts signals off, and loses one whose thread ends first. It knows nothing of setgid()'s. */
static bool is_unsanitized;
/* glibc does not let a child use the loader if it was forked while another thread did. */
static pthread_mutex_t loader_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t handled;
static int to_echo[2], from_echo[2];

static void launch_one(void)
{
	launch_on(NULL, saxpy, 10);
}

static void burn(int64_t duration_ns)
{
	for (int64_t end_ns = standin_now_ns(CLOCK_THREAD_CPUTIME_ID) + duration_ns;
	     standin_now_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
		continue;
}

static void launches(unsigned number)
{
	static char bytes[64];
	nvtxDomainHandle_t domain = nvtxDomainCreateA(number % 2 ? "odd" : "even");
	nvtxDomainRangePushEx(domain, &(nvtxEventAttributes_t){ NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE });
	for (int i = 0; i < 20; i++)
		launch_one();
	CHECK(cudaMemcpy(bytes, bytes, sizeof(bytes), cudaMemcpyDefault) || cudaDeviceSynchronize());
	nvtxDomainRangePop(domain);
	usleep(200);
}

/* The least that the stand-in takes for a cubin. */
static void modules(unsigned number)
{
	static const char cubin[128] = { 0x7f, 'E', 'L', 'F', [40] = sizeof(cubin) };
	CUmodule module;
	CHECK(cuModuleLoadData(&module, cubin));
	launch_on(NULL, function_in(module, "brief"), 5000);
	CHECK(cuModuleUnload(module));
	if (number % 16 == 0)
		CHECK(cuDevicePrimaryCtxReset_v2(1));
	usleep(5000);
}

static void *live_briefly(void *range)
{
	nvtxRangePushA("never popped");
	launch_one();
	nvtxRangeEnd((nvtxRangeId_t)range);
	burn(300000);
	return range;
}

static void *launch_until_cancelled(void *unused)
{
	for (;; usleep(50)) {
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
		launch_one();
		pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
	}
	return unused;
}

static void threads(unsigned number)
{
	pthread_t brief[4], victim;
	void *ranges[COUNT(brief)], *result;
	CHECK(pthread_create(&victim, NULL, launch_until_cancelled, NULL));
	for (size_t i = 0; i < COUNT(brief); i++)
		CHECK(pthread_create(&brief[i], NULL, live_briefly,
				     ranges[i] = (void *)nvtxRangeStartA("handed over")));
	for (size_t i = 0; i < COUNT(brief); i++)
		EXPECT(!pthread_join(brief[i], &result) && result == ranges[i]);
	EXPECT(!pthread_cancel(victim) && !pthread_join(victim, &result) && result == PTHREAD_CANCELED);
}

static void libraries(unsigned number)
{
	pthread_mutex_lock(&loader_lock);
	void *library = dlopen(number % 2 ? "libfirst.so.1" : "libother.so.1", RTLD_NOW);
	EXPECT(library);
	void (*call_through)(void (*)(void)) = *(void **)dlsym(library, "plugin_entry");
	call_through(launch_one);
	EXPECT(!dlclose(library) && !dlerror());
	for (int i = 0; i < 20; i++)
		EXPECT(!dlopen("libunloadable.so", RTLD_NOW) && strstr(dlerror(), "nowhere"));
	pthread_mutex_unlock(&loader_lock);
	usleep(200);
}

/* A fork can leave ThreadSanitizer's allocator locked, so there a child must not allocate. */
static void be_child(unsigned number)
{
	burn(number % 8 ? 0 : 25000000);
	usleep(100);
	if (is_unsanitized) {
		nvtxRangePushA("in a child");
		nvtxRangePop();
		EXPECT(dlopen("libfirst.so.1", RTLD_NOW));
	}
	if (number % 3 == 0)
		(is_unsanitized ? exit : _exit)(0);
	if (number % 3 == 1)
		execl("/bin/false", "false", NULL);
	_exit(2);
}

static void forks(unsigned number)
{
	int status;
	pthread_mutex_lock(&loader_lock);
	pid_t child = fork();
	if (!child)
		be_child(number);
	pthread_mutex_unlock(&loader_lock);
	EXPECT(waitpid(child, &status, 0) == child && status == (int)(number % 3) << 8);
	CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){ "true", NULL }, environ));
	EXPECT(waitpid(child, &status, 0) == child && !status);
}

static void *echo(void *unused)
{
	for (unsigned number; read(to_echo[0], &number, sizeof(number)) == sizeof(number);)
		EXPECT(write(from_echo[1], &number, sizeof(number)) == sizeof(number));
	EXPECT(is_over);
	return unused;
}

/* The signals are handled with SA_RESTART, so none of these calls may fail. */
static void pipes(unsigned number)
{
	unsigned answer;
	EXPECT(write(to_echo[1], &number, sizeof(number)) == sizeof(number));
	EXPECT(read(from_echo[0], &answer, sizeof(answer)) == sizeof(answer) && answer == number);
	burn(100000);
}

static void signals(unsigned number);

static struct storm storms[] = {
#define STORM(name)         \
	{                   \
#name, name \
	}
	STORM(signals), STORM(launches),  STORM(launches), STORM(modules),
	STORM(threads), STORM(libraries), STORM(forks),	   STORM(pipes),
};

static void on_signal(int number)
{
	sem_post(&handled);
}

/* Each is handled once, whether it is sent to the process or to a thread. */
static void signals(unsigned number)
{
	size_t target = number % COUNT(storms);
	CHECK(target || !is_unsanitized ? pthread_kill(storms[target ?: 1].thread, SIGUSR1) : kill(getpid(), SIGUSR1));
	while (sem_wait(&handled))
		EXPECT(errno == EINTR);
	EXPECT(sem_trywait(&handled));
	if (is_unsanitized && number % 64 == 0)
		CHECK(setgid(getgid()));
}

static atomic_bool has_signals_ended;

/* The others outlast the signals that are sent to them. */
static void *rage(void *argument)
{
	struct storm *storm = argument;
	while (!(storm == storms ? is_over : has_signals_ended))
		storm->turn(storm->turns++);
	return NULL;
}

static void await_turn(const struct storm *storm, unsigned wanted)
{
	int64_t moved_ns = standin_now_ns(CLOCK_MONOTONIC);
	for (unsigned seen = storm->turns; seen < wanted; usleep(1000)) {
		int64_t now_ns = standin_now_ns(CLOCK_MONOTONIC);
		moved_ns = seen == storm->turns ? moved_ns : now_ns;
		seen = storm->turns;
		if (now_ns - moved_ns < STUCK_NS)
			continue;
		dprintf(STDOUT_FILENO, "%s is stuck in turn %u\n", storm->name, seen - 1);
		_exit(1);
	}
}

/* Until each storm has had this many more turns. */
static void await_turns(unsigned count)
{
	unsigned before[COUNT(storms)];
	for (size_t i = 0; i < COUNT(storms); i++)
		before[i] = storms[i].turns;
	for (size_t i = 0; i < COUNT(storms); i++)
		await_turn(&storms[i], before[i] + count + 1);
}

int main(int count, char **arguments)
{
	CUmodule module;
	pthread_t echoer, straggler;
	is_unsanitized = count > 1;
	nvtxRangePushA("main");
	CHECK(cuInit(0));
	CHECK(cuModuleLoadData(&module, ""));
	saxpy = function_in(module, "saxpy");
	CHECK(sem_init(&handled, 0, 0) || pipe(to_echo) || pipe(from_echo) ||
	      pthread_create(&echoer, NULL, echo, NULL));
	CHECK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESTART }, NULL));
	for (size_t i = COUNT(storms); i--;)
		CHECK(pthread_create(&storms[i].thread, NULL, rage, &storms[i]));

	/* Each byte of input asks for that many turns. Not through stdio, which a child's exit() would flush. */
	for (unsigned char turns; read(STDIN_FILENO, &turns, 1) == 1; dprintf(STDOUT_FILENO, "raging\n"))
		await_turns(turns);
	is_over = true;
	for (size_t i = 0; i < COUNT(storms); i++) {
		CHECK(pthread_join(storms[i].thread, NULL));
		has_signals_ended = true;
		dprintf(STDOUT_FILENO, "%s ended\n", storms[i].name);
	}
	CHECK(close(to_echo[1]) || pthread_join(echoer, NULL));
	/* This one goes on launching through the exit. */
	CHECK(pthread_create(&straggler, NULL, launch_until_cancelled, NULL) || pthread_detach(straggler));
	return STATUS;
}
