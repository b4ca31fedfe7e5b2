"""Runs the named experiments, or all, and writes a table for each. Exits with 1 on a miss."""

import sys
import time
import traceback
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
DRILLS = (drill, cosmos_drill, assisted_drill, move_drills, hazard_drills, power_cuts)

Experiment = Callable[[], Iterator[Finding]]
# The measurements need a quiet machine, and the drills do not.
GROUPS: dict[str, tuple[Experiment, ...]] = {
    "measurements": (*PEERS, *SPEED, *TROUBLE, soak),
    "drills": DRILLS,
}
CHOICES = GROUPS | {one.__name__: (one,) for group in GROUPS.values() for one in group}


def run(experiment: Experiment) -> bool:
    """Says whether it ran to its end and met its targets. A failure stops no other experiment."""
    rows = ["| What | Measured | Target | Detail |", "|---|---|---|---|"]
    began, verdict = time.monotonic(), "passed"
    try:
        for finding in experiment():
            print(finding.row(), flush=True)
            rows.append(finding.row())
            verdict = "MISSED a target" if finding.missed else verdict
    except Exception:
        traceback.print_exc()
        verdict = "FAILED"
    (OUT / f"{experiment.__name__}.md").write_text("\n".join(rows) + "\n")
    print(f"== {experiment.__name__} {verdict} in {time.monotonic() - began:.0f} s", flush=True)
    return verdict == "passed"


def main(names: list[str]) -> int:
    if unknown := set(names) - CHOICES.keys():
        print(f"no experiment {min(unknown)}; there are {', '.join(CHOICES)}", file=sys.stderr)
        return 2
    OUT.mkdir(parents=True, exist_ok=True)
    passed = [run(experiment) for name in names or GROUPS for experiment in CHOICES[name]]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
