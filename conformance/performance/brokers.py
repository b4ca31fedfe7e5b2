"""The gateway against each broker's emulator used directly, both 20 ms away, and its calls."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from calls import Usage, metered_rate
from findings import Finding, ratio
from load import direct_rate, rate
from speed import in_turns

from backends import Backend, Table, announcing, backend_for, built_cards
from servers import BINARIES, gateway

SECONDS = 3
ROUND_TRIP_MS = 20
BACKLOG = 10_000
DIRECT_KINDS = {
    "pubsub-classic": "pubsub",
    "queue-storage-classic": "queue-storage",
    "servicebus-classic": "servicebus",
    "servicebus-fifo-sessions": "servicebus-sessions",
}
SPEAK_SQS = ("aws-classic", "aws-fifo")
ASSISTED = ("pubsub-fifo-wakeup", "servicebus-fifo-wakeup", "pubsub-fifo-full-body")


@contextmanager
def distant_backend(card: Table) -> Iterator[Backend]:
    with backend_for(card) as near:
        settings = json.dumps(near.settings)
        (port,) = set(re.findall(r"(?:127.0.0.1|localhost):(\d+)", settings))
        with announcing("127.0.0.1", BINARIES / "qferry-relay", port, ROUND_TRIP_MS) as (relay, _):
            relayed = settings.replace(f":{port}", f":{relay.split(':')[1]}")
            yield Backend(json.loads(relayed), near.answered_by)


def against_direct(card: Table, batch: int) -> Iterator[Finding]:
    profile, usage = card["name"], Usage()
    # The direct load has no warm-up either. The median drops a cold first round.
    flags = {"queue_type": card["queue_type"], "batch": batch, "seconds": SECONDS, "warmup": 0}
    route = {"match": "*", "profile": profile}
    with distant_backend(card) as backend, gateway(backend.config(route)) as server:
        settings = {key: value for key, value in backend.settings.items() if key != "kind"}
        if profile in SPEAK_SQS:
            direct = partial(rate, settings["endpoint"], **flags)
        else:
            direct = partial(direct_rate, DIRECT_KINDS[profile], settings, batch, SECONDS)
        rates = in_turns(partial(metered_rate, server, usage, **flags), direct)
    yield ratio(
        f"{profile} against {backend.answered_by} used directly, batch {batch}", *rates, 0.8
    )
    yield usage.finding(f"{profile}, native calls per message, batch {batch}")


def behind_a_backlog(card: Table) -> Iterator[Finding]:
    profile = card["name"]
    scenarios = [("empty", 1, "on an empty queue"), ("backlog", BACKLOG, f"behind {BACKLOG:,}")]
    route = {"match": "*", "profile": profile}
    with backend_for(card) as backend, gateway(backend.config(route)) as server:
        for scenario, scale, label in scenarios:
            usage, flags = Usage(), {"scenario": scenario, "scale": scale, "seconds": SECONDS}
            metered_rate(server, usage, queue_type="fifo", **flags)
            yield usage.finding(f"{profile}, broker calls per message {label}")


def brokers() -> Iterator[Finding]:
    cards = built_cards()
    for profile in (*DIRECT_KINDS, *SPEAK_SQS):
        for batch in (1, 10):
            yield from against_direct(cards[profile], batch)
    for profile in ASSISTED:
        yield from behind_a_backlog(cards[profile])
