// One message, with what can be done to it.

import { askToDeleteOne, askToRedriveOne } from "./dialogs.js";
import { badge, button, el, facts, queueLink } from "./dom.js";
import { indented, moment } from "./format.js";
import { tell } from "./forms.js";

/**
 * @typedef {object} Message
 * @property {string} queue
 * @property {string} id
 * @property {"visible" | "in-flight" | "delayed"} state
 * @property {string} sent_at
 * @property {number} sent_ms
 * @property {number} receives
 * @property {string | null} group
 * @property {string | null} dead_letter_source
 * @property {string} sender
 * @property {string} body
 * @property {Record<string, { DataType: string, StringValue?: string, BinaryValue?: string }>} attributes
 * @property {string | null} unreadable
 */

const PREVIEW_CHARS = 200;

/**
 * @param {Message} it
 * @param {boolean} namesQueue
 */
export function message(it, namesQueue) {
  const summary = el(
    "summary",
    {},
    namesQueue && queueLink(it.queue),
    el("time", {}, moment(it.sent_ms)),
    it.state !== "visible" && badge(it.state.replace("-", " "), "warn"),
    it.group && badge(it.group),
    it.receives > 0 && badge(`received ${it.receives}×`, it.receives > 1 ? "bad" : ""),
    it.unreadable ? badge(`unreadable: ${it.unreadable}`, "bad") : el("code", {}, it.body.slice(0, PREVIEW_CHARS)),
  );
  const body = el("pre", { tabIndex: 0 }, it.body);
  const root = el("details", { id: `message-${it.id}` }, summary);
  const actions = el(
    "div",
    { className: "actions" },
    button("Copy the body", () => copy(it.body, body)),
    formatter(it.body, body),
    button("Redrive this", () => askToRedriveOne(it, () => root.remove())),
    button("Delete this", () => askToDeleteOne(it, () => root.remove()), "danger"),
  );
  root.append(body, facts(about(it)), actions);
  return root;
}

/** @param {Message} it */
function about(it) {
  /** @type {[string, string][]} */
  const pairs = [
    ["MessageId", it.id],
    ["SenderId", it.sender],
  ];
  if (it.dead_letter_source) pairs.push(["DeadLetterQueueSourceArn", it.dead_letter_source]);
  for (const [name, { DataType, StringValue, BinaryValue }] of Object.entries(it.attributes)) {
    pairs.push([`${name} (${DataType})`, StringValue ?? BinaryValue ?? ""]);
  }
  return pairs;
}

/**
 * The button that switches between the body as it was sent and as indented JSON, if it is JSON.
 * @param {string} text
 * @param {HTMLElement} shown
 */
function formatter(text, shown) {
  const formatted = indented(text);
  const toggle = button("Format as JSON", () => {
    toggle.ariaPressed = `${toggle.ariaPressed !== "true"}`;
    shown.textContent = toggle.ariaPressed === "true" ? formatted : text;
  });
  toggle.ariaPressed = "false";
  return formatted !== null && toggle;
}

/**
 * A browser gives a page the clipboard only over TLS or on localhost.
 * @param {string} text
 * @param {HTMLElement} shown
 */
async function copy(text, shown) {
  try {
    await navigator.clipboard.writeText(text);
    tell("The body was copied.");
  } catch {
    getSelection()?.selectAllChildren(shown);
    tell("The browser does not let this page copy. The body is selected, so copy it with the keyboard.");
  }
}
