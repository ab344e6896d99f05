// A finger cannot hover, so a tap shows what a title would.

import { h, redraw } from "./dom.js";

let text = "";

export const tip = () => text && h("p.tip", { role: "status" }, text);

function titleAt(element) {
  for (let each = element; each && !each.matches("a, button, input"); each = each.parentElement) {
    const title = each.getAttribute("title") ?? each.querySelector(":scope > title")?.textContent;
    if (title) return title;
  }
  return "";
}

addEventListener("pointerup", ({ pointerType, target }) => {
  text = pointerType === "touch" ? titleAt(target) : "";
  redraw();
});
for (const end of ["pointercancel", "popstate"]) addEventListener(end, () => (text = ""));
