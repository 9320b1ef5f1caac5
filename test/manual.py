"""Reads the examples in the manual."""

import re

from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(text):
    """Each fenced block's language and content."""
    return re.findall(r"^```(\w+)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def files(text):
    """The blocks that begin with a comment that names a file."""
    named = (re.match(r"# (\w+[\w.]+\.\w+)\n.*", block, re.DOTALL) for _, block in blocks(text))
    return {found[1]: found[0] for found in named if found}
