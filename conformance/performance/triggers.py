"""Triggers: draining a backlog, the wait from a send to its call, and what idle ones cost."""

import json
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue
from statistics import median, quantiles
from threading import Thread
from urllib.request import Request, urlopen
from uuid import uuid4

from findings import Finding, ratio
from load import Client
from speed import in_turns

from servers import BINARIES, STORES, Server, free_ports, gateway, gateway_on, output

BATCHES = 10_000
SENDS = 300
IDLE_TRIGGERS = 1000
# Two whole minutes, since the history samples every queue once in each.
IDLE_SECONDS = 120


def function_at(port: int) -> str:
    return f"functions = [{{ name = 'f', url = 'http://127.0.0.1:{port}' }}]\n"


def triggers_on(queues: list[str]) -> str:
    declared = ", ".join(f"{{ name = '{name}' }}" for name in queues)
    triggered = ", ".join(f"{{ queue = '{name}', function = 'f' }}" for name in queues)
    return f"queues = [{declared}]\ntriggers = [{triggered}]\n"


def triggers() -> Iterator[Finding]:
    for store in STORES:
        (port,) = free_ports(1)
        with gateway_on(store, function_at(port)) as server:
            rates = in_turns(partial(drain, server, port), partial(drain, server, None))
        yield ratio(f"{store}, a trigger against 32 polling consumers", *rates, 1)
        yield from wait_for_a_call(store)
        yield idle_cpu(store)


def drain(server: Server, function_port: int | None) -> float:
    """On a new queue, whose trigger is made once the queue is full."""
    queue = uuid4().hex
    Client(server).call("CreateQueue", QueueName=queue)
    command = [str(BINARIES / "qferry-drain"), server.url, queue, str(BATCHES)]
    if function_port is None:
        return float(output(*command))
    command.append(f"--function=127.0.0.1:{function_port}")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as function:
        assert function.stdout
        function.stdout.readline()
        mapping = {"FunctionName": "f", "EventSourceArn": f"arn:aws:sqs:us-east-1:{0:012}:{queue}"}
        url = f"{server.url}/2015-03-31/event-source-mappings"
        urlopen(Request(url, json.dumps(mapping).encode())).close()
        return float(function.stdout.readline())


class Function(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Call)
        self.called_at: Queue[float] = Queue()
        Thread(target=self.serve_forever, daemon=True).start()


class Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Function

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.server.called_at.put(time.perf_counter())
        self.send_response_only(204)
        self.end_headers()


def wait_for_a_call(store: str) -> Iterator[Finding]:
    """Each send goes to a queue that has had no message, so that its trigger is fully idle."""
    function, queues = Function(), [f"q{number}" for number in range(SENDS)]
    config = function_at(function.server_port) + triggers_on(queues)
    with gateway_on(store, config) as server:
        if server.database is None:
            yield time_calls(store, server, function, queues)
        else:
            # Each replica runs half of the triggers, so half of the sends must wake the other.
            with gateway(server.database.config() + config):
                yield time_calls(f"{store} with two replicas", server, function, queues)
    function.shutdown()


def time_calls(what: str, server: Server, function: Function, queues: list[str]) -> Finding:
    sender, delays = Client(server), []
    time.sleep(5)  # The replicas share the triggers out within three rounds of a second.
    for queue in queues:
        began = time.perf_counter()
        sender.call("SendMessage", QueueUrl=queue, MessageBody="1")
        delays.append(1000 * (function.called_at.get(timeout=30) - began))
        time.sleep(0.01)
    p99, detail = quantiles(delays, n=100)[98], f"p50 {median(delays):.1f} ms"
    return Finding(f"{what}, from a send to its call, p99", p99, " ms", detail, at_most=50)


def idle_cpu(store: str) -> Finding:
    queues = [f"q{number}" for number in range(IDLE_TRIGGERS)]
    with gateway_on(store, function_at(1) + triggers_on(queues)) as server:
        time.sleep(5)
        before = server.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        busy = (server.cpu_seconds() - before) / IDLE_SECONDS
    what = f"{store}, {IDLE_TRIGGERS:,} idle triggers: CPU"
    return Finding(what, 100 * busy, "%", "of one core", at_most=2)
