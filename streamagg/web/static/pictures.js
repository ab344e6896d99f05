// Choosing how to show a result, or one row of it. Each picture opens with what it is of.

import { rankedBars } from "./bars.js";
import { asked, caption, noRows, whichKeys, whichRows } from "./captions.js";
import { cell, item } from "./cells.js";
import { h } from "./dom.js";
import { forest } from "./forest.js";
import { count, number } from "./format.js";
import * as kinds from "./kinds.js";
import { majority } from "./majority.js";
import { amount, empty, facts, keyOf, label, literal } from "./parts.js";
import { diameter, hull } from "./plane.js";
import { timeSeries } from "./series.js";
import { timeline } from "./sessions.js";
import { isStructured, json } from "./values.js";

const CARD_BARS = 8;
const CARD_LINES = 5;
const GALLERY = 4;

/**
 * A `large` picture stands over the rows, so there is none where it would only repeat them.
 * @param {Table} table @param {Result} result
 * @param {{ large: boolean, choose?: (windows: Row[]) => void }} options
 */
export function picture(table, result, { large, choose }) {
  const { shape, column, series, listing } = result;
  if (series) {
    const keys = kinds.keysOf(shape).length > 0 && series.lines.length > 0 && whichKeys(series);
    const drawing = series.lines.length ? timeSeries(result, series, choose) : noRows(result);
    return [caption(column, keys, asked(table, result)), drawing];
  }
  if (!listing?.rows.length) return !large && noRows(result);
  const about = asked(table, result, listing.window);
  const titled = (name, size, drawing) => [caption(name, whichRows(result, listing, size), about), drawing];
  const { rows } = listing;
  if (kinds.hasSessions(shape)) return titled(column, rows.length, timeline(result, rows));
  if (!kinds.keysOf(shape).length ? rows.length === 1 : large && isOneRow(result))
    return onlyRow(table, result, { large });

  const items = rows.map((row) => ({ row, id: kinds.rowId(shape, row), label: keyOf(shape, row, rows) }));
  const list = (name, some, show) =>
    h(
      name,
      some.map(({ row, id, label }) => h("li", { key: id }, h("span.name", label), show(row))),
    );
  if (column === undefined) {
    const [first] = kinds.aggregatesOf(shape);
    return (
      !large &&
      titled(
        first,
        rows.length,
        list("ul.lines", items, (row) => h("div", cell(shape, first, row[first], 8))),
      )
    );
  }
  switch (kinds.kindOf(shape, column)) {
    case "number":
      return (
        !large &&
        titled(column, rows.length, rankedBars(items.map((each) => ({ ...each, value: each.row[column] }))))
      );
    case "hull": {
      const name = (each) =>
        kinds.keysOf(shape).length === 1 ? [`${kinds.keysOf(shape)} `, each.label] : each.label;
      const parts = items.map((each) => ({ ...each, label: name(each), vertices: asList(each.row[column]) }));
      return titled(column, rows.length, hull(result.outline, parts));
    }
    default: {
      const some = items.slice(0, GALLERY);
      return titled(
        column,
        some.length,
        list("ul.gallery", some, (row) => valuePicture(result, row, column, {})),
      );
    }
  }
}

const asList = (value) => (Array.isArray(value) ? value : []);

/** Whether the reader has narrowed the table down to one row. @param {Result} result */
export const isOneRow = ({ view, listing }) =>
  listing?.rows.length === 1 && !listing.start && Boolean(view.filter.length || view.search || view.window);

/**
 * Every aggregate of a result's one row: plain values as figures, and a picture for each of the others.
 * @param {Table} table @param {Result} result
 */
export function onlyRow(table, result, options) {
  const { shape, listing } = result;
  const row = listing?.rows[0] ?? {};
  const columns = kinds.aggregatesOf(shape);
  const plain = columns.filter((column) => !isStructured(row[column]));
  const others = columns.filter((column) => !plain.includes(column));
  const titled = (column) =>
    h(
      "div.picture",
      { key: column },
      (options.large || columns.length > 1) && caption(column),
      valuePicture(result, row, column, options),
    );
  const [key, about] = [keyOf(shape, row, []), asked(table, result, shape.window && row)];
  return [
    (key.length > 0 || about) && caption(undefined, key.length > 0 && h("strong", key), about),
    plain.length > 0 &&
      h("div.figures", facts(plain.map((column) => [column, cell(shape, column, row[column])]))),
    others.length > 0 && h("div.pictures", { key: kinds.rowId(shape, row) }, others.map(titled)),
  ];
}

/** @param {Result} result */
function valuePicture({ shape: table, listing }, row, column, options) {
  const value = row[column];
  if (!isStructured(value)) return h("p.empty", literal(value));
  switch (kinds.kindOf(table, column)) {
    case "hull":
      return hull(value);
    case "diameter":
      return diameter(value, hullBeside(table, row, column));
    case "msf":
      return forest(
        value,
        JSON.stringify([table.name, listing?.picks, column, kinds.rowId(table, row), options]),
        options,
      );
    case "majority":
      return majority(value);
    case "frequent":
      return value.length ? tally(value, options.large ? 100 : CARD_BARS, "value") : empty("No values yet");
    default:
      if (Array.isArray(value)) {
        const size = h("p.note", count(value.length, "value"));
        return [cell(table, column, value, options.large ? 500 : 40), size];
      }
      return members(value, options.large ? 100 : CARD_LINES);
  }
}

/** From `[value, count]`, the greatest first. */
function tally(pairs, most, noun) {
  const values = pairs.slice(0, most).map(([each]) => each);
  const items = values.map((each, i) => ({ id: json(each), label: label(each, values), value: pairs[i][1] }));
  return [
    rankedBars(items),
    pairs.length > most && h("p.note", `The top ${most} of ${count(pairs.length, noun)}.`),
  ];
}

/** An object from a user's own aggregator. */
function members(object, most) {
  const all = Object.entries(object);
  const isTally = all.length > 2 && all.every(([, value]) => Number.isInteger(value) && value >= 0);
  if (isTally)
    return tally(
      all.sort(([, a], [, b]) => b - a),
      most,
      "member",
    );
  const line = ([name, value]) =>
    h("li", h("span.name", name), h("div", isStructured(value) ? item(value) : amount(value)));
  return [
    h("ul.lines", all.slice(0, most).map(line)),
    all.length > most && h("p.note", `The first ${most} of ${number(all.length)} members.`),
  ];
}

function hullBeside(table, row, column) {
  const wanted = table.expressions[column].replace("diameter", "hull");
  const found = kinds.aggregatesOf(table).find((each) => table.expressions[each] === wanted);
  return found === undefined ? [] : asList(row[found]);
}
