// The colours of spans and of a device's states. They are the flamegraph's, so that a cause looks the same in both.
import { CAUSES, isLight, KINDS, mix, type Kind, type Rgb } from "../../flame/palette";
import { hashText } from "../../text/hash";
import { STATES, type Site } from "./model";

const GREY: Rgb = [176, 182, 194];
const like = (kind: string, title: string): Kind => ({
  title,
  rgb: (KINDS.get(kind) ?? CAUSES.get(kind))?.rgb ?? GREY,
});

const SPAN_KINDS = new Map<string, Kind>([
  ["compute", like("gpu", "Compute or copy")],
  ["kernel", like("gpu", "Kernel")],
  ["collective", { title: "Collective", rgb: [226, 160, 226] }],
  ["copy", like("kernel", "Copy")],
  ["memset", like("", "Memset")],
  ["launch", like("native", "Launch")],
  ["sync", like("[host in sync]", "Synchronising call")],
  ["call", like("note", "CUDA call")],
  ["range", like("range", "Range")],
  ["python", like("python", "Python")],
  ["libc", like("[host blocked]", "Blocking call")],
]);

// The flamegraph's near black has no text on it here, and would pass for the dark theme's background.
const GAP_KINDS = new Map<string, Kind>([...CAUSES, ["[unknown]", { title: "Unknown", rgb: [92, 88, 88] }]]);

const UNRECORDED: Kind = { title: "Idle, cause not kept", rgb: GREY };

export const kindOfSite = ({ kind, name }: Pick<Site, "kind" | "name">): Kind =>
  (kind === "gap" ? GAP_KINDS.get(name) : SPAN_KINDS.get(kind)) ?? { title: kind, rgb: GREY };

/** In the order of `timeByState`. */
export const STATE_KINDS = [
  ...STATES.map((name) => kindOfSite({ kind: CAUSES.has(name) ? "gap" : name, name })),
  UNRECORDED,
];

/** A shade for each name, so that a pattern that repeats can be seen from afar. */
export function shadeOf(site: Site): Rgb {
  const { rgb } = kindOfSite(site);
  if (!["kernel", "range", "python"].includes(site.kind)) return rgb;
  const step = hashText(site.name, 1) % 6;
  return isLight(rgb)
    ? mix(rgb, [255, 255, 255], step * 0.11)
    : mix(rgb, [255, 255, 255], step < 2 ? step * 0.08 : 0.2 + step * 0.1);
}
