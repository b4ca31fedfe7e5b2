// Numbers and times, as people read them.

import { el } from "./dom.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** Without a limit, a deeply nested body would grow with the square of its length. */
const MOST_INDENTS = 20;

/** @type {[number, string][]} */
const UNITS = [
  [86_400, "d"],
  [3600, "h"],
  [60, "min"],
];

export function unknown() {
  return el("span", { className: "unknown" }, "unknown");
}

/** @param {number | null} value */
export function count(value, estimated = false) {
  if (value === null) return unknown();
  const text = `${estimated ? "~" : ""}${value.toLocaleString("en")}`;
  return el("span", { className: value ? "" : "zero", title: estimated ? "Estimated" : "" }, text);
}

/** @param {number} value */
export function compact(value) {
  return COMPACT.format(value);
}

/** @param {number} perSecond */
export function rate(perSecond) {
  return perSecond > 0 && perSecond < 0.05 ? "<0.1/s" : `${compact(perSecond)}/s`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const [size, unit] = UNITS.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}

/** @param {number | null} seconds */
export function age(seconds) {
  if (seconds === null) return unknown();
  return seconds ? duration(seconds) : el("span", { className: "zero" }, "–");
}

/** @param {number} ms */
export function moment(ms) {
  return `${new Date(ms).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

/** @param {number} ms */
export function timeOfDay(ms) {
  return moment(ms).slice(11);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function plural(value, noun) {
  return `${value.toLocaleString("en")} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * Indents JSON without parsing its values, since a parser would round large numbers and merge
 * repeated keys, and so hide what broke the consumer. `null` if the text is not JSON.
 * @param {string} text
 */
export function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  const newLine = (/** @type {number} */ change) => `\n${"  ".repeat(Math.min((depth += change), MOST_INDENTS))}`;
  return text.replaceAll(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine(0);
    return token === ":" ? ": " : token.trim();
  });
}

/** @param {unknown} error */
export function reason(error) {
  return error instanceof Error ? error.message : String(error);
}
