"""PostgreSQL as it is in production: beside a long report, and some milliseconds away."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from statistics import median

from fan_out import sns
from findings import Finding, ratio
from isolation import distant_postgres, far_from
from load import Client, bench, postgres_program, rate
from speed import in_turns

from backends import toml
from servers import Database, Server, gateway, postgres

MINUTES = int(os.environ.get("SNAPSHOT_MINUTES", "10"))
INTERVAL = 5
# In intervals: the warm-up and the baseline before the snapshot, and each measurement after it.
WARMUP, SPAN = 1, 4
SUBSCRIBERS = 100
PUBLISHES = 5


@contextmanager
def open_snapshot(database: Database) -> Iterator[None]:
    command = [str(postgres_program("psql")), "--quiet", "--no-psqlrc", database.url]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as session:
        print("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1;", file=session.stdin, flush=True)
        yield
        held = "SELECT count(*) FROM pg_stat_activity WHERE age(backend_xmin) > 1000"
        if database.sql(f"{held} AND application_name = 'psql'") != "1":
            raise RuntimeError("the snapshot did not last")


def snapshot() -> Iterator[Finding]:
    """One load runs throughout, since a new queue would have no dead rows in its way."""
    opened = WARMUP + SPAN
    seconds = (opened + SPAN) * INTERVAL + 60 * MINUTES
    load = {"seconds": seconds, "interval": INTERVAL, "connections": 8, "batch": 10}
    for kind in ("classic", "fifo"):
        with (
            postgres() as database,
            gateway(database.config()) as server,
            ThreadPoolExecutor() as pool,
        ):
            running = pool.submit(bench, server, queue_type=kind, **load)
            time.sleep(opened * INTERVAL + 1)
            with open_snapshot(database):
                rates = running.result()["intervals"]
        baseline = median(rates[WARMUP:opened])
        for minutes in sorted({1, MINUTES}):
            late = median(rates[opened + minutes * 60 // INTERVAL :][:SPAN])
            yield ratio(f"postgres-{kind}, {minutes} min into a snapshot", late, baseline, 0.75)


def distance() -> Iterator[Finding]:
    with distant_postgres() as database, gateway(database.config()) as server:
        rates = in_turns(partial(rate, server, queue_type="fifo"), partial(rate, server))
    yield ratio("5 ms away, FIFO against standard", *rates, 0.6)

    for subscribers in (1, SUBSCRIBERS):
        with postgres() as database, far_from(database, 20) as distant:
            config = "sns.backend = 'main'\n"
            with gateway(database.config() + config + fifo_topic(subscribers)) as near:
                sns(near, "ListTopics")
            with gateway(distant.config() + config + fifo_topic(subscribers)) as server:
                times = [publish_and_receive(server, number) for number in range(PUBLISHES)]
        what = f"20 ms away, a FIFO topic with {subscribers} queues"
        yield Finding(f"{what}: the publish", 1000 * median(pair[0] for pair in times), " ms")
        detail = f"the slowest of {PUBLISHES}; the median is {median(t for _, t in times):.2f} s"
        yield Finding(f"{what}: all received", max(t for _, t in times), " s", detail, at_most=2)


def fifo_topic(subscribers: int) -> str:
    names = [f"q{number}.fifo" for number in range(subscribers)]
    queues = [{"name": name, "attributes": {"FifoQueue": "true"}} for name in names]
    topic = {
        "name": "t.fifo",
        "attributes": {"FifoTopic": "true", "ContentBasedDeduplication": "true"},
        "subscriptions": [{"protocol": "sqs", "endpoint": name} for name in names],
    }
    return f"queues = {toml(queues)}\ntopics = {toml([topic])}\n"


def publish_and_receive(server: Server, number: int) -> tuple[float, float]:
    """Seconds until the publish is answered, and until each queue's waiting consumer has it."""
    (topic,) = re.findall("<TopicArn>(.*?)<", sns(server, "ListTopics"))
    consumers = {url: Client(server) for url in Client(server).call("ListQueues")["QueueUrls"]}
    for url, consumer in consumers.items():
        consumer.ask("ReceiveMessage", QueueUrl=url, WaitTimeSeconds=20)
    # The receives' own first claims are not part of the delivery.
    time.sleep(3)
    began = time.monotonic()
    sns(server, "Publish", TopicArn=topic, Message=str(number), MessageGroupId="g")
    published = time.monotonic() - began
    received = {url: consumer.answer()["Messages"][0] for url, consumer in consumers.items()}
    delivered = time.monotonic() - began
    for url, consumer in consumers.items():
        consumer.ask("DeleteMessage", QueueUrl=url, ReceiptHandle=received[url]["ReceiptHandle"])
    for consumer in consumers.values():
        consumer.answer()
    return published, delivered
