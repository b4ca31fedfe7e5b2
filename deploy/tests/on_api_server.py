"""Installs and upgrades the chart on a real API server, under the restricted Pod Security level.

Pytest collects this file only when it is named: deploy/tests/run on_api_server.py
"""

import base64
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.request import urlopen

import boto3
import pytest
from botocore.exceptions import ClientError
from conftest import Gateway
from control_plane import ControlPlane, control_plane, eventually
from support import CHART, CHECKOUT, LEAST, PRODUCTION, client, round_trip, run, variables

RELEASE = "cda30f4"
ZONE = "topology.kubernetes.io/zone"
# Without the spread, the scheduler would prefer the large nodes of `a`. The affinity rules out `d`.
NODES = {"a1": "64", "a2": "64", "a3": "64", "b1": "2", "c1": "2", "d1": "64"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ControlPlane]:
    with control_plane(tmp_path_factory.mktemp("cluster")) as cluster:
        for name, cores in NODES.items():
            labels = {ZONE: name[0], "kubernetes.io/hostname": name}
            room = {"cpu": cores, "memory": f"{cores}Gi", "pods": "100"}
            cluster.create("/api/v1/nodes", name, labels, status={"allocatable": room})
        cluster.create("/apis/scheduling.k8s.io/v1/priorityclasses", "queues", value=1000)
        yield cluster


def restricted_namespace(cluster: ControlPlane, name: str) -> str:
    levels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    cluster.create("/api/v1/namespaces", name, levels)
    return f"/api/v1/namespaces/{name}"


def deploy(
    cluster: ControlPlane, namespace: str, values: dict | None, *flags: str, chart: Path = CHART
) -> None:
    command = ["upgrade", "--install", "qferry", chart, "--namespace", namespace, *flags]
    output = cluster.helm(*command, values=values)
    # The server only warns of an unknown field, or of a template that Pod Security would refuse.
    if "warning" in output.lower():
        raise RuntimeError(output)


def deployment(cluster: ControlPlane, namespace: str) -> dict:
    return cluster.call(f"/apis/apps/v1/namespaces/{namespace}/deployments/qferry")


def scheduled_pods(cluster: ControlPlane, namespace: str, count: int) -> list[dict]:
    """Waits for `count` pods of the Deployment's present template to be admitted and given a node."""
    wanted = deployment(cluster, namespace)["spec"]["template"]["metadata"]["annotations"]

    def look() -> list[dict]:
        pods = [
            pod
            for pod in cluster.call(f"/api/v1/namespaces/{namespace}/pods")["items"]
            if pod["metadata"]["annotations"] == wanted and "nodeName" in pod["spec"]
        ]
        return pods if len(pods) >= count else []

    return eventually(look, f"{count} pods in {namespace}")


def start(cluster: ControlPlane, pod: dict, folder: Path, serve: Callable[..., Gateway]) -> str:
    """Runs the gateway with the pod's files and variables, and returns its URL once it passes the pod's probes."""
    cluster.project(pod, folder)
    (container,) = pod["spec"]["containers"]
    url = serve(variables(container, folder)).url
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert urlopen(url + container[probe]["httpGet"]["path"]).status == 200
    return url


def test_a_workload_assumes_a_role_with_a_token_that_the_server_issued(
    cluster: ControlPlane,
    database_url: str,
    serve: Callable[..., Gateway],
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    shop = restricted_namespace(cluster, "shop")
    uri = base64.b64encode(database_url.encode()).decode()
    cluster.create(f"{shop}/secrets", "database", data={"uri": uri})
    for account in ("orders", "payroll"):
        cluster.create(f"{shop}/serviceaccounts", account)
    deploy(cluster, "shop", PRODUCTION | {"clusterIssuer": cluster.url, "autoscaling": {}})
    pods = scheduled_pods(cluster, "shop", 3)
    assert sorted(pod["spec"]["nodeName"][0] for pod in pods) == ["a", "b", "c"]
    assert {pod["spec"]["priority"] for pod in pods} == {1000}

    (working := tmp_path / "working").mkdir()
    monkeypatch.chdir(working)
    url = start(cluster, pods[0], tmp_path, serve)

    def assume(account: str, audience: str) -> dict:
        return client(url, "unused", "unused", "sts").assume_role_with_web_identity(
            RoleArn="arn:aws:iam::000000000000:role/orders-worker",
            RoleSessionName="pod",
            WebIdentityToken=cluster.issue_token("shop", account, audiences=[audience]),
        )["Credentials"]

    session = assume("orders", "sts.amazonaws.com")
    keys = session["AccessKeyId"], session["SecretAccessKey"], session["SessionToken"]
    sqs = boto3.Session(*keys, region_name="eu-west-1").client("sqs", endpoint_url=url)
    assert round_trip(sqs, "orders") == "hello"
    attributes = sqs.get_queue_attributes(QueueUrl="orders", AttributeNames=["QueueArn"])
    assert ":eu-west-1:" in attributes["Attributes"]["QueueArn"]
    with pytest.raises(ClientError, match="AccessDenied"):
        round_trip(sqs, "payroll")
    with pytest.raises(ClientError, match="AccessDenied"):
        assume("payroll", "sts.amazonaws.com")
    with pytest.raises(ClientError, match="InvalidIdentityToken"):
        assume("orders", "another-service")
    # In the pod, the root file system is read-only.
    assert not list(working.iterdir())


def test_the_released_chart_upgrades_with_its_values(
    cluster: ControlPlane, database_url: str, serve: Callable[..., Gateway], tmp_path: Path
) -> None:
    run("git", "archive", "--output", tmp_path / "chart.tar", RELEASE, "deploy/helm", cwd=CHECKOUT)
    run("tar", "-xf", "chart.tar", cwd=tmp_path)
    namespace = restricted_namespace(cluster, "upgraded")
    key = {"accessKeyId": "orders", "secretAccessKey": {"value": "s3cret"}}
    values = {"databaseUrl": {"value": database_url}, "credentials": [key], "replicas": 2}
    deploy(cluster, "upgraded", values, chart=tmp_path / "deploy/helm/qferry")
    scheduled_pods(cluster, "upgraded", 2)

    with pytest.raises(RuntimeError, match="use --reset-then-reuse-values"):
        deploy(cluster, "upgraded", None, "--reuse-values")
    added = {"config": {"queues": [{"name": "orders.fifo"}]}}
    deploy(cluster, "upgraded", added, "--reset-then-reuse-values")
    # No pod ever gets ready here, so the rollout stops at its first new one.
    (pod,) = scheduled_pods(cluster, "upgraded", 1)
    sqs = client(start(cluster, pod, tmp_path, serve), "orders", "s3cret")
    assert sqs.get_queue_url(QueueName="orders.fifo")["QueueUrl"].endswith("/orders.fifo")

    cluster.helm("rollback", "qferry", "--namespace", "upgraded")
    config = cluster.call(f"{namespace}/configmaps/qferry")["data"]["qferry.toml"]
    assert "queues" not in tomllib.loads(config)


def test_an_upgrade_keeps_the_replicas_that_an_autoscaler_chose(cluster: ControlPlane) -> None:
    restricted_namespace(cluster, "scaled")
    deploy(cluster, "scaled", LEAST | {"replicas": 4})
    values = LEAST | {"autoscaling": PRODUCTION["autoscaling"]}
    deploy(cluster, "scaled", values)
    assert deployment(cluster, "scaled")["spec"]["replicas"] == 4

    path = "/apis/apps/v1/namespaces/scaled/deployments/qferry/scale"
    cluster.call(path, {"metadata": {"name": "qferry"}, "spec": {"replicas": 5}}, "PUT")
    deploy(cluster, "scaled", values | {"podLabels": {"team": "shop"}})
    assert deployment(cluster, "scaled")["spec"]["replicas"] == 5


def test_the_namespace_does_refuse_a_pod_that_is_not_restricted(cluster: ControlPlane) -> None:
    namespace = restricted_namespace(cluster, "refused")
    with pytest.raises(RuntimeError, match="would violate PodSecurity"):
        deploy(cluster, "refused", LEAST | {"securityContext": {"allowPrivilegeEscalation": True}})

    def refusals() -> list[dict]:
        events = cluster.call(f"{namespace}/events")["items"]
        return [event for event in events if "violates PodSecurity" in event["message"]]

    eventually(refusals, "a refusal")
    assert cluster.call(f"{namespace}/pods")["items"] == []
