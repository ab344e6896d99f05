// Ranked bars.

import { h } from "./dom.js";
import { amount } from "./parts.js";
import { extent, scale } from "./plot.js";
import { isNumber } from "./values.js";

/** A way to draw any of these values as a bar from their common zero. A null has none. */
export function barsFor(values) {
  const range = extent([0, ...values.filter(isNumber)]);
  const place = range[0] === range[1] ? () => 0 : scale(range, [0, 100]);
  return (value) => {
    const [from, to] = extent([place(0), place(isNumber(value) ? value : 0)]);
    const style = { left: `${from}%`, width: `${to - from}%` };
    return h("span.track", h("span.bar", { class: value < 0 && "negative", style }));
  };
}

/** From `{ id, label, value }`, in order. */
export function rankedBars(items) {
  const bar = barsFor(items.map((item) => item.value));
  const line = ({ id, label, value }) =>
    h("li", { key: id }, h("span.name", label), bar(value), h("span.amount", amount(value)));
  return h("ol.ranking", items.map(line));
}
