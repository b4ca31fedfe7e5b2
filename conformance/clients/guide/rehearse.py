"""Runs the commands of docs/migration-guide.md as they are written, on moto and PostgreSQL."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from backends import moto
from servers import BINARIES, CHECKOUT, ENVIRONMENT, free_ports, postgres

PAGE = CHECKOUT / "docs/migration-guide.md"
BLOCK = re.compile(r"(<!-- not run [^\n]*\n)?```sh\n(.*?)```", re.DOTALL)
LIMIT_SECONDS = 400
ORDERS = 260


def commands() -> str:
    return "".join(text for left_out, text in BLOCK.findall(PAGE.read_text()) if not left_out)


def run(folder: Path, variables: dict[str, str]) -> None:
    command = ["bash", "-euxo", "pipefail", "-c", commands()]
    shell = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT | variables, process_group=0)
    try:
        if status := shell.wait(LIMIT_SECONDS):
            raise RuntimeError(f"a command ended with {status}")
    except (RuntimeError, subprocess.TimeoutExpired):
        for log in folder.glob("*.log"):
            print(f"== {log.name}\n{log.read_text()[-2000:]}", file=sys.stderr)
        raise
    finally:
        # What the guide left in the background is in the shell's own group.
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


def main() -> int:
    with moto() as origin, postgres() as database, TemporaryDirectory() as folder:
        port, admin_port = free_ports(2)
        variables = {
            "SQS": origin.settings["endpoint"].removeprefix("http://"),
            "GATEWAY": f"127.0.0.1:{port}",
            "QFERRY_ADMIN_LISTEN": f"127.0.0.1:{admin_port}",
            "DATABASE": database.url,
            "PATH": f"{BINARIES}:{ENVIRONMENT['PATH']}",
        }
        run(Path(folder), variables)
        charged = [int(line) for line in (Path(folder) / "charged.txt").read_text().split()]
    print(f"{len(charged)} charges of {len(set(charged))} orders; moto answered as SQS")
    return int(sorted(charged) != list(range(1, ORDERS + 1)))


if __name__ == "__main__":
    sys.exit(main())
