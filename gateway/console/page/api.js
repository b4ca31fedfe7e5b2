// Calling the admin listener. The token lasts as long as the tab, and is never in a cookie or a URL.

const PATIENCE_MS = 30_000;
const TOKEN = "qferry-admin-token";

export class TokenNeeded extends Error {}

/** What the token allows. `null` until the gateway has been asked. */
let access = /** @type {{ read_only: boolean } | null} */ (null);

/** @param {string | null} token */
export function useToken(token) {
  access = null;
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

export async function learnAccess() {
  access ??= await call("access");
}

export function isReadOnly() {
  return access?.read_only === true;
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/**
 * A GET, or with a body a POST.
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function call(path, body) {
  /** @type {Record<string, string>} */
  const headers = { "content-type": "application/json" };
  if (hasToken()) headers.authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(`api/${path}`, { ...request, signal }).catch(() => null);
  // These two statuses come from a proxy in front of the gateway.
  if (!response || response.status === 502 || response.status === 504) {
    throw new Error(`The gateway does not answer.${body ? " The action may have taken effect." : ""}`);
  }
  if (response.status === 401) throw new TokenNeeded("The admin token is needed.");
  if (!response.ok) throw new Error((await response.text()).trim() || `Status ${response.status}.`);
  return response.json();
}

/** @param {string} name */
export function queuePath(name) {
  return `queues/${encodeURIComponent(name)}`;
}

/** @param {string} name */
export function topicPath(name) {
  return `topics/${encodeURIComponent(name)}`;
}
