// The colours of frames. Kinds differ in lightness and along blue to yellow, which nearly everyone sees.
import type { Frame } from "../data/api";
import { hashText } from "../text/hash";

export type Rgb = readonly [number, number, number];

export interface Kind {
  title: string;
  rgb: Rgb;
}

const NOTE: Kind = { title: "Note", rgb: [221, 223, 228] };

/** In the legend's order. */
export const KINDS = new Map<string, Kind>([
  ["process", { title: "Process", rgb: [84, 96, 120] }],
  ["python", { title: "Python", rgb: [116, 170, 240] }],
  ["native", { title: "Native", rgb: [247, 214, 134] }],
  ["kernel", { title: "Kernel", rgb: [236, 128, 84] }],
  ["gpu", { title: "GPU", rgb: [52, 180, 156] }],
  ["go", { title: "Go", rgb: [156, 226, 255] }],
  ["java", { title: "Java", rgb: [150, 72, 60] }],
  ["js", { title: "JavaScript", rgb: [214, 214, 32] }],
  ["range", { title: "Range", rgb: [112, 76, 204] }],
  ["note", NOTE],
]);

/** The notes that say why a GPU was idle, by name. They follow the kinds in the legend. */
export const CAUSES = new Map<string, Kind>([
  ["[host busy]", { title: "Host busy", rgb: [200, 24, 24] }],
  ["[host blocked]", { title: "Host blocked", rgb: [20, 50, 130] }],
  ["[host in sync]", { title: "Host in sync", rgb: [196, 160, 0] }],
  ["[queued]", { title: "Queued", rgb: [120, 228, 255] }],
  ["[unknown]", { title: "Unknown", rgb: [48, 46, 46] }],
]);

export const kindOf = ({ kind, name }: Frame): Kind =>
  (kind === "note" ? CAUSES.get(name) : undefined) ?? KINDS.get(kind) ?? { ...NOTE, title: kind };

export const cssColour = (rgb: Rgb) => `rgb(${rgb.map(Math.round).join(" ")})`;

export interface Paint {
  fill: string;
  ink: string;
}

/** A frame as it is, above the zoomed frame, and passed over by a search. */
export type Paints = Record<"plain" | "above" | "unmatched", Paint>;

const THEMES = {
  light: { ground: [255, 255, 255], unmatched: [238, 240, 244], ink: "#1b2230", faintInk: "#667085" },
  dark: { ground: [22, 26, 34], unmatched: [36, 42, 53], ink: "#e6e9ef", faintInk: "#98a2b3" },
} as const;

export function mix(from: Rgb, to: Rgb, part: number): Rgb {
  const channel = (i: 0 | 1 | 2) => from[i] + (to[i] - from[i]) * part;
  return [channel(0), channel(1), channel(2)];
}

export const isLight = ([red, green, blue]: Rgb) => 0.3 * red + 0.59 * green + 0.11 * blue > 125;

export const inkOn = (rgb: Rgb) => (isLight(rgb) ? "#11161f" : "#ffffff");

export const outlineColour = (dark: boolean) => THEMES[dark ? "dark" : "light"].ink;

/** A slight shade for each file shows where one library calls another. */
export const paintsOf = (frame: Frame, dark: boolean): Paints =>
  paintsOfColour(kindOf(frame).rgb, dark, frame.file ? (hashText(frame.file, 1) % 4) * 0.05 : 0);

export function paintsOfColour(rgb: Rgb, dark: boolean, shade = 0): Paints {
  const theme = THEMES[dark ? "dark" : "light"];
  const fill = mix(rgb, theme.ground, dark ? 0.08 + shade * 0.7 : shade * 1.4);
  return {
    plain: { fill: cssColour(fill), ink: inkOn(rgb) },
    above: { fill: cssColour(mix(rgb, theme.ground, dark ? 0.72 : 0.62)), ink: theme.ink },
    unmatched: { fill: cssColour(mix(rgb, theme.unmatched, 0.9)), ink: theme.faintInk },
  };
}
