"""Which rows of a run a plot shows, and what it calls them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from oracles.arrays import Floats
from sqlearn.experiments.rows import Row, is_number
from sqlearn.experiments.snapshots import LARGEST

T = TypeVar("T")
Where: TypeAlias = Mapping[str, Any] | None


def varying(rows: Sequence[Row], labels: Iterable[str]) -> list[str]:
    return [name for name in labels if any(row.get(name) != rows[0].get(name) for row in rows)]


def numeric_labels(rows: Sequence[Row], labels: Iterable[str]) -> list[str]:
    """Those that can be a horizontal axis, the one with the most values first."""
    values = {name: {row.get(name) for row in rows} for name in varying(rows, labels)}
    numeric = [name for name, seen in values.items() if all(map(_is_position, seen))]
    return sorted(numeric, key=lambda name: -len(values[name]))


def numbers(rows: Sequence[Row], column: str) -> Floats:
    """NaN where a row has no number, and infinite where it is too large to draw."""
    return np.array([_number(row.get(column)) for row in rows], dtype=np.float64)


def setting_name(row: Row, labels: Iterable[str]) -> str:
    """A word stands for itself, and a number needs its column's name."""
    return ", ".join(_value_name(name, row.get(name)) for name in labels)


def evenly(items: Sequence[T], most: int) -> Sequence[T]:
    """All of the items, or ``most`` of them spread from the first to the last."""
    if len(items) <= most:
        return items
    return [items[round(index)] for index in np.linspace(0, len(items) - 1, most)]


def _is_position(value: Any) -> bool:
    return is_number(value) and not isinstance(value, bool) and abs(value) <= LARGEST


def _number(value: Any) -> float:
    if not is_number(value):
        return math.nan
    return float(value) if abs(value) <= LARGEST else math.inf if value > 0 else -math.inf


def _value_name(column: str, value: object) -> str:
    if isinstance(value, str):
        return f"{value} noise" if column == "noise" else value
    return f"{column} = {value:g}" if isinstance(value, float) else f"{column} = {value}"
