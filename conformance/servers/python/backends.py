"""The servers behind each profile: emulators, our fake, or the real thing."""

import json
import subprocess
import tomllib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from threading import Timer
from typing import Any

from servers import BINARIES, CHECKOUT, ENVIRONMENT, gateway, output, postgres

START_SECONDS = 120
# The key that every Azurite has, which Microsoft publishes.
AZURITE_KEY = (
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)

Table = dict[str, Any]


@dataclass
class Backend:
    settings: Table
    answered_by: str
    process: "subprocess.Popen[str] | None" = None

    def config(self, *routes: Table) -> str:
        routed = [route | {"backend": "main"} for route in routes]
        return f"backends.main = {toml(self.settings)}\nroutes = {toml(routed)}\n"


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


@contextmanager
def announcing(mark: str, *command: object) -> Iterator[tuple[str, "subprocess.Popen[str]"]]:
    """Runs a server, and gives it with the first line that it prints with `mark` in it."""
    words, pipe = [str(word) for word in command], subprocess.PIPE
    # pstest ends when its input does.
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, env=ENVIRONMENT) as process:
        give_up = Timer(START_SECONDS, process.kill)
        give_up.start()
        try:
            line = next((line for line in process.stdout or () if mark in line), None)
            give_up.cancel()
            if line is None:
                raise RuntimeError(f"{words[0]} did not start")
            yield line.strip(), process
        finally:
            give_up.cancel()
            process.kill()


@contextmanager
def sqlite() -> Iterator[Backend]:
    yield Backend({"kind": "sqlite", "data_dir": "main"}, "SQLite")


@contextmanager
def postgresql() -> Iterator[Backend]:
    with postgres() as database:
        yield Backend({"kind": "postgres", "url": database.url}, "PostgreSQL")


@contextmanager
def pubsub() -> Iterator[Backend]:
    program = output(CHECKOUT / "scripts/server", "pubsub")
    with announcing("127.0.0.1", program) as (address, process):
        settings = {"kind": "pubsub", "project": "test", "endpoint": f"http://{address}"}
        yield Backend(settings, "Google's emulator", process)


@contextmanager
def queue_storage() -> Iterator[Backend]:
    program = output(CHECKOUT / "scripts/server", "azurite")
    flags = "--queueHost 127.0.0.1 --queuePort 0 --inMemoryPersistence --disableTelemetry --silent"
    with announcing("listens on", program, *flags.split(), "--skipApiVersionCheck") as (line, _):
        endpoint = f"{line.split()[-1]}/devstoreaccount1"
        text = f"AccountName=devstoreaccount1;AccountKey={AZURITE_KEY};QueueEndpoint={endpoint}"
        yield Backend({"kind": "queue-storage", "connection_string": text}, "Microsoft's emulator")


@contextmanager
def servicebus() -> Iterator[Backend]:
    with announcing("Endpoint=", BINARIES / "qferry-servicebus-fake") as (text, process):
        settings = {"kind": "servicebus", "connection_string": text, "tier": "premium"}
        yield Backend(settings, "our fake", process)


@contextmanager
def cosmos() -> Iterator[Backend]:
    with announcing("backends.main", BINARIES / "qferry-cosmos-emulator") as (line, _):
        yield Backend(tomllib.loads(line)["backends"]["main"], "Microsoft's emulator")


@contextmanager
def google_database(kind: str) -> Iterator[Backend]:
    with announcing("backends.main", BINARIES / "qferry-google-emulators", kind) as (line, _):
        yield Backend(tomllib.loads(line)["backends"]["main"], "Google's emulator")


def aws_at(endpoint: str) -> Table:
    key = {"access_key_id": "origin", "secret_access_key": "origin-secret"}
    return {"kind": "aws", "region": "us-east-1", "endpoint": endpoint} | key


@contextmanager
def second_gateway() -> Iterator[Backend]:
    with gateway() as origin:
        yield Backend(aws_at(origin.url), "a second qferry")


@contextmanager
def moto() -> Iterator[Backend]:
    with announcing("127.0.0.1", output(CHECKOUT / "scripts/server", "moto")) as (url, process):
        yield Backend(aws_at(url), "moto", process)


LAUNCHERS: dict[str, Callable[[], AbstractContextManager[Backend]]] = {
    "sqlite": sqlite,
    "postgres": postgresql,
    "pubsub": pubsub,
    "queue-storage": queue_storage,
    "servicebus": servicebus,
    "cosmos": cosmos,
    "firestore": lambda: google_database("firestore"),
    "spanner": lambda: google_database("spanner"),
    "aws": second_gateway,
}


def built_cards() -> dict[str, Table]:
    listed = json.loads(output(BINARIES / "qferry", "profiles", "--format=json"))["profiles"]
    return {profile["name"]: profile["card"] for profile in listed if profile["built"]}


@contextmanager
def backend_for(card: Table) -> Iterator[Backend]:
    with ExitStack() as servers:
        if card["backend"] != "assisted":
            yield servers.enter_context(LAUNCHERS[card["backend"]]())
            return
        url = servers.enter_context(postgres()).url
        broker = servers.enter_context(LAUNCHERS[card["name"].split("-")[0]]())
        settings = {"kind": "assisted", "database": {"url": url}, "broker": broker.settings}
        yield Backend(settings, f"PostgreSQL and {broker.answered_by}", broker.process)
