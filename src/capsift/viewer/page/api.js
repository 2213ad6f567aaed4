// Calls to the viewer's server. Their URLs are relative, so they carry the token that is in the page's path.

const UNREACHABLE = "The viewer's server does not answer. Run `capsift view` again, and open its new link.";

/** Announces "busy" when `runningCalls` changes, and "coverage" when the result of `coverage()` may have changed. */
export const events = new EventTarget();
export let runningCalls = 0;
/** The overview of the capture, once it is open. */
export const capture = {};

const coverageByCall = new Map();

export async function openCapture() {
  Object.assign(capture, await call("open"));
}

/** Return the data of a call's reply. Throws an Error whose message says what to do. */
export async function call(name, parameters = {}, signal = null) {
  countCalls(+1);
  let reply;
  try {
    reply = await post(name, parameters, signal);
  } finally {
    countCalls(-1);
  }
  if (!reply.success) {
    throw Object.assign(new Error(reply.error.message), { type: reply.error.error_type });
  }
  coverageByCall.set(name, reply.data.coverage ?? []);
  events.dispatchEvent(new Event("coverage"));
  return reply.data;
}

async function post(name, parameters, signal) {
  let response;
  let text;
  try {
    response = await fetch(`calls/${name}`, { method: "POST", body: JSON.stringify(parameters), signal });
    text = await response.text();
  } catch (error) {
    throw signal?.aborted ? error : new Error(UNREACHABLE);
  }
  signal?.throwIfAborted();
  if (!response.ok) {
    throw new Error(text);
  }
  return JSON.parse(text);
}

/** Return a module that is not loaded with the page, because showing the first requests does not need it. */
export async function loadModule(path) {
  try {
    return await import(`./${path}`);
  } catch (cause) {
    throw new Error(UNREACHABLE, { cause });
  }
}

function countCalls(change) {
  runningCalls += change;
  events.dispatchEvent(new Event("busy"));
}

/** Return the notes in which the latest replies say what they could not look at. */
export function coverage() {
  if (capture.is_live) {
    // A live capture's notes change with each read, so only those of the call that lists the requests are current.
    return coverageByCall.get("request_order") ?? [];
  }
  return [...new Set([...coverageByCall.values()].flat())];
}

/** Return the rows of a table reply as objects. */
export function rowsOf(table) {
  return table.rows.map((cells) => Object.fromEntries(table.columns.map((name, i) => [name, cells[i]])));
}

/** Gives out signals, each of which aborts the one before it. */
export class Latest {
  #controller = new AbortController();

  next() {
    this.#controller.abort();
    this.#controller = new AbortController();
    return this.#controller.signal;
  }
}
