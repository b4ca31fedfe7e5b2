// A queue's messages, shown on request and never claimed.

import { queuePath } from "./api.js";
import { card, el, note } from "./dom.js";
import { choice } from "./forms.js";
import { results } from "./search.js";

/** By the names of the API's parameters. */
const KINDS = { contains: "Text", attribute: "Attribute", group: "Group", id: "Message id" };

/** @param {string} queue */
export function messages(queue) {
  const [found, kind] = [results(false), choice("Search by", KINDS)];
  const wanted = el("input", { type: "search", ariaLabel: "Search messages", placeholder: "Any message" });
  kind.onchange = () => (wanted.placeholder = kind.value === "attribute" ? "name, or name=value" : "Any message");
  const form = el("form", { className: "actions" }, kind, wanted, el("button", {}, "Look at messages"));
  form.onsubmit = (event) => {
    event.preventDefault();
    const value = kind.value === "contains" ? wanted.value : wanted.value.trim();
    found.search({ path: `${queuePath(queue)}/messages`, filter: { [kind.value]: value } });
  };
  const hint = note("Oldest first. Looking hides nothing from consumers, and counts as no receive.");
  const root = card("Messages", el("div", { className: "toolbar" }, hint, form), found.root);
  return {
    root,
    reload: found.reload,
    /** @param {string} group */
    showGroup(group) {
      [kind.value, wanted.value] = ["group", group];
      form.requestSubmit();
      wanted.focus();
    },
  };
}
