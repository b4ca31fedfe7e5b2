"""The code blocks, links and anchors of a page of Markdown."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from support import CHECKOUT

PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
MARKDOWN = MarkdownIt().enable("table")


class Block(NamedTuple):
    language: str
    text: str
    # The text of an HTML comment directly above the block.
    note: str


def blocks(page: str) -> list[Block]:
    found, note = [], ""
    for token in MARKDOWN.parse(page):
        if token.type == "fence":
            found.append(Block(token.info, token.content, note))
        comment = token.type == "html_block" and re.match(r"<!-- (.*) -->", token.content)
        note = comment[1] if comment else ""
    return found


def links(page: Path) -> list[str]:
    inline = (child for token in MARKDOWN.parse(page.read_text()) for child in token.children or [])
    return [str(link) for one in inline if (link := one.attrGet("href") or one.attrGet("src"))]


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives to the page's headings."""
    tokens, seen, found = MARKDOWN.parse(page.read_text()), Counter[str](), set()
    for opening, heading in zip(tokens, tokens[1:], strict=False):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children or [])
            anchor = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
            found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return found
