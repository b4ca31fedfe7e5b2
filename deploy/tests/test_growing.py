"""The commands of docs/growing.md, as they are written there, on a real PostgreSQL."""

import os
import re
import signal
import subprocess
from contextlib import suppress

import pytest
from support import CHECKOUT, GATEWAY, client, free_port_pair

GUIDE = (CHECKOUT / "docs/growing.md").read_text()
TOPIC = "arn:aws:sns:us-east-1:000000000000:orders"
STEP_DONE = "the step is done"


@pytest.fixture
def ports():
    """The guide's ports, and those that stand in for them."""
    return {written: free_port_pair() for written in ("9324", "9334", "9344")}


@pytest.fixture
def follow(database_url, ports, tmp_path):
    """Runs a block of the guide, in the one shell that runs them all."""
    env = os.environ | {
        "PATH": f"{GATEWAY.parent}:{os.environ['PATH']}",
        "DATABASE_URL": database_url,
        "QFERRY_LISTEN": f"127.0.0.1:{ports['9324']}",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # `timeout` ends the whole process group, so a step that hangs fails the test.
    command = ["timeout", "300", "bash", "-e"]
    shell = subprocess.Popen(command, cwd=tmp_path, env=env, start_new_session=True, **pipes)

    def run_block(block):
        block = re.sub(r"\b93[234]4\b", lambda port: str(ports[port[0]]), block)
        shell.stdin.write(
            f"trap 'echo; echo the shell has ended' EXIT\n{block}\necho {STEP_DONE}\n"
        )
        shell.stdin.flush()
        ends = (line.strip() for line in shell.stdout if line.startswith("the s"))
        assert next(ends, None) == STEP_DONE, block

    yield run_block
    with suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGKILL)
    shell.communicate()


def test_one_process_becomes_three_replicas_and_keeps_its_messages(follow, ports):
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
