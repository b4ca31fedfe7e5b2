"""Kubernetes' own control plane on loopback. It has no kubelet, so its pods never start."""

import base64
import json
import secrets
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import trustme
import yaml
from support import free_port_pair, run, tool

CONTROLLERS = "deployment,replicaset,serviceaccount,root-ca-cert-publisher,garbagecollector"


def eventually(look: Callable[[], Any], what: str) -> Any:
    """The first answer of `look` that is not empty. A failed request counts as empty."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(URLError, ConnectionError):
            if found := look():
                return found
        time.sleep(0.2)
    raise TimeoutError(f"gave up waiting for {what}")


class ControlPlane:
    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port_pair()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex()
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        server = authority.issue_cert("127.0.0.1")
        server.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        run("openssl", "genrsa", "-out", folder / "tokens.key", "2048")
        (folder / "users.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        cluster = {"server": self.url, "certificate-authority": str(folder / "ca.pem")}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        (folder / "kubeconfig").write_text(yaml.dump(kubeconfig))
        trusting = ssl.create_default_context(cafile=folder / "ca.pem")
        self.opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trusting))

    def call(self, path: str, body: dict | None = None, method: str | None = None) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        try:
            with self.opener.open(
                Request(self.url + path, data, headers, method=method), timeout=60
            ) as answer:
                return json.load(answer)
        except HTTPError as error:
            error.add_note(error.read().decode())
            raise

    def create(self, path: str, name: str, labels: dict | None = None, **fields: Any) -> Any:
        return self.call(path, {"metadata": {"name": name, "labels": labels}} | fields)

    def helm(self, *arguments: str | Path, values: dict | None = None) -> str:
        """What Helm prints, with the server's warnings."""
        command = [tool("helm"), "--kubeconfig", self.folder / "kubeconfig", *arguments]
        command += ["--values", "-"] if values else []
        done = subprocess.run(
            command,
            env={"HOME": str(self.folder)},
            input=yaml.dump(values),
            capture_output=True,
            text=True,
            timeout=120,
        )
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout + done.stderr

    def issue_token(self, namespace: str, account: str, **spec: Any) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.call(path, {"spec": spec})["status"]["token"]

    def project(self, pod: dict, folder: Path) -> None:
        """Writes the pod's first volume from what the server holds, as a kubelet would."""
        namespace, account = pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"]
        for source in pod["spec"]["volumes"][0]["projected"]["sources"]:
            ((kind, source),) = source.items()
            if kind == "serviceAccountToken":
                owner = {"kind": "Pod", "apiVersion": "v1", "name": pod["metadata"]["name"]}
                token = self.issue_token(namespace, account, boundObjectRef=owner)
                (folder / source["path"]).write_text(token)
                continue
            path = f"/api/v1/namespaces/{namespace}/{kind.lower()}s/{source['name']}"
            data = self.call(path)["data"]
            for item in source.get("items") or [{"key": key, "path": key} for key in data]:
                text = data[item["key"]]
                content = base64.b64decode(text) if kind == "secret" else text.encode()
                (folder / item["path"]).write_bytes(content)


@contextmanager
def control_plane(folder: Path) -> Iterator[ControlPlane]:
    plane, programs = ControlPlane(folder), Path(tool("kube-apiserver")).parent
    with ExitStack() as running:

        def start(program: Path, *flags: str) -> None:
            log = running.enter_context((folder / f"{program.name}.log").open("w"))
            process = subprocess.Popen(
                [program, *flags], cwd=folder, env={}, stdout=log, stderr=log
            )
            running.enter_context(process)
            running.callback(process.kill)

        port = free_port_pair()
        etcd, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{port + 1}"
        start(
            Path(tool("etcd")),
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        start(
            programs / "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            # The Service `kubernetes` may not lead to a loopback address.
            "--endpoint-reconciler-type=none",
            f"--secure-port={plane.port}",
            "--tls-cert-file=server.pem",
            "--tls-private-key-file=server.pem",
            "--token-auth-file=users.csv",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--service-account-issuer={plane.url}",
            "--service-account-key-file=tokens.key",
            "--service-account-signing-key-file=tokens.key",
            # It would mark each node as not ready, and no kubelet would undo that.
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        discovery = "system:service-account-issuer-discovery"
        binding = f"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{discovery}"
        eventually(lambda: plane.call(binding), f"the API server, whose log is in {folder}")
        common = ["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]
        controllers = [f"--controllers={CONTROLLERS}", "--root-ca-file=ca.pem"]
        start(programs / "kube-controller-manager", *common, *controllers)
        start(programs / "kube-scheduler", *common)
        yield plane
