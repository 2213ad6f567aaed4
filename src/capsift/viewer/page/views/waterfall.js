// The columns of the request list: each request's facts, its bar, and its part in the trace.
// The trace is the value that the user follows. `trace.places` tells, by index, where a request holds that value.

import { el } from "../dom.js";
import { counted, duration, size } from "../format.js";
import { state } from "../state.js";
import { ROLES, roleOf, trace } from "../trace.js";
import { encodings } from "../trace-panel.js";
import { Axis, requestPhases, splitBar } from "../widgets/timing-bars.js";
import { maskedText, plainText } from "../widgets/values.js";

// Splits "https://a.test/cart?id=3" into "a.test", "/cart" and "?id=3". It matches any text, even without a host.
const URL_PARTS = /^(?:\w+:\/\/(?<host>[^/?#]*))?(?<path>[^?#]*)(?<query>.*)$/s;
const SCOPES = {
  url: "URL",
  req_headers: "request headers",
  resp_headers: "response headers",
  req_body: "request body",
  resp_body: "response body",
};

export class Waterfall {
  #axis = new Axis();
  #order = null;
  #firstTraced = -1;
  #lastTraced = -1;

  columns = [
    { name: "rail", title: "", cell: () => null },
    { name: "index", title: "#", cell: (row) => row.index },
    { name: "status", title: "Status", cell: statusOf },
    { name: "method", title: "Method", cell: (row) => maskedText(row.method) },
    { name: "main", title: "URL", cell: (row) => [address(row), this.#remark(row)] },
    { name: "mime", title: "Type", cell: (row) => maskedText(shortType(row.mime)) },
    { name: "size", title: "Size", cell: sizeOf },
    { name: "time", title: "Time", cell: (row) => duration(row.ms) },
    { name: "bars", title: this.#axis.element, cell: (row) => this.#bar(row) },
  ];

  /**
   * `order` is the server's reply about the whole list. By a request's index, `order.starts_ms` gives its start, and
   * `order.matches` the scopes in which the search matched, such as "url,req_body".
   * `indexes` are the requests that the list shows, from top to bottom.
   */
  setOrder(order, indexes) {
    this.#order = order;
    this.#firstTraced = indexes.findIndex((index) => trace.places.has(index));
    this.#lastTraced = indexes.findLastIndex((index) => trace.places.has(index));
  }

  fit(rows) {
    this.#axis.fit(rows.map((row) => this.#spanToFit(row)));
  }

  #spanToFit(row) {
    const start = this.#startOf(row);
    // A WebSocket may last as long as the capture, which would shrink every other bar.
    const ms = row.messages ? 0 : (row.ms ?? 0);
    return { start, end: start + ms };
  }

  decorate(element, row, position) {
    element.classList.toggle("failed", Boolean(row.failed));
    if (trace.places.size === 0) {
      return;
    }
    element.classList.add(roleOf(row.index) ?? "untraced");
    // The rail is a vertical line from the first traced row to the last. A row draws its upper and lower half.
    element.classList.toggle("rail-above", position > this.#firstTraced && position <= this.#lastTraced);
    element.classList.toggle("rail-below", position >= this.#firstTraced && position < this.#lastTraced);
  }

  /** In an order other than by time, all bars start at zero, so that their lengths can be compared. */
  #startOf(row) {
    const isByTime = state.sort === "time" || state.sort === "newest";
    return isByTime ? (this.#order.starts_ms[row.index] ?? 0) : 0;
  }

  #bar(row) {
    return this.#axis.place(splitBar(requestPhases(row.timings_ms)), this.#startOf(row), row.ms ?? 0);
  }

  /** Return why the row matters now: its part in the trace, where the search matched, or what went wrong. */
  #remark(row) {
    const places = trace.places.get(row.index);
    if (places) {
      return placeLabel(places);
    }
    const scopes = this.#order.matches[row.index];
    if (scopes) {
      const names = scopes.split(",").map((scope) => SCOPES[scope]);
      return el("span.remark", el("span", `in ${names.join(", ")}`));
    }
    const remark = row.error || row.changed_by;
    return Boolean(remark) && el("span.remark", { title: plainText(remark) }, el("span", maskedText(remark)));
  }
}

/** Return the first of a request's places in the trace, with the number of others. The tooltip lists all. */
function placeLabel(places) {
  const title = places.map((place) => `${ROLES[place.role]}: ${plainText(place.where)}`).join("\n");
  const [{ where, via }] = places;
  const more = places.length > 1 && ` +${places.length - 1}`;
  return el("span.remark.place-label", { title }, encodings(via), el("span", maskedText(where), more));
}

export function statusOf(request) {
  if (request.status === null || request.status === undefined) {
    return el("span.code.none", request.in_flight ? "…" : "none");
  }
  return el(`span.code.class-${Math.floor(request.status / 100)}`, request.status);
}

/** Return `svg` for `image/svg+xml`, and `json` for `application/vnd.api+json`. */
function shortType(mime) {
  const subtype = mime.split("/").at(-1);
  return subtype.split("+").at(subtype.startsWith("vnd.") ? -1 : 0);
}

function sizeOf(row) {
  return row.messages ? counted(row.messages, "msg") : size(row.bytes);
}

function address(row) {
  const { host, path, query } = row.url.match(URL_PARTS).groups;
  const showsOperation = row.operation !== "" && !path.includes(row.operation);
  return el(
    "span.address",
    { title: plainText(row.url) },
    el("span.host", maskedText(host ?? "")),
    el(
      "span.target",
      maskedText(path),
      showsOperation && el("span.operation", maskedText(row.operation)),
      el("span.muted", maskedText(query)),
    ),
  );
}
