// Links that open a request, a frame or a connection in the details.

import { button, el, fill } from "../dom.js";
import { count } from "../format.js";
import { update } from "../state.js";

const FIRST_LINKS = 10;
const MORE_LINKS = 200;

export function itemLink(label, item, changes = {}) {
  return button(label, () => update({ item, ...changes }), { class: "link" });
}

export function requestLink(index, tab = null) {
  return itemLink(`#${index}`, `request:${index}`, tab ? { tab } : {});
}

export function frameLink(frame) {
  return itemLink(frame, `frame:${frame}`);
}

export function connectionLink(transport, stream) {
  return itemLink(`${transport.toUpperCase()} ${stream}`, `connection:${transport}:${stream}`);
}

/** Return links to the first few numbers, and a button for more of them. */
export function linkList(numbers, makeLink) {
  const list = el("span.links");

  function showFirst(shown) {
    const rest = numbers.length - shown;
    const links = numbers.slice(0, shown).map((number) => makeLink(number));
    fill(list, links, rest > 0 && button(`+${count(rest)}`, () => showMoreAfter(shown), { class: "link muted" }));
  }

  function showMoreAfter(shown) {
    showFirst(shown + MORE_LINKS);
    list.children[shown].focus(); // the first new link
  }

  showFirst(FIRST_LINKS);
  return list;
}
