"""A search of a million messages: how long it takes, and what it costs the gateway and its clients."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from threading import Event

from findings import Finding, ratio
from isolation import NO_DEPTHS, disturbed_and_not
from load import BODY_BYTES, Client

from servers import BINARIES, ENVIRONMENT, Server, gateway_on

MESSAGES = int(os.environ.get("QF_SEARCH_MESSAGES", "1000000"))
QUEUE = "backlog"
NEEDLE = "the one bad message"
# A search holds one page. This also allows for SQLite's page cache, and for the allocator.
MOST_GROWTH_MIB = 64


def command(server: Server, *words: object) -> list[str]:
    config = ["--config", str(server.folder / "qferry.toml")]
    return [str(BINARIES / "qferry"), "messages", *map(str, words), *config]


def run(server: Server, *words: object) -> tuple[str, float]:
    """What the command prints, and how long it takes."""
    began = time.monotonic()
    printed = subprocess.check_output(command(server, *words), env=ENVIRONMENT, text=True)
    return printed, time.monotonic() - began


def fill(server: Server) -> float:
    """The needle comes last, so that a search must pass over all the others."""
    Client(server).call("CreateQueue", QueueName=QUEUE)
    path = server.folder / "backlog.jsonl"
    with path.open("w") as file:
        for number in range(MESSAGES - 1):
            print(json.dumps({"body": str(number).ljust(BODY_BYTES, "x")}), file=file)
        print(json.dumps({"body": NEEDLE}), file=file)
    _, seconds = run(server, "load", QUEUE, path)
    path.unlink()
    return seconds


def find_needle(server: Server) -> tuple[str, float, float]:
    """Its id, the seconds taken, and by how many MiB the gateway's memory rose meanwhile."""
    # This makes the kernel forget the peak that filling the queue left.
    Path(f"/proc/{server.pid}/clear_refs").write_text("5")
    before = server.resident_mib()
    printed, seconds = run(server, "list", QUEUE, "--contains", NEEDLE, "--format=json")
    [found] = json.loads(printed)["messages"]
    return found["id"], seconds, server.peak_mib() - before


def keep_searching(server: Server, done: Event) -> None:
    words = command(server, "list", QUEUE, "--contains", NEEDLE)
    while not done.is_set():
        with subprocess.Popen(words, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as searching:
            while searching.poll() is None and not done.wait(0.05):
                pass
            if searching.returncode:
                raise RuntimeError("the search failed")
            searching.terminate()


def search() -> Iterator[Finding]:
    for store in ("sqlite", "postgres"):
        with gateway_on(store, NO_DEPTHS) as server:
            among = f"{MESSAGES:,} messages of {BODY_BYTES} bytes"
            yield Finding(f"{store}: loading a file", fill(server), " s", among)
            needle, seconds, growth = find_needle(server)
            yield Finding(f"{store}: a search by text", seconds, " s", among)
            what = f"{store}: the gateway's growth during that search"
            yield Finding(what, growth, " MiB", at_most=MOST_GROWTH_MIB)
            what = f"{store}: another queue, beside searches by text"
            yield ratio(what, *disturbed_and_not(keep_searching, server), 0.8)
            _, seconds = run(server, "delete", QUEUE, needle)
            yield Finding(
                f"{store}: finding and deleting the last message by its id", seconds, " s"
            )
