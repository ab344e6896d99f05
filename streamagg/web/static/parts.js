// Small pieces that many views share.

import { h } from "./dom.js";
import { clip, number } from "./format.js";
import { keysOf } from "./kinds.js";
import { isNumber, json, spell } from "./values.js";

const LONGEST_TEXT = 200;
const ICONS = {
  light: "M8 5a3 3 0 1 0 0 6 3 3 0 0 0 0-6M8 1v1.3M8 13.7V15M1 8h1.3M13.7 8H15M3 3l1 1M12 12l1 1M3 13l1-1M12 4l1-1",
  dark: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.5 10.5l3 3",
  download: "M8 2.5V10M5 7l3 3 3-3M3 13h10",
  previous: "M10 3.5 5.5 8l4.5 4.5",
  next: "M6 3.5 10.5 8 6 12.5",
  ascending: "M8 12.5v-9M4.5 7 8 3.5 11.5 7",
  descending: "M8 3.5v9M4.5 9 8 12.5 11.5 9",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: ICONS[name] }));

export const linkTo = (table) => `#/tables/${table.name}`;
export const empty = (text) => h("p.empty", text);
export const problem = (error) => error && h("p.problem", { role: "alert" }, sentence(error));
export const sentence = (text) => text.replace(/^./, (c) => c.toUpperCase()).replace(/[^.?]$/, "$&.");

/** A key, or any other value that is not an amount. */
export function literal(value) {
  const text = spell(value);
  const title = text.length > 24 ? clip(text, 10 * LONGEST_TEXT) : null;
  return h("bdi", { class: typeof value !== "string" && "literal", title }, clip(text, LONGEST_TEXT));
}

/** A float is rounded, and shows in full on hover. */
export function amount(value) {
  if (!isNumber(value)) return literal(value);
  return h("span", { title: Number.isInteger(value) ? null : json(value) }, number(value));
}

export const keyOf = (table, row) =>
  keysOf(table).map((column, i) => [i > 0 && h("span.faint", " / "), literal(row[column])]);

/** Labelled figures, from `[label, value, tone]`. */
export const facts = (items) =>
  h(
    "dl.facts",
    items.map(([label, value, tone]) => h("div", { class: tone }, h("dt", label), h("dd", value))),
  );

/** What scrolls can be reached by keyboard. */
export const scroller = (label, content) =>
  h("div.scroller", { tabindex: 0, role: "group", "aria-label": label }, content);
