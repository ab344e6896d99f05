// The address, which holds the whole view, and the scrolling and focus that go with the history.
// A link starts at the top, a control stays where it is, and Back returns to where the reader was.

import { afterEachPaint, redraw } from "./dom.js";

const PATIENCE = 5000; // for a page to load far enough to be scrolled
const SCROLL_REST = 150;

/** @type {{ scroll: number, link?: string, until: number } | null} */
let arrival = null;
let noting;

export function address() {
  const [, path, query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const [, section, name, part] = path.split("/");
  const parameters = new URLSearchParams(query.replaceAll("%00", "")); // no command could hold one
  return { name: section === "tables" ? name : undefined, part, parameters };
}

export function go(href, { replace = false } = {}) {
  note();
  arrival = null;
  if (replace || href === location.hash) history.replaceState(history.state, "", href);
  else history.pushState({ scroll: scrollY }, "", href);
  redraw();
}

/** @param {string | null} [link] the one by which the reader leaves */
function note(link = history.state?.link) {
  clearTimeout(noting);
  if (!arrival) history.replaceState({ scroll: scrollY, link }, "");
}

function arrive() {
  clearTimeout(noting);
  arrival = { scroll: 0, ...history.state, until: performance.now() + PATIENCE };
  redraw();
}

/** @param {string} selector */
export function focus(selector) {
  const found = document.querySelector(selector);
  if (found instanceof HTMLElement) found.focus({ preventScroll: true });
  return Boolean(found);
}

function settle() {
  if (!arrival) return;
  const { scroll, link, until } = arrival;
  scrollTo(0, scroll);
  const hasLink = link && focus(`main a[href="${CSS.escape(link)}"]`);
  const isThere = Math.abs(scrollY - scroll) < 1 && !document.querySelector("[aria-busy=true]");
  if (!(scroll || link) || isThere || performance.now() > until) {
    arrival = null;
    if (!hasLink && (!history.state || document.activeElement === document.body)) focus("h1");
    note();
  }
}

history.scrollRestoration = "manual";
if (history.state?.scroll) arrive();
afterEachPaint(settle);
addEventListener("popstate", arrive);
addEventListener("scroll", () => {
  clearTimeout(noting);
  noting = setTimeout(note, SCROLL_REST);
});
for (const move of ["wheel", "pointerdown", "keydown"]) addEventListener(move, () => (arrival = null));
addEventListener("click", ({ target }) => {
  const link = target instanceof Element && target.closest("a[href^='#']");
  if (link) note(link.getAttribute("href"));
});
