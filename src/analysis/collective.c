#include "analysis/collective.h"

#include <string.h>

#include "base/memory.h"

/* Parts of names, in any case. */
static const char *const marks[] = {
	"ncclKernel",	       "ncclDevKernel", "ncclSym", /* NCCL */
	"multimem_all_",       "all_reduce",	"all_gather",	 "reduce_scatter",
	"all_to_all",							     /* PyTorch's symmetric memory */
	"cross_device_reduce",						     /* vLLM and SGLang */
	"allreduce",	       "allgather",	"reducescatter", "alltoall", /* TensorRT-LLM, FlashInfer and MSCCL++ */
	"userbuffers_",							     /* Transformer Engine */
};

/* "small_reduce" holds "all_reduce". */
static bool ends_small(const char *name, const char *at)
{
	return at - name >= 2 && !strncasecmp(at - 2, "small", 5);
}

bool collective_is_kernel(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(marks); i++)
		for (const char *found = name; (found = strcasestr(found, marks[i])); found++)
			if (!ends_small(name, found))
				return true;
	return false;
}
