"""Every relative link in the README, the pages and the notebooks leads somewhere."""

import json
import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted([*ROOT.glob("docs/**/*.md"), *ROOT.glob("docs/*/*.ipynb")])]

FENCED = re.compile(r"^ *(`{3,}).*?^ *\1 *$", re.MULTILINE | re.DOTALL)
TARGET = re.compile(r"""(?:\]\(|^\[[^\]]+\]: +|\b(?:src|href)=")([^\s)"]+)""", re.MULTILINE)


def prose(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
    return FENCED.sub("", text)


def anchors(page):
    """As GitHub makes them: a repeated heading gets -1, -2 and so on."""
    headings = re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def broken_links(page):
    for target in TARGET.findall(re.sub(r"`[^`]*`", "", prose(page))):
        link = urlsplit(target)
        if not link.scheme:
            file = page.parent / unquote(link.path) if link.path else page
            if not file.exists() or (link.fragment and link.fragment not in anchors(file)):
                yield target


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`\n[1](#a-b) [2](page.md#c) ![3](gone.png)\n```\n# c\n[4](code)\n```\n")
    assert list(broken_links(page)) == ["page.md#c", "gone.png"]
