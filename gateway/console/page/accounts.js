// The accounts and regions that the gateway serves.

import { call } from "./api.js";
import { badge, card, el, fill, line, table } from "./dom.js";

/** @typedef {{ account: string, region: string, home: boolean, queues: number, topics: number }} Account */

/** @returns {import("./dom.js").View} */
export function accounts() {
  const root = el("div");
  async function refresh() {
    /** @type {{ accounts: Account[] }} */
    const { accounts } = await call("accounts");
    fill(root, card("Accounts and regions", table(["Account", "Region", "#Queues", "#Topics"], accounts.map(row))));
  }
  return { root, refresh };
}

/** @param {Account} it */
function row(it) {
  const query = new URLSearchParams({ account: it.account, region: it.region });
  const link = (/** @type {"queues" | "topics"} */ what) => el("a", { href: `#/${what}?${query}` }, it[what].toLocaleString("en"));
  return [line(it.account, it.home && badge("home")), it.region, link("queues"), link("topics")];
}
