"""The manual's examples run, its configs are valid, and its links lead somewhere."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from quantsel.config import load_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, language):
    return [token for token in tokens(page) if token.type == "fence" and token.info == language]


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


def anchors(page):
    found = tokens(page)
    titles = [found[at + 1].content for at, one in enumerate(found) if one.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", pages_with("python"))
def test_the_examples_run_in_an_empty_folder(page, tmp_path, monkeypatch):
    """A block that needs the network or the reader's own files is marked `py` and left out."""
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        padding = "\n" * (block.map[0] + 1)  # so that a traceback names the page's own line
        exec(compile(padding + block.content, page, "exec"), names)


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_the_configs_are_valid(page, tmp_path):
    for block in blocks(page, "yaml"):
        (tmp_path / "config.yaml").write_text(block.content, encoding="utf-8")
        assert load_config(tmp_path / "config.yaml").model_fields_set


def test_relative_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        for token in (child for line in tokens(page) for child in line.children or ()):
            link = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
            target = page.parent / link.path if link.path else page
            if not link.scheme and (
                not target.exists() or (link.fragment and link.fragment not in anchors(target))
            ):
                broken.append(f"{page.name}: {link.geturl()}")
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []
