"""Unchanged handlers behind real runtimes, and boto3 on event source mappings. $RIE is AWS's emulator."""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from botocore.exceptions import ClientError
from servers import free_ports, gateway, serving

HERE = Path(__file__).parent
ARN = "arn:aws:sqs:us-east-1:000000000000:"
RULES = {
    "consumer": "{ actions = ['sqs:*', 'lambda:*Mapping*'], resources = ['*'] }",
    "invoker": "{ actions = ['lambda:*'], resources = ['*'] }",
    "user": "{ actions = ['sqs:*', 'lambda:Invoke*'], resources = ['*'] }",
    "team": "{ actions = ['lambda:*'], resources = ['fifo'] }, { actions = ['sqs:*'], resources = ['t*'] }",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("functions")


@pytest.fixture(scope="module")
def endpoint(folder):
    with ExitStack() as running:

        def start(name, command, port):
            (folder / name).mkdir()
            own = {
                "WITNESS": str(folder / name / "witness"),
                "PYTHONPATH": str(HERE),
                "AWS_LAMBDA_FUNCTION_TIMEOUT": "5",
            }
            return running.enter_context(serving(command, port, folder / name, **own)).url

        config = ""
        for name in ("standard", "fifo"):
            port, runtime = free_ports(2)
            addresses = [
                f"--runtime-interface-emulator-address=127.0.0.1:{port}",
                f"--runtime-api-address=127.0.0.1:{runtime}",
            ]
            url = start(
                name, [os.environ["RIE"], *addresses, sys.executable, "-m", "awslambdaric", f"handlers.{name}"], port
            )
            config += f"[[functions]]\nname = '{name}'\nurl = '{url}/2015-03-31/functions/function/invocations'\n"
            config += f"[[triggers]]\nqueue = '{'jobs.fifo' if name == 'fifo' else 'jobs'}'\nfunction = '{name}'\n"
            config += "max_concurrency = 1\nreport_batch_item_failures = true\n"
        (port,) = free_ports(1)
        flags = ["--target=on_event", f"--source={HERE / 'handlers.py'}", "--host=127.0.0.1", f"--port={port}"]
        url = start("events", [sys.executable, "-m", "functions_framework", *flags], port)
        config += f"[[functions]]\nname = 'events'\nurl = '{url}'\nformat = 'cloudevents'\n"
        key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
        config += f"[[credentials]]\naccess_key_id = '{key}'\nsecret_access_key = '{secret}'\n"
        for name, rules in RULES.items():
            config += f"[[credentials]]\naccess_key_id = '{name}'\nsecret_access_key = '{secret}'\nallow = [{rules}]\n"
        yield running.enter_context(gateway(config)).url


@pytest.fixture
def handled(folder, wait_until):
    def handled(name, count):
        witness = folder / name / "witness"
        wait_until("all is handled", lambda: witness.exists() and witness.read_text().count("\n") >= count)
        lines = witness.read_text().splitlines()
        witness.unlink()
        return [json.loads(line) for line in lines]

    return handled


def send(sqs, queue, bodies, **more):
    entries = [{"Id": str(at), "MessageBody": body, **more} for at, body in enumerate(bodies)]
    assert len(sqs.send_message_batch(QueueUrl=queue, Entries=entries)["Successful"]) == len(bodies)


def test_powertools_retries_only_the_failed_message(sqs, handled):
    sqs.create_queue(QueueName="jobs", Attributes={"VisibilityTimeout": "1"})
    send(sqs, "jobs", ["a", "raise", "b"])
    assert [(it["body"], it["receives"]) for it in handled("standard", 3)] == [("a", 1), ("b", 1), ("raise", 2)]


@pytest.mark.parametrize("trouble", ["raise", "hang", "crash"])
def test_each_way_that_the_emulator_reports_an_error_is_a_failure(sqs, handled, counts, wait_until, trouble):
    sqs.create_queue(QueueName="jobs", Attributes={"VisibilityTimeout": "1"})
    send(sqs, "jobs", [trouble])
    assert handled("standard", 1) == [{"body": trouble, "receives": 2}]
    wait_until("it is deleted", lambda: counts("jobs") == (0, 0, 0))


def test_powertools_keeps_a_group_in_order(sqs, handled):
    attributes = {"VisibilityTimeout": "1", "FifoQueue": "true", "ContentBasedDeduplication": "true"}
    sqs.create_queue(QueueName="jobs.fifo", Attributes=attributes)
    send(sqs, "jobs.fifo", ["a", "raise", "b"], MessageGroupId="g")
    assert [(it["body"], it["receives"]) for it in handled("fifo", 3)] == [("a", 1), ("raise", 2), ("b", 2)]


def test_functions_framework_gets_a_cloudevent(sqs, connect, handled):
    sqs.create_queue(QueueName="events", Attributes={"VisibilityTimeout": "1"})
    connect("lambda").create_event_source_mapping(EventSourceArn=ARN + "events", FunctionName="events")
    send(sqs, "events", ['{"a": 1}'], MessageAttributes={"Colour": {"DataType": "String", "StringValue": "red"}})
    assert handled("events", 1) == [{"data": {"a": 1}, "source": ARN + "events", "colour": "red"}]


def test_boto3_manages_a_mapping_and_its_tags(connect, create_queue, prefix):
    create_queue("q")
    client, source = connect("lambda"), f"{ARN}{prefix}q"
    made = client.create_event_source_mapping(EventSourceArn=source, FunctionName="standard", Tags={"a": "1", "b": "2"})
    client.tag_resource(Resource=made["EventSourceMappingArn"], Tags={"c": "3"})
    client.untag_resource(Resource=made["EventSourceMappingArn"], TagKeys=["a", "b"])
    assert client.list_tags(Resource=made["EventSourceMappingArn"])["Tags"] == {"c": "3"}
    client.update_event_source_mapping(UUID=made["UUID"], ScalingConfig={"MaximumConcurrency": 7})
    (listed,) = client.list_event_source_mappings(EventSourceArn=source)["EventSourceMappings"]
    assert (listed["ScalingConfig"], listed["LastModified"] >= made["LastModified"]) == (
        {"MaximumConcurrency": 7},
        True,
    )
    pages = client.get_paginator("list_event_source_mappings").paginate(PaginationConfig={"PageSize": 1})
    assert list(pages.search("EventSourceMappings[].UUID")).count(made["UUID"]) == 1
    with pytest.raises(client.exceptions.ResourceConflictException):
        client.create_event_source_mapping(EventSourceArn=source, FunctionName="standard")
    client.delete_event_source_mapping(UUID=made["UUID"])
    with pytest.raises(client.exceptions.ResourceNotFoundException):
        client.get_event_source_mapping(UUID=made["UUID"])


def test_a_mapping_needs_the_queue_the_function_and_the_action(connect, create_queue, prefix):
    create_queue("q")
    asked = {"EventSourceArn": f"{ARN}{prefix}q", "FunctionName": "fifo"}
    lacking = {
        "consumer": "lambda:InvokeFunction",
        "invoker": "sqs:ReceiveMessage",
        "user": "lambda:CreateEventSourceMapping",
    }
    for key, action in lacking.items():
        with pytest.raises(ClientError, match=f"AccessDeniedException.*{action}"):
            connect("lambda", key).create_event_source_mapping(**asked)
    team = connect("lambda", "team")
    made = team.create_event_source_mapping(**asked)
    with pytest.raises(ClientError, match="AccessDeniedException"):
        team.update_event_source_mapping(UUID=made["UUID"], FunctionName="standard")
    functions = {it["FunctionArn"].split(":")[-1] for it in team.list_event_source_mappings()["EventSourceMappings"]}
    assert functions == {"fifo"}
    with pytest.raises(ClientError, match="InvalidSignatureException"):
        connect("lambda", secret="wrong").list_event_source_mappings()
