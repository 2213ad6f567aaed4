// What is selected. It is kept in the URL's fragment, so a reload and the Back button keep it.
// It never holds a revealed secret, nor typed text, which could be one.

const DEFAULTS = {
  view: "",
  item: "", // what the details show, such as request:12, frame:249 or connection:tcp:3
  tab: "",
  trace: "", // a value as the page shows it, or a masked id after an @
  only: "", // set while the list has only the requests of the trace
  host: "",
  method: "",
  status: "",
  type: "",
  sort: "time",
  stream: "", // the connection whose transactions are listed, such as tcp:3
  theme: "",
};
// Browsers limit how often the URL may change, and a held key would pass that limit.
const REPLACE_DELAY_MS = 200;

export const state = readUrl();
const listeners = [];
let replaceTimer = 0;

/** Call `listener` whenever one of these keys changes. */
export function watch(keys, listener) {
  listeners.push({ keys, listener });
}

/** Change the state. With `replace`, the change gets no entry of its own in the history. */
export function update(changes, { replace = false } = {}) {
  const next = { ...state, ...changes };
  if (fragmentOf(next) === fragmentOf(state)) {
    return;
  }
  clearTimeout(replaceTimer);
  if (replace) {
    replaceTimer = setTimeout(() => history.replaceState(null, "", fragmentOf(state)), REPLACE_DELAY_MS);
  } else {
    history.replaceState(null, "", fragmentOf(state)); // the cancelled timer may not have stored this state yet
    history.pushState(null, "", fragmentOf(next));
  }
  apply(next);
}

function apply(next) {
  const changed = Object.keys(DEFAULTS).filter((key) => next[key] !== state[key]);
  Object.assign(state, next);
  for (const { keys, listener } of listeners) {
    if (keys.some((key) => changed.includes(key))) {
      listener();
    }
  }
}

function readUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const read = {};
  for (const [key, fallback] of Object.entries(DEFAULTS)) {
    read[key] = parameters.get(key) ?? fallback;
  }
  return read;
}

function fragmentOf(values) {
  const parameters = new URLSearchParams();
  for (const [key, fallback] of Object.entries(DEFAULTS)) {
    if (values[key] !== fallback) {
      parameters.set(key, values[key]);
    }
  }
  return "#" + parameters.toString().replaceAll("%3A", ":").replaceAll("%40", "@");
}

addEventListener("popstate", () => {
  clearTimeout(replaceTimer);
  apply(readUrl());
});
