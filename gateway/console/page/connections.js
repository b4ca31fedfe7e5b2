// How a queue is connected: what fills it on the left, and what empties it on the right.

import { badge, card, el, fullName, note, queueLink, topicLink } from "./dom.js";
import { triggerState } from "./triggers.js";

/** @typedef {import("./dom.js").Child} Child */

/** @param {import("./queue.js").Details} it */
export function connections(it) {
  const { inlet } = it;
  const inputs = [
    ...boxes("Topic", it.topics.map(topicLink), it.more_topics),
    ...boxes("Dead letters of the queue", it.dead_letter_sources.map(queueLink), it.more_dead_letter_sources),
    ...boxes("Dead letters of a subscription to", it.dead_letter_topics.map(topicLink), it.more_dead_letter_topics),
    ...boxes("Inlet at", inlet ? [el("a", { href: "#/moves" }, inlet.backend, inlet.paused && badge("paused", "bad"))] : []),
  ];
  const functions = it.triggers.map((trigger) => el("span", { className: "line" }, el("a", { href: "#/triggers" }, trigger.function), triggerState(trigger)));
  const outputs = [
    ...boxes("Trigger", functions, it.more_triggers),
    ...boxes("Dead letters go to", it.dead_letter_queue ? [queueLink(it.dead_letter_queue)] : []),
  ];
  const flow = el(
    "div",
    { className: "flow" },
    el("ul", { className: "inputs", ariaLabel: "What fills it" }, ...inputs),
    el("b", {}, ...fullName(it.queue.name)),
    el("ul", { className: "outputs", ariaLabel: "What empties it" }, ...outputs),
  );
  return inputs.length + outputs.length > 0 && card("Connections", flow);
}

/**
 * @param {string} kind
 * @param {Child[]} all
 */
function boxes(kind, all, hasMore = false) {
  return [...all, ...(hasMore ? ["and more"] : [])].map((content) => el("li", {}, note(kind), content));
}
