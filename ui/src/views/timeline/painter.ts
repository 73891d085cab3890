// Draws the lines in sight. Spans go straight into pixels, at most one for each, so a frame's cost does not grow with
// their number; text and arrows go on top.
import { cssColour, inkOn, mix, type Rgb } from "../../flame/palette";
import { fitName, printable, shorterNames } from "../../text/names";
import { kindOfSite, shadeOf, STATE_KINDS } from "./colours";
import { coveredParts, firstAbove, type Lane, type Stretch } from "./lanes";
import { laneBox, linesInSight, type Layout, type Line } from "./layout";
import { launchOf, type Arrow } from "./links";
import { codeOf, rowOf, stretchOf, type Device, type Site, type Span, type Spans, type Track } from "./model";

const FONT_SIZE = 11;
const NARROWEST_LABEL = 28;
// More arrows than this would hide the spans, so then only those of the span in hand are drawn.
const MOST_ARROWS = 80;
const MOST_OWN_ARROWS = 400;

const THEMES = {
  light: { ground: [255, 255, 255], heading: [244, 245, 248], rule: [236, 238, 243], ink: "#1b2230" },
  dark: { ground: [22, 26, 34], heading: [32, 38, 49], rule: [36, 42, 53], ink: "#e6e9ef" },
} as const;

/** Lengths are in CSS pixels. */
export interface Scene {
  layout: Layout;
  sight: Stretch;
  ticks: number[];
  width: number;
  height: number;
  scrollTop: number;
  outlined: Span[];
  arrows: Arrow[];
  /** By site. */
  matched: Uint8Array | undefined;
}

interface Label {
  site: number;
  left: number;
  width: number;
  middle: number;
}

const pixelOf = (rgb: Rgb) => new Uint32Array(Uint8Array.of(...rgb, 255).buffer)[0] ?? 0;

/** Works in device pixels. What it remembers lives as long as its spans. */
export class Painter {
  private readonly theme;
  private readonly plain: Uint32Array;
  private readonly faded: Uint32Array;
  private readonly states = STATE_KINDS.map(({ rgb }) => pixelOf(rgb));
  private readonly names = new Map<number, string[]>();
  private readonly widths = new Map<string, number>();
  private image = new ImageData(1, 1);
  private pixels = new Uint32Array(1);
  /** Scratch, by column: the part of it that a cover takes, and how far up it is painted. */
  private parts = new Float64Array(1);
  private edges = new Int32Array(1);
  private labels: Label[] = [];
  private nsPerPixel = 1;
  /** Pixels lie on a fixed grid of time, so that panning moves the picture and does not make it shimmer. */
  private firstPixel = 0;
  private scrollTop = 0;

  constructor(
    private readonly context: CanvasRenderingContext2D,
    private readonly spans: Spans,
    dark: boolean,
    private readonly ratio: number,
  ) {
    const theme = (this.theme = THEMES[dark ? "dark" : "light"]);
    const shades = spans.sites.map(shadeOf);
    this.plain = Uint32Array.from(shades, (rgb) => pixelOf(mix(rgb, theme.ground, dark ? 0.1 : 0)));
    this.faded = Uint32Array.from(shades, (rgb) => pixelOf(mix(rgb, theme.ground, 0.85)));
  }

  draw(scene: Scene): void {
    if (scene.width < 1 || scene.height < 1) return;
    const lines = linesInSight(scene.layout, scene.scrollTop, scene.height);
    this.clear(scene);
    for (const line of lines) this.drawLine(line, scene.matched);
    this.context.putImageData(this.image, 0, 0);
    for (const label of this.labels) this.drawLabel(label, scene.matched);
    this.context.strokeStyle = this.context.fillStyle = this.theme.ink;
    this.drawArrows(scene, this.arrowsInSight(lines, scene.sight), 0.3);
    this.drawArrows(scene, scene.arrows.slice(0, MOST_OWN_ARROWS), 1);
    this.context.lineWidth = 1.5 * this.ratio;
    for (const { left, top, right, bottom } of scene.outlined.flatMap((span) => this.boxesOf(scene, span)))
      this.context.strokeRect(left, top, Math.max(right - left, 1), bottom - top);
  }

  private clear({ width, height, sight, ticks, scrollTop }: Scene): void {
    const { context } = this;
    const [across, down] = [Math.round(width * this.ratio), Math.round(height * this.ratio)];
    if (this.image.width !== across || this.image.height !== down) {
      this.image = new ImageData((context.canvas.width = across), (context.canvas.height = down));
      this.pixels = new Uint32Array(this.image.data.buffer);
      this.parts = new Float64Array(across);
      this.edges = new Int32Array(across);
      context.font = `${FONT_SIZE * this.ratio}px ${getComputedStyle(context.canvas).fontFamily}`;
      context.textBaseline = "middle";
      context.textRendering = "optimizeSpeed";
    }
    this.nsPerPixel = (sight.to - sight.from) / across;
    this.firstPixel = Math.round(sight.from / this.nsPerPixel);
    this.scrollTop = scrollTop;
    this.labels = [];
    this.pixels.fill(pixelOf(this.theme.ground), 0, across);
    for (const time of ticks) this.pixels[Math.min(this.x(time), across - 1)] = pixelOf(this.theme.rule);
    this.repeatDown(0, down);
  }

  private x(time: number): number {
    return Math.floor(time / this.nsPerPixel) - this.firstPixel;
  }

  private timeAt(x: number): number {
    return (x + this.firstPixel) * this.nsPerPixel;
  }

  private y = (top: number) => Math.round((top - this.scrollTop) * this.ratio);
  private within = (y: number) => Math.min(Math.max(y, 0), this.image.height);

  private repeatDown(top: number, bottom: number): void {
    const { width } = this.image;
    for (let y = top + 1; y < bottom; y++) this.pixels.copyWithin(y * width, top * width, (top + 1) * width);
  }

  private drawLine(line: Line, matched: Uint8Array | undefined): void {
    const { row, top, height } = line;
    const { width } = this.image;
    if (!row) {
      this.pixels.fill(
        pixelOf(this.theme.heading),
        this.within(this.y(top)) * width,
        this.within(this.y(top + height)) * width,
      );
      return;
    }
    for (const [depth, lane] of row.lanes.slice(0, line.lanes).entries()) {
      const box = laneBox(line, depth);
      if (row.track) this.drawLane(row.track, lane, this.y(box.top), this.y(box.top + box.height - 1), matched);
    }
    if (row.device) this.drawDevice(row.device, this.y(top), this.y(top + height - 1));
  }

  private drawLane({ sites }: Track, lane: Lane, top: number, bottom: number, matched: Uint8Array | undefined): void {
    const { starts, ends, indexes } = lane;
    const { width } = this.image;
    if (this.within(top) >= this.within(bottom)) return;
    const line = this.pixels.subarray(this.within(top) * width, (this.within(top) + 1) * width);
    const colours = matched ? this.faded : this.plain;
    for (let i = firstAbove(ends, this.timeAt(0)), x = 0; i < starts.length && x < width;) {
      const left = Math.max(this.x(starts[i] ?? 0), x);
      const right = Math.min(Math.max(this.x(ends[i] ?? 0), left + 1), width);
      const site = sites[indexes[i] ?? 0] ?? 0;
      const colour = (matched?.[site] ? this.plain[site] : colours[site]) ?? 0;
      if (right - left === 1) line[left] = colour;
      else line.fill(colour, left, right - left > 3 ? right - 1 : right);
      if (right - left >= NARROWEST_LABEL * this.ratio)
        this.labels.push({ site, left, width: right - left, middle: (top + bottom) / 2 });
      x = right;
      // What ends within this pixel is hidden behind it; a span that only touches the next one still gets that.
      i = firstAbove(ends, this.timeAt(x), i + 1);
    }
    if (matched) this.markMatches(sites, lane, line, matched);
    this.repeatDown(this.within(top), this.within(bottom));
  }

  /** So that a match thinner than a pixel still shows. */
  private markMatches(sites: number[], { starts, ends, indexes }: Lane, line: Uint32Array, matched: Uint8Array): void {
    const end = firstAbove(starts, this.timeAt(line.length));
    for (let i = firstAbove(ends, this.timeAt(0)); i < end; i++) {
      const site = sites[indexes[i] ?? 0] ?? 0;
      if (matched[site]) line[Math.max(this.x(starts[i] ?? 0), 0)] = this.plain[site] ?? 0;
    }
  }

  /** Each column is split as its time was, so the shares hold at any zoom. Close up, that makes solid blocks. */
  private drawDevice({ covers, window }: Device, top: number, bottom: number): void {
    const { pixels, parts, edges, nsPerPixel } = this;
    const { width } = this.image;
    const all = {
      starts: Float64Array.of(window.from),
      ends: Float64Array.of(window.to),
      before: Float64Array.of(0, window.to - window.from),
    };
    const highest = this.within(top);
    edges.fill(this.within(bottom));
    for (const [state, cover] of [...covers, all].entries()) {
      if (cover === covers[state - 1]) continue;
      const colour = this.states[state] ?? 0;
      coveredParts(cover, this.timeAt(0), nsPerPixel, parts);
      for (let x = 0; x < width; x++) {
        const edge = edges[x] ?? 0;
        const reach = Math.max(bottom - Math.round((parts[x] ?? 0) * (bottom - top)), highest);
        if (reach >= edge) continue;
        for (let at = reach * width + x; at < edge * width; at += width) pixels[at] = colour;
        edges[x] = reach;
      }
    }
  }

  private measure = (text: string) => {
    if (!this.widths.has(text)) this.widths.set(text, this.context.measureText(text).width);
    return this.widths.get(text) ?? 0;
  };

  /** A piece of a cause's name says nothing that its colour does not, so the last form is none. */
  private namesOfGap(site: Site): string[] {
    const [{ title }, code] = [kindOfSite(site), codeOf(this.spans, site)];
    return [...(code ? [`${title} in ${printable(code.name)}`] : []), title, ""];
  }

  private drawLabel({ site: index, left, width, middle }: Label, matched: Uint8Array | undefined): void {
    const site = this.spans.sites[index];
    if (!site) return;
    const isGap = site.kind === "gap";
    if (!this.names.has(index)) this.names.set(index, isGap ? this.namesOfGap(site) : shorterNames(site.name));
    const padding = 4 * this.ratio;
    const isFaded = matched && !matched[index] && !isGap;
    this.context.fillStyle = isFaded ? cssColour(mix(shadeOf(site), [128, 134, 148], 0.9)) : inkOn(shadeOf(site));
    this.context.fillText(
      fitName(this.names.get(index) ?? [], width - 2 * padding, this.measure),
      left + padding,
      middle + this.ratio / 2,
    );
  }

  private boxesOf({ layout }: Scene, span: Span) {
    const { from, to } = stretchOf(span);
    // The canvas is slow to draw, and then wrong, far outside itself.
    const near = (x: number) => Math.min(Math.max(x, -4 * this.image.width), 5 * this.image.width);
    return (layout.byRow.get(rowOf(this.spans, span)) ?? []).map((line) => {
      const { top, height } = laneBox(line, span.track.depths[span.index] ?? 0);
      return { left: near(this.x(from)), right: near(this.x(to)), top: this.y(top), bottom: this.y(top + height - 1) };
    });
  }

  private arrowsInSight(lines: Line[], { from, to }: Stretch): Arrow[] {
    const work: Span[] = [];
    for (const track of lines.map(({ row }) => row?.track)) {
      if (track?.kind !== "stream") continue;
      const [first, end] = [firstAbove(track.starts, from), firstAbove(track.starts, to)];
      if (work.length + end - first > MOST_ARROWS) return [];
      for (let index = first; index < end; index++) work.push({ track, index });
    }
    return work.flatMap((span): Arrow[] => {
      const launch = launchOf(span);
      return launch && stretchOf(launch).to > from ? [[launch, span]] : [];
    });
  }

  private drawArrows(scene: Scene, arrows: Arrow[], opacity: number): void {
    const { context, ratio } = this;
    context.globalAlpha = opacity;
    context.lineWidth = ratio;
    for (const [from, to] of arrows.map((ends) => ends.map((span) => this.boxesOf(scene, span)[0]))) {
      if (!from || !to) continue;
      const [x, bend] = [Math.min((from.left + from.right) / 2, to.left), (from.top - to.bottom) / 2];
      context.beginPath();
      context.moveTo(x, from.top);
      context.bezierCurveTo(x, from.top - bend, to.left, to.bottom + bend, to.left, to.bottom + 4 * ratio);
      context.stroke();
      context.beginPath();
      context.moveTo(to.left, to.bottom);
      for (const side of [-3, 3]) context.lineTo(to.left + side * ratio, to.bottom + 6 * ratio);
      context.fill();
    }
    context.globalAlpha = 1;
  }
}
