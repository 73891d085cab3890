/*
 * The one table of runtimes. NAME has the folder runtimes/NAME/, which defines `const struct runtime runtime_NAME`.
 * One that is stepped also has NAME_step() in its step.h, and gets a BPF program of its own.
 */
#pragma once

// clang-format off
#define STEPPED_RUNTIMES(X) \
	X(go) \
	X(java) \
	X(node)

#define ALL_RUNTIMES(X) \
	STEPPED_RUNTIMES(X) \
	X(python) \
	X(perf_map)
// clang-format on

#ifdef __bpf__
#include "runtimes/go/step.h"
#include "runtimes/java/step.h"
#include "runtimes/node/step.h"
#endif
