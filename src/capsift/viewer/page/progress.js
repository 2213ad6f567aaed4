// Shows what the server is doing, while calls have been running for a noticeable time.

import { events, runningCalls } from "./api.js";
import { el, fill } from "./dom.js";

const INTERVAL_MS = 400;
const element = document.getElementById("progress");
let timer = 0;

export function startProgress() {
  events.addEventListener("busy", () => {
    if (runningCalls === 0) {
      clearInterval(timer);
      timer = 0;
      element.hidden = true;
      return;
    }
    if (!timer) {
      timer = setInterval(showProgress, INTERVAL_MS);
    }
  });
}

async function showProgress() {
  let progress;
  try {
    progress = await (await fetch("progress")).json();
  } catch {
    return; // the call that is running will report it
  }
  if (progress.stage) {
    const percent = Math.round(progress.fraction * 100);
    fill(element, el("progress", { max: 100, value: percent }), `${progress.stage} ${percent}%`);
  } else {
    fill(element, el("progress"), "working");
  }
  element.hidden = runningCalls === 0;
}
