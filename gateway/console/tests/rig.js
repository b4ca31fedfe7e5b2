// A gateway on loopback, and a Chromium that can reach nothing else.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

/** It leads to 127.0.0.1, as the name of a site that rebinds its DNS would. */
export const OTHER_SITE = "other.example";

export function launchBrowser() {
  const args = [
    "--disable-background-networking",
    "--no-proxy-server",
    `--host-resolver-rules=MAP ${OTHER_SITE} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
  ];
  return chromium.launch({ executablePath: process.env.CHROMIUM, args });
}

export function redriveTo(queue, maxReceiveCount) {
  return JSON.stringify({ deadLetterTargetArn: `arn:aws:sqs:us-east-1:000000000000:${queue}`, maxReceiveCount });
}

export async function startGateway(config = "") {
  const cwd = mkdtempSync(`${tmpdir()}/qferry-console-`);
  writeFileSync(`${cwd}/qferry.toml`, `data_dir = "data"\naudit.file = "audit"\n${config}`);
  const flags = ["serve", "--listen", "127.0.0.1:0", "--config", "qferry.toml"];
  const env = { QFERRY_ADMIN_LISTEN: "127.0.0.1:0", RUST_LOG: "error", AWS_EC2_METADATA_DISABLED: "true" };
  const child = spawn(process.env.GATEWAY, flags, { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
  const [urls, ended] = [[], once(child, "exit")];
  for await (const line of createInterface(child.stdout)) {
    if (urls.push(line.split(" ").at(-1)) === 3) break;
  }
  const [endpoint, , consoleUrl] = urls;
  assert.ok(consoleUrl, "the gateway did not start");

  async function sqs(action, request) {
    const headers = { "x-amz-target": `AmazonSQS.${action}` };
    const response = await fetch(endpoint, { method: "POST", headers, body: JSON.stringify(request) });
    const text = await response.text();
    assert.ok(response.ok, text);
    return JSON.parse(text);
  }
  return {
    endpoint,
    consoleUrl,
    folder: cwd,
    sqs,
    async admin(path, body, token = "") {
      const headers = { "content-type": "application/json", authorization: `Bearer ${token}` };
      const response = await fetch(`${consoleUrl}api/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
      assert.ok(response.ok, await response.text());
    },
    create(QueueName, Attributes = {}, tags = {}) {
      const fifo = QueueName.endsWith(".fifo") && { FifoQueue: "true", ContentBasedDeduplication: "true" };
      return sqs("CreateQueue", { QueueName, Attributes: { ...Attributes, ...fifo }, tags });
    },
    send: (QueueUrl, MessageBody, more) => sqs("SendMessage", { QueueUrl, MessageBody, ...more }),
    receive: async (QueueUrl, more) => (await sqs("ReceiveMessage", { QueueUrl, ...more })).Messages ?? [],
    async stop() {
      child.kill("SIGKILL");
      await ended;
      rmSync(cwd, { recursive: true, force: true });
    },
  };
}
