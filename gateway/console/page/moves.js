// Queues that are on their way to another backend, the plan that moves them, and the inlets that they leave.

import { call } from "./api.js";
import { badge, card, el, fill, line, note, problem, queueLink, table } from "./dom.js";
import { count, duration } from "./format.js";

/** @typedef {{ id: string, group: string | null, why: string }} Stuck */

/**
 * @typedef {object} Move
 * @property {string} queue
 * @property {string} from
 * @property {string} to
 * @property {string} phase
 * @property {number} copied
 * @property {number} settled_at_source
 * @property {number} expired
 * @property {Stuck[]} stuck
 * @property {number | null} remaining
 * @property {string | null} waiting
 * @property {string | null} paused
 */

/** @typedef {{ queue: string, backend: string, copied: number, last_copied_seconds_ago: number | null, stuck: Stuck[], paused: string | null }} Inlet */
/** @typedef {{ to: string, waves: number, waves_done: number, stopped: string | null, paused: string | null }} Plan */

/** What a move in each phase waits for, unless it names something else. */
const USUAL_WAITS = new Map([
  ["preparing", "the target is being prepared"],
  ["copying", "the source must run empty, and messages in flight there must be deleted or come back"],
  ["sweeping", "late messages are copied until you run qferry migrate --finish"],
  ["retiring", "the source is being removed"],
]);

const MOST_FINISHED = 50;

/** @returns {import("./dom.js").View} */
export function moves() {
  const root = el("div");
  async function refresh() {
    /** @type {[{ moves: Move[], notes?: string[], inlets?: Inlet[] }, Plan | null]} */
    const [{ moves, notes = [], inlets = [] }, plan] = await Promise.all([call("moves"), call("plan")]);
    const none = note("No queue is moving. qferry migrate starts a move.");
    const going = moves.filter((move) => move.phase !== "done");
    const done = moves.filter((move) => move.phase === "done");
    const unlisted = done.length - MOST_FINISHED;
    fill(
      root,
      ...notes.map(problem),
      plan && card("Latest plan", describePlan(plan)),
      card("Moves in progress", going.length ? progress(going) : none),
      inlets.length > 0 && card("Inlets", table(["Queue", "Backend", "State", "#Copied", "#Last copy"], inlets.map(inletRow))),
      ...[...moves, ...inlets].map(stuck),
      done.length > 0 && card("Latest finished moves", progress(done.slice(0, MOST_FINISHED)), unlisted > 0 && note(`and ${unlisted} more`)),
    );
  }
  return { root, refresh };
}

/** @param {Plan} plan */
function describePlan({ to, waves, waves_done, stopped, paused }) {
  const trouble = (stopped && `stopped: ${stopped}`) || (paused && `paused: ${paused}`);
  return line(
    trouble ? badge(trouble, "bad") : badge(waves_done < waves ? "running" : "copied", "good"),
    `To ${to}. Waves copied: ${waves_done} of ${waves}.`,
    el("progress", { max: waves, value: waves_done }),
  );
}

/** @param {Move} move */
export function moveState({ phase, waiting, paused }) {
  const wait = phase !== "done" && (waiting ?? USUAL_WAITS.get(phase));
  return el("div", {}, line(badge(phase, "good"), paused && badge(`paused: ${paused}`, "bad")), wait && note(`Waiting: ${wait}.`));
}

/** @param {Move[]} all */
function progress(all) {
  return table(
    ["Queue", "Way", "Phase", "#Copied", "#Deleted at the source", "#Expired", "#Remaining", ""],
    all.map((move) => [
      queueLink(move.queue),
      `${move.from} → ${move.to}`,
      moveState(move),
      ...[move.copied, move.settled_at_source, move.expired, move.remaining].map((it) => count(it)),
      Boolean(move.remaining) && el("progress", { max: move.copied + (move.remaining ?? 0), value: move.copied }),
    ]),
  );
}

/** @param {Inlet} inlet */
function inletRow({ queue, backend, copied, last_copied_seconds_ago: ago, paused }) {
  const state = paused ? badge(`paused: ${paused}`, "bad") : badge("draining", "good");
  return [queueLink(queue), backend, state, count(copied), ago === null ? "never" : `${duration(ago)} ago`];
}

/** @param {Move | Inlet} copying */
function stuck({ queue, stuck }) {
  const rows = stuck.map(({ id, group, why }) => [el("code", {}, id), group, why]);
  return rows.length > 0 && card(`Messages of ${queue} that cannot be copied`, table(["Message", "Group", "Why"], rows));
}
