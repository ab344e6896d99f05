// Expressions, as the server spells them and reads them.

import { json } from "./values.js";

const TEXT = String.raw`"(?:[^"\\]|\\.)*"`;
const TEXT_OR_BRACKET = new RegExp(`${TEXT}|[()]`, "g");
const OPERAND = new RegExp(String.raw`field\(${TEXT}\)|${TEXT}|\w+\(?`, "g");
const EQUALITY = new RegExp(
  String.raw`^(?:(\w+)|field\((${TEXT})\)) (?:is None|== (?:${TEXT}|true|false|-?\d[\d.e+-]*))$`,
);
const BARE_NAME = /^(?!(and|or|not|in|is|if|else|None|True|False|null|true|false)$)[A-Za-z]\w*$/;

/** What follows the bracket that closes the first one. */
function afterBrackets(text) {
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(TEXT_OR_BRACKET)) {
    if (token === "(") depth += 1;
    if (token === ")" && --depth === 0) return text.slice(index + 1);
  }
  return text;
}

/** The function that is the whole of an expression, as in `sum(a)` but not in `sum(a) / n`. */
export function calledBy(text) {
  const name = /^(\w+)\(/.exec(text)?.[1];
  return name && /^($| where )/.test(afterBrackets(text)) ? name : undefined;
}

/** Without the brackets around the whole. */
export const readable = (text) => (text.startsWith("(") && !afterBrackets(text) ? text.slice(1, -1) : text);

export const reference = (column) => (BARE_NAME.test(column) ? column : `field(${json(column)})`);

export const mentions = (text, column) => [...(text.match(OPERAND) ?? [])].includes(reference(column));

/** The filter that picks the rows with this value in a column. */
export const equality = (column, value) =>
  `${reference(column)} ${value === null ? "is None" : `== ${json(value)}`}`;

/** The column of a filter that `equality` could have written, or else empty text. */
export function testedColumn(filter) {
  const [, bare = "", quoted] = EQUALITY.exec(filter) ?? [];
  try {
    return quoted ? JSON.parse(quoted) : bare;
  } catch {
    return "";
  }
}
