// Requests to the worker. URLs are relative, so the page works behind a path prefix.

import { stored } from "./storage.js";
import { parse } from "./values.js";
import { parametersOf } from "./view.js";

export const token = stored("sessionStorage", `streamagg token ${location.pathname}`);
/** As the worker has it. A longer one would be refused before it could be called wrong. */
export const isToken = (text) => /^[!-~]{1,4096}$/.test(text);
if (!isToken(token.get() ?? "")) token.set(null);

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const explain = (error) => (error instanceof Refusal ? error.message : "the worker does not answer");

export async function request(url, signal) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : undefined;
  const response = await fetch(url, { headers, signal });
  if (response.ok) return response;
  const body = await response.json().catch(() => null); // a proxy's is not JSON
  throw new Refusal(body?.error ?? `the server answered ${response.status}`, response.status);
}

/** @param {Table} table @param {Query} query */
export function tableUrl(table, query, part = "") {
  const parameters = String(parametersOf(query));
  return `tables/${table.name}${part}${parameters && "?"}${parameters}`;
}

/** Server-sent events, and null for each heartbeat. EventSource cannot send a token. */
export async function* events(url, signal) {
  const body = /** @type {ReadableStream} */ ((await request(url, signal)).body);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const whole = (pending + piece.value).split("\n\n");
    pending = whole.pop() ?? "";
    for (const event of whole) {
      const data = event.split("\n").find((line) => line.startsWith("data: "));
      yield data ? parse(data.slice("data: ".length)) : null;
    }
  }
}
