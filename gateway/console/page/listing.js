// A list that the gateway searches and pages, so that its length costs the browser nothing.

import { route, setQuery } from "./address.js";
import { call } from "./api.js";
import { button, el, fill, note, step } from "./dom.js";

/** @typedef {{ offset: number, page_size: number, matching: number }} Paging */

const TYPING_PAUSE_MS = 150;

/**
 * The settings in the address go to the gateway as they are.
 * @param {string} what the name of the list in the gateway's answer
 * @param {(items: any[], page: any) => Node} render
 * @param {string} path
 * @param {(page: any) => void} onPage
 * @returns {import("./dom.js").View}
 */
export function listing(what, render, path = what, onPage = () => {}) {
  const [results, pager] = [el("div"), el("div", { className: "pager" })];
  const label = `Search ${what}`;
  const value = route().query.get("search") ?? "";
  const search = el("input", { type: "search", placeholder: `${label}  ( / )`, ariaLabel: label, value });
  let [asked, typing] = [0, 0];

  async function refresh() {
    const [turn, { query }] = [++asked, route()];
    const page = await call(`${path}?${query}`);
    if (turn !== asked || !root.isConnected) return;
    const { offset, page_size, matching } = /** @type {Paging} */ (page.paging);
    if (offset && offset >= matching) return setQuery({ offset: 0 });
    const end = Math.min(offset + page_size, matching);
    const account = [query.get("account"), query.get("region")].join(" ").trim();
    const nothing = query.get("search") || account ? `No ${what} match.` : `There are no ${what} yet.`;
    onPage(page);
    fill(results, matching ? render(page[what], page) : note(nothing));
    fill(
      pager,
      account && button(`Only ${account} ✕`, () => setQuery({ account: "", region: "", offset: 0 })),
      matching > 0 && el("span", {}, `${offset + 1}–${end} of ${matching.toLocaleString("en")}`),
      matching > page_size && step("Previous", offset > 0 && (() => setQuery({ offset: Math.max(0, offset - page_size) }))),
      matching > page_size && step("Next", end < matching && (() => setQuery({ offset: end }))),
    );
  }

  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => root.isConnected && setQuery({ search: search.value, offset: 0 }), TYPING_PAUSE_MS);
  };
  const root = el("section", { className: "card" }, el("div", { className: "toolbar" }, search, pager), results);
  return { root, refresh };
}
