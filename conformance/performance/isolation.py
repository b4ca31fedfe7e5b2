"""What creates, lookups and subscriptions cost, with PostgreSQL 5 ms away."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from statistics import median
from threading import Event

from calls import usage_so_far
from findings import Finding, ratio
from load import Client, rate

from backends import announcing, toml
from servers import BINARIES, Database, Server, gateway, postgres

ROUND_TRIP_MS = 5
LOOKUP_CLIENTS = 300
SUBSCRIPTIONS = 24
SPANS = 3
SPAN_SECONDS = 3
# A queue's first use on a replica reads its record.
WARMUP_SECONDS = 10
# Otherwise reading the metrics would count every queue.
NO_DEPTHS = "metrics.names = ['none']"

Disturbance = Callable[[Server, Event], None]
numbers = count()


@contextmanager
def far_from(database: Database, round_trip_ms: int) -> Iterator[Database]:
    command = BINARIES / "qferry-relay", database.port, round_trip_ms
    with announcing("127.0.0.1", *command) as (address, _):
        yield Database(database.folder, database.url_at(int(address.split(":")[1])))


@contextmanager
def distant_postgres() -> Iterator[Database]:
    with postgres() as database, far_from(database, ROUND_TRIP_MS) as distant:
        yield distant


def create_a_queue_each_second(server: Server, done: Event) -> None:
    client = Client(server)
    while not done.wait(1):
        client.call("CreateQueue", QueueName=f"new-{next(numbers)}")


def look_up_missing_queues(server: Server, done: Event) -> None:
    clients = [Client(server) for _ in range(LOOKUP_CLIENTS)]
    for lap in count(time.monotonic(), 0.5):
        for number, client in enumerate(clients):
            client.ask("GetQueueUrl", QueueName=f"missing-{number}")
        for client in clients:
            with suppress(RuntimeError):
                client.answer()
        if done.wait(lap + 0.5 - time.monotonic()):
            return


def rate_now(server: Server) -> float:
    before, began = usage_so_far(server).messages, time.monotonic()
    time.sleep(SPAN_SECONDS)
    return (usage_so_far(server).messages - before) / (time.monotonic() - began)


def steady_rate(server: Server) -> float:
    return median(rate_now(server) for _ in range(SPANS))


def rate_during(disturb: Disturbance, server: Server) -> float:
    done = Event()
    with ThreadPoolExecutor() as pool:
        disturbing = pool.submit(disturb, server, done)
        try:
            return steady_rate(server)
        finally:
            done.set()
            disturbing.result()


def disturbed_and_not(disturb: Disturbance, server: Server, **flags: object) -> tuple[float, float]:
    """The baseline comes first, since a disturbance may have effects that outlast it."""
    with ThreadPoolExecutor() as pool:
        seconds = WARMUP_SECONDS + (2 * SPANS + 2) * SPAN_SECONDS
        load = pool.submit(rate, server, seconds=seconds, **flags)
        while not load.done() and not rate_now(server):
            pass
        time.sleep(WARMUP_SECONDS)
        baseline = steady_rate(server)
        disturbed = rate_during(disturb, server)
        load.result()
        return disturbed, baseline


def seconds_to_start(config: str) -> float:
    began = time.monotonic()
    with gateway(config) as server:
        Client(server).call("ListQueues")
        return time.monotonic() - began


def isolation() -> Iterator[Finding]:
    cases: list[tuple[str, Disturbance, dict[str, object]]] = [
        (
            "500 queues, beside a create each second",
            create_a_queue_each_second,
            {"scenario": "spread", "scale": 500, "connections": 64},
        ),
        (f"one queue, beside {2 * LOOKUP_CLIENTS} lookups a second", look_up_missing_queues, {}),
    ]
    for what, disturb, flags in cases:
        with distant_postgres() as database, gateway(database.config() + NO_DEPTHS) as server:
            yield ratio(what, *disturbed_and_not(disturb, server, **flags), 0.8)

    names = [f"q{number}" for number in range(SUBSCRIPTIONS)]
    topic = {"name": "t", "subscriptions": [{"protocol": "sqs", "endpoint": it} for it in names]}
    with distant_postgres() as database:
        queues = toml([{"name": name} for name in names])
        config = f"{database.config()}sns.backend = 'main'\nqueues = {queues}\n"
        with gateway(config) as other:
            Client(other).call("ListQueues")
            took = seconds_to_start(f"{config}topics = {toml([topic])}\n")
        what = f"a second replica's start, with {SUBSCRIPTIONS} new subscriptions"
        yield Finding(what, took, " s")
