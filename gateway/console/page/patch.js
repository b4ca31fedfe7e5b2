// Updating the page in place. A node that stays keeps its selection, its focus and its scroll position.

/**
 * Makes the children of `shown` equal to those of `fresh`, which it may take nodes from.
 * @param {Node} shown
 * @param {Node} fresh
 */
export function patchChildren(shown, fresh) {
  const [old, wanted] = [[...shown.childNodes], [...fresh.childNodes]];
  wanted.forEach((node, at) => (old[at] ? patch(old[at], node) : shown.appendChild(node)));
  old.slice(wanted.length).forEach((node) => node.remove());
}

/**
 * @param {ChildNode} shown
 * @param {ChildNode} fresh
 */
function patch(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName) return shown.replaceWith(fresh);
  if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
  if (!(shown instanceof Element && fresh instanceof Element)) return;
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  if (shown instanceof HTMLElement && fresh instanceof HTMLElement) shown.onclick = fresh.onclick;
  patchChildren(shown, fresh);
}
