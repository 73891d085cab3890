/* The stand-in libcuda.so.1: injection, callbacks and modules. */
#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

#define MODULE_BYTES (1 << 20)

struct CUmod_st {
	size_t used_bytes, cubin_bytes; /* the cubin comes before the functions */
	_Alignas(8) char functions[];
};

static _Atomic(const struct standin_tool *) tool;
static _Atomic uint32_t next_correlation = 1;
static atomic_bool is_up;
static _Thread_local uint32_t depth, correlation;
static _Thread_local enum standin_quirk quirk;
static _Thread_local const char *symbol;
static _Thread_local const struct standin_pc *pcs;
static _Thread_local int64_t set_start_ns, set_end_ns;

void standin_attach(const struct standin_tool *attached)
{
	tool = attached;
}

void standin_set_quirk(enum standin_quirk next)
{
	quirk = next;
}

void standin_set_times(int64_t start_ns, int64_t end_ns)
{
	set_start_ns = start_ns;
	set_end_ns = end_ns;
}

void standin_set_pcs(const struct standin_pc *next)
{
	pcs = next;
}

void standin_set_symbol(const void *function)
{
	symbol = function;
}

bool standin_is_in_call(void)
{
	return depth;
}

void standin_set_correlation(uint32_t next)
{
	next_correlation = next;
}

static __attribute__((noinline)) void tell_tool(struct standin_call *call)
{
	if (tool && driver_is_up())
		tool->on_call(call->domain, call->id, &call->data);
}

void standin_enter(struct standin_call *call, CUpti_CallbackDomain domain, CUpti_CallbackId id, const char *name)
{
	if (!depth++)
		correlation = next_correlation++;
	*call = (struct standin_call){ domain, id };
	call->data = (CUpti_CallbackData){ .callbackSite = CUPTI_API_ENTER,
					   .functionName = name,
					   .symbolName = symbol,
					   .context = driver_current_context(),
					   .contextUid = 1,
					   .correlationData = &call->correlation_data,
					   .correlationId = correlation };
	symbol = NULL;
	tell_tool(call);
}

int standin_leave(struct standin_call *call, int result)
{
	call->data.callbackSite = CUPTI_API_EXIT;
	call->data.functionReturnValue = &result;
	tell_tool(call);
	call->data.functionReturnValue = NULL;
	depth--;
	return result;
}

void driver_run(CUstream stream, struct standin_work work)
{
	if (set_start_ns) {
		work.start_ns = set_start_ns;
		work.duration_ns = set_end_ns - set_start_ns;
	}
	work.correlation = quirk == STANDIN_LAUNCHLESS ? next_correlation++ : correlation;
	work.quirk = quirk;
	work.pcs = pcs;
	pcs = NULL;
	quirk = STANDIN_PLAIN;
	set_start_ns = 0;
	timeline_place(stream, &work);
	if (tool)
		tool->on_work(&work);
}

/* As with the real driver, a forked child can do nothing. */
bool driver_is_up(void)
{
	return is_up;
}

static void go_down(void)
{
	is_up = false;
}

static void inject(void)
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path ? dlopen(path, RTLD_NOW) : NULL;
	standin_require(!path || library, "the injected library does not load");
	int (*initialise)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
	for (int i = 0; library && i < 2; i++)
		standin_require(initialise && initialise() == 1, "InitializeInjection must return 1, each time");
	pthread_atfork(NULL, NULL, go_down);
	is_up = true;
}

CUresult cuInit(unsigned flags)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, inject);
	return driver_is_up() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDriverGetVersion(int *version)
{
	const char *chosen = getenv(STANDIN_VERSION_VARIABLE);
	*version = chosen ? atoi(chosen) : CUDA_VERSION;
	return CUDA_SUCCESS;
}

/* A cubin ends with one of its two tables of headers. */
static size_t cubin_size(const void *image)
{
	if (!image || strncmp(image, ELFMAG, SELFMAG))
		return 0;
	const Elf64_Ehdr *header = image;
	size_t sections = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
	size_t segments = header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr);
	return sections > segments ? sections : segments;
}

const void *standin_cubin(CUmodule module, size_t *size)
{
	return (*size = module->cubin_bytes) ? module->functions : NULL;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	size_t size = cubin_size(image);
	*module = mmap(NULL, size + MODULE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (*module == MAP_FAILED)
		return CUDA_ERROR_OUT_OF_MEMORY;
	(*module)->used_bytes = (*module)->cubin_bytes = size;
	if (size)
		memcpy((*module)->functions, image, size);
	if (tool && driver_is_up())
		tool->on_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, driver_current_context(), *module);
	return CUDA_SUCCESS;
}

/* A module has whatever function it is asked for, and a function is just its name. */
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	size_t size = strlen(name) + 1, offset = __atomic_fetch_add(&module->used_bytes, size, __ATOMIC_RELAXED);
	if (sizeof(*module) + offset + size > module->cubin_bytes + MODULE_BYTES)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*function = memcpy(module->functions + offset, name, size);
	return CUDA_SUCCESS;
}

/* Names die with their module: reading one afterwards is a crash. */
static CUresult unload(CUmodule module)
{
	timeline_wait(&driver_current_context()->all_streams);
	if (tool && driver_is_up())
		tool->on_resource(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, driver_current_context(), module);
	return mprotect(module, module->cubin_bytes + MODULE_BYTES, PROT_NONE) ? CUDA_ERROR_INVALID_VALUE
									       : CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
	return DRIVER_CALL(cuModuleUnload, unload(module));
}

static CUresult reset(CUdevice device)
{
	if (tool && driver_is_up())
		tool->on_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, driver_context(device), NULL);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
	return DRIVER_CALL(cuDevicePrimaryCtxReset_v2, reset(device));
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *options, void **values, unsigned count,
			   CUlibraryOption *library_options, void **library_values, unsigned library_count)
{
	return cuModuleLoadData((CUmodule *)library, code);
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name)
{
	return cuModuleGetFunction((CUfunction *)kernel, (CUmodule)library, name);
}
