// What the details of every kind of item are made of.

import { Latest } from "../api.js";
import { button, el } from "../dom.js";
import { scrollToHighlight } from "../highlights.js";
import { state, update, watch } from "../state.js";
import { loadInto } from "../widgets/notices.js";

const closedSections = new Set();
let showCurrentTab = null;

watch(["tab"], () => showCurrentTab?.());

/** Return a list of facts, given as `[label, value]`. Those without a value are left out. False if none remains. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  const rows = given.map(([label, value]) => [el("dt", label), el("dd", [value])]);
  return rows.length > 0 && el("dl.facts", rows);
}

/** Return a part that can be folded. One that was folded stays so for the next item. */
export function section(title, remark, ...content) {
  const summary = el("summary", title, remark && el("span.muted", remark));
  const element = el("details.section", { open: closedSections.has(title) ? null : "" }, summary, content);
  element.addEventListener("toggle", () => {
    if (element.open) {
      closedSections.delete(title);
    } else {
      closedSections.add(title);
    }
  });
  return element;
}

/**
 * Return a bar of tabs and their panel, which work until `signal` aborts.
 * A tab is `{name, title, load(signal)}`. One that `showsTraffic` opens at the traced or searched value.
 */
export function tabs(all, signal) {
  const latest = new Latest();
  const panel = el("div.panel");
  const buttons = all.map((tab) => button(tab.title, () => update({ tab: tab.name })));

  async function show() {
    if (signal.aborted) {
      return;
    }
    const current = all.find((tab) => tab.name === state.tab) ?? all[0];
    all.forEach((tab, position) => buttons[position].setAttribute("aria-current", tab === current));
    // `latest.next()` aborts the load of the tab that was shown before.
    const tabSignal = AbortSignal.any([signal, latest.next()]);
    if (await loadInto(panel, () => current.load(tabSignal), tabSignal)) {
      panel.scrollTop = 0;
      if (current.showsTraffic) {
        requestAnimationFrame(() => scrollToHighlight(panel));
      }
    }
  }

  showCurrentTab = show;
  show();
  return [el("nav.tabs", { "aria-label": "Parts" }, buttons), panel];
}
