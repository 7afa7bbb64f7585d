"""The pages as they stand: their blocks, commands, code spans, links and anchors."""

import re
import shlex
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
CHANGELOG = ROOT / "CHANGELOG.md"


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(page, *languages):
    return [token.content for token in _tokens(page) if token.type == "fence" and token.info in languages]


def shell_lines(page):
    """The words of each fenced line. A line goes on after a backslash, or with an indented `[--option]`."""
    joined = (re.sub(r"\\\n|\n +(?=\[--)", " ", block) for block in blocks(page, "", "bash", "sh"))
    return [shlex.split(line, comments=True) for block in joined for line in block.splitlines()]


def arguments_in(words):
    """Those of `acclimate`, if the line calls it, perhaps through a launcher."""
    launchers = (["acclimate"], ["srun"], ["torchrun"])
    return words[words.index("acclimate") + 1 :] if words[:1] in launchers and "acclimate" in words else []


def is_synopsis(arguments):
    return any(word.startswith(("[--", "(--")) for word in arguments)


def spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    """Each target, with the code span that is the link's text, if it is one."""
    tokens = _inline(page)
    return [
        (token.attrs.get("href") or token.attrs["src"], after.content if after.type == "code_inline" else "")
        for token, after in zip(tokens, [*tokens[1:], tokens[0]], strict=True)
        if token.type in ("link_open", "image")
    ]


def anchors(page):
    """As GitHub makes them of the headings."""
    tokens = _tokens(page)
    titles = (tokens[place + 1].content for place, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
