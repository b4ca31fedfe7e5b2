// How the page behaves while it refreshes, loads, or is used by keyboard or on a phone.

import assert from "node:assert/strict";
import { scenario, signal } from "./scenario.js";

const SIXTY = `queues = [${Array.from({ length: 60 }, (_, number) => `{ name = "q${number + 10}" }`)}]`;

scenario("the table is sorted, and a reload keeps the search, the order and the page", SIXTY, async (tools) => {
  const { gateway, page, open, see, press } = tools;
  await gateway.send("q69", "last by name");
  await open();
  await press("Visible");
  await page.locator("tbody tr").first().getByText("q69").waitFor();
  await page.getByRole("searchbox").fill("q");
  await page.waitForURL(/search=q/);
  await press("Next");
  await see("51–60 of 60");
  assert.equal(await page.locator(":focus").textContent(), "Next");
  await page.reload();
  await see("51–60 of 60");
  assert.equal(await page.getByRole("searchbox").inputValue(), "q");
  assert.equal(await page.locator("tbody a").last().textContent(), "q68");

  await page.locator("tbody a").last().press("Enter");
  await see("Oldest message");
  assert.equal(await page.locator("main:focus").count(), 1);
});

scenario("a selection stays while the figures around it change", "", async ({ gateway, page, open, card }) => {
  await gateway.create("q.fifo");
  const { MessageId } = await gateway.send("q.fifo", "poison", { MessageGroupId: "g" });
  await gateway.receive("q.fifo", { VisibilityTimeout: 0 });
  await open("queues/q.fifo");
  await page.getByText(MessageId).selectText();
  await gateway.send("q.fifo", "behind", { MessageGroupId: "g" });
  await card("Visible").getByText("2", { exact: true }).waitFor();
  assert.equal(await page.evaluate(() => getSelection().toString()), MessageId);
});

scenario("on a phone, a table stays scrolled and a body has room", 'queues = [{ name = "q" }]', async (tools) => {
  const { gateway, page, open, press, shoot } = tools;
  await page.setViewportSize({ width: 375, height: 700 });
  await open();
  await page.locator(".scroll").evaluate((table) => (table.scrollLeft = 120));
  await gateway.send("q", "a body that must be readable on a phone", { MessageGroupId: "a-group-with-a-long-name" });
  await page.getByRole("row", { name: "sqlite-classic 1 0 0" }).waitFor();
  assert.equal(await page.locator(".scroll").evaluate((table) => table.scrollLeft), 120);
  await open("queues/q");
  await press("Look at messages");
  assert.ok((await page.locator("summary code").boundingBox()).width > 300);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
  await shoot("phone");
});

scenario("a slow load says so, and an outage does not grey out the sign-in form", 'admin_token = "sesame"', async (tools) => {
  const { page, open, see } = tools;
  const slow = signal();
  await page.route("**/api/**", (route) => slow.promise.then(() => route.abort()));
  await open();
  await see("Loading…");
  slow.resolve();
  await see("The gateway does not answer");
  await page.unrouteAll();
  await page.getByLabel("Admin token").waitFor();
  assert.equal(await page.locator("main.stale, #trouble:visible, #loading:visible").count(), 0);
});

const MANY_SUBSCRIBERS = `
  queues = [${Array.from({ length: 22 }, (_, number) => `{ name = "q${number + 10}" }`)}]
  topics = [{ name = "events", subscriptions = [
    ${Array.from({ length: 22 }, (_, number) => `{ protocol = "sqs", endpoint = "q${number + 10}" }`)}
  ] }]`;

scenario("a topic's own page has all its subscriptions", MANY_SUBSCRIBERS, async ({ page, open, see }) => {
  await open("topics");
  await page.getByRole("link", { name: "and 2 more" }).click();
  await see("1–22 of 22");
  assert.equal(await page.getByRole("row", { name: "sqs" }).count(), 22);
});
