#include "model/metrics.h"

#include <string.h>

#include "base/memory.h"

static const struct metric metrics[] = {
	{ METRIC_GPU_UP, METRIC_GAUGE, "", "1 while the GPU answers, and 0 while it is lost or a call to it hangs." },
	{ METRIC_GPU_UTILIZATION, METRIC_GAUGE, "ratio", "Share of the time in which some kernel was running." },
	{ METRIC_GPU_MEMORY_UTILIZATION, METRIC_GAUGE, "ratio",
	  "Share of the time in which memory was read or written." },
	{ METRIC_GPU_MEMORY_USED, METRIC_GAUGE, "bytes", "Memory in use." },
	{ METRIC_GPU_MEMORY_TOTAL, METRIC_GAUGE, "bytes", "Memory installed." },
	{ METRIC_GPU_POWER, METRIC_GAUGE, "watts", "Power drawn." },
	{ METRIC_GPU_POWER_LIMIT, METRIC_GAUGE, "watts", "The power limit in force." },
	{ METRIC_GPU_ENERGY, METRIC_AMOUNT, "joules", "Energy used." },
	{ METRIC_GPU_TEMPERATURE, METRIC_GAUGE, "celsius", "Temperature of the die." },
	{ METRIC_GPU_CLOCK, METRIC_GAUGE, "hertz", "Speed of each clock." },
	{ METRIC_GPU_CLOCK_MAX, METRIC_GAUGE, "hertz", "Highest speed of each clock." },
	{ METRIC_GPU_THROTTLED, METRIC_AMOUNT, "seconds", "Time for which clocks were held down, by reason." },
	{ METRIC_GPU_PCIE, METRIC_AMOUNT, "bytes", "Traffic over PCIe, by direction." },
	{ METRIC_GPU_NVLINK, METRIC_AMOUNT, "bytes", "Traffic over all NVLinks, by direction." },
	{ METRIC_GPU_ECC_ERRORS, METRIC_AMOUNT, "count", "Memory errors, corrected and uncorrected." },
	{ METRIC_GPU_XID_ERRORS, METRIC_AMOUNT, "count", "Xid events, by number.", .is_sparse = true },
	{ METRIC_GPU_SM_ACTIVE, METRIC_GAUGE, "ratio", "Share of the multiprocessors that were busy." },
	{ METRIC_GPU_SM_OCCUPANCY, METRIC_GAUGE, "ratio", "Resident warps, as a share of the most that fit." },
	{ METRIC_GPU_TENSOR_ACTIVE, METRIC_GAUGE, "ratio", "Share of the time in which tensor cores were busy." },
	{ METRIC_GPU_MEMORY_ACTIVE, METRIC_GAUGE, "ratio", "Share of the memory's bandwidth in use." },
	{ METRIC_GPU_PROCESS_MEMORY, METRIC_GAUGE, "bytes", "GPU memory that a process holds." },
	{ METRIC_GPU_PROCESS_UTILIZATION, METRIC_GAUGE, "ratio",
	  "Share of the time in which a process's kernels ran." },
	{ METRIC_GPU_HELD, METRIC_AMOUNT, "seconds", "GPU time held, split among the holders of a device." },
	{ METRIC_GPU_BUSY, METRIC_AMOUNT, "seconds", "Held GPU time in which a kernel ran." },
	{ METRIC_GPU_IDLE, METRIC_AMOUNT, "seconds", "Held GPU time in which no kernel ran." },
	{ METRIC_GPU_HELD_ENERGY, METRIC_AMOUNT, "joules", "Energy used, split among the holders of a device." },
	{ METRIC_GPU_UNHELD, METRIC_AMOUNT, "seconds", "GPU time that no process held." },
	{ METRIC_GPU_UNHELD_ENERGY, METRIC_AMOUNT, "joules", "Energy used while no process held the device." },
	{ METRIC_INFERENCE_UP, METRIC_GAUGE, "", "1 if the inference server's metrics could be read, else 0." },
	{ METRIC_INFERENCE_QUEUED, METRIC_GAUGE, "count", "Requests that wait to be run." },
	{ METRIC_INFERENCE_RUNNING, METRIC_GAUGE, "count", "Requests being run." },
	{ METRIC_INFERENCE_KV_CACHE, METRIC_GAUGE, "ratio", "Share of the KV cache in use." },
	{ METRIC_INFERENCE_REQUESTS, METRIC_AMOUNT, "count", "Requests finished." },
	{ METRIC_INFERENCE_PROMPT_TOKENS, METRIC_AMOUNT, "count", "Prompt tokens read." },
	{ METRIC_INFERENCE_GENERATED_TOKENS, METRIC_AMOUNT, "count", "Tokens generated." },
	{ METRIC_INFERENCE_FIRST_TOKEN, METRIC_HISTOGRAM, "seconds", "Time from a request to its first token." },
	{ METRIC_INFERENCE_LATENCY, METRIC_HISTOGRAM, "seconds", "Time from a request to its last token." },
};

const struct metric *metric_find(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(metrics); i++)
		if (!strcmp(metrics[i].name, name))
			return &metrics[i];
	return NULL;
}

struct metric metric_or_gauge(const char *name)
{
	const struct metric *known = metric_find(name);
	return known ? *known : (struct metric){ name, METRIC_GAUGE, "", "" };
}

const char *metric_kind_name(enum metric_kind kind)
{
	return kind == METRIC_GAUGE ? "gauge" : kind == METRIC_AMOUNT ? "amount" : "histogram";
}
