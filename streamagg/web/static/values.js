// Values as the tables hold them. An integer past 2^53 is a BigInt, so that it stays exact, and a
// decimal that no float spells is a LongDecimal.

const LONG_NUMBER = /[\d.]{16}/;
export const UNSEEN = /[\p{Cc}\p{Zl}\p{Zp}\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/gu;
const MISTAKABLE = /^(null|true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|)$|^["\s]|\s$|\s\s/;

export class LongDecimal extends Number {
  constructor(digits) {
    super(digits);
    this.toString = () => digits;
  }
}

export const isNumber = (value) =>
  typeof value === "number" || typeof value === "bigint" || value instanceof LongDecimal;
export const isStructured = (value) => typeof value === "object" && value !== null && !isNumber(value);
const isPastIntegers = (value) => typeof value === "number" && Math.abs(value) >= 2 ** 53;

export function parse(text) {
  if (!LONG_NUMBER.test(text)) return JSON.parse(text); // many times as fast
  return JSON.parse(text, (_, value, /** @type {any} */ context = undefined) => {
    const source = typeof value === "number" ? context?.source : undefined;
    if (isPastIntegers(value) && /^-?\d+$/.test(source)) return BigInt(source);
    const isLong = /^-?\d+\.\d+$/.test(source) && source.length > 16;
    const isRounded = isLong && source.replace(/\.?0+$/, "") !== String(value);
    return isRounded ? new LongDecimal(source) : value;
  });
}

/** As JSON. It stops soon after `room` characters. */
export function json(value, room = Infinity) {
  if (typeof value === "bigint" || value instanceof LongDecimal) return String(value);
  if (isPastIntegers(value)) return value.toExponential(); // never as a rounded integer
  if (!isStructured(value)) return visible(JSON.stringify(value));
  const isList = Array.isArray(value);
  let text = "";
  for (const [name, each] of isList ? value.entries() : Object.entries(value)) {
    if (text.length > room) break;
    text += (text && ", ") + (isList ? "" : `${json(name)}: `) + json(each, room - text.length);
  }
  return isList ? `[${text}]` : `{${text}}`;
}

const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** With an escape for each character that would not show, or would turn the text around. */
export const visible = (text) => text.replace(UNSEEN, escaped);

/** Text is bare, unless it could be taken for something else: `1` is a number and `"1"` is text. */
export function spell(value) {
  const isPlain = typeof value === "string" && !MISTAKABLE.test(value) && value.search(UNSEEN) < 0;
  return isPlain ? value : json(value);
}

/** The nearest finite float, to draw with. */
export const float = (value) => Math.max(-Number.MAX_VALUE, Math.min(Number.MAX_VALUE, Number(value)));

/** The tables' own order: null, false, true, numbers, text. */
export function compare(a, b) {
  const rank = (v) => (v === null ? 0 : typeof v === "boolean" ? 1 : isNumber(v) ? 2 : 3);
  return rank(a) - rank(b) || (a < b ? -1 : a > b ? 1 : 0);
}

export const sum = (numbers) => numbers.reduce((total, each) => total + float(each), 0);
