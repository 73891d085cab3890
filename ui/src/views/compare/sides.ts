// The two sides of a comparison: their fields in the address, and what the page chooses where those are empty.
import type { Label, Parameters, Query, Timeline } from "../../data/api";
import { occupiedSpan } from "../../data/empty";
import { compareTexts } from "../../text/order";
import { fixedRange, fixedTimeMs, type Span } from "../../view/range";
import { narrowed } from "../../view/selector";
import type { Fields, View } from "../../view/view";

// prettier-ignore
export const COMPARE_FIELDS = [
  "by", "label", "before", "after", "absolute", "frames", "widths", "function", "function_file", "zoom", "search",
] as const;

export type CompareField = (typeof COMPARE_FIELDS)[number];
export type CompareView = View<CompareField>;

export const SIDES = ["before", "after"] as const;
export type Side = (typeof SIDES)[number];

/** As the address spells them: a range of time, a label's value, a file, or a capture. */
export type Sides = Record<Side, string>;

export const spanText = (span: Span) => Object.values(fixedRange(span)).join("..");

export function parseSpan(text: string): Span | undefined {
  const [fromMs, toMs] = text.split("..").map(fixedTimeMs);
  return fromMs === undefined || toMs === undefined ? undefined : { fromMs, toMs };
}

/** Fields that compare a range with up to three times as long before it. At the very start, with what follows. */
export function againstEarlier(span: Span, limits: Span): Fields {
  const length = span.toMs - span.fromMs;
  const fromMs = Math.min(Math.max(span.fromMs - 3 * length, limits.fromMs), span.fromMs);
  const toMs = Math.max(Math.min(span.toMs + length, limits.toMs), span.toMs);
  const other = fromMs < span.fromMs ? { fromMs, toMs: span.fromMs } : { fromMs: span.toMs, toMs };
  return { by: "time", before: spanText(other), after: spanText(span), ...fixedRange({ fromMs, toMs }) };
}

/** The two halves of what has samples. */
export function halves(timeline: Timeline): Sides {
  const { fromMs, toMs } = occupiedSpan(timeline) ?? { fromMs: timeline.from_ms, toMs: timeline.to_ms };
  const middle = fromMs + Math.round((toMs - fromMs) / 2 / timeline.step_ms) * timeline.step_ms;
  return { before: spanText({ fromMs, toMs: middle }), after: spanText({ fromMs: middle, toMs }) };
}

export const valuesOf = (label: Label | undefined) => label?.values.map(({ value }) => value).sort(compareTexts) ?? [];

export function likeliestLabel(labels: Label[]): Label | undefined {
  const varied = labels.filter(({ values }) => values.length > 1);
  const named = [/version|revision|commit/, /^rank$/, /^job$/, /^node$/, /^process$/];
  return named.flatMap((pattern) => varied.filter(({ name }) => pattern.test(name)))[0] ?? varied[0];
}

/** What one side asks of any route. */
export function sideQuery(query: Query, by: string, label: string, value: string): Parameters {
  if (by === "file") return { ...query, file: value };
  if (by === "capture") return { ...query, capture: value, from: "", to: "" };
  if (by === "time") return { ...query, from: value.split("..")[0], to: value.split("..")[1] };
  return { ...query, where: narrowed(query.where, { [label]: value }) };
}
