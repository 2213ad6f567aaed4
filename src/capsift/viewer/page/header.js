// The bar at the top: the capture's name, its views, what could not be looked at, the theme and the keys.

import { capture, coverage, events } from "./api.js";
import { button, el, fill } from "./dom.js";
import { counted } from "./format.js";
import { KEYS } from "./keys.js";
import { update, watch } from "./state.js";
import { themeButton } from "./theme.js";
import { currentView, offeredViews } from "./views/views.js";
import { maskedText } from "./widgets/values.js";

export function startHeader() {
  document.title = `${captureName()} · capsift`;
  document.getElementById("header").append(
    el("span.capture-name", { title: capture.source }, captureName()),
    viewTabs(),
    el("span.header-tools", gapsButton(), themeButton(), keysButton()),
  );
}

function captureName() {
  return capture.source.split(/[/\\]/).at(-1) || capture.name;
}

function viewTabs() {
  const tabs = el("nav.tabs", { "aria-label": "Views" });
  for (const view of offeredViews()) {
    const tab = button(view.title, () => update({ view: view.name }));
    const markCurrent = () => tab.setAttribute("aria-current", view === currentView());
    watch(["view"], markCurrent);
    markCurrent();
    tabs.append(tab);
  }
  return tabs;
}

/** Return a button and its popover, which lists the gaps: the notes on what capsift could not look at. */
function gapsButton() {
  const popover = el("div.popover", { popover: "", id: "gaps" });
  const opener = el("button.gaps", { type: "button", popovertarget: "gaps" });
  let shownText = null;
  const show = () => {
    const notes = coverage();
    if (notes.join() === shownText) {
      return;
    }
    shownText = notes.join();
    opener.hidden = notes.length === 0;
    fill(opener, counted(notes.length, "gap"));
    const items = notes.map((note) => el("li", maskedText(note)));
    fill(popover, el("h2", "What capsift could not look at"), el("ul", items));
  };
  events.addEventListener("coverage", show);
  show();
  return [opener, popover];
}

function keysButton() {
  const rows = KEYS.map(([keys, meaning]) => [el("dt", el("kbd", keys)), el("dd", meaning)]);
  return [
    el("button", { type: "button", popovertarget: "keys", title: "Keys", "aria-label": "Keys" }, "?"),
    el("div.popover", { popover: "", id: "keys" }, el("h2", "Keys"), el("dl.facts", rows)),
  ];
}
