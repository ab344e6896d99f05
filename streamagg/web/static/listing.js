// Reading one page of a view's rows. The server picks, merges and ranks them.

import * as kinds from "./kinds.js";
import { EVERY, START } from "./view.js";
import { NEWEST, between } from "./windows.js";

export const MOST_ROWS = 100_000; // the server's limit on `top` and `limit`
const PAGE_ROWS = 25;
const CARD_ROWS = { number: 8, hull: 25, diameter: 4, msf: 2, other: 5 };
const MOST_REMOVED = 5;

/**
 * @param {Asked} asked @param {Read} read
 * @param {{ isCard: boolean, previous?: Listing | null }} options
 * @returns {Promise<Listing>}
 */
export async function readListing(asked, read, { isCard, previous }) {
  const { view, shape, column, span } = asked;
  const window = windowOf(asked, isCard);
  const times = window ? between(shape, window) : span.picks;
  const picks = { rollup: view.rollup, filter: view.filter, search: view.search, ...times };
  const order = kinds.hasSteps(shape) && !window ? null : orderOf(asked);
  const isRanked = order && !(order.ascending && order.sort === (window ? kinds.keysOf(shape) : shape.by)[0]);
  const kind = column === undefined ? "other" : kinds.kindOf(shape, column);
  const size = isCard ? (CARD_ROWS[kind] ?? CARD_ROWS.other) : order ? PAGE_ROWS : NEWEST;

  const end = Math.min(view.page * size, MOST_ROWS);
  const most = Math.min(end + 1, MOST_ROWS);
  const { rows: all } = await read(isRanked ? { ...picks, top: most, ...order } : { ...picks, limit: most });
  // A page past the last, as when its rows have been removed, gives way to the last.
  const start = size * Math.max(0, Math.ceil(Math.min(all.length, end) / size) - 1);
  const [rows, hasMore] = [all.slice(start, end), all.length > end];
  const query = isRanked ? { ...picks, top: start + size, ...order } : picks;
  const listing = { rows, start, size, hasMore, picks, query, order, window };
  const scale = isCard ? null : await readScale(asked, listing, all, read);
  return { ...listing, scale, removed: removedSince(previous, listing, shape) };
}

/** The newest, unless the view names another or wants every one. @param {Asked} asked */
function windowOf({ view, shape, span: { windows } }, isCard) {
  if (!kinds.hasSteps(shape) || view.window === EVERY) return null;
  if (!view.window) return kinds.keysOf(shape).length || isCard ? (windows.at(-1) ?? null) : null;
  const start = Date.parse(view.window);
  if (Number.isNaN(start)) return null;
  const unlisted = { window_start: view.window, window_end: new Date(start + 1).toISOString() };
  return windows.find((each) => each.window_start === view.window) ?? unlisted;
}

/** @param {Asked} asked */
function orderOf({ view, shape, column }) {
  const [[key], measures] = [kinds.keysOf(shape), kinds.measuresOf(shape)];
  if (key === undefined && !kinds.hasSessions(shape)) return null;
  if (shape.columns.includes(view.sort)) return { sort: view.sort, ascending: view.ascending };
  if (kinds.hasSessions(shape)) return { sort: START, ascending: false };
  if (!measures.length) return { sort: key, ascending: true };
  return { sort: measures.includes(column) ? column : measures[0], ascending: false };
}

/** The least and the greatest of all pages, so that a bar's length means the same on each. */
async function readScale({ shape, column: drawn }, { order, picks, hasMore }, all, read) {
  const measures = kinds.measuresOf(shape);
  const column = [order?.sort, drawn, measures[0]].find((each) => measures.includes(each));
  if (!order || column === undefined) return null;
  const extreme = async (ascending) => {
    if (order.sort === column && order.ascending === ascending) return all.slice(0, 1);
    if (ascending && kinds.isCount(shape, column)) return [];
    return (await read({ ...picks, top: 1, sort: column, ascending })).rows;
  };
  const extremes = hasMore ? await Promise.all([extreme(true), extreme(false)]) : [];
  return { column, values: [...all, ...extremes.flat()].map((row) => row[column]) };
}

/** Only where both answers have every row is one that is gone known not to be on another page. */
function removedSince(previous, listing, shape) {
  if (JSON.stringify(previous?.picks) !== JSON.stringify(listing.picks)) return [];
  if ([previous, listing].some(({ start, hasMore }) => start || hasMore)) return [];
  const present = new Set(listing.rows.map((row) => kinds.rowId(shape, row)));
  const all = [...previous.rows.map((row) => ({ row, time: Date.now() })), ...previous.removed];
  return all.filter(({ row }) => !present.has(kinds.rowId(shape, row))).slice(0, MOST_REMOVED);
}
