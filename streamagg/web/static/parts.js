// Small pieces that many views share.

import { h } from "./dom.js";
import { clip, number, shorten } from "./format.js";
import { keysOf } from "./kinds.js";
import { isNumber, json, spell } from "./values.js";

const LONGEST_TEXT = 200;
const LONGEST_LABEL = 48;
const ICONS = {
  light:
    "M8 5a3 3 0 1 0 0 6 3 3 0 0 0 0-6M8 1v1.3M8 13.7V15M1 8h1.3M13.7 8H15M3 3l1 1M12 12l1 1M3 13l1-1M12 4l1-1",
  dark: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.5 10.5l3 3",
  download: "M8 2.5V10M5 7l3 3 3-3M3 13h10",
  close: "M4.5 4.5l7 7M11.5 4.5l-7 7",
  filter: "M2.5 4h11M4.5 8h7M6.5 12h3",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  previous: "M10 3.5 5.5 8l4.5 4.5",
  next: "M6 3.5 10.5 8 6 12.5",
  ascending: "M8 12.5v-9M4.5 7 8 3.5 11.5 7",
  descending: "M8 3.5v9M4.5 9 8 12.5 11.5 9",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: ICONS[name] }));

export const empty = (text) => h("p.empty", text);
export const problem = (error) => error && h("p.problem", { role: "alert" }, sentence(error));
export const sentence = (text) => text.replace(/^./, (c) => c.toUpperCase()).replace(/[^.?]$/, "$&.");

/** A key, or any other value that is not an amount. If it is long, it is told from the `others`. */
export function literal(value, others = [], room = LONGEST_TEXT) {
  const text = spell(value);
  const isCut = text.length > room;
  const title = isCut ? clip(text, 10 * LONGEST_TEXT) : null;
  const shown = isCut ? shorten(text, others.map(spell), room) : text;
  return h("bdi", { class: typeof value !== "string" && "literal", title }, shown);
}

/** A value that names something in a picture, where there is less room. */
export const label = (value, others) => literal(value, others, LONGEST_LABEL);

/** A float is rounded, and its title has it in full. */
export function amount(value) {
  if (!isNumber(value)) return literal(value);
  const isRounded = number(value).replaceAll(",", "") !== json(value);
  return h("span", { title: isRounded ? json(value) : null }, number(value));
}

/** The key of one of some rows. */
export const keyOf = (table, row, rows) =>
  keysOf(table).map((column, i) => [
    i > 0 && h("span.faint", " / "),
    label(
      row[column],
      rows.map((each) => each[column]),
    ),
  ]);

/** It is not `disabled`, which would drop the focus. */
export const stepButton = (name, text, isEnabled, action) =>
  h(
    "button",
    { onclick: () => isEnabled && action(), "aria-label": text, "aria-disabled": !isEnabled },
    icon(name),
  );

/** From `[value, text]`. */
export const picker = (name, value, options, choose) =>
  h(
    "select",
    { "aria-label": name, value, onchange: ({ target }) => choose(target.value) },
    options.map(([each, text]) => h("option", { key: each, value: each }, text)),
  );

export const masthead = (title, about, items) =>
  h("header.masthead", h("div", h("h1", { tabindex: -1 }, title), about), facts(items));

/** Labelled figures, from `[label, value, tone]`. */
export const facts = (items) =>
  h(
    "dl.facts",
    items.map(([label, value, tone]) => h("div", { class: tone }, h("dt", label), h("dd", value))),
  );

/** What scrolls can be reached by keyboard. */
export const scroller = (label, content) =>
  h("div.scroller", { tabindex: 0, role: "group", "aria-label": label }, content);
