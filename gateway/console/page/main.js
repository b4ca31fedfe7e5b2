// Shows the view that the address names, and keeps it fresh.

import { accounts } from "./accounts.js";
import { route } from "./address.js";
import { TokenNeeded, hasToken, isReadOnly, learnAccess, useToken } from "./api.js";
import { card, el, fixture } from "./dom.js";
import { find } from "./find.js";
import { reason, timeOfDay } from "./format.js";
import { moves } from "./moves.js";
import { queue } from "./queue.js";
import { queues } from "./queues.js";
import { topic } from "./topic.js";
import { topics } from "./topics.js";
import { triggers } from "./triggers.js";

/** @typedef {import("./dom.js").View} View */

const REFRESH_MS = 5000;

/** @type {Record<string, () => View>} */
const SECTIONS = { queues, topics, triggers, moves, accounts, find };

/** @type {Record<string, (name: string) => View>} */
const DETAILS = { queues: queue, topics: topic };

const [main, trouble, loading, updated, readOnly, signOut] = ["main", "#trouble", "#loading", "#updated", "#read-only", "#sign-out"].map(fixture);

/** @type {View | null} */
let view = null;
let timer = 0;

function navigate() {
  const { section: asked, name } = route();
  const section = Object.hasOwn(SECTIONS, asked) ? asked : "queues";
  view = name && section in DETAILS ? DETAILS[section](name) : SECTIONS[section]();
  document.title = `${name || section} · qferry`;
  for (const link of fixture("nav").children) {
    link.ariaCurrent = link.getAttribute("href") === `#/${section}` ? "page" : null;
  }
  document.querySelector("dialog")?.close();
  main.replaceChildren(view.root);
  // The link that led here may have gone, and would have taken the keyboard's focus with it.
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
  loading.hidden = false;
  refresh();
}

/** A tab in the background asks for nothing, since a cloud backend charges for each count. */
async function refresh() {
  const shown = view;
  if (!shown || document.hidden) return;
  const failure = await learnAccess().then(shown.refresh).catch((/** @type {unknown} */ error) => error);
  if (shown !== view) return;
  if (failure instanceof TokenNeeded) return askForToken();
  showState(failure);
  if (!failure) updated.textContent = `Updated ${timeOfDay(Date.now())}`;
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS);
}

/** @param {unknown} failure */
function showState(failure) {
  [loading.hidden, trouble.hidden, trouble.textContent] = [true, !failure, failure ? reason(failure) : ""];
  [readOnly.hidden, signOut.hidden] = [!view || !isReadOnly(), !view || !hasToken()];
  main.classList.toggle("stale", Boolean(failure));
}

function askForToken() {
  view = null;
  showState(null);
  updated.textContent = "";
  document.querySelector("dialog")?.close();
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

signOut.onclick = () => {
  useToken(null);
  navigate();
};
addEventListener("hashchange", navigate);
addEventListener("stale", refresh);
document.addEventListener("visibilitychange", refresh);
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const isTyping = document.activeElement?.matches("input, textarea, select");
  if (event.key === "/" && search instanceof HTMLElement && !isTyping) {
    event.preventDefault();
    search.focus();
  }
});
navigate();
