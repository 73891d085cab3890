/* NVTX's calls as a library, for Python. NVTX itself is all headers. */
#include <nvtx3/nvToolsExt.h>

int standin_range_push(const char *name)
{
	return nvtxRangePushA(name);
}

uint64_t standin_range_start(const char *name)
{
	return nvtxRangeStartA(name);
}

void standin_range_end(uint64_t id)
{
	nvtxRangeEnd(id);
}

int standin_range_push_registered(const char *name)
{
	return nvtxRangePushEx(&(nvtxEventAttributes_t){ NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
							 .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
							 .message.registered = nvtxDomainRegisterStringA(NULL, name) });
}

int standin_range_pop(void)
{
	return nvtxRangePop();
}
