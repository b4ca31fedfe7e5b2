// The console as it is deployed: see estate.js.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { startEstate } from "./estate.js";
import { redriveTo } from "./rig.js";
import { inPage } from "./scenario.js";

const CONFIG = `
  admin_token = "full"
  admin_read_token = "reader"
  accounts = [{ id = "111111111111", regions = ["eu-west-1"] }]
  functions = [{ name = "resize", url = "http://127.0.0.1:1" }]
  triggers = [{ queue = "uploads", function = "resize" }]
  queues = [
    { name = "dead" },
    { name = "uploads", attributes = { RedrivePolicy = '${redriveTo("dead", 100)}' } },
    { name = "orders.fifo" },
    { name = "busy" },
    { name = "broker-events" },
    { name = "aws-legacy" },
    { name = "abroad", account = "111111111111", region = "eu-west-1" },
  ]
  topics = [{ name = "photos", subscriptions = [
    { protocol = "sqs", endpoint = "uploads", attributes = { FilterPolicy = '{"kind":["cat"]}' } },
    { protocol = "http", endpoint = "http://127.0.0.1:1/hook" },
  ] }]`;

const cleanUps = [];
let replicas, proxy;

before(async () => {
  ({ replicas, proxy } = await startEstate(CONFIG, (cleanUp) => cleanUps.unshift(cleanUp)));
  // The history takes a minute, which passes during the other tests.
  for (const replica of [...replicas, replicas[0]]) await replica.send("busy", "m");
});

after(async () => {
  for (const cleanUp of cleanUps) await cleanUp();
});

function signedIn(name, token, run) {
  test(name, { timeout: 300_000 }, () =>
    inPage(proxy.url, async (tools) => {
      await tools.open();
      await tools.page.getByLabel("Admin token").fill(token);
      await tools.press("Open the console");
      await tools.see("Longest waits");
      await run(tools);
    }),
  );
}

signedIn("a head that is in flight on one replica is deleted through either", "full", async ({ page, open, see, press }) => {
  for (const body of ["poison", "behind"]) await replicas[0].send("orders.fifo", body, { MessageGroupId: "g", MessageDeduplicationId: body });
  await replicas[0].receive("orders.fifo", { VisibilityTimeout: 600 });
  await open("queues/orders.fifo");
  await press("Look at messages");
  await page.locator("summary", { hasText: "poison" }).getByText("in flight").click();
  await press("Delete this");
  await press("Delete the message");
  await see("was deleted");
  assert.equal((await replicas[1].receive("orders.fifo", { WaitTimeSeconds: 20 }))[0].Body, "behind");
});

signedIn("a broker's queue takes a send, and claims neither counts nor messages", "full", async ({ page, open, see, press, card, shoot }) => {
  await page.getByRole("row", { name: "broker-events broker pubsub-classic unknown unknown unknown" }).waitFor();
  await shoot("replicas");
  await open("queues/broker-events");
  await card("Messages").getByText("cannot look at a message without claiming it").waitFor();
  await press("Send a message");
  await page.getByLabel("Body").fill("hello");
  await press("Send");
  await see("Sent as");
  assert.equal((await replicas[1].receive("broker-events", { WaitTimeSeconds: 20 }))[0].Body, "hello");
});

signedIn("a queue's connections lead to its topic, where a subscription fails", "full", async ({ page, open, see, card, shoot }) => {
  await open("queues/uploads");
  const [inputs, outputs] = ["What fills it", "What empties it"].map((name) => card("Connections").getByRole("list", { name }));
  await outputs.getByRole("link", { name: "resize" }).waitFor();
  await outputs.getByRole("link", { name: "dead" }).waitFor();
  await shoot("connections");
  await inputs.getByRole("link", { name: "photos" }).click();
  await see('{"kind":["cat"]}');
  await page.getByRole("row", { name: "failing" }).getByText("the connection failed").waitFor();
  await shoot("topic");
});

signedIn("an account leads to its own queues", "full", async ({ page, open, see }) => {
  await open("accounts");
  await page.getByRole("row", { name: "111111111111 eu-west-1" }).getByRole("link", { name: "1", exact: true }).click();
  await see("1–1 of 1");
  await page.getByRole("link", { name: "abroad" }).click();
  await see("arn:aws:sqs:eu-west-1:111111111111:abroad");
});

signedIn("the read-only token shows counts, and offers no action", "reader", async ({ page, open, see, press, card }) => {
  await open("queues/busy");
  await card("Visible").getByText("3", { exact: true }).waitFor();
  await see("The read-only token sees no messages.");
  assert.equal(await page.getByRole("button", { name: /Send|Purge|Look/ }).count(), 0);
  await press("Sign out");
  await page.getByLabel("Admin token").waitFor();
});

signedIn("a plan moves a queue, which says so, and leaves an inlet", "full", async ({ open, see, card, shoot }) => {
  const plan = { format: 1, to: "main", waves: [{ queues: [{ queue: "aws-legacy", from: "origin", leave_triggers: true }] }], end: {} };
  await replicas[0].admin("plan", { plan, action: "start" }, "full");
  await open("queues/aws-legacy");
  await card("Moving from origin to main").getByText("sweeping").waitFor({ timeout: 120_000 });
  await open("moves");
  await see("qferry migrate --finish");
  await card("Latest plan").getByText("Waves copied: 1 of 1").waitFor();
  await replicas[1].admin("moves/aws-legacy/finish", { keep_inlet: true }, "full");
  await card("Inlets").getByRole("row", { name: "aws-legacy origin draining" }).waitFor({ timeout: 120_000 });
  await shoot("inlets");
});

signedIn("both replicas draw the same history, and an outage behind the proxy is named", "full", async (tools) => {
  const { page, open, see, card, shoot } = tools;
  /** The number of messages that were added, as the heights of the points give it. */
  const drawn = () => {
    const chart = document.querySelector(".charts > :first-child .chart");
    const heights = chart?.querySelector("path.series-0").getAttribute("d").matchAll(/ ([\d.]+)/g) ?? [];
    const top = Number(chart?.querySelector(".y span").textContent);
    return Math.round([...heights].reduce((sum, [, y]) => sum + (top * (100 - y)) / 100, 0)) === 3;
  };
  await open("queues/busy");
  for (const replica of replicas) {
    proxy.only = replica;
    await page.reload();
    await page.waitForFunction(drawn, null, { timeout: 150_000, polling: 500 });
    await card("History").getByText("Visible 3").waitFor({ timeout: 90_000 });
  }
  await shoot("history");
  await replicas[1].stop();
  await see("The gateway does not answer");
});
