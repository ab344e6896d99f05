// An aggregate's value, in the room of one line.

import { h } from "./dom.js";
import { cents, clip, count, number } from "./format.js";
import { hasCents, kindOf } from "./kinds.js";
import { briefMajority } from "./majority.js";
import { amount, label, literal } from "./parts.js";
import { isNumber, isStructured, json } from "./values.js";

const LONGEST_JSON = 4000;
const GISTS = {
  hull: (vertices) => count(vertices.length, "vertex", "vertices"),
  diameter: ({ length }) => (length === null ? "no points" : `length ${number(length)}`),
  msf: ({ weight, edges }) => `weight ${number(weight)}, ${count(edges.length, "edge")}`,
};

/** A list shows `most` of its items. */
export function cell(table, column, value, most = 0) {
  const kind = kindOf(table, column);
  if (isNumber(value) && hasCents(table, column)) return h("span", cents(value));
  if (!isStructured(value)) return kind === "number" ? amount(value) : literal(value);
  if (kind === "majority") return briefMajority(value);
  if (kind === "frequent") {
    const values = value.slice(0, most).map(([each]) => each);
    return chips(value, most, ([each, n]) => [label(each, values), h("small", number(n))]);
  }
  if (Object.hasOwn(GISTS, kind)) return folded(GISTS[kind](value), value);
  if (Array.isArray(value)) return chips(value, most, (each) => item(each, value.slice(0, most)));
  return folded(h("code", clip(json(value, 80), 80)), value);
}

export const item = (value, others = []) =>
  isStructured(value)
    ? h("code", clip(json(value, 200), 200))
    : label(
        value,
        others.filter((each) => !isStructured(each)),
      );

function chips(items, most, show) {
  const rest = items.length - most;
  return h(
    "ul.chips",
    items.slice(0, most).map((each) => h("li", show(each))),
    rest > 0 && h("li.more", `+${number(rest)} more`),
    !items.length && h("li.more", "none"),
  );
}

function folded(gist, value) {
  const text = json(value, LONGEST_JSON);
  return h(
    "details",
    h("summary", gist),
    h("code.whole", clip(text, LONGEST_JSON)),
    text.length > LONGEST_JSON && h("p.note", "Download the table for the rest."),
  );
}
