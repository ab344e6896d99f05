// Downloading the rows of a view. A link cannot send a token, so then the page fetches the file itself.

import { explain, request, tableUrl, token } from "./api.js";
import { h, redraw } from "./dom.js";
import { bytes } from "./format.js";
import { icon, problem } from "./parts.js";

const TYPES = { csv: "CSV", jsonl: "JSONL", arrow: "Arrow" };

/** @type {{ name: string, size: number, controller: AbortController } | null} */
let saving = null;
/** @type {{ address: string, cause: string } | null} */
let failure = null;

/** With no `picks`, the rows are still loading, and there is nothing to download yet. */
export function downloads(/** @type {Table} */ table, /** @type {Query | undefined} */ picks) {
  const link = ([type, label]) => {
    const href = picks && tableUrl(table, picks, `/rows.${type}`);
    const download = `${table.name}.${type}`;
    const onclick = (event) => {
      if (!token.get() || !href) return;
      event.preventDefault();
      save(href, download);
    };
    const props = {
      href,
      download,
      onclick,
      role: "link",
      "aria-label": `Download ${label}`,
      "aria-disabled": !href,
    };
    return h("a.button", props, icon("download"), label);
  };
  return h("div.downloads", Object.entries(TYPES).map(link));
}

export function downloadState() {
  if (failure?.address !== location.hash) failure = null;
  if (saving) {
    const { name, size, controller } = saving;
    const cancel = h("button", { onclick: () => controller.abort() }, "Cancel");
    return h("div.saving", h("p", { role: "status" }, `Saving ${name}: ${bytes(size)} so far`), cancel);
  }
  return (
    failure &&
    h("div.saving", problem(failure.cause), h("button", { onclick: () => (failure = null) }, "Dismiss"))
  );
}

/** One at a time: another takes its place. */
async function save(url, name) {
  saving?.controller.abort();
  const own = (saving = { name, size: 0, controller: new AbortController() });
  failure = null;
  try {
    const counting = new TransformStream({
      transform(piece, stream) {
        own.size += piece.length;
        stream.enqueue(piece);
      },
    });
    const { body } = await request(url, own.controller.signal);
    const href = URL.createObjectURL(await new Response(body?.pipeThrough(counting)).blob());
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    const cause = `the download failed: ${explain(error)}`;
    if (!own.controller.signal.aborted) failure = { address: location.hash, cause };
  }
  if (saving === own) saving = null;
  redraw();
}
