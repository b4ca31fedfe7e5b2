"""Gateways, their peers and PostgreSQL. Each listens on loopback, and ends with its block."""

import atexit
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

CHECKOUT = Path(__file__).resolve().parents[3]
BINARIES = CHECKOUT / os.environ.get("QF_BINARIES", "target/dist")
POSTGRES = CHECKOUT / "conformance/servers/postgres.sh"
TOOLS = Path(os.environ.get("QF_TOOLS", f"/var/tmp/qferry-tools-{os.getuid()}"))
STORES = ("sqlite", "postgres")

# The caller's QFERRY_* variables would configure a gateway, and the two switches keep the cloud
# libraries off the metadata address.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith("QFERRY_")
} | {"COSMOS_DISABLE_IMDS": "1", "AWS_EC2_METADATA_DISABLED": "true"}


def output(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def cpu_seconds(pid: int) -> float:
    """Of a process and its children, whether those still run or have ended."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = stat.read_text().rsplit(")", 1)[1].split()
            if str(pid) in (stat.parent.name, fields[1]):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


@dataclass
class Database:
    folder: Path
    url: str

    @property
    def port(self) -> int:
        return int((self.folder / "port").read_text())

    @property
    def pid(self) -> int:
        return int((self.folder / "data/postmaster.pid").read_text().split()[0])

    def url_at(self, port: int) -> str:
        """The URL with another port of this machine in it, such as a relay's."""
        return self.url.replace(f":{self.port}/", f":{port}/")

    def sql(self, statement: str) -> str:
        return output(POSTGRES, "sql", self.folder, statement)

    def config(self, profile: str | None = None) -> str:
        named = f", profile = '{profile}'" if profile else ""
        return (
            f"control.url = '{self.url}'\n"
            f"backends.main = {{ kind = 'postgres', url = '{self.url}' }}\n"
            f"routes = [{{ match = '*', backend = 'main'{named} }}]\n"
        )


@contextmanager
def postgres(command: str = "create", *arguments: object) -> Iterator[Database]:
    with TemporaryDirectory() as folder:
        url = output(POSTGRES, command, folder, *arguments)
        try:
            yield Database(Path(folder), url)
        finally:
            # A failover has stopped it already.
            if (Path(folder) / "data/postmaster.pid").exists():
                output(POSTGRES, "stop", folder)


@contextmanager
def standby_of(primary: Database) -> Iterator[Database]:
    """A streaming standby that each commit waits for, so that a failover loses nothing."""
    with postgres("standby", primary.folder) as standby:
        output(POSTGRES, "await-standby", primary.folder)
        yield standby


@dataclass
class Server:
    port: int
    pid: int
    folder: Path
    database: Database | None = None
    admin_port: int | None = None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def peak_mib(self) -> float:
        return self.memory_mib("VmHWM")

    def resident_mib(self) -> float:
        return self.memory_mib("VmRSS")

    def memory_mib(self, field: str) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)

    def stored_mib(self) -> float:
        if self.database:
            return int(self.database.sql("SELECT pg_database_size('qferry')")) / 2**20
        return sum(file.stat().st_size for file in self.folder.glob("data/*.db*")) / 2**20


def free_ports(count: int) -> list[int]:
    """They stay reserved until this process ends, in the way of `servers/src/port.rs`."""
    holders = [socket.socket() for _ in range(count)]
    for holder in holders:
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        atexit.register(holder.close)
    return [int(holder.getsockname()[1]) for holder in holders]


@contextmanager
def serving(command: list[object], port: int, folder: Path, **env: str) -> Iterator[Server]:
    with (folder / "log").open("w") as log:
        words = [str(word) for word in command]
        process = subprocess.Popen(words, cwd=folder, env=ENVIRONMENT | env, stdout=log, stderr=log)
    try:
        give_up = time.monotonic() + 60
        while not accepts(port):
            if process.poll() is not None or time.monotonic() > give_up:
                raise RuntimeError(f"{command[0]} did not start: {(folder / 'log').read_text()}")
            time.sleep(0.05)
        yield Server(port, process.pid, folder)
    finally:
        process.kill()
        process.wait()


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def gateway(config: str = "", data_dir: object = "data", wrapper: str = "env") -> Iterator[Server]:
    with TemporaryDirectory() as name:
        folder, (port, admin_port) = Path(name), free_ports(2)
        listen = f"listen = '127.0.0.1:{port}'\nadmin_listen = '127.0.0.1:{admin_port}'\n"
        (folder / "qferry.toml").write_text(f"{listen}data_dir = '{data_dir}'\n{config}")
        command: list[object] = [wrapper, BINARIES / "qferry", "serve", "--config", "qferry.toml"]
        with serving(command, port, folder) as server:
            server.admin_port = admin_port
            yield server


@contextmanager
def gateway_on(store: str, config: str = "") -> Iterator[Server]:
    """A gateway on a new, empty store."""
    if store == "sqlite":
        with gateway(config) as server:
            yield server
    else:
        with postgres() as database, gateway(database.config() + config) as server:
            server.database = database
            yield server


@contextmanager
def rustack() -> Iterator[Server]:
    root = TOOLS / "rustack"
    if not (root / "bin/rustack").exists():
        only_sqs = ["--no-default-features", "--features=sqs"]
        output("cargo", "install", "rustack-cli", "--version=^0.12", *only_sqs, "--root", root)
    with TemporaryDirectory() as folder:
        [port] = free_ports(1)
        env = {"GATEWAY_LISTEN": f"127.0.0.1:{port}", "SERVICES": "sqs", "LOG_LEVEL": "error"}
        with serving([root / "bin/rustack"], port, Path(folder), **env) as server:
            yield server


@contextmanager
def nats() -> Iterator[Server]:
    """JetStream, syncing each write."""
    program = output(CHECKOUT / "scripts/server", "nats")
    with TemporaryDirectory() as name:
        folder, [port] = Path(name), free_ports(1)
        config = f"listen: 127.0.0.1:{port}\njetstream {{ store_dir: data, sync_interval: always }}"
        (folder / "nats.conf").write_text(config)
        with serving([program, "--config", "nats.conf"], port, folder) as server:
            yield server


@contextmanager
def valkey() -> Iterator[Server]:
    """With a log that is synced before each answer."""
    program = output(CHECKOUT / "scripts/tool", "valkey-server")
    with TemporaryDirectory() as folder:
        [port] = free_ports(1)
        flags = f"--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always".split()
        with serving([program, *flags, "--save", ""], port, Path(folder)) as server:
            yield server


@contextmanager
def elasticmq() -> Iterator[Server]:
    jars = TOOLS / "elasticmq"
    if not jars.exists():
        fetch = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
        project = CHECKOUT / "conformance/servers/elasticmq/pom.xml"
        output("mvn", "--quiet", "--batch-mode", "--file", project, *fetch)
    with TemporaryDirectory() as folder:
        [port] = free_ports(1)
        settings = {
            "node-address.host": "127.0.0.1",
            "node-address.port": port,
            "rest-sqs.bind-hostname": "127.0.0.1",
            "rest-sqs.bind-port": port,
            "rest-stats.enabled": "false",
        }
        flags = [f"-D{name}={value}" for name, value in settings.items()]
        command: list[object] = ["java", *flags, "-cp", f"{jars}/*", "org.elasticmq.server.Main"]
        with serving(command, port, Path(folder)) as server:
            yield server
