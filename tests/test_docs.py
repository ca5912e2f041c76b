"""The manual's links lead somewhere, and its examples that need no files run."""

import re

import pytest

from tests.conftest import ROOT
from tests.docs import example

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    """Return a page without its code blocks, where a comment looks like a heading."""
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def anchors(page):
    """Return each heading's anchor, as GitHub spells it."""
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\(([^):]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.resolve().parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_relative_link_resolves(page):
    assert list(broken_links(page)) == []


def test_a_missing_page_or_heading_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# It's here\n[1](#its-here) [2](a.md#its-here) [3](a.md#gone) [4](b.md) `[5](?code)`")
    assert list(broken_links(page)) == ["a.md#gone", "b.md"]


def test_the_librarys_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example("library.md", "sample.search("), names)
    assert names["hit"].rank == 3
    exec(example("library.md", "save_model("), names)
    assert names["ids"][:, 0].tolist() == [0, 1, 2]
    exec(example("methods.md", "reference.fit("), names := {**names, "new_texts": names["texts"][:3]})
    assert names["query_bits"].shape == (3, 16)
