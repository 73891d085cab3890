// The timeline's arithmetic, against brute force and sums worked out by hand.
import assert from "node:assert/strict";
import { test } from "node:test";
import { deepestDip } from "../src/views/gpus/readings";
import { coveredIn, coveredParts, stackInLanes, Union } from "../src/views/timeline/lanes";
import { buildSpans } from "../src/views/timeline/model";
import { confine, parseStretch, ticksOf } from "../src/views/timeline/sight";
import { sumKernels, sumStacks } from "../src/views/timeline/sums";

test("a union covers each moment once", () => {
  const [union, isCovered] = [new Union(), new Array<boolean>(1000).fill(false)];
  for (let i = 0; i < 90; i++) {
    const from = (i * 7919) % 970;
    union.add(from, from + (i % 23));
    isCovered.fill(true, from, from + (i % 23));
  }
  const cover = union.cover();
  for (let from = 0; from < 1000; from += 13)
    assert.equal(coveredIn(cover, { from, to: from + 77 }), isCovered.slice(from, from + 77).filter(Boolean).length);
  const parts = new Float64Array(130);
  coveredParts(cover, 4, 8, parts);
  assert.deepEqual(
    [...parts],
    [...parts.keys()].map((i) => isCovered.slice(4 + 8 * i, 12 + 8 * i).filter(Boolean).length / 8),
  );
});

test("spans nest under those that they began in, and a chain of overlaps takes two lanes", () => {
  const depthsOf = (starts: number[], ends: number[]) => {
    const depths = new Uint8Array(starts.length);
    stackInLanes(
      { starts: Float64Array.from(starts), ends: Float64Array.from(ends) },
      Uint32Array.from(starts.keys()),
      depths,
    );
    return [...depths];
  };
  assert.deepEqual(depthsOf([0, 0, 2, 5, 10], [10, 5, 3, 9, 11]), [0, 1, 2, 1, 0]);
  assert.deepEqual(depthsOf([0, 9, 19, 29], [10, 20, 30, 40]), [0, 1, 0, 1]);
});

test("spans deeper than 256 get no lane, and those after them keep theirs", () => {
  const starts = Float64Array.from({ length: 2561 }, (_, i) => (i < 2560 ? i : 9000));
  const ends = starts.map((start) => (start < 2560 ? 6000 - start : 9001));
  const lanes = stackInLanes({ starts, ends }, Uint32Array.from(starts.keys()), new Uint8Array(starts.length));
  assert.deepEqual(
    lanes.map((lane) => [...lane.indexes]),
    Array.from({ length: 256 }, (_, depth) => (depth ? [depth] : [0, 2560])),
  );
});

// Kernels of 1 to 200 ns, one each microsecond; and a call from 0 to 100 with another from 20 to 50 inside it.
const lengths = Array.from({ length: 200 }, (_, i) => i + 1);
const spans = buildSpans(
  {
    start_ms: 7,
    left_out: 0,
    left_out_under_ns: 0,
    tracks: [
      {
        kind: "stream",
        id: 7,
        labels: {},
        start: lengths.map((i) => (i > 1 ? 1000 : 0)),
        length: lengths,
        site: lengths.map((i) => Number(i > 150)),
      },
      { kind: "thread", id: 1, labels: {}, start: [0, 20], length: [100, 30], site: [2, 3] },
    ],
    sites: {
      kind: ["kernel", "kernel", "python", "python"],
      name: ["k", "k", "outer", "inner"],
      stack: [0, 0, 1, 2],
      shape: [[4, 1, 1, 32, 1, 2], [11, 1, 1, 1, 1, 1], [], []],
    },
    stacks: { parent: [0, 0, 1], frame: [0, 1, 2] },
    frames: { name: ["", "outer", "inner"], kind: ["", "python", "python"], file: ["", "", ""], line: [0, 0, 0] },
  },
  7,
);

test("the kernel table has exact percentiles, and shapes by their time", () => {
  const [{ count, total, median, p99, shapes } = assert.fail()] = sumKernels(spans, spans.whole, false);
  assert.deepEqual(
    [count, total, median, p99, shapes],
    [200, 20100, 100.5, 198, ["grid 4, block 32×1×2", "grid 11, block 1"]],
  );
  assert.deepEqual(
    sumKernels(spans, { from: 149_000, to: 152_000 }, true).map((sum) => sum.count),
    [1, 2],
  );
});

test("a range's flamegraph is cut at its ends, and idle time with no recorded cause is not lost", () => {
  const { frames, nodes } = sumStacks(spans, "thread", { from: 40, to: 70 });
  assert.deepEqual(
    [frames.name.slice(2), nodes.total.slice(2), nodes.self.slice(2)],
    [
      ["outer", "inner"],
      [30, 10],
      [20, 10],
    ],
  );
  assert.equal(sumStacks(spans, "gaps", { from: 0, to: 2000 }).total, 2000 - 1 - 2);
});

test("the sight stays inside the whole, whatever the address says", () => {
  assert.deepEqual(confine({ from: -500, to: 100 }, { from: 0, to: 1000 }), { from: 0, to: 600 });
  assert.deepEqual(
    ["5_5", "9_1", "a_b", "1e9_1e10", ""].flatMap((text) => parseStretch(text) ?? []),
    [],
  );
  assert.deepEqual(
    ticksOf({ from: 1.0000001e9, to: 1.00005e9 }, 3).map(({ title }) => title),
    ["1.000\u202f02 s", "1.000\u202f04 s"],
  );
});

test("the deepest dip is the low run around the least, and a level line has none", () => {
  const steps = { start_ms: 0, step_ms: 10 };
  assert.deepEqual(deepestDip([0.9, 0.3, 0.9, 0.2, 0.1, null, 0.9], steps), { fromMs: 30, toMs: 50 });
  for (const values of [[0.9, 0.85], [null], []]) assert.equal(deepestDip(values, steps), undefined);
});
