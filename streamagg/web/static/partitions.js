// The strip: how far each partition has got, and what was left out.

import { barsFor } from "./bars.js";
import { h } from "./dom.js";
import { bytes, number, rate } from "./format.js";
import { facts, scroller } from "./parts.js";
import { COLOURS, colour } from "./plot.js";
import { isBehind, rateOf } from "./rates.js";
import { rejectedLink } from "./rejected.js";
import { float, sum } from "./values.js";

const MOST_IN_VIEW = 8;
const MOST_COLUMNS = 256;

/** @param {Table} table @param {unknown} [picker] */
export const strip = (table, picker) =>
  h(
    "div.strip",
    h(
      "section.panel.partitions",
      { "aria-label": "Partitions" },
      h(
        "div.toolbar",
        h("h2", "Partitions"),
        h("p.faint", `${number(table.partitions.length)} in topic ${table.topic}`),
        picker,
      ),
      table.partitions.length > MOST_IN_VIEW && skyline(table),
      scroller("Each partition", partitions(table)),
    ),
    leftOut(table),
  );

function partitions(table) {
  const bar = barsFor(table.partitions.map((each) => each.offset));
  const line = (each, index) =>
    h(
      "tr",
      { key: each.partition, class: table.partitions.length <= COLOURS && colour(index) },
      h("th", { scope: "row" }, h("i.swatch"), each.partition),
      h("td.bars", { "aria-hidden": true }, bar(each.offset)),
      h("td.amount", number(each.offset)),
      h("td.amount", { class: isBehind(each.lag, rateOf(table, [each])) && "warn" }, number(each.lag)),
      h("td.amount", rate(rateOf(table, [each]))),
      h("td.amount", bytes(each.partial_bytes)),
    );
  const heading = (name, title) => h("th.amount", { scope: "col", title }, name);
  const headings = [
    h("th", { scope: "col" }, "Partition"),
    h("td.bars", { "aria-hidden": true }),
    heading("Position", "The next offset to be counted"),
    heading("Lag", "Offsets in the topic that the table has not reached"),
    heading("Rate", "Over the last five seconds"),
    heading("Partial", "The size of the latest partial"),
  ];
  return h("table", h("thead", h("tr", headings)), h("tbody", table.partitions.map(line)));
}

/** All partitions at a glance: by lag while there is some, and else by position. */
function skyline(table) {
  const [name, field] = table.lag ? ["Lag", "lag"] : ["Position", "offset"];
  const size = Math.ceil(table.partitions.length / MOST_COLUMNS);
  const groups = Map.groupBy(table.partitions, (_, i) => Math.floor(i / size));
  const greatest = (some) => some.reduce((a, b) => (b[field] > a[field] ? b : a));
  const most = greatest(table.partitions);
  const column = (each) =>
    h("span", {
      title: `Partition ${each.partition}: ${number(each[field])}`,
      style: { height: `${(100 * float(each[field])) / float(most[field] || 1)}%` },
    });
  const columns = [...groups.values()].map(greatest).map(column);
  return h(
    "div.skyline",
    h("p.label", `${name} by partition: at most ${number(most[field])}, in ${most.partition}`),
    h("div", { class: field, "aria-hidden": true }, columns),
  );
}

/** @param {Table} table */
function leftOut(table) {
  const { rejected, late, missing } = table;
  const tally = (label, n) => [label, number(n), n > 0 && "warn"];
  return h(
    "section.panel.left-out",
    { "aria-label": "Left out" },
    h("div.toolbar", h("h2", "Left out")),
    facts([tally("Rejected", rejected), tally("Late", late), tally("Missing", missing)]),
    rejected > 0 &&
      h("p.note", h("a", { href: rejectedLink(table) }, "See the rejected records"), ", and why."),
    late > 0 && h("p.note", "A late record came after its window was final."),
    missing > 0 && h("p.note", "A missing offset was deleted from the topic before it was read."),
    !(rejected || late || missing) && h("p.note", "No record has been left out of this table."),
  );
}

/** The tables of a topic all read the same records, so each topic counts once. @param {Table[]} tables */
export function vitals(tables) {
  const topics = [...Map.groupBy(tables, (table) => table.topic).values()];
  const total = (of) =>
    tables.some((table) => of(table) === null)
      ? null
      : sum(topics.map((same) => Math.max(...same.map((table) => Number(of(table))))));
  const [lag, pace] = [total((table) => table.lag), total((table) => rateOf(table))];
  return [
    ["Offsets read", number(total((table) => sum(table.partitions.map((each) => each.offset))))],
    ["Rate", rate(pace)],
    ["Lag", number(lag), isBehind(lag, pace) && "warn"],
    ["State", bytes(sum(tables.map((table) => table.state_bytes)))],
  ];
}
