"""The commands of docs/growing.md, as they are written there, on a real PostgreSQL."""

import re

from support import CHECKOUT, client

GUIDE = (CHECKOUT / "docs/growing.md").read_text()
TOPIC = "arn:aws:sns:us-east-1:000000000000:orders"


def test_one_process_becomes_three_replicas_and_keeps_its_messages(database_url, terminal):
    follow, ports = terminal.run, terminal.ports
    follow(f"export DATABASE_URL={database_url} QFERRY_LISTEN=127.0.0.1:9324")

    def at(port, service):
        return client(f"http://127.0.0.1:{ports[port]}", "any", "any", service)

    start, add, move, promote, replicate = re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)
    follow(start)
    at("9324", "sns").publish(TopicArn=TOPIC, Message="on SQLite")
    follow(add)
    at("9324", "sns").publish(TopicArn=TOPIC, Message="before the move")
    follow(move)
    at("9324", "sns").publish(TopicArn=TOPIC, Message="after the move")
    follow(promote)
    follow(replicate)
    at("9334", "sns").publish(TopicArn=TOPIC, Message="on replicas")

    sqs, received = at("9344", "sqs"), []
    # A notification that a stopping gateway had claimed is hidden for a while before it is retried.
    for _ in range(8):
        answer = sqs.receive_message(QueueUrl="billing", WaitTimeSeconds=20, VisibilityTimeout=600)
        received += [message["Body"] for message in answer.get("Messages", [])]
        if len(received) == 4:
            break
    assert sorted(received) == ["after the move", "before the move", "on SQLite", "on replicas"]
