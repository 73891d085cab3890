/* The stand-in driver's devices. Every process sees the same ones, through CUDA_VISIBLE_DEVICES if that is set. */
#include "driver.h"

static struct CUctx_st contexts[STANDIN_MAX_DEVICES];
static int device_count = 8;
static _Thread_local CUdevice current;

__attribute__((constructor)) static void make_devices(void)
{
	const char *wanted = getenv(STANDIN_DEVICES_VARIABLE);
	device_count = wanted ? atoi(wanted) : device_count;
	standin_require(device_count <= STANDIN_MAX_DEVICES, "there cannot be so many devices");
	for (int device = 0; device < device_count; device++)
		contexts[device] = (struct CUctx_st){ .default_stream = { 7, device } };
}

CUcontext driver_context(CUdevice device)
{
	return &contexts[device];
}

CUcontext driver_current_context(void)
{
	return &contexts[current];
}

/* -1 if there is no such device. */
static int machines_index(CUdevice device)
{
	const char *list = getenv("CUDA_VISIBLE_DEVICES");
	if (device < 0 || device >= device_count || !list)
		return device < device_count ? device : -1;
	for (; device && list; device--)
		list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL;
	return list && *list ? atoi(list) : -1;
}

static CUresult check(CUdevice device)
{
	standin_require(!standin_is_in_call(), "the driver must not be called from a callback");
	if (!driver_is_up())
		return CUDA_ERROR_NOT_INITIALIZED;
	return machines_index(device) < 0 ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	*device = ordinal;
	return check(ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
	snprintf(name, size, "stand-in, not a real GPU");
	return check(device);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
	memset(uuid->bytes, 0xab, sizeof(uuid->bytes));
	uuid->bytes[15] = machines_index(device);
	return check(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	CUresult result = check(device);
	*context = result ? NULL : &contexts[device];
	return result;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	if (!context)
		return CUDA_ERROR_INVALID_CONTEXT;
	current = context - contexts;
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	return DRIVER_CALL(cuCtxSynchronize, timeline_wait(&contexts[current].all_streams));
}
