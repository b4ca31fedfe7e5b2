"""Ten minutes of load, and the long drill."""

import json
import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from findings import Finding, ratio
from load import bench
from matplotlib.figure import Figure

from servers import BINARIES, CHECKOUT, ENVIRONMENT, POSTGRES, STORES, gateway_on, postgres

OUT = CHECKOUT / "reports/performance"
SOAK_MINUTES = int(os.environ.get("SOAK_MINUTES", "10"))
DRILL_MESSAGES = int(os.environ.get("DRILL_MESSAGES", 1_000_000))
INTERVAL = 10
PER_MINUTE = 60 // INTERVAL


def soak_one(store: str) -> tuple[list[float], list[float], float]:
    """The rate and the storage in each interval, and the gateway's peak memory."""
    with gateway_on(store) as server, ThreadPoolExecutor() as pool:
        running = pool.submit(bench, server, seconds=60 * SOAK_MINUTES, interval=INTERVAL)
        sizes = []
        while not wait([running], timeout=INTERVAL).done:
            sizes.append(server.stored_mib())
        return running.result()["intervals"], sizes, server.peak_mib()


def soak() -> Iterator[Finding]:
    with ThreadPoolExecutor() as side_by_side:
        outcomes = list(side_by_side.map(soak_one, STORES))
    series = {}
    for store, (rates, sizes, peak) in zip(STORES, outcomes, strict=True):
        series[store] = rates, sizes
        first, last = mean(rates[:PER_MINUTE]), mean(rates[-PER_MINUTE:])
        yield ratio(f"{store}, minute {SOAK_MINUTES} against the first", last, first, 0.8)
        early, late = max(sizes[: len(sizes) // 2]), max(sizes)
        what = f"{store}, storage after {SOAK_MINUTES} minutes against half as long"
        yield Finding(what, late / early, "x", f"{late:.0f} against {early:.0f} MiB", at_most=1.2)
        yield Finding(f"{store}, the gateway's peak memory", peak, " MiB", at_most=100)
    plot(series)


def plot(series: dict[str, tuple[list[float], list[float]]]) -> None:
    figure = Figure(figsize=(9, 3), layout="constrained")
    for column, label in enumerate(["messages a second", "storage, MiB"]):
        axes = figure.add_subplot(1, 2, column + 1, xlabel="minutes", ylabel=label)
        for store, both in series.items():
            minutes = [(index + 1) / PER_MINUTE for index in range(len(both[column]))]
            axes.plot(minutes, both[column], label=store)
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(OUT / "soak.png", dpi=100)


def drill() -> Iterator[Finding]:
    for profile in ("postgres-fifo", "postgres-classic"):
        out = OUT / f"drill-{profile}"
        with postgres() as database, TemporaryDirectory() as folder:
            config = Path(folder) / "qferry.toml"
            config.write_text(database.config(profile))
            flags = {
                "config": config,
                "profile": profile,
                "replicas": 3,
                "messages": DRILL_MESSAGES,
                "faults": max(DRILL_MESSAGES // 10_000, 1),
                "backend-fault": f"'{POSTGRES}' crash '{database.folder}'",
                "evidence": "real",
                "out": out,
            }
            words = [f"--{name}={value}" for name, value in flags.items()]
            command = [str(BINARIES / "qferry-conformance"), "drill", *words]
            subprocess.run(command, check=True, env=ENVIRONMENT)
        report = json.loads((out / "drill.json").read_text())
        detail = f"{len(report['faults'])} faults, seed {report['seed']}"
        done = report["counts"]["jobs_completed"]
        yield Finding(f"{profile}, drill on three replicas: jobs", done, "", detail, DRILL_MESSAGES)
