"""Throughput against the peers, and under scale."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection
from statistics import mean, median

from findings import Finding, ratio
from load import Client, bench, rate

from servers import STORES, Server, elasticmq, gateway_on

ROUNDS = int(os.environ.get("ROUNDS", "3"))
# A shared machine's speed drifts by more than some floors' margins.
FLOOR_ROUNDS = 9
# The disk is still writing out the backlog, and PostgreSQL vacuums it once.
SETTLING_SECONDS = 25
SCALE_SECONDS = 10
# Long enough to reach each of 10,000 queues, whose first use reads its record and counts it.
LAP_SECONDS = 10
# Every queue's history is recorded once a minute, which slows the load and is when memory peaks.
# A shorter run would meet that or miss it by chance.
SPREAD_SECONDS = 60
KEY = "credentials = [{ access_key_id = 'bench', secret_access_key = 'bench' }]"


def in_turns(
    ours: Callable[[], float], baseline: Callable[[], float], turns: int = ROUNDS
) -> tuple[float, float]:
    """The medians of alternating runs, so that a change in the machine reaches both."""
    rounds = [(ours(), baseline()) for _ in range(turns)]
    return median(pair[0] for pair in rounds), median(pair[1] for pair in rounds)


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


def audit() -> Iterator[Finding]:
    """What it costs to record every send, receive and delete in a file."""
    config = "audit = { file = 'audit.jsonl', data_events = true }"
    for batch in (1, 10):
        with gateway_on("sqlite", config) as auditing, gateway_on("sqlite") as plain:
            ours, baseline = (partial(rate, one, batch=batch) for one in (auditing, plain))
            rates = in_turns(ours, baseline, FLOOR_ROUNDS)
            dropped = dropped_audit_lines(auditing)
        yield ratio(f"sqlite, data events audited against not, batch {batch}", *rates, 0.9)
        yield Finding("audit lines that were dropped meanwhile", dropped, "", at_most=0)


def dropped_audit_lines(server: Server) -> int:
    with closing(HTTPConnection("127.0.0.1", server.admin_port, timeout=60)) as connection:
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
    return int(text.split("\nqferry_audit_lines_dropped_total ")[1].split()[0])


def backlog_with_polled_counts(count_times: list[float], server: Server) -> float:
    """The rate while an autoscaler asks for a count each second."""
    client = Client(server)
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
                        count_times.append(1000 * (time.perf_counter() - began))
        return running.result()


def empty_rate(store: str, kind: str) -> float:
    with gateway_on(store) as server:
        return rate(server, queue_type=kind, seconds=SCALE_SECONDS // 2)


def against_empty(
    store: str, kind: str, label: str, load: Callable[[Server], float], peaks: list[float]
) -> Finding:
    """Each loaded run stands between two on an empty gateway, since the machine's speed drifts."""
    before, runs = empty_rate(store, kind), []
    for _ in range(ROUNDS):
        with gateway_on(store) as server:
            loaded = load(server)
            peaks.append(server.peak_mib())
        after = empty_rate(store, kind)
        runs.append(ratio(f"{store}, {label}", loaded, mean([before, after]), 0.8))
        before = after
    runs.sort(key=lambda run: run.value)
    middle = runs[ROUNDS // 2]
    middle.detail += f"; runs from {runs[0].value:.2f} to {runs[-1].value:.2f}"
    return middle


def scale() -> Iterator[Finding]:
    scenarios = [
        ("groups", "fifo", 5, SCALE_SECONDS, "100,000 FIFO groups"),
        ("blocked", "fifo", 5, SCALE_SECONDS, "behind a blocked group of 100,000"),
        ("queues", "classic", 5, SCALE_SECONDS, "among 10,000 queues"),
        ("spread", "classic", LAP_SECONDS, SPREAD_SECONDS, "spread evenly over 10,000 queues"),
    ]
    for store in STORES:
        peaks: list[float] = []
        count_times: list[float] = []
        backlog = partial(backlog_with_polled_counts, count_times)
        yield against_empty(store, "classic", "1,000,000 waiting", backlog, peaks)
        yield Finding(f"{store}, counting them under load", median(count_times), " ms", "median")
        for scenario, kind, warmup, seconds, label in scenarios:
            timed = partial(rate, warmup=warmup, seconds=seconds)
            load = partial(timed, queue_type=kind, scenario=scenario)
            yield against_empty(store, kind, label, load, peaks)
        yield Finding(f"{store}, the gateway's peak memory", max(peaks), " MiB", at_most=100)
