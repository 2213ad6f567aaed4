// Shows captured text. Each placeholder in it becomes a chip, and a click on a value traces it.

import { call, capture } from "../api.js";
import { button, el, fill, svg } from "../dom.js";
import { update, watch } from "../state.js";

const PLACEHOLDER = /<REDACTED len=(\d+) id=([0-9a-f]{12})>/g;
// Characters that hide text or reorder it. Line breaks, tabs and the joiner within emoji stay.
const INVISIBLE = /(?![\n\r\t\u200d])[\p{Cc}\p{Cf}]/gu;
// A word, up to a space or the punctuation of markup, code and URLs. A base64 value keeps its padding.
const WORD = /[^\s"'`<>&=;,?#:\\/(){}[\]]+(?:=+(?![\w"'%]))?/g;
// A token that fills a pair of quotes, such as "ab/c+d==", which WORD would split at its slash.
const QUOTED_TOKEN = /(?<=["'])[\w+/=.~%-]+(?=["'])/g;
const LONGEST_WORD = 4000;

let revealed = null; // the one chip that shows its secret
let hideCount = 0; // the calls of hideSecret: if one comes while a secret is being fetched, that secret is not shown

watch(["view", "item", "tab"], hideSecret);
document.addEventListener("visibilitychange", hideSecret);

/** Return the text with each invisible character written as an escape, such as `\u{202e}`. */
export function visible(text) {
  return text.replace(INVISIBLE, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
}

/** Return the text as nodes, with a chip that cannot be clicked for each placeholder. */
export function maskedText(text) {
  return withChips(text, (length, id) => el("span.secret", { "data-id": id }, chipLabel(id)));
}

/** Return the text as nodes, with a chip for each placeholder that traces its secret or reveals it. */
export function valueText(text) {
  return withChips(text, secretChip);
}

/** Return the text with `…` for each placeholder, for a tooltip. */
export function plainText(text) {
  return visible(text.replace(PLACEHOLDER, "…"));
}

function withChips(text, makeChip) {
  const nodes = [];
  let position = 0;
  for (const match of text.matchAll(PLACEHOLDER)) {
    const [placeholder, length, id] = match;
    nodes.push(visible(text.slice(position, match.index)), makeChip(length, id));
    position = match.index + placeholder.length;
  }
  nodes.push(visible(text.slice(position)));
  return nodes;
}

function chipLabel(id) {
  return `••• ${id.slice(0, 6)}`;
}

function secretChip(length, id) {
  const title = `A secret of ${length} characters, with the id ${id}. Click to trace it.`;
  const onclick = () => {
    if (getSelection().isCollapsed) {
      traceValue(`@${id}`);
    }
  };
  const chip = el("span.secret", { "data-id": id, onclick: (event) => event.stopPropagation() });
  chip.append(button(chipLabel(id), onclick, { class: "secret-label", title }));
  if (capture.may_reveal) {
    chip.append(button(eye(), () => toggleSecret(chip), { class: "reveal", title: "Reveal", "aria-label": "Reveal" }));
  }
  return chip;
}

function eye() {
  return svg(
    "svg",
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: "M1.5 8Q8 .5 14.5 8Q8 15.5 1.5 8Z" }),
    svg("circle", { cx: 8, cy: 8, r: 1.6 }),
  );
}

async function toggleSecret(chip) {
  const wasRevealed = revealed === chip;
  hideSecret();
  if (wasRevealed) {
    return;
  }
  const hideCountAtRequest = hideCount;
  const shown = await secretElement(chip.dataset.id);
  if (hideCount === hideCountAtRequest) {
    revealed = chip;
    chip.firstChild.after(shown);
    chip.querySelector(".reveal").setAttribute("aria-pressed", true);
  }
}

/** Return an element with the secret, or with the reason why it cannot be revealed. */
async function secretElement(id) {
  try {
    const { secret } = await call("reveal_secret", { id });
    return el("span.revealed", visible(secret));
  } catch (error) {
    return el("span.revealed.error", { role: "alert" }, error.message);
  }
}

/** Mask the revealed secret again, and drop any that is on its way. Returns whether one was showing. */
export function hideSecret() {
  hideCount += 1;
  const wasShowing = Boolean(revealed?.isConnected);
  revealed?.querySelector(".revealed").remove();
  revealed?.querySelector(".reveal").removeAttribute("aria-pressed");
  revealed = null;
  return wasShowing;
}

/** Start a trace of masked text. A placeholder, alone or after a scheme such as Bearer, stands for its secret. */
export function traceValue(text) {
  const secret = text.match(/^(?:\w+ )?<REDACTED len=\d+ id=([0-9a-f]{12})>$/);
  update({ trace: secret ? `@${secret[1]}` : text });
}

/** Return a value that is traced as a whole when it is clicked. Selecting it to copy it traces nothing. */
export function traceableValue(text, selector = "span.value") {
  const onclick = () => {
    if (getSelection().isCollapsed) {
      traceValue(text);
    }
  };
  return el(selector, { onclick }, valueText(text));
}

/** Fill the element with text in which a click traces the word under the pointer. */
export function traceableWords(element, text) {
  element.classList.add("words");
  element.addEventListener("click", () => {
    const selection = getSelection(); // a click leaves the caret at the pointer
    if (selection.isCollapsed && selection.anchorNode?.parentNode === element) {
      const word = wordAt(selection.anchorNode.data ?? "", selection.anchorOffset);
      if (word) {
        traceValue(word);
      }
    }
  });
  return fill(element, valueText(text));
}

/** Return the quoted token, or else the word, that touches this offset. It is empty if there is neither. */
function wordAt(text, offset) {
  const start = Math.max(offset - LONGEST_WORD, 0);
  const around = text.slice(start, offset + LONGEST_WORD);
  return matchAt(QUOTED_TOKEN, around, offset - start) ?? matchAt(WORD, around, offset - start) ?? "";
}

function matchAt(pattern, text, offset) {
  for (const match of text.matchAll(pattern)) {
    if (match.index <= offset && offset <= match.index + match[0].length) {
      return match[0];
    }
  }
  return null;
}

/** Trace the selected text. A secret in it is taken by its id, so that a revealed one stays out of the URL. */
export function traceSelection() {
  const selection = getSelection();
  if (selection.isCollapsed) {
    return;
  }
  const range = selection.getRangeAt(0);
  const chips = [...document.querySelectorAll(".secret")];
  const chip = chips.find((candidate) => range.intersectsNode(candidate));
  traceValue(chip ? `@${chip.dataset.id}` : range.toString().trim());
}
