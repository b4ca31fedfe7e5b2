// The console, as an operator uses it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { OTHER_SITE, redriveTo } from "./rig.js";
import { browser, scenario, visibleIn } from "./scenario.js";

scenario("a poison message is found, read and redriven", "", async ({ gateway, page, open, see, press, shoot }) => {
  await gateway.create("dead");
  await gateway.create("orders", { RedrivePolicy: redriveTo("dead", 1), VisibilityTimeout: "0" });
  const body = '{"amount": 12345678901234567890}';
  await gateway.send("orders", body);
  while ((await visibleIn(gateway, "dead")) === 0) await gateway.receive("orders");

  await open();
  await page.locator(".card", { hasText: "Dead letters" }).getByRole("link", { name: "dead" }).click();
  await press("Look at messages");
  await page.locator("summary").click();
  assert.equal(await page.locator("pre").textContent(), body);
  await shoot("dead-letters");
  await press("Redrive");
  await press("Start");
  await see("completed");
  await see("Found none");
  assert.equal((await gateway.receive("orders"))[0].Body, body);
});

scenario("a message is sent, blocks its group, and is purged only by name", "", async (tools) => {
  const { gateway, page, open, see, press, shoot } = tools;
  await gateway.create("orders.fifo", { VisibilityTimeout: "600" });
  await open("queues/orders.fifo");
  await press("Send a message");
  await page.getByLabel("Body").fill("hello");
  await page.getByLabel("Group").fill("not a group");
  await press("Send");
  await page.getByRole("alert").filter({ hasText: "MessageGroupId" }).waitFor();
  await page.getByLabel("Group").fill("customer-7");
  await press("Send");
  await see("Sent as");
  await gateway.receive("orders.fifo", { VisibilityTimeout: 0 });
  const [head] = await gateway.receive("orders.fifo");
  await gateway.send("orders.fifo", "behind", { MessageGroupId: "customer-7" });
  await page.getByRole("row", { name: `customer-7 ${head.MessageId} 2 1` }).waitFor();

  await press("Purge");
  await page.getByLabel("name to confirm").fill("orders");
  assert.ok(await page.getByRole("button", { name: "Delete every message" }).isDisabled());
  await shoot("purge");
  await page.getByLabel("name to confirm").fill("orders.fifo");
  assert.equal(await visibleIn(gateway, "orders.fifo"), 1);
  await press("Delete every message");
  await see("was purged");
  assert.equal(await visibleIn(gateway, "orders.fifo"), 0);
});

const SECOND_STORE = 'backends.other = { kind = "sqlite", data_dir = "other" }';

scenario("a move is in progress until its source is empty", SECOND_STORE, async (tools) => {
  const { gateway, page, open, see, press, shoot } = tools;
  await gateway.create("orders");
  for (const body of ["one", "two", "three"]) await gateway.send("orders", body);
  const [{ ReceiptHandle }] = await gateway.receive("orders", { VisibilityTimeout: 600 });
  await gateway.admin("moves/orders", { to: "other" });

  await open("moves");
  await see("local → other");
  await see("copying");
  await see("Waiting: ");
  await shoot("move");
  await open("queues/orders");
  await see("Moving from local to other");
  await press("Look at messages");
  await see("Found 3 messages");
  await open("moves");
  await gateway.sqs("DeleteMessage", { QueueUrl: "orders", ReceiptHandle });
  await see("No queue is moving");
  await page.locator(".card", { hasText: "Latest finished moves" }).getByText("local → other").waitFor();
  await shoot("moved");
});

scenario("what users wrote stays text", "", async ({ gateway, page, open, see, press }) => {
  const markup = '<img src="x" id="made"><script>throw 1</script>';
  await gateway.create("q.fifo", {}, { [markup]: markup });
  const MessageAttributes = { note: { DataType: "String", StringValue: markup } };
  await gateway.send("q.fifo", markup, { MessageGroupId: "<i/id=made>", MessageAttributes });
  await gateway.receive("q.fifo", { VisibilityTimeout: 0 });
  await open("queues/q.fifo");
  await press("Look at messages");
  await page.locator("summary").click();
  assert.equal(await page.getByText(markup, { exact: true }).count(), 5);
  assert.equal(await page.getByText("<i/id=made>", { exact: true }).count(), 2);
  assert.equal(await page.locator("#made").count(), 0);
  await open("queues/<i id=made>");
  await see("There is no queue");
  assert.equal(await page.locator("#made").count(), 0);
});

const WITHOUT_COUNTS = `
  profiles_dir = "${process.cwd()}/../tests/conformance/cards"
  routes = [{ match = "*", backend = "local", profile = "bare-classic" }]
  queues = [{ name = "q" }]
  topics = [{ name = "events", subscriptions = [{ protocol = "sqs", endpoint = "q" }] }]`;

scenario("an unknown count is no zero, and a lost gateway shows", WITHOUT_COUNTS, async (tools) => {
  const { gateway, page, open, see, shoot } = tools;
  await open();
  await page.getByRole("row", { name: "q local bare-classic unknown unknown unknown" }).waitFor();
  await page.getByRole("link", { name: "Topics" }).click();
  await page.getByRole("row", { name: "events sqs q" }).waitFor();
  await shoot("topics");
  await gateway.stop();
  await see("The gateway does not answer");
});

scenario("the token is asked for, and a wrong one is refused", 'admin_token = "sesame"', async (tools) => {
  const { page, open, see, press } = tools;
  await open();
  for (const [token, outcome] of Object.entries({ guess: "That is not", sesame: "There are no queues yet" })) {
    await page.getByLabel("Admin token").fill(token);
    await press("Open the console");
    await see(outcome);
  }
});

scenario("another site's page cannot read, frame or act", "", async ({ gateway, context }) => {
  await gateway.create("q");
  await gateway.send("q", "secret");
  const site = createServer((_, response) => response.setHeader("content-type", "text/html").end("<body>"));
  context.after(() => site.close().closeAllConnections());
  await once(site.listen(0, "127.0.0.1"), "listening");
  const theirs = await browser.newPage();
  for (const host of [OTHER_SITE, "127.0.0.1"]) {
    await theirs.goto(`http://${host}:${site.address().port}/`);
    const read = await theirs.evaluate(async (ours) => {
      const purge = { method: "POST", body: '{"confirm":"q"}' };
      const attempts = [
        fetch(`${ours}api/queues/q/messages`),
        fetch(`${ours}api/queues/q/purge`, { ...purge, mode: "no-cors" }),
        fetch(`${ours}api/queues/q/purge`, { ...purge, headers: { "content-type": "application/json" } }),
      ];
      const frame = Object.assign(document.createElement("iframe"), { src: ours });
      await new Promise((loaded) => (document.body.appendChild(frame).onload = loaded));
      return Promise.all(attempts.map((it) => it.then((response) => response.text()).catch(() => "")));
    }, gateway.consoleUrl);
    assert.deepEqual(read, ["", "", ""]);
    assert.equal(await theirs.frames()[1].locator(".brand").count(), 0);
  }
  const rebound = await theirs.goto(`${gateway.consoleUrl.replace("127.0.0.1", OTHER_SITE)}api/queues/q/messages`);
  assert.equal(rebound.status(), 403);
  assert.equal(await visibleIn(gateway, "q"), 1);
  await theirs.close();
});

scenario("10,000 queues are shown a page at a time", "", async ({ gateway, page, context, open, see, press }) => {
  const names = Array.from({ length: 10_000 }, (_, number) => `q${`${number}`.padStart(4, "0")}`);
  const create = async () => {
    while (names.length) await gateway.create(names.pop());
  };
  await Promise.all(Array.from({ length: 16 }, create));
  async function timed(what, step, outcome) {
    const start = performance.now();
    await step();
    await see(outcome);
    context.diagnostic(`${what}: ${Math.round(performance.now() - start)} ms`);
  }
  await timed("first page", open, "1–50 of 10,000");
  assert.equal(await page.locator("tbody tr").count(), 50);
  await timed("next page", () => press("Next"), "51–100 of 10,000");
  await timed("search", () => page.getByRole("searchbox").fill("q999"), "1–10 of 10");
});

const DOWN = `queues = [{ name = "uploads" }]
functions = [{ name = "resize", url = "http://127.0.0.1:1" }]
triggers = [{ queue = "uploads", function = "resize", filters = [{ body = ["<b>cat</b>"] }] }]`;

scenario("a trigger shows its filter and why it fails", DOWN, async ({ gateway, open, see, shoot }) => {
  await open("triggers");
  await see("enabled");
  await see("<b>cat</b>");
  await see("up to 10");
  await gateway.send("uploads", "<b>cat</b>");
  await see("failing");
  await see("the connection failed");
  await shoot("triggers");
});
