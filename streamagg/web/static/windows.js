// Reading the recent windows of a table, and the leading keys in them.

import { isCount, keysOf } from "./kinds.js";
import { COLOURS } from "./plot.js";
import { compare, float, isNumber, json } from "./values.js";

const RECENT = 48; // windows
const CANDIDATES = 12; // keys from each window

export const startOf = (row) => Date.parse(row.window_start);
export const onlyWindow = (start) => ({ since: start, until: iso(Date.parse(start) + 1) });
const iso = (time) => new Date(time).toISOString();

/** The bounds of the recent windows. Half a step is spare, since a day may be an hour off. */
export async function recentBounds(table, read) {
  const [latest] = (await read({ latest: true, limit: 1 })).rows;
  if (!latest) return { latest: true };
  const since = iso(startOf(latest) - (RECENT - 0.5) * table.window.every * 1000);
  return { ...onlyWindow(latest.window_start), since };
}

/** Gives `windows`, oldest first, and `series`: the leading keys, with a value for each window. */
export async function readSeries(table, read, { measure, search }) {
  const bounds = await recentBounds(table, read);
  const { rows } = await read({ ...bounds, search, top: CANDIDATES, sort: measure });
  const keyOf = (row) => keysOf(table).map((column) => json(row[column]));
  const byWindow = Map.groupBy(rows, (row) => row.window_start);
  const total = (rows) => rows.reduce((sum, row) => sum + float(row[measure]), 0);
  const leaders = [...Map.groupBy(rows, (row) => keyOf(row).join()).values()]
    .sort((a, b) => compare(total(b), total(a)))
    .slice(0, COLOURS - 1);

  const crowded = [...byWindow.keys()].filter((start) => byWindow.get(start).length === CANDIDATES);
  const series = [];
  for (let own of leaders) {
    const [row] = own;
    const mayLackSome = crowded.some((start) => !own.some((each) => each.window_start === start));
    if (mayLackSome) own = (await read({ ...bounds, key: keyOf(row) })).rows;
    const found = new Map(own.map((each) => [each.window_start, each[measure]]));
    series.push({ id: keyOf(row).join(), row, found });
  }

  const windows = withGaps([...byWindow.values()], table.window.every * 1000);
  const absent = isCount(table, measure) ? 0 : null;
  for (const each of series) {
    each.values = windows.map(({ start }) => each.found.get(start)).map((v) => (isNumber(v) ? v : absent));
  }
  return { measure, windows, series };
}

/** A window with no rows has a place, but no `start`. */
function withGaps(groups, step) {
  const windows = [];
  for (const rows of groups) {
    const place = Math.round((startOf(rows[0]) - startOf(groups[0][0])) / step);
    const final = rows.every((row) => row.final);
    while (windows.length < place) windows.push({ final: windows.at(-1).final });
    windows.push({ start: rows[0].window_start, final });
  }
  return windows;
}
