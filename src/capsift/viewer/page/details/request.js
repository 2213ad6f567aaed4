// One request: its facts, both of its messages, its chain and its script.

import { call } from "../api.js";
import { el } from "../dom.js";
import { count, duration, timeOfDay } from "../format.js";
import { statusOf } from "../views/waterfall.js";
import { barWithLegend, requestPhases } from "../widgets/timing-bars.js";
import { frameLink, linkList } from "../widgets/links.js";
import { notice } from "../widgets/notices.js";
import { tree } from "../widgets/tree.js";
import { maskedText, traceableWords } from "../widgets/values.js";
import { chainTab } from "./chain.js";
import { bodySection } from "./content.js";
import { messagesTab } from "./messages.js";
import { facts, section, tabs } from "./parts.js";
import { scriptTab } from "./script.js";

// The fields of a request that its heading shows whenever they are set, with their labels.
const REMARKS = {
  error: "Error",
  changed_by: "Changed by",
  tunnel: "Tunnel",
  oddity: "Odd entry",
  comment: "Comment",
  decrypted: "Decrypted",
  not_decrypted: "Not decrypted",
};

export async function detailsOf(signal, index) {
  const request = await call("request_head", { index }, signal);
  const messages = request.websocket_messages;
  const trafficTab = (name, title, load) => ({ name, title, load, showsTraffic: true });
  const all = [
    trafficTab("request", "Request", (signal) => sideTab(request, "request", signal)),
    trafficTab("response", "Response", (signal) => sideTab(request, "response", signal)),
    messages && trafficTab("messages", `Messages ${count(messages)}`, (signal) => messagesTab(index, signal)),
    { name: "chain", title: "Chain", load: (signal) => chainTab(request.index, signal) },
    { name: "script", title: "Script", load: (signal) => scriptTab(index, signal) },
  ];
  return [heading(request), tabs(all.filter(Boolean), signal)];
}

function heading(request) {
  const { http_version, server_address, started, duration_ms, first_token_ms, operation } = request;
  const firstToken = first_token_ms && `first token after ${duration(first_token_ms)}`;
  const about = [operation, duration(duration_ms), firstToken, http_version, server_address, timeOfDay(started)];
  const remarks = Object.entries(REMARKS).map(([key, label]) => [label, request[key] && maskedText(request[key])]);
  return el(
    "div.heading",
    el("h2", el("span.muted", `#${request.index}`), statusOf(request), el("span", maskedText(request.method))),
    el("span.about", maskedText(about.filter(Boolean).join(" · "))),
    traceableWords(el("div.url"), request.url),
    barWithLegend(requestPhases(request.timings_ms)),
    facts(remarks),
  );
}

async function sideTab(request, side, signal) {
  const { headers, cookies, trailers } = request[side];
  if (side === "response" && request.status === null && !headers) {
    const advice = request.in_flight ? "It is still on its way." : "The findings may say why.";
    return notice("No response was captured", advice);
  }
  const load = (offset) => call("body", { index: request.index, side, offset }, signal);
  const treeSection = (title, rows) => rows?.length > 0 && section(title, "", tree(title, rows));
  const frames = framesOf(request[`${side}_frames`]);
  return [
    bodySection(await load(0), load),
    side === "request" && treeSection("URL", request.url_parts),
    treeSection(side === "request" ? "Cookies" : "Cookies set", cookies),
    treeSection("Headers", headers),
    treeSection("Trailers", trailers),
    frames.length > 0 && section("Frames", "", el("p.padded", linkList(frames, frameLink))),
  ];
}

/** A long list of frames comes as its first and its last. */
function framesOf(frames = []) {
  return Array.isArray(frames) ? frames : [frames.first, frames.last];
}
