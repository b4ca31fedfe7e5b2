// Running a test in a page of its own, with the helpers that each one uses.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { launchBrowser, startGateway } from "./rig.js";

export let browser;
before(async () => (browser = await launchBrowser()));
after(() => browser.close());

/** It fails on an error in the page, or a request to anywhere else than `consoleUrl`. */
export async function inPage(consoleUrl, run) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ignoreHTTPSErrors: true });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error));
  page.on("request", (request) => request.url().startsWith(consoleUrl) || faults.push(request.url()));
  try {
    await run({
      page,
      open: (route = "") => page.goto(`${consoleUrl}#/${route}`),
      see: (text) => page.getByText(text).first().waitFor(),
      press: (name) => page.getByRole("button", { name, exact: true }).click(),
      card: (name) => page.locator(".card", { has: page.getByRole("heading", { name, exact: true }) }),
      shoot: (file) => page.screenshot({ path: `../../reports/console/${file}.png`, fullPage: true }),
    });
  } finally {
    await page.close();
  }
  assert.deepEqual(faults, []);
}

/** Runs on a gateway of its own. */
export function scenario(name, config, run) {
  test(name, { timeout: 900_000 }, async (context) => {
    const gateway = await startGateway(config);
    context.after(gateway.stop);
    await inPage(gateway.consoleUrl, (tools) => run({ gateway, context, ...tools }));
  });
}

export async function visibleIn(gateway, QueueUrl) {
  const { Attributes } = await gateway.sqs("GetQueueAttributes", { QueueUrl, AttributeNames: ["All"] });
  return Number(Attributes.ApproximateNumberOfMessages);
}

/** A promise that the test fulfils, by calling `resolve`. */
export function signal() {
  let resolve;
  const promise = new Promise((fulfil) => (resolve = fulfil));
  return { promise, resolve };
}
