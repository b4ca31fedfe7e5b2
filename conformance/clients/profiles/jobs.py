"""Runs one client's job until it is done or refused.

Each job creates the queue $QUEUE with $QUEUE_ATTRIBUTES, and sends `flaky` and `slow`. It fails
the first `flaky`, and extends the visibility of `slow` if $EXTENDS is set. It appends each outcome
to the file $JOURNAL.
"""

import json
import os
import signal
import subprocess
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Semaphore

from relay import Traffic, relay
from settings import Settings, queue_prefix

OUTCOMES = {"failed flaky", "done flaky", "done slow"}
TIMEOUT_SECONDS = 300
# Starting a client is what takes the processor. Afterwards it mostly waits.
STARTING = Semaphore(2 * (os.cpu_count() or 1))


@dataclass
class Client:
    name: str
    command: list[str]
    can_extend: bool = True


def clients() -> list[Client]:
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"]
    return [
        Client("boto3", ["python", "-m", "sdk_job", "boto3"]),
        Client("AWS CLI", ["python", "-m", "sdk_job", "cli"]),
        Client("Celery", ["python", "-m", "celery_job"], can_extend=False),
        Client("sqs-consumer", ["node", os.environ["CONSUMER_JOB"]]),
        Client("Spring Cloud AWS", [*java, os.environ["SPRING_CLASSPATH"], "qferry.SpringJob"]),
    ]


def refusal_of(client: Client, settings: Settings, gateway_port: int, is_fifo: bool) -> str | None:
    """None if the job was done. A job that fails with no refusal is an error."""
    traffic, extends = Traffic(), client.can_extend and settings.extends
    queue = queue_prefix(settings.tolerate) + uuid.uuid4().hex[:12] + (".fifo" if is_fifo else "")
    with TemporaryDirectory() as folder, relay(gateway_port, traffic) as endpoint:
        journal, log = Path(folder, "journal"), Path(folder, "log")
        journal.touch()
        environment = os.environ | {
            "SQS_ENDPOINT": endpoint,
            "QUEUE": queue,
            "QUEUE_ATTRIBUTES": json.dumps(settings.queue_attributes(is_fifo)),
            "EXTENDS": "yes" if extends else "",
            "JOURNAL": str(journal),
        }

        def is_done() -> bool:
            handled = set(journal.read_text().splitlines()) == OUTCOMES
            return handled and traffic.is_all_acknowledged() and bool(traffic.extensions) == extends

        def wait_until(condition: Callable[[], object]) -> None:
            while time.monotonic() < give_up and process.poll() is None:
                if traffic.refusals or condition():
                    return
                time.sleep(0.2)

        with STARTING, log.open("w") as printed:
            give_up = time.monotonic() + TIMEOUT_SECONDS
            process = subprocess.Popen(
                client.command, env=environment, stdout=printed, stderr=printed, process_group=0
            )
            wait_until(journal.read_text)
        try:
            wait_until(is_done)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if traffic.refusals:
            return traffic.refusals[0]
        if not is_done():
            seen = [journal.read_text(), *traffic.errors[:5], log.read_text()[-3000:]]
            raise RuntimeError(f"not done with {settings}:\n" + "\n".join(seen))
        return None
