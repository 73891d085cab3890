// The routes of docs/reference/metrics.md. What was not measured is null.
import type { Labels } from "../../text/labels";

export type Reading = number | null | undefined;

export interface Steps {
  start_ms: number;
  step_ms: number;
}

export interface Gpu {
  labels: Labels;
  selector: string;
  source: string;
  is_up: boolean | null;
  utilization: Reading;
  utilizations: (number | null)[];
  memory_used_bytes: Reading;
  memory_capacity_bytes: Reading;
  power_watts: Reading;
  power_limit_watts: Reading;
  temperature_celsius: Reading;
  throttled_seconds?: Record<string, number> | null;
  ecc_errors: Reading;
  xid_errors: Reading;
  holders: { labels: Labels; held_seconds: number }[];
}

export interface Gpus extends Steps {
  gpus: Gpu[];
  omitted: number;
}

export interface Series extends Steps {
  omitted: number;
  series: { labels: Labels; value: Reading; values: (number | null)[] }[];
}

export interface Metrics {
  metrics: { name: string }[];
}
