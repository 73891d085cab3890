// The other views in Chromium, past the limits that docs/reference/page.md and docs/views.md state.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { browserTest } from "../support/browser-test";
import { encode, Kernlight, type Batch, type Sample } from "../support/kernlight";
import type { Screen } from "../support/screen";
import { eventually } from "../support/wait";

const START_MS = Date.UTC(2026, 0, 5, 12);

const many = <Item>(length: number, make: (i: number) => Item) => Array.from({ length }, (_, i) => make(i));
const viewing = (fragment: string, batch: () => Omit<Batch, "start_ms">) => ({
  start: () => Kernlight.view(encode([{ start_ms: START_MS, ...batch() }])),
  fragment,
});

/** 30,000 functions, which 2,000 lines of `main` call, in 3,000 pods of two ranks. */
function crowd(): { samples: Sample[] } {
  const samples = many(30_000, (i) => ({
    value: 1e7 * (1 + i),
    labels: { pod: `pod-${i % 3000}`, rank: String(i % 2) },
    stack: [{ name: "main", kind: "python", file: "train.py", line: 1 + (i % 2000) }, `f${i}`],
  }));
  return { samples };
}

browserTest(
  "each list has its largest entries, and says how many it lacks",
  viewing("#view=flame", crowd),
  async (screen, { url }) => {
    await screen.sees(".functions", /f29999 .* Not listed: 20,001 functions with less self time/);
    await screen.press("Add filter");
    await screen.page.locator(".menu .names button", { hasText: "pod" }).click();
    await screen.sees(".menu", /pod-2999 .* Not listed: 2,800 smaller values/);
    await screen.page.goto(`${url}#view=flame&mode=function&function=main`);
    await screen.sees(".lines", /train\.py:2000 .* Not listed: 1,800 smaller lines/);
    await screen.page.goto(`${url}#view=compare&by=label&label=rank`);
    await screen.sees(".changes", /f29999 .* Not listed: 28,001 functions that changed less/);
    await screen.page.goto(`${url}#view=compare&by=label&label=pod`);
    await eventually(async () =>
      assert.equal(await screen.page.getByLabel("Before").first().locator("option").count(), 2000),
    );
  },
);

browserTest(
  "a tooltip has the first 1,000 characters of a name, and of a kernel's full name",
  viewing("#view=flame", () => ({
    samples: [{ value: 1e9, labels: {}, stack: [{ name: "n".repeat(10_000), kind: "gpu", file: "f".repeat(10_000) }] }],
  })),
  async (screen) => {
    await screen.findsFrame(0.5, 1, `${"n".repeat(1000)}…`);
    assert.equal(await screen.text(".tooltip .full-name"), `${"f".repeat(1000)}…`);
  },
);

browserTest(
  "a chart has the 6 largest lines, and the list 2,000 GPUs",
  viewing("#view=gpus", () => ({
    points: [
      ...many(2050, (i) => ({ metric: "gpu_up", value: 1, labels: { node: "a", gpu: `${i}`, gpu_uuid: `GPU-${i}` } })),
      ...many(60, (i) => ({
        metric: "gpu_process_memory_bytes",
        value: 2 ** 20 * (1 + i),
        labels: { node: "a", gpu: "0", gpu_uuid: "GPU-0", process: `p${i}` },
      })),
    ],
  })),
  async (screen) => {
    await screen.sees(".fleet .bar", /50 more are left out/);
    await screen.follow("a · GPU 0");
    await screen.sees('[aria-label="Memory by holder"] ul', /^(p5[4-9] \d+ MiB ){6}and 54 smaller$/);
  },
);

browserTest(
  "files are compressed to fit, and refused by the page if they cannot or are too many",
  { start: () => Kernlight.server() },
  async (screen) => {
    const chooser = screen.page.locator("input[type=file]");
    const file = (name: string, buffer: Buffer) => ({ name, buffer, mimeType: "text/plain" });
    // Of lines of 1 KiB. Made in the page, since so much cannot be handed to it.
    const dropFolded = (mebibytes: number) =>
      screen.page.evaluate((count) => {
        const [dataTransfer, part] = [new DataTransfer(), new Blob([`${"f".repeat(1021)} 1\n`.repeat(1024)])];
        dataTransfer.items.add(new File(new Array<Blob>(count).fill(part), "large"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
      }, mebibytes);

    await chooser.setInputFiles(many(65, (i) => file(`${i}`, Buffer.from(`f${i} 1`))));
    await screen.sees(".toast", /The page opens 64 files at most/);
    await chooser.setInputFiles(file("noise", randomBytes(17 << 20)));
    await screen.sees(".toast", /noise has 17 MiB, and the page opens 256 MiB that compress to 16 MiB/);
    await dropFolded(257);
    await screen.sees(".toast", /large has 257 MiB/);
    await dropFolded(40);
    await screen.sees(".chip.source", /^large$/);
    await screen.follow("Flamegraph");
    await screen.sees(".footer", /41k in all/);
  },
);

/** The page's clock stands still, but for these steps. Gives the routes that it asked for in that time. */
async function routesAskedIn({ page }: Screen, seconds: number): Promise<string[]> {
  await page.evaluate("asked.length = 0");
  for (let step = 0; step < 5 * seconds; step++) {
    await page.clock.runFor(200);
    await eventually(async () => assert.equal(await page.evaluate("unanswered"), 0));
  }
  return page.evaluate("asked");
}

/** Between the page and the server: counts its calls, and can make each answer late, and the server's time pass. */
const GO_BETWEEN = `{
  Object.assign(globalThis, { asked: [], unanswered: 0, lateMs: 0 });
  const ask = fetch;
  globalThis.fetch = async (url, options) => {
    const route = /v1\\/(\\w+)/.exec(url)[1];
    asked.push(route);
    unanswered++;
    const reply = await ask(url, options).then((response) => response.json()).finally(() => unanswered--);
    if (lateMs) await new Promise((resolve) => setTimeout(resolve, lateMs));
    return Response.json(route === "status" ? { ...reply, now_ms: Date.now() } : reply);
  };
}`;

browserTest(
  "a live page asks for the status every 2 s and samples every 30, less of a slow server, and nothing while hidden",
  { start: () => Kernlight.server(), fragment: "#view=flame" },
  async (screen, kernlight) => {
    const { page } = screen;
    const count = (routes: string[], route: string) => routes.filter((each) => each === route).length;
    await kernlight.send({ start_ms: Date.now() - 60_000, samples: [{ value: 1e9, labels: {}, stack: ["first"] }] });
    await page.addInitScript(GO_BETWEEN);
    await page.clock.install();
    await page.reload();
    await screen.listsFunctions(["first"]);
    await page.clock.pauseAt(Date.now() + 600_000);
    await routesAskedIn(screen, 65);

    const usual = await routesAskedIn(screen, 60);
    assert.ok(Math.abs(count(usual, "status") - 30) <= 1, usual.join());
    assert.ok(Math.abs(count(usual, "flamegraph") - 2) <= 1, usual.join());

    await page.evaluate("lateMs = 4000");
    assert.ok([3, 4].includes(count(await routesAskedIn(screen, 60), "status")));

    await page.evaluate("lateMs = 0, Object.defineProperty(document, 'hidden', { value: true })");
    await routesAskedIn(screen, 65);
    assert.deepEqual(await routesAskedIn(screen, 60), []);
  },
);
