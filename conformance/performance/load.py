"""The loads that are put on a server."""

import json
import re
from http.client import HTTPConnection
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from servers import BINARIES, CHECKOUT, Database, Server, output

HERE = Path(__file__).resolve().parent
SECONDS = 5
CONNECTIONS = 32
BODY_BYTES = 1024

Json = dict[str, Any]


def bench(server: Server | str, **flags: object) -> Json:
    """Measures a server or a URL. Fails if any call does."""
    url = server if isinstance(server, str) else server.url
    given = {"seconds": SECONDS, "connections": CONNECTIONS, "size": BODY_BYTES} | flags
    words = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    command = [BINARIES / "qferry-conformance", "bench", "--endpoint", url, "--format=json"]
    try:
        measurement: Json = json.loads(output(*command, *words))
    except CalledProcessError as failure:
        raise RuntimeError(f"the benchmark failed: {failure.stdout}") from failure
    return measurement


def rate(server: Server | str, **flags: object) -> float:
    return float(bench(server, **flags)["messages_per_second"])


def direct_rate(kind: str, settings: object, batch: int, seconds: int = SECONDS) -> float:
    """The same load with no gateway, in the server's own protocol."""
    printed = output(BINARIES / "qferry-direct", kind, json.dumps(settings), batch, seconds)
    return float(json.loads(printed)["messages_per_second"])


def postgres_program(name: str) -> Path:
    return Path(output(CHECKOUT / "scripts/tool", "initdb")).resolve().parent / name


def pgbench(database: Database, batch: int) -> float:
    """Messages a second through plain SQL, on a new table."""
    schema = ["--file", HERE / "plain-schema.sql"]
    output(postgres_program("psql"), "--quiet", *schema, database.url)
    printed = output(
        *[postgres_program("pgbench"), "--no-vacuum", "--protocol=prepared", f"--time={SECONDS}"],
        *[
            f"--client={CONNECTIONS}",
            f"--define=batch={batch}",
            f"--define=body={'x' * BODY_BYTES}",
        ],
        *["--file", HERE / "plain-cycle.sql", database.url],
    )
    cycles_per_second = float(re.findall(r"tps = ([\d.]+)", printed)[0])
    left_over = int(database.sql("SELECT count(*) FROM plain"))
    return cycles_per_second * batch - left_over / SECONDS


class Client:
    """One connection, on which asking and reading the answer are separate steps."""

    def __init__(self, server: Server) -> None:
        self.connection = HTTPConnection("127.0.0.1", server.port, timeout=60)

    def ask(self, action: str, **request: object) -> None:
        headers = {"x-amz-target": f"AmazonSQS.{action}"}
        self.connection.request("POST", "/", json.dumps(request).encode(), headers)

    def answer(self) -> Json:
        response = self.connection.getresponse()
        body: Json = json.loads(response.read())
        if response.status != 200:
            raise RuntimeError(body)
        return body

    def call(self, action: str, **request: object) -> Json:
        self.ask(action, **request)
        return self.answer()
