// The results of a search for messages: a page at a time, with progress, and a way to stop.

import { call } from "./api.js";
import { el, fill, note, problem, step } from "./dom.js";
import { plural, reason, timeOfDay } from "./format.js";
import { message } from "./message.js";

/** @typedef {{ messages: import("./message.js").Message[], next: string | null, examined: number, notes: string[] }} Page */
/** @typedef {{ path: string, filter: Record<string, string> }} Query */

const PAGE_SIZE = 20;
const MOST_NOTES = 5;

/** @param {boolean} namesQueues */
export function results(namesQueues) {
  const [status, notes, list, pager] = [el("div", { role: "status" }), el("div"), el("div"), el("div", { className: "pager" })];
  const root = el("div", { hidden: true }, el("div", { className: "toolbar" }, status, pager), notes, list);
  let query = /** @type {Query | null} */ (null);
  /** Where each page up to the present one starts. */
  let starts = [""];
  /** A search goes on only while it is the latest. */
  let latest = { isStopped: false };

  /** @param {string[]} pages */
  async function show(pages) {
    if (!query) return;
    latest = { isStopped: false };
    const [run, { path, filter }] = [latest, query];
    const progress = { next: /** @type {string | null} */ (pages.at(-1)), found: 0, examined: 0, notes: new Set() };
    [starts, root.hidden] = [pages, false];
    list.replaceChildren();
    const goesOn = () => progress.next !== null && progress.found < PAGE_SIZE && !run.isStopped;
    try {
      while (goesOn() && root.isConnected) {
        report(`Searching. Looked at ${plural(progress.examined, "message")} so far.`, progress, () => (run.isStopped = true));
        const parameters = { ...filter, after: progress.next ?? "", limit: `${PAGE_SIZE - progress.found}` };
        /** @type {Page} */
        const page = await call(`${path}?${new URLSearchParams(parameters)}`);
        if (run !== latest) return;
        list.append(...page.messages.map((it) => message(it, namesQueues)));
        page.notes.forEach((text) => progress.notes.add(text));
        progress.next = page.next;
        progress.found += page.messages.length;
        progress.examined += page.examined;
      }
      report(conclusion(progress, run.isStopped), progress, false);
    } catch (error) {
      if (run !== latest) return;
      report("The search failed.", progress, false);
      notes.prepend(problem(reason(error)));
    }
  }

  /**
   * @param {string} text
   * @param {{ next: string | null, notes: Set<string> }} progress
   * @param {false | (() => unknown)} stop
   */
  function report(text, { next, notes: all }, stop) {
    const unlisted = all.size - MOST_NOTES;
    fill(status, note(text));
    fill(notes, ...[...all].slice(0, MOST_NOTES).map(problem), unlisted > 0 && note(`and ${unlisted} more such notes`));
    fill(
      pager,
      step("Stop searching", stop),
      step("Earlier messages", starts.length > 1 && (() => show(starts.slice(0, -1)))),
      step("Later messages", !stop && next !== null && (() => show([...starts, next]))),
    );
  }

  return {
    root,
    /** @param {Query} wanted */
    search(wanted) {
      query = wanted;
      return show([""]);
    },
    /** Looks again from the start, if anything is shown. */
    reload: () => void show([""]),
  };
}

/**
 * @param {{ next: string | null, found: number, examined: number }} progress
 * @param {boolean} isStopped
 */
function conclusion({ next, found, examined }, isStopped) {
  const outcome = found ? `Found ${plural(found, "message")}` : "Found none";
  const rest = next === null ? "That is the end." : "There are more to look at.";
  return `${isStopped ? "Stopped. " : ""}${outcome} among ${examined.toLocaleString("en")} at ${timeOfDay(Date.now())}. ${rest}`;
}
