"""The commands of the guides, as they are written there, with the output that they show.

The migration guide runs with the clients. Growing and the runbooks for PostgreSQL have their own tests.
"""

from pathlib import Path

import pytest
from pages import blocks
from support import CHECKOUT, tool
from terminal import READY, Terminal

README = (CHECKOUT / "README.md").read_text()
(REHEARSAL,) = (block.text for block in blocks(README) if "cd examples/rehearsal" in block.text)
DEFAULT_PORT = "export QFERRY_LISTEN=127.0.0.1:9324"
ANY_KEY = "export AWS_ACCESS_KEY_ID=any AWS_SECRET_ACCESS_KEY=any AWS_DEFAULT_REGION=us-east-1"

# What each page takes to have been done before it.
GUIDES = {
    "README.md": [],
    "docs/getting-started.md": [DEFAULT_PORT],
    "docs/aws.md": [REHEARSAL],
    "docs/moving.md": [REHEARSAL, "qferry import --from origin"],
    "docs/estate.md": [REHEARSAL],
    "docs/access.md": [DEFAULT_PORT],
    "docs/accounts.md": [DEFAULT_PORT],
    "docs/audit.md": [DEFAULT_PORT, f"PATH=$PATH:{Path(tool('jq')).parent}"],
    "docs/encryption.md": [DEFAULT_PORT, ANY_KEY],
    "docs/reloading.md": [DEFAULT_PORT],
    "docs/sns.md": [DEFAULT_PORT, ANY_KEY],
    "docs/monitoring.md": [DEFAULT_PORT, "qferry serve &", READY],
    "docs/explain.md": [],
    "docs/profiles.md": ["mkdir reports"],
    "docs/messages.md": [],
}


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_does_what_it_shows(page: str, terminal: Terminal) -> None:
    for script in GUIDES[page]:
        terminal.run(script)
    before = terminal.steps
    terminal.follow((CHECKOUT / page).read_text())
    assert terminal.steps > before


def test_the_runbook_restores_an_embedded_store(terminal: Terminal) -> None:
    call = "curl -sf http://127.0.0.1:9324 -d QueueUrl=orders -d Action"
    terminal.run(f"{DEFAULT_PORT}; echo 'queues = [{{ name = \"orders\" }}]' >qferry.toml")
    terminal.serve("qferry serve --config qferry.toml")
    terminal.run(f"{call}=SendMessage -d MessageBody=kept")
    terminal.follow((CHECKOUT / "docs/runbooks.md").read_text().split("## Restoring PostgreSQL")[0])
    assert "<Body>kept</Body>" in terminal.run(f"{call}=ReceiveMessage")


@pytest.mark.parametrize("block", ["sh\nfalse\ntrue", "console\n$ echo one; echo two\n...\none"])
def test_a_failed_command_or_another_output_is_noticed(block: str, terminal: Terminal) -> None:
    with pytest.raises(AssertionError):
        terminal.follow(f"```{block}\n```\n")
