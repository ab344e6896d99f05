// An axis of windows. Each step has a slot, whether or not it has rows, but a long gap is cut short.

import { moment } from "./format.js";
import { startOf, stepOf } from "./windows.js";

const LONGEST_GAP = 24; // steps
const LABEL_WIDTH = 84; // pixels
const DAY = 86_400;
const ROUND_SPANS = [1, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10_800, 21_600, 43_200];
const ROUND_DAYS = [1, 2, 4, 7, 14, 28];

/** @param {Table} table @returns {Slot[]} */
export function slotsOf(table, windows) {
  const cutSlots = Math.max(2, Math.round(windows.length / 24));
  return windows.flatMap((window, i) => {
    const before = windows[i - 1];
    const missing = before
      ? Math.max(0, Math.round((startOf(window) - startOf(before)) / stepOf(table)) - 1)
      : 0;
    const isCut = missing > LONGEST_GAP;
    const gap = Array(isCut ? cutSlots : missing).fill({
      before,
      after: window,
      isCut,
      final: before?.final,
    });
    return [...gap, { window, final: window.final }];
  });
}

/**
 * Labels at round times and after each cut, never so close as to touch. Each has `lines`, and names
 * its day unless the label before it has the same.
 * @param {Windowing} windowing @param {Slot[]} slots
 */
export function timeLabels(windowing, slots, x, width) {
  const { every } = windowing;
  const least = Math.ceil(LABEL_WIDTH / (x(1) - x(0)));
  const strides = [...ROUND_SPANS, ...ROUND_DAYS.map((days) => days * DAY)].map((span) => span / every);
  const stride = strides.find((n) => Number.isInteger(n) && n >= least && n < 3 * least) ?? least;
  const all = slots.flatMap(({ window }, i) => {
    if (!window) return [];
    const { day, time } = moment(window.window_start, windowing);
    const isRound = Math.round(Date.parse(`${day}T${time}Z`) / 1000 / every) % stride === 0;
    return { at: x(i), day, time, isRound, followsCut: slots[i - 1]?.isCut };
  });
  const round = all.filter((each) => each.isRound);
  const labels = [];
  for (const each of [...all.filter(({ followsCut }) => followsCut), ...(round.length > 1 ? round : all)]) {
    const middle = Math.max(LABEL_WIDTH / 2 - 6, Math.min(each.at, width - LABEL_WIDTH / 2 + 6));
    const fits = middle === each.at || each.followsCut || round.length < 3;
    if (fits && labels.every((other) => Math.abs(other.middle - middle) >= LABEL_WIDTH - 1)) {
      labels.push({ ...each, middle });
    }
  }
  const hasTimes = labels.some(({ time }) => /[1-9]/.test(time)) || (labels.length < 2 && every % DAY > 0);
  return labels
    .sort((a, b) => a.at - b.at)
    .map(({ at, middle, day, time }, i) => {
      const lines = !hasTimes ? [day] : day === labels[i - 1]?.day ? [time] : [time, day];
      if (middle === at) return { at, x: at, anchor: "middle", lines };
      return middle < at ? { at, x: width, anchor: "end", lines } : { at, x: 0, anchor: "start", lines };
    });
}
