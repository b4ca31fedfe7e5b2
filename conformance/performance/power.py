"""Power cuts under load. What was acknowledged before one must still hold after it."""

import os
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from itertools import count
from pathlib import Path
from subprocess import run
from threading import Event

from disk import Disk, disk
from findings import Finding
from load import Client, Json

from servers import CHECKOUT, POSTGRES, Database, Server, gateway, output

CUTS = {"sqlite": 200, "postgres": 50}
SHARE = float(os.environ.get("POWER_CUT_SHARE", "1"))
QUEUES = ("plain", "ordered.fifo")
SENDERS_PER_QUEUE = 3
BATCH = 3
PADDING = "x" * 1000
FAILED_CALL = (RuntimeError, OSError, HTTPException)

# Starts the store and a gateway, and kills both at the end.
Start = Callable[[], AbstractContextManager[Server]]
numbers = count()


@dataclass
class History:
    sent: set[str] = field(default_factory=set)
    # A delete that got no answer may have worked.
    maybe_deleted: set[str] = field(default_factory=set)
    deleted: set[str] = field(default_factory=set)
    came_back: set[str] = field(default_factory=set)

    def send(self, client: Client, queue: str) -> None:
        names = [str(next(numbers)) for _ in range(BATCH)]
        group = {"MessageGroupId": f"g{random.randrange(50)}"} if queue.endswith(".fifo") else {}
        entries = [{"Id": name, "MessageBody": f"{name} {PADDING}"} | group for name in names]
        self.sent |= succeeded(client.call("SendMessageBatch", QueueUrl=queue, Entries=entries))

    def consume(self, client: Client, queue: str) -> None:
        answer = client.call("ReceiveMessage", QueueUrl=queue, MaxNumberOfMessages=10)
        held = {it["Body"].split()[0]: it["ReceiptHandle"] for it in answer.get("Messages", [])}
        if held:
            self.came_back.update(name for name in held if name in self.deleted)
            self.maybe_deleted.update(held)
            entries = [{"Id": name, "ReceiptHandle": handle} for name, handle in held.items()]
            answer = client.call("DeleteMessageBatch", QueueUrl=queue, Entries=entries)
            self.deleted |= succeeded(answer)


def succeeded(answer: Json) -> set[str]:
    return {entry["Id"] for entry in answer.get("Successful", [])}


def on_sqlite(folder: Path, synced: bool) -> Start:
    wrapper = "env" if synced else output(CHECKOUT / "scripts/tool", "eatmydata")
    return lambda: gateway(data_dir=folder, wrapper=wrapper)


def on_postgres(folder: Path, synced: bool) -> Start:
    database = Database(
        folder, output(POSTGRES, "create", folder, *([] if synced else ["fsync=off"]))
    )
    output(POSTGRES, "stop", folder)

    @contextmanager
    def start() -> Iterator[Server]:
        # After a cut, the server could not remove its own lock files.
        for lock in [folder / "data/postmaster.pid", *folder.glob(".s.PGSQL.*")]:
            lock.unlink(missing_ok=True)
        output(POSTGRES, "start", folder)
        pid = str(database.pid)
        try:
            with gateway(database.config()) as server:
                yield server
        finally:
            for kill in (["kill", "-STOP", pid], ["pkill", "-9", "-P", pid], ["kill", "-9", pid]):
                run(kill, check=False, capture_output=True)

    return start


def load_until_cut(history: History, server: Server, device: Disk) -> None:
    cut, sent_before = Event(), len(history.sent)

    def repeat(step: Callable[[Client, str], None], queue: str) -> None:
        client = Client(server)
        with suppress(*FAILED_CALL):
            while not cut.is_set():
                step(client, queue)

    steps = [history.send] * SENDERS_PER_QUEUE + [history.consume]
    with ThreadPoolExecutor(len(steps) * len(QUEUES)) as pool:
        try:
            workers = [pool.submit(repeat, step, queue) for step in steps for queue in QUEUES]
            while len(history.sent) == sent_before and not all(it.done() for it in workers):
                time.sleep(0.005)
            time.sleep(random.uniform(0, 0.4))
            if any(worker.done() for worker in workers):
                raise RuntimeError("a call failed before the power was cut")
            # Answers that are still on their way to a client are read afterwards, and count.
            device.cut_power(server.pid)
        finally:
            cut.set()
            with suppress(ProcessLookupError):
                os.kill(server.pid, 9)


def drain(history: History, client: Client) -> None:
    for queue in QUEUES:
        while True:
            counts = client.call("GetQueueAttributes", QueueUrl=queue, AttributeNames=["All"])
            waiting = counts["Attributes"]["ApproximateNumberOfMessages"]
            if waiting == counts["Attributes"]["ApproximateNumberOfMessagesNotVisible"] == "0":
                break
            for _ in range(1 + int(waiting) // 10):
                history.consume(client, queue)


def survive(store: str, cuts: int, synced: bool) -> History:
    history = History()
    with disk() as device:
        folder = device.root / "store"
        folder.mkdir()
        start = (on_sqlite if store == "sqlite" else on_postgres)(folder, synced)
        with start() as server:
            for queue in QUEUES:
                fifo = {"FifoQueue": "true", "ContentBasedDeduplication": "true"}
                attributes = {"VisibilityTimeout": "2"} | (fifo if queue.endswith(".fifo") else {})
                Client(server).call("CreateQueue", QueueName=queue, Attributes=attributes)
        # The empty store reaches the disk, even in a run that does not sync.
        device.unmount()
        device.mount()
        for _ in range(cuts):
            with start() as server:
                load_until_cut(history, server, device)
            device.unmount()
            device.mount()
        with start() as server:
            drain(history, Client(server))
    return history


def power_cuts() -> Iterator[Finding]:
    for store, all_cuts in CUTS.items():
        cuts = max(1, round(all_cuts * SHARE))
        history = survive(store, cuts, synced=True)
        what, detail = f"{store}, {cuts} power cuts", f"of {len(history.sent):,} acknowledged"
        lost = history.sent - history.maybe_deleted
        yield Finding(f"{what}: sends lost", len(lost), "", detail, at_most=0)
        detail = f"of {len(history.deleted):,} acknowledged"
        yield Finding(f"{what}: deletes undone", len(history.came_back), "", detail, at_most=0)

        history = survive(store, 1, synced=False)
        what, detail = f"{store}, one cut with syncing off", f"of {len(history.sent):,}"
        lost = history.sent - history.maybe_deleted
        yield Finding(f"{what}: sends lost", len(lost), "", detail, at_least=1)
