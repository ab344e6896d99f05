// The page of a table's rejected records, the newest first.

import { tableUrl } from "./api.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { empty, masthead } from "./parts.js";
import { visible } from "./values.js";
import { linkTo } from "./view.js";
import { watch, whenReady } from "./watch.js";

// A record may be counted a moment before it reaches the rejected topic.
const CHECKED_EVERY = 5000;

/** @param {Table} table @param {number} [after] */
export const rejectedLink = (table, after) => `${linkTo(table)}/rejected${after ? `?after=${after}` : ""}`;

/** @param {Table} table @param {URLSearchParams} parameters */
export function rejectedPage(table, parameters) {
  const after = parameters.get("after");
  const version = after ?? `${table.rejected} ${Math.floor(performance.now() / CHECKED_EVERY)}`;
  const watched = watch(`rejected ${table.name}`, after, version, (get) =>
    get(tableUrl(table, { after }, "/rejected")),
  );
  const about = h(
    "p",
    "The records that ",
    h("a", { href: linkTo(table) }, table.name),
    " could not count, the newest first.",
  );
  const areAll = (records) => !after && records.length >= table.rejected;
  const show = ({ records, next }) => [
    records.length ? h("ol.rejects", records.map(entry)) : empty(nothing(table, after, next)),
    h(
      "div.pager",
      h("p", records.length > 0 && !next && !areAll(records) && "These are the oldest that are kept."),
      after && h("a.button", { href: rejectedLink(table) }, "Newest"),
      next && h("a.button", { href: rejectedLink(table, next) }, "Older"),
    ),
  ];
  return [
    masthead("Rejected records", about, [["Rejected", number(table.rejected), table.rejected > 0 && "warn"]]),
    h(
      "section.panel.rejected",
      { "aria-label": "Rejected records", "aria-busy": watched.outdated },
      whenReady(watched, show),
    ),
  ];
}

function nothing(table, after, next) {
  if (next) return "The records on this page are all of other tables";
  return after
    ? "No older ones are kept"
    : table.rejected
      ? "None of them is kept"
      : "No record has been rejected";
}

const entry = ({ place, cause, key, text, whole }) =>
  h(
    "li",
    { key: `${place} ${cause}` },
    h("p.cause", visible(cause)),
    h("code.where", visible(place)),
    key !== null && h("p.note.message-key", "Key ", h("code", visible(key))),
    text
      ? h("pre", visible(text), !whole && h("span.faint", " … and more"))
      : h("p.note", text === null ? "A tombstone" : "An empty record"),
  );
