"""The cloud modules, applied to mocks. The real providers check each argument, and no more."""

import json
import re
import shutil
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from support import CHECKOUT, DEPLOY, GATEWAY, mount, render, run, tool, validate

MODULES = DEPLOY / "opentofu"
KEY = {"accessKeyId": "orders", "secretAccessKey": {"value": "s3cret"}}


def states_of(cloud, provider, folder):
    """The state after each run of the module's own test."""
    shutil.copytree(MODULES, folder, ignore=shutil.ignore_patterns(".terraform*"))
    # The provider is installed as NAMESPACE/name/version/platform/program, under another registry.
    platform = Path(tool(f"terraform-provider-{provider}")).parent
    mirror = folder / "mirror/registry.opentofu.org"
    link = mirror / platform.relative_to(platform.parents[3])
    link.parent.mkdir(parents=True)
    link.symlink_to(platform)
    tofu = [tool("tofu"), f"-chdir={folder / cloud}"]
    env = {"CHECKPOINT_DISABLE": "1", "HOME": str(folder)}
    run(*tofu, "init", "-no-color", f"-plugin-dir={mirror.parent}", env=env)
    events = map(json.loads, run(*tofu, "test", "-json", "-verbose", env=env).splitlines())
    return {it["@testrun"]: it["test_state"] for it in events if it["type"] == "test_state"}


def test_the_modules_are_formatted():
    run(tool("tofu"), "fmt", "-check", "-diff", "-recursive", MODULES)


@pytest.mark.parametrize(
    "cloud, provider, backends",
    [
        ("google", "google", {"pubsub", "firestore", "spanner"}),
        ("azure", "azurerm", {"servicebus", "storage", "cosmos"}),
    ],
)
def test_the_outputs_are_a_valid_configuration(cloud, provider, backends, tmp_path):
    states = states_of(cloud, provider, tmp_path / "modules")
    for name, expected in [("postgres_alone", set()), ("every_backend", backends)]:
        outputs = {key: it["value"] for key, it in states[name]["values"]["outputs"].items()}
        assert unquote(urlsplit(outputs["database_url"]).password) == "p@ss w/rd+"
        config = tomllib.loads(outputs["config"])
        assert set(config["backends"]) == expected | {"main"}
        (tmp_path / "qferry.toml").write_text(outputs["config"])
        (tmp_path / "database-url").write_text(outputs["database_url"])
        run(GATEWAY, "validate", "--config", tmp_path / "qferry.toml", env={})

        objects = render(yaml.safe_load(outputs["helm_values"]) | {"credentials": [KEY]})
        container = mount(objects, {"qferry-database": {"uri": outputs["database_url"]}}, tmp_path)
        validate(tmp_path, container)
        assert config.items() <= tomllib.loads((tmp_path / "qferry.toml").read_text()).items()
        account = objects["ServiceAccount"]["metadata"]
        pod = objects["Deployment"]["spec"]["template"]["spec"]
        assert pod["serviceAccountName"] == account["name"] == "qferry" and account["annotations"]


def test_the_google_role_has_exactly_the_permissions_that_validate_asks_for():
    granted, needed = (
        set(re.findall(r'"(pubsub\.\w+\.\w+)"', file.read_text()))
        for file in (MODULES / "google/pubsub.tf", CHECKOUT / "adapters/pubsub/src/audit.rs")
    )
    assert needed and granted == needed


def test_the_google_module_has_exactly_the_indexes_that_firestore_needs():
    created, needed = (
        [re.findall(r'"(\w+)"', columns) for columns in re.findall(pattern, file.read_text())]
        for file, pattern in [
            (MODULES / "google/firestore.tf", r"by_\w+ += (.*)"),
            (CHECKOUT / "adapters/documents/src/table/rows.rs", r'name: "by_\w+", (.*)'),
        ]
    )
    assert needed and created == needed
