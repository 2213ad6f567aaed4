// What a request needs: the chain of requests that leads to it as a graph, and the source of each of its inputs.

import { call } from "../api.js";
import { button, el, svg } from "../dom.js";
import { counted } from "../format.js";
import { update } from "../state.js";
import { encodings } from "../trace-panel.js";
import { linkList, requestLink } from "../widgets/links.js";
import { maskedText, plainText, traceableValue } from "../widgets/values.js";
import { facts, section } from "./parts.js";

const NODE_HEIGHT = 40; // as in details.css
const LANE_WIDTH = 14;
const DOT_Y = 12;
const COLOURS = 6;
const SOURCES = { generated: "made by the client", constant: "constant", user: "from the user", unknown: "unknown" };

export async function chainTab(index, signal) {
  const reply = await call("chain_graph", { index }, signal);
  const supplied = reply.user_supplies.map((input) =>
    el("div", el("span.mono", maskedText(input.where)), " in ", requestLink(input.index, "request")),
  );
  const about = facts([
    ["The user supplies", supplied.length > 0 && supplied],
    ["Writes left out", reply.left_out.length > 0 && linkList(reply.left_out, requestLink)],
  ]);
  const alone = reply.chain.length === 1 && el("p.padded.muted", "It needs no earlier request.");
  return [
    section("Chain", counted(reply.chain.length, "request"), graph(reply, index), alone, el("div.padded", about)),
    reply.inputs.length > 0 && section("Inputs", "", el("div.inputs", reply.inputs.map(inputRow))),
  ];
}

/**
 * Draw the requests in order. An arrow's `start` is the index of a request, and its `end` that of a later request which
 * needs it. The arrows from one request share a vertical line, from which each branches off to its end.
 */
function graph({ chain, arrows }, selected) {
  const nodes = placedNodes(chain, arrows);
  const labels = chain.map((link) => nodeLabel(link, arrows, nodes, selected));
  return el("div.graph", drawing(nodes, arrows), el("ol.nodes", labels));
}

function drawing(nodes, arrows) {
  const lines = [];
  for (const arrow of arrows) {
    const start = nodes.get(arrow.start);
    const end = nodes.get(arrow.end);
    if (start && end) {
      lines.push(svg(`path.colour-${start.colour}`, { d: arrowPath(start, end) }));
    }
  }
  const points = [...nodes.values()];
  const dots = points.map(({ x, y, colour }) => svg(`circle.colour-${colour}`, { cx: x, cy: y, r: 4 }));
  const width = Math.max(...points.map(({ x }) => x)) + LANE_WIDTH;
  return svg("svg", { width, height: points.length * NODE_HEIGHT, "aria-hidden": true }, lines, dots);
}

/**
 * Return the `{x, y, colour}` of each request's dot, by its index.
 * As in a graph of commits, a lane is a column that holds one line at a time, and a dot takes the leftmost free one.
 */
function placedNodes(chain, arrows) {
  const rowOf = new Map(chain.map((link, row) => [link.index, row]));
  const lanes = []; // the latest line in each
  const nodes = new Map();
  chain.forEach((link, row) => {
    const outgoing = arrows.filter((arrow) => arrow.start === link.index);
    const lastRow = Math.max(row, ...outgoing.map((arrow) => rowOf.get(arrow.end)));
    const colour = freeColour(lanes, row);
    const lane = freeLane(lanes, row);
    lanes[lane] = { lastRow, colour };
    nodes.set(link.index, { x: (lane + 1) * LANE_WIDTH, y: row * NODE_HEIGHT + DOT_Y, colour });
  });
  return nodes;
}

/** Return the leftmost lane whose line has ended by this row, or else a new one. */
function freeLane(lanes, row) {
  const lane = lanes.findIndex((line) => line.lastRow <= row);
  return lane >= 0 ? lane : lanes.length;
}

/** Return a colour that no line has at this row, if one is left. */
function freeColour(lanes, row) {
  const taken = lanes.filter((line) => line.lastRow >= row).map((line) => line.colour);
  for (let step = 0; step < COLOURS; step++) {
    if (!taken.includes((row + step) % COLOURS)) {
      return (row + step) % COLOURS;
    }
  }
  return row % COLOURS;
}

/** Return an SVG path that runs straight down from the `start` dot, and then curves to the `end` dot. */
function arrowPath(start, end) {
  return `M${start.x} ${start.y}V${end.y - LANE_WIDTH}Q${start.x} ${end.y} ${end.x} ${end.y}`;
}

function nodeLabel(link, arrows, nodes, selected) {
  const incoming = arrows.filter((arrow) => arrow.end === link.index);
  const needs = incoming.map((arrow) =>
    el("span.need", el(`b.colour-${nodes.get(arrow.start)?.colour}`, `#${arrow.start} `), maskedText(arrow.label)),
  );
  const title = incoming.map((arrow) => `${plainText(arrow.label)} from #${arrow.start}`).join("\n");
  const open = () => update({ item: `request:${link.index}`, tab: "request" });
  return el(
    "li",
    { "aria-current": link.index === selected },
    button([el("b", `#${link.index} `), maskedText(link.request)], open, { class: "node" }),
    el("div.needs", { title }, needs),
  );
}

function inputRow(input) {
  return el(
    "div.input",
    el("span.name.mono", maskedText(input.where)),
    input.value ? traceableValue(input.value, "span.value.mono") : el("span.muted.mono", '""'),
    el("span.source", sourceOf(input)),
  );
}

function sourceOf({ from, source, via, note }) {
  if (!from) {
    return [note ?? SOURCES[source] ?? source, encodings(via)];
  }
  const response = requestLink(from.index, "response");
  return ["from ", response, " ", maskedText(from.where), encodings(via), note && `: ${note}`];
}
