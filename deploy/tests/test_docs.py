"""What can be checked on every page without running it: links, flags and configuration keys."""

import json
import re
import tomllib
from functools import cache
from pathlib import Path

import jsonschema
import pytest
from pages import PAGES, anchors, blocks, links
from support import CHECKOUT, GATEWAY, run

CONFIGURATION = json.loads((CHECKOUT / "schemas/config.schema.json").read_text())
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def broken_links(page: Path) -> list[str]:
    """Links to other sites are not followed, since tests use no network."""
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in path and (not target.exists() or anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@each_page
def test_links_lead_to_a_file_and_a_heading(page: Path) -> None:
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path: Path) -> None:
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n```sh\n# d\n```\n[1](#a-b-c) [2](page.md#d) ![3](gone.png)")
    assert broken_links(page) == ["page.md#d", "gone.png"]


def test_the_readme_lists_every_page() -> None:
    index = (CHECKOUT / "README.md").read_text().split("\n## Docs\n")[1]
    names = (str(page.relative_to(CHECKOUT)) for page in PAGES if page.name != "README.md")
    assert [name for name in names if f"]({name})" not in index] == []


@cache
def flags_of(program: str, *words: str) -> set[str]:
    """The flags of the command that `words` begin with, and of the commands above it."""
    command, flags = [GATEWAY.with_name(program)], set()
    for word in [*words, None]:
        usage = run(*command, "--help")
        flags |= set(re.findall(r"--[a-z-]+", usage))
        if word is None or "\nCommands:\n" not in usage:
            break
        command.append(word)
    return flags


@each_page
def test_commands_and_their_flags_exist(page: Path) -> None:
    text = page.read_text().replace("\\\n", " ")
    lines = [block.text for block in blocks(text) if block.language in ("sh", "console")]
    lines += re.findall(r"`(qferry[^`]*)`", text)
    call = r"(?:^|\$ |-- )(qferry|qferry-conformance)((?: [a-z][a-z-]*(?!\S))+)([^|;&#\n]*)"
    for program, words, rest in re.findall(call, "\n".join(lines), re.MULTILINE):
        used = set(re.findall(r"--[a-z-]+", re.sub(r"'[^']*'", "", rest)))
        assert used <= flags_of(program, *words.split()), f"{program}{words}{rest}"


@each_page
def test_examples_of_configuration_have_known_keys(page: Path) -> None:
    for block in blocks(page.read_text()):
        example = tomllib.loads(block.text) if block.language == "toml" else {}
        # The others are cards, workloads, plans and the insides of a table.
        if example.keys() & CONFIGURATION["properties"].keys():
            errors = jsonschema.Draft202012Validator(CONFIGURATION).iter_errors(example)
            assert [error.message for error in errors] == [], block.text
