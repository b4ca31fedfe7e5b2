// The address names the view and its settings, so that a reload or a shared link shows the same.

export function route() {
  const [path, query] = location.hash.split("?");
  const [, section, escaped] = path.split("/");
  // Of the characters in a name or an ARN, an address escapes only the colon.
  return { section, name: escaped?.replaceAll(/%3A/gi, ":"), query: new URLSearchParams(query) };
}

/**
 * Changes the view's settings and has it refreshed. An empty value removes a setting.
 * @param {Record<string, string | number>} changes
 */
export function setQuery(changes) {
  const { query } = route();
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, `${value}`);
    else query.delete(name);
  }
  const path = location.hash.split("?")[0] || "#/queues";
  history.replaceState(null, "", query.size ? `${path}?${query}` : path);
  dispatchEvent(new Event("stale"));
}
