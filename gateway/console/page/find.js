// Finding a message by its id, in whichever queue it is.

import { isReadOnly } from "./api.js";
import { card, el, note } from "./dom.js";
import { results } from "./search.js";

/** @returns {import("./dom.js").View} */
export function find() {
  const found = results(true);
  const id = el("input", { type: "search", required: true, ariaLabel: "Message id", placeholder: "Message id" });
  const form = el("form", { className: "actions" }, id, el("button", {}, "Find"));
  form.onsubmit = (event) => {
    event.preventDefault();
    found.search({ path: "messages", filter: { id: id.value.trim() } });
  };
  const hint = note("");
  async function refresh() {
    form.hidden = isReadOnly();
    hint.textContent = isReadOnly() ? "The read-only token sees no messages." : "Every queue is searched, dead-letter queues included.";
  }
  return { root: card("Find a message", el("div", { className: "toolbar" }, hint, form), found.root), refresh };
}
