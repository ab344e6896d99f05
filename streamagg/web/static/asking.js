// Asking the server for all that a view shows. The result holds its question, so that a picture can
// never be drawn under the name of another.

import { tableUrl } from "./api.js";
import * as kinds from "./kinds.js";
import { readSeries } from "./leaders.js";
import { readListing } from "./listing.js";
import { START } from "./view.js";
import { watch } from "./watch.js";
import { readSpan } from "./windows.js";

// The clock alone can close a window or move a trailing span on, which no summary need show.
const WINDOWS_CHECKED_EVERY = 5000;
const MOST_REMEMBERED = 500;
const layouts = new Map(); // of each roll-up that has been asked for: an answer with no rows

const identityOf = ({ name, columns, by, expressions, window, trailing, where, having }) =>
  JSON.stringify([name, columns, by, expressions, window, trailing, where, having]);

/** @param {Table} table @param {View} view @param {{ isCard: boolean }} options */
export function watchResult(table, view, options) {
  const tick = table.window || table.trailing ? Math.floor(performance.now() / WINDOWS_CHECKED_EVERY) : 0;
  const version = `${tick} ${kinds.measuresOf(table)} ${table.version}`;
  const trimmed = { ...view, search: view.search.trim() };
  return watch(`${options.isCard} ${identityOf(table)}`, trimmed, version, (get, previous) => {
    const read = async (query) => {
      const answer = await get(tableUrl(table, query));
      kinds.learnKinds(table, answer);
      return answer;
    };
    return readResult(table, trimmed, read, { ...options, previous });
  });
}

/**
 * @param {Table} table @param {View} view @param {Read} read
 * @param {{ isCard: boolean, previous?: Result }} options
 * @returns {Promise<Result>}
 */
async function readResult(table, view, read, { isCard, previous }) {
  const shapeOf = (rollup) => readShape(table, rollup, read);
  const shape = await shapeOf(view.rollup);
  const drawable = kinds.drawableOf(shape);
  const column = drawable.includes(view.column) ? view.column : drawable[0];
  const span = await readSpan(table, view, read);
  const asked = { view, shape, column, span };
  const hasSeries = kinds.hasSteps(shape) && kinds.measuresOf(shape).includes(column);
  const [series, listing] = await Promise.all([
    hasSeries ? readSeries(table, asked, read, shapeOf) : null,
    hasSeries && isCard ? null : readListing(asked, read, { isCard, previous: previous?.listing }),
  ]);
  return { ...asked, series, listing, outline: listing && (await readOutline(asked, listing, read)) };
}

/**
 * The table as a roll-up has it. Only the server knows which computed columns that leaves.
 * @param {Table} table @param {string[] | null} rollup @param {Read} read
 * @returns {Promise<Table>}
 */
async function readShape(table, rollup, read) {
  const id = JSON.stringify([identityOf(table), rollup]);
  if (layouts.size > MOST_REMEMBERED) layouts.clear();
  if (!layouts.has(id)) layouts.set(id, await read({ rollup, filter: "false", limit: 1 }));
  const { by, columns } = layouts.get(id);
  const window = by.includes(START) ? table.window : null;
  return { ...table, by, columns, window, having: rollup ? null : table.having };
}

/** A roll-up would take in rows that a search or a test leaves out, so then there is none. */
async function readOutline({ view, shape, column }, { picks, rows }, read) {
  const isOfHulls = column !== undefined && kinds.kindOf(shape, column) === "hull" && rows.length > 0;
  if (!isOfHulls || !kinds.keysOf(shape).length || shape.having || view.search || view.filter.length)
    return null;
  const whole = (await read({ ...picks, rollup: [] })).rows[0]?.[column];
  return Array.isArray(whole) ? whole : null;
}
