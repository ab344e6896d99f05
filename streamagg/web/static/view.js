// A view of a table: what the reader has chosen, how a URL spells it, and where a click leads.

import { equality, testedColumn } from "./expressions.js";
import { hasSessions, hasSteps, keysOf } from "./kinds.js";

export const START = "window_start";
export const EVERY = "every";
export const NO_SPAN = { span: "", last: "", since: "", until: "", window: "" };
const TEXTS = ["search", "span", "last", "since", "until", "window", "column", "sort"];

/** @returns {View} */
export function viewOf(parameters = new URLSearchParams()) {
  const texts = /** @type {any} */ (
    Object.fromEntries(TEXTS.map((name) => [name, parameters.get(name) ?? ""]))
  );
  return {
    rollup: parameters.has("rollup") ? parameters.getAll("rollup").filter(Boolean) : null,
    filter: parameters.getAll("filter").filter(Boolean),
    ...texts,
    ascending: parameters.get("ascending") === "true",
    page: Math.max(1, Math.floor(Number(parameters.get("page"))) || 1),
  };
}

/** Lists repeat their name, and a roll-up to one row is `rollup=`. @param {Query} query */
export const parametersOf = (query) =>
  new URLSearchParams(
    Object.entries(query).flatMap(([name, values]) => {
      if (name === "rollup" && values?.length === 0) return [[name, ""]];
      return [values]
        .flat()
        .filter(Boolean)
        .map((value) => [name, value]);
    }),
  );

/**
 * To a view with some changes. It starts from the first page, unless that is the change.
 * @param {Table} table @param {Partial<View>} [view] @param {Partial<View>} [changes]
 */
export function linkTo(table, view = {}, changes = {}) {
  const { page = 1 } = changes;
  const query = String(parametersOf({ ...view, ...changes, page: page > 1 && page }));
  return `#/tables/${table.name}${query && "?"}${query}`;
}

/** @param {Table} table @param {View} view */
export const groupsOf = (table, view) => view.rollup ?? table.by;

/**
 * The changes that keep these key columns, and drop the choices that need another.
 * @param {Table} table @param {View} view @param {string[]} columns
 * @returns {Partial<View>}
 */
export function groupedBy(table, view, columns) {
  const kept = table.by.filter((column) => columns.includes(column));
  const isWhole = kept.length === table.by.length || (hasSessions(table) && kept.includes(START));
  const hasKeys = keysOf(table).some((column) => kept.includes(column));
  const changes = { rollup: isWhole ? null : kept, search: hasKeys ? view.search : "" };
  const isSortLost = table.by.includes(view.sort) && !kept.includes(view.sort);
  return { ...changes, ...(isSortLost && { sort: "", ascending: false }), window: "" };
}

/** @param {View} view @param {Row} row @param {string[]} columns @returns {Partial<View>} */
export function narrowedTo(view, row, columns) {
  const tests = columns.map((column) => equality(column, row[column]));
  return { filter: [...new Set([...view.filter, ...tests])] };
}

/**
 * Into a row: its key is fixed, and it is split by the next key column, or else by its windows.
 * @param {Table} table @param {Result} result @param {Row} row
 * @returns {Partial<View>}
 */
export function drilledInto(table, { view, shape }, row) {
  const [groups, narrowed] = [groupsOf(table, view), narrowedTo(view, row, keysOf(shape))];
  const next = [...keysOf(table), ...table.by].find((column) => !groups.includes(column));
  const window = hasSteps(shape) ? row[START] : "";
  if (next) return { ...narrowed, ...groupedBy(table, view, [...groups, next]), window };
  const isListedAlready = view.window === EVERY || !keysOf(shape).length;
  return { ...narrowed, window: hasSteps(shape) && !isListedAlready ? EVERY : window };
}

/** The filters that are known to test a key alone, which a roll-up applies before it merges. */
export const keyFilters = (/** @type {Table} */ table, /** @type {View} */ view) =>
  view.filter.filter((text) => keysOf(table).includes(testedColumn(text)));
