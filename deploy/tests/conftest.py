"""A real PostgreSQL, and gateways. Each ends with its test."""

import os
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
import trustme
from support import CHECKOUT, GATEWAY, run
from terminal import Terminal


class Gateway(NamedTuple):
    url: str
    metrics_url: str
    process: subprocess.Popen


@contextmanager
def postgres_in(folder, *settings):
    launcher = CHECKOUT / "conformance/servers/postgres.sh"
    yield run(launcher, "create", folder, *settings)
    run(launcher, "stop", folder)


@pytest.fixture
def database_url():
    with tempfile.TemporaryDirectory() as folder, postgres_in(folder) as url:
        yield url


@pytest.fixture
def database_with_tls():
    """Its URL under the name db.test, and the private authority of its certificate."""
    with tempfile.TemporaryDirectory() as folder:
        authority, server = trustme.CA(), Path(folder) / "server.pem"
        authority.issue_cert("db.test").private_key_and_cert_chain_pem.write_to_path(server)
        server.chmod(0o600)
        settings = ["ssl=on", f"ssl_cert_file='{server}'", f"ssl_key_file='{server}'"]
        with postgres_in(folder, *settings) as url:
            named = url.replace("127.0.0.1", "db.test") + "?hostaddr=127.0.0.1"
            yield named, authority.cert_pem.bytes().decode()


@pytest.fixture
def serve(tmp_path):
    """Starts a gateway from tmp_path/qferry.toml, on loopback instead of the pod's address."""
    started = []

    def start(env=None):
        command = [GATEWAY, "serve", "--listen", "127.0.0.1:0"]
        command += ["--config", tmp_path / "qferry.toml"]
        env = os.environ | (env or {}) | {"QFERRY_ADMIN_LISTEN": "127.0.0.1:0"}
        started.append(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
        urls = [started[-1].stdout.readline().split()[-1] for _ in range(2)]
        return Gateway(*urls, started[-1])

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def terminal(tmp_path):
    with closing(Terminal(tmp_path)) as terminal:
        yield terminal
