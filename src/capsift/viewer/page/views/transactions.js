// Requests paired with their answers, in any protocol: queries, look-ups, calls, and turns inside TLS.

import { button, el, fill, searchBox, select } from "../dom.js";
import { endpoint, seconds } from "../format.js";
import { state, update, watch } from "../state.js";
import { Axis } from "../widgets/timing-bars.js";
import { notice } from "../widgets/notices.js";
import { PagedRows } from "../widgets/paged-rows.js";
import { Table } from "../widgets/table.js";
import { maskedText, plainText } from "../widgets/values.js";
import { PACKET_ORDERS, sinceStart } from "./connections.js";

export function createView() {
  const order = select("Order", PACKET_ORDERS, "time", load);
  const table = transactionTable(order);
  const total = el("span.total", { role: "status" });
  const search = searchBox("Filter by server, protocol or statement", load);
  const allStreams = button("", () => update({ stream: "" }), { class: "active", title: "Show all connections" });
  const rows = new PagedRows({
    table,
    name: "transactions",
    itemOf: (row) => `transaction:${row.request_frame ?? row.response_frame}`,
    total,
    noun: "transaction",
    whenEmpty: () => {
      if (search.value || state.stream) {
        return notice("No transaction matches", "Clear the filters above to see all.");
      }
      return notice("No transactions", "If a protocol runs on an unusual port, start the viewer with --decode-as.");
    },
  });

  function load() {
    const [transport, stream] = state.stream.split(":"); // such as "tcp:3", or "" for all connections
    allStreams.hidden = !state.stream;
    fill(allStreams, `${transport.toUpperCase()} ${stream} ✕`);
    rows.reload({ text: search.value, sort: order.value, transport: transport || null, stream });
  }

  watch(["stream"], load);
  load();
  const element = el("div.view.transactions", el("div.toolbar", search, order, allStreams, total), table.element);
  return { element, onShow: () => table.showSelected() };
}

/** `order` is the drop-down list. In an order other than by time, all bars start at zero. */
function transactionTable(order) {
  const axis = new Axis();
  const startMs = (row) => (order.value === "time" ? sinceStart(row.time) * 1000 : 0);
  const span = (row) => ({ start: startMs(row), end: startMs(row) + row.latency * 1000 });
  const bar = (row) => axis.place(el("span.bar.server"), startMs(row), row.latency * 1000);
  return new Table({
    label: "Transactions",
    columns: [
      { name: "start", title: "Start", cell: (row) => sinceStart(row.time).toFixed(3) },
      { name: "protocol", title: "Protocol", cell: (row) => row.protocol },
      { name: "server", title: "Server", cell: (row) => endpoint(row.server, row.server_port) },
      { name: "main", title: "Request", cell: request },
      { name: "time", title: "Wait", cell: (row) => seconds(row.latency) || "none" },
      { name: "bars", title: axis.element, cell: bar },
    ],
    prepare: (rows) => axis.fit(rows.map(span)),
    decorate: (element, row) => element.classList.toggle("failed", Boolean(row.error)),
  });
}

/** Return what was asked. A statement that starts with its operation needs no label before it. */
export function requestText(row) {
  const operation = row.operation ?? "";
  const statement = row.statement ?? "";
  if (!operation || startsWithWord(statement, operation)) {
    return statement;
  }
  return `${operation} ${statement}`;
}

/** `SELECT 1` starts with the word `select`, but the name `api.test` does not start with the word `A`. */
function startsWithWord(text, word) {
  const wordContinues = /[\w.-]/.test(text.charAt(word.length));
  return text.toLowerCase().startsWith(word.toLowerCase()) && !wordContinues;
}

function request(row) {
  const text = requestText(row);
  return [
    el("span.target", { title: plainText(text) }, text ? maskedText(text) : el("span.muted", "encrypted")),
    row.error && el("span.remark", { title: plainText(row.error) }, el("span", maskedText(row.error))),
  ];
}
