// Triggers, with the last error of each.

import { badge, el, line, note, queueLink, table } from "./dom.js";
import { count, duration, moment } from "./format.js";
import { listing } from "./listing.js";

/** @typedef {{ error: string, at_ms: number, is_current: boolean }} LastError */

/**
 * @typedef {object} Trigger
 * @property {string} queue
 * @property {string} function
 * @property {boolean} declared
 * @property {boolean} enabled
 * @property {number} batch_size
 * @property {number} batch_window_seconds
 * @property {number} max_concurrency
 * @property {string[]} filters
 * @property {LastError | null} last_error
 */

export function triggers() {
  return listing("triggers", (/** @type {Trigger[]} */ all) =>
    table(["Queue", "Function", "State", "Batch", "#Most calls", "Last error"], all.map(row)),
  );
}

/** @param {Trigger} trigger */
function row(trigger) {
  const { batch_size, batch_window_seconds, last_error } = trigger;
  const filters = trigger.filters.map((pattern) => line(badge("filter"), el("code", {}, pattern)));
  return [
    queueLink(trigger.queue),
    el("div", {}, trigger.function, !trigger.declared && note("made through Lambda's API"), ...filters),
    triggerState(trigger),
    `up to ${batch_size.toLocaleString("en")}${batch_window_seconds ? `, within ${duration(batch_window_seconds)}` : ""}`,
    count(trigger.max_concurrency),
    lastError(last_error),
  ];
}

/** @param {LastError | null} last */
export function lastError(last) {
  return last ? el("div", {}, last.error, note(moment(last.at_ms))) : note("none");
}

/** @param {Trigger} trigger */
export function triggerState({ enabled, last_error }) {
  if (!enabled) return badge("disabled", "warn");
  return last_error?.is_current ? badge("failing", "bad") : badge("enabled", "good");
}
