// The value that is being followed: the reply of trace_value, arranged by request.

import { Latest, call } from "./api.js";
import { state, update, watch } from "./state.js";

/** The *roles*: each list of places in the reply, with the word for what a request there did with the value. */
export const ROLES = { set_by: "issued", used_in: "sent", echoed_in: "echoed" };

export const trace = {
  reply: null,
  error: null,
  /** For each request that holds the value, its places: `{role, where, via}`. */
  places: new Map(),
};

const listeners = [];
const latest = new Latest();

export function watchTrace(listener) {
  listeners.push(listener);
}

export function startTrace() {
  watch(["trace"], () => {
    setTrace(null, null);
    loadTrace();
  });
  setTrace(null, null);
  loadTrace();
}

export async function loadTrace() {
  const signal = latest.next();
  if (!state.trace) {
    return;
  }
  try {
    setTrace(await call("trace_value", { value: state.trace }, signal), null);
  } catch (error) {
    if (!signal.aborted) {
      setTrace(null, error);
    }
  }
}

function setTrace(reply, error) {
  Object.assign(trace, { reply, error, places: placesByRequest(reply) });
  for (const listener of listeners) {
    listener();
  }
}

function placesByRequest(reply) {
  const places = new Map();
  for (const role of Object.keys(ROLES)) {
    for (const { where, via, indexes } of reply?.[role] ?? []) {
      for (const index of indexes) {
        if (!places.has(index)) {
          places.set(index, []);
        }
        places.get(index).push({ role, where, via });
      }
    }
  }
  return places;
}

/** Return the class that colours a request of the trace: `origin` or a role. Undefined for any other request. */
export function roleOf(index) {
  if (trace.reply?.origin?.index === index) {
    return "origin";
  }
  return trace.places.get(index)?.[0].role;
}

/** Open the request at the tab that holds this place. */
export function openPlace(index, role, where) {
  let tab = role === "used_in" ? "request" : "response";
  if (where.startsWith("ws:")) {
    tab = "messages";
  }
  update({ item: `request:${index}`, tab });
}

/** Open the next (+1) or the previous (-1) request that holds the value. */
export function stepThroughTrace(step) {
  const timeline = trace.reply?.timeline ?? [];
  const position = timeline.findIndex((index) => state.item === `request:${index}`);
  const index = timeline[position < 0 ? 0 : position + step];
  if (index !== undefined) {
    const [{ role, where }] = trace.places.get(index);
    openPlace(index, role, where);
  }
}
