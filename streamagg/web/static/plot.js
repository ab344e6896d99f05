// Scales, axes and paths.

import { h } from "./dom.js";
import { marks } from "./format.js";
import { float } from "./values.js";

export const CHARACTER = 6.4; // pixels, of a label
export const COLOURS = 6;
export const colour = (index) => `colour-${index % COLOURS}`;

export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values.map(float)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return [low, high];
}

/** Half of a range's length, since the whole may be past every float. */
export const reach = (/** @type {number[]} */ [low, high]) => high / 2 - low / 2;

/** @param {number[]} range @param {number[]} pixels */
export function scale(range, [start, end]) {
  if (!reach(range)) return () => (start + end) / 2;
  return (value) => start + (end - start) * (reach([range[0], float(value)]) / reach(range));
}

/** About so many round values in a range, with their labels. */
export function ticks(/** @type {number[]} */ [low, high], about, least = 0) {
  const rough = Math.max(least, (reach([low, high]) / Math.max(about, 2)) * 2);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((each) => each * power * 1.25 >= rough) ?? 10);
  const first = Math.ceil(low / step);
  const length = Math.min(50, Math.floor(high / step) - first + 1) || 0;
  const all = Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(15)) || 0);
  const values = [...new Set(all)];
  return marks(values).map((label, i) => ({ value: values[i], label }));
}

export const gutter = (ticks) => 10 + CHARACTER * Math.max(2, ...ticks.map((t) => t.label.length));

export const rules = (ticks, y, /** @type {number[]} */ [left, right]) =>
  ticks.map(({ value, label }) =>
    h(
      "g.tick",
      { key: value, class: !value && "zero", transform: `translate(0 ${crisp(y(value))})` },
      h("line", { x1: left, x2: right }),
      h("text", { x: left - 8, dy: "0.33em", "text-anchor": "end" }, label),
    ),
  );

export const crisp = (pixel) => Math.round(pixel) + 0.5;
export const path = (points) =>
  points.map(([x, y], i) => `${i ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");
