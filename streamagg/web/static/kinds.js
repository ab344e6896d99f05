// What a table's columns hold, told from their expressions.

import { calledBy, mentions, readable } from "./expressions.js";
import { span } from "./format.js";
import { isNumber, isStructured, json } from "./values.js";

const COUNTS = ["count", "distinct", "approx_distinct"];
const NUMBERS = [...COUNTS, "sum", "mean", "stddev", "quantile"];
const NUMBER_TYPES = ["integer", "number", "decimal"];
const SHAPES = ["hull", "diameter", "msf"];
const OBJECTS = [...SHAPES, "majority", "collect", "frequent"];
const LEARNT = [undefined, "number", "scalar", "object"]; // each takes in those before it
const learnt = new Map();
const places = new Map(); // of each column of decimals, the most that any value has had

/** @param {Table} table */
export const keysOf = (table) => (table.window ? table.by.slice(1) : table.by);
export const hasSessions = (table) => table.window?.kind === "session";
/** Whether its keys share their windows, so that they can be drawn along one axis of time. */
export const hasSteps = (table) => Boolean(table.window) && !hasSessions(table);
export const aggregatesOf = (table) =>
  table.columns.filter((c) => Object.hasOwn(table.expressions, c) && !table.by.includes(c));
export const rowId = (table, row) => json(table.by.map((column) => row[column]));

const functionOf = (table, column) => calledBy(table.expressions[column]) ?? "";
const columnId = (table, column) => `${table.name} ${column} ${table.expressions[column]}`;

/** Of an aggregate: "number", "scalar", "object", or the name of a built-in that gives objects. */
export function kindOf(table, column) {
  const name = functionOf(table, column);
  if (NUMBERS.includes(name)) return "number";
  return OBJECTS.includes(name) ? name : (learnt.get(columnId(table, column)) ?? "scalar");
}

/** Any other column may hold anything, so it goes by its type and its values in the answers. */
export function learnKinds(table, { rows, columns, types }) {
  const level = (value) => (value === null ? 0 : isNumber(value) ? 1 : isStructured(value) ? 3 : 2);
  const levelOfType = (type) => (NUMBER_TYPES.includes(type) ? 1 : type === "time" ? 2 : 0);
  for (const column of aggregatesOf(table).filter((each) => columns.includes(each))) {
    const id = columnId(table, column);
    const known = Math.max(LEARNT.indexOf(learnt.get(id)), levelOfType(types[column]));
    learnt.set(id, LEARNT[rows.reduce((most, row) => Math.max(most, level(row[column])), known)]);
    if (types[column] !== "decimal") continue;
    const more = (most, row) => Math.max(most, placesOf(row[column]));
    places.set(id, rows.reduce(more, places.get(id) ?? 0));
  }
}

const placesOf = (value) => (/e/.test(value) ? Infinity : (String(value).split(".")[1]?.length ?? 0));

/** Whether its decimals have one or two places, as prices do. JSON drops the zeros at their ends. */
export const hasCents = (table, column) => [1, 2].includes(places.get(columnId(table, column)));

export const isCount = (table, column) => COUNTS.includes(functionOf(table, column));

/** Those that `having` tests go first. A tested count is the second choice, as it is often a guard. */
export function measuresOf(table) {
  const rank = (column) => (!mentions(table.having ?? "", column) ? 2 : isCount(table, column) ? 1 : 0);
  const measures = aggregatesOf(table).filter((column) => kindOf(table, column) === "number");
  return measures.toSorted((a, b) => rank(a) - rank(b));
}

export const shapesOf = (table) =>
  aggregatesOf(table).filter((column) => SHAPES.includes(kindOf(table, column)));
export const isScalar = (table, column) => ["number", "scalar"].includes(kindOf(table, column));

/** Whether its rows come and go with a test of how things stand now. */
export const isAlert = (table) => Boolean(table.having && !table.window);

/** The columns that a picture of many rows can be of. @param {Table} table */
export function drawableOf(table) {
  const [measures, shapes] = [measuresOf(table), shapesOf(table)];
  return (table.window && measures.length) || !shapes.length ? measures : shapes;
}

/** With all its aggregates, or only some `columns`. @param {Table} table */
export function definitionOf(table, columns = aggregatesOf(table)) {
  const list = (columns) => columns.map((column) => table.expressions[column]).join(", ");
  const named = (column) => {
    const text = readable(table.expressions[column]);
    return [text, calledBy(text)].includes(column) ? text : `${column}=${text}`;
  };
  const { size, every, kind } = table.window ?? { size: 0, every: 0, kind: "" };
  const parts = [
    columns.map(named).join(", ") + (columns.length < aggregatesOf(table).length ? ", …" : ""),
    keysOf(table).length && `by ${list(keysOf(table))}`,
    size && `per ${hasSessions(table) ? "session, with a gap of " : ""}${span(size, kind)}`,
    every !== size && `every ${span(every, kind)}`,
  ];
  return parts.filter(Boolean).join(" ");
}
