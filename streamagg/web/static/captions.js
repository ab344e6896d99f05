// What was asked, and what an answer leaves out, in words.

import { h } from "./dom.js";
import { readable } from "./expressions.js";
import { clip, count, number, rangeName, span, windowName } from "./format.js";
import * as kinds from "./kinds.js";
import { empty } from "./parts.js";
import { START } from "./view.js";

const LONGEST_FILTER = 120;

/** The parts of a table's definition that leave records or rows out. @param {Table} table */
export function conditions({ where, trailing, having }) {
  if (!(where || trailing || having)) return null;
  return h(
    "p.conditions",
    where && h("span", "where ", h("code", readable(where))),
    trailing &&
      h("span", { title: `It moves on every ${span(trailing.every)}` }, `the last ${span(trailing.size)}`),
    having && h("span", "having ", h("code", readable(having))),
  );
}

/** How a result differs from its whole table. `window` is the one that its rows are of, if so. */
export function asked(
  /** @type {Table} */ table,
  /** @type {Result} */ result,
  /** @type {Row?} */ window = null,
) {
  const { rollup, filter, search } = result.view;
  const groupName = (column) => (table.window && column === START ? "window" : column);
  const parts = [
    rollup && (rollup.length ? `rolled up by ${rollup.map(groupName).join(", ")}` : "rolled up to one row"),
    rollup && table.having && "a roll-up ignores the table’s having",
    filter.length > 0 && `where ${filter.map((text) => clip(text, LONGEST_FILTER)).join(", and ")}`,
    search && `keys that hold “${clip(search, LONGEST_FILTER)}”`,
    table.window && timeOf(table.window, result, window),
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {Windowing} windowing @param {Result} result */
function timeOf(windowing, { view, span: { windows, hasEarlier } }, window) {
  const { zone, kind } = windowing;
  const [first, last] = [windows[0]?.window_start, windows.at(-1)?.window_start];
  if (window) return `in the window of ${windowName(window.window_start, windowing)} ${zone}`;
  if (first) {
    const range = first === last ? windowName(first, windowing) : rangeName(first, last, windowing);
    return `${hasEarlier ? "the last " : ""}${count(windows.length, "window")}, ${range} ${zone}`;
  }
  if (view.last) return `in the last ${view.last}`;
  if (view.span === "latest") return kind === "session" ? "each key’s last session" : "in the latest window";
  const bounds = [view.since && `from ${view.since}`, view.until && `before ${view.until}`].filter(Boolean);
  return bounds.length > 0 && `starting ${bounds.join(" and ")}`;
}

/** How many rows there are on all pages, if that is known. @param {Result} result @param {Listing} listing */
export function totalOf({ view, shape, span }, { start, rows, hasMore }) {
  if (!hasMore) return start + rows.length;
  const hasSpan = kinds.hasSteps(shape) || Object.values(span.picks).some(Boolean);
  const isNarrowed = view.rollup || view.filter.length || view.search || shape.having || hasSpan;
  return isNarrowed ? null : Math.max(shape.rows, start + rows.length + 1);
}

const allOf = (n, noun) =>
  n === 1 ? `the only ${noun}` : n === 2 ? `both ${noun}s` : `all ${count(n, noun)}`;

/** Which rows a picture has: the first `size` of a page. @param {Result} result @param {Listing} listing */
export function whichRows(result, listing, size = listing.rows.length) {
  const { start, order } = listing;
  const total = totalOf(result, listing);
  const noun = kinds.hasSessions(result.shape) ? "session" : "row";
  if (size === total) return allOf(size, noun);
  const ofAll = total ? `of ${count(total, noun)}` : `${noun}s, and not the rest`;
  if (start) return `${number(start + 1)}–${number(start + size)} ${ofAll}`;
  const isRanked = order && !result.shape.by.includes(order.sort);
  const isNewest = noun === "session" && !isRanked && !order?.ascending;
  const end = isNewest ? "newest" : !isRanked ? "first" : order.ascending ? "least" : "top";
  return `the ${end} ${size} ${ofAll}${isRanked && order.sort !== result.column ? `, by ${order.sort}` : ""}`;
}

/** @param {Series} series */
export function whichKeys({ lines, keys, hasMoreKeys, isByPeak }) {
  if (keys === lines.length && !hasMoreKeys) return allOf(keys, "key");
  const ofAll = !hasMoreKeys
    ? `of ${keys} keys`
    : keys > lines.length
      ? `of over ${keys} keys`
      : "keys, and not the rest";
  return `the top ${lines.length} ${ofAll}${isByPeak ? ", by their greatest window" : ""}`;
}

/** @param {string | undefined} column @param {...unknown} parts */
export const caption = (column, ...parts) =>
  h(
    "p.caption",
    column && h("strong", column),
    parts.filter(Boolean).map((part) => h("span", part)),
  );

/** For an answer with no rows. @param {Result} result */
export function noRows({ view, shape, span: { windows } }) {
  if (view.search) return empty(`No key ${shape.having ? "that passes " : ""}here holds “${view.search}”`);
  if (view.filter.length || shape.having) return empty("Nothing passes");
  if (shape.trailing) return empty(`No rows in the last ${span(shape.trailing.size)}`);
  return empty(shape.rows || windows.length ? "No rows in this time" : "No rows yet");
}
