"""What a wheel installs, and whether it asks for all that it imports."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
# Needed only by a user who passes their objects, or installed with an extra.
OPTIONAL = {"cupy", "cupyx", "dask", "distributed", "lightgbm", "polars"}


def test_the_wheel_holds_the_whole_package_and_nothing_else(tmp_path):
    [file] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(file) as wheel:
        names = set(wheel.namelist())
        [scripts] = [wheel.read(name) for name in names if name.endswith("entry_points.txt")]
    installed = {name for name in names if ".dist-info/" not in name}
    assert {name.partition("/")[0] for name in installed} == {"quantsel"}
    needed = [
        path.relative_to(ROOT).as_posix()
        for pattern in ("*.py", "py.typed", "templates/*.*", "samples/*.*")
        for path in (ROOT / "quantsel").rglob(pattern)
    ]
    assert installed == set(needed)
    assert {"quantsel/py.typed", "quantsel/report/templates/run.html"} <= installed
    assert b"quantsel = quantsel.cli:main" in scripts


def test_the_declared_dependencies_are_the_imported_libraries():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"]}
    declared.add("pydantic-core")  # pydantic pins its own
    imported = set()
    for file in (ROOT / "quantsel").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    providers = packages_distributions()
    undeclared = {
        name
        for name in imported - {"quantsel", *sys.stdlib_module_names, *OPTIONAL}
        if not declared & set(map(canonicalize_name, providers.get(name, ())))
    }
    assert undeclared == set()
    used = {canonicalize_name(one) for name in imported for one in providers.get(name, ())}
    assert declared - used == set()
