// The page of a table: the controls, a picture, the rows, and how to get them from a program.

import { watchResult } from "./asking.js";
import { conditions } from "./captions.js";
import { commandsPanel } from "./commands.js";
import { controls } from "./controls.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import * as kinds from "./kinds.js";
import { go } from "./navigation.js";
import { strip, vitals } from "./partitions.js";
import { masthead, picker } from "./parts.js";
import { isOneRow, onlyRow, picture } from "./pictures.js";
import { rowsPanel } from "./rows.js";
import { alertTag, failedResults, isHeld, statusTag, unavailable } from "./status.js";
import { NO_SPAN, linkTo } from "./view.js";
import { between } from "./windows.js";

/** @param {Table} table @param {View} view */
export function tablePage(table, view) {
  const watched = table.status === "live" ? watchResult(table, view, { isCard: false }) : null;
  const result = watched?.value;
  const about = [h("p", h("code", kinds.definitionOf(table))), conditions(table), failedResults(table)];
  const title = [table.name, statusTag(table), alertTag(result)];
  const rowCount = [table.having ? "Rows tested" : "Rows", number(table.rows)];
  return [
    masthead(title, about, isHeld(table) ? [rowCount, ...vitals([table])] : []),
    !watched && h("section.panel", { "aria-label": "Status" }, unavailable(table)),
    watched && [
      table.by.length > 0 && controls(table, view),
      result && picturePanels(table, view, result, watched.outdated),
      rowsPanel(table, view, watched),
      result?.listing && commandsPanel(table, result.listing, watched.outdated),
    ],
    isHeld(table) && strip(table),
  ];
}

/** @param {Table} table @param {View} view @param {Result} result */
function picturePanels(table, view, result, outdated) {
  const choose = (windows) => {
    const span = { ...NO_SPAN, ...between(table, windows[0], windows.at(-1)) };
    go(linkTo(table, view, windows.length > 1 ? span : { window: windows[0].window_start }));
  };
  const panel = (name, content, ...tools) =>
    content &&
    h(
      "section.panel.stage",
      { key: name, "aria-label": name, "aria-busy": outdated },
      h("div.body", tools, content),
    );
  const columns = kinds.drawableOf(result.shape);
  const hasChoice =
    columns.length > 1 && result.shape.by.length > 0 && (result.shape.window || !isOneRow(result));
  const chosen = columns.includes(view.column) ? view.column : columns[0];
  const options = columns.map((column) => [column, column]);
  const choice =
    hasChoice && picker("Column to draw", chosen, options, (column) => go(linkTo(table, view, { column })));
  const hint =
    result.series?.lines.length &&
    h("p.note.hint", "Click a window for its rows, or drag across a span of time.");
  const drawing = picture(table, result, { large: true, choose });
  const hasOwnPanel = isOneRow(result) && (result.series || kinds.hasSessions(result.shape));
  return [
    panel("Picture", drawing && [drawing, hint || null], choice),
    panel("Row", hasOwnPanel && onlyRow(table, result, { large: true })),
  ];
}
