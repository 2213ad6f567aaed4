// A table's rows from a call that takes `limit` and `offset`. A page is fetched when it comes into view.

import { Latest, call, rowsOf } from "../api.js";
import { fill } from "../dom.js";
import { counted } from "../format.js";
import { failure } from "./notices.js";

const PAGE_SIZE = 400;

export class PagedRows {
  count = 0;
  #options;
  #latest = new Latest();
  #signal = null;
  #parameters = {};
  #pages = new Map();
  #isFetching = false;

  /**
   * `name` is the call's name, and `itemOf(row)` names what a row opens. `total` is the element that shows how many of
   * `noun` there are. `whenEmpty()` returns the notice for a list without rows.
   */
  constructor({ table, name, itemOf, total, noun, whenEmpty }) {
    this.#options = { table, name, itemOf, total, noun, whenEmpty };
  }

  /** Start again with these parameters. */
  async reload(parameters) {
    const { table, total, noun, whenEmpty } = this.#options;
    this.#signal = this.#latest.next();
    this.#parameters = parameters;
    this.#pages = new Map();
    if (!(await this.#fetchPage(0))) {
      return;
    }
    fill(total, counted(this.count, noun));
    if (this.count === 0) {
      table.setNotice(whenEmpty());
    } else {
      table.setSource(this);
    }
  }

  rowAt(position) {
    return this.#pages.get(Math.floor(position / PAGE_SIZE))?.[position % PAGE_SIZE];
  }

  itemAt(position) {
    const row = this.rowAt(position);
    return row && this.#options.itemOf(row);
  }

  positionOf(item) {
    for (const [page, rows] of this.#pages) {
      const offset = rows.findIndex((row) => this.#options.itemOf(row) === item);
      if (offset >= 0) {
        return page * PAGE_SIZE + offset;
      }
    }
    return -1;
  }

  /** Fetch a missing page of the rows from `first` up to `end`, unless a fetch is already under way. */
  async load(first, end) {
    if (end <= first || this.#isFetching) {
      return;
    }
    const pagesInView = [Math.floor(first / PAGE_SIZE), Math.floor((end - 1) / PAGE_SIZE)];
    const missing = pagesInView.find((page) => !this.#pages.has(page));
    if (missing !== undefined && (await this.#fetchPage(missing))) {
      this.#options.table.drawLoaded();
    }
  }

  /** Returns whether the page has arrived. A failure is shown in the table. */
  async #fetchPage(page) {
    const { table, name, total } = this.#options;
    const signal = this.#signal;
    this.#isFetching = true;
    try {
      const reply = await call(name, { ...this.#parameters, limit: PAGE_SIZE, offset: page * PAGE_SIZE }, signal);
      this.#pages.set(page, rowsOf(reply));
      this.count = reply.total;
      return true;
    } catch (error) {
      if (!signal.aborted) {
        fill(total);
        table.setNotice(failure(error, () => this.reload(this.#parameters)));
      }
      return false;
    } finally {
      // A later `reload` aborts this fetch and starts another, which then owns `#isFetching`.
      if (!signal.aborted) {
        this.#isFetching = false;
      }
    }
  }
}
