// Line charts.

import { el } from "./dom.js";
import { duration, rate, unknown } from "./format.js";

/** @typedef {{ step_seconds: number, steps: number[][] }} Rates */
/** @typedef {{ label: string, values: (number | null)[], latest: number | null }} Series */

export const TRAFFIC = ["Added", "Received", "Deleted", "Dead-lettered"];

/** The present rate is the mean of the steps that cover this time. */
const RECENT_SECONDS = 15;

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {Element[]} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children);
  return element;
}

/**
 * A round number above all that are drawn.
 * @param {Series[]} all
 */
function ceiling(all) {
  const peak = Math.max(1, ...all.flatMap((series) => series.values.map(Number)));
  const magnitude = 10 ** Math.floor(Math.log10(peak));
  return magnitude * ([1, 2, 3, 4, 6, 8].find((factor) => factor * magnitude >= peak) ?? 10);
}

/**
 * An unknown value leaves a gap, and a value between two gaps is a dot.
 * @param {Series[]} all
 */
function lines(all) {
  const top = ceiling(all);
  const paths = all.map(({ values }, position) => {
    const steps = values.map((value, at) => {
      const point = `${(100 * at) / Math.max(1, values.length - 1)} ${100 - (100 * Number(value)) / top}`;
      if (value === null) return "";
      return (values[at - 1] ?? null) === null ? `M${point}h0` : `L${point}`;
    });
    return svg("path", { class: `series-${position}`, d: steps.join("") });
  });
  return svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, ...paths.reverse());
}

/**
 * @param {Series[]} all
 * @param {(value: number) => string} format
 * @param {string[]} ends the labels of the first and the last step
 */
export function plot(all, format, ends) {
  const key = all.map(({ label, latest }, at) =>
    el("li", { className: `series-${at}` }, `${label} `, el("b", {}, latest === null ? unknown() : format(latest))),
  );
  const top = ceiling(all);
  return el(
    "figure",
    { className: "chart" },
    el("ul", {}, ...key),
    el("div", { className: "y" }, ...[top, top / 2, 0].map((it) => el("span", {}, format(it)))),
    lines(all),
    el("div", { className: "x" }, ...ends.map((text) => el("span", {}, text))),
  );
}

/** @param {Rates} rates */
function seriesOf({ steps, step_seconds }) {
  return TRAFFIC.map((label, at) => {
    const values = steps.map((step) => step[at] / step_seconds);
    const recent = values.slice(-Math.ceil(RECENT_SECONDS / step_seconds));
    return { label, values, latest: recent.reduce((sum, value) => sum + value, 0) / (recent.length || 1) };
  });
}

/** @param {Rates | null} rates */
export function chart(rates) {
  if (!rates) return unknown();
  const span = duration(Math.max(0, rates.steps.length - 1) * rates.step_seconds);
  return plot(seriesOf(rates), rate, [`${span} ago`, "now"]);
}

/**
 * What comes and what goes, for a row of a table.
 * @param {Rates | null} rates
 */
export function sparkline(rates) {
  if (!rates) return unknown();
  if (!rates.steps.flat().some(Boolean)) return el("span", { className: "zero" }, "idle");
  const [added, received, deleted, deadLettered] = seriesOf(rates);
  const drawn = lines([added, { ...received, values: [] }, deleted]);
  return el("span", { className: "sparkline" }, drawn, `${rate(added.latest)} in, ${rate(deleted.latest + deadLettered.latest)} out`);
}
