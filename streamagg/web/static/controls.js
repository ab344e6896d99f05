// The controls of a view: its key columns, its span of time, its search and its filters.

import { h } from "./dom.js";
import { reference } from "./expressions.js";
import { clip, span } from "./format.js";
import * as kinds from "./kinds.js";
import { go } from "./navigation.js";
import { icon, picker } from "./parts.js";
import { NO_SPAN, START, groupedBy, groupsOf, linkTo } from "./view.js";
import { NEWEST } from "./windows.js";

const LAST_SPANS = [60, 300, 900, 3600, 21_600, 86_400, 604_800, 2_592_000]; // seconds
const MOST_STEPS = 1000;
const LONGEST_CHIP = 200;
const BETWEEN = "between";

/** @param {Table} table @param {View} view */
export function controls(table, view) {
  const change = (changes, options) => go(linkTo(table, view, changes), options);
  const hasKeys = kinds.keysOf(table).some((column) => groupsOf(table, view).includes(column));
  const isChanged = linkTo(table, view) !== linkTo(table);
  const chip = (text) =>
    h(
      "li",
      { key: text },
      h("code", clip(text, LONGEST_CHIP)),
      h(
        "a",
        {
          href: linkTo(table, view, { filter: view.filter.filter((each) => each !== text) }),
          "aria-label": `Remove the filter ${text}`,
        },
        icon("close"),
      ),
    );
  return h(
    "section.panel.controls",
    { "aria-label": "View" },
    h("div.toolbar", grouping(table, view, change), table.window && timing(table.window, view, change)),
    h(
      "div.toolbar",
      hasKeys && searchBox(view, change),
      filterBox(table, view, change),
      view.filter.length > 0 && h("ul.filters", { "aria-label": "Filters" }, view.filter.map(chip)),
      isChanged && h("a.reset", { href: linkTo(table) }, "Reset"),
    ),
  );
}

/** Sessions share no windows, so a roll-up of them has none. @param {Table} table @param {View} view */
function grouping(table, view, change) {
  const groups = groupsOf(table, view);
  const toggle = (column) => {
    const isKept = groups.includes(column);
    const isSession = kinds.hasSessions(table) && column === START;
    const others = groups.filter((each) => each !== column && !(kinds.hasSessions(table) && each === START));
    const onclick = () =>
      change(groupedBy(table, view, isKept ? others : isSession ? table.by : [...others, column]));
    const name = isSession ? "session" : table.window && column === START ? "window" : column;
    return h(
      "button.toggle",
      { key: column, onclick, "aria-pressed": isKept, "aria-label": `Group by ${name}` },
      name,
    );
  };
  return h(
    "div.field",
    { role: "group", "aria-label": "Group by" },
    h("span.label", "Group by"),
    table.by.map(toggle),
  );
}

/** @param {Windowing} windowing @param {View} view */
function timing({ kind, every, zone }, view, change) {
  const isSession = kind === "session";
  const fits = (seconds) =>
    isSession || (seconds % every === 0 && seconds > every && seconds <= every * MOST_STEPS);
  const lasts = new Set(
    [...LAST_SPANS.filter(fits).map((seconds) => span(seconds)), view.last].filter(Boolean),
  );
  const options = [
    ["", isSession ? "All sessions" : `Last ${NEWEST} windows`],
    isSession ? ["latest", "Each key’s last session"] : ["all", "All windows"],
    ...[...lasts].map((last) => [`last ${last}`, `Last ${last}`]),
    [BETWEEN, "Between…"],
  ];
  const value = view.last ? `last ${view.last}` : view.since || view.until ? BETWEEN : view.span;
  const choose = (chosen) =>
    change({ ...NO_SPAN, ...(chosen.startsWith("last ") ? { last: chosen.slice(5) } : { span: chosen }) });
  const bound = (name, text) =>
    h("input", {
      "aria-label": text,
      title: `A time in ${zone}, unless it has an offset`,
      placeholder: `${text} 2026-03-29 12:00`,
      spellcheck: false,
      defaultValue: view[name],
      onchange({ target }) {
        change({ span: BETWEEN, window: "", [name]: target.value.trim() });
        target.form.reset(); // so that it follows the address again
      },
    });
  return h(
    "form.field.timing",
    h("span.label", "Time"),
    picker("Span of time", value, options, choose),
    value === BETWEEN && [bound("since", "From"), bound("until", "Before")],
  );
}

/** Typing makes one entry in the history, and not one for each letter. @param {View} view */
function searchBox({ search }, change) {
  const input = h("input", {
    type: "search",
    placeholder: "Search keys",
    "aria-label": "Search keys",
    maxlength: 1000,
    spellcheck: false,
    autocomplete: "off",
    value: search,
    oninput: ({ target }) => change({ search: target.value, window: "" }, { replace: Boolean(search) }),
  });
  return h("label.search", icon("search"), input, h("kbd", { "aria-hidden": true }, "/"));
}

/** @param {Table} table @param {View} view */
function filterBox(table, view, change) {
  const [measure] = kinds.measuresOf(table);
  const onsubmit = (event) => {
    event.preventDefault();
    const text = event.target.querySelector("input").value.trim();
    if (text) change({ filter: [...new Set([...view.filter, text])] });
    event.target.reset();
  };
  const input = h("input", {
    placeholder: measure
      ? `Add a filter, such as ${measure.endsWith(")") ? measure : reference(measure)} > 10`
      : "Add a filter",
    "aria-label": "Add a filter",
    enterkeyhint: "done",
    spellcheck: false,
    autocapitalize: "off",
    autocomplete: "off",
  });
  return h("form.search.filter", { onsubmit }, icon("filter"), input);
}
