// The secrets that requests carry, from token_map.

import { Latest, call, capture } from "../api.js";
import { el, fill } from "../dom.js";
import { counted } from "../format.js";
import { itemLink } from "../widgets/links.js";
import { loadInto, moreButton, notice } from "../widgets/notices.js";
import { maskedText, valueText } from "../widgets/values.js";
import { moveBetweenCards } from "../widgets/card-keys.js";

const PAGE_SIZE = 100;
const MAKERS = { server: "issued by", client: "made for", unknown: "first seen in" };

export function createView() {
  const latest = new Latest();
  const list = el("div.scroller.cards", { tabindex: 0, "aria-label": "Tokens", onkeydown: moveBetweenCards });
  const total = el("span.total", { role: "status" });

  async function page(offset, signal) {
    const reply = await call("token_map", { limit: PAGE_SIZE, offset }, signal);
    fill(total, counted(reply.total, "token"));
    if (reply.total === 0) {
      return notice(
        "No request carries a secret",
        "If you expected some, the exporter may have stripped them. In Chrome, export the HAR with sensitive data.",
      );
    }
    const more = reply.next_offset && moreButton("Show more", () => page(reply.next_offset, signal));
    return [reply.tokens.map(card), more];
  }

  function load() {
    const signal = latest.next();
    fill(list, notice("Tracing the secrets…", "Every request is looked at."));
    loadInto(list, () => page(0, signal), signal);
  }

  // A file is read once, now. A live capture keeps growing, so it is read each time that the view is shown.
  if (!capture.is_live) {
    load();
  }
  const hint = el("span.muted", "The secrets that requests carry. Click one to see its life.");
  return { element: el("div.view", el("div.toolbar", hint, total), list), onShow: capture.is_live ? load : null };
}

function card(token) {
  const { origin } = token;
  const expiry = token.jwt?.expires && `expires ${token.jwt.expires}`;
  return el(
    "article.card.token",
    el("span", valueText(token.token)),
    el("span.muted", maskedText(token.kind)),
    el("span.mono", maskedText(token.used_as?.join(", ") ?? "")),
    el("span.muted", counted(token.uses, "use")),
    el("span.token-origin", origin && originOf(origin), origin && expiry && ", ", expiry),
  );
}

function originOf(origin) {
  const label = [`#${origin.index} `, maskedText(origin.request)];
  return [`${MAKERS[origin.kind]} `, itemLink(label, `request:${origin.index}`, { tab: origin.side })];
}
