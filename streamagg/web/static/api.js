// Requests to the worker. URLs are relative, so the page works behind a path prefix.

import { stored } from "./storage.js";
import { parse } from "./values.js";

export const token = stored("sessionStorage", `streamagg token ${location.pathname}`);

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const explain = (error) =>
  error instanceof Refusal ? error.message : "the worker does not answer";

export async function request(url, signal) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(url, { headers, signal });
  if (response.ok) return response;
  const body = await response.json().catch(() => null); // a proxy's is not JSON
  throw new Refusal(body?.error ?? `the server answered ${response.status}`, response.status);
}

export function tableUrl(table, query, file = "") {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().filter(Boolean).map((value) => [name, value]),
  );
  return `tables/${table.name}${file}${pairs.length ? "?" : ""}${new URLSearchParams(pairs)}`;
}

/** Server-sent events, and null for each heartbeat. EventSource cannot send a token. */
export async function* events(url, signal) {
  const response = await request(url, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const whole = (pending + piece.value).split("\n\n");
    pending = whole.pop();
    for (const event of whole) {
      const data = event.split("\n").find((line) => line.startsWith("data: "));
      yield data ? parse(data.slice("data: ".length)) : null;
    }
  }
}

/** A link cannot send a token either, so the file is fetched first. */
export async function save(url, name) {
  const href = URL.createObjectURL(await (await request(url)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
