"""OpenTofu with the AWS provider, on ../opentofu. $TOFU, $AWS_PROVIDER and $GATEWAY name the programs."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import boto3
import pytest


@pytest.fixture
def tofu(endpoint, prefix, tmp_path, request):
    # The provider is installed as MIRROR/host/namespace/name/version/platform/program, so `init` needs no network.
    mirror = Path(os.environ["AWS_PROVIDER"]).parents[5]
    for name in ("provider.tf", request.param):
        shutil.copy(Path(__file__).parents[1] / "opentofu" / name, tmp_path)
    environment = {
        **os.environ,
        "CHECKPOINT_DISABLE": "1",
        "TF_INPUT": "0",
        "TF_VAR_endpoint": endpoint,
        "TF_VAR_access_key": os.environ["AWS_ACCESS_KEY_ID"],
        "TF_VAR_secret_key": os.environ["AWS_SECRET_ACCESS_KEY"],
        "TF_VAR_prefix": prefix,
    }

    def tofu(*arguments):
        command = [os.environ["TOFU"], *arguments, "-no-color"]
        return subprocess.run(command, check=False, cwd=tmp_path, env=environment, timeout=600).returncode

    assert tofu("init", f"-plugin-dir={mirror}") == 0
    return tofu


@pytest.mark.parametrize("tofu", ["main.tf"], indirect=True)
def test_queues_are_applied_without_drift_and_destroyed(tofu, sqs, prefix):
    assert tofu("apply", "-auto-approve") == 0
    urls = sqs.list_queues(QueueNamePrefix=prefix)["QueueUrls"]
    dead, jobs, orders = (sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"] for url in urls)
    assert json.loads(jobs["RedrivePolicy"]) == {"deadLetterTargetArn": dead["QueueArn"], "maxReceiveCount": 3}
    assert sqs.list_queue_tags(QueueUrl=urls[1])["Tags"] == {"team": "billing"}
    assert (orders["FifoQueue"], orders["DeduplicationScope"]) == ("true", "messageGroup")
    assert json.loads(orders["Policy"])["Statement"][0]["Sid"] == "partner"

    assert tofu("plan", "-detailed-exitcode") == 0, "the second plan is not empty"

    assert tofu("destroy", "-auto-approve") == 0
    assert "QueueUrls" not in sqs.list_queues(QueueNamePrefix=prefix)


@pytest.mark.parametrize("tofu", ["topics.tf"], indirect=True)
def test_topics_are_applied_without_drift_and_destroyed(tofu, connect, sqs, prefix):
    sns = connect("sns")

    def topics():
        return sorted(it["TopicArn"] for it in sns.list_topics()["Topics"] if prefix in it["TopicArn"])

    assert tofu("apply", "-auto-approve") == 0
    events, ledger = topics()
    assert sns.get_topic_attributes(TopicArn=events)["Attributes"]["KmsMasterKeyId"] == "alias/payments"
    assert sns.get_topic_attributes(TopicArn=ledger)["Attributes"]["FifoTopic"] == "true"
    (subscription,) = sns.list_subscriptions_by_topic(TopicArn=events)["Subscriptions"]
    attributes = sns.get_subscription_attributes(SubscriptionArn=subscription["SubscriptionArn"])["Attributes"]
    assert json.loads(attributes["RedrivePolicy"])["deadLetterTargetArn"].endswith("undelivered")
    small, large = (json.dumps({"order": {"total": total}}) for total in (5, 500))
    for message in (small, large):
        sns.publish(TopicArn=events, Message=message)
    url = sqs.get_queue_url(QueueName=prefix + "large")["QueueUrl"]
    received = sqs.receive_message(QueueUrl=url, WaitTimeSeconds=20, MaxNumberOfMessages=10)
    assert [message["Body"] for message in received["Messages"]] == [large]

    assert tofu("plan", "-detailed-exitcode") == 0, "the second plan is not empty"

    assert tofu("destroy", "-auto-approve") == 0
    assert topics() == []


class TestTwoAccounts:
    @pytest.fixture
    def endpoint(self, tmp_path):
        config = Path(__file__).parents[1] / "opentofu" / "accounts.toml"
        serve = ["serve", "--listen", "127.0.0.1:0", "--data-dir", tmp_path / "data", "--config", config]
        with subprocess.Popen([os.environ["GATEWAY"], *serve], env={}, stdout=subprocess.PIPE, text=True) as gateway:
            yield gateway.stdout.readline().removeprefix("listening on ").strip()
            gateway.terminate()

    @pytest.mark.parametrize("tofu", ["accounts.tf"], indirect=True)
    def test_a_topic_feeds_a_queue_of_another_account_without_drift(self, tofu, endpoint):
        def client(service, key, region):
            keys = {"aws_access_key_id": key, "aws_secret_access_key": f"{key}-secret"}
            return boto3.client(service, endpoint_url=endpoint, region_name=region, **keys)

        assert tofu("apply", "-auto-approve") == 0
        sns, sqs = client("sns", "shop", "us-east-1"), client("sqs", "billing", "eu-west-1")
        sns.publish(TopicArn="arn:aws:sns:us-east-1:111111111111:orders", Message="paid")
        received = sqs.receive_message(QueueUrl=f"{endpoint}/222222222222/orders", WaitTimeSeconds=20)
        assert [message["Body"] for message in received["Messages"]] == ["paid"]

        assert tofu("plan", "-detailed-exitcode") == 0, "the second plan is not empty"

        assert tofu("destroy", "-auto-approve") == 0
        assert "QueueUrls" not in sqs.list_queues()


@pytest.mark.parametrize("tofu", ["triggers.tf"], indirect=True)
def test_a_mapping_is_applied_and_changed_without_drift_and_destroyed(tofu, connect, prefix):
    def mappings():
        source = f"arn:aws:sqs:us-east-1:000000000000:{prefix}uploads"
        return connect("lambda").list_event_source_mappings(EventSourceArn=source)["EventSourceMappings"]

    for changed, expected in [("false", ("Enabled", 100, True)), ("true", ("Disabled", 10, False))]:
        assert tofu("apply", "-auto-approve", f"-var=changed={changed}") == 0
        assert [(it["State"], it["BatchSize"], "FilterCriteria" in it) for it in mappings()] == [expected]
        assert tofu("plan", "-detailed-exitcode", f"-var=changed={changed}") == 0, "the second plan is not empty"

    assert tofu("destroy", "-auto-approve") == 0
    assert mappings() == []
