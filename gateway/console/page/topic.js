// One topic: its history, and every subscription with its filter and its last error.

import { topicPath } from "./api.js";
import { badge, el, fill, line, note, queueLink, table } from "./dom.js";
import { count } from "./format.js";
import { historyOf } from "./history.js";
import { listing } from "./listing.js";
import { movingBadge, subscriber } from "./topics.js";
import { lastError } from "./triggers.js";

/** @type {import("./history.js").Chart[]} */
const CHARTS = [["Messages a minute", { published: "Published", filtered: "Filtered out", delivered: "Delivered", failed: "Given up" }]];

/**
 * @param {string} name
 * @returns {import("./dom.js").View}
 */
export function topic(name) {
  const about = el("p", { className: "note" });
  const describe = (/** @type {import("./topics.js").Topic} */ it) => fill(about, badge(`on ${it.backend}`), movingBadge(it), it.arn);
  const render = (/** @type {import("./topics.js").Subscription[]} */ all) =>
    table(["Subscriber", "Filter", "#Waiting", "Dead letters go to", "Last error"], all.map(row));
  const [list, history] = [listing("subscriptions", render, topicPath(name), describe), historyOf(topicPath(name), CHARTS)];
  const title = el("div", { className: "title" }, el("div", {}, el("h1", {}, name), about));
  return {
    root: el("div", {}, title, list.root, history.root),
    refresh: () => list.refresh().then(history.refresh),
  };
}

/** @param {import("./topics.js").Subscription} it */
function row(it) {
  return [
    subscriber(it),
    it.filter ? line(badge(it.filters_body ? "on the body" : "on attributes"), el("code", {}, it.filter)) : note("none"),
    count(it.waiting ?? null),
    it.dead_letter_queue ? queueLink(it.dead_letter_queue) : note("nowhere"),
    lastError(it.last_error),
  ];
}
