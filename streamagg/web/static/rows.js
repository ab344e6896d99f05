// A page of rows, which can be sorted, paged through and drilled into.

import { barsFor } from "./bars.js";
import { asked, caption, noRows, totalOf } from "./captions.js";
import { cell } from "./cells.js";
import { h } from "./dom.js";
import { downloads, downloadState } from "./downloads.js";
import { boundsName, count, number, windowName } from "./format.js";
import * as kinds from "./kinds.js";
import { MOST_ROWS } from "./listing.js";
import { go } from "./navigation.js";
import { icon, literal, picker, scroller, stepButton } from "./parts.js";
import { removedRows } from "./status.js";
import { EVERY, START, drilledInto, linkTo, narrowedTo } from "./view.js";
import { whenReady } from "./watch.js";

const LIST_ITEMS = 24;

/**
 * @param {Table} table @param {View} view
 * @param {{ value?: Result, error?: string, outdated: boolean }} watched
 */
export function rowsPanel(table, view, watched) {
  const { value: result, outdated } = watched;
  const listing = result?.listing;
  return h(
    "section.panel.rows",
    { "aria-label": "Rows", "aria-busy": outdated, class: result && kinds.isAlert(result.shape) && "alert" },
    h(
      "div.toolbar",
      h("div.heading", h("h2", "Rows"), result && listing && about(table, result, listing)),
      result && kinds.hasSteps(result.shape) && windowPicker(table, view, result),
      downloads(table, outdated ? undefined : listing?.picks),
    ),
    downloadState(),
    whenReady(
      watched,
      (shown) =>
        shown.listing && [
          shown.listing.rows.length ? scroller("Table", grid(table, shown, shown.listing)) : noRows(shown),
          removedRows(shown),
          pager(table, shown, shown.listing, outdated),
        ],
    ),
  );
}

/** @param {Table} table @param {Result} result @param {Listing} listing */
const about = (table, result, { window, rows }) => [
  caption(undefined, asked(table, result, window)),
  window && rows.length > 0 && finality(result.shape, { final: rows.every((row) => row.final) }),
];

/** With no grace, no window is ever final, and that goes without saying. @param {Table} table */
const finality = ({ window }, { final }) =>
  window?.grace !== null && h("span.tag", { class: !final && "open" }, final ? "final" : "open");

/** @param {Table} table @param {View} view @param {Result} result */
function windowPicker(table, view, { shape, span }) {
  const hasKeys = kinds.keysOf(shape).length > 0;
  const starts = new Set(span.windows.map((each) => each.window_start).reverse());
  if (/^\d{4}-.*T\d/.test(view.window)) starts.add(view.window);
  const options = [
    ...(hasKeys ? [["", "Newest window"]] : []),
    [EVERY, "Every window"],
    ...[...starts].map((start) => [start, windowName(start, shape.window)]),
  ];
  const value = view.window || (hasKeys ? "" : EVERY);
  return picker("Window", value, options, (window) => go(linkTo(table, view, { window })));
}

/** @param {Table} table @param {Result} result @param {Listing} listing */
function grid(table, result, { rows, start, order, scale, window }) {
  const { view, shape } = result;
  const [keys, measures] = [kinds.keysOf(shape), kinds.measuresOf(shape)];
  const columns = [...(window && keys.length ? keys : shape.by), ...kinds.aggregatesOf(shape)];
  const isTime = (column) => shape.window && column === START;
  const classOf = (column) =>
    isTime(column) ? "time" : keys.includes(column) ? "key" : measures.includes(column) ? "amount" : "other";
  const bar = scale && barsFor(scale.values);

  const heading = (column) => {
    const isSorted = column === order?.sort;
    const direction = isSorted ? (order?.ascending ? "ascending" : "descending") : null;
    const isSortable =
      order &&
      (isTime(column) ? kinds.hasSessions(shape) : keys.includes(column) || kinds.isScalar(shape, column));
    const noun = kinds.hasSessions(shape) ? "session" : "window";
    const name = h("span.name", isTime(column) ? `${noun} (${shape.window?.zone})` : column);
    const ascending = isSorted ? !order?.ascending : keys.includes(column);
    const onclick = () => go(linkTo(table, view, { sort: column, ascending }));
    return h(
      "th",
      { key: column, scope: "col", class: classOf(column), "aria-sort": direction },
      isSortable ? h("button", { onclick }, name, direction && icon(direction)) : name,
    );
  };
  const content = (row, column) => {
    if (keys.includes(column)) {
      const href = linkTo(table, view, narrowedTo(view, row, [column]));
      return h(
        "a",
        { href },
        literal(
          row[column],
          rows.map((each) => each[column]),
        ),
      );
    }
    if (!isTime(column)) return cell(shape, column, row[column], LIST_ITEMS);
    return [
      h("time", { title: `${row.window_start} to ${row.window_end}` }, boundsName(row, shape.window)),
      finality(shape, row),
    ];
  };
  const line = (row, index) => {
    const place = number(start + index + 1);
    const href = linkTo(table, view, drilledInto(table, result, row));
    const drill = { href, "aria-label": `Drill into row ${place}` };
    return h(
      "tr",
      { key: kinds.rowId(shape, row) },
      h("td.place", place),
      columns.map((column) => h("td", { class: classOf(column), "data-name": column }, content(row, column))),
      bar && h("td.bars", { "aria-hidden": true }, bar(row[scale.column])),
      h("td.drill", href !== linkTo(table, view) && h("a.button.quiet", drill, icon("next"))),
    );
  };
  const unseen = (name, text) => h(name, { scope: "col" }, h("span.unseen", text));
  const headings = [
    unseen("th.place", "Place"),
    columns.map(heading),
    bar && h("td.bars", { "aria-hidden": true }, measures.length > 1 && scale.column),
    unseen("th.drill", "Drill"),
  ];
  return h("table", h("thead", h("tr", headings)), h("tbody", rows.map(line)));
}

/** @param {Table} table @param {Result} result @param {Listing} listing */
function pager(table, result, listing, outdated) {
  const { rows, start, size, hasMore } = listing;
  if (!result.shape.by.length || !rows.length) return null;
  const [end, total] = [start + rows.length, totalOf(result, listing)];
  const range = `${number(start + 1)}–${number(end)}`;
  const said =
    end === MOST_ROWS
      ? `${range}, which is as far as pages go`
      : total
        ? `${range} of ${count(total, "row")}`
        : `${range}, and more`;
  const turn = (by) => () => {
    if (outdated) return;
    go(linkTo(table, result.view, { page: start / size + 1 + by }));
    const panel = document.querySelector(".rows");
    if (panel && panel.getBoundingClientRect().top < 0) panel.scrollIntoView();
  };
  return h(
    "div.pager",
    h("p", said),
    (start > 0 || hasMore) && [
      stepButton("previous", "Previous page", start > 0, turn(-1)),
      stepButton("next", "Next page", hasMore, turn(1)),
    ],
  );
}
