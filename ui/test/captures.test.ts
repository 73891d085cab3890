// The page in Chromium: captures from their start to their timeline, dropped files, and agents.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { browserTest } from "./support/browser-test";
import { encode, Kernlight } from "./support/kernlight";
import type { Screen } from "./support/screen";
import { MARKUP, traceOfRank } from "./support/traces";
import { eventually } from "./support/wait";

/** Calls the API as a node does. */
function nodeOf(kernlight: Kernlight) {
  const headers = { Authorization: `Bearer ${kernlight.createToken("write", "default").token}` };
  return async (route: string, body?: object | Buffer): Promise<unknown> => {
    const sent = body && { method: "POST", body: Buffer.isBuffer(body) ? new Uint8Array(body) : JSON.stringify(body) };
    const response = await fetch(`${kernlight.url}api/v1/${route}`, { headers, ...sent });
    assert.equal(response.status, 200, await response.clone().text());
    return response.json();
  };
}

async function withTokens(): Promise<Kernlight> {
  const kernlight = await Kernlight.server();
  kernlight.createToken("admin", "default");
  return kernlight;
}

/** `across` runs from 0 to 1. */
async function pointInRow(screen: Screen, name: string, across: number): Promise<void> {
  const row = await screen.page.locator(`.track-name[title="${name}"]`).boundingBox();
  const canvas = await screen.page.locator(".stage canvas").boundingBox();
  assert.ok(row && canvas);
  await screen.page.mouse.move(canvas.x + across * canvas.width, row.y + 8, { steps: 2 });
}

browserTest(
  "an admin starts a capture, finds its slow rank and the line that holds it up, and downloads it",
  { start: withTokens, fragment: "#view=captures", expected: /status of 40[01]/ },
  async (screen, kernlight) => {
    const { page } = screen;
    const node = nodeOf(kernlight);
    await screen.signIn(kernlight.createToken("admin", "default").token);
    await page.getByLabel("Processes").fill("{job=");
    await screen.press("Start capture");
    await screen.sees("[role=alert]", /No capture was started/);
    await page.getByLabel("Processes").fill('{job="llama"}');
    await page.getByLabel("seconds").fill("600");
    await page.getByLabel("Title").fill(MARKUP);
    await screen.press("Start capture");

    const order = await eventually(async () => {
      const { captures } = (await node("participant/orders?participant=a&wait=0")) as {
        captures: { id: string; where: string }[];
      };
      return captures[0] ?? assert.fail("no order");
    });
    assert.equal(order.where, '{job="llama"}');
    const report = (state: string) =>
      node(`participant/report?participant=a&capture=${order.id}`, {
        node: "a",
        kind: "agent",
        done: state === "done",
        processes: ["0", "1"].map((rank) => ({ id: rank, labels: { process: "train", rank, pid: "50" }, state })),
      });
    await report("recording");
    const parts = [0, 1].map((rank) => encode([{ start_ms: 5000, trace: traceOfRank(rank, rank === 1) }]));
    for (const [rank, part] of parts.entries())
      await node(`participant/batches?participant=a&capture=${order.id}&process=${rank}`, part);
    await screen.press("End now");
    await screen.sees(".capture [role=status]", /^collecting/);
    await report("done");
    const saving = page.waitForEvent("download");
    await screen.press("Download as one file");
    assert.deepEqual(readFileSync(await (await saving).path()), Buffer.concat(parts));
    assert.equal(await screen.text(".capture h2"), MARKUP);
    await screen.isAccessible();

    await screen.follow("Open the capture");
    await screen.sees(
      ".drawer tbody",
      /^ncclDevKernel_AllReduce 8 3.6 ms 69.2% 450 µs 700 µs gemm 8 1.6 ms 30.8% 200 µs 200 µs grid 128×2, block 256$/,
    );
    await screen.isAccessible();
    await screen.press("GPUs");
    await screen.sees(
      ".drawer tbody",
      /^Rank 0, GPU 0 800 µs \S+ 2.8 ms \S+ 270 µs .* Rank 1, GPU 0 800 µs \S+ 800 µs \S+ 1.77 ms/,
    );

    // The second of four steps.
    await pointInRow(screen, "Rank 1, GPU 0", 0.3);
    await screen.sees(".tooltip", /host busy.*Rank 1.*Duration 580 µs.*decode_jpeg at data.py:9/);
    await pointInRow(screen, "Rank 1, GPU 0", 0.25);
    await page.mouse.down();
    await pointInRow(screen, "Rank 1, GPU 0", 0.5);
    await page.mouse.up();
    await screen.sees(".selected-range", /^(1(\.01)? ms|99\d µs) selected/);
    await screen.press("Flamegraph");
    await screen.findsFrame(0.6, 1, "Rank 1");
    await screen.findsFrame(0.6, 4, "decode_jpeg");

    await page.keyboard.press("/");
    await page.keyboard.type("GEMM");
    await screen.sees(".spans [role=status]", /^8 matches/);
    for (const key of ["Enter", "Enter", "Escape"]) await page.keyboard.press(key);
    await screen.sees("[aria-label=Span]", /^gemm .*Rank 1 · Stream 7.*Queued for 10 µs.*Start 600\.000 µs/);
    for (const key of ["[", "f"]) await page.keyboard.press(key);
    await page.waitForURL(/&at=579000_591000/);
    await page.reload();
    await screen.sees("[aria-label=Span]", /^cudaLaunchKernel.*Rank 1/);
    await screen.sees("[aria-label=Stack]", /<img src=x.* step train.py:5/);
    await screen.sees(".margin", /12 µs in sight/);
    await screen.isAccessible();
    assert.equal(await page.locator("main img").count(), 0);

    await screen.follow("Flamegraph");
    await screen.sees(".functions", /ncclDevKernel_AllReduce/);
  },
);

browserTest(
  "a reader sees what is wrong with agents, starts no capture, and opens dropped files without storing them",
  { start: withTokens, fragment: "#view=agents", browser: { colorScheme: "dark" }, expected: /status of 4(01|15)/ },
  async (screen, kernlight) => {
    const node = nodeOf(kernlight);
    await node("agents/report", {
      id: "1",
      node: "a",
      batches_accepted: 1,
      processes: [{ pid: 7, name: "api", runtime: "java", stacks: 8, whole_stacks: 6 }],
    });
    await node("agents/report", {
      id: "2",
      node: "b",
      problems: [MARKUP],
      losses: [{ what: "samples lost", why: "full", count: 3 }],
    });
    const { token } = kernlight.createToken("read", "default");
    await screen.signIn(token);
    await screen.sees(".agents tbody", /^b troubled <img src=x onerror=alert\(1\)> 3 samples lost: full .* a ok /);
    await screen.page.getByText("1, 75.0% whole stacks").click();
    await screen.sees(".agents details", /api 7, java: 75.0% of 8$/);
    await screen.isAccessible();
    await screen.follow("Captures");
    await screen.sees("main", /sign in with an admin's token to start one.*No captures yet/);

    const drop = (...texts: string[]) =>
      screen.page.evaluate((contents) => {
        const dataTransfer = new DataTransfer();
        for (const [i, text] of contents.entries()) dataTransfer.items.add(new File([text], `<b>${i}`));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
      }, texts);
    await drop("PK\x03\x04");
    await screen.sees(".toast", /Nothing was opened. <b>0 is a zip archive/);
    await drop(...[0, 1].map((rank) => traceOfRank(rank, false)));
    await screen.sees(".chip.source", /^<b>0, <b>1$/);
    await screen.follow("Timeline");
    await screen.sees(".track-name.process", /^All GPUs Rank 0 .* Rank 1 /);
    await screen.isAccessible();
    const status = await fetch(`${kernlight.url}api/v1/status`, { headers: { Authorization: `Bearer ${token}` } });
    assert.equal(((await status.json()) as { batches: number }).batches, 0);
    await screen.follow("Close the files");
    await screen.sees("nav", /Agents/);
  },
);
