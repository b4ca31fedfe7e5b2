"""Deliveries through a topic, and what a dead subscriber costs the others."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from statistics import median
from urllib.parse import urlencode

from findings import Finding, ratio
from load import bench, rate
from speed import in_turns

from servers import STORES, Server, gateway_on

QUEUES = 10
SECONDS = 3
INTERVAL = 5
# In intervals: until the dead subscriber joins, and from then on.
BEFORE, AFTER = 4, 12
TIMEOUT = 30


def with_topics_on(store: str) -> AbstractContextManager[Server]:
    return gateway_on(store, "sns.backend = 'main'\n" if store == "postgres" else "")


def fan_out() -> Iterator[Finding]:
    for store in STORES:
        with with_topics_on(store) as server:
            to_queues = partial(rate, server, scale=QUEUES, seconds=SECONDS)
            for delivery in ("raw", "signature-v1", "signature-v2"):
                through = partial(to_queues, scenario="fan-out", delivery=delivery)
                rates = in_turns(through, partial(to_queues, scenario="spread"))
                yield ratio(f"{store}, fan-out ({delivery}) against direct", *rates, 0.7)


def dead_subscriber() -> Iterator[Finding]:
    for store in STORES:
        with with_topics_on(store) as server:
            yield from with_dead_subscriber(store, server)


def with_dead_subscriber(store: str, server: Server) -> Iterator[Finding]:
    load = {"scale": QUEUES, "seconds": INTERVAL * (BEFORE + AFTER), "interval": INTERVAL}
    with Subscriber() as dead, ThreadPoolExecutor() as pool:
        running = pool.submit(bench, server, scenario="fan-out", **load)
        wait([running], timeout=1 + INTERVAL * BEFORE)
        dead.join(server)
        memory = []
        while not wait([running], timeout=1).done:
            memory.append(server.resident_mib())
        rates = running.result()["intervals"]
    before, after = rates[:BEFORE], rates[BEFORE:]
    what = f"{store}, with a dead subscriber against without"
    yield ratio(what, median(after), median(before), 0.8)
    third = len(memory) // 3
    early, late = max(memory[:third]), max(memory[-third:])
    backlog = sum(after) * INTERVAL / QUEUES
    detail = f"{late:.0f} against {early:.0f} MiB, with about {backlog:,.0f} messages owed"
    yield Finding(f"{store}, memory as that backlog grows", late / early, "x", detail, at_most=1.2)


class Subscriber(HTTPServer):
    """Answers only its confirmation. Later requests wait until the gateway gives up."""

    timeout = TIMEOUT
    token = ""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Confirmation)

    def join(self, server: Server) -> None:
        (topic,) = re.findall("<TopicArn>(.*?)<", sns(server, "ListTopics"))
        endpoint = f"http://127.0.0.1:{self.server_port}/"
        # Raw like the others. An envelope would add a signature to each publish, dead or alive.
        raw = {"Attributes.entry.1.key": "RawMessageDelivery", "Attributes.entry.1.value": "true"}
        sns(server, "Subscribe", TopicArn=topic, Protocol="http", Endpoint=endpoint, **raw)
        self.handle_request()
        sns(server, "ConfirmSubscription", TopicArn=topic, Token=self.token)


class Confirmation(BaseHTTPRequestHandler):
    timeout = TIMEOUT
    server: Subscriber

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.token = json.loads(body)["Token"]
        self.send_response_only(200)
        self.end_headers()


def sns(server: Server, action: str, **parameters: str) -> str:
    form = urlencode({"Action": action, "Version": "2010-03-31"} | parameters)
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=TIMEOUT)) as connection:
        connection.request("POST", "/", form, {"content-type": "application/x-www-form-urlencoded"})
        response = connection.getresponse()
        body = response.read().decode()
    if response.status != 200:
        raise RuntimeError(body)
    return body
