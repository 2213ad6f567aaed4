// The keys that work anywhere on the page. Lists and trees handle their own arrows.

import { state, update } from "./state.js";
import { stepThroughTrace } from "./trace.js";
import { offeredViews } from "./views/views.js";
import { hideSecret, traceSelection } from "./widgets/values.js";

export const KEYS = [
  ["1 … 6", "Go to a view"],
  ["/", "Search"],
  ["↑ ↓  j k", "Move in a list or a tree"],
  ["← →", "Close or open a branch"],
  ["Enter", "In a list, go to the details. In a tree, trace the value."],
  ["[ ]", "Previous or next tab of the details"],
  ["t", "Trace the selected text"],
  ["n p", "Next or previous request of the trace"],
  ["Esc", "Hide the secret, end the trace, or close the details"],
  ["?", "This list"],
];

const ACTIONS = {
  "/": () => document.querySelector("#view .search")?.select(),
  "?": () => document.getElementById("keys").togglePopover(),
  "[": () => document.querySelector("#details .tabs [aria-current=true]")?.previousElementSibling?.click(),
  "]": () => document.querySelector("#details .tabs [aria-current=true]")?.nextElementSibling?.click(),
  t: traceSelection,
  n: () => stepThroughTrace(+1),
  p: () => stepThroughTrace(-1),
  Escape: stepBack,
};

export function startKeys() {
  addEventListener("keydown", handleKey);
}

function handleKey(event) {
  if (isBrowserShortcut(event) || event.defaultPrevented) {
    return;
  }
  if (event.target.matches("input[type=search], select")) {
    leaveField(event);
    return;
  }
  const action = actionFor(event);
  const closesPopover = event.key === "Escape" && document.querySelector(":popover-open");
  if (action && !closesPopover) {
    event.preventDefault();
    action();
  }
}

function isBrowserShortcut(event) {
  // AltGr, which many layouts need for brackets, counts as Ctrl and Alt on Windows.
  return event.metaKey || (event.ctrlKey && !event.altKey);
}

function actionFor(event) {
  const view = offeredViews()[Number(event.key) - 1];
  if (view && !event.altKey) {
    return () => {
      update({ view: view.name });
      focusList();
    };
  }
  return ACTIONS[event.key];
}

function leaveField(event) {
  const isInTextBox = event.target.matches("input");
  if (event.key === "Escape" || (isInTextBox && event.key === "ArrowDown")) {
    event.preventDefault();
    focusList();
  }
}

/** Leave the innermost thing that is open: a revealed secret, the trace, the focus in the details, or the details. */
function stepBack() {
  if (hideSecret()) {
    return;
  }
  const detailsAreInnermost = !state.trace && !hasFocusIn("details");
  if (state.trace) {
    update({ trace: "", only: "" });
  }
  if (detailsAreInnermost) {
    update({ item: "" });
  }
  if (!hasFocusIn("view")) {
    focusList();
  }
}

function hasFocusIn(id) {
  return document.getElementById(id).contains(document.activeElement);
}

export function focusList() {
  document.querySelector("#view .scroller")?.focus();
}
