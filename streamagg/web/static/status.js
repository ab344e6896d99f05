// How a table stands: whether it can be read, whether its alert is firing, and which rows have left it.

import { totalOf } from "./captions.js";
import { h } from "./dom.js";
import { boundsName, clock, count, number, percent } from "./format.js";
import { isAlert, keysOf, rowId } from "./kinds.js";
import { keyOf, problem } from "./parts.js";
import { float, sum } from "./values.js";

const TONES = { building: "warn", paused: "warn", stopped: "bad" };

/** @param {Table} table */
export const statusTag = ({ status }) => status !== "live" && h("span.tag", { class: TONES[status] }, status);

/** A paused table may be on no worker, and then its summary has no rows and no position. */
export const isHeld = (/** @type {Table} */ table) => table.status !== "paused" || table.state_bytes > 0;

/** What stands in for the rows of a table that is not live. A read of them would wait, or fail. */
export function unavailable(/** @type {Table} */ table) {
  const notice = (title, ...more) => h("div.unavailable", h("p", h("strong", title)), more);
  if (table.status === "stopped") return notice("This table has stopped", problem(table.stopped));
  if (table.status === "paused") {
    const why = "Some workers do not have it. It goes on from where it is once they all run the same job.";
    return notice("This table is paused", h("p.faint", why), isHeld(table) && progress(table));
  }
  const why = "It is reading the topic’s earlier records. Its rows will show once it has caught up.";
  return notice("This table is being built", h("p.faint", why), progress(table));
}

/** Such a null would otherwise pass for a value. @param {Table} table */
export const failedResults = ({ failed_results: columns }) =>
  columns.length > 0 &&
  h(
    "p.note",
    h("span.warn", `A null in ${columns.join(" or ")} may be a failure, as its aggregator’s result has raised.`),
    " The workers’ logs name the key.",
  );

/** @param {Table} table */
function progress({ partitions, lag }) {
  const done = sum(partitions.map(({ start, offset }) => Math.max(0, float(offset) - float(start))));
  if (lag === null) return h("p.note", `It has read ${count(done, "offset")}.`);
  const all = done + float(lag);
  const share = all ? done / all : 1;
  return [
    h(
      "span.track",
      { role: "progressbar", "aria-label": "Offsets read", "aria-valuenow": Math.floor(100 * share) },
      h("span.bar", { style: { left: 0, width: `${100 * share}%` } }),
    ),
    h("p.note", `${number(done)} of ${count(all, "offset")}, ${percent(share)}`),
  ];
}

/** Only an answer that has all of an alert's rows can say that it is not firing. */
export function alertTag(/** @type {Result | undefined} */ result) {
  if (!result?.listing || !isAlert(result.shape) || result.view.filter.length || result.view.search)
    return null;
  const { listing } = result;
  const total = totalOf(result, listing);
  if (total === 0) return h("span.tag.good", "not firing");
  return h("span.tag.bad", `${total ?? `over ${listing.start + listing.rows.length}`} firing`);
}

/** The rows that have left an answer while the reader was looking at it. @param {Result} result */
export function removedRows({ shape, listing }, most = Infinity) {
  if (!listing?.removed.length) return null;
  const rows = listing.removed.map((each) => each.row);
  const line = ({ row, time }) =>
    h(
      "li",
      { key: rowId(shape, row) },
      h(
        "s",
        keysOf(shape).length ? keyOf(shape, row, rows) : "The row",
        shape.window && ` ${boundsName(row, shape.window)}`,
      ),
      ` ${isAlert(shape) ? "cleared" : "left"} at ${clock(time)}`,
    );
  return h("ul.removed", { "aria-label": "Removed rows" }, listing.removed.slice(0, most).map(line));
}
