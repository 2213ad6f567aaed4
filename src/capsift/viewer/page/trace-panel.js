// The panel that tells a value's life: where it came from, and in which encodings it went where.

import { button, el, fill } from "./dom.js";
import { counted } from "./format.js";
import { state, update, watch } from "./state.js";
import { ROLES, openPlace, trace, watchTrace } from "./trace.js";
import { linkList } from "./widgets/links.js";
import { maskedText, valueText } from "./widgets/values.js";

const MAKERS = { server: "Issued by the server", client: "Made by the client", unknown: "First seen" };
const MAX_PLACES = 100;
const MAX_VALUE_CHARS = 2000;

const panel = document.getElementById("trace");
const onlyBox = el("input", { type: "checkbox", onchange: showOnlyTraced });

export function startTracePanel() {
  watchTrace(draw);
  watch(["only"], draw);
}

function showOnlyTraced() {
  update({ view: "requests", only: onlyBox.checked ? "trace" : "" });
}

function draw() {
  panel.hidden = !state.trace;
  onlyBox.checked = Boolean(state.only);
  if (panel.hidden) {
    fill(panel);
    return;
  }
  const hadFocus = document.activeElement === onlyBox;
  fill(panel, heading(), life());
  if (hadFocus) {
    onlyBox.focus();
  }
}

function heading() {
  const { reply } = trace;
  const value = reply?.value ?? state.trace.slice(0, MAX_VALUE_CHARS);
  return el(
    "div.trace-heading",
    el("h2", "Trace"),
    el("span.traced-value", valueText(value)),
    reply && el("span.muted", `in ${counted(reply.timeline.length, "request")}`),
    reply?.jwt && claims(reply.jwt),
    el("label.only", onlyBox, "Only these"),
    button("✕", () => update({ trace: "", only: "" }), { class: "close", "aria-label": "End the trace" }),
  );
}

function claims(jwt) {
  const rows = [];
  for (const [name, text] of jwt.claims) {
    rows.push(el("dt", maskedText(name)), el("dd.mono", valueText(text)));
  }
  if (jwt.expires) {
    rows.push(el("dt", "expires"), el("dd.mono", jwt.expires));
  }
  return [
    el("button", { type: "button", popovertarget: "claims" }, "JWT claims"),
    el("div.popover", { popover: "", id: "claims" }, el("h2", "JWT claims"), el("dl.facts", rows)),
  ];
}

/** Return the panel's body: the value's origin and its other places, or a note on why there are none to show. */
function life() {
  const { reply, error } = trace;
  if (error) {
    return el("p.trace-note.error", { role: "alert" }, maskedText(error.message));
  }
  if (!reply) {
    return el("p.trace-note", "Looking through every request…");
  }
  if (reply.timeline.length === 0) {
    return el("p.trace-note", "It appears nowhere as a whole value. The search box also finds parts of values.");
  }
  return el("div.life", reply.origin && originCard(reply.origin), el("div.places", placeRows(reply)));
}

function originCard(origin) {
  const role = origin.side === "request" ? "used_in" : "set_by";
  const open = () => openPlace(origin.index, role, origin.where);
  const uncaptured = origin.uncaptured_earlier_responses;
  return el(
    "div.origin-card",
    el("div.maker", MAKERS[origin.kind]),
    button([el("b", `#${origin.index} `), maskedText(origin.request)], open, { class: "link origin-request" }),
    el("div.where", `${origin.side} `, el("span.mono", maskedText(origin.where)), encodings(origin.via)),
    origin.note && el("div.muted", origin.note),
    uncaptured && el("div.muted", `An uncaptured response may have given it: #${uncaptured.join(", #")}`),
  );
}

function placeRows(reply) {
  const rows = placesBesidesOrigin(reply);
  if (rows.length === 0) {
    return el("p.trace-note", "It appears nowhere else.");
  }
  const leftOut = rows.length - MAX_PLACES;
  return [
    rows.slice(0, MAX_PLACES).map(placeRow),
    leftOut > 0 && el("p.trace-note", `And ${counted(leftOut, "more place")}, which the list marks too.`),
  ];
}

/** Return each place with its role, and with the indexes of the requests in which it is not the origin. */
function placesBesidesOrigin(reply) {
  const rows = [];
  for (const role of Object.keys(ROLES)) {
    for (const place of reply[role]) {
      const indexes = place.indexes.filter((index) => !isOrigin(reply.origin, index, role, place));
      rows.push({ role, place, indexes });
    }
  }
  return rows.filter((row) => row.indexes.length > 0);
}

function isOrigin(origin, index, role, place) {
  const side = role === "used_in" ? "request" : "response";
  return origin?.index === index && origin.side === side && origin.where === place.where;
}

function placeRow({ role, place, indexes }) {
  const link = (index) => button(`#${index}`, () => openPlace(index, role, place.where), { class: "link" });
  return el(
    `div.place.${role}`,
    el("span.arrow", encodings(place.via)),
    el("span.role", ROLES[role]),
    el("span.mono.where", maskedText(place.where)),
    linkList(indexes, link),
  );
}

/** Show the encodings in the order in which they were applied to the value. `via` lists them outermost first. */
export function encodings(via) {
  return via?.length > 0 && el("span.via", via.toReversed().join(" → "));
}
