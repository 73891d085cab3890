// What the page says of the sample types. An imported profile's types keep their own names.
import { printable } from "./names";

export interface SampleType {
  title: string;
  /** What its amounts are. */
  description: string;
  /** Why there may be none, though it is being collected. */
  whenNone: string;
  /** What gives it. */
  needs?: "gpu" | "off-cpu";
  /** What the chart counts, where the unit does not say. */
  rate?: string;
  /** It has a button of its own, even when there is none: its empty page says how to get some. */
  isMain?: boolean;
}

const NO_WORK = "No CUDA kernel, copy or memset was recorded.";
const NO_SYNC = "No thread waited for a GPU.";

/** In the picker's order. */
// prettier-ignore
export const TYPES = new Map<string, SampleType>([
  ["cpu", { title: "CPU", description: "Time on a CPU", rate: "cores", isMain: true,
    whenNone: "They were being collected, but nothing ran for long enough to be sampled." }],
  ["off-cpu", { title: "Off-CPU", description: "Time blocked or waiting for a CPU, by cause", rate: "threads",
    needs: "off-cpu", isMain: true, whenNone: "No thread that was watched had to wait." }],
  ["gpu", { title: "GPU", description: "Time in kernels, copies and memsets, by what launched them", rate: "GPUs",
    needs: "gpu", isMain: true, whenNone: NO_WORK }],
  ["gpu-idle", { title: "GPU idle", description: "Time with nothing on the GPU, by what the host was doing",
    rate: "GPUs", needs: "gpu", isMain: true, whenNone: "No GPU that was traced had a gap in its work." }],
  ["gpu-busy", { title: "GPU busy", description: "Time with anything on the GPU; it has no stacks", rate: "GPUs",
    needs: "gpu", whenNone: NO_WORK }],
  ["gpu-calls", { title: "GPU calls", description: "How many kernels, copies and memsets ran",
    needs: "gpu", whenNone: NO_WORK }],
  ["gpu-bytes", { title: "GPU bytes", description: "What copies and memsets moved", needs: "gpu",
    whenNone: "No copy or memset was recorded." }],
  ["gpu-exposed", { title: "Exposed collectives", description: "Time with nothing but collectives on the GPU",
    rate: "GPUs", needs: "gpu", whenNone: "No collective ran without other work beside it." }],
  ["gpu-sync", { title: "Sync time", description: "Time that the host waited for the GPU", rate: "threads",
    needs: "gpu", whenNone: NO_SYNC }],
  ["gpu-sync-calls", { title: "Sync calls", description: "How often the host waited for the GPU",
    needs: "gpu", whenNone: NO_SYNC }],
  ["gpu-stall", { title: "GPU stalls", description: "Samples inside kernels, by line, instruction and stall reason",
    whenNone: "Only a recording or a capture with --pc-sampling has them, if the workload may read the GPU's counters." }],
  ["host", { title: "Host", description: "In an imported trace, the time that threads spent in each stack",
    rate: "threads", whenNone: "The trace has no operators or calls." }],
  ["stalled", { title: "Stalled", description: "Threads, syncs, launches and GPUs stuck for over 2 seconds",
    rate: "stuck at once", needs: "off-cpu", whenNone: "Nothing that was watched was stuck for over 2 seconds." }],
]);

export const typeTitle = (name: string) => TYPES.get(name)?.title ?? printable(name);

/** Kernlight's own types first, then the others as they came. */
export function inPickerOrder(names: string[]): string[] {
  return [...new Set([...[...TYPES.keys()].filter((name) => names.includes(name)), ...names])];
}
