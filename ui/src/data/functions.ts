// The order of the table of top functions.
import { compareTexts } from "../text/order";
import type { TopFunction } from "./api";

type Compare = (a: TopFunction, b: TopFunction) => number;

// Each column's natural order. A leading "-" in a sort reverses it.
const ORDERS = new Map<string, Compare>([
  ["self", (a, b) => b.self - a.self || b.total - a.total],
  ["total", (a, b) => b.total - a.total || b.self - a.self],
  ["name", (a, b) => compareTexts(a.name, b.name)],
]);

export function parseSort(sort: string): { column: string; reversed: boolean } {
  const column = sort.replace(/^-/, "");
  return ORDERS.has(column) ? { column, reversed: column !== sort } : { column: "self", reversed: false };
}

export function sortAfterClick(sort: string, clicked: string): string {
  const { column, reversed } = parseSort(sort);
  return column === clicked && !reversed ? `-${clicked}` : clicked;
}

export function sortFunctions(functions: TopFunction[], sort: string): TopFunction[] {
  const { column, reversed } = parseSort(sort);
  const sorted = [...functions].sort(ORDERS.get(column));
  return reversed ? sorted.reverse() : sorted;
}
