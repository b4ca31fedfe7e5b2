"""Runs the named experiments, or all, and writes a table for each. Exits with 1 on a miss."""

import sys
from collections.abc import Callable, Iterator

from assisted import assisted_drill
from brokers import brokers
from conditions import distance, snapshot
from cosmos import cosmos_drill
from endurance import OUT, drill, soak
from fan_out import dead_subscriber, fan_out
from findings import Finding
from hazards import hazard_drills
from isolation import isolation
from moving import move, move_drills
from neighbours import neighbours
from peers import durable_peers, floors
from power import power_cuts
from searching import search
from speed import audit, extras, latencies, scale
from triggers import triggers
from waiting import idle, wake

PEERS = (floors, durable_peers)
SPEED = (latencies, extras, audit, scale, brokers, fan_out, idle, wake, move, triggers)
TROUBLE = (dead_subscriber, search, isolation, neighbours, snapshot, distance)
ENDURANCE = (soak, drill, cosmos_drill, assisted_drill, move_drills, hazard_drills, power_cuts)
EXPERIMENTS: dict[str, Callable[[], Iterator[Finding]]] = {
    one.__name__: one for one in (*PEERS, *SPEED, *TROUBLE, *ENDURANCE)
}


def main(names: list[str]) -> int:
    if unknown := set(names) - EXPERIMENTS.keys():
        print(f"no experiment {min(unknown)}; there are {', '.join(EXPERIMENTS)}", file=sys.stderr)
        return 2
    OUT.mkdir(parents=True, exist_ok=True)
    missed = False
    for name in names or EXPERIMENTS:
        rows = ["| What | Measured | Target | Detail |", "|---|---|---|---|"]
        for finding in EXPERIMENTS[name]():
            print(finding.row(), flush=True)
            rows.append(finding.row())
            missed |= finding.missed
        (OUT / f"{name}.md").write_text("\n".join(rows) + "\n")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
