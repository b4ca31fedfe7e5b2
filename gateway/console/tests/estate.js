// Two replicas on PostgreSQL, with a broker and an origin, behind a proxy with TLS and a path prefix.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:https";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { startGateway } from "./rig.js";

const PREFIX = "/ops/qferry/";

function run(program, ...words) {
  return execFileSync(program, words, { encoding: "utf8", stdio: "pipe" }).trim();
}

function newFolder(later) {
  const folder = mkdtempSync(`${tmpdir()}/qferry-console-`);
  later(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

function startPostgres(later) {
  const [script, folder] = ["../../conformance/servers/postgres.sh", newFolder(later)];
  const url = run(script, "create", folder);
  later(() => run(script, "stop", folder));
  return url;
}

/** Google's Pub/Sub emulator, which ends when its input does. */
async function startBroker(later) {
  const child = spawn(run("../../scripts/server", "pubsub"), { stdio: ["pipe", "pipe", "inherit"] });
  later(() => child.kill("SIGKILL"));
  const [address] = await once(createInterface(child.stdout), "line");
  return address;
}

/** It sends each request to the next replica, unless `only` names one. */
async function startProxy(replicas, later) {
  const folder = newFolder(later);
  const [key, cert] = [`${folder}/key.pem`, `${folder}/cert.pem`];
  run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=console", "-keyout", key, "-out", cert);
  const proxy = { only: null, turn: 0 };
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (asked, answer) => {
    if (!asked.url.startsWith(PREFIX)) return answer.writeHead(404).end();
    const { consoleUrl } = proxy.only ?? replicas[proxy.turn++ % replicas.length];
    const { method, headers } = asked;
    const onward = request(consoleUrl + asked.url.slice(PREFIX.length), { method, headers }, (reply) =>
      reply.pipe(answer.writeHead(reply.statusCode, reply.headers)),
    );
    asked.pipe(onward.on("error", () => answer.headersSent || answer.writeHead(502).end("<html>Bad gateway</html>")));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  later(() => server.close().closeAllConnections());
  return Object.assign(proxy, { url: `https://127.0.0.1:${server.address().port}${PREFIX}` });
}

/** `more` is added to the replicas' configuration. Queues named `broker-*` are on Pub/Sub, and `aws-*` at the origin. */
export async function startEstate(more, later) {
  const [url, broker, origin] = [startPostgres(later), await startBroker(later), await startGateway()];
  later(origin.stop);
  const config = `
    control.url = "${url}"
    sns.backend = "main"
    backends.main = { kind = "postgres", url = "${url}" }
    backends.broker = { kind = "pubsub", project = "test", endpoint = "http://${broker}" }
    backends.origin = { kind = "aws", region = "us-east-1", endpoint = "${origin.endpoint}", access_key_id = "a", secret_access_key = "s" }
    routes = [{ match = "broker-*", backend = "broker" }, { match = "aws-*", backend = "origin" }, { match = "*", backend = "main" }]
    ${more}`;
  const replicas = [];
  while (replicas.length < 2) {
    replicas.push(await startGateway(config));
    later(replicas.at(-1).stop);
  }
  return { replicas, proxy: await startProxy(replicas, later) };
}
