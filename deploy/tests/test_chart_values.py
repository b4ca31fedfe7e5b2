"""What the chart's values render, and which values it refuses."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from secrets import token_hex
from urllib.request import Request, urlopen

import pytest
import yaml
from conftest import Gateway
from support import CHART, CHECKOUT, LEAST, PRODUCTION, mount, render, validate

MONITORED = {"adminToken": {"value": "sesame"}, "metrics": {"podMonitor": {"enabled": True}}}
ADMIN_TLS = {"allow_anonymous": True, "admin_tls": {"cert_file": "crt", "key_file": "key"}}
REPLICAS = {
    "matchLabels": {"app.kubernetes.io/name": "qferry", "app.kubernetes.io/instance": "shop"}
}


def pod_of(objects: dict) -> dict:
    return objects["Deployment"]["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    "values, complaint",
    [
        ({"replicaCount": 7}, "replicaCount"),
        ({"image": {"name": "qferry"}}, "name"),
        ({"image": {"digest": "abc"}}, "digest"),
        ({"image": {"tag": 1.10}}, "tag"),
        ({"adminToken": {"value": 12345678}}, "adminToken"),
        ({"secretFiles": {"ca": {"secretName": "ca", "key": "ca"}}}, "secretName"),
        ({"roles": [{"name": "a", "subjects": ["b"], "alow": []}]}, "alow"),
        ({"networkPolicy": {"clients": [{"podSelector": {"app": "shop"}}]}}, "app"),
        ({"ingress": {"enabled": "false"}}, "enabled"),
        ({"cloudnativepg": {"backup": {"schedule": "0 3 * * *"}}}, "schedule"),
    ],
)
def test_the_schema_names_an_unknown_key_or_a_wrong_value(values: dict, complaint: str) -> None:
    with pytest.raises(RuntimeError, match=rf"(?s)specifications of the schema.*\b{complaint}\b"):
        render(LEAST | values)


@pytest.mark.parametrize(
    "values, complaint",
    [
        ({"metrics": {"podMonitor": {"enabled": True}}}, "set adminToken"),
        ({"metrics": {"service": {"enabled": True}}}, "set adminToken"),
        ({"adminReadToken": {"value": "look"}}, "needs an adminToken"),
        (MONITORED | {"config": ADMIN_TLS}, "set metrics.podMonitor.tlsConfig"),
        ({"ingress": {"enabled": True}}, "set ingress.host"),
        ({"cloudnativepg": {"backup": {"objectStore": "s3"}}}, "needs cloudnativepg.enabled"),
        ({"autoscaling": {"enabled": True, "maxReplicas": 2}}, "minReplicas is above"),
        ({"autoscaling": {"enabled": True}, "resources": None}, "needs resources.requests.cpu"),
    ],
)
def test_values_that_cannot_work_together_are_refused(values: dict, complaint: str) -> None:
    with pytest.raises(RuntimeError, match=complaint):
        render(LEAST | values)


def test_roles_and_credentials_take_the_keys_that_the_gateway_does() -> None:
    gateway = json.loads((CHECKOUT / "schemas/config.schema.json").read_text())
    chart = json.loads((CHART / "values.schema.json").read_text())

    def keys(schema: dict, name: str) -> set[str]:
        item = schema["properties"][name]["items"]
        if "$ref" in item:
            item = schema["$defs"][item["$ref"].split("/")[-1]]
        return set(item["properties"])

    assert keys(chart, "roles") == keys(gateway, "roles")
    renamed = {"access_key_id", "secret_access_key", "secret_access_key_file"}
    passed_on = keys(chart, "credentials") - {"accessKeyId", "secretAccessKey"}
    assert passed_on == keys(gateway, "credentials") - renamed


def test_nothing_optional_is_made_by_default() -> None:
    # A parent chart passes these two keys.
    objects = render(LEAST | {"global": {"team": "shop"}, "enabled": True})
    kinds = "ConfigMap Deployment PodDisruptionBudget Secret Service ServiceAccount"
    assert sorted(objects) == kinds.split()
    assert objects["Deployment"]["spec"]["replicas"] == 3


def test_settings_for_production_reach_their_objects() -> None:
    objects = render(PRODUCTION)
    pod = pod_of(objects)
    (container,) = pod["containers"]
    assert container["image"].endswith("@" + PRODUCTION["image"]["digest"])
    assert (pod["affinity"], pod["priorityClassName"]) == (PRODUCTION["affinity"], "queues")
    (zones,) = PRODUCTION["topologySpreadConstraints"]
    assert pod["topologySpreadConstraints"] == [zones | {"labelSelector": REPLICAS}]
    assert container["env"][-1:] == PRODUCTION["extraEnv"]
    assert container["envFrom"] == PRODUCTION["extraEnvFrom"]
    assert container["volumeMounts"][1:] == PRODUCTION["extraVolumeMounts"]
    assert pod["volumes"][1:] == PRODUCTION["extraVolumes"]

    scaler = objects["HorizontalPodAutoscaler"]["spec"]
    assert "replicas" not in objects["Deployment"]["spec"]
    assert scaler["scaleTargetRef"]["name"] == objects["Deployment"]["metadata"]["name"]
    assert (scaler["minReplicas"], scaler["maxReplicas"]) == (3, 6)

    service, ingress = objects["Service"], objects["Ingress"]["spec"]
    assert service["metadata"]["annotations"] == PRODUCTION["service"]["annotations"]
    assert service["spec"]["loadBalancerSourceRanges"] == ["10.0.0.0/8"]
    assert ingress["tls"] == [{"hosts": ["sqs.example"], "secretName": "sqs-tls"}]
    assert ingress["rules"][0]["http"]["paths"][0]["backend"]["service"] == {
        "name": service["metadata"]["name"],
        "port": {"name": service["spec"]["ports"][0]["name"]},
    }
    (scraped,) = objects["metrics Service"]["spec"]["ports"]
    assert {"name": scraped["targetPort"], "containerPort": 9325} in container["ports"]


def test_overrides_replace_only_what_they_name() -> None:
    peers = {"name": "QFERRY_PEER_LISTEN", "value": "[$(POD_IP)]:9326"}
    values = {
        "image": {"tag": 20270101},
        "podSecurityContext": {"runAsUser": None, "fsGroup": None},
        "securityContext": {"readOnlyRootFilesystem": False},
        "serviceAccount": {"create": False, "name": "ours"},
        "extraEnv": [peers],
    }
    objects = render(LEAST | values)
    pod = pod_of(objects)
    (container,) = pod["containers"]
    assert container["image"] == "qferry:20270101"
    assert set(pod["securityContext"]) == {"runAsNonRoot", "seccompProfile"}
    assert container["securityContext"]["readOnlyRootFilesystem"] is False
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert pod["serviceAccountName"] == "ours" and "ServiceAccount" not in objects
    assert container["env"][0]["name"] == "POD_IP" and container["env"][1:] == [peers]


def test_the_network_policy_opens_each_port_only_to_those_named() -> None:
    def admitted(policy: dict) -> dict:
        return {rule["ports"][0]["port"]: rule["from"] for rule in policy["ingress"]}

    replicas = [{"podSelector": REPLICAS}]
    closed = render(LEAST | {"networkPolicy": {"enabled": True, "clients": []}})
    assert admitted(closed["NetworkPolicy"]["spec"]) == {9326: replicas}
    assert closed["NetworkPolicy"]["spec"]["policyTypes"] == ["Ingress"]

    given, policy = PRODUCTION["networkPolicy"], render(PRODUCTION)["NetworkPolicy"]["spec"]
    assert admitted(policy) == {9324: [{"podSelector": {}}], 9325: given["admins"], 9326: replicas}
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert [rule["ports"][0]["port"] for rule in policy["egress"]] == [9326, 53, 5432]


@pytest.mark.parametrize(
    "tokens, key",
    [({}, "admin-token"), ({"adminReadToken": {"existingSecret": "admin", "key": "k"}}, "k")],
)
def test_the_pod_monitor_names_the_least_token_that_opens_the_metrics(
    tokens: dict, key: str, database_url: str, serve: Callable[..., Gateway], tmp_path: Path
) -> None:
    monitor = {"podMonitor": {"enabled": True, "labels": {"release": "prometheus"}}}
    values = MONITORED | tokens | {"databaseUrl": {"value": database_url}, "metrics": monitor}
    objects = render(LEAST | values)
    secrets = {"admin": {"k": "look"}, "shop-qferry": objects["Secret"]["stringData"]}
    container = mount(objects, secrets, tmp_path)
    assert objects["PodMonitor"]["metadata"]["labels"]["release"] == "prometheus"
    assert objects["PodMonitor"]["spec"]["selector"] == REPLICAS
    (endpoint,) = objects["PodMonitor"]["spec"]["podMetricsEndpoints"]
    assert {"name": endpoint["port"], "containerPort": 9325} in container["ports"]
    source = endpoint["authorization"]["credentials"]
    assert source["key"] == key and "scheme" not in endpoint
    headers = {"Authorization": f"Bearer {secrets[source['name']][source['key']]}"}
    assert b"qferry_connections" in urlopen(Request(serve().metrics_url, headers=headers)).read()


def test_the_pod_monitor_follows_the_admin_listener_to_https() -> None:
    monitor = {"enabled": True, "tlsConfig": {"serverName": "qferry.example"}}
    objects = render(LEAST | MONITORED | {"config": ADMIN_TLS, "metrics": {"podMonitor": monitor}})
    (endpoint,) = objects["PodMonitor"]["spec"]["podMetricsEndpoints"]
    assert (endpoint["scheme"], endpoint["tlsConfig"]) == ("https", monitor["tlsConfig"])


def test_cloudnativepg_archives_to_the_object_store_and_schedules_backups() -> None:
    resources = {"requests": {"memory": "2Gi"}}
    database = {"enabled": True, "resources": resources, "backup": {"objectStore": "s3"}}
    objects = render({"cloudnativepg": database, "config": {"allow_anonymous": True}})
    cluster, backup = objects["Cluster"], objects["ScheduledBackup"]["spec"]
    (plugin,) = cluster["spec"]["plugins"]
    assert cluster["spec"]["resources"] == resources
    assert plugin["isWALArchiver"] and plugin["parameters"] == {"barmanObjectName": "s3"}
    assert backup["cluster"]["name"] == cluster["metadata"]["name"]
    assert backup["pluginConfiguration"]["name"] == plugin["name"]


def test_each_example_of_the_guide_gives_a_valid_configuration(tmp_path: Path) -> None:
    page = (CHECKOUT / "docs/kubernetes.md").read_text()
    first, *additions = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL))
    contents = defaultdict(lambda: token_hex(32), uri="postgres://db.invalid/q")
    names = ["qferry-database", "orders-key", "qferry-encryption", "qferry-admin"]
    names += ["kube-root-ca.crt", "shop-qferry-db-app", "shop-qferry-db-ca"]
    assert additions
    for addition in additions:
        objects = render(first | addition)
        validate(tmp_path, mount(objects, dict.fromkeys(names, contents), tmp_path))
