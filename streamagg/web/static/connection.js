// The one stream that the page keeps open: the summary of every table, whenever it differs.

import { Refusal, events, token } from "./api.js";
import { redraw } from "./dom.js";
import { forgetOffsets, noteOffsets } from "./rates.js";
import { json } from "./values.js";

const LONGEST_SILENCE = 15_000; // three heartbeats
const TOO_LARGE = [400, 431]; // what a proxy says of a long token
const FIRST_RETRY = 250;
const LONGEST_RETRY = 5000;

export const connection = {
  state: "connecting", // or live, waiting, disconnected, locked
  message: "",
  tables: /** @type {Table[] | null} */ (null), // the last that were heard of
  liveAt: 0,
  signal: AbortSignal.abort(), // aborted when the stream ends
};

let stream, retry, silence;
let attempts = 0;
let failures = 0;

export function connect() {
  stream?.abort();
  clearTimeout(retry);
  clearTimeout(silence);
  forgetOffsets();
  if (document.hidden) return; // a browser allows few connections to a host
  stream = new AbortController();
  connection.signal = stream.signal;
  follow(stream.signal, ++attempts);
}

async function follow(signal, attempt) {
  let message = "";
  try {
    expectMore();
    for await (const event of events("changes", signal)) {
      expectMore();
      if (event?.tables) receive(event.tables, attempt);
      else if (event) become("waiting", (message = event.error));
      if (connection.state === "live") [connection.liveAt, message] = [Date.now(), ""];
    }
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401 || (token.get() && TOO_LARGE.includes(error.status))) return lock();
    if (error instanceof Refusal) message = error.message;
  }
  drop(message);
}

function receive(tables, attempt) {
  for (const table of tables) {
    table.version = `${attempt} ${json(table)}`;
    noteOffsets(table);
  }
  connection.tables = tables;
  failures = 0;
  become("live");
}

function expectMore() {
  clearTimeout(silence);
  silence = setTimeout(() => drop(""), LONGEST_SILENCE);
}

function drop(message) {
  stream.abort();
  clearTimeout(silence);
  retry = setTimeout(connect, Math.min(FIRST_RETRY * 2 ** failures++, LONGEST_RETRY));
  become("disconnected", message);
}

function lock() {
  clearTimeout(silence);
  become("locked", token.get() ? "The worker refused that token." : "");
  token.set(null);
}

function become(state, message = "") {
  if (state !== "live") forgetOffsets();
  Object.assign(connection, { state, message });
  redraw();
}
