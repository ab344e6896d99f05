// Keeping a part of the page up to date, gently. A part asks each time that it is drawn, and one that
// leaves the page is forgotten. It has one load in flight, and then rests in proportion.

import { explain, request } from "./api.js";
import { connection } from "./connection.js";
import { afterEachPaint, h, redraw } from "./dom.js";
import { empty, problem } from "./parts.js";
import { parse } from "./values.js";

const REST = 4; // times as long as the last load took
const SHORTEST_REST = 200;
const LONGEST_REST = 3000; // a request may only have been waiting for a shard
const REST_AFTER_FAILURE = 2000;
const watches = new Map();

/**
 * The latest `value` of `load(get, previous)`, or its `error`. It is loaded again when the `version`
 * changes. It is `outdated` while it answers an earlier `question`, and is then given only for as
 * long as a new answer is on its way.
 * @template Value
 * @param {(get: (url: string) => Promise<any>, previous?: Value) => Promise<Value>} load
 * @returns {{ value?: Value, error?: string, outdated: boolean }}
 */
export function watch(id, question, version, load) {
  if (!watches.has(id)) watches.set(id, { restUntil: 0 });
  const watched = Object.assign(watches.get(id), { isShown: true });
  const wanted = { question: JSON.stringify(question), version };
  if (watched.loading?.question !== wanted.question) stop(watched);
  const outdated = watched.question !== wanted.question;
  const isDue = watched.version !== version && performance.now() >= watched.restUntil;
  const isLive = connection.state === "live" && !connection.signal.aborted;
  if (isLive && !watched.loading && (outdated || isDue)) refresh(watched, wanted, load);
  if (outdated) return { value: isLive ? watched.value : undefined, outdated };
  return { value: watched.value, error: watched.error, outdated };
}

function stop(watched) {
  watched.loading?.controller.abort();
  watched.loading = null;
}

async function refresh(watched, wanted, load) {
  const [started, controller] = [performance.now(), new AbortController()];
  const signal = AbortSignal.any([controller.signal, connection.signal]);
  const get = async (url) => parse(await (await request(url, signal)).text());
  const previous = watched.question === wanted.question ? watched.value : undefined;
  watched.loading = { question: wanted.question, controller };
  let outcome;
  try {
    outcome = { ...wanted, value: await load(get, previous), error: undefined };
  } catch (error) {
    const version = error.status === 400 ? wanted.version : null; // so any other is tried again
    outcome = { ...wanted, version, value: previous, error: explain(error) };
  }
  if (controller.signal.aborted) return;
  const took = performance.now() - started;
  const least = outcome.error ? REST_AFTER_FAILURE : SHORTEST_REST;
  const rest = Math.max(least, Math.min(REST * took, LONGEST_REST));
  if (!signal.aborted) Object.assign(watched, outcome, { restUntil: performance.now() + rest });
  stop(watched);
  redraw();
  setTimeout(redraw, rest + 1);
}

// A browser allows few connections to a host, so none is left waiting for what nobody looks at.
afterEachPaint(() => {
  for (const [id, watched] of watches) {
    if (!watched.isShown) {
      stop(watched);
      watches.delete(id);
    }
    watched.isShown = false;
  }
});

/**
 * @template Value
 * @param {{ value?: Value, error?: string }} watched @param {(value: Value) => unknown} show
 */
export function whenReady({ value, error }, show) {
  if (value === undefined)
    return problem(error) || empty(connection.state === "live" ? "Loading…" : "Not loaded yet");
  return [
    error && h("p.problem", { role: "alert" }, `This is an earlier answer, because ${error}.`),
    show(value),
  ];
}
