// Shapes in the plane: a hull over each key's own, and a diameter.

import { h } from "./dom.js";
import { figure } from "./figure.js";
import { count, number } from "./format.js";
import { amount, empty, facts } from "./parts.js";
import { COLOURS, colour, crisp, extent, gutter, path, reach, rules, scale, ticks } from "./plot.js";
import { float } from "./values.js";

const MOST_DOTS = 64;
const MOST_STRETCH = 8; // x and y share a scale, unless the shape would be a sliver
const DIRECTIONS = Array.from({ length: 120 }, (_, i) => (i * Math.PI) / 60).map((angle) => [
  Math.cos(angle),
  Math.sin(angle),
]);

/** `parts` are `{ id, label, vertices }`, and `whole` is drawn over them unless it is null. */
export function hull(whole, parts = []) {
  const points = [...(whole ?? []), ...parts.flatMap((part) => part.vertices)];
  if (!points.length) return empty("No points yet");
  const size = whole && count(whole.length, "vertex", "vertices");
  const isFew = parts.length <= COLOURS;
  const own = (view, { id, vertices }, index) => {
    const d = isFew ? growing(view, `part ${id}`, vertices) : outline(view, vertices);
    return h("path.part", { key: id, class: isFew && colour(index), d });
  };
  const name = whole ? `A convex hull of ${size}` : count(parts.length, "convex hull");
  const drawing = plane(name, points, (view) => [
    parts.map((part, index) => part.vertices.length > 0 && own(view, part, index)),
    whole?.length > 0 && h("path.whole", { d: growing(view, "whole", whole) }),
    whole?.length <= MOST_DOTS && whole.map((point) => dot(view, point)),
  ]);
  const named = ({ label }, index) => h("li", { class: colour(index) }, h("i.swatch"), h("span.name", label));
  const legend = h(
    "ul.legend",
    whole && h("li", h("i.swatch.ring"), parts.length > 0 && "All, rolled up", h("strong", size)),
    isFew ? parts.map(named) : h("li", h("i.swatch.many"), count(parts.length, "key")),
  );
  return [drawing, legend];
}

/** `around` is the hull of the same points, if the table has it. */
export function diameter({ length, ends }, around = []) {
  if (!ends.length) return empty("No points yet");
  const drawing = plane(`A diameter of ${number(length)}`, [...ends, ...around], (view) => [
    around.length > 0 && h("path.part", { d: growing(view, "around", around) }),
    h("path.span", { d: path(ends.map(view.place)) }),
    ends.map((point) => dot(view, point)),
  ]);
  const [from, to] = ends.map(spelt);
  return [
    drawing,
    facts([
      ["Length", amount(length)],
      ["From", from],
      ["To", to],
    ]),
  ];
}

const spelt = ([x, y]) => `(${number(x)}, ${number(y)})`;
const outline = (view, points) => `${path(points.map(view.place))}Z`;

function dot(view, point) {
  const [cx, cy] = view.place(point);
  return h("circle.vertex", { key: point.join(), cx, cy, r: 3.5 }, h("title", point.join(", ")));
}

/** Hulls have different vertices, so what moves is the farthest point in each direction. */
function growing(view, key, vertices) {
  if (vertices.length > DIRECTIONS.length) return outline(view, vertices);
  const pixels = vertices.map(view.settled);
  const farthest = DIRECTIONS.flatMap(([dx, dy]) => {
    const along = pixels.map(([x, y]) => x * dx + y * dy);
    return vertices[along.indexOf(Math.max(...along))];
  });
  const moving = view.ease(key, farthest);
  if (moving === farthest) return outline(view, vertices);
  return outline(
    view,
    DIRECTIONS.map((_, i) => moving.slice(2 * i, 2 * i + 2)),
  );
}

/** A grid that takes in some points, under whatever `draw` puts on it. */
function plane(label, points, draw) {
  const extents = [0, 1].map((axis) => extent(points.map((point) => point[axis])));
  return figure("plane", label, ({ width, height, ease }) => {
    const rough = fit(extents, width, height);
    const across = [gutter(ticks(rough.slice(2), height / 56)), width];
    const up = [height - 22, 4];
    const target = fit(extents, across[1] - across[0], up[0] - up[1]);
    const scales = (box) => [scale(box.slice(0, 2), across), scale(box.slice(2), up)];
    const placer =
      (/** @type {Function[]} */ [x, y]) =>
      (point) => [x(point[0]), y(point[1])];
    const box = ease("box", target);
    const [x, y] = scales(box);
    const upright = ({ value, label }) =>
      h(
        "g.tick",
        { key: `x${value}`, class: !value && "zero", transform: `translate(${crisp(x(value))})` },
        h("line", { y1: up[0], y2: up[1] }),
        x(value) < width - 3 * label.length && h("text", { y: height - 5, "text-anchor": "middle" }, label),
      );
    return [
      ticks(box.slice(0, 2), width / 90).map(upright),
      rules(ticks(box.slice(2), height / 56), y, across),
      draw({ place: placer([x, y]), settled: placer(scales(target)), ease }),
    ];
  });
}

/** The least and greatest x, and then y, of a box of this size around some extents. */
function fit(extents, width, height) {
  const middles = extents.map(([low, high]) => low / 2 + high / 2);
  const needs = [reach(extents[0]) / width, reach(extents[1]) / height];
  const most = Math.max(...needs) || Math.max(1, ...middles.map(Math.abs)) / height;
  return [width, height].flatMap((size, axis) => {
    const isSliver = needs[axis] > 0 && needs[axis] * MOST_STRETCH < most;
    const half = 1.1 * size * (isSliver ? needs[axis] : most);
    return [float(middles[axis] - half), float(middles[axis] + half)];
  });
}
