// Building the page. Text only ever becomes a text node, so nothing that a user wrote is markup.

import { patchChildren } from "./patch.js";

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {{ root: HTMLElement, refresh: () => Promise<void> }} View */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...present(children));
  return /** @type {HTMLElementTagNameMap[Tag]} */ (element);
}

/** @param {Child[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}

/**
 * Gives an element new content. The children must be new nodes.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  patchChildren(element, el("div", {}, ...children));
}

/**
 * A heading that starts with # is that of a column of numbers.
 * @param {string[]} headings
 * @param {Child[][]} rows
 * @param {(text: string) => Child} show turns a heading's text into what is shown
 */
export function table(headings, rows, show = (text) => text) {
  const className = (/** @type {number} */ at) => (headings[at].startsWith("#") ? "number" : "");
  const head = headings.map((text, at) => el("th", { className: className(at) }, show(text.replace("#", ""))));
  const body = rows.map((cells) =>
    el("tr", {}, ...cells.map((cell, at) => el("td", { className: className(at) }, cell))),
  );
  const whole = el("table", {}, el("thead", {}, el("tr", {}, ...head)), el("tbody", {}, ...body));
  return el("div", { className: "scroll" }, whole);
}

/** @param {[string, Child][]} pairs */
export function facts(pairs) {
  return el("dl", {}, ...pairs.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function card(title, ...children) {
  return el("section", { className: "card" }, el("h2", {}, title), ...children);
}

/**
 * @param {string} text
 * @param {"" | "good" | "warn" | "bad"} tone
 */
export function badge(text, tone = "") {
  return el("span", { className: `badge ${tone}` }, text);
}

/** @param {string} text */
export function note(text) {
  return el("p", { className: "note" }, text);
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 */
export function button(label, onclick, className = "") {
  return el("button", { type: "button", className, onclick }, label);
}

/**
 * A button that does nothing while it has no action. A disabled one would lose the keyboard's focus.
 * @param {string} label
 * @param {false | (() => unknown)} action
 */
export function step(label, action) {
  return el("button", { type: "button", ariaDisabled: `${!action}`, onclick: action || null }, label);
}

/** @param {string} text */
export function problem(text) {
  return el("p", { className: "problem" }, text);
}

/** @param {Child[]} children */
export function line(...children) {
  return el("p", { className: "line" }, ...children);
}

/**
 * A queue's or a topic's name. Outside the home account and region that is its ARN.
 * @param {string} name
 */
export function fullName(name) {
  const [short, account, region] = name.split(":").reverse();
  return account ? [short, " ", el("span", { className: "note" }, `${account} ${region}`)] : [name];
}

/** @param {string} name */
export function queueLink(name) {
  return el("a", { href: `#/queues/${encodeURIComponent(name)}` }, ...fullName(name));
}

/** @param {string} name */
export function topicLink(name) {
  return el("a", { href: `#/topics/${encodeURIComponent(name)}` }, ...fullName(name));
}

/** @param {string} selector */
export function fixture(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}
