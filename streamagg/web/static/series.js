// The leading keys over some windows. Windows that are still open are shaded and dashed.

import { h } from "./dom.js";
import { figure } from "./figure.js";
import { NONE, count, windowName } from "./format.js";
import { isCount, keysOf } from "./kinds.js";
import { amount, keyOf } from "./parts.js";
import { colour, crisp, extent, gutter, path, rules, scale, ticks } from "./plot.js";
import { slotsOf, timeLabels } from "./timeaxis.js";
import { isNumber } from "./values.js";

const AXIS = 36; // pixels, for two lines of labels
const memories = new Map(); // for each table: its keys' colours, and the slots pointed at

/**
 * `choose` is given the windows that the reader clicks or drags across.
 * @param {Result} result @param {Series} series @param {(windows: Row[]) => void} [choose]
 */
export function timeSeries({ shape, column, span, listing }, { lines, absent }, choose) {
  const windowing = /** @type {Windowing} */ (shape.window);
  if (!memories.has(shape.name)) memories.set(shape.name, { colours: [] });
  const memory = memories.get(shape.name);
  memory.colours = keepColours(
    memory.colours,
    lines.map((each) => each.id),
  );
  const colourOf = ({ id }) => colour(memory.colours.indexOf(id));

  const slots = slotsOf(shape, span.windows);
  const valueAt = ({ values }, /** @type {Slot} */ { window }) =>
    window && values.has(window.window_start) ? values.get(window.window_start) : absent;
  const listed = slots.findIndex(({ window }) => window && window === listing?.window);
  const shown = [memory.pointed, listed].find((i) => slots[i]) ?? slots.length - 1;
  const canClose = windowing.grace !== null;
  const firstOpen = canClose ? slots.findLastIndex((slot) => slot.final) + 1 : slots.length;
  const open = slots.slice(firstOpen).filter((slot) => slot.window).length;
  const label = `${column} over ${count(span.windows.length, "window")}${open ? `, ${open} of them open` : ""}`;

  const chart = figure("series", label, ({ width, height, ease }) => {
    const [low, high] = extent([0, ...lines.flatMap((each) => [...each.values.values()].filter(isNumber))]);
    const range = ease("range", [low, high > low ? high : 1]);
    const marks = ticks(range, height / 56, isCount(shape, column) ? 1 : 0);
    const [across, floor] = [[gutter(marks), width], height - AXIS];
    const x = scale([-0.5, slots.length - 0.5], across);
    const y = scale(range, [floor, 20]);
    const band = (from, to) => ({ x: x(from - 0.5), width: x(to) - x(from), height: floor });
    const line = (each) => {
      const points = slots.map(
        (slot, i) => !slot.isCut && isNumber(valueAt(each, slot)) && [x(i), y(valueAt(each, slot))],
      );
      const isAlone = (i) => !points[i - 1] && !points[i + 1];
      const dot = (/** @type {number[]} */ [cx, cy], i) =>
        h("circle.point", { class: i >= firstOpen && "open", cx, cy, r: 3 });
      return h(
        "g",
        { key: each.id, class: colourOf(each) },
        lines.length === 1 &&
          h("path.area", {
            d: runs(points)
              .map(under(y(0)))
              .join(""),
          }),
        h("path.line", { d: runs(points.slice(0, firstOpen)).map(path).join("") }),
        h("path.line.open", {
          d: runs(points.slice(Math.max(0, firstOpen - 1)))
            .map(path)
            .join(""),
        }),
        points.map((point, i) => point && (i === shown || isAlone(i)) && dot(point, i)),
      );
    };
    const cut = (slot, i) => {
      if (!slot.isCut || slots[i - 1].isCut) return null;
      const middle = (x(i) + x(slots.lastIndexOf(slot))) / 2;
      return h("path.cut", { d: `M${middle} 4${"l3 6l-6 12l3 6".repeat(floor / 24)}` });
    };
    const tick = ({ at, x, anchor, lines: texts }) => [
      h("path.notch", { d: `M${crisp(at)} ${floor}v4` }),
      h(
        "text.time",
        { y: floor + 3, "text-anchor": anchor },
        texts.map((text) => h("tspan", { x, dy: 14 }, text)),
      ),
    ];
    const [from, to] = extent([memory.pressed ?? shown, shown]);
    return [
      open > 0 && h("rect.unfinished", { ...band(firstOpen, slots.length), rx: 4 }),
      open > 0 && h("text", { x: width - 3, y: 12, "text-anchor": "end" }, "open"),
      to > from && h("rect.chosen", band(from, to + 1)),
      rules(marks, y, across),
      slots.map(cut),
      timeLabels(windowing, slots, x, width).map(tick),
      h("path.pointer", { d: `M${crisp(x(shown))} 16V${floor}` }),
      lines.toReversed().map(line),
      h("rect.target", {
        ...band(0, slots.length),
        class: choose && "choosing",
        ...pointing(memory, slots, choose),
      }),
    ];
  });

  const rows = lines.map((each) => each.row);
  const entry = (each) => {
    const value = valueAt(each, slots[shown]);
    return h(
      "li",
      { key: each.id, class: colourOf(each) },
      h("i.swatch"),
      h("span.name", keysOf(shape).length ? keyOf(shape, each.row, rows) : column),
      h("strong", value === null ? NONE : amount(value)),
    );
  };
  const cuts =
    slots.some((slot) => slot.isCut) && h("p.note", "A zigzag stands for a long time with no rows.");
  return [chart, h("ul.legend", h("li.when", nameOf(slots[shown], windowing)), lines.map(entry)), cuts];
}

/** @param {Slot} slot */
function nameOf({ window, before, after, final }, windowing) {
  const name = (row) => windowName(row.window_start, windowing);
  if (!window) return `No rows between the windows of ${name(before)} and ${name(after)}`;
  return `${name(window)} ${windowing.zone}${windowing.grace === null ? "" : final ? ", final" : ", open"}`;
}

/** A finger cannot hover, so the slot that it touched stays pointed at. */
function pointing(memory, slots, choose) {
  const point = ({ target, clientX }) => {
    const { left, width } = target.getBoundingClientRect();
    memory.pointed = Math.max(
      0,
      Math.min(slots.length - 1, Math.floor((slots.length * (clientX - left)) / width)),
    );
  };
  const leave = () => Object.assign(memory, { pointed: undefined, pressed: undefined });
  return {
    onpointermove: point,
    onpointerdown(event) {
      point(event);
      event.target.setPointerCapture(event.pointerId);
      if (choose) memory.pressed = memory.pointed;
    },
    onpointerup() {
      if (memory.pressed === undefined) return;
      const [from, to] = extent([memory.pressed, memory.pointed]);
      const windows = slots.slice(from, to + 1).flatMap((slot) => slot.window ?? []);
      memory.pressed = undefined;
      if (!windows.length) return;
      leave();
      choose(windows);
    },
    onpointercancel: leave,
    onpointerleave: ({ pointerType }) => pointerType === "touch" || leave(),
  };
}

/** A key keeps its colour for as long as it leads. */
function keepColours(colours, ids) {
  const newcomers = ids.filter((id) => !colours.includes(id));
  return [...colours.map((id) => (ids.includes(id) ? id : newcomers.shift())), ...newcomers];
}

/** The stretches between the gaps. */
function runs(points) {
  const found = [];
  points.forEach((point, i) => point && (points[i - 1] ? found.at(-1).push(point) : found.push([point])));
  return found;
}

const under = (floor) => (run) => `${path(run)}V${floor}H${run[0][0]}Z`;
