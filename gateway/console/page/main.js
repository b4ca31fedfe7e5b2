// Shows the view that the address names, and keeps it fresh.

import { TokenNeeded, hasToken, useToken } from "./api.js";
import { card, el, fixture } from "./dom.js";
import { reason } from "./format.js";
import { moves } from "./moves.js";
import { queue } from "./queue.js";
import { queues } from "./queues.js";
import { topics } from "./topics.js";
import { triggers } from "./triggers.js";

const REFRESH_MS = 5000;

const [main, trouble, updated] = ["main", "#trouble", "#updated"].map(fixture);

/** @type {import("./dom.js").View | null} */
let view = null;
let timer = 0;

function navigate() {
  const [, asked, escaped] = location.hash.split("/");
  const section = asked === "topics" || asked === "triggers" || asked === "moves" ? asked : "queues";
  // Of the characters in a name or an ARN, an address escapes only the colon.
  const name = escaped?.replaceAll(/%3A/gi, ":");
  view = section === "queues" && name ? queue(name) : { queues, topics, triggers, moves }[section]();
  document.title = `${name || section} · qferry`;
  for (const link of fixture("nav").children) {
    link.ariaCurrent = link.getAttribute("href") === `#/${section}` ? "page" : null;
  }
  document.querySelector("dialog")?.close();
  main.replaceChildren(view.root);
  refresh();
}

/** A tab in the background asks for nothing, since a cloud backend charges for each count. */
async function refresh() {
  const shown = view;
  if (!shown || document.hidden) return;
  const failure = await shown.refresh().catch((/** @type {unknown} */ error) => error);
  if (shown !== view) return;
  if (failure instanceof TokenNeeded) return askForToken();
  trouble.hidden = !failure;
  main.classList.toggle("stale", Boolean(failure));
  if (failure) trouble.textContent = reason(failure);
  else updated.textContent = `Updated ${new Date().toISOString().slice(11, 19)} UTC`;
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS);
}

function askForToken() {
  view = null;
  const token = el("input", { type: "password", required: true, pattern: "[ -~]+" });
  const form = el(
    "form",
    { className: "sign-in" },
    el("label", {}, "Admin token", token),
    hasToken() && el("p", { className: "problem", role: "alert" }, "That is not the gateway's admin_token."),
    el("button", { className: "primary" }, "Open the console"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    useToken(token.value.trim());
    navigate();
  };
  main.replaceChildren(card("Sign in", form));
  token.focus();
}

addEventListener("hashchange", navigate);
addEventListener("stale", refresh);
document.addEventListener("visibilitychange", refresh);
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLElement && search !== document.activeElement) {
    event.preventDefault();
    search.focus();
  }
});
navigate();
