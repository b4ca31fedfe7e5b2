"""Handlers as they are written for Lambda and for Cloud Run. Each tells $WITNESS what it has handled."""

import json
import os
import time
from typing import Any

import functions_framework
from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    SqsFifoPartialProcessor,
    process_partial_response,
)
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord


def witness(**facts: object) -> None:
    with open(os.environ["WITNESS"], "a") as file:
        file.write(json.dumps(facts) + "\n")


def handle_record(record: SQSRecord) -> None:
    """A body says what goes wrong on its first receive."""
    trouble = record.body if record.attributes.approximate_receive_count == "1" else None
    if trouble == "raise":
        raise ValueError(record.body)
    if trouble == "hang":
        time.sleep(60)
    if trouble == "crash":
        os._exit(1)
    witness(body=record.body, receives=int(record.attributes.approximate_receive_count))


def standard(event: dict[str, Any], context: Any) -> object:
    return process_partial_response(event, handle_record, BatchProcessor(EventType.SQS), context)


def fifo(event: dict[str, Any], context: Any) -> object:
    return process_partial_response(event, handle_record, SqsFifoPartialProcessor(), context)


@functions_framework.cloud_event
def on_event(event: Any) -> None:
    if event["receivecount"] == "1":
        raise ValueError("the first call fails")
    witness(data=event.data, source=event["source"], colour=event["attrcolour"])
