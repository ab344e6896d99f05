// The overview: a card for each table.

import { watchResult } from "./asking.js";
import { conditions } from "./captions.js";
import { h } from "./dom.js";
import { bytes, count, number, rate } from "./format.js";
import * as kinds from "./kinds.js";
import { go } from "./navigation.js";
import { strip, vitals } from "./partitions.js";
import { masthead, picker } from "./parts.js";
import { picture } from "./pictures.js";
import { isBehind, rateOf } from "./rates.js";
import { rejectedLink } from "./rejected.js";
import { alertTag, failedResults, isHeld, removedRows, statusTag, unavailable } from "./status.js";
import { linkTo, viewOf } from "./view.js";
import { whenReady } from "./watch.js";

const COLUMNS = 6; // of the grid
const CARD_REMOVED = 2;

/** @param {Table[]} tables @param {URLSearchParams} parameters */
export function overview(tables, parameters) {
  const picked = tables.find(({ name }) => name === parameters.get("partitions"));
  const table = picked ?? tables.find((each) => each.rejected || each.late || each.missing) ?? tables[0];
  const names = tables.map(({ name }) => [name, name]);
  const choice = picker("Table", table.name, names, (name) => go(`#/?partitions=${name}`, { replace: true }));
  const topics = new Set(tables.map((each) => each.topic));
  const about = `${count(tables.length, "table")} from ${count(topics.size, "topic")}`;
  const widths = widthsOf(tables);
  return [
    masthead("Overview", h("p", about), vitals(tables.filter(isHeld))),
    h(
      "div.cards",
      tables.map((each, i) => card(each, widths[i])),
    ),
    strip(table, tables.length > 1 && choice),
  ];
}

/** Cards go two or three to a row, so that none is left alone. A drawing gets the more room. */
function widthsOf(tables) {
  const isWide = (table) => kinds.hasSteps(table) || kinds.shapesOf(table).length > 0;
  const outweighs = (one, other) => kinds.hasSteps(one) && !isWide(other);
  const widths = [];
  while (widths.length < tables.length) {
    const rest = tables.slice(widths.length);
    const [a, b] = rest;
    if (rest.length === 1) widths.push(COLUMNS);
    else if (rest.length === 3 || (rest.length > 4 && !rest.slice(0, 3).some(isWide))) widths.push(2, 2, 2);
    else widths.push(...(outweighs(a, b) ? [4, 2] : outweighs(b, a) ? [2, 4] : [3, 3]));
  }
  return widths;
}

/** @param {Table} table */
function card(table, width) {
  const watched = table.status === "live" ? watchResult(table, viewOf(), { isCard: true }) : null;
  const show = (result) => [
    picture(table, result, { large: false }),
    kinds.isAlert(table) && removedRows(result, CARD_REMOVED),
  ];
  const drawn = kinds.keysOf(table).length || table.window ? watched?.value?.column : undefined;
  const definition = kinds.definitionOf(table, drawn === undefined ? undefined : [drawn]);
  return h(
    "section.panel.card",
    {
      key: table.name,
      class: kinds.isAlert(table) && "alert",
      style: { "--width": width },
      "aria-label": table.name,
      "aria-busy": watched?.outdated,
    },
    h(
      "header",
      h("h2", h("a", { href: linkTo(table) }, table.name)),
      statusTag(table),
      alertTag(watched?.value),
    ),
    h("div.definition", h("code", definition), conditions(table), failedResults(table)),
    h("div.body", watched ? whenReady(watched, show) : unavailable(table)),
    isHeld(table) && footer(table),
  );
}

/** @param {Table} table */
function footer(table) {
  const trouble = (n, word) => n > 0 && h("span.warn", `${number(n)} ${word}`);
  return h(
    "footer",
    table.by.length > 0 && h("span", count(table.rows, "row"), table.having && " tested"),
    h("span", `${bytes(table.state_bytes)} of state`),
    isBehind(table.lag, rateOf(table)) && trouble(table.lag, "behind"),
    table.rejected > 0 && h("a.warn", { href: rejectedLink(table) }, `${number(table.rejected)} rejected`),
    trouble(table.late, "late"),
    trouble(table.missing, "missing"),
    h("span.pace", rate(rateOf(table))),
  );
}
