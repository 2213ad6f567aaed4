// One packet: Wireshark's dissection as a tree, and its bytes.

import { call } from "../api.js";
import { el } from "../dom.js";
import { connectionLink } from "../widgets/links.js";
import { tree } from "../widgets/tree.js";
import { maskedText } from "../widgets/values.js";
import { tabs } from "./parts.js";

const MAX_LINES = 50_000;
// A line is indented by two spaces a level, and may end with its field's name in brackets.
const LINE = /^( *)(.*?)(?: {2}\[([\w.-]+)\])?$/s;
// The line that numbers the packet's connection, such as `[Stream index: 3]  [tcp.stream]`.
const STREAM = /: (?<stream>\d+)\]? {2}\[(?<transport>tcp|udp)\.stream\]$/;

export async function detailsOf(signal, frame) {
  const packet = await call("get_packet", { frame, limit: MAX_LINES }, signal);
  const link = linkToConnection(packet.lines);
  const heading = el(
    "div.heading",
    el("h2", `Frame ${packet.frame}`),
    el("span.about", packet.layers.slice(1).join(" › "), link && [" · ", link]),
  );
  const tabDefinitions = [
    { name: "fields", title: "Fields", load: () => fields(packet.lines) },
    { name: "bytes", title: "Bytes", load: (signal) => bytes(frame, packet.lines.length, signal) },
  ];
  return [heading, tabs(tabDefinitions, signal)];
}

/** Return a link to the packet's connection, or null if it has none. In a tunnel, that is the innermost. */
function linkToConnection(lines) {
  const match = lines.findLast((line) => STREAM.test(line))?.match(STREAM);
  return match ? connectionLink(match.groups.transport, match.groups.stream) : null;
}

function fields(lines) {
  const rows = [];
  for (const line of lines) {
    const [, indent, text, field] = line.match(LINE);
    const depth = Math.floor(indent.length / 2);
    rows.push([depth, text, "line", field ?? "", ""]); // the tree reads these as depth, name, kind, value and via
  }
  const element = tree("Fields", rows, { closed: true });
  element.classList.add("dissection");
  const layers = [...element.querySelectorAll(":scope > [aria-expanded]")];
  layers.at(-1)?.setOpen(true);
  return element;
}

async function bytes(frame, treeLength, signal) {
  const { lines, total } = await call("get_packet", { frame, bytes: true, limit: MAX_LINES }, signal);
  const dump = lines.slice(0, total - treeLength); // the dump comes before the tree
  return el("pre.text.code-text", { tabindex: 0 }, maskedText(dump.join("\n")));
}
