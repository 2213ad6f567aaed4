// Opens the capture, then starts the parts of the page.

import { openCapture } from "./api.js";
import { startDetails } from "./details/pane.js";
import { el, fill } from "./dom.js";
import { startHeader } from "./header.js";
import { startHighlights } from "./highlights.js";
import { startKeys } from "./keys.js";
import { startProgress } from "./progress.js";
import { startTheme } from "./theme.js";
import { startTrace } from "./trace.js";
import { startTracePanel } from "./trace-panel.js";
import { startViews } from "./views/views.js";
import { failure, notice } from "./widgets/notices.js";

const RETRY_MS = 3000;

async function open() {
  const view = document.getElementById("view");
  fill(view, notice("Opening the capture…", "A large one is indexed first. The next time it opens at once."));
  for (;;) {
    try {
      return await openCapture();
    } catch (error) {
      await showFailureUntilRetry(view, error);
    }
  }
}

/** Resolves when the user asks to try again or, if the proxy is only not recording yet, after a pause. */
function showFailureUntilRetry(view, error) {
  return new Promise((retry) => {
    fill(view, failure(error, retry, "The capture could not be opened"));
    const isNotRecording = error.type === "NetworkError" && error.message.includes("set_recording");
    if (isNotRecording) {
      const command = el("code", "capsift set-recording true");
      view.firstChild.append(el("p", "To record, run ", command, ". This page tries again by itself."));
      setTimeout(retry, RETRY_MS);
    }
  });
}

startTheme();
startProgress();
await open();
startHeader();
startViews();
startDetails();
startHighlights();
startTracePanel();
startTrace();
startKeys();
