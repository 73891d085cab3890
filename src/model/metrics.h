/*
 * The metrics that points carry. Their names are stored in files and used in people's queries, so none may change.
 *
 * Units are base units, and a ratio runs from 0 to 1. A series has a point at every reading for as long as it lasts,
 * zeros included, unless its metric is sparse. What cannot be read has no point. A batch holds one point of a series
 * for one time: processes that share all their labels are added up before they become a point.
 */
#pragma once

#include <stdbool.h>

/* Of one device, with `node`, LABEL_GPU, LABEL_GPU_UUID and LABEL_GPU_MODEL. Gauges unless said. */
#define METRIC_GPU_UP "gpu_up" /* 0 while it is lost or a call to it hangs, else 1 */
#define METRIC_GPU_UTILIZATION "gpu_utilization_ratio"
#define METRIC_GPU_MEMORY_UTILIZATION "gpu_memory_utilization_ratio"
#define METRIC_GPU_MEMORY_USED "gpu_memory_used_bytes"
#define METRIC_GPU_MEMORY_TOTAL "gpu_memory_capacity_bytes"
#define METRIC_GPU_POWER "gpu_power_watts"
#define METRIC_GPU_POWER_LIMIT "gpu_power_limit_watts"
#define METRIC_GPU_ENERGY "gpu_energy_joules" /* an amount */
#define METRIC_GPU_TEMPERATURE "gpu_temperature_celsius"
#define METRIC_GPU_CLOCK "gpu_clock_hertz"	     /* by LABEL_CLOCK */
#define METRIC_GPU_CLOCK_MAX "gpu_clock_max_hertz"   /* by LABEL_CLOCK */
#define METRIC_GPU_THROTTLED "gpu_throttled_seconds" /* an amount, by LABEL_REASON; reasons overlap */
#define METRIC_GPU_PCIE "gpu_pcie_bytes"	     /* an amount, by LABEL_DIRECTION */
#define METRIC_GPU_NVLINK "gpu_nvlink_bytes"	     /* an amount over all links, by LABEL_DIRECTION */
#define METRIC_GPU_ECC_ERRORS "gpu_ecc_errors"	     /* an amount, by LABEL_ECC */
#define METRIC_GPU_XID_ERRORS "gpu_xid_errors"	     /* a sparse amount, by LABEL_XID */
#define METRIC_GPU_SM_ACTIVE "gpu_sm_active_ratio"
#define METRIC_GPU_SM_OCCUPANCY "gpu_sm_occupancy_ratio"
#define METRIC_GPU_TENSOR_ACTIVE "gpu_tensor_active_ratio"
#define METRIC_GPU_MEMORY_ACTIVE "gpu_memory_active_ratio"

/* Gauges of a holder: a process with a context on a device. They have the labels of both. */
#define METRIC_GPU_PROCESS_MEMORY "gpu_process_memory_bytes"
#define METRIC_GPU_PROCESS_UTILIZATION "gpu_process_utilization_ratio"

/*
 * The ledger: amounts that the collector divides up, so that any sum of them counts nothing twice.
 *
 * Between two readings a device has (seconds elapsed) x (its size) GPU-seconds to give out. A whole GPU's size is 1. A
 * MIG instance's is its fraction of the GPU's compute slices, and its parent keeps only the fraction that no instance
 * has. With no holder they are all UNHELD, with the device's labels alone. Else they are HELD, each part with a
 * holder's labels. So HELD and UNHELD of one physical GPU add up to the seconds elapsed.
 *
 * BUSY is the device's GPU-seconds times its utilisation, split by the holders' own utilisation, or equally where that
 * is unknown. IDLE is the rest, split equally. Each holder's HELD is its BUSY plus its IDLE. Where the device's
 * utilisation is unknown, those two have no point and HELD is split equally.
 *
 * The physical GPU's energy is split as its GPU-seconds are, so HELD_ENERGY and UNHELD_ENERGY add up to
 * METRIC_GPU_ENERGY.
 */
#define METRIC_GPU_HELD "gpu_held_seconds"
#define METRIC_GPU_BUSY "gpu_busy_seconds"
#define METRIC_GPU_IDLE "gpu_idle_seconds"
#define METRIC_GPU_HELD_ENERGY "gpu_held_energy_joules"
#define METRIC_GPU_UNHELD "gpu_unheld_seconds"
#define METRIC_GPU_UNHELD_ENERGY "gpu_unheld_energy_joules"

/* Of an inference server, with its process's labels, LABEL_ENGINE, LABEL_ADDRESS and, where it says, LABEL_MODEL. */
#define METRIC_INFERENCE_UP "inference_up" /* a gauge: whether the scrape worked */
#define METRIC_INFERENCE_QUEUED "inference_requests_queued"
#define METRIC_INFERENCE_RUNNING "inference_requests_running"
#define METRIC_INFERENCE_KV_CACHE "inference_kv_cache_used_ratio"
#define METRIC_INFERENCE_REQUESTS "inference_requests"			     /* an amount */
#define METRIC_INFERENCE_PROMPT_TOKENS "inference_prompt_tokens"	     /* an amount */
#define METRIC_INFERENCE_GENERATED_TOKENS "inference_generated_tokens"	     /* an amount */
#define METRIC_INFERENCE_FIRST_TOKEN "inference_time_to_first_token_seconds" /* a histogram */
#define METRIC_INFERENCE_LATENCY "inference_request_duration_seconds"	     /* a histogram */

/* A MIG instance has its parent's LABEL_GPU, a LABEL_GPU_UUID of its own, and these. */
#define LABEL_MIG "mig"			/* its GPU instance's id */
#define LABEL_MIG_PROFILE "mig_profile" /* "3g.40gb" */
#define LABEL_CLOCK "clock"		/* "sm", "memory"… */
#define LABEL_DIRECTION "direction"	/* "transmit" or "receive" */
#define LABEL_ECC "ecc"			/* "corrected" or "uncorrected" */
#define LABEL_XID "xid"			/* the event's number */
#define LABEL_ENGINE "engine"		/* "vllm", "sglang" or "triton" */
#define LABEL_MODEL "model"
#define LABEL_ADDRESS "address" /* where it was read, which tells two servers with the same labels apart */
#define LABEL_LE "le"		/* a number, or "+Inf" */
#define LABEL_REASON "reason"	/* one of these, or another that findings pass over */
#define REASON_POWER_CAP "power_cap"
#define REASON_POWER_BRAKE "hw_power_brake"
#define REASON_SW_THERMAL "sw_thermal"
#define REASON_HW_THERMAL "hw_thermal"
#define REASON_HW_SLOWDOWN "hw_slowdown"

enum metric_kind {
	METRIC_GAUGE,  /* the level at the point's time; windows keep its mean, least and greatest */
	METRIC_AMOUNT, /* what accrued since the series' point before, so that sums survive restarts and roll-ups */
	/*
	 * Amounts too. A point with LABEL_LE counts the new observations of at most that value, as in Prometheus, and
	 * every bound has one, "+Inf" included. The point without that label is the sum of the new observations.
	 */
	METRIC_HISTOGRAM,
};

struct metric {
	const char *name;
	enum metric_kind kind;
	const char *unit, *help;
	bool is_sparse; /* it has a point only when something happened */
};

/* NULL for a name that this version does not know. */
const struct metric *metric_find(const char *name);
/* One that a newer collector knows is read as a gauge. The name is borrowed. */
struct metric metric_or_gauge(const char *name);
const char *metric_kind_name(enum metric_kind kind);
