"""The tables of docs/theory.md name only what exists, and leave no function out."""

import inspect
import pkgutil
import re
from pathlib import Path

from sqlearn import theory

ROOT = Path(__file__).parents[2]


def named_in(column):
    """The names in backticks under this heading, in any table of the page."""
    names = set()
    for table in re.findall(r"(?:^\|.*\n)+", (ROOT / "docs/theory.md").read_text("utf-8"), re.M):
        header, _, *rows = ([cell.strip() for cell in row.split("|")] for row in table.splitlines())
        if column in header:
            names.update(*(re.findall(r"`(.+?)`", row[header.index(column)]) for row in rows))
    assert names
    return names


def test_every_function_exists_and_is_listed():
    names = named_in("function")
    for name in names:
        assert callable(pkgutil.resolve_name(name) if "." in name else getattr(theory, name))
    assert {name for name in theory.__all__ if inspect.isfunction(getattr(theory, name))} <= names


def test_every_test_exists():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert named_in("test") <= set(re.findall(r"^def (test_\w+)", source, re.M))


def test_every_scenario_exists():
    assert named_in("scenario") <= {path.stem for path in (ROOT / "scenarios").glob("*.toml")}
