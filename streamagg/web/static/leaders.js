// Reading the leading keys of a span, and then their rows in every window of it, as one answer.

import { equality } from "./expressions.js";
import { isCount, keysOf } from "./kinds.js";
import { MOST_ROWS } from "./listing.js";
import { COLOURS } from "./plot.js";
import { compare, json } from "./values.js";
import { keyFilters } from "./view.js";
import { between } from "./windows.js";

const LEADERS = COLOURS - 1;
const MOST_COUNTED = 100; // keys

/**
 * @param {Table} table
 * @param {Asked & { column: string }} asked
 * @param {Read} read
 * @param {(rollup: string[]) => Promise<Table>} shapeOf
 * @returns {Promise<Series>}
 */
export async function readSeries(table, { view, shape, column, span: { windows } }, read, shapeOf) {
  const keys = keysOf(shape);
  const idOf = (row) => json(keys.map((each) => row[each]));
  const testsRows = Boolean(shape.having) || keyFilters(table, view).length < view.filter.length;
  const absent = isCount(shape, column) && !testsRows ? 0 : null;
  const nothing = { lines: [], keys: 0, hasMoreKeys: false, isByPeak: false };
  if (!windows.length) return { ...nothing, absent };

  const { rollup, filter, search } = view;
  const picks = { rollup, filter, search, ...between(table, windows[0], windows.at(-1)), limit: MOST_ROWS };
  // A roll-up would take in rows that fail a test, and may lack a column that is computed.
  const isByPeak = keys.length > 0 && (testsRows || !(await shapeOf(keys)).columns.includes(column));
  const { ranked, hasMoreKeys } = !keys.length
    ? { ranked: [{}], hasMoreKeys: false }
    : await (isByPeak
        ? byPeak(picks, column, idOf, read)
        : byRollup({ ...picks, rollup: keys }, column, read));
  const leaders = ranked.slice(0, LEADERS);
  if (!leaders.length) return { ...nothing, absent };

  const isKey = (row) => `(${keys.map((each) => equality(each, row[each])).join(" and ")})`;
  const { rows } = await read({
    ...picks,
    filter: [...filter, keys.length && leaders.map(isKey).join(" or ")],
  });
  const byKey = Map.groupBy(rows, idOf);
  const lines = leaders.map((row) => {
    const own = byKey.get(idOf(row)) ?? [];
    return { id: idOf(row), row, values: new Map(own.map((each) => [each.window_start, each[column]])) };
  });
  return { lines: rows.length ? lines : [], keys: ranked.length, hasMoreKeys, isByPeak, absent };
}

/** Only the server can total a ratio, a mean or a distinct count over windows. */
async function byRollup(picks, sort, read) {
  const { rows } = await read({ ...picks, sort, top: MOST_COUNTED + 1 });
  return { ranked: rows.slice(0, MOST_COUNTED), hasMoreKeys: rows.length > MOST_COUNTED };
}

/** A key with one of the greatest peaks is among the top rows of the window in which it peaks. */
async function byPeak(picks, sort, idOf, read) {
  const { rows } = await read({ ...picks, sort, top: LEADERS + 1 });
  const windows = [...Map.groupBy(rows, (row) => row.window_start).values()];
  const byKey = Map.groupBy(
    rows.toSorted((a, b) => compare(b[sort], a[sort])),
    idOf,
  );
  const ranked = [...byKey.values()].map(([peak]) => peak);
  const hasMoreKeys = windows.some((each) => each.length > LEADERS);
  return { ranked: hasMoreKeys ? ranked.slice(0, LEADERS) : ranked, hasMoreKeys };
}
