// Light or dark: the system's, until the reader picks the other.

import { stored } from "./storage.js";

const choice = stored("localStorage", "streamagg theme");
const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
const apply = () => (document.documentElement.dataset.theme = choice.get() ?? "");

export const otherTheme = () => ((choice.get() ?? system()) === "dark" ? "light" : "dark");

export function switchTheme() {
  choice.set(otherTheme() === system() ? null : otherTheme());
  apply();
}

apply();
