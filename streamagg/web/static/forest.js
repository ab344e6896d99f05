// A spanning forest, and its weight since the page opened.

import { h } from "./dom.js";
import { figure } from "./figure.js";
import { clip, clock, count, number } from "./format.js";
import { amount, empty, facts } from "./parts.js";
import { CHARACTER, extent, gutter, path, rules, scale, ticks } from "./plot.js";
import { layOut } from "./trees.js";
import { spell } from "./values.js";

const MOST_SAMPLES = 600;
const MOST_REMEMBERED = 200;
const LONGEST_NAME = 16;
const memories = new Map(); // of each forest that has been shown: its layout and its weights

/** `id` tells this forest from others. */
export function forest(value, id, { large }) {
  const { layout, weights } = remember(id, value);
  if (!value.vertices) return empty("No edges yet");
  const drawn = layout.nodes.length;
  const trees = count(value.components, "tree");
  const label = `A forest of ${count(value.vertices, "vertex", "vertices")} in ${trees}`;
  return [
    figure("forest", label, (view) => draw(layout, view), { "--rows": layout.rows }),
    drawn < value.vertices &&
      h("p.note", `Only part is drawn: ${number(drawn)} of ${number(value.vertices)} vertices.`),
    h(
      "div.weighing",
      facts([
        ["Weight", amount(value.weight)],
        ["Vertices", number(value.vertices)],
        ["Trees", number(value.components)],
      ]),
      history(weights, large),
    ),
  ];
}

function remember(id, value) {
  const memory = memories.get(id) ?? { weights: [] };
  if (memory.value !== value) {
    Object.assign(memory, { value, layout: layOut(value.edges, memory.layout) });
    if (memory.weights.length >= MOST_SAMPLES) {
      memory.weights = memory.weights.filter((_, i) => i % 2 === 0);
    }
    memory.weights.push({ time: Date.now(), weight: value.weight ?? 0 });
  }
  memories.delete(id);
  memories.set(id, memory);
  if (memories.size > MOST_REMEMBERED) memories.delete(memories.keys().next().value);
  return memory;
}

function draw({ nodes, rows, depth }, { width, height, ease }) {
  const pitch = Math.min(44, (height - 16) / rows);
  const longest = Math.max(0, ...nodes.map((node) => spell(node.value).length));
  const nameWidth = CHARACTER * Math.min(longest, LONGEST_NAME);
  const namesLeaves = pitch >= 13;
  const [left, right] = namesLeaves ? [nameWidth / 2 + 8, nameWidth + 16] : [6, 6];
  const step = Math.min(170, (width - left - right) / depth);
  const namesAll = namesLeaves && step >= 30;
  const x = (node) => (width + left - right - step * depth) / 2 + step * node.depth;
  const y = (node) => (height + 8 - pitch * (rows - 1)) / 2 + pitch * node.row;
  const places = new Map();
  for (const node of nodes) {
    places.set(node, ease(node.id, [x(node), y(node)], places.get(node.parent)));
  }

  const edge = (node) => {
    const [[x0, y0], [x1, y1]] = [places.get(node.parent), places.get(node)];
    const middle = (x0 + x1) / 2;
    const weight = number(node.weight);
    const isRoomy = pitch >= 20 && step >= 40 + CHARACTER * weight.length;
    const at = { x: 0.4 * x0 + 0.6 * x1, y: 0.29 * y0 + 0.71 * y1, dy: "0.33em" };
    return h(
      "g.edge",
      { key: [node.parent.id, node.id].sort().join() },
      h("title", `${spell(node.parent.value)} – ${spell(node.value)}: ${weight}`),
      h("path", { d: `M${x0} ${y0}C${middle} ${y0} ${middle} ${y1} ${x1} ${y1}` }),
      isRoomy && h("text", at, weight),
    );
  };
  const vertex = (node) => {
    const name = spell(node.value);
    const isLeaf = !node.children.length;
    const room = node.depth === depth ? LONGEST_NAME : Math.floor(step / CHARACTER);
    const at = isLeaf ? { x: 9, dy: "0.33em" } : { y: -10, "text-anchor": "middle" };
    const isNamed = namesAll || (namesLeaves && node.depth === depth);
    return h(
      "g.node",
      { key: node.id, class: isLeaf && "leaf", transform: `translate(${places.get(node)})` },
      h("title", name),
      h("circle", { r: Math.max(1.5, Math.min(4, pitch / 3, step / 3)) }),
      isNamed && h("text", at, clip(name, Math.min(room, LONGEST_NAME))),
    );
  };
  return [h("g", nodes.filter((node) => node.parent).map(edge)), h("g", nodes.map(vertex))];
}

function history(weights, large) {
  const [first, last] = [weights[0], weights.at(-1)];
  const range = extent(weights.map((each) => each.weight));
  const caption = `Weight since ${clock(first.time)}`;
  const label = `${caption}: from ${number(first.weight)} to ${number(last.weight)}`;
  const chart = figure("history", label, ({ width, height }) => {
    const marks = large ? ticks(range, 3) : [];
    const across = [marks.length ? gutter(marks) : 0, width - 4];
    const [x, y] = [scale([first.time, last.time], across), scale(range, [height - 6, 5])];
    const end = [across[1], y(last.weight)];
    const steps = weights.slice(1).flatMap(({ time, weight }, i) => [
      [x(time), y(weights[i].weight)],
      [x(time), y(weight)],
    ]);
    const d = path([[across[0], y(first.weight)], ...steps, end]);
    return [
      rules(marks, y, across),
      h("path.area", { d: `${d}V${height}H${across[0]}Z` }),
      h("path.line", { d }),
      h("circle.point", { cx: end[0], cy: end[1], r: 2.5 }),
    ];
  });
  return h("div.trend.colour-0", h("p.label", caption), chart);
}
