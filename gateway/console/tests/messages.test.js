// Single messages in the console.

import assert from "node:assert/strict";
import { redriveTo } from "./rig.js";
import { scenario, signal, visibleIn } from "./scenario.js";

async function sendNumbers(gateway, QueueUrl, count) {
  for (let first = 0; first < count; first += 10) {
    const Entries = Array.from({ length: Math.min(10, count - first) }, (_, at) => ({ Id: `${at}`, MessageBody: `number ${first + at}.` }));
    await gateway.sqs("SendMessageBatch", { QueueUrl, Entries });
  }
}

scenario("messages are paged both ways, searched, and deleted one by one", "", async ({ gateway, page, open, see, press }) => {
  await gateway.create("q");
  await sendNumbers(gateway, "q", 45);
  await gateway.receive("q", { VisibilityTimeout: 600 });
  await open("queues/q");
  await press("Look at messages");
  await page.locator("summary", { hasText: "number 0." }).getByText("in flight").waitFor();
  for (const [button, first] of [["Later", 20], ["Later", 40], ["Earlier", 20]]) {
    await press(`${button} messages`);
    await page.locator("summary").first().getByText(`number ${first}.`).waitFor();
    await see("Found");
    assert.equal(await page.locator(":focus").textContent(), `${button} messages`);
  }

  await page.getByLabel("Search messages").fill("number 33.");
  await press("Look at messages");
  await see("Found 1 message among 45");
  await page.locator("summary").click();
  await press("Delete this");
  await press("Delete the message");
  await see("was deleted");
  await page.locator("summary").waitFor({ state: "detached" });
  assert.equal(await visibleIn(gateway, "q"), 43);
});

scenario("a search shows its progress, and can be stopped", "", async ({ gateway, page, open, see, press }) => {
  await gateway.create("q");
  await sendNumbers(gateway, "q", 45);
  // The gateway's pages are cut to one message and held back, so that the search lasts.
  const held = signal();
  await page.route("**/messages?*", async (route) => {
    const url = new URL(route.request().url());
    if (url.searchParams.get("after")) await held.promise;
    url.searchParams.set("limit", "1");
    await route.continue({ url: url.href });
  });
  await open("queues/q");
  await press("Look at messages");
  await see("Searching. Looked at 1 message so far.");
  await press("Stop searching");
  held.resolve();
  await see("Stopped. Found 2 messages");
});

scenario("a poisoned group is listed and unblocked, and a healthy one is left alone", "", async (tools) => {
  const { gateway, open, see, press, card, shoot } = tools;
  await gateway.create("q.fifo");
  await gateway.send("q.fifo", "slow", { MessageGroupId: "healthy" });
  await gateway.receive("q.fifo", { VisibilityTimeout: 600 });
  for (const body of ["poison", "behind"]) await gateway.send("q.fifo", body, { MessageGroupId: "poisoned" });
  await gateway.receive("q.fifo", { VisibilityTimeout: 0 });
  await open("queues/q.fifo");
  await card("Blocked groups").getByText("poisoned").waitFor();
  assert.equal(await card("Blocked groups").getByText("healthy").count(), 0);
  await press("Show");
  await see("Found 2 messages");
  await shoot("blocked");
  await gateway.receive("q.fifo", { VisibilityTimeout: 600 });
  await press("Delete the first");
  await press("Delete the message");
  await see("Found 1 message");
  await card("Blocked groups").getByText("None.").waitFor();
  assert.equal((await gateway.receive("q.fifo"))[0].Body, "behind");
});

scenario("a message is found by its id, formatted, copied and redriven", "", async ({ gateway, page, open, see, press }) => {
  await gateway.create("dead");
  await gateway.create("q", { RedrivePolicy: redriveTo("dead", 1), VisibilityTimeout: "0" });
  const body = '{"amount":12345678901234567890,"tags":[],"note":"a, \\"b\\": {c}"}';
  const { MessageId } = await gateway.send("q", body);
  while ((await visibleIn(gateway, "dead")) === 0) await gateway.receive("q");
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await open("find");
  await page.getByLabel("Message id").fill(MessageId);
  await press("Find");
  await page.locator("summary").getByRole("link", { name: "dead" }).waitFor();
  await page.locator("summary time").click();
  await press("Format as JSON");
  assert.equal(await page.locator("pre").textContent(), '{\n  "amount": 12345678901234567890,\n  "tags": [],\n  "note": "a, \\"b\\": {c}"\n}');
  await press("Copy the body");
  await see("was copied");
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), body);
  await press("Redrive this");
  await press("Redrive the message");
  await see("redriven to q");
  assert.deepEqual([await visibleIn(gateway, "q"), await visibleIn(gateway, "dead")], [1, 0]);
});

scenario("a send takes attributes and a delay, and a purge counts and clears it", "", async ({ gateway, page, open, see, press }) => {
  await gateway.create("q");
  await open("queues/q");
  await press("Send a message");
  await page.getByLabel("Body").fill("later");
  await page.getByLabel("Delay in seconds").fill("600");
  await press("Add an attribute");
  await page.getByLabel("Attribute name").fill("size");
  await page.getByLabel("Attribute type").selectOption("Number");
  await page.getByLabel("Attribute value").fill("42");
  await press("Send");
  await see("Sent as");
  await page.getByLabel("Search by").selectOption("Attribute");
  await page.getByLabel("Search messages").fill("size=42");
  await press("Look at messages");
  await page.locator("summary").getByText("delayed").waitFor();
  await press("Purge");
  await see("Visible: 0. In flight: 0. Delayed: 1.");
  await page.getByLabel("name to confirm").fill("q");
  await press("Delete every message");
  await see("Found none");
  assert.equal(await page.locator("summary").count(), 0);
});

scenario("a duplicate is not said to be sent", "", async ({ gateway, page, open, see, press }) => {
  await gateway.create("q.fifo");
  const { MessageId } = await gateway.send("q.fifo", "once", { MessageGroupId: "g" });
  await open("queues/q.fifo");
  await press("Send a message");
  await page.getByLabel("Body").fill("once");
  await page.getByLabel("Group").fill("g");
  await press("Send");
  await see(`Dropped as a duplicate of ${MessageId}`);
});
