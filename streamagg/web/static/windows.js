// Finding the span of time that a view covers, and the windows in it that have rows.

import { Refusal } from "./api.js";
import { number } from "./format.js";
import { hasSteps, keysOf } from "./kinds.js";
import { START, groupsOf, keyFilters } from "./view.js";

export const NEWEST = 48; // windows, unless a span is chosen
const MOST_DRAWN = 1000;
const MOST_LISTED = 20_000;

export const startOf = (row) => Date.parse(row.window_start);
const iso = (time) => new Date(time).toISOString();

/** The bounds that pick the windows from one row's to another's. @param {Table} table */
export function between(table, first, last = first) {
  const overlaps = table.window?.size !== table.window?.every;
  return { since: first.window_start, until: overlaps ? iso(startOf(last) + 1) : last.window_end };
}

/** @param {Table} table @param {View} view @param {Read} read @returns {Promise<Span>} */
export async function readSpan(table, view, read) {
  const { since, until, last } = view;
  const picks = table.window ? { since, until, last, latest: view.span === "latest" } : {};
  const isChosen = Boolean(since || until || last || view.span);
  if (!hasSteps(table) || (isChosen && !groupsOf(table, view).includes(START))) {
    return { picks, windows: [], hasEarlier: false };
  }
  if (!isChosen) return readNewest(table, view, read);
  const { rows, next } = await readWindows(table, view, read, picks);
  if (next) throw new Refusal(`this span has over ${number(MOST_LISTED)} windows; choose a shorter one`, 400);
  return { picks, windows: rows.slice(-MOST_DRAWN), hasEarlier: rows.length > MOST_DRAWN };
}

/**
 * The last few steps are cheap to read. If most are empty, as after a record from the future or in
 * a search for a key of long ago, the windows before them are listed too.
 * @param {Table} table @param {View} view @param {Read} read @returns {Promise<Span>}
 */
async function readNewest(table, view, read) {
  const rollup = table.having ? [START] : null;
  const [latest] = (await read({ rollup, latest: true, limit: 1 })).rows;
  if (!latest) return { picks: { latest: true }, windows: [], hasEarlier: false };
  const { until } = between(table, latest);
  const since = iso(startOf(latest) - (NEWEST - 0.5) * stepOf(table)); // a day may be an hour off
  let [{ rows }, earlier] = await Promise.all([
    readWindows(table, view, read, { since, until }),
    read({ ...keysPicked(table, view), until: since, limit: 1 }),
  ]);
  let hasEarlier = earlier.rows.length > 0;
  if (hasEarlier && rows.length < NEWEST / 2) {
    const all = await readWindows(table, view, read, { until });
    if (!all.next) [rows, hasEarlier] = [all.rows.slice(-NEWEST), all.rows.length > NEWEST];
  }
  const picks = rows.length ? between(table, rows[0], rows.at(-1)) : { since, until };
  return { picks, windows: rows, hasEarlier };
}

/** In milliseconds. @param {Table} table */
export const stepOf = (table) => 1000 * (table.window?.every ?? 0);
const keysPicked = (table, view) => ({ filter: keyFilters(table, view), search: view.search });

/**
 * A row of each. A roll-up ignores `having`, so it finds the windows in which nothing passes too.
 * @param {Table} table @param {View} view @param {Read} read
 */
function readWindows(table, view, read, bounds) {
  const keys = table.having && !view.search ? [] : keysOf(table);
  const rollup = table.having ? [START, ...keys] : null;
  const one = keys.length > 0 && { top: 1, sort: keys[0] };
  return read({ ...keysPicked(table, view), ...bounds, ...one, rollup, limit: MOST_LISTED });
}
