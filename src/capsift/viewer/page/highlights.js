// Lights up the traced value and the searched text, wherever the details show them.

import { state, watch } from "./state.js";

const MAX_RANGES = 2000;
const details = document.getElementById("details");
let searchedText = "";

export function startHighlights() {
  new MutationObserver(highlight).observe(details, { childList: true, subtree: true });
  watch(["trace"], highlight);
}

export function setSearchedText(text) {
  searchedText = text.toLowerCase();
  highlight();
}

/** Return whether masked text holds the traced value or the searched text. */
export function isWanted(text) {
  // `state.trace` is the traced text, or `@ID` for a secret. That secret's placeholder in masked text has `id=ID`.
  const traced = state.trace.replace(/^@(?=[0-9a-f]{12}$)/, "id=");
  if (traced && text.includes(traced)) {
    return true;
  }
  return Boolean(searchedText) && text.toLowerCase().includes(searchedText);
}

function highlight() {
  for (const secret of details.querySelectorAll(".secret")) {
    secret.classList.toggle("traced", `@${secret.dataset.id}` === state.trace);
  }
  if (CSS.highlights) {
    CSS.highlights.set("wanted", new Highlight(...wantedRanges(details)));
  }
}

function wantedRanges(root) {
  const ranges = [];
  if (!state.trace && !searchedText) {
    return ranges;
  }
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  for (let node = walker.nextNode(); node && ranges.length < MAX_RANGES; node = walker.nextNode()) {
    addRanges(ranges, node, node.data, state.trace);
    addRanges(ranges, node, node.data.toLowerCase(), searchedText);
  }
  return ranges;
}

/** Add a range for each place of `wanted` in `text`, which is the node's own text or its lower case. */
function addRanges(ranges, node, text, wanted) {
  if (!wanted) {
    return;
  }
  let start = text.indexOf(wanted);
  while (start >= 0 && ranges.length < MAX_RANGES) {
    const end = start + wanted.length;
    if (end > node.length) {
      return; // the lower case of a letter such as İ is longer than the letter
    }
    const range = new Range();
    range.setStart(node, start);
    range.setEnd(node, end);
    ranges.push(range);
    start = text.indexOf(wanted, end);
  }
}

/** Scroll the first highlight within `root` into view. */
export function scrollToHighlight(root) {
  highlight();
  const secret = root.querySelector(".secret.traced");
  if (secret) {
    secret.scrollIntoView({ block: "nearest" });
    return;
  }
  const [range] = wantedRanges(root);
  if (range) {
    scrollToRange(range);
  }
}

/** A range in a `pre`, which has a scroll bar of its own, is first brought to the middle of that box. */
function scrollToRange(range) {
  const holder = range.startContainer.parentElement;
  const box = holder.closest("pre");
  if (box) {
    const topInBox = range.getBoundingClientRect().top - box.getBoundingClientRect().top;
    box.scrollTop += topInBox - box.clientHeight / 2;
  }
  (box ?? holder).scrollIntoView({ block: "nearest" });
}
