// One queue: how it is doing, what it holds, and what can be done about it.

import { call, isReadOnly, queuePath } from "./api.js";
import { TRAFFIC, chart } from "./chart.js";
import { connections } from "./connections.js";
import { askToDeleteOne, askToPurge, askToRedrive } from "./dialogs.js";
import { badge, button, card, el, facts, fill, line, note, problem, table } from "./dom.js";
import { age, count, duration, moment, plural, reason } from "./format.js";
import { act, tell } from "./forms.js";
import { historyOf } from "./history.js";
import { messages } from "./messages.js";
import { moveState } from "./moves.js";
import { askToSend } from "./send.js";

/** @typedef {ReturnType<typeof messages>} Browser */
/** @typedef {{ group: string, head: string, receives: number, waiting: number, more_waiting: boolean, until_ms: number }} Blocked */
/** @typedef {{ status: string, moved: number, to_move: number | null, left_behind: number, failure: string | null, started_ms: number }} Redrive */

/**
 * @typedef {object} Details
 * @property {import("./queues.js").Row} queue
 * @property {string} arn
 * @property {boolean} fifo
 * @property {Record<string, string>} attributes
 * @property {Record<string, string>} tags
 * @property {string} summary
 * @property {[string, string][]} limits
 * @property {string[]} tolerate
 * @property {boolean} can_purge
 * @property {string | null} dead_letter_queue
 * @property {string[]} dead_letter_sources
 * @property {boolean} more_dead_letter_sources
 * @property {string[]} dead_letter_topics
 * @property {boolean} more_dead_letter_topics
 * @property {string[]} topics
 * @property {boolean} more_topics
 * @property {import("./triggers.js").Trigger[]} triggers
 * @property {boolean} more_triggers
 * @property {import("./moves.js").Move | null} move
 * @property {import("./moves.js").Inlet | null} inlet
 * @property {boolean} can_look
 * @property {Redrive | null} redrive
 * @property {Blocked[] | null} blocked_groups
 * @property {boolean} more_blocked_groups
 * @property {string[]} policy_flaws
 */

/** @type {import("./history.js").Chart[]} */
const CHARTS = [
  ["Messages a minute", { added: TRAFFIC[0], received: TRAFFIC[1], deleted: TRAFFIC[2], dead_lettered: TRAFFIC[3] }],
  ["Messages held", { visible: "Visible", in_flight: "In flight", delayed: "Delayed" }],
];

/**
 * @param {string} name
 * @returns {import("./dom.js").View}
 */
export function queue(name) {
  const [title, live, unseen] = [el("div", { className: "title" }, el("div", {}, el("h1", {}, name))), el("div"), el("div")];
  const [settings, browser, history] = [el("div", { className: "columns" }), messages(name), historyOf(queuePath(name), CHARTS)];
  let lastRedrive = "";

  async function refresh() {
    /** @type {Details} */
    const details = await call(queuePath(name));
    const hindrance = whyNoMessages(details);
    fill(title, heading(details), !isReadOnly() && actions(details, browser));
    fill(live, ...state(details, browser));
    fill(unseen, hindrance && card("Messages", note(hindrance)));
    fill(settings, ...reference(details));
    browser.root.hidden = Boolean(hindrance);
    // A redrive takes messages out of the list for as long as it runs.
    const redrive = JSON.stringify(details.redrive);
    if (redrive !== lastRedrive) browser.reload();
    lastRedrive = redrive;
    await history.refresh();
  }
  browser.root.hidden = true;
  return { root: el("div", {}, title, live, unseen, browser.root, history.root, settings), refresh };
}

/** @param {Details} details */
function whyNoMessages({ queue, can_look }) {
  if (isReadOnly()) return "The read-only token sees no messages.";
  return !can_look && `${queue.profile} cannot look at a message without claiming it, so none is shown.`;
}

/** @param {Details} details */
function heading({ queue, tolerate }) {
  const badges = [
    badge(`${queue.profile} on ${queue.backend}`),
    badge(`${queue.account} ${queue.region}`),
    ...tolerate.map((what) => badge(`tolerates ${what}`, "warn")),
  ];
  return el("div", {}, el("h1", {}, queue.name), el("p", { className: "note" }, ...badges));
}

/**
 * @param {Details} details
 * @param {Browser} browser
 */
function actions(details, browser) {
  // The dialog says how many messages will go, so it asks for the counts as they are now.
  const purge = () => call(queuePath(details.queue.name)).then((now) => askToPurge(now, browser.reload), complain);
  return el(
    "div",
    { className: "actions" },
    button("Send a message", () => askToSend(details)),
    details.dead_letter_sources.length > 0 && button("Redrive", () => askToRedrive(details), "primary"),
    details.can_purge && button("Purge", purge, "danger"),
  );
}

/** @param {unknown} error */
function complain(error) {
  tell(reason(error));
}

/**
 * Each part has an element of its own, so that one part's coming or going does not shift the others.
 * @param {Details} details
 * @param {Browser} browser
 */
function state(details, browser) {
  const { queue, fifo, move, more_blocked_groups, redrive, policy_flaws } = details;
  /** @type {[string, Node | string][]} */
  const figures = [
    ["Visible", count(queue.visible, queue.estimated)],
    ["In flight", count(queue.in_flight, queue.estimated)],
    ["Delayed", count(queue.delayed, queue.estimated)],
    ["Oldest message", age(queue.oldest_seconds)],
  ];
  const tiles = figures.map(([label, figure]) => card(label, el("p", { className: "figure" }, figure)));
  const parts = [
    queue.problem && problem(queue.problem),
    el("div", {}, ...policy_flaws.map((flaw) => problem(`Its policy has a flaw: ${flaw}.`))),
    move && card(`Moving from ${move.from} to ${move.to}`, moveState(move), note("The list of messages covers both backends.")),
    el("div", { className: "columns" }, el("div", { className: "tiles" }, ...tiles), card("Messages through this replica", chart(queue.rates))),
    redrive && redriveCard(queue.name, redrive),
    fifo && card("Blocked groups", blocked(details, browser), more_blocked_groups && note("More groups are blocked than are listed.")),
    connections(details),
  ];
  return parts.map((part) => el("div", {}, part));
}

/**
 * @param {Details} details
 * @param {Browser} browser
 */
function blocked({ queue, blocked_groups: groups }, browser) {
  if (!groups) return note("Unknown: this queue's backend does not say.");
  if (!groups.length) return note("None. A group is listed once its first message has come back without being deleted.");
  return table(
    ["Group", "First message", "#Its receives", "#Waiting", "#Visible again in", ""],
    groups.map(({ group, head, receives, waiting, more_waiting, until_ms }) => [
      el("code", {}, group),
      el("code", {}, head),
      receives > 1 ? badge(`${receives}`, "bad") : count(receives),
      more_waiting ? `${waiting}+` : count(waiting),
      until_ms > Date.now() ? duration((until_ms - Date.now()) / 1000) : "now",
      !isReadOnly() &&
        line(
          button("Show", () => browser.showGroup(group)),
          button("Delete the first", () => askToDeleteOne({ queue: queue.name, id: head }, browser.reload), "danger"),
        ),
    ]),
  );
}

/**
 * @param {string} name
 * @param {Redrive} task
 */
function redriveCard(name, { status, moved, to_move, left_behind, failure, started_ms }) {
  const isRunning = status === "RUNNING";
  const cancel = () => act(name, "cancel-redrive", {}, () => "The redrive is stopping.").catch(complain);
  const summary = line(
    badge(status.toLowerCase(), failure ? "bad" : "good"),
    el("span", {}, count(moved), " of ", count(to_move), ` moved since ${moment(started_ms)}`),
    failure && el("code", {}, failure),
    isRunning && el("progress", to_move ? { max: to_move, value: moved } : {}),
    isRunning && !isReadOnly() && button("Stop", cancel),
  );
  const why = "A message that came from no other queue needs a destination, and holds back the rest of its FIFO group.";
  return card("Last redrive", summary, left_behind > 0 && note(`It passed over ${plural(left_behind, "message")}. ${why}`));
}

/** @param {Details} details */
function reference({ arn, attributes, tags, summary, limits }) {
  const tagged = Object.entries(tags);
  return [
    card("Limits of the mapping", note(summary), facts(limits)),
    el(
      "div",
      {},
      card("Attributes", facts([["QueueArn", arn], ...Object.entries(attributes)])),
      tagged.length > 0 && card("Tags", facts(tagged)),
    ),
  ];
}
