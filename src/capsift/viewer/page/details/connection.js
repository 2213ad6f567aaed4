// One connection: where its time went, and what was said on it.

import { call, rowsOf } from "../api.js";
import { button, el } from "../dom.js";
import { count, counted, endpoint, seconds, size, words } from "../format.js";
import { update } from "../state.js";
import { showFrames } from "../views/frames.js";
import { barWithLegend, connectionParts } from "../widgets/timing-bars.js";
import { frameLink } from "../widgets/links.js";
import { moreButton, notice } from "../widgets/notices.js";
import { maskedText, traceableWords } from "../widgets/values.js";
import { facts, tabs } from "./parts.js";

const ROWS_A_PAGE = 100;

export async function detailsOf(signal, transport, stream) {
  const [connection] = rowsOf(await call("connections", { transport, stream }, signal));
  if (!connection) {
    return notice("There is no such connection", "Choose one from the list.");
  }
  const { client, client_port, server, server_port } = connection;
  const heading = el(
    "div.heading",
    el("h2", `${connection.transport.toUpperCase()} ${connection.stream}`),
    el("span.about", [connection.protocol, words(connection.state), seconds(connection.duration)].join(" · ")),
    el("div.url", `${endpoint(client, client_port)} → ${endpoint(server, server_port)}`),
    barWithLegend(connectionParts(connection)),
  );
  const tabList = [
    { name: "facts", title: "Facts", load: () => factsOf(connection) },
    { name: "dialogue", title: "Dialogue", load: (signal) => dialogue(connection, signal) },
  ];
  return [heading, tabs(tabList, signal)];
}

function factsOf(connection) {
  const { transport, stream, closed_by_client } = connection;
  const amount = (packets, bytes) => `${counted(packets, "packet")}, ${size(bytes)} of payload`;
  const ifAny = (number) => number > 0 && count(number);
  const showTransactions = () => update({ view: "transactions", stream: `${transport}:${stream}` });
  return el(
    "div.padded",
    // A fact whose value is false, null or empty is left out.
    facts([
      ["Server name", connection.server_name && maskedText(connection.server_name)],
      ["Client sent", amount(connection.client_packets, connection.client_payload)],
      ["Server sent", amount(connection.server_packets, connection.server_payload)],
      ["DNS before it", seconds(connection.dns_s)],
      ["Round trip", seconds(connection.rtt)],
      ["Retransmissions", ifAny(connection.retransmissions)],
      ["Lost segments", ifAny(connection.lost_segments)],
      ["Zero windows", ifAny(connection.zero_windows)],
      ["Closed by", closed_by_client !== null && (closed_by_client ? "the client" : "the server")],
      ["Captured", connection.one_way && "in one direction only"],
      ["Frames", [frameLink(connection.first_frame), " to ", frameLink(connection.last_frame)]],
    ]),
    el(
      "p.actions",
      button("List its transactions", showTransactions),
      button("List its frames", () => showFrames(`${transport}.stream == ${stream}`)),
    ),
  );
}

async function dialogue(connection, signal) {
  if (!connection.encrypted) {
    return turns(connection.transport, connection.stream, 0, signal);
  }
  if (connection.transport === "tcp") {
    return turns("tls", connection.stream, 0, signal); // without keys, its error says what to do
  }
  return notice("This connection is encrypted", "With --keylog, what it carries is under Requests.");
}

async function turns(protocol, stream, offset, signal) {
  const reply = await call("follow_stream", { protocol, stream, limit: ROWS_A_PAGE, offset }, signal);
  if (reply.total === 0) {
    return notice("Nothing was said", "No data was captured on this connection. Its frames show how far it got.");
  }
  const rows = rowsOf(reply).map((turn) =>
    el(
      turn.sender === "client" ? "div.turn.sent" : "div.turn.received",
      el("div.muted", el("b", turn.sender), ` · ${size(turn.bytes)} · frame `, frameLink(turn.frame)),
      traceableWords(el("pre"), turn.text),
    ),
  );
  return [rows, reply.next_offset && moreButton("Show more", () => turns(protocol, stream, reply.next_offset, signal))];
}
