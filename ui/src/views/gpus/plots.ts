// Which charts there are, and the loading of those whose metrics the selection has.
import { call, get, type Query } from "../../data/api";
import { printable } from "../../text/names";
import type { Gpu, Metrics, Series, Steps } from "./api";
import { bytes, celsius, count, hertz, percent, seconds, watts, type Format } from "./readings";

const POINTS = 180;
export const MOST_LINES = 6;

interface Plan {
  title: string;
  format: Format;
  /** The top of the axis, unless a value is above it. */
  most?: number;
  lines: [metric: string, title: string, parameters?: { by?: string; stat?: string }][];
}

export interface Plot extends Omit<Plan, "lines">, Steps {
  lines: { title: string; value: number | null; values: (number | null)[] }[];
  omitted: number;
}

const perSecond =
  (format: Format): Format =>
  (value) =>
    `${format(value)}/s`;
const percentiles = (metric: string): Plan["lines"] => ["p50", "p99"].map((stat) => [metric, stat, { stat }]);

// prettier-ignore
export const DEVICE_PLANS: Plan[] = [
  { title: "Utilisation", format: percent, most: 1, lines: [
    ["gpu_utilization_ratio", "GPU"], ["gpu_sm_active_ratio", "SMs"], ["gpu_tensor_active_ratio", "Tensor cores"], ["gpu_memory_active_ratio", "Memory"]] },
  { title: "Memory", format: bytes, lines: [["gpu_memory_used_bytes", "Used"], ["gpu_memory_capacity_bytes", "Capacity"]] },
  { title: "Power", format: watts, lines: [["gpu_power_watts", "Drawn"], ["gpu_power_limit_watts", "Limit"]] },
  { title: "Temperature", format: celsius, lines: [["gpu_temperature_celsius", "Highest", { stat: "max" }]] },
  { title: "Clocks", format: hertz, lines: [["gpu_clock_hertz", "", { by: "clock" }]] },
  { title: "Throttled", format: percent, most: 1, lines: [["gpu_throttled_seconds", "", { by: "reason" }]] },
  { title: "Traffic", format: perSecond(bytes), lines: [["gpu_pcie_bytes", "PCIe", { by: "direction" }], ["gpu_nvlink_bytes", "NVLink", { by: "direction" }]] },
  { title: "Errors", format: count, most: 1, lines: [["gpu_ecc_errors", "ECC", { by: "ecc", stat: "sum" }], ["gpu_xid_errors", "Xid", { by: "xid", stat: "sum" }]] },
  { title: "Memory by holder", format: bytes, lines: [["gpu_process_memory_bytes", "", { by: "pod,process", stat: "sum" }]] },
];

// prettier-ignore
export const INFERENCE_PLANS: Plan[] = [
  { title: "Requests", format: count, lines: [["inference_requests_running", "Running", { stat: "sum" }], ["inference_requests_queued", "Queued", { stat: "sum" }]] },
  { title: "Tokens", format: perSecond(count), lines: [["inference_generated_tokens", "Generated"], ["inference_prompt_tokens", "Prompt"]] },
  { title: "KV cache used", format: percent, most: 1, lines: [["inference_kv_cache_used_ratio", "", { by: "model" }]] },
  { title: "Time to first token", format: seconds, lines: percentiles("inference_time_to_first_token_seconds") },
  { title: "Request latency", format: seconds, lines: percentiles("inference_request_duration_seconds") },
];

async function loadPlot(plan: Plan, query: Query, signal: AbortSignal): Promise<Plot> {
  const replies = await Promise.all(
    plan.lines.map(([metric, , own]) =>
      call<Series>("series", { ...query, metric, by: "none", points: POINTS, limit: MOST_LINES, ...own }, { signal }),
    ),
  );
  const lines = replies.flatMap(({ series }, i) =>
    series.map(({ labels, value, values }) => ({
      title: printable([plan.lines[i]?.[1], ...Object.values(labels)].filter(Boolean).join(" ")),
      value: value ?? null,
      values,
    })),
  );
  const omitted = replies.reduce((sum, reply) => sum + reply.omitted, Math.max(lines.length - MOST_LINES, 0));
  return {
    ...plan,
    start_ms: replies[0]?.start_ms ?? 0,
    step_ms: replies[0]?.step_ms ?? 1,
    lines: lines.slice(0, MOST_LINES),
    omitted,
  };
}

/** One chart after another, which leaves room in the server's queue for other people's questions. */
export async function loadPlots(plans: Plan[], query: Query, signal: AbortSignal): Promise<Plot[]> {
  const known = new Set((await call<Metrics>("metrics", { ...query }, { signal })).metrics.map(({ name }) => name));
  const plots: Plot[] = [];
  for (const plan of plans) {
    const lines = plan.lines.filter(([metric]) => known.has(metric));
    if (lines.length > 0) plots.push(await loadPlot({ ...plan, lines }, query, signal));
  }
  return plots;
}

/** A device that is known only from its traced work has no metrics, but that gives its busy and idle time. */
export async function loadTracedPlot({ utilization }: Gpu, query: Query, signal: AbortSignal): Promise<Plot> {
  const { types } = await get("status", query, signal);
  const read = async (type: string) =>
    types.some(({ name }) => name === type) ? get("timeline", { ...query, type, points: POINTS }, signal) : undefined;
  const [busy, idle] = await Promise.all([read("gpu-busy"), read("gpu-idle")]);
  const { start_ms = 0, step_ms = 1, values: steps = [] } = busy ?? idle ?? {};
  const values = steps.map((_, i) => {
    const [busyNs, idleNs] = [busy?.values[i] ?? 0, idle?.values[i] ?? 0];
    return busyNs + idleNs > 0 ? busyNs / (busyNs + idleNs) : null;
  });
  const lines = [{ title: "Traced work", value: utilization ?? null, values }];
  return { title: "Utilisation", format: percent, most: 1, start_ms, step_ms, lines, omitted: 0 };
}
