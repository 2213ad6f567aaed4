// The views that this capture has, and the switching between them. Each is made at its first use, and then kept.

import { capture, loadModule } from "../api.js";
import { fill } from "../dom.js";
import { state, watch } from "../state.js";
import { failure } from "../widgets/notices.js";
import "./requests.js"; // most captures open with it, so it is loaded with the page

// Each is the module of that name in this folder. Its `createView` returns the view's `element`, and may return
// `onShow`, which is called each time that the view is shown.
const VIEWS = [
  { name: "requests", title: "Requests" },
  { name: "findings", title: "Findings" },
  { name: "tokens", title: "Tokens" },
  { name: "connections", title: "Connections", needsPackets: true },
  { name: "transactions", title: "Transactions", needsPackets: true },
  { name: "frames", title: "Frames", needsPackets: true },
];
// For each view that has been used, the promise of what its `createView` returns.
const created = new Map();

export function offeredViews() {
  return VIEWS.filter((view) => capture.has_packets || !view.needsPackets);
}

export function currentView() {
  let fallback = "requests";
  if (capture.has_packets && capture.requests === 0) {
    fallback = capture.connections ? "connections" : "frames";
  }
  const named = (name) => offeredViews().find((view) => view.name === name);
  return named(state.view) ?? named(fallback);
}

export function startViews() {
  watch(["view"], showView);
  showView();
}

async function showView() {
  const view = currentView();
  if (!created.has(view)) {
    created.set(view, create(view));
  }
  const { element, onShow } = await created.get(view);
  // The user may have switched to another view while this one was loading.
  if (view === currentView() && !element.isConnected) {
    fill(document.getElementById("view"), element);
    onShow?.();
    if (document.activeElement === document.body) {
      element.querySelector(".scroller")?.focus();
    }
  }
}

async function create(view) {
  try {
    const { createView } = await loadModule(`views/${view.name}.js`);
    return createView();
  } catch (error) {
    return { element: failure(error) };
  }
}
