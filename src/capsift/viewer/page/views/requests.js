// The requests as a waterfall, with the trace drawn along it.

import { Latest, call, capture } from "../api.js";
import { reloadDetails } from "../details/pane.js";
import { button, el, fill } from "../dom.js";
import { count, counted } from "../format.js";
import { state, update, watch } from "../state.js";
import { loadTrace, trace, watchTrace } from "../trace.js";
import { failure, notice } from "../widgets/notices.js";
import { Table } from "../widgets/table.js";
import { liveControls } from "./live.js";
import { RequestFilters } from "./request-filters.js";
import { RequestRows } from "./request-rows.js";
import { Timeline } from "./timeline.js";
import { Waterfall } from "./waterfall.js";

export function createView() {
  return new RequestsView();
}

class RequestsView {
  #latest = new Latest();
  // The reply of request_order. Its `indexes` are the requests that pass the filters, and its `starts_ms` has an item
  // for every request of the capture.
  #order = null;
  #isLoading = false;
  #tracedValue = undefined;
  #total = el("span.total", { role: "status" });
  #filters = new RequestFilters(() => this.#load());
  #waterfall = new Waterfall();
  #timeline = new Timeline((index) => this.#table.scrollTo(this.#rows.positionOf(`request:${index}`)));
  #table = new Table({
    label: "Requests",
    columns: this.#waterfall.columns,
    prepare: (rows) => {
      this.#waterfall.fit(rows);
      this.#timeline.markInView(rows);
    },
    decorate: (element, row, position) => this.#waterfall.decorate(element, row, position),
  });
  #rows = new RequestRows({
    onLoad: () => this.#table.drawLoaded(),
    onChange: (index) => state.item === `request:${index}` && reloadDetails(),
    onError: (error) => this.#showFailure(error),
  });

  constructor() {
    const live = capture.is_live && liveControls((refresh) => this.#follow(refresh));
    const toolbar = el("div.toolbar", this.#filters.elements, this.#total, live?.buttons);
    this.element = el("div.view.requests", toolbar, live?.banner, this.#timeline.element, this.#table.element);
    this.onShow = () => this.#table.showSelected();
    watch(["only"], () => this.#show({ keepPlace: false }));
    watchTrace(() => this.#showTrace());
    this.#load();
  }

  async #load({ keepPlace = false, refresh = false } = {}) {
    const signal = this.#latest.next();
    this.#isLoading = true;
    try {
      const order = await call("request_order", { ...this.#filters.parameters(), refresh }, signal);
      const hasRows = this.#order !== null;
      this.#order = order;
      this.#show({ keepPlace: keepPlace && hasRows });
    } catch (error) {
      if (signal.aborted) {
        return;
      }
      this.#showFailure(error);
    }
    this.#isLoading = false;
  }

  /** Take in what the proxy has recorded since the last time. Returns the reply's notes. */
  async #follow(refresh) {
    if (!this.#isLoading) {
      const countBefore = this.#order?.starts_ms.length;
      this.#rows.expire();
      await this.#load({ keepPlace: true, refresh });
      if (this.#order?.starts_ms.length !== countBefore && trace.reply) {
        await loadTrace();
      }
    }
    return this.#order?.coverage ?? [];
  }

  #showFailure(error) {
    this.#order = null;
    fill(this.#total);
    this.#table.setNotice(failure(error, () => this.#load()));
  }

  #showTrace() {
    const isNew = trace.reply?.value !== this.#tracedValue;
    this.#tracedValue = trace.reply?.value;
    const listChanges = isNew && state.only; // with "Only these" ticked, the list has only the requests of the trace
    this.#show({ keepPlace: !listChanges });
    if (isNew) {
      this.#scrollToOrigin();
    }
  }

  #scrollToOrigin() {
    const position = this.#rows.positionOf(`request:${trace.reply?.origin?.index}`);
    if (position >= 0) {
      requestAnimationFrame(() => this.#table.scrollTo(position, { share: 0.1 }));
    }
  }

  #show(options) {
    const order = this.#order;
    if (!order) {
      return;
    }
    const indexes = this.#listedIndexes();
    const total = order.starts_ms.length;
    const isFiltered = indexes.length < total;
    fill(this.#total, isFiltered && `${count(indexes.length)} of `, counted(total, "request"));
    this.#rows.setIndexes(indexes);
    this.#waterfall.setOrder(order, indexes);
    this.#timeline.draw(order, indexes);
    if (indexes.length > 0) {
      this.#table.setSource(this.#rows, options);
      return;
    }
    const keepsNotice = options.keepPlace && this.element.querySelector(".notice:not(.failure)");
    if (!keepsNotice) {
      this.#table.setNotice(isFiltered ? this.#noMatchNotice() : noRequestsNotice());
    }
  }

  /** Return the requests that pass the filters. With "Only these" ticked, they must hold the traced value too. */
  #listedIndexes() {
    const { indexes } = this.#order;
    return state.only && trace.reply ? indexes.filter((index) => trace.places.has(index)) : indexes;
  }

  #noMatchNotice() {
    const clear = button("Clear them", () => this.#filters.clear(), { class: "link" });
    return notice("No request matches", "The search and the filters leave nothing. ", clear);
  }
}

function noRequestsNotice() {
  if (capture.is_live) {
    return notice(
      "Waiting for requests",
      "Send a program through the proxy. ",
      el("code", "capsift proxy-status"),
      " gives its address.",
    );
  }
  if (!capture.has_packets) {
    return notice("The capture holds no request", "Record again, with the network panel open before the page loads.");
  }
  const connections = button("connections", () => update({ view: "connections" }), { class: "link" });
  return notice(
    "No readable HTTP in these packets",
    "If it is encrypted, start the viewer with ",
    el("code", "--keylog FILE"),
    ". Or look at the ",
    connections,
    ".",
  );
}
