// The whole capture in one strip: how many requests started when, which failed, and which hold the traced value.

import { el, fill } from "../dom.js";
import { duration } from "../format.js";
import { roleOf, trace } from "../trace.js";

const BUCKETS = 200; // the equal spans of time into which the strip is divided

export class Timeline {
  #marks = el("div.marks");
  #inView = el("div.in-view");
  #strip = el("div.strip", { title: "Click to go to that time" }, this.#inView, this.#marks);
  #length = el("span.length");
  #starts = [];
  #indexes = [];
  #spanMs = 1;
  element = el("div.timeline", { "aria-hidden": true }, this.#strip, this.#length);

  /** `goTo(index)` is called with the request that is nearest to a click. */
  constructor(goTo) {
    this.#strip.addEventListener("click", (event) => {
      const box = this.#strip.getBoundingClientRect();
      goTo(this.#nearest(((event.clientX - box.left) / box.width) * this.#spanMs));
    });
  }

  /**
   * Draw the requests with these `indexes`. `order` is the server's reply about the whole list: `starts_ms` has each
   * request's start by its index, or null if it has no time, and `failed` has the indexes of the failed requests.
   */
  draw(order, indexes) {
    this.#starts = order.starts_ms;
    this.#indexes = indexes.filter((index) => this.#starts[index] !== null);
    this.#spanMs = this.#starts.reduce((latest, start) => Math.max(latest, start), 1);
    this.element.hidden = this.#indexes.length === 0;
    fill(this.#length, duration(this.#spanMs));
    fill(this.#marks, this.#columns(new Set(order.failed)), this.#traceMarks());
  }

  markInView(rows) {
    const starts = rows.map((row) => this.#starts[row.index] ?? 0);
    if (starts.length > 0) {
      const first = Math.min(...starts);
      this.#inView.style.left = this.#percent(first);
      this.#inView.style.width = this.#percent(Math.max(...starts) - first);
    }
  }

  /** Return a column for each bucket that has requests, with a second one over it for those that failed. */
  #columns(failed) {
    const requests = this.#countByBucket(this.#indexes);
    const failures = this.#countByBucket(this.#indexes.filter((index) => failed.has(index)));
    const most = Math.max(...requests.values());
    const column = (selector, bucket, count) =>
      el(selector, { style: { left: percentOfStrip(bucket), height: `${(count / most) * 100}%` } });
    return [...requests].map(([bucket, count]) => [
      column("i.column", bucket, count),
      failures.has(bucket) && column("i.column.failures", bucket, failures.get(bucket)),
    ]);
  }

  #countByBucket(indexes) {
    const counts = new Map();
    for (const index of indexes) {
      const bucket = this.#bucketOf(index);
      counts.set(bucket, (counts.get(bucket) ?? 0) + 1);
    }
    return counts;
  }

  /** Return a dot for each bucket that holds the traced value, on a line from the first to the last. */
  #traceMarks() {
    const roles = this.#roleByBucket();
    if (roles.size === 0) {
      return [];
    }
    const first = Math.min(...roles.keys());
    const last = Math.max(...roles.keys());
    const line = el("i.life-line", { style: { left: percentOfStrip(first), width: percentOfStrip(last - first) } });
    const dots = [...roles].map(([bucket, role]) => el(`i.dot.${role}`, { style: { left: percentOfStrip(bucket) } }));
    return [line, dots];
  }

  /** Return the role of each bucket's request in the trace. Of several in one bucket, the value's origin wins. */
  #roleByBucket() {
    const timed = [...trace.places.keys()].filter((index) => typeof this.#starts[index] === "number");
    const roles = new Map();
    for (const index of timed) {
      const bucket = this.#bucketOf(index);
      if (roles.get(bucket) !== "origin") {
        roles.set(bucket, roleOf(index));
      }
    }
    return roles;
  }

  #bucketOf(index) {
    return Math.round((this.#starts[index] / this.#spanMs) * BUCKETS);
  }

  #percent(ms) {
    return `${(ms / this.#spanMs) * 100}%`;
  }

  #nearest(ms) {
    const distance = (index) => Math.abs(this.#starts[index] - ms);
    return this.#indexes.reduce((best, index) => (distance(index) < distance(best) ? index : best));
  }
}

function percentOfStrip(buckets) {
  return `${(buckets / BUCKETS) * 100}%`;
}
