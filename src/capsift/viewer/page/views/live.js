// Follows the proxy. The page lists the whole session each time, so an agent that asks only for new requests still
// gets them all.

import { capture } from "../api.js";
import { button, el, fill } from "../dom.js";
import { maskedText } from "../widgets/values.js";

const INTERVAL_MS = 1000;

/**
 * Call `follow(refresh)` again and again, and return a button that pauses this and a banner.
 * `follow` returns the reply's notes. The banner shows the first that says that the list is stale.
 */
export function liveControls(follow) {
  const intervalMs = Math.max(INTERVAL_MS, capture.least_interval_ms ?? 0);
  let isFollowing = true;
  const banner = el("div.banner", { role: "status", hidden: "" });
  const toggle = button("Following", switchFollowing, { class: "following", "aria-pressed": true });

  function switchFollowing() {
    isFollowing = !isFollowing;
    toggle.setAttribute("aria-pressed", isFollowing);
    fill(toggle, isFollowing ? "Following" : "Paused");
  }

  async function read(refresh) {
    const warning = (await follow(refresh)).find((note) => note.includes("stale"));
    banner.hidden = !warning;
    if (warning && banner.dataset.warning !== warning) {
      banner.dataset.warning = warning;
      fill(banner, maskedText(warning), button("Read now", () => read(true)));
    }
  }

  async function poll() {
    if (isFollowing && !document.hidden && toggle.isConnected) {
      await read(false);
    }
    setTimeout(poll, intervalMs);
  }

  setTimeout(poll, intervalMs);
  return { buttons: toggle, banner };
}
