/* What the stand-in's workloads share. */
#pragma once

#include <errno.h>

#include <cuda_runtime_api.h>

#include "standin.h"

#define FRAME __attribute__((noinline, noclone))
#define CHECK(call) standin_require(!(call), #call " failed")
#define SECOND_NS INT64_C(1000000000)
#define ONE ((dim3){ 1, 1, 1 })

static inline CUfunction function_in(CUmodule holder, const char *name)
{
	CUfunction function;
	CHECK(cuModuleGetFunction(&function, holder, name));
	return function;
}

static FRAME __attribute__((unused)) void launch_on(CUstream stream, CUfunction function, int64_t duration_ns)
{
	errno = EDOM;
	CHECK(cudaLaunchKernel(function, ONE, ONE, (void *[]){ &duration_ns }, 0, stream));
	standin_require(errno == EDOM, "a launch changed errno");
}
