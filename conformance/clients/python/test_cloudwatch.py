"""boto3 on CloudWatch, in each protocol that it can speak. A first point takes up to a minute."""

import os
from datetime import UTC, datetime, timedelta

import botocore.args
import pytest
from botocore.exceptions import ClientError
from servers import gateway

CONTENT_TYPES = {"query": "text/xml", "json": "application/x-amz-json", "smithy-rpc-v2-cbor": "application/cbor"}


@pytest.fixture(scope="module")
def endpoint():
    key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    config = f"""
        queues = [{{ name = 'jobs' }}, {{ name = 'copies' }}]
        topics = [{{ name = 'events', subscriptions = [{{ protocol = 'sqs', endpoint = 'copies' }}] }}]
        [[credentials]]
        access_key_id = '{key}'
        secret_access_key = '{secret}'
        [[credentials]]
        access_key_id = 'scaler'
        secret_access_key = '{secret}'
        allow = [{{ actions = ['cloudwatch:GetMetricData', 'cloudwatch:ListMetrics'], resources = ['jobs'] }}]
    """
    with gateway(config) as server:
        yield server.url


@pytest.fixture(scope="module")
def traffic(connect):
    sqs = connect("sqs")
    assert "Messages" not in sqs.receive_message(QueueUrl="jobs")
    for body in ("1", "22", "333333"):
        sqs.send_message(QueueUrl="jobs", MessageBody=body)
    first, _ = sqs.receive_message(QueueUrl="jobs", MaxNumberOfMessages=2, VisibilityTimeout=900)["Messages"]
    sqs.delete_message(QueueUrl="jobs", ReceiptHandle=first["ReceiptHandle"])
    connect("sns").publish(TopicArn="arn:aws:sns:us-east-1:000000000000:events", Message="four")


@pytest.fixture(params=CONTENT_TYPES)
def cloudwatch(connect, monkeypatch, request):
    monkeypatch.setattr(botocore.args, "PRIORITY_ORDERED_SUPPORTED_PROTOCOLS", (request.param,), raising=False)
    monkeypatch.setattr("botocore.model.PRIORITY_ORDERED_SUPPORTED_PROTOCOLS", (request.param,), raising=False)
    client = connect("cloudwatch")
    headers = client.list_metrics()["ResponseMetadata"]["HTTPHeaders"]
    assert headers["content-type"].startswith(CONTENT_TYPES[request.param])
    return client


def metric(name, of):
    namespace, dimension = ("AWS/SNS", "TopicName") if of == "events" else ("AWS/SQS", "QueueName")
    return {"Namespace": namespace, "MetricName": name, "Dimensions": [{"Name": dimension, "Value": of}]}


def last_minutes():
    return {"StartTime": datetime.now(UTC) - timedelta(minutes=30), "EndTime": datetime.now(UTC)}


def read(cloudwatch, wanted):
    stats = [{"Metric": metric(name, of), "Period": 3600, "Stat": stat} for of, name, stat in wanted]
    queries = [{"Id": f"m{at}", "MetricStat": stat, "ReturnData": True} for at, stat in enumerate(stats)]
    return cloudwatch.get_metric_data(MetricDataQueries=queries, **last_minutes())["MetricDataResults"]


@pytest.mark.usefixtures("traffic")
def test_the_metrics_are_what_happened(cloudwatch, wait_until):
    expected = {
        ("jobs", "NumberOfMessagesSent", "Sum"): 3,
        ("jobs", "NumberOfMessagesReceived", "Sum"): 2,
        ("jobs", "NumberOfMessagesDeleted", "Sum"): 1,
        ("jobs", "NumberOfEmptyReceives", "Sum"): 1,
        ("jobs", "ApproximateNumberOfMessagesVisible", "Maximum"): 1,
        ("jobs", "ApproximateNumberOfMessagesNotVisible", "Maximum"): 1,
        ("jobs", "ApproximateNumberOfMessagesDelayed", "Maximum"): 0,
        ("copies", "NumberOfMessagesSent", "Sum"): 1,
        ("events", "NumberOfMessagesPublished", "Sum"): 1,
        ("events", "NumberOfNotificationsDelivered", "Sum"): 1,
        ("events", "PublishSize", "Average"): 4,
    }
    values = [[value] for value in expected.values()]
    wait_until("the points are there", lambda: [it["Values"] for it in read(cloudwatch, expected)] == values, 130)
    (time,) = read(cloudwatch, expected)[0]["Timestamps"]
    assert abs(time - last_minutes()["StartTime"]) < timedelta(seconds=65)

    statistics = {"SampleCount": 3, "Sum": 9, "Average": 3, "Minimum": 1, "Maximum": 6}
    asked = metric("SentMessageSize", "jobs") | last_minutes()
    (point,) = cloudwatch.get_metric_statistics(**asked, Period=3600, Statistics=list(statistics))["Datapoints"]
    assert point == statistics | {"Unit": "Bytes", "Timestamp": point["Timestamp"]}


def test_listing_and_errors(cloudwatch):
    wanted = metric("PublishSize", "events")
    assert cloudwatch.list_metrics(**wanted)["Metrics"] == [wanted]
    assert cloudwatch.list_metrics(Namespace="AWS/EC2", Dimensions=[])["Metrics"] == []
    assert len(read(cloudwatch, [("missing", "SentMessageSize", "Sum")] * 500)) == 500
    with pytest.raises(ClientError, match="ValidationError.*metric math"):
        cloudwatch.get_metric_data(MetricDataQueries=[{"Id": "e", "Expression": "1"}], **last_minutes())
    with pytest.raises(cloudwatch.exceptions.InvalidParameterValueException):
        cloudwatch.get_metric_statistics(**wanted, **last_minutes(), Period=61, Statistics=["Sum"])


def test_a_key_reads_only_what_its_rules_name(connect):
    scaler = connect("cloudwatch", "scaler")
    assert {it["Dimensions"][0]["Value"] for it in scaler.list_metrics()["Metrics"]} == {"jobs"}
    assert read(scaler, [("jobs", "SentMessageSize", "Sum")])[0]["StatusCode"] == "Complete"
    with pytest.raises(ClientError, match="AccessDenied.*copies"):
        read(scaler, [("copies", "SentMessageSize", "Sum")])
    with pytest.raises(ClientError, match="AccessDenied"):
        scaler.get_metric_statistics(
            **metric("SentMessageSize", "jobs"), **last_minutes(), Period=60, Statistics=["Sum"]
        )
