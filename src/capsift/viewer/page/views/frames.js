// The packets as Wireshark lists them, under a display filter.

import { el, searchBox } from "../dom.js";
import { update } from "../state.js";
import { notice } from "../widgets/notices.js";
import { PagedRows } from "../widgets/paged-rows.js";
import { Table } from "../widgets/table.js";
import { maskedText, plainText } from "../widgets/values.js";

let reload = null; // set once the view exists
const filter = searchBox("Display filter, such as tcp.analysis.flags", () => reload());

/** Go to the frames that pass this display filter. */
export function showFrames(displayFilter) {
  filter.value = displayFilter;
  reload?.();
  update({ view: "frames" });
}

class FrameRows extends PagedRows {
  isFiltered = false;

  /** Without a filter, a frame's number gives its place even if its page is not loaded: `frame:7` is row 6. */
  positionOf(item) {
    const [kind, frame] = item.split(":");
    if (kind === "frame" && !this.isFiltered && Number(frame) <= this.count) {
      return Number(frame) - 1;
    }
    return super.positionOf(item);
  }
}

export function createView() {
  const table = frameTable();
  const total = el("span.total", { role: "status" });
  const rows = new FrameRows({
    table,
    name: "list_packets",
    itemOf: (row) => `frame:${row.frame}`,
    total,
    noun: "frame",
    whenEmpty: () => {
      if (rows.isFiltered) {
        return notice("No frame matches", "Empty the filter to see all.");
      }
      return notice("The capture holds no packet", "Record again, and check the interface and the capture filter.");
    },
  });
  reload = () => {
    rows.isFiltered = filter.value.trim() !== "";
    rows.reload({ filter: filter.value });
  };
  reload();
  const element = el("div.view.frames", el("div.toolbar", filter, total), table.element);
  return { element, onShow: () => table.showSelected() };
}

function frameTable() {
  const cellText = (value) => maskedText(String(value ?? ""));
  const info = (row) => el("span.target", { title: plainText(String(row.info ?? "")) }, cellText(row.info));
  return new Table({
    label: "Frames",
    columns: [
      { name: "frame", title: "Frame", cell: (row) => row.frame },
      { name: "start", title: "Time", cell: (row) => row.time?.toFixed(4) },
      { name: "source", title: "Source", cell: (row) => cellText(row.source) },
      { name: "destination", title: "Destination", cell: (row) => cellText(row.destination) },
      { name: "protocol", title: "Protocol", cell: (row) => cellText(row.protocol) },
      { name: "size", title: "Bytes", cell: (row) => row.length },
      { name: "main", title: "Info", cell: info },
    ],
  });
}
