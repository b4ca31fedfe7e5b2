// The stored history of a queue or a topic, which is the same on every replica.

import { route, setQuery } from "./address.js";
import { call } from "./api.js";
import { plot } from "./chart.js";
import { button, card, el, fill, note } from "./dom.js";
import { compact, moment } from "./format.js";

/** @typedef {{ first_ms: number, step_seconds: number, series: Record<string, (number | null)[]> }} History */

/** @typedef {[title: string, labels: Record<string, string>]} Chart the labels are by the names of the series */

const SPANS = { 15: "15 min", 60: "1 h", 360: "6 h", 1440: "24 h" };

/** The history gains a point each minute, so it is not read at every refresh. */
const READ_PERIOD_MS = 15_000;

/**
 * @param {string} path
 * @param {Chart[]} charts
 * @returns {import("./dom.js").View}
 */
export function historyOf(path, charts) {
  const root = el("div");
  let read = { minutes: "", at: 0 };

  async function refresh() {
    const minutes = chosenSpan();
    if (minutes === read.minutes && Date.now() - read.at < READ_PERIOD_MS) return;
    /** @type {History} */
    const history = await call(`${path}/history?minutes=${minutes}`);
    if (minutes !== chosenSpan()) return;
    read = { minutes, at: Date.now() };
    const spans = Object.entries(SPANS).map(([value, label]) =>
      Object.assign(button(label, () => setQuery({ minutes: value })), { ariaPressed: `${value === minutes}` }),
    );
    const toolbar = el(
      "div",
      { className: "toolbar" },
      note("All replicas together, with one point a minute. The figures are those of the latest point."),
      el("div", { className: "actions" }, ...spans),
    );
    fill(root, card("History", toolbar, el("div", { className: "charts" }, ...charts.map((it) => draw(history, it)))));
  }
  return { root, refresh };
}

function chosenSpan() {
  const asked = route().query.get("minutes") ?? "";
  return Object.hasOwn(SPANS, asked) ? asked : "60";
}

/**
 * @param {History} history
 * @param {Chart} chart
 */
function draw({ first_ms, step_seconds, series }, [title, labels]) {
  const all = Object.entries(labels).map(([name, label]) => {
    // A point is up to two minutes late. An older one says nothing of the present.
    const latest = series[name].slice(-3).findLast((value) => value !== null) ?? null;
    return { label, values: series[name], latest };
  });
  const ends = [first_ms, first_ms + (all[0].values.length - 1) * step_seconds * 1000].map(moment);
  const hasPoints = all.some(({ values }) => values.some((value) => value !== null));
  return el("div", {}, el("h3", {}, title), hasPoints ? plot(all, compact, ends) : note("Nothing has been recorded in this time."));
}
