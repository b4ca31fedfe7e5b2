"""Throughput against the peers, and under scale."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from statistics import mean, median

from findings import Finding, ratio
from load import Client, bench, pgbench, rate

from servers import STORES, Server, elasticmq, gateway_on, postgres, rustack

ROUNDS = 3
# A shared machine's speed drifts by more than some floors' margins.
FLOOR_ROUNDS = 9
# The disk is still writing out the backlog, and PostgreSQL vacuums it once.
SETTLING_SECONDS = 25
SCALE_SECONDS = 10
KEY = "credentials = [{ access_key_id = 'bench', secret_access_key = 'bench' }]"


def in_turns(
    ours: Callable[[], float], baseline: Callable[[], float], turns: int = ROUNDS
) -> tuple[float, float]:
    """The medians of alternating runs, so that a change in the machine reaches both."""
    rounds = [(ours(), baseline()) for _ in range(turns)]
    return median(pair[0] for pair in rounds), median(pair[1] for pair in rounds)


def floors() -> Iterator[Finding]:
    compare = partial(in_turns, turns=FLOOR_ROUNDS)
    for batch, floor in [(1, 1.5), (10, 0.9)]:
        with gateway_on("postgres") as ours, postgres() as plain:
            rates = compare(partial(rate, ours, batch=batch), partial(pgbench, plain, batch))
        yield ratio(f"postgres against pgbench, batch {batch}", *rates, floor)
    for batch, floor in [(1, 0.6), (10, 0.4)]:
        with gateway_on("sqlite") as ours, rustack() as peer:
            rates = compare(partial(rate, ours, batch=batch), partial(rate, peer, batch=batch))
        yield ratio(f"sqlite against rustack, batch {batch}", *rates, floor)


def latencies() -> Iterator[Finding]:
    for store in STORES:
        for kind, batch in [("classic", 1), ("classic", 10), ("fifo", 1), ("fifo", 10)]:
            with gateway_on(store) as server:
                run = bench(server, queue_type=kind, batch=batch)
            calls = [(name, run[name]) for name in ("send", "receive", "delete")]
            detail = ", ".join(f"{n} {c['p50_ms']:.1f}/{c['p99_ms']:.1f}" for n, c in calls)
            what = f"{store}-{kind}, batch {batch}"
            yield Finding(what, run["messages_per_second"], "/s", f"p50/p99 ms: {detail}")


def extras() -> Iterator[Finding]:
    with gateway_on("sqlite") as ours:
        with elasticmq() as peer:
            rate(peer, seconds=15)  # The JVM compiles as it goes.
            for batch in (1, 10):
                rates = rate(ours, batch=batch), rate(peer, batch=batch)
                yield ratio(f"sqlite against ElasticMQ, batch {batch}", *rates)
        # The client signs in both runs, so the difference is the gateway's check.
        signing = partial(rate, access_key_id="bench", secret_access_key="bench")
        with gateway_on("sqlite", KEY) as checking:
            rates = in_turns(partial(signing, checking), partial(signing, ours))
        yield ratio("sqlite, signatures checked against ignored, batch 1", *rates)


def backlog_with_polled_counts(server: Server) -> tuple[float, float]:
    """The rate, and the time of a count, while an autoscaler asks for one each second."""
    client, times = Client(server), []
    with ThreadPoolExecutor() as pool:
        timing = {"warmup": SETTLING_SECONDS, "seconds": SCALE_SECONDS}
        running = pool.submit(rate, server, scenario="backlog", **timing)
        while not wait([running], timeout=1).done:
            # The benchmark deletes its queue as it ends.
            with suppress(RuntimeError):
                for url in client.call("ListQueues").get("QueueUrls", []):
                    began = time.perf_counter()
                    answer = client.call("GetQueueAttributes", QueueUrl=url, AttributeNames=["All"])
                    if int(answer["Attributes"]["ApproximateNumberOfMessages"]) > 999_000:
                        times.append(1000 * (time.perf_counter() - began))
        return running.result(), median(times)


def empty_rate(store: str, kind: str) -> float:
    with gateway_on(store) as server:
        return rate(server, queue_type=kind, seconds=SCALE_SECONDS // 2)


def scale() -> Iterator[Finding]:
    """Each loaded run stands between two on an empty gateway, since the machine's speed drifts."""
    scenarios = [
        ("groups", "fifo", "100,000 FIFO groups"),
        ("blocked", "fifo", "behind a blocked group of 100,000"),
        ("queues", "classic", "among 10,000 queues"),
        ("spread", "classic", "spread evenly over 10,000 queues"),
    ]
    for store in STORES:
        before = empty_rate(store, "classic")
        with gateway_on(store) as server:
            loaded, count_ms = backlog_with_polled_counts(server)
            peak = server.peak_mib()
        empty = mean([before, empty_rate(store, "classic")])
        yield ratio(f"{store}, 1,000,000 waiting", loaded, empty, 0.8)
        yield Finding(f"{store}, counting them under load", count_ms, " ms", "median")
        for scenario, kind, label in scenarios:
            before = empty_rate(store, kind)
            with gateway_on(store) as server:
                flags = {"queue_type": kind, "scenario": scenario, "seconds": SCALE_SECONDS}
                loaded = rate(server, warmup=5, **flags)
                peak = max(peak, server.peak_mib())
            yield ratio(f"{store}, {label}", loaded, mean([before, empty_rate(store, kind)]), 0.8)
        yield Finding(f"{store}, the gateway's peak memory", peak, " MiB", at_most=100)
