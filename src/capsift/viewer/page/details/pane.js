// The pane beside or below the view, which shows the selected item.

import { Latest, loadModule } from "../api.js";
import { button, el, fill } from "../dom.js";
import { focusList } from "../keys.js";
import { state, update, watch } from "../state.js";
import { loadInto } from "../widgets/notices.js";

// The kinds of item. Each kind has a module of its name in this folder, whose `detailsOf` returns the pane's content.
// For the item "connection:tcp:3", the pane calls `detailsOf(signal, "tcp", "3")` of connection.js.
const KINDS = ["request", "frame", "connection", "transaction"];
// While an arrow key is held, only the row that it stops at is loaded.
const SETTLE_MS = 40;
// The least and the most of the main area that the pane can be dragged to fill.
const SIZE_LIMITS = [0.2, 0.8];

const pane = document.getElementById("details");
const splitter = document.getElementById("splitter");
const content = el("div.details-content");
const latest = new Latest();

export function startDetails() {
  const close = () => {
    update({ item: "" });
    focusList();
  };
  fill(pane, button("✕", close, { class: "close", "aria-label": "Close the details" }), content);
  splitter.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    splitter.setPointerCapture(event.pointerId);
  });
  splitter.addEventListener("pointermove", resize);
  watch(["item"], reloadDetails);
  reloadDetails();
}

export function reloadDetails() {
  const signal = latest.next();
  const [kind, ...identity] = state.item.split(":");
  pane.hidden = splitter.hidden = !KINDS.includes(kind);
  if (pane.hidden) {
    fill(content);
    return;
  }
  setTimeout(() => showDetails(kind, identity, signal), SETTLE_MS);
}

async function showDetails(kind, identity, signal) {
  if (signal.aborted) {
    return;
  }
  const load = async () => {
    const { detailsOf } = await loadModule(`details/${kind}.js`);
    return detailsOf(signal, ...identity);
  };
  const hadFocus = content.contains(document.activeElement);
  await loadInto(content, load, signal);
  const hasLostFocus = hadFocus && document.activeElement === document.body;
  if (hasLostFocus) {
    pane.focus();
  }
}

function resize(event) {
  if (!splitter.hasPointerCapture(event.pointerId)) {
    return;
  }
  const main = pane.parentElement;
  const box = main.getBoundingClientRect();
  let share = (box.right - event.clientX) / box.width;
  if (getComputedStyle(main).flexDirection === "column") {
    share = (box.bottom - event.clientY) / box.height;
  }
  const [least, most] = SIZE_LIMITS;
  pane.style.flexBasis = `${Math.min(Math.max(share, least), most) * 100}%`;
}
