// The page as a user meets it: what it says, what its canvases show, and what the pointer finds there.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import axe from "axe-core";
import type { Browser, BrowserContextOptions, Page } from "playwright-core";
import { ROW_HEIGHT } from "../../src/flame/painter";
import { CAUSES, KINDS, type Rgb } from "../../src/flame/palette";
import { eventually, PATIENCE_MS } from "./wait";

const FLAMEGRAPH = ".flamegraph canvas";
// A frame's shade strays this far from its kind's colour, in any channel. A faded frame is further off.
const SHADE_TOLERANCE = 45;
const COLOURED_KINDS = [...KINDS, ...CAUSES].filter(([kind]) => kind !== "note");

/** The kind whose colour this is, or "none" for the background and for faded frames. */
function kindOfPixel([red = 0, green = 0, blue = 0, alpha = 0]: number[]): string {
  const distance = ([r, g, b]: Rgb) => Math.max(Math.abs(r - red), Math.abs(g - green), Math.abs(b - blue));
  const [kind, { rgb }] = COLOURED_KINDS.reduce((a, b) => (distance(a[1].rgb) < distance(b[1].rgb) ? a : b));
  return alpha === 255 && distance(rgb) <= SHADE_TOLERANCE ? kind : "none";
}

export class Screen {
  /** Errors in the console, which include breaches of the content security policy, and requests to other hosts. */
  readonly problems: string[] = [];

  private constructor(readonly page: Page) {}

  static async open(browser: Browser, url: string, options: BrowserContextOptions = {}): Promise<Screen> {
    const screen = new Screen(
      await browser.newPage({ viewport: { width: 1280, height: 800 }, timezoneId: "UTC", ...options }),
    );
    const { page, problems } = screen;
    page.setDefaultTimeout(PATIENCE_MS);
    page.on(
      "console",
      (message) =>
        ["error", "warning"].includes(message.type()) &&
        !message.text().includes("willReadFrequently") &&
        problems.push(message.text()),
    );
    page.on("pageerror", (error) => problems.push(String(error)));
    page.on(
      "request",
      (request) => !["", new URL(url).host].includes(new URL(request.url()).host) && problems.push(request.url()),
    );
    await page.goto(url);
    return screen;
  }

  async text(selector: string): Promise<string> {
    return (await this.page.locator(selector).allInnerTexts()).join("\n").replace(/\s+/g, " ").trim();
  }

  async sees(selector: string, expected: RegExp, timeoutMs = PATIENCE_MS): Promise<void> {
    await eventually(async () => assert.match(await this.text(selector), expected), timeoutMs);
  }

  /** Fails on whatever axe-core calls serious or critical, in the page as it is now. */
  async isAccessible(): Promise<void> {
    await this.page.locator('main[aria-busy="false"]').waitFor();
    await this.page.evaluate(`globalThis.axe || (() => { ${axe.source} })(), 0`);
    const { violations } = await this.page.evaluate<axe.AxeResults>(
      'axe.run({ resultTypes: ["violations"], preload: false }).then(({ violations }) => ({ violations }))',
    );
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(
      serious.flatMap(({ id, nodes }) =>
        nodes.map(({ html, failureSummary = "" }) => `${id}: ${html} ${failureSummary}`),
      ),
      [],
    );
  }

  /** Follows a link, such as a view's in the navigation. */
  async follow(link: string): Promise<void> {
    await this.page.getByRole("link", { name: link, exact: true }).click();
  }

  /** Follows a link to a file, and gives its text. */
  async download(link: RegExp): Promise<string> {
    const [download] = await Promise.all([
      this.page.waitForEvent("download"),
      this.page.getByRole("link", { name: link }).click(),
    ]);
    return readFileSync(await download.path(), "utf8");
  }

  /** As from a disk, and not from any server. */
  async openFile(html: string): Promise<void> {
    const folder = mkdtempSync(join(tmpdir(), "kernlight-saved-"));
    writeFileSync(join(folder, "saved.html"), html);
    await this.page.goto(`file://${folder}/saved.html`).finally(() => rmSync(folder, { recursive: true }));
  }

  async listsFunctions(expected: string[]): Promise<void> {
    await eventually(async () => assert.deepEqual(await this.page.locator(".function").allInnerTexts(), expected));
  }

  async press(button: string): Promise<void> {
    await this.page.getByRole("button", { name: button, exact: true }).click();
  }

  async signIn(token: string): Promise<void> {
    await this.page.getByLabel("Token", { exact: true }).fill(token);
    await this.press("Sign in");
  }

  async search(text: string): Promise<void> {
    await this.page.getByLabel("Search functions").fill(text);
  }

  private async boxOf(selector: string) {
    const box = await this.page.locator(selector).boundingBox();
    assert.ok(box, `${selector} is not shown`);
    return box;
  }

  /** `across` runs from 0 to 1, and `row` counts from the first in sight. */
  async pointAt(across: number, row: number): Promise<void> {
    await this.page.locator('main[aria-busy="false"] .flamegraph[aria-busy="false"]').waitFor();
    const { x, y, width } = await this.boxOf(FLAMEGRAPH);
    await this.page.mouse.move(x + across * width, y + (row + 0.5) * ROW_HEIGHT);
  }

  async findsFrame(across: number, row: number, name: string): Promise<void> {
    await eventually(async () => {
      await this.pointAt(across, row);
      assert.equal(await this.text(".tooltip .name"), name);
    });
  }

  async zoomTo(across: number, row: number, name: string): Promise<void> {
    await this.findsFrame(across, row, name);
    await this.page.mouse.down();
    await this.page.mouse.up();
  }

  /** A line of the canvas's pixels through a row, above its text. */
  private async scanRow(row: number): Promise<number[][]> {
    // As one string, which crosses from the browser far faster than an array does.
    const text = await this.page.evaluate(
      ([selector, top]) => {
        const canvas = document.querySelector<HTMLCanvasElement>(selector);
        return (
          canvas
            ?.getContext("2d")
            ?.getImageData(0, top * devicePixelRatio, canvas.width, 1)
            .data.join() ?? ""
        );
      },
      [FLAMEGRAPH, row * ROW_HEIGHT + 2] as const,
    );
    const bytes = text.split(",").map(Number);
    return Array.from({ length: bytes.length / 4 }, (_, x) => bytes.slice(4 * x, 4 * x + 4));
  }

  /** Waits until a row has these kinds' colours, at the middles of as many equal parts. */
  async paints(row: number, expected: string[]): Promise<void> {
    await eventually(async () => {
      const pixels = await this.scanRow(row);
      const drawn = expected.map((_, i) =>
        kindOfPixel(pixels[Math.floor(((i + 0.5) / expected.length) * pixels.length)] ?? []),
      );
      assert.deepEqual(drawn, expected);
    });
  }

  /** During a search: looks for a frame that is drawn in full colour, and checks that the pointer finds `name` there. */
  async hoverOnMatch(name: string, timeoutMs = PATIENCE_MS): Promise<void> {
    await eventually(async () => {
      await this.page.getByLabel("Search functions").press("Enter");
      const rows = (await this.boxOf(FLAMEGRAPH)).height / ROW_HEIGHT;
      for (let row = 0; row + 1 <= rows; row++) {
        const pixels = await this.scanRow(row);
        const lit = pixels.map((pixel) => kindOfPixel(pixel) !== "none");
        const first = lit.indexOf(true);
        if (first < 0) continue;
        await this.pointAt((first + [...lit, false].indexOf(false, first)) / 2 / lit.length, row);
        if ((await this.text(".tooltip .name")) === name) return;
      }
      assert.fail(`no frame that the search lit up is ${name}`);
    }, timeoutMs);
  }

  /** Both ends run from 0 to 1. */
  async dragOnChart(from: number, to: number, within = ""): Promise<void> {
    await this.page.locator('main[aria-busy="false"]').waitFor();
    const { x, y, width, height } = await this.boxOf(`${within} .chart .u-over`);
    await this.page.mouse.move(x + from * width, y + height / 2);
    await this.page.mouse.down();
    await this.page.mouse.move(x + to * width, y + height / 2, { steps: 3 });
    await this.page.mouse.up();
  }
}
