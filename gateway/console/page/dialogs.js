// The dialogs that redrive or delete: a whole queue's messages, or one.

import { el, note } from "./dom.js";
import { count } from "./format.js";
import { act, ask, field } from "./forms.js";

/** @typedef {import("./queue.js").Details} Details */
/** @typedef {{ queue: string, id: string, sent_at?: string, dead_letter_source?: string | null }} Named */

const MEND_FIRST = "Mend the consumer first, or what is redriven will come back.";

/** @param {Details} details */
export function askToRedrive({ queue }) {
  const destination = el("input", { placeholder: "Where each message came from" });
  const rate = el("input", { type: "number", min: "1", max: "500", placeholder: "500" });
  const content = [note(MEND_FIRST), field("Destination queue", destination), field("Messages per second", rate)];
  ask(`Redrive ${queue.name}`, content, el("button", { className: "primary" }, "Start"), () => {
    const task = { destination: destination.value.trim() || null, per_second: rate.valueAsNumber || null };
    return act(queue.name, "redrive", task, () => "The redrive has started.");
  });
}

/**
 * @param {Details} details
 * @param {() => void} done
 */
export function askToPurge({ queue }, done) {
  const confirm = el("button", { className: "danger", disabled: true }, "Delete every message");
  const typed = el("input", { autocomplete: "off", oninput: () => (confirm.disabled = typed.value !== queue.name) });
  const [visible, inFlight, delayed] = [queue.visible, queue.in_flight, queue.delayed].map((it) => count(it, queue.estimated));
  const warning = el("p", {}, "This cannot be undone. Visible: ", visible, ". In flight: ", inFlight, ". Delayed: ", delayed, ".");
  ask(`Purge ${queue.name}`, [warning, field("Type the queue's name to confirm", typed)], confirm, () =>
    act(queue.name, "purge", { confirm: typed.value }, () => `${queue.name} was purged.`).then(done),
  );
}

/**
 * @param {Named} message
 * @param {() => void} done
 */
export function askToDeleteOne(message, done) {
  const content = [el("code", {}, message.id), note("This cannot be undone. A consumer that has the message now may still finish its work.")];
  ask(`Delete a message of ${message.queue}`, content, el("button", { className: "danger" }, "Delete the message"), () =>
    remove(message, "delete", null).then(done),
  );
}

/**
 * @param {Named} message
 * @param {() => void} done
 */
export function askToRedriveOne(message, done) {
  const source = message.dead_letter_source?.split(":").at(-1);
  const destination = el("input", { placeholder: source ?? "", required: !source });
  const content = [el("code", {}, message.id), note(MEND_FIRST), field("Destination queue", destination)];
  ask(`Redrive a message of ${message.queue}`, content, el("button", { className: "primary" }, "Redrive the message"), () =>
    remove(message, "redrive", destination.value.trim() || null).then(done),
  );
}

/**
 * @param {Named} message
 * @param {"delete" | "redrive"} action
 * @param {string | null} to
 */
function remove({ queue, id, sent_at }, action, to) {
  return act(queue, `messages/${action}`, { messages: [{ id, sent_at }], to }, ({ messages: [result], notes }) => {
    if (result.outcome === "failed") throw new Error(result.why);
    if (result.outcome === "not-found") return `${id} had already left the queue.`;
    const what = result.outcome === "deleted" ? `${id} was deleted.` : `It was redriven to ${result.to} as ${result.new_id}.`;
    return [what, ...notes].join(" ");
  });
}
