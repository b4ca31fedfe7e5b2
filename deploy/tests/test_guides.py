"""The commands of the guides, as they are written there, with the output that they show.

The migration guide runs with the clients. Growing and the runbooks for PostgreSQL have their own tests.
"""

import pytest
from pages import blocks
from support import CHECKOUT
from terminal import Terminal

README = (CHECKOUT / "README.md").read_text()
(REHEARSAL,) = (block.text for block in blocks(README) if "cd examples/rehearsal" in block.text)
DEFAULT_PORT = "export QFERRY_LISTEN=127.0.0.1:9324"

# What each page takes to have been done before it.
GUIDES = {
    "README.md": [],
    "docs/getting-started.md": [DEFAULT_PORT],
    "docs/aws.md": [REHEARSAL],
    "docs/moving.md": [REHEARSAL, "qferry import --from origin"],
    "docs/estate.md": [REHEARSAL],
}


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_does_what_it_shows(page: str, terminal: Terminal) -> None:
    for script in GUIDES[page]:
        terminal.run(script)
    before = terminal.steps
    terminal.follow((CHECKOUT / page).read_text())
    assert terminal.steps > before


@pytest.mark.parametrize("block", ["sh\nfalse\ntrue", "console\n$ echo one; echo two\n...\none"])
def test_a_failed_command_or_another_output_is_noticed(block: str, terminal: Terminal) -> None:
    with pytest.raises(AssertionError):
        terminal.follow(f"```{block}\n```\n")
