// Numbers, sizes and times, for reading.

import { LongDecimal } from "./values.js";

export const NONE = "–";
const MOST_DECIMALS = 8;
const MEAN_MONTH = 2_629_746; // seconds, as the server counts one

const formatter = (options) => new Intl.NumberFormat("en-US", options).format;
const rounders = Array.from({ length: MOST_DECIMALS + 1 }, (_, n) => formatter({ maximumFractionDigits: n }));
const decimals = (value, most) => rounders[most](value);
const withTwoPlaces = formatter({ minimumFractionDigits: 2 });
const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });

/** An integer in full, and a float rounded, but never so that it looks like a whole number. */
export function number(value) {
  if (value == null) return NONE;
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return decimals(value || 0, 0);
  const size = Math.abs(value);
  const isLong = value instanceof LongDecimal;
  if ((size >= 2 ** 53 && !isLong) || size < 1e-4) return value.toExponential(3);
  const exact = isLong ? String(value) : value;
  const usual = size < 10 ? 3 - Math.floor(Math.log10(size)) : 2;
  for (let digits = usual; digits <= MOST_DECIMALS; digits++) {
    if (decimals(exact, digits).includes(".")) return decimals(exact, digits);
  }
  return `${/\.\d*[1-9]/.test(exact) ? "≈" : ""}${decimals(exact, 0)}`;
}

export const cents = (value) => withTwoPlaces(/** @type {any} */ (String(value)));

/** The labels of an axis: as short as they can be while they stay true. */
export function marks(values) {
  const fits = (digits) => values.every((value) => Number(value.toPrecision(digits)) === value);
  const isPlain = values.every((v) => !v || (Math.abs(v) < 1e15 && Math.abs(v) > 1e-6));
  if (!isPlain) return values.map((value) => (value ? value.toExponential() : "0"));
  return values.map(fits(3) ? compact : String);
}

export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const clip = (text, room) =>
  text.length > room ? `${text.slice(0, room - 1).replace(/[\ud800-\udbff]$/, "")}…` : text;

/** Rounding never takes it to none, to half or to all. */
export function percent(share) {
  const text = (100 * share).toFixed(1);
  const isFalse = ["0.0", "50.0", "100.0"].includes(text) && Number(text) !== 100 * share;
  return `${!isFalse ? "" : 100 * share > Number(text) ? ">" : "<"}${text}%`;
}

/** A long text keeps the part that tells it from the others. */
export function shorten(text, others, room) {
  if (text.length <= room) return text;
  const shared = (other) => {
    let length = 0;
    while (length < text.length && text[length] === other[length]) length++;
    return length;
  };
  const differsAt = Math.max(0, ...others.filter((other) => other !== text).map(shared));
  if (differsAt < room - 4) return clip(text, room);
  const head = clip(text, Math.floor(room / 3));
  const from = Math.min(differsAt - 4, text.length - room + head.length);
  return head + clip(text.slice(from).replace(/^[\udc00-\udfff]/, ""), room - head.length);
}

export function rate(perSecond) {
  if (perSecond == null) return NONE;
  return `${perSecond && perSecond < 10 ? perSecond.toFixed(1) : compact(perSecond)}/s`;
}

export function bytes(size) {
  if (size == null) return NONE;
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function span(seconds, kind) {
  if (kind === "months") return `${seconds / MEAN_MONTH}mo`;
  const units = Object.entries({ d: 86400, h: 3600, m: 60, s: 1 });
  const [unit, size] = units.find(([, size]) => seconds % size === 0) ?? ["ms", 0.001];
  return `${Math.round(seconds / size)}${unit}`;
}

/** The reader's own clock. */
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

/** The parts of a window's start or end, which the server spells in the table's zone. */
export function moment(text, { size, every, kind }) {
  const [, day, time] = /^(.*)T([\d:.]+)/.exec(text) ?? [];
  if (kind === "session") return { day, time: size < 1 ? time : time.slice(0, 8) };
  return { day, time: size % 60 || every % 60 ? time : time.slice(0, 5) };
}

export function windowName(start, window) {
  const { day, time } = moment(start, window);
  const isWholeDays = window.kind === "months" || (window.kind === "fixed" && !(window.every % 86400));
  return isWholeDays ? day : `${day} ${time}`;
}

/** From one time to another, whose day is told only if it differs. */
export function rangeName(from, to, window) {
  const [first, second] = [from, to].map((each) => windowName(each, window));
  const { day } = moment(from, window);
  return `${first} to ${second.startsWith(`${day} `) ? second.slice(day.length + 1) : second}`;
}

/** A session has an end of its own. */
export const boundsName = (row, window) =>
  window.kind === "session"
    ? rangeName(row.window_start, row.window_end, window)
    : windowName(row.window_start, window);
