"""The alert rules and the dashboard, under promtool and against a gateway's own series."""

import json
import re
from urllib.request import urlopen

import pytest
import yaml
from support import CHECKOUT, DEPLOY, client, round_trip, run, tool

MONITORING = DEPLOY / "monitoring"
RULES = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


def test_each_alert_fires_when_it_should():
    run(tool("promtool"), "test", "rules", MONITORING / "alerts.test.yaml")
    tested = re.findall(r"alertname: (\w+)", (MONITORING / "alerts.test.yaml").read_text())
    assert set(tested) == {rule["alert"] for rule in RULES}


def test_the_dashboards_queries_parse(tmp_path):
    queries = (query.replace("$__rate_interval", "1m") for query in QUERIES)
    rules = [{"record": f"panel:{at}", "expr": query} for at, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [{"name": "all", "rules": rules}]}))
    run(tool("promtool"), "check", "rules", tmp_path / "rules.yaml")


def test_every_series_that_is_used_exists_and_is_documented(serve, tmp_path):
    arn = "arn:aws:sqs:us-east-1:000000000000:dead"
    card = CHECKOUT / "gateway/tests/conformance/cards"
    (tmp_path / "qferry.toml").write_text(f"""
        data_dir = 'data'
        profiles_dir = '{card}'
        routes = [{{ match = 'bare', backend = 'local', profile = 'bare-classic' }},
                  {{ match = '*', backend = 'local' }}]
        topics = [{{ name = 't' }}]
        functions = [{{ name = 'f', url = 'http://127.0.0.1:1' }}]
        triggers = [{{ queue = 'source', function = 'f' }}]
        [[queues]]
        name = 'dead'
        [[queues]]
        name = 'source'
        attributes.RedrivePolicy = {{ deadLetterTargetArn = '{arn}', maxReceiveCount = 1 }}
    """)
    gateway = serve()
    sqs, sns = (client(gateway.url, "any", "any", service) for service in ("sqs", "sns"))
    round_trip(sqs, "q")
    sns.publish(TopicArn=sns.create_topic(Name="t")["TopicArn"], Message="1")
    with pytest.raises(sqs.exceptions.UnsupportedOperation):
        sqs.create_queue(QueueName="bare", Attributes={"DelaySeconds": "900"})

    used = " ".join(QUERIES + [rule["expr"] for rule in RULES])
    scraped = urlopen(gateway.metrics_url).read().decode()
    series = set(re.findall(r"^qferry_\w+", scraped, re.MULTILINE))
    # Only a cloud backend has levels, so the Pub/Sub adapter's tests look for that series.
    assert set(re.findall(r"qferry_\w+", used)) - {"qferry_backend_level"} <= series
    documented = re.findall(r"`(qferry_\w+)`", (CHECKOUT / "docs/monitoring.md").read_text())
    assert {re.sub("_(bucket|count|sum)$", "", name) for name in series} <= set(documented)
