// The timeline in Chromium, past the limits that docs/reference/page.md and docs/views.md state.
import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import { browserTest } from "../support/browser-test";
import { Kernlight } from "../support/kernlight";
import type { Screen } from "../support/screen";
import { eventually } from "../support/wait";

const fragment = "#view=timeline";

/** Times are microseconds. */
function event(cat: string, name: string, from: number, length: number, correlation: number): string {
  const [pid, tid] = cat === "kernel" ? [0, 7] : [50, 50];
  return JSON.stringify({ ph: "X", cat, name, pid, tid, ts: 5e6 + from, dur: length, args: { correlation } });
}

/** A PyTorch trace, packed a part at a time. */
function viewing(parts: number, eventsOf: (part: number) => string[]) {
  const pack = (part: number) => gzipSync(`${part ? "," : "["}${eventsOf(part).join()}`, { level: 1 });
  const packed = () => Buffer.concat([...Array.from({ length: parts }, (_, part) => pack(part)), gzipSync("]")]);
  return { start: () => Kernlight.view(packed()), fragment };
}

/** Gives a check on the number of curves in the canvas's latest picture. */
async function countArrows({ page }: Screen): Promise<(expected: number) => Promise<void>> {
  await page.addInitScript(`{
    const canvas = CanvasRenderingContext2D.prototype, { putImageData, bezierCurveTo } = canvas;
    canvas.putImageData = function (...all) { globalThis.arrows = 0; putImageData.apply(this, all); };
    canvas.bezierCurveTo = function (...all) { globalThis.arrows++; bezierCurveTo.apply(this, all); };
  }`);
  await page.reload();
  return (expected) => eventually(async () => assert.equal(await page.evaluate("globalThis.arrows"), expected));
}

async function pick(screen: Screen, name: string): Promise<void> {
  await screen.page.getByLabel("Find spans").fill(name);
  await screen.sees(".spans [role=status]", /Enter goes to the next/);
  for (const key of ["Enter", "Escape"]) await screen.page.keyboard.press(key);
  await screen.sees("[aria-label=Span]", new RegExp(`^${name}`));
}

browserTest(
  "a graph's launch has 400 arrows, and the keys lead to its work, back, and close up",
  viewing(1, () => [
    event("cuda_runtime", "cudaGraphLaunch", 0, 50, 1),
    ...Array.from({ length: 4000 }, (_, i) => event("kernel", `node_${i}`, 100 + 10 * i, 5, 1)),
  ]),
  async (screen) => {
    const { keyboard } = screen.page;
    const hasArrows = await countArrows(screen);
    await hasArrows(0);
    await pick(screen, "cudaGraphLaunch");
    await screen.sees("[aria-label=Span]", /the first of its 4,000 pieces of work/);
    await hasArrows(400);
    await keyboard.press("]");
    await screen.sees("[aria-label=Span]", /^node_0 /);
    await hasArrows(1);
    await keyboard.press("F");
    await screen.sees(".margin", /\b6 µs in sight/);
    await keyboard.press("[");
    await screen.sees("[aria-label=Span]", /^cudaGraphLaunch/);
    await keyboard.press("F");
    await screen.sees(".margin", /\b60 µs in sight/);
  },
);

browserTest(
  "all work has its arrow once at most 80 pieces are in sight",
  viewing(1, () =>
    Array.from({ length: 800 }, (_, i) => [
      event("cuda_runtime", "cudaLaunchKernel", 10 * i, 2, i + 1),
      event("kernel", "gemm", 10 * i + 4, 2, i + 1),
    ]).flat(),
  ),
  async (screen, { url }) => {
    const hasArrows = await countArrows(screen);
    await screen.page.goto(`${url}${fragment}&at=0_800000`);
    await hasArrows(80);
    await screen.page.goto(`${url}${fragment}&at=0_810000`);
    await hasArrows(0);
  },
);

// Kernels follow each other with no gap, and each has a launch. One launch in ten is short.
const [PARTS, IN_PART] = [21, 50_000];

browserTest(
  "of 2,100,000 spans the shortest are left out aloud, and a range of them loads whole",
  viewing(PARTS, (part) =>
    Array.from({ length: IN_PART }, (_, i) => part * IN_PART + i).flatMap((i) => [
      event("cuda_runtime", i % 10 ? "cudaLaunchKernel" : "cuLaunchKernel", 10 * i, i % 10 ? 3 : 1, i + 1),
      event("kernel", i === 1_000_001 ? "needle" : "gemm", 10 * i + 10, 10, i + 1),
    ]),
  ),
  async (screen) => {
    const { keyboard } = screen.page;
    await screen.sees(".spans [role=status]", /^2,000,000 spans$/);
    await screen.sees(".notice", /^100,000 spans of under 1 µs are left out/);
    await screen.sees(".drawer tbody", /^gemm 1,049,999 10\.5 s .* needle 1 10 µs/);
    await pick(screen, "needle");
    await keyboard.press("[");
    await screen.sees("[aria-label=Span]", /^cudaLaunchKernel .* Start 10\.000\s010\s000 s/);

    await screen.page.goto(screen.page.url().replace(/#.*/, `${fragment}&range=1000000000_2000000000`));
    await screen.press("Load this range");
    await screen.sees(".notice", /^Only a part of the source's time is loaded\. Load all$/);
    await screen.page.getByLabel("Find spans").fill("cuLaunchKernel");
    await screen.sees(".spans [role=status]", /^10,000 matches/);
  },
);
