// The command and the Python that give the rows on the page. Whatever a value holds, it stays a value.

import { token } from "./api.js";
import { h, redraw } from "./dom.js";
import { icon } from "./parts.js";
import { UNSEEN, json } from "./values.js";

const WIDTH = 64; // characters, past which each option gets a line
const COPIED_FOR = 1500;
let copied = "";

/** @param {Table} table @param {Listing} listing */
export function commandsPanel(table, { query, start, hasMore }, outdated) {
  const url = location.origin + location.pathname.replace(/\/$/, "");
  const options = Object.entries(query).filter(([name, value]) => (name === "filter" ? value.length : value));
  const also = query.top
    ? start > 0 && "those of the earlier pages"
    : (start > 0 || hasMore) && "those of every other page";
  const notes = [
    also && `They also give ${also}.`,
    token.get() && "They take the token from $STREAMAGG_TOKEN.",
  ];
  return h(
    "section.panel.commands",
    { "aria-label": "The same rows, in code", "aria-busy": outdated },
    h("div.toolbar", h("h2", "The same rows, in code"), h("p.note", notes.filter(Boolean).join(" "))),
    h(
      "div.snippets",
      snippet("Command", command(url, table.name, options)),
      snippet("Python", python(url, table.name, options)),
    ),
  );
}

function command(url, name, options) {
  const flags = [...options, ["url", url]].flatMap(([option, value]) => {
    if (value === true) return `--${option}`;
    const values = Array.isArray(value) && !value.length ? [""] : [value].flat();
    return values.map((each) => `--${option} ${shellWord(String(each))}`);
  });
  const parts = [`streamagg query ${shellWord(name)}`, ...flags];
  return parts.join(parts.join(" ").length > WIDTH ? " \\\n  " : " ");
}

/** A control character is spelt out, since a terminal would act on one that is pasted. */
function shellWord(text) {
  if (/^[\w@%+:,./-]+$/.test(text)) return text;
  if (text.search(UNSEEN) < 0) return `'${text.replaceAll("'", String.raw`'\''`)}'`;
  const asBytes = (character) =>
    [...new TextEncoder().encode(character)].map((byte) => `\\${byte.toString(8).padStart(3, "0")}`).join("");
  return `$'${text.replace(/['\\!]/g, asBytes).replace(UNSEEN, asBytes)}'`;
}

function python(url, name, options) {
  const parts = [pythonValue(name), ...options.map(([option, value]) => `${option}=${pythonValue(value)}`)];
  const inside =
    parts.join(", ").length > WIDTH - 24
      ? `${parts.map((part) => `\n        ${part},`).join("")}\n    `
      : parts.join(", ");
  return `from streamagg import Client\n\nwith Client(${pythonValue(url)}) as client:\n    rows = client.table(${inside}).rows`;
}

/** Python reads a text of JSON as the same text. Single quotes spare a filter's own their escapes. */
function pythonValue(value) {
  if (value === true) return "True";
  if (Array.isArray(value)) return `[${value.map(pythonValue).join(", ")}]`;
  const isPlainer =
    typeof value === "string" && value.includes('"') && !/['\\]/.test(value) && value.search(UNSEEN) < 0;
  return isPlainer ? `'${value}'` : json(value);
}

/** A page that is not on HTTPS or loopback has no clipboard, so there the text is only selected. */
function snippet(name, text) {
  const onclick = async ({ currentTarget }) => {
    const shown = currentTarget.closest(".snippet").querySelector("pre");
    const isCopied = await navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    if (!isCopied) return getSelection()?.selectAllChildren(shown);
    copied = text;
    redraw();
    setTimeout(() => (copied = ""), COPIED_FOR);
  };
  return h(
    "div.snippet",
    h(
      "header",
      h("h3.label", name),
      h(
        "button",
        { onclick, "aria-label": `Copy the ${name}` },
        icon("copy"),
        copied === text ? "Copied" : "Copy",
      ),
    ),
    h("pre", { tabindex: 0, role: "group", "aria-label": name }, text),
  );
}
