// The rows of the request list. The order of all is known at once; a row is fetched when it nears the view.
// An index is a request's number in the capture. A position is its place in the filtered and sorted list.

import { call } from "../api.js";

const ROWS_AHEAD = 80;

export class RequestRows {
  count = 0;
  #indexes = [];
  #rowsByIndex = new Map();
  #upToDateIndexes = new Set();
  #isFetching = false;
  #listeners;

  /** `onChange(index)` is called when a row is fetched again and its outcome, such as its status, has changed. */
  constructor({ onLoad, onChange, onError }) {
    this.#listeners = { onLoad, onChange, onError };
  }

  setIndexes(indexes) {
    this.#indexes = indexes;
    this.count = indexes.length;
  }

  /** Have each row fetched again when it is next in view. It is shown as it was until then. */
  expire() {
    this.#upToDateIndexes.clear();
  }

  rowAt(position) {
    return this.#rowsByIndex.get(this.#indexes[position]);
  }

  itemAt(position) {
    return position in this.#indexes ? `request:${this.#indexes[position]}` : undefined;
  }

  positionOf(item) {
    const [kind, index] = item.split(":");
    return kind === "request" ? this.#indexes.indexOf(Number(index)) : -1;
  }

  /** Fetch the rows at and around these positions. Rows are fetched ahead once half of the margin is used up. */
  async load(first, end) {
    if (this.#isFetching || this.#indexesToFetch(first, end, ROWS_AHEAD / 2).length === 0) {
      return;
    }
    const indexes = this.#indexesToFetch(first, end, ROWS_AHEAD);
    this.#isFetching = true;
    try {
      const { rows } = await call("request_rows", { indexes });
      rows.forEach((row) => this.#keep(row));
      indexes.forEach((index) => this.#upToDateIndexes.add(index));
      this.#listeners.onLoad();
    } catch (error) {
      this.#listeners.onError(error);
    } finally {
      this.#isFetching = false;
    }
  }

  #indexesToFetch(first, end, margin) {
    const near = this.#indexes.slice(Math.max(first - margin, 0), end + margin);
    return near.filter((index) => !this.#upToDateIndexes.has(index));
  }

  #keep(row) {
    const before = this.#rowsByIndex.get(row.index);
    this.#rowsByIndex.set(row.index, row);
    if (before && outcomeOf(before) !== outcomeOf(row)) {
      this.#listeners.onChange(row.index);
    }
  }
}

/** A stream that only grows keeps its outcome, so that its details are not reloaded while they are read. */
function outcomeOf(row) {
  return [row.url, row.status, row.error, row.in_flight, row.messages > 0].join();
}
