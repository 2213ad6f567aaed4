// The TCP and UDP connections, each with the split of its time.

import { capture } from "../api.js";
import { el, searchBox, select } from "../dom.js";
import { count, endpoint, seconds, size, words } from "../format.js";
import { Axis, connectionLegend, connectionParts, splitBar } from "../widgets/timing-bars.js";
import { notice } from "../widgets/notices.js";
import { PagedRows } from "../widgets/paged-rows.js";
import { Table } from "../widgets/table.js";
import { maskedText } from "../widgets/values.js";

const HEALTHY_STATES = ["closed", "open", "answered"];
export const PACKET_ORDERS = [
  ["time", "By time"],
  ["slowest", "Slowest"],
  ["failed", "Failed first"],
];

/** Return how many seconds into the capture a time is. */
export function sinceStart(epochSeconds) {
  return Math.max(epochSeconds - Date.parse(capture.started) / 1000, 0);
}

export function createView() {
  const table = connectionTable();
  const total = el("span.total", { role: "status" });
  const search = searchBox("Filter by address, name, protocol or state", load);
  const order = select("Order", PACKET_ORDERS, "time", load);
  const rows = new PagedRows({
    table,
    name: "connections",
    itemOf: (row) => `connection:${row.transport}:${row.stream}`,
    total,
    noun: "connection",
    whenEmpty: () => {
      if (search.value) {
        return notice("No connection matches", "Empty the filter to see all.");
      }
      return notice("No TCP or UDP in these packets", "Look at the frames and the findings instead.");
    },
  });

  function load() {
    rows.reload({ text: search.value, sort: order.value });
  }

  load();
  const toolbar = el("div.toolbar", search, order, total);
  const element = el("div.view.connections", toolbar, table.element, el("footer", connectionLegend()));
  return { element, onShow: () => table.showSelected() };
}

function connectionTable() {
  const axis = new Axis();
  const bar = (row) => axis.place(splitBar(connectionParts(row)), 0, row.duration * 1000);
  return new Table({
    label: "Connections",
    columns: [
      { name: "stream", title: "Stream", cell: (row) => `${row.transport} ${row.stream}` },
      { name: "start", title: "Start", cell: (row) => sinceStart(row.started).toFixed(3) },
      { name: "client", title: "Client", cell: (row) => endpoint(row.client, row.client_port) },
      { name: "main", title: "Server", cell: server },
      { name: "protocol", title: "Protocol", cell: (row) => row.protocol },
      { name: "state", title: "State", cell: (row) => words(row.state) },
      { name: "size", title: "Size", cell: (row) => size(row.bytes) },
      { name: "time", title: "Time", cell: (row) => seconds(row.duration) },
      { name: "bars", title: axis.element, cell: bar },
    ],
    prepare: (rows) => axis.fit(rows.map((row) => ({ start: 0, end: row.duration * 1000 }))),
    decorate: (element, row) => element.classList.toggle("failed", hasFailed(row)),
  });
}

/** If only one direction of a connection was captured (`one_way`), its state is no proof of a failure. */
function hasFailed(row) {
  return !HEALTHY_STATES.includes(row.state) && !row.one_way;
}

function server(row) {
  const address = endpoint(row.server, row.server_port);
  const hasOwnName = Boolean(row.server_name) && row.server_name !== address && row.server_name !== row.server;
  return [
    el("span.target", address, hasOwnName && el("span.muted", " ", maskedText(row.server_name))),
    row.retransmissions > 0 && el("span.remark", el("span", `${count(row.retransmissions)} resent`)),
  ];
}
