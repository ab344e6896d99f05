// Sessions, as stretches of one line of time.

import { h } from "./dom.js";
import { boundsName, moment } from "./format.js";
import { rowId } from "./kinds.js";
import { amount, keyOf } from "./parts.js";
import { scale } from "./plot.js";

/** @param {Result} result @param {Row[]} rows */
export function timeline({ shape, column }, rows) {
  const windowing = /** @type {Windowing} */ (shape.window);
  const times = rows.flatMap((row) => [row.window_start, row.window_end]);
  times.sort((a, b) => Date.parse(a) - Date.parse(b));
  const ends = [times[0], times.at(-1)];
  const place = scale(ends.map(Date.parse), [0, 100]);
  const isOpen = (row) => windowing.grace !== null && !row.final;
  const line = (row) => {
    const [from, to] = [row.window_start, row.window_end].map((each) => place(Date.parse(each)));
    const style = { left: `${from}%`, width: `${to - from}%` };
    return h(
      "li",
      { key: rowId(shape, row) },
      h("span.name", keyOf(shape, row, rows)),
      h(
        "span.track",
        { title: boundsName(row, windowing) },
        h("span.bar", { class: isOpen(row) && "open", style }),
      ),
      h("span.amount", column && amount(row[column])),
    );
  };
  const [first, last] = ends.map((each) => moment(each, windowing));
  const end = ({ day, time }, hasDay) => h("span", time, hasDay && [h("br"), day]);
  return [
    h(
      "ol.ranking.timeline",
      rows.map(line),
      h("li", { "aria-hidden": true }, h("p.ends", end(first, true), end(last, last.day !== first.day))),
    ),
    rows.some(isOpen) &&
      h(
        "ul.legend",
        h("li", h("i.swatch"), "final"),
        h("li", h("i.swatch.maybe"), "open"),
        h("li.aside", windowing.zone),
      ),
  ];
}
