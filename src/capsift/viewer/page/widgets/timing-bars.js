// Bars that are split into the parts of a time, with their legend and their axis.

import { el, fill } from "../dom.js";
import { duration } from "../format.js";

// Each part has its key in a reply, its label, and the class that colours it.
const REQUEST_PHASES = [
  ["blocked", "Queued", "idle"],
  ["dns", "DNS", "dns"],
  ["connect", "Connect", "network"],
  ["tls", "TLS", "tls"],
  ["send", "Send", "client"],
  ["wait", "Wait", "server"],
  ["receive", "Receive", "transfer"],
];
const CONNECTION_PARTS = [
  ["round_trips_s", "Round trips", "network"],
  ["server_s", "Server", "server"],
  ["transfer_s", "Transfer", "transfer"],
  ["loss_s", "Loss", "loss"],
  ["zero_window_s", "Zero window", "tls"],
  ["delayed_ack_s", "Delayed ACK", "dns"],
  ["stall_s", "Stall", "stall"],
  ["client_s", "Client", "client"],
  ["idle_s", "Idle", "idle"],
];
const LABEL_WIDTH = 52;
const LONG_LABEL_WIDTH = 1.4 * LABEL_WIDTH;
const LEAST_FILL = 0.7; // an axis stays as it is while the bars in view fill this much of it

export function requestPhases(timingsMs = {}) {
  return partsOf(REQUEST_PHASES, timingsMs, 1);
}

export function connectionParts(connection) {
  return partsOf(CONNECTION_PARTS, connection, 1000);
}

function partsOf(definitions, values, msPerUnit) {
  const parts = [];
  for (const [key, label, colour] of definitions) {
    if (values[key] > 0) {
      parts.push({ label, colour, ms: values[key] * msPerUnit });
    }
  }
  return parts;
}

/** Return a bar that is split into these parts. Without any, it has one colour. */
export function splitBar(parts) {
  const title = parts.map((part) => `${part.label} ${duration(part.ms)}`).join("\n");
  const totalMs = parts.reduce((sum, part) => sum + part.ms, 0);
  const pieces = parts.map((part) => el(`i.${part.colour}`, { style: { width: `${(part.ms / totalMs) * 100}%` } }));
  return el("span.bar", { title }, pieces);
}

/** Return the bar with a legend that gives each part's time, or false if there are no parts. */
export function barWithLegend(parts) {
  const entries = parts.map((part) => el("span", el(`i.${part.colour}`), `${part.label} `, el("b", duration(part.ms))));
  return parts.length > 0 && el("div.split", splitBar(parts), el("div.legend", entries));
}

export function connectionLegend() {
  const entries = CONNECTION_PARTS.map(([, label, colour]) => el("span", el(`i.${colour}`), label));
  return el("div.legend", entries);
}

/** The time axis of a column of bars. It fits the rows in view, so that short bars stay legible in a long capture. */
export class Axis {
  element = el("span.axis");
  #startMs = 0;
  #spanMs = 1;
  #width = 200;
  #bars = new Map(); // the start and the duration of each bar that was placed

  constructor() {
    // Reading the width while rows are drawn would force a layout in each frame.
    new ResizeObserver(([entry]) => {
      this.#width = entry.contentRect.width || this.#width;
      this.#drawTicks();
    }).observe(this.element);
  }

  /** `spans` are the bars in view, as `{start, end}` in milliseconds. */
  fit(spans) {
    this.element.classList.toggle("unused", spans.length === 0);
    this.#forgetRemovedBars();
    if (spans.length === 0) {
      return;
    }
    const start = Math.min(...spans.map((span) => span.start));
    const end = Math.max(...spans.map((span) => span.end));
    if (!this.#stillFits(start, end)) {
      this.#rescale(start, end);
    }
  }

  #forgetRemovedBars() {
    for (const bar of this.#bars.keys()) {
      if (!bar.isConnected) {
        this.#bars.delete(bar);
      }
    }
  }

  #stillFits(start, end) {
    const isWithinAxis = start >= this.#startMs && end <= this.#startMs + this.#spanMs;
    const fillsEnough = end - start > this.#spanMs * LEAST_FILL;
    return isWithinAxis && fillsEnough;
  }

  #rescale(start, end) {
    this.#startMs = start;
    this.#spanMs = Math.max(end - start, 1);
    this.#drawTicks();
    for (const bar of this.#bars.keys()) {
      this.#move(bar);
    }
  }

  #drawTicks() {
    const labelMs = this.#msCoveredByLabel();
    const step = roundStep(labelMs);
    const lastMs = this.#startMs + this.#spanMs - labelMs / 2; // a later label would be cut off
    const ticks = [];
    for (let number = Math.ceil(this.#startMs / step); number * step < lastMs; number++) {
      const left = `${this.#percent(number * step)}%`;
      ticks.push(el("span.tick", { style: { left } }, tickLabel(number * step, step)));
    }
    fill(this.element, ticks);
  }

  /** A short axis far into the capture has labels with many digits, such as `312.045 s`, which need more room. */
  #msCoveredByLabel() {
    const hasLongLabels = this.#startMs > 100 * this.#spanMs;
    const labelWidth = hasLongLabels ? LONG_LABEL_WIDTH : LABEL_WIDTH;
    return (this.#spanMs * labelWidth) / this.#width;
  }

  /** Return the bar in a track, at its place on the axis. */
  place(bar, startMs, durationMs) {
    this.#bars.set(bar, { startMs, durationMs });
    this.#move(bar);
    return el("span.track", bar);
  }

  #move(bar) {
    const { startMs, durationMs } = this.#bars.get(bar);
    bar.style.left = `${this.#percent(startMs)}%`;
    bar.style.width = `${(durationMs / this.#spanMs) * 100}%`;
  }

  #percent(ms) {
    return ((ms - this.#startMs) / this.#spanMs) * 100;
  }
}

/** Return the smallest of 1, 2, 5, 10, 20… times a power of ten that is at least `ms`. */
function roundStep(ms) {
  const power = 10 ** Math.floor(Math.log10(ms));
  return [1, 2, 5, 10].find((factor) => factor * power >= ms) * power;
}

function tickLabel(ms, step) {
  if (ms === 0) {
    return "0";
  }
  if (ms < 1000 && step < 100) {
    return `${Number(ms.toFixed(2))} ms`;
  }
  return `${Number((ms / 1000).toFixed(5))} s`;
}
