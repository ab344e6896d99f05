// A spanning forest, and its weight since the page opened.

import { h, redraw } from "./dom.js";
import { figure } from "./figure.js";
import { clock, count, number, shorten } from "./format.js";
import { amount, empty, facts } from "./parts.js";
import { CHARACTER, extent, gutter, path, rules, scale, ticks } from "./plot.js";
import { layOut } from "./trees.js";
import { spell } from "./values.js";

const MOST_SAMPLES = 600;
const MOST_REMEMBERED = 200;
const MOST_ROWS = 28; // of a large picture
const NAMES_MEASURED = 500;
const LONGEST_NAME = 16;
const [LETTER, SHORTEST_STEP, SHORTEST_PITCH] = [7.5, 44, 26]; // pixels
const memories = new Map(); // of each forest that has been shown: its layout and its weights

/** `id` tells this forest from others. Only as much is drawn as can be named. */
export function forest(value, id, { large }) {
  const memory = remember(id, value);
  if (!value.vertices) return empty("No edges yet");
  const { layout, weights } = memory;
  const drawn = layout?.nodes.length;
  const trees = count(value.components, "tree");
  const label = `A forest of ${count(value.vertices, "vertex", "vertices")} in ${trees}`;
  const fitted = (view) => draw(layoutFor(memory, view, large), view);
  return [
    figure("forest", label, fitted, { "--rows": layout?.rows ?? 0 }),
    drawn < value.vertices &&
      h(
        "p.note",
        `Only part is drawn: ${number(drawn)} of ${number(value.vertices)} vertices. A + marks one with more edges.`,
      ),
    h(
      "div.weighing",
      facts([
        ["Weight", amount(value.weight)],
        ["Vertices", number(value.vertices)],
        ["Trees", number(value.components)],
      ]),
      weights.length > 1 && history(weights, large),
    ),
  ];
}

function remember(id, value) {
  const memory = memories.get(id) ?? { weights: [] };
  if (memory.value !== value) {
    const ends = value.edges.slice(0, NAMES_MEASURED).flatMap(([u, v]) => [u, v]);
    const letters = Math.min(LONGEST_NAME, Math.max(0, ...ends.map((each) => spell(each).length)));
    Object.assign(memory, { value, letters, fits: null });
    if (memory.weights.length >= MOST_SAMPLES) {
      memory.weights = memory.weights.filter((_, i) => i % 2 === 0);
    }
    const weight = value.weight ?? 0;
    if (memory.weights.length > 1 || memory.weights[0]?.weight !== weight) {
      memory.weights.push({ time: Date.now(), weight });
    }
  }
  memories.delete(id);
  memories.set(id, memory);
  if (memories.size > MOST_REMEMBERED) memories.delete(memories.keys().next().value);
  return memory;
}

function layoutFor(memory, { width, height }, large) {
  const step = Math.max(SHORTEST_STEP, LETTER * (memory.letters + 1));
  const rows = large ? MOST_ROWS : Math.floor((height - 16) / SHORTEST_PITCH);
  const room = { rows, depth: Math.max(1, Math.floor(width / step - 1.5)) };
  if (memory.fits !== JSON.stringify(room)) {
    const layout = layOut(memory.value.edges, room, memory.layout);
    Object.assign(memory, { layout, fits: JSON.stringify(room) });
    redraw(); // for its height, and the note under it
  }
  return memory.layout;
}

function draw({ nodes, rows, depth }, { width, height, ease }) {
  const pitch = Math.min(44, (height - 16) / rows);
  const names = nodes.map((node) => spell(node.value));
  const nameWidth = LETTER * Math.min(Math.max(0, ...names.map((name) => name.length)), LONGEST_NAME);
  const [left, right] = [nameWidth / 2 + 4, nameWidth + 20];
  const step = Math.min(170, (width - left - right) / Math.max(1, depth));
  const x = (node) => (width + left - right - step * depth) / 2 + step * node.depth;
  const y = (node) => (height + 8 - pitch * (rows - 1)) / 2 + pitch * node.row;
  const places = new Map();
  for (const node of nodes) {
    places.set(node, ease(node.id, [x(node), y(node)], places.get(node.parent)));
  }

  const edge = (node) => {
    const [[x0, y0], [x1, y1]] = [places.get(node.parent), places.get(node)];
    const weight = number(node.weight);
    const isRoomy = step >= 60 + CHARACTER * weight.length;
    const at = { x: x1 - 18, y: y1, dy: "0.33em" };
    const bend = isRoomy ? at.x - CHARACTER * weight.length : x1; // so that its weight is on a level part
    const middle = (x0 + bend) / 2;
    return h(
      "g.edge",
      { key: [node.parent.id, node.id].sort().join() },
      h("title", `${spell(node.parent.value)} – ${spell(node.value)}: ${weight}`),
      h("path", { d: `M${x0} ${y0}C${middle} ${y0} ${middle} ${y1} ${bend} ${y1}H${x1}` }),
      isRoomy && h("text", at, weight),
    );
  };
  const vertex = (node) => {
    const name = spell(node.value);
    const isLeaf = !node.children.length;
    const at = isLeaf ? { x: 9, dy: "0.33em" } : { y: -9, "text-anchor": "middle" };
    return h(
      "g.node",
      { key: node.id, class: isLeaf && !node.hasMore && "leaf", transform: `translate(${places.get(node)})` },
      h("title", name),
      h("circle", { r: 3.5 }),
      h("text", at, shorten(name, names, LONGEST_NAME), node.hasMore && h("tspan", "+")),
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
