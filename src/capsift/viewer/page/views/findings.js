// What diagnose, or detect_threats, finds. Each finding leads to its requests and frames.

import { Latest, call, capture } from "../api.js";
import { button, el, fill, select } from "../dom.js";
import { counted, timeOfDay, words } from "../format.js";
import { update } from "../state.js";
import { frameLink, linkList, requestLink } from "../widgets/links.js";
import { loadInto, moreButton, notice } from "../widgets/notices.js";
import { maskedText, valueText } from "../widgets/values.js";
import { moveBetweenCards } from "../widgets/card-keys.js";
import { showFrames } from "./frames.js";

const PAGE_SIZE = 200;
const TOOLS = [
  ["diagnose", "Failures and slowness"],
  ["detect_threats", "Threats"],
];

export function createView() {
  const latest = new Latest();
  const list = el("div.scroller.cards", { tabindex: 0, "aria-label": "Findings", onkeydown: moveBetweenCards });
  const total = el("span.total", { role: "status" });
  const tool = select("What to look for", TOOLS, "diagnose", load);

  async function page(offset, signal) {
    const reply = await call(tool.value, { limit: PAGE_SIZE, offset }, signal);
    fill(total, counted(reply.total, "finding"));
    if (reply.total === 0) {
      const advice = `${counted(reply.checked.length, "check")} ran. To look for yourself, go to the other views.`;
      const title = reply.checked.length > 0 ? "Nothing was found" : "No check applies to this capture";
      return [notice(title, advice), notChecked(reply.not_checked)];
    }
    const cards = reply.findings.map(card);
    if (reply.next_offset) {
      return [cards, moreButton("Show more", () => page(reply.next_offset, signal))];
    }
    return [cards, notChecked(reply.not_checked)];
  }

  function load() {
    const signal = latest.next();
    fill(total);
    fill(list, notice("Checking…", "Every request and connection is looked at."));
    loadInto(list, () => page(0, signal), signal);
  }

  // A file is checked once, now. A live capture keeps growing, so it is checked each time that the view is shown.
  if (!capture.is_live) {
    load();
  }
  return { element: el("div.view", el("div.toolbar", tool, total), list), onShow: capture.is_live ? load : null };
}

function card(finding) {
  const summary = el("p", valueText(finding.summary));
  const element = el(`article.card.${finding.severity}`, cardHeading(finding), summary, evidenceLinks(finding));
  element.classList.toggle("symptom", Boolean(finding.caused_by));
  return element;
}

function cardHeading(finding) {
  return el(
    "div.card-heading",
    el("span.severity", finding.severity),
    button(words(finding.kind), () => openFirstOf(finding.evidence), { class: "card-title" }),
    el("span.muted", [finding.confidence, finding.mitre, timeOfDay(finding.time)].filter(Boolean).join(" · ")),
  );
}

function openFirstOf({ indexes = [], frames = [] }) {
  if (indexes.length > 0) {
    update({ item: `request:${indexes[0]}`, tab: "response" });
  } else if (frames.length > 0) {
    update({ item: `frame:${frames[0]}` });
  }
}

function evidenceLinks(finding) {
  const { indexes = [], frames = [], filter } = finding.evidence;
  return el(
    "div.evidence",
    indexes.length > 0 && el("span", "Requests ", linkList(indexes, requestLink)),
    frames.length > 0 && el("span", "Frames ", linkList(frames, frameLink)),
    filter && button("All of its frames", () => showFrames(filter), { class: "link", title: filter }),
    finding.caused_by && causeLink(finding.caused_by),
  );
}

function causeLink({ kind, server, frame }) {
  return el("span", `Caused by ${words(kind)} at `, maskedText(server), ", frame ", frameLink(frame));
}

function notChecked(checks) {
  const items = checks.map(({ check, reason }) => el("li", el("b", words(check)), ": ", maskedText(reason)));
  return items.length > 0 && el("section.not-checked", el("h2", "Not checked"), el("ul", items));
}
