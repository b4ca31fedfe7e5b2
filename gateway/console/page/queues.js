// The front page: traffic, what needs a look, and every queue.

import { route, setQuery } from "./address.js";
import { call } from "./api.js";
import { chart, sparkline } from "./chart.js";
import { badge, button, card, el, fill, line, note, queueLink, table } from "./dom.js";
import { age, count, plural, unknown } from "./format.js";
import { listing } from "./listing.js";

/**
 * @typedef {object} Row
 * @property {string} name
 * @property {string} account
 * @property {string} region
 * @property {boolean} is_moving
 * @property {boolean} [is_growing]
 * @property {string | null} backend
 * @property {string | null} profile
 * @property {number | null} visible
 * @property {number | null} in_flight
 * @property {number | null} delayed
 * @property {number | null} oldest_seconds
 * @property {boolean} estimated
 * @property {string | null} problem
 * @property {import("./chart.js").Rates | null} rates
 */

/**
 * @typedef {object} Overview
 * @property {boolean} has_replicas
 * @property {boolean} passive
 * @property {{ name: string, failing: boolean }[]} backends
 * @property {import("./chart.js").Rates} rates
 * @property {number} watched
 * @property {Row[]} dead_letters
 * @property {number} more_dead_letters
 * @property {Row[]} oldest
 * @property {number} more_oldest
 */

/** @returns {import("./dom.js").View} */
export function queues() {
  const [summary, list] = [el("div", { className: "summary" }), listing("queues", rows)];
  const summarize = async () => fill(summary, ...overview(await call("overview")));
  return {
    root: el("div", {}, summary, list.root),
    refresh: async () => void (await Promise.all([summarize(), list.refresh()])),
  };
}

/** @param {Overview} all */
function overview(all) {
  const none = note(`None in the ${all.watched.toLocaleString("en")} queues that are watched.`);
  /** @type {(rows: Row[], figure: (row: Row) => Node | string) => Node} */
  const ranking = (rows, figure) => {
    const items = rows.map((row) => el("li", {}, queueLink(row.name), el("b", {}, figure(row))));
    return rows.length ? el("ol", { className: "ranking" }, ...items) : none.cloneNode(true);
  };
  /** @type {(row: Row) => Node} */
  const letters = (row) => badge(`${row.visible?.toLocaleString("en")}${row.is_growing ? ", growing" : ""}`, row.is_growing ? "bad" : "warn");
  /** @type {(unlisted: number) => Node | false} */
  const more = (unlisted) => unlisted > 0 && note(`and ${unlisted} more`);
  const backends = all.backends.map(({ name, failing }) =>
    failing ? badge(`${name} is failing`, "bad") : badge(name, "good"),
  );
  const traffic = card(all.has_replicas ? "Messages through this replica" : "Messages", chart(all.rates));
  traffic.firstElementChild?.append(el("span", { className: "aside" }, "Backends", ...backends));
  if (all.passive) {
    const text = "This gateway is passive. It moves, cleans up and delivers nothing outside until `qferry activate`.";
    traffic.prepend(el("p", { className: "problem", role: "status" }, text));
  }
  return [
    traffic,
    card("Dead letters", ranking(all.dead_letters, letters), more(all.more_dead_letters)),
    card("Longest waits", ranking(all.oldest, (row) => age(row.oldest_seconds)), more(all.more_oldest)),
  ];
}

/** What the gateway sorts by, for each heading. Figures are sorted with the largest first. */
const SORTS = new Map([
  ["Queue", ""],
  ["Visible", "visible"],
  ["In flight", "in_flight"],
  ["Delayed", "delayed"],
  ["Oldest", "oldest_seconds"],
]);

/** @param {string} heading */
function sorter(heading) {
  const sort = SORTS.get(heading);
  if (sort === undefined) return heading;
  const ariaPressed = `${sort === (route().query.get("sort") ?? "")}`;
  return Object.assign(button(heading, () => setQuery({ sort, offset: 0 }), "sort"), { ariaPressed });
}

/**
 * @param {Row[]} all
 * @param {{ unsorted: number }} page
 */
function rows(all, { unsorted }) {
  const cells = all.map((row) => [
    line(queueLink(row.name), row.is_moving && badge("moving", "warn")),
    row.backend ?? unknown(),
    row.profile ?? unknown(),
    count(row.visible, row.estimated),
    count(row.in_flight, row.estimated),
    count(row.delayed, row.estimated),
    age(row.oldest_seconds),
    row.problem ? badge(row.problem, "bad") : sparkline(row.rates),
  ]);
  return el(
    "div",
    {},
    table(["Queue", "Backend", "Profile", "#Visible", "#In flight", "#Delayed", "#Oldest", "Traffic"], cells, sorter),
    unsorted > 0 && note(`Not watched, and so sorted only within the last pages: ${plural(unsorted, "queue")}.`),
  );
}
