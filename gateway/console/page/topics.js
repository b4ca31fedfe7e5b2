// Topics, with their subscriptions and what became of their messages on this replica.

import { badge, el, line, note, queueLink, table, topicLink } from "./dom.js";
import { count } from "./format.js";
import { listing } from "./listing.js";

/**
 * @typedef {object} Subscription
 * @property {string} protocol
 * @property {string} endpoint
 * @property {boolean} confirmed
 * @property {string | null} filter
 * @property {boolean} filters_body
 * @property {string | null} queue
 * @property {string | null} dead_letter_queue
 * @property {import("./triggers.js").LastError | null} last_error
 * @property {number | null} [waiting]
 */

/**
 * @typedef {object} Topic
 * @property {string} name
 * @property {string} arn
 * @property {string} backend
 * @property {string | null} moving_to
 * @property {Record<string, number>} events
 * @property {number} subscription_count
 * @property {Subscription[]} subscriptions
 */

const EVENTS = ["published", "delivered", "filtered", "retried", "dead_lettered", "dropped"];

export function topics() {
  const view = listing("topics", (/** @type {Topic[]} */ all) =>
    table(
      ["Topic", "Subscriptions", "#Published", "#Delivered", "#Filtered", "#Retried", "#Dead-lettered", "#Dropped"],
      all.map((topic) => [
        line(topicLink(topic.name), movingBadge(topic)),
        subscriptions(topic),
        ...EVENTS.map((it) => count(topic.events[it] ?? 0)),
      ]),
    ),
  );
  view.root.append(note("The counts are this replica's, since it started. A topic's own page has the history of all replicas."));
  return view;
}

/** @param {Topic} topic */
export function movingBadge({ moving_to }) {
  return moving_to && badge(`moving to ${moving_to}`, "warn");
}

/** @param {Subscription} subscription */
export function subscriber({ protocol, endpoint, confirmed, queue, last_error }) {
  return line(
    badge(protocol),
    queue ? queueLink(queue) : endpoint,
    !confirmed && badge("not confirmed", "warn"),
    last_error?.is_current && badge("failing", "bad"),
  );
}

/** @param {Topic} topic */
function subscriptions({ name, subscriptions, subscription_count }) {
  const lines = subscriptions.map(subscriber);
  subscriptions.forEach(({ filter }, at) => filter && lines[at].append(badge("has a filter")));
  const more = subscription_count - lines.length;
  const rest = more > 0 && el("a", { href: topicLink(name).hash }, `and ${more} more`);
  return el("div", {}, ...lines, rest, !lines.length && note("none"));
}
