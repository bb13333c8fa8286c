"""Rows of results: the form in which findings are saved, judged and shown."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from sqlearn.experiments.names import suggestion

Row: TypeAlias = dict[str, Any]
"""Users name its columns. One that starts with an underscore is kept for plots, and not shown."""


def grouped(rows: Iterable[Row], columns: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    """Rows by their values in ``columns``, in order of first appearance."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row.get(column) for column in columns), []).append(row)
    return groups


def selected(rows: Sequence[Row], where: Mapping[str, Any] | None) -> Sequence[Row]:
    """``where`` gives a value or a list of values for each column. To select none is an error."""
    if not where:
        return rows
    known = {column for row in rows for column in row}
    for column in sorted(where.keys() - known):
        raise ValueError(f"where names {column!r}, no column. {suggestion(column, known)}")
    allowed = {k: v if isinstance(v, list) else [v] for k, v in where.items()}
    if not (chosen := [row for row in rows if all(row.get(k) in v for k, v in allowed.items())]):
        raise ValueError(f"where={dict(where)} matches no row.")
    return chosen


def columns(rows: Sequence[Row]) -> list[str]:
    """The columns to show, in order of first appearance, but with failure and seconds last."""
    names = dict.fromkeys(name for row in rows for name in row if not name.startswith("_"))
    return sorted(names, key=lambda name: {"failure": 1, "seconds": 2}.get(name, 0))


def filled(rows: Sequence[Row]) -> list[Row]:
    """Without the columns that are empty throughout."""
    used = {column for row in rows for column, value in row.items() if value not in (None, "")}
    return [{column: row[column] for column in row if column in used} for row in rows]


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and value == value
