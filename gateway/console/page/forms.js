// Dialogs, and telling the operator what an action did.

import { call, queuePath } from "./api.js";
import { button, el, fixture } from "./dom.js";
import { reason } from "./format.js";

const TOAST_MS = 8000;
let toastTimer = 0;

/** @param {string} text */
export function tell(text) {
  const toast = fixture("#toast");
  [toast.textContent, toast.hidden] = [text, false];
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), TOAST_MS);
}

/**
 * @param {string} queue
 * @param {string} action
 * @param {object} body
 * @param {(answer: any) => string} describe
 */
export async function act(queue, action, body, describe) {
  tell(describe(await call(`${queuePath(queue)}/${action}`, body)));
  dispatchEvent(new Event("stale"));
}

/**
 * Stays open, with the reason, if `submit` fails.
 * @param {string} title
 * @param {import("./dom.js").Child[]} content
 * @param {HTMLButtonElement} confirm
 * @param {() => Promise<void>} submit
 */
export function ask(title, content, confirm, submit) {
  const dialog = el("dialog", { ariaLabel: title });
  dialog.onclose = () => {
    dialog.remove();
    // The button that opened the dialog may have gone with its message.
    if (document.activeElement === document.body) fixture("main").focus({ preventScroll: true });
  };
  const problem = el("p", { className: "problem", role: "alert", hidden: true });
  const buttons = el("div", { className: "actions" }, button("Cancel", () => dialog.close()), confirm);
  const form = el("form", {}, el("h1", {}, title), ...content, problem, buttons);
  dialog.append(form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    // A second click must not send a second message.
    confirm.disabled = true;
    try {
      await submit();
      dialog.close();
    } catch (error) {
      [problem.textContent, problem.hidden, confirm.disabled] = [reason(error), false, false];
    }
  };
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {string} label
 * @param {HTMLElement} input
 */
export function field(label, input) {
  return el("label", {}, label, input);
}

/**
 * @param {string} ariaLabel
 * @param {Record<string, string>} options their texts, by their values
 */
export function choice(ariaLabel, options) {
  return el("select", { ariaLabel }, ...Object.entries(options).map(([value, text]) => el("option", { value }, text)));
}
