// The search box and the filters of the request list.

import { call, capture } from "../api.js";
import { searchBox, select, setChoices } from "../dom.js";
import { setSearchedText } from "../highlights.js";
import { state, update, watch } from "../state.js";
import { plainText } from "../widgets/values.js";

const MAX_CAPTURED_CHOICES = 500;
const MODES = [
  ["text", "Text"],
  ["words", "Words"],
  ["regex", "Regex"],
  ["header", "Header"],
];
// Each drop-down list by its key in the state. Hosts and methods are added from the capture.
const LISTS = {
  status: {
    label: "Status",
    choices: [
      ["", "Status"],
      ["failed", "Failed"],
      ["2xx", "2xx"],
      ["3xx", "3xx"],
      ["4xx", "4xx"],
      ["5xx", "5xx"],
      ["none", "No response"],
    ],
  },
  type: {
    label: "Type",
    choices: [
      ["", "Type"],
      ["api_candidate", "API"],
      ["document", "Pages"],
      ["script", "Scripts"],
      ["static_asset", "Assets"],
      ["font", "Fonts"],
      ["media", "Media"],
      ["connect_tunnel", "Tunnels"],
      ["unknown", "Other"],
    ],
  },
  method: { label: "Method", choices: [["", "Method"]] },
  host: { label: "Host", choices: [["", "Host"]] },
  sort: {
    label: "Order",
    choices: [
      ["time", "By time"],
      ["newest", "Newest"],
      ["slowest", "Slowest"],
      ["largest", "Largest"],
    ],
  },
};

export class RequestFilters {
  #onChange;
  #query = "";
  #search = searchBox("Search everything", () => this.#submit());
  #mode = select("Search mode", MODES, "text", () => this.#submit());

  constructor(onChange) {
    this.#onChange = onChange;
    this.elements = [this.#search, this.#mode, Object.keys(LISTS).map((key) => new StateList(key).element)];
    watch(Object.keys(LISTS), onChange);
  }

  /** Return the arguments of request_order. */
  parameters() {
    const { host, method, status, type, sort } = state;
    return { host, method, status, resource_class: type || null, sort, query: this.#query, mode: this.#mode.value };
  }

  /** Empty the search and the filters. One of those is `only`, which limits the list to the requests of a trace. */
  clear() {
    this.#search.value = "";
    update({ host: "", method: "", status: "", type: "", only: "" });
    this.#submit();
  }

  #submit() {
    this.#query = this.#search.value.trim();
    setSearchedText(this.#mode.value === "regex" ? "" : this.#query);
    this.#onChange();
  }
}

/** A drop-down list that is tied to a key of the state. */
class StateList {
  #key;
  #capturedChoices = [];

  constructor(key) {
    this.#key = key;
    const { label, choices } = LISTS[key];
    this.element = select(label, choices, state[key], (value) => update({ [key]: value }));
    watch([key], () => this.#show());
    this.#show();
    if (key === "host" || key === "method") {
      // The capture's values are fetched only when the list is about to be used, so that the first rows need not wait.
      for (const event of ["pointerenter", "focus"]) {
        this.element.addEventListener(event, () => this.#addCapturedChoices(), { once: !capture.is_live });
      }
    }
  }

  #show() {
    const chosen = state[this.#key];
    const choices = [...LISTS[this.#key].choices, ...this.#capturedChoices];
    const [defaultValue] = choices[0];
    if (!choices.some(([value]) => value === chosen)) {
      choices.push([chosen, chosen]); // the URL may name any value
    }
    setChoices(this.element, choices, chosen);
    this.element.classList.toggle("active", chosen !== defaultValue);
  }

  async #addCapturedChoices() {
    const found = await capturedValues(this.#key);
    if (found.join() !== this.#capturedChoices.join()) {
      this.#capturedChoices = found;
      this.#show();
    }
  }
}

async function capturedValues(groupBy) {
  try {
    const { rows } = await call("list_endpoints", { group_by: groupBy, limit: MAX_CAPTURED_CHOICES });
    const named = rows.filter(([value]) => value);
    return named.map(([value]) => [value, plainText(value)]);
  } catch {
    return []; // the list of requests reports the same failure
  }
}
