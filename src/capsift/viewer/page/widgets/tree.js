// A tree of names and values. A branch gets its elements only while it is open.

import { el } from "../dom.js";
import { count } from "../format.js";
import { isWanted } from "../highlights.js";
import { maskedText, traceValue, traceableValue } from "./values.js";

const CHILDREN_AT_ONCE = 200;
const MAX_CHILDREN_TO_REACH_A_MATCH = 3000;
const ROWS_OPEN_AT_FIRST = 60;
const LONG_VALUE_CHARS = 400;
const PREVIEW_MEMBERS = 4;
const KEY_ACTIONS = {
  ArrowDown: (item) => moveFocus(item, +1),
  j: (item) => moveFocus(item, +1),
  ArrowUp: (item) => moveFocus(item, -1),
  k: (item) => moveFocus(item, -1),
  ArrowRight: openAndShowWholeValue,
  ArrowLeft: closeOrGoUp,
  Enter: (item) => item.activate(),
};

/**
 * Return a tree of rows `[depth, name, kind, value, via]`, in which children follow their parent.
 * `kind` is object, list, string, number, literal (such as true or null) or line (of a packet's dissection).
 * `via` is the encoding that was undone to get the value, if any.
 * Unless `closed`, the tree's first levels are open. The way to a highlighted value is open in either case.
 */
export function tree(label, rows, { closed = false } = {}) {
  const roots = nested(rows);
  if (!closed) {
    openFirstLevels(roots);
  }
  const element = el("div.tree", { role: "tree", "aria-label": label, onkeydown: handleKey, onfocusin: moveTabStop });
  appendItems(element, roots, 0);
  element.querySelector("[role=treeitem]")?.setAttribute("tabindex", 0);
  return element;
}

/** Return the top nodes of the tree that the rows describe. */
function nested(rows) {
  const root = { value: "", children: [] };
  let path = [root]; // from the root to the node of the previous row
  for (const [depth, name, kind, value, via] of rows) {
    const node = { depth, name, kind, value, via, children: [], isOpen: false, leadsToMatch: false };
    const ancestors = path.slice(0, depth + 1);
    ancestors.at(-1).children.push(node);
    if (isWanted(value) || isWanted(name)) {
      openWayTo(node, ancestors);
    }
    path = [...ancestors, node];
  }
  return root.children;
}

/** Open the ancestors of a node that has the traced or searched text, except those whose own value shows that text. */
function openWayTo(match, ancestors) {
  match.leadsToMatch = true;
  for (const ancestor of ancestors) {
    ancestor.leadsToMatch = true;
    ancestor.isOpen = !isWanted(ancestor.value);
  }
}

/** Open objects and lists, level by level, for as long as the tree stays short. */
function openFirstLevels(roots) {
  let shownRows = roots.length;
  const queue = [...roots];
  for (const node of queue) {
    if (isContainer(node) && shownRows + node.children.length <= ROWS_OPEN_AT_FIRST) {
      node.isOpen = true;
      shownRows += node.children.length;
      queue.push(...node.children);
    }
  }
}

function isContainer(node) {
  return node.kind === "object" || node.kind === "list";
}

/** Append a batch of the nodes from `start` on, and an item that shows the next batch. */
function appendItems(group, nodes, start) {
  const end = endOfBatch(nodes, start);
  for (const node of nodes.slice(start, end)) {
    appendItem(group, node);
  }
  if (end < nodes.length) {
    group.append(showMoreItem(group, nodes, end));
  }
}

/** A batch is made longer to take in the first match, unless that is too far down. */
function endOfBatch(nodes, start) {
  const end = start + CHILDREN_AT_ONCE;
  const firstMatch = nodes.findIndex((node) => node.leadsToMatch);
  return firstMatch < MAX_CHILDREN_TO_REACH_A_MATCH ? Math.max(end, firstMatch + 1) : end;
}

function showMoreItem(group, nodes, start) {
  const item = itemElement(nodes[0].depth, el("span.link", `Show more of ${count(nodes.length - start)}`));
  item.activate = () => {
    item.previousElementSibling.focus();
    item.remove();
    appendItems(group, nodes, start);
  };
  item.addEventListener("click", item.activate);
  return item;
}

/** Return a row. The caller adds `activate()`, which Enter calls, and for a branch `setOpen(isOpen)`. */
function itemElement(depth, ...content) {
  const style = { paddingLeft: `${18 + depth * 14}px` };
  return el("div.tree-row", { role: "treeitem", tabindex: -1, "aria-level": depth + 1, style }, content);
}

function appendItem(group, node) {
  const item = nodeItem(node);
  group.append(item);
  if (node.children.length > 0) {
    group.append(childGroup(item, node));
  }
}

function nodeItem(node) {
  const name = el("span.name", maskedText(node.name));
  const item = itemElement(node.depth, name, node.via && el("span.via", node.via), valueOf(node));
  for (const inner of item.querySelectorAll("button")) {
    inner.tabIndex = -1; // the tree is one stop for the Tab key
  }
  const toggle = () => item.setOpen?.(!node.isOpen);
  const hasValueToTrace = !isContainer(node) && node.kind !== "line";
  item.activate = hasValueToTrace ? () => traceValue(node.value) : toggle;
  item.addEventListener("click", (event) => {
    if (!event.target.closest(".value") && getSelection().isCollapsed) {
      toggle();
      item.classList.toggle("whole"); // without this class, a long value is cut to a few lines
    }
  });
  return item;
}

/** Return the element for a branch's children, and give the branch's item the `setOpen` that fills or empties it. */
function childGroup(item, node) {
  const group = el("div", { role: "group" });
  item.setOpen = (isOpen) => {
    node.isOpen = isOpen;
    item.setAttribute("aria-expanded", isOpen);
    group.replaceChildren();
    if (isOpen) {
      appendItems(group, node.children, 0);
    }
  };
  item.setOpen(node.isOpen);
  return group;
}

function valueOf(node) {
  if (isContainer(node)) {
    return el("span.preview", preview(node));
  }
  if (node.kind === "literal" || node.kind === "line") {
    return el("span.literal", maskedText(node.value));
  }
  if (node.value === "") {
    return el("span.preview", '""');
  }
  const value = traceableValue(node.value, `span.value.${node.kind}`);
  if (node.value.length > LONG_VALUE_CHARS) {
    value.classList.add("long");
    value.title = "Click its name to see all of it";
  }
  return value;
}

function preview(node) {
  if (node.kind === "list") {
    return `[${count(node.children.length)}]`;
  }
  const names = node.children.slice(0, PREVIEW_MEMBERS).map((child) => child.name);
  if (node.children.length > PREVIEW_MEMBERS) {
    names.push("…");
  }
  return maskedText(`{${names.join(", ")}}`);
}

function moveTabStop(event) {
  event.currentTarget.querySelector("[role=treeitem][tabindex='0']")?.setAttribute("tabindex", -1);
  event.target.closest("[role=treeitem]").tabIndex = 0;
}

function handleKey(event) {
  const item = event.target;
  if (!item.matches("[role=treeitem]") || event.metaKey || event.ctrlKey || event.altKey) {
    return;
  }
  if (Object.hasOwn(KEY_ACTIONS, event.key)) {
    KEY_ACTIONS[event.key](item);
    event.preventDefault();
  }
}

/** Focus the next (+1) or the previous (-1) item, which may be in the tree below or above this one. */
function moveFocus(item, step) {
  const all = document.querySelectorAll("#details [role=treeitem]");
  const items = [...all].filter((candidate) => candidate.checkVisibility());
  items[items.indexOf(item) + step]?.focus();
}

function openAndShowWholeValue(item) {
  item.setOpen?.(true);
  item.classList.add("whole");
}

function closeOrGoUp(item) {
  item.classList.remove("whole");
  if (item.getAttribute("aria-expanded") === "true") {
    item.setOpen(false);
  } else {
    item.closest("[role=group]")?.previousElementSibling.focus();
  }
}
