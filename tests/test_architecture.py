"""Imports follow the table of modules in docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "quantsel"


def layers():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)
    return {name: depth for depth, row in enumerate(rows) for name in re.findall(r"\w+", row)}


def imported(node):
    """The modules of ours that `node` imports, even for annotations alone."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        for alias in node.names:
            path = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
            yield from re.findall(r"^quantsel\.(\w+)", path)
    for child in ast.iter_child_nodes(node):
        yield from imported(child)


def links():
    pairs = {
        (file.relative_to(PACKAGE).parts[0].removesuffix(".py"), target)
        for file in PACKAGE.rglob("*.py")
        for target in imported(ast.parse(file.read_bytes()))
    }
    return {(source, target) for source, target in pairs if source not in (target, "__main__")}


def test_the_page_lists_every_module():
    modules = {file.relative_to(PACKAGE).parts[0] for file in PACKAGE.rglob("*.py")}
    assert {name.removesuffix(".py") for name in modules} - set(layers()) == {
        "__init__",
        "__main__",
    }


def test_imports_point_back_along_the_data_flow():
    depth = layers()
    forward = {(source, target) for source, target in links() if depth[target] >= depth[source]}
    assert forward == set()


def test_the_selector_knows_nothing_of_prices():
    assert {target for source, target in links() if source == "selection"} <= {"errors", "progress"}
