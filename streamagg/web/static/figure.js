// A drawing that fits its box, and eases from one state to the next.

import { h, render } from "./dom.js";

const DURATION = 450;
const stillness = matchMedia("(prefers-reduced-motion: reduce)");

/**
 * `draw({ width, height, ease })` gives SVG. `ease(key, numbers, from)` gives numbers on their way
 * to these, and the very same array once they have arrived.
 */
export const figure = (kind, label, draw, style) =>
  h(`live-figure.${kind}`, { role: "img", "aria-label": label, draw, style });

class Figure extends HTMLElement {
  #draw;
  #size;
  #frame;
  #motions = new Map();
  #observer = new ResizeObserver(([{ contentRect }]) => {
    this.#size = { width: contentRect.width, height: contentRect.height };
    this.#motions.clear();
    this.#paint();
  });

  connectedCallback() {
    this.#observer.observe(this);
  }

  disconnectedCallback() {
    this.#observer.disconnect();
    cancelAnimationFrame(this.#frame);
  }

  set draw(draw) {
    this.#draw = draw;
    this.#paint();
  }

  #paint() {
    cancelAnimationFrame(this.#frame);
    if (!this.#size?.width) return;
    const [now, earlier] = [performance.now(), this.#motions];
    this.#motions = new Map();
    const ease = (key, to, from) => {
      let motion = earlier.get(key) ?? { from, to, start: from && earlier.size ? now : -Infinity };
      if (to.some((each, i) => each !== motion.to[i])) {
        motion = { from: progress(motion, now) ?? motion.to, to, start: now };
      }
      this.#motions.set(key, motion);
      return progress(motion, now) ?? to;
    };
    render(this, h("svg", { "aria-hidden": true }, this.#draw({ ...this.#size, ease })));
    if ([...this.#motions.values()].some((motion) => progress(motion, now))) {
      this.#frame = requestAnimationFrame(() => this.#paint());
    }
  }
}

/** Where a motion has got to, or null if it is over. */
function progress({ from, to, start }, now) {
  if (stillness.matches || now - start >= DURATION) return null;
  const left = (1 - (now - start) / DURATION) ** 3;
  return to.map((each, i) => from[i] * left + each * (1 - left));
}

customElements.define("live-figure", Figure);
