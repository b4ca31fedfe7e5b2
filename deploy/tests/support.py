"""Running the checkout's programs, and standing in for Helm and the kubelet."""

import atexit
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import boto3
import yaml

DEPLOY = Path(__file__).resolve().parent.parent
CHECKOUT = DEPLOY.parent
CHART = DEPLOY / "helm/qferry"
GATEWAY = CHECKOUT / "target/debug/qferry"
LEAST = {"databaseUrl": {"value": "postgres://db.invalid/q"}, "config": {"allow_anonymous": True}}
PRODUCTION = yaml.safe_load((DEPLOY / "tests/production.yaml").read_text())


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)
    return done.stdout.strip()


def tool(name):
    return run(CHECKOUT / "scripts/tool", name)


def free_port_pair():
    """A free port whose successor is free too, for a listener and its admin listener.

    Both stay reserved until this process ends, in the way of `conformance/servers/src/port.rs`.
    """
    for _ in range(100):
        with ExitStack() as held, suppress(OSError):
            first, second = (held.enter_context(socket.socket()) for _ in range(2))
            first.bind(("127.0.0.1", 0))
            port = first.getsockname()[1]
            second.bind(("127.0.0.1", port + 1))
            for holder in first, second:
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            atexit.register(held.pop_all().close)
            return port
    raise RuntimeError("there are no free ports")


def client(url, key, secret, service="sqs"):
    credentials = {"aws_access_key_id": key, "aws_secret_access_key": secret}
    return boto3.client(service, endpoint_url=url, region_name="us-east-1", **credentials)


def round_trip(sqs, name):
    queue = sqs.create_queue(QueueName=name)["QueueUrl"]
    sqs.send_message(QueueUrl=queue, MessageBody="hello")
    return sqs.receive_message(QueueUrl=queue)["Messages"][0]["Body"]


def render(values):
    """The chart's objects by kind. The metrics Service is under "metrics Service"."""
    given = {"input": yaml.dump(values)}
    flags = [CHART, "--values", "-", "--kube-version", "1.30.0"]
    manifests = run(tool("helm"), "template", "shop", *flags, **given)
    run(tool("helm"), "lint", "--strict", *flags, **given)
    objects = {}
    for one in filter(None, yaml.safe_load_all(manifests)):
        component = one["metadata"].get("labels", {}).get("app.kubernetes.io/component", "")
        objects[f"{component} {one['kind']}".strip()] = one
    return objects


def mount(objects, existing_secrets, folder):
    """Writes the pod's volume as the kubelet would."""
    secrets = dict(existing_secrets)
    if secret := objects.get("Secret"):
        secrets[secret["metadata"]["name"]] = secret["stringData"]
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    config, *others = pod["volumes"][0]["projected"]["sources"]
    assert config["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    for name, text in objects["ConfigMap"]["data"].items():
        (folder / name).write_text(text)
    for source in others:
        if token := source.get("serviceAccountToken"):
            (folder / token["path"]).write_text("the pod's token")
            continue
        source = source.get("secret") or source["configMap"]
        for item in source["items"]:
            (folder / item["path"]).write_text(secrets[source["name"]][item["key"]])
    return pod["containers"][0]


def variables(container, folder):
    """The container's variables, for a volume that is mounted at `folder` on this machine."""
    volume = container["volumeMounts"][0]["mountPath"]
    return {
        one["name"]: one["value"].replace("$(POD_IP)", "127.0.0.1").replace(volume, str(folder))
        for one in container["env"]
        if "value" in one
    }


def validate(folder, container, *flags):
    """Checks a mounted configuration, with the container's variables."""
    env = variables(container, folder)
    return run(GATEWAY, "validate", "--config", folder / "qferry.toml", *flags, env=env)
