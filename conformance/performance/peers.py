"""The gateway against other servers, with the CPU time that each process takes for a message."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from statistics import median

from findings import Finding, ratio
from load import SECONDS, direct_rate, pgbench, rate
from speed import FLOOR_ROUNDS, in_turns

from servers import Server, cpu_seconds, gateway_on, nats, postgres, rustack, valkey

ROUNDS = int(os.environ.get("PEER_ROUNDS", FLOOR_ROUNDS))


@dataclass
class Contender:
    load: Callable[[], float]
    # The servers' processes, by name.
    pids: dict[str, int]
    micros: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def cpu_so_far(self) -> dict[str, float]:
        ended = os.times()
        servers = {name: cpu_seconds(pid) for name, pid in self.pids.items()}
        return servers | {"client": ended.children_user + ended.children_system}

    def rate(self) -> float:
        before = self.cpu_so_far()
        measured = self.load()
        for name, seconds in self.cpu_so_far().items():
            self.micros[name].append(1e6 * (seconds - before[name]) / (measured * SECONDS))
        return measured

    def cpu(self) -> str:
        return ", ".join(f"{name} {median(runs):.0f}" for name, runs in self.micros.items())


def through_http(name: str, server: Server, batch: int) -> Contender:
    """With no warm-up, so that all of the CPU time belongs to the messages that are counted."""
    pids = {name: server.pid} | ({"postgres": server.database.pid} if server.database else {})
    return Contender(partial(rate, server, batch=batch, warmup=0), pids)


def compare(what: str, ours: Contender, peer: Contender, floor: float) -> Finding:
    finding = ratio(what, *in_turns(ours.rate, peer.rate, ROUNDS), floor)
    finding.detail += f"; µs of CPU a message: {ours.cpu()} against {peer.cpu()}"
    return finding


def floors() -> Iterator[Finding]:
    for batch, floor in [(1, 2.0), (10, 1.4)]:
        with gateway_on("postgres") as server, postgres() as plain:
            peer = Contender(partial(pgbench, plain, batch), {"postgres": plain.pid})
            ours = through_http("qferry", server, batch)
            yield compare(f"postgres against pgbench, batch {batch}", ours, peer, floor)
    for batch, floor in [(1, 0.7), (10, 0.6)]:
        with gateway_on("sqlite") as server, rustack() as other:
            both = through_http("qferry", server, batch), through_http("rustack", other, batch)
            yield compare(f"sqlite against rustack, batch {batch}", *both, floor)


def durable_peers() -> Iterator[Finding]:
    for name, start in [("nats", nats), ("valkey", valkey)]:
        for batch in (1, 10):
            with gateway_on("sqlite") as server, start() as other:
                load = partial(direct_rate, name, f"127.0.0.1:{other.port}", batch)
                both = through_http("qferry", server, batch), Contender(load, {name: other.pid})
                yield compare(f"sqlite against {name}, batch {batch}", *both, 1)
