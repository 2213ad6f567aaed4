// A body or a WebSocket message: as a tree, as text, or as both. Captured HTML is never rendered as a page.

import { el } from "../dom.js";
import { count, size } from "../format.js";
import { moreButton } from "../widgets/notices.js";
import { tree } from "../widgets/tree.js";
import { maskedText, traceableWords } from "../widgets/values.js";
import { section } from "./parts.js";

const NOTE_BY_STATE = {
  cut: "The capture holds only a part of this body.",
  not_captured: "The capture does not hold this body.",
};

/** `load(offset)` fetches a later window of a long text. */
export function bodySection(body, load) {
  if (body.state === "empty") {
    return null;
  }
  const about = [body.kind, body.compression, body.bytes > 0 && size(body.bytes)].filter(Boolean).join(" · ");
  return section("Body", about, contentOf(body, load));
}

export function contentOf(content, load) {
  const notes = [NOTE_BY_STATE[content.state], content.note, content.problem, content.incomplete, content.tree_note];
  const hasText = content.text !== undefined;
  return [
    notes.filter(Boolean).map((note) => el("p.note", maskedText(note))),
    textWindow(content, load),
    content.tree?.length > 0 && tree("Body", content.tree, { closed: hasText && content.kind === "html" }),
    content.tree?.length === 0 && !hasText && el("p.padded.muted", "It has no members."),
  ];
}

/** Return the content's text, if it has any, and a button for what follows. */
function textWindow(content, load) {
  const hasText = content.text !== undefined;
  const text = hasText && traceableWords(el("pre.text", { tabindex: 0 }), content.text);
  if (!content.next_offset) {
    return text;
  }
  // Content without a text, such as a language model's assembled answer, has a new tree in each window.
  const show = hasText ? textWindow : contentOf;
  const loadMore = async () => show(await load(content.next_offset), load);
  return [text, moreButton(`Show more of ${count(content.total_chars - content.next_offset)} characters`, loadMore)];
}
