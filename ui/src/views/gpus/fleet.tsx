// Every GPU at a glance: a few totals, and a row for each with its utilisation over time.
import { Badge, Figures, Listing, type Column } from "../../components/listing";
import { formatCount } from "../../text/amounts";
import type { Gpu, Gpus, Reading } from "./api";
import {
  bytes,
  celsius,
  holderName,
  modelOf,
  nameOf,
  percent,
  shown,
  troublesOf,
  watts,
  type Format,
} from "./readings";

const IDLE_UNDER = 0.1;

/** A step that was not measured has no bar, and one at 0 has a thin one. */
function Sparkline({ values }: { values: (number | null)[] }) {
  const bars = values.map((value, i) => (value === null ? "" : `M${i} 1v-${Math.max(value, 0.05).toFixed(2)}h1V1z`));
  return (
    <svg class="sparkline" viewBox={`0 0 ${values.length || 1} 1`} preserveAspectRatio="none" aria-hidden="true">
      <path d={bars.join("")} />
    </svg>
  );
}

export function Troubles({ gpu }: { gpu: Gpu }) {
  return (
    <>
      {troublesOf(gpu).map(({ mood, text }) => (
        <>
          <Badge mood={mood}>{text}</Badge>{" "}
        </>
      ))}
    </>
  );
}

export function Holders({ gpu: { holders } }: { gpu: Gpu }) {
  const [first, ...others] = [...new Set(holders.map(({ labels }) => holderName(labels)))];
  return (
    <span title={others.join("\n")}>
      {first} {others.length > 0 && <span class="muted">and {formatCount(others.length)} more</span>}
      {first === undefined && <span class="muted">nobody</span>}
    </span>
  );
}

export function Totals({ gpus }: { gpus: Gpu[] }) {
  // A MIG instance's load and power are in its parent's.
  const wholes = gpus.filter(({ labels }) => !labels.mig);
  const readings = (read: (gpu: Gpu) => Reading) => wholes.flatMap((gpu) => read(gpu) ?? []);
  const sum = (values: number[]) => (values.length > 0 ? values.reduce((a, b) => a + b) : null);
  const loads = readings((gpu) => gpu.utilization);
  // Tracing says nothing of a device's health.
  const troubled = sum(gpus.flatMap((gpu) => (gpu.source === "traced" ? [] : Math.min(troublesOf(gpu).length, 1))));
  const totals = [
    [
      gpus.length > wholes.length ? `GPUs (MIG instances: ${formatCount(gpus.length - wholes.length)})` : "GPUs",
      formatCount(wholes.length),
    ],
    ["Mean utilisation", shown(sum(loads), (total) => percent(total / loads.length))],
    [
      `Held, and under ${percent(IDLE_UNDER)} busy`,
      formatCount(gpus.filter((gpu) => gpu.holders.length > 0 && (gpu.utilization ?? 1) < IDLE_UNDER).length),
    ],
    ["With errors or throttled", shown(troubled, formatCount)],
    ["Power", shown(sum(readings((gpu) => gpu.power_watts)), watts)],
  ];
  return <Figures figures={totals} />;
}

interface Props {
  fleet: Gpus;
  linkTo: (gpu: Gpu) => string;
  sort: string;
  onSort: (sort: string) => void;
}

export function Fleet({ fleet: { gpus, omitted }, linkTo, sort, onSort }: Props) {
  const reading = (name: string, title: string, read: (gpu: Gpu) => Reading[], format: Format): Column<Gpu> => ({
    name,
    title,
    isAmount: true,
    order: (gpu) => read(gpu)[0] ?? -1,
    cell: (gpu) => {
      const [value, limit] = read(gpu);
      return (
        <>
          {shown(value, format)} {typeof limit === "number" && <span class="muted">of {format(limit)}</span>}
        </>
      );
    },
  });
  const columns: Column<Gpu>[] = [
    { name: "gpu", title: "GPU", order: nameOf, cell: (gpu) => <a href={linkTo(gpu)}>{nameOf(gpu)}</a> },
    { name: "model", title: "Model", order: modelOf, cell: modelOf },
    reading("utilization", "Utilisation", (gpu) => [gpu.utilization], percent),
    { name: "history", title: "Over time", cell: (gpu) => <Sparkline values={gpu.utilizations} /> },
    reading("memory", "Memory", (gpu) => [gpu.memory_used_bytes, gpu.memory_capacity_bytes], bytes),
    reading("power", "Power", (gpu) => [gpu.power_watts, gpu.power_limit_watts], watts),
    reading("temperature", "Hottest", (gpu) => [gpu.temperature_celsius], celsius),
    {
      name: "holders",
      title: "Held by",
      order: ({ holders }) => holderName(holders[0]?.labels ?? {}),
      cell: (gpu) => <Holders gpu={gpu} />,
    },
    {
      name: "troubles",
      title: "Troubles",
      order: (gpu) => troublesOf(gpu).length,
      cell: (gpu) => <Troubles gpu={gpu} />,
    },
  ];
  return (
    <section class="panel sheet fleet">
      <Listing label="GPUs" columns={columns} items={gpus} sort={sort} onSort={onSort} />
      {omitted > 0 && (
        <p class="bar muted">{formatCount(omitted)} more are left out, from the totals too: add a filter.</p>
      )}
    </section>
  );
}
