/* CUDA programs whose right profiles are known, for the stand-in. usage: gpu-workload SCENARIO [ARGUMENT...] */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "launching.h"

__typeof__(cuLaunchKernel) cuLaunchKernel_ptsz;
__typeof__(cuLaunchKernelEx) cuLaunchKernelEx_ptsz;
__typeof__(cuLaunchCooperativeKernel) cuLaunchCooperativeKernel_ptsz;
__typeof__(cuGraphLaunch) cuGraphLaunch_ptsz;
__typeof__(cudaLaunchKernel) cudaLaunchKernel_ptsz, cudaLaunchCooperativeKernel_ptsz, __cudaLaunchKernel,
	__cudaLaunchKernel_ptsz;
__typeof__(cudaLaunchKernelExC) cudaLaunchKernelExC_ptsz;
__typeof__(cudaGraphLaunch) cudaGraphLaunch_ptsz;

static CUmodule module;
static CUfunction saxpy;

static FRAME void launch_many(int count)
{
	while (count--)
		launch_on(NULL, saxpy, 1000);
}

static FRAME void heavy(void)
{
	launch_many(3000);
}

static FRAME void light(void)
{
	launch_many(1000);
}

static FRAME void ratio(char **arguments)
{
	heavy();
	light();
}

static void *run_thread(void *name)
{
	pthread_setname_np(pthread_self(), name);
	ratio(NULL);
	return NULL;
}

static FRAME void threads(char **arguments)
{
	pthread_t started[8];
	for (int i = 0; i < 8; i++)
		CHECK(pthread_create(&started[i], NULL, run_thread, i % 2 ? "odd" : "even"));
	for (int i = 0; i < 8; i++)
		CHECK(pthread_join(started[i], NULL));
}

static CUgraphExec capture(CUstream stream, int nodes)
{
	CUgraph graph;
	CUgraphExec executable;
	CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	for (int i = 0; i < nodes; i++)
		launch_on(stream, saxpy, 1000);
	CHECK(cuStreamEndCapture(stream, &graph));
	CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
	return executable;
}

static CUstream new_stream(void)
{
	CUstream stream;
	CHECK(cuStreamCreate(&stream, 0));
	return stream;
}

/* Prints the name of each call, which runs one kernel of 1000 ns. */
static FRAME void every_call(char **arguments)
{
#define BOTH(call, ...)                  \
	CHECK(call(__VA_ARGS__));        \
	CHECK(call##_ptsz(__VA_ARGS__)); \
	puts(#call "\n" #call "_ptsz")
	void *parameters[] = { &(int64_t){ 1000 } };
	CUgraphExec graph = capture(new_stream(), 1);
	BOTH(cuLaunchKernel, saxpy, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL);
	BOTH(cuLaunchCooperativeKernel, saxpy, 1, 1, 1, 1, 1, 1, 0, NULL, parameters);
	BOTH(cuLaunchKernelEx, &(CUlaunchConfig){ .gridDimX = 1 }, saxpy, parameters, NULL);
	BOTH(cuGraphLaunch, graph, NULL);
	BOTH(cudaLaunchKernel, saxpy, ONE, ONE, parameters, 0, NULL);
	BOTH(cudaLaunchCooperativeKernel, saxpy, ONE, ONE, parameters, 0, NULL);
	BOTH(cudaLaunchKernelExC, &(cudaLaunchConfig_t){ .gridDim = ONE }, saxpy, parameters);
	BOTH(cudaGraphLaunch, graph, NULL);
#if CUDA_VERSION >= 13000
	BOTH(__cudaLaunchKernel, saxpy, ONE, ONE, parameters, 0, NULL);
#endif
	standin_require(cudaLaunchKernel(saxpy, (dim3){ 0 }, ONE, parameters, 0, NULL), "an empty grid was launched");
}

/* One launch's records fill several buffers. */
static FRAME void graph(char **arguments)
{
	CUgraphExec executable = capture(new_stream(), 3000);
	for (int i = 0; i < 5; i++)
		CHECK(cudaGraphLaunch(executable, NULL));
}

static FRAME void copies(char **arguments)
{
	CUdeviceptr on_device;
	void *pinned;
	char pageable[1] = "";
	CHECK(cuMemAlloc(&on_device, 1000));
	CHECK(cuMemAllocHost(&pinned, 1000));
	CHECK(cuMemcpyHtoD(on_device, pageable, 100));
	CHECK(cuMemcpyDtoHAsync(pinned, on_device, 200, NULL));
	CHECK(cuMemcpyAsync(on_device, on_device, 300, NULL));
	CHECK(cuMemcpyAsync(on_device, on_device, 0, NULL));
	CHECK(cuMemcpyPeerAsync(on_device, NULL, on_device, NULL, 400, NULL));
	CHECK(cuMemsetD8Async(on_device, 0, 500, NULL));
	CHECK(cudaMemcpy(pinned, pageable, 600, cudaMemcpyDefault));
}

static FRAME void quirks(char **arguments)
{
	standin_set_correlation(UINT32_MAX - 2000);
	ratio(NULL);
	for (enum standin_quirk quirk = STANDIN_LAUNCHLESS; quirk <= STANDIN_DROPPED; quirk++) {
		standin_set_quirk(quirk);
		launch_on(NULL, saxpy, 77);
	}
}

static FRAME void fatal(char **arguments)
{
	standin_set_quirk(STANDIN_FATAL);
	ratio(NULL);
}

/* The first kernel holds its buffer back for longer than a batch, while later buffers overtake it. */
static FRAME void late(char **arguments)
{
	launch_on(new_stream(), function_in(module, "slow"), 3 * SECOND_NS);
	ratio(NULL);
}

static FRAME void unload(char **arguments)
{
	CUmodule finished, running;
	CHECK(cuModuleLoadData(&finished, ""));
	launch_on(NULL, function_in(finished, arguments[0]), 1000);
	CHECK(cuCtxSynchronize());
	CHECK(cuModuleUnload(finished));
	CHECK(cuModuleLoadData(&running, ""));
	launch_on(NULL, function_in(running, "still_running"), SECOND_NS / 2);
	CHECK(cuModuleUnload(running));
}

static FRAME void in_flight(char **arguments)
{
	ratio(NULL);
	CHECK(cuCtxSynchronize());
	launch_on(NULL, saxpy, 3600 * SECOND_NS);
	exit(7);
}

static void *keep_launching(void *unused)
{
	for (int i = 0; i < 20; i++)
		light();
	return NULL;
}

/* Children use the loader, whose lock the other thread takes at every launch, and leave by exit(). */
static FRAME void forks(char **arguments)
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, keep_launching, NULL));
	for (int i = 0; i < 100; i++) {
		pid_t child = fork();
		if (!child) {
			alarm(60);
			exit(!dlopen("libm.so.6", RTLD_NOW));
		}
		int status;
		standin_require(waitpid(child, &status, 0) == child && !status, "a forked child failed");
	}
	CHECK(pthread_join(thread, NULL));
}

static FRAME void vanish(char **arguments)
{
	light();
	_exit(5);
}

static FRAME void replace(char **arguments)
{
	light();
	execl("/proc/self/exe", "gpu-workload", "ratio", NULL);
	standin_require(false, "exec failed");
}

static void launch_one(void)
{
	launch_many(1);
}

/* Each library is likely to take the last one's addresses, and has a frame of another size there. */
static FRAME void reload(char **arguments)
{
	for (; *arguments; arguments++) {
		void *library = dlopen(*arguments, RTLD_NOW);
		standin_require(library, "dlopen failed");
		void (*call_through)(void (*)(void)) = *(void **)dlsym(library, "plugin_entry");
		printf("%p\n", (void *)call_through);
		call_through(launch_one);
		dlclose(library);
	}
}

static FRAME void recurse(int depth)
{
	if (depth)
		recurse(depth - 1);
	else
		launch_one();
}

static FRAME void deep(char **arguments)
{
	recurse(atoi(arguments[0]));
}

static FRAME void in_coroutine(void)
{
	recurse(500);
}

static FRAME void in_handler(int number)
{
	launch_one();
}

#define PAGE_BYTES 65536 /* the largest */

static struct {
	_Alignas(PAGE_BYTES) char stack[1 << 18];
	char page_above[PAGE_BYTES];
} other;

static void run_on_other_stack(void (*run)(void))
{
	ucontext_t here, there;
	CHECK(getcontext(&there));
	there.uc_stack = (stack_t){ .ss_sp = other.stack, .ss_size = sizeof(other.stack) };
	there.uc_link = &here;
	makecontext(&there, run, 0);
	CHECK(swapcontext(&here, &there));
}

static FRAME void other_stacks(char **arguments)
{
	run_on_other_stack(in_coroutine);
	CHECK(sigaltstack(&(stack_t){ .ss_sp = other.stack, .ss_size = sizeof(other.stack) }, NULL));
	CHECK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = in_handler, .sa_flags = SA_ONSTACK }, NULL));
	CHECK(raise(SIGUSR1));
}

/* Has no unwind information, and calls with the frame pointer at `page`. */
void call_with_stray_pointer(void (*call)(void), void *page);
__asm__(".pushsection .text\n"
	".type call_with_stray_pointer, @function\n"
	"call_with_stray_pointer:\n"
#ifdef __aarch64__
	"stp x29, x30, [sp, -16]!\n"
	"mov x29, x1\n"
	"blr x0\n"
	"ldp x29, x30, [sp], 16\n"
#else
	"push %rbp\n"
	"mov %rsi, %rbp\n"
	"call *%rdi\n"
	"pop %rbp\n"
#endif
	"ret\n"
	".size call_with_stray_pointer, . - call_with_stray_pointer\n"
	".popsection");

static bool has_page_gone;

/* In place of libc's: as if another thread unmapped the page just after the library had found it readable. */
__attribute__((visibility("default"))) ssize_t process_vm_readv(pid_t pid, const struct iovec *to,
								unsigned long to_count, const struct iovec *from,
								unsigned long from_count, unsigned long flags)
{
	if ((uintptr_t)from->iov_base - (uintptr_t)other.page_above >= PAGE_BYTES)
		return syscall(SYS_process_vm_readv, pid, to, to_count, from, from_count, flags);
	CHECK(mprotect(other.page_above, PAGE_BYTES, PROT_READ));
	ssize_t result = syscall(SYS_process_vm_readv, pid, to, to_count, from, from_count, flags);
	has_page_gone = !mprotect(other.page_above, PAGE_BYTES, PROT_NONE);
	return result;
}

static void launch_astray(void)
{
	call_with_stray_pointer(launch_one, other.page_above + 64);
}

/* On a coroutine's stack, whose end the library cannot know. The page lies just above it, where a caller could. */
static FRAME void stray_pointer(char **arguments)
{
	run_on_other_stack(launch_astray);
	standin_require(has_page_gone, "the library never followed the pointer, so this shows nothing");
}

/* Each line of input is a number of kernels to run, and is answered when they have finished. */
static FRAME void serve(char **arguments)
{
	char line[32];
	while (fgets(line, sizeof(line), stdin)) {
		launch_many(atoi(line));
		CHECK(cuCtxSynchronize());
		puts("done");
		fflush(stdout);
	}
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		void (*run)(char **arguments);
	} scenarios[] = {
#define SCENARIO(name) { #name, name }
		SCENARIO(ratio),   SCENARIO(threads), SCENARIO(every_call),    SCENARIO(graph),	       SCENARIO(quirks),
		SCENARIO(fatal),   SCENARIO(late),    SCENARIO(unload),	       SCENARIO(in_flight),    SCENARIO(forks),
		SCENARIO(replace), SCENARIO(reload),  SCENARIO(deep),	       SCENARIO(other_stacks), SCENARIO(serve),
		SCENARIO(copies),  SCENARIO(vanish),  SCENARIO(stray_pointer),
	};
	CHECK(cuInit(0));
	standin_require(!dlerror(), "the injected library left an error for dlerror()");
	CHECK(cuModuleLoadData(&module, ""));
	saxpy = function_in(module, "_ZN4demo5saxpyIfEEvPT_i");
	for (size_t i = 0; count > 1 && i < sizeof(scenarios) / sizeof(*scenarios); i++) {
		if (strcmp(scenarios[i].name, arguments[1]))
			continue;
		scenarios[i].run(arguments + 2);
		CHECK(cudaDeviceSynchronize());
		return 0;
	}
	fputs("gpu-workload: no such scenario\n", stderr);
	return 2;
}
