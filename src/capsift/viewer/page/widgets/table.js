// A table of any length. Only the rows in view have elements, and only those are asked for.

import { el, fill } from "../dom.js";
import { state, update, watch } from "../state.js";

const ROW_HEIGHT = 24; // as in lists.css
const SPARE_ROWS = 6; // drawn above and below the view, since the browser scrolls before it tells us
// Browsers cap an element's height. A longer table scrolls by more than a pixel for each pixel.
const MAX_HEIGHT = 8_000_000;
const NO_ROWS = { count: 0, rowAt: () => undefined, itemAt: () => undefined, positionOf: () => -1, load: () => {} };

/**
 * `columns` are `{name, title, cell(row)}`. `prepare(rows)` is called with the rows in view before they are drawn,
 * and `decorate(element, row, position)` with each row's element.
 *
 * An *item* names what a row opens in the details, such as `request:12`. `state.item` is the selected one.
 *
 * A source of rows has:
 * - `count`
 * - `rowAt(position)` and `itemAt(position)`, which give undefined for a row that is not loaded
 * - `positionOf(item)`, which is negative if the source does not list the item
 * - `load(first, end)`, which asks for those rows. The source calls `drawLoaded` when they have arrived.
 */
export class Table {
  #columns;
  #prepare;
  #decorate;
  #source = NO_ROWS;
  #cursor = -1;
  #selectsWhenLoaded = false;
  #pendingDraw = 0; // the id of the requested animation frame, or 0 if there is none
  #heightAtLastResize = 0;
  #rows = el("div.rows");
  #drawn = new Map(); // the row and its element, by position
  #isOutdated = false;
  #notice = el("div.table-notice");
  #scroller;

  constructor({ label, columns, prepare = () => {}, decorate = () => {} }) {
    this.#columns = columns;
    this.#prepare = prepare;
    this.#decorate = decorate;
    this.#scroller = el("div.scroller", { role: "listbox", tabindex: 0, "aria-label": label }, this.#rows);
    this.#scroller.addEventListener("scroll", () => this.#draw());
    this.#scroller.addEventListener("keydown", (event) => this.#handleKey(event));
    // Not "click": a redraw between the press and the release would swallow that event.
    this.#rows.addEventListener("mousedown", (event) => this.#handlePress(event));
    new ResizeObserver(() => this.#handleResize()).observe(this.#scroller);
    watch(["item"], () => this.showSelected());
    const titles = columns.map((column) => el(`span.cell.${column.name}`, column.title));
    this.element = el("div.table", el("div.row.titles", titles), this.#scroller, this.#notice);
  }

  /** Show these rows. With `keepPlace` the scroll position stays, and a table that was at its end follows it. */
  setSource(source, { keepPlace = false } = {}) {
    const scroller = this.#scroller;
    const followsNewRows = source.count > this.#source.count && this.#isWatchingEnd();
    this.#source = source;
    this.#rows.style.height = `${Math.min(source.count * ROW_HEIGHT, MAX_HEIGHT)}px`;
    this.#cursor = source.positionOf(state.item);
    fill(this.#notice);
    if (!keepPlace) {
      scroller.scrollTop = 0;
      this.showSelected();
    }
    if (keepPlace && followsNewRows) {
      scroller.scrollTop = scroller.scrollHeight;
    }
    this.redraw();
  }

  /** Return whether the table is scrolled to its newest rows, with none selected. */
  #isWatchingEnd() {
    const { scrollTop, clientHeight, scrollHeight } = this.#scroller;
    const isAtEnd = scrollTop + clientHeight >= scrollHeight - ROW_HEIGHT;
    return isAtEnd && state.sort === "time" && !state.item;
  }

  /** Show a notice in place of the rows. */
  setNotice(notice) {
    this.setSource(NO_ROWS);
    fill(this.#notice, notice);
  }

  showSelected() {
    const position = this.#source.positionOf(state.item);
    const isListed = position >= 0;
    // Several rows may open the same item, and the cursor then stays on its own.
    if (isListed && this.#source.itemAt(this.#cursor) !== state.item) {
      this.#cursor = position;
    }
    this.redraw();
    if (isListed && state.item) {
      // By the next frame, the details have taken their room.
      requestAnimationFrame(() => this.scrollTo(this.#cursor));
    }
  }

  /** Bring a row into view. One that is far away gets this `share` of the table's height above it. */
  scrollTo(position, { share = 0.5 } = {}) {
    const height = this.#scroller.clientHeight;
    const top = this.#topOfView();
    const rowTop = position * ROW_HEIGHT;
    const nearestTop = clamp(top, rowTop + ROW_HEIGHT - height, rowTop); // the least move that shows the whole row
    const isFarAway = Math.abs(nearestTop - top) > 2 * ROW_HEIGHT;
    const wantedTop = isFarAway ? rowTop - height * share : nearestTop;
    this.#scroller.scrollTop = wantedTop / this.#scale();
  }

  /** Make every row's element again. Scrolling makes only those of the rows that come into view. */
  redraw() {
    this.#isOutdated = true;
    this.drawLoaded();
  }

  /** Draw the rows that have been loaded since the last time. */
  drawLoaded() {
    this.#pendingDraw ||= requestAnimationFrame(() => {
      this.#pendingDraw = 0;
      this.#draw();
    });
  }

  /** Return how many pixels of rows are above the view. Past `MAX_HEIGHT`, that is more than `scrollTop`. */
  #topOfView() {
    return this.#scroller.scrollTop * this.#scale();
  }

  /** Return how many pixels of rows pass for each pixel that is scrolled. */
  #scale() {
    const fullHeight = this.#source.count * ROW_HEIGHT;
    if (fullHeight <= MAX_HEIGHT) {
      return 1;
    }
    const height = this.#scroller.clientHeight;
    return (fullHeight - height) / (MAX_HEIGHT - height);
  }

  #draw() {
    const { scrollTop, clientHeight } = this.#scroller;
    const top = this.#topOfView();
    const first = Math.max(Math.floor(top / ROW_HEIGHT), 0);
    const end = Math.min(Math.ceil((top + clientHeight) / ROW_HEIGHT), this.#source.count);
    this.#source.load(first, end);
    this.#prepare(this.#loadedRows(first, end));

    const firstDrawn = Math.max(first - SPARE_ROWS, 0);
    const endOfDrawn = Math.min(end + SPARE_ROWS, this.#source.count);
    this.#removeUnwantedElements(firstDrawn, endOfDrawn);
    this.#addMissingElements(firstDrawn, endOfDrawn);
    for (const [position, { element }] of this.#drawn) {
      element.style.top = `${position * ROW_HEIGHT + scrollTop - top}px`;
    }
    if (this.#selectsWhenLoaded) {
      this.#selectCursor({ replace: true });
    }
  }

  #loadedRows(first, end) {
    const rows = [];
    for (let position = first; position < end; position++) {
      rows.push(this.#source.rowAt(position));
    }
    return rows.filter(Boolean);
  }

  /** Remove the elements outside these positions, and those that no longer show their row as it is. */
  #removeUnwantedElements(first, end) {
    for (const [position, { row, element }] of this.#drawn) {
      const isInRange = first <= position && position < end;
      const isCurrent = !this.#isOutdated && row === this.#source.rowAt(position);
      if (!isInRange || !isCurrent) {
        element.remove();
        this.#drawn.delete(position);
      }
    }
    this.#isOutdated = false;
  }

  /** Add them from the last row to the first, so that each element can be put before that of the next row. */
  #addMissingElements(first, end) {
    for (let position = end - 1; position >= first; position--) {
      if (!this.#drawn.has(position)) {
        const row = this.#source.rowAt(position);
        const element = this.#rowElement(row, position);
        this.#rows.insertBefore(element, this.#drawn.get(position + 1)?.element ?? null);
        this.#drawn.set(position, { row, element });
      }
    }
  }

  #rowElement(row, position) {
    const isSelected = this.#source.itemAt(position) === state.item;
    const element = el("div.row", {
      role: "option",
      id: `row-${position}`,
      "aria-selected": isSelected,
      "aria-posinset": position + 1,
      "aria-setsize": this.#source.count,
    });
    if (position === this.#cursor) {
      this.#scroller.setAttribute("aria-activedescendant", element.id);
    }
    if (!row) {
      element.classList.add("loading");
      return element;
    }
    element.append(...this.#columns.map((column) => el(`span.cell.${column.name}`, [column.cell(row)])));
    this.#decorate(element, row, position);
    return element;
  }

  #selectCursor(options) {
    const item = this.#source.itemAt(this.#cursor);
    this.#selectsWhenLoaded = item === undefined;
    if (item !== undefined) {
      update({ item }, options);
    }
  }

  /** Keep the selected row in view, if it was in view before the resize. */
  #handleResize() {
    const offset = this.#cursor * ROW_HEIGHT - this.#topOfView();
    if (offset >= 0 && offset < this.#heightAtLastResize) {
      this.scrollTo(this.#cursor);
    }
    this.#heightAtLastResize = this.#scroller.clientHeight;
    this.redraw();
  }

  #handlePress(event) {
    const row = event.target.closest(".row");
    if (row && event.button === 0) {
      this.#cursor = Number(row.getAttribute("aria-posinset")) - 1;
      this.#selectCursor({ replace: false });
    }
  }

  #handleKey(event) {
    if (event.metaKey || event.ctrlKey || event.altKey || this.#source.count === 0) {
      return;
    }
    const step = this.#stepOf(event.key);
    if (step !== undefined) {
      event.preventDefault();
      this.#moveCursor(step);
      return;
    }
    if (event.key === "Enter" && state.item) {
      event.preventDefault();
      focusDetails();
    }
  }

  /** Return by how many rows a key moves the cursor, or undefined if it does not. */
  #stepOf(key) {
    const { count } = this.#source;
    const page = Math.floor(this.#scroller.clientHeight / ROW_HEIGHT);
    const steps = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, End: count, Home: -count };
    return Object.hasOwn(steps, key) ? steps[key] : undefined;
  }

  #moveCursor(step) {
    this.#cursor = clamp(this.#cursor + step, 0, this.#source.count - 1);
    this.scrollTo(this.#cursor);
    this.#selectCursor({ replace: true });
  }
}

function focusDetails() {
  const details = document.getElementById("details");
  (details.querySelector("[role=treeitem]") ?? details).focus();
}

function clamp(number, least, most) {
  return Math.min(Math.max(number, least), most);
}
