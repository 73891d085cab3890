// The page in Chromium: from the fleet to a dip's cause, and the ledger.
import assert from "node:assert/strict";
import { browserTest } from "./support/browser-test";
import { Kernlight, type Batch } from "./support/kernlight";
import { MARKUP } from "./support/traces";

const STEPS = 36;
const START_MS = Math.floor(Date.now() / 60_000) * 60_000 - 600_000;

/** Six minutes of two GPUs. The second stands still in the third minute, while its pod writes a checkpoint. */
function batchAt(step: number): Required<Pick<Batch, "start_ms" | "points" | "samples">> {
  const batch = { start_ms: START_MS + step * 10_000, points: [], samples: [] } as ReturnType<typeof batchAt>;
  for (const gpu of ["0", "1"]) {
    const busy = gpu === "1" && step >= 12 && step < 18 ? 0 : 0.9;
    const device = { node: "a", gpu, gpu_uuid: `GPU-${gpu}`, gpu_model: "H100" };
    const process = { node: "a", namespace: gpu === "1" ? MARKUP : "speech", pod: `pod-${gpu}`, process: "python" };
    const add = (labels: Record<string, string>, values: Record<string, number>) =>
      batch.points.push(...Object.entries(values).map(([metric, value]) => ({ metric, value, labels })));
    add(device, { gpu_up: 1, gpu_utilization_ratio: busy, gpu_power_watts: 100 + 500 * busy });
    add(
      { ...device, ...process },
      { gpu_held_seconds: 10, gpu_busy_seconds: 10 * busy, gpu_idle_seconds: 10 - 10 * busy },
    );
    if (gpu === "1") add({ ...process, process: "api", engine: "vllm" }, { inference_requests_queued: 7 });
    const stack = [
      { name: busy ? `next_batch_${gpu}` : "save_checkpoint", kind: "python", file: "train.py", line: 7 },
      { name: "[host blocked]", kind: "note" },
    ];
    batch.samples.push({
      type: "gpu-idle",
      value: Math.round(1e10 * (1 - busy)),
      labels: { ...device, ...process },
      stack,
    });
  }
  return batch;
}

async function start(): Promise<Kernlight> {
  const kernlight = await Kernlight.server();
  const batches = Array.from({ length: STEPS }, (_, step) => batchAt(step));
  const timed = <Item>(read: (batch: (typeof batches)[0]) => Item[]) =>
    batches.flatMap((batch) => read(batch).map((item) => ({ ...item, time_ms: batch.start_ms })));
  await kernlight.send({
    start_ms: START_MS,
    end_ms: START_MS + STEPS * 10_000,
    points: timed(({ points }) => points),
    samples: timed(({ samples }) => samples),
  });
  return kernlight;
}

browserTest(
  "dragging over a dip shows what kept that GPU waiting, and the ledger prices it",
  { start, fragment: `#view=gpus&from=${START_MS / 1000}&to=${START_MS / 1000 + STEPS * 10}` },
  async (screen) => {
    const { page } = screen;
    await screen.sees(
      ".fleet tbody",
      /^a · GPU 0 H100 90% – 550 W – speech\/pod-0 a · GPU 1 H100 75% – 475 W – <img src/,
    );
    await screen.isAccessible();
    await screen.follow("a · GPU 1");
    await screen.sees(".scrolled", /^Utilisation.*Power.*Inference beside this GPU Requests.*Queued 7$/);
    await screen.isAccessible();
    const dip = await page.getByRole("link", { name: "The deepest dip" }).getAttribute("href");
    await screen.dragOnChart(1 / 3, 1 / 2, "[aria-label=Utilisation]");
    await screen.sees(".functions", /save_checkpoint/);
    assert.doesNotMatch(await screen.text(".functions"), /next_batch/);
    assert.equal(new URL(page.url()).hash, dip);

    await page.goBack();
    await screen.follow("Ledger");
    await page.getByLabel("Price of a GPU-hour").fill("200");
    await page.keyboard.press("Enter");
    await screen.sees(".headlines", /held 0.2 Idle while held 0.035 h, 17.5% Cost of that idle time 7.00 of 40.00/);
    await screen.sees(
      ".ledger tbody",
      /<img src=x onerror=alert\(1\)> 0.1 0.075 0.025 25.0% .* 20.00 5.00 host blocked in save_checkpoint \S+ 66.7%/,
    );
    await screen.isAccessible();
  },
);

/** The same six minutes, with no metrics. */
async function startTraced(): Promise<Kernlight> {
  const kernlight = await Kernlight.server();
  const samples = Array.from({ length: STEPS }, (_, step) => batchAt(step)).flatMap(({ start_ms, samples }) =>
    samples.flatMap((idle) => [
      { ...idle, time_ms: start_ms },
      { ...idle, time_ms: start_ms, type: "gpu-busy", value: 1e10 - idle.value, stack: [] },
    ]),
  );
  await kernlight.send({ start_ms: START_MS, end_ms: START_MS + STEPS * 10_000, samples });
  return kernlight;
}

browserTest(
  "a GPU that is only traced has its dip, and no word on its health",
  { start: startTraced, fragment: `#view=gpus&from=${START_MS / 1000}&to=${START_MS / 1000 + STEPS * 10}` },
  async (screen) => {
    await screen.sees(".headlines", /With errors or throttled –/);
    await screen.follow("a · GPU 1");
    await screen.follow("The deepest dip");
    await screen.sees(".functions", /save_checkpoint/);
    assert.doesNotMatch(await screen.text(".functions"), /next_batch/);
  },
);

/** Six minutes of a GPU that is only read, at 60% of its clock for heat. */
async function startHot(): Promise<Kernlight> {
  const kernlight = await Kernlight.server();
  const device = { node: "a", gpu: "0", gpu_uuid: "GPU-0" };
  const points = Array.from({ length: STEPS }, (_, step) => START_MS + step * 10_000).flatMap((time_ms) => [
    { time_ms, metric: "gpu_up", value: 1, labels: device },
    { time_ms, metric: "gpu_clock_hertz", value: 1.2e9, labels: { ...device, clock: "sm" } },
    { time_ms, metric: "gpu_clock_max_hertz", value: 2e9, labels: { ...device, clock: "sm" } },
    { time_ms, metric: "gpu_throttled_seconds", value: 10, labels: { ...device, reason: "sw_thermal" } },
    { time_ms, metric: "gpu_held_seconds", value: 10, labels: { ...device, job: "hot" } },
    { time_ms, metric: "gpu_busy_seconds", value: 10, labels: { ...device, job: "hot" } },
  ]);
  await kernlight.send({ start_ms: START_MS, end_ms: START_MS + STEPS * 10_000, points });
  return kernlight;
}

browserTest(
  "the overview has the findings from metrics where nothing is traced",
  { start: startHot, fragment: `#from=${START_MS / 1000}&to=${START_MS / 1000 + STEPS * 10}` },
  async (screen) => {
    await screen.sees(".findings", /^Why the GPU waits Slowed by heat · hot 40.0% See its GPUs/);
    await screen.follow("See its GPUs");
    await screen.sees(".fleet tbody", /a · GPU 0.*throttled by heat/);
  },
);
