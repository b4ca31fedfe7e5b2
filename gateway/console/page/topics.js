// Topics, with their subscriptions and what became of their messages on this replica.

import { badge, el, fullName, note, queueLink, table } from "./dom.js";
import { count } from "./format.js";
import { listing } from "./listing.js";

/** @typedef {{ protocol: string, endpoint: string, confirmed: boolean, filtered: boolean, queue: string | null }} Subscription */
/** @typedef {{ name: string, events: Record<string, number>, subscription_count: number, subscriptions: Subscription[] }} Topic */

const EVENTS = ["published", "delivered", "filtered", "retried", "dead_lettered", "dropped"];

export function topics() {
  const view = listing("topics", (/** @type {Topic[]} */ all) =>
    table(
      ["Topic", "Subscriptions", "#Published", "#Delivered", "#Filtered", "#Retried", "#Dead-lettered", "#Dropped"],
      all.map((topic) => [el("span", {}, ...fullName(topic.name)), subscriptions(topic), ...EVENTS.map((it) => count(topic.events[it] ?? 0))]),
    ),
  );
  view.root.append(note("The counts are this replica's, since it started."));
  return view;
}

/** @param {Topic} topic */
function subscriptions({ subscriptions, subscription_count }) {
  const lines = subscriptions.map(({ protocol, endpoint, confirmed, filtered, queue }) =>
    el(
      "p",
      { className: "line" },
      badge(protocol),
      queue ? queueLink(queue) : endpoint,
      filtered && badge("has a filter"),
      !confirmed && badge("not confirmed", "warn"),
    ),
  );
  const more = subscription_count - lines.length;
  return el("div", {}, ...lines, more > 0 && note(`and ${more} more`), !lines.length && note("none"));
}
