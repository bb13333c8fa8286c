"""Codes for a missing value, such as -999: those that the user declares, and those that show."""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeAlias, cast

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, as_tuple
from sqlearn.data.names import (
    as_number,
    distinct_values,
    is_missing,
    listed,
    name_key,
    number_text,
    value_key,
)
from sqlearn.data.precision import as_written

Values: TypeAlias = str | float | Iterable[str | float]
CodeOption: TypeAlias = Values | Mapping[str, Values] | None
Ends: TypeAlias = dict[float, float]
"""A column's lowest and highest distinct values, with how many rows hold each."""

MOST_CODES = 4  # At one end of a column, as in 996 to 999.
END_VALUES = 2 * MOST_CODES
# Distances from the rest of the column, in multiples of its range.
FAR_IF_CUSTOMARY, FAR = 0.5, 3.0
_LEAST_REPEATS = _LEAST_OTHER_VALUES = 5
_CUSTOMARY = re.compile(r"(9+|9+[6-8]|77+|88+)(\.9+)?")
_WRITTEN_BY_TOOLS = {"", "nan", "<na>", "#n/a", r"\n"}


def _key(value: object) -> str:
    return value_key(value) or name_key(value)


@attrs.frozen
class Codes:
    """What the user has said about one column's values."""

    missing: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)
    not_missing: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)

    def __bool__(self) -> bool:
        return bool(self.missing or self.not_missing)

    def cell(self, value: Any) -> Any:
        """None for a code. A level such as NA is put in quotes, so that it spells no gap."""
        if self and (isinstance(value, str) or not is_missing(value)):
            if _key(value) in map(_key, self.missing):
                return None
            if is_missing(value) and _key(value) in map(_key, self.not_missing):
                return f'"{value.strip()}"'
        return value

    def apply(self, column: ArrayLike) -> ArrayLike:
        """`cell` for a whole column, with NaN for a code among numbers."""
        if not self:
            return column
        if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
            codes = [number for code in self.missing if (number := as_number(code)) is not None]
            return np.where(np.isin(numbers := as_written(column), codes), np.nan, numbers)
        values, rows = distinct_values(column)
        return np.array([self.cell(value) for value in values], dtype=object)[rows]


@attrs.frozen
class Declarations:
    """The codes of a whole table."""

    everywhere: Codes = Codes()
    by_column: Mapping[str, Codes] = attrs.field(factory=dict)
    """What is said of a column by name overrides what is said of all."""
    exempt: tuple[str, ...] = ()
    """Labels and weights, where 99 is no code unless it is declared for them by name."""

    @classmethod
    def of(
        cls, missing: CodeOption, not_missing: CodeOption, exempt: Iterable[str | None] = ()
    ) -> "Declarations":
        """Each option holds values, texts such as "age=99", or a mapping from names to values."""
        gaps, kept = _by_column(missing), _by_column(not_missing)
        codes = {name: Codes(gaps.get(name, ()), kept.get(name, ())) for name in gaps | kept}
        for own in codes.values():
            if both := _among(own.missing, own.not_missing):
                raise ValueError(f"{listed(both)} is declared both missing and not. Choose one.")
        return cls(codes.pop("", Codes()), codes, tuple(name_key(name) for name in exempt if name))

    def for_column(self, name: str) -> Codes:
        own = self.by_column.get(name_key(name), Codes())
        if name_key(name) in self.exempt:
            return own
        said = {*map(_key, own.missing), *map(_key, own.not_missing)}
        return Codes(
            (*own.missing, *(v for v in self.everywhere.missing if _key(v) not in said)),
            (*own.not_missing, *(v for v in self.everywhere.not_missing if _key(v) not in said)),
        )


NO_CODES = Declarations()


def _among(values: Iterable[str], others: Collection[str]) -> list[str]:
    return [value for value in values if _key(value) in map(_key, others)]


def _by_column(option: CodeOption) -> dict[str, list[str]]:
    """The name "" stands for every column."""
    found: dict[str, list[str]] = {}
    for name, values in option.items() if isinstance(option, Mapping) else [("", option)]:
        several = isinstance(values, Iterable) and not isinstance(values, str)
        for value in cast(Iterable[object], values if several else [values]):
            column, _, text = (name, "", str(value)) if name != "" else str(value).rpartition("=")
            if value is not None and text.strip():
                found.setdefault(name_key(column), []).append(text.strip())
    return found


def gap_words(cells: Iterable[object]) -> set[str]:
    """The cells that are read as gaps, but could be levels: NA is also North America."""
    texts = {cell.strip() for cell in cells if isinstance(cell, str) and is_missing(cell)}
    return {text for text in texts if text.lower() not in _WRITTEN_BY_TOOLS}


def usual_span(values: Floats) -> tuple[float, float] | None:
    """Beyond this, a value is far from all of these. It is rounded, so as to reveal no row."""
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if not high - low > 1e-300:
        return None
    margin = FAR_IF_CUSTOMARY * (high - low)
    digits = 1 - math.floor(math.log10(margin))
    floor = -8.5 if low >= 0 else -math.inf  # -9 is far from amounts, however large they are.
    return max(round(low - margin, digits), floor), round(high + margin, digits)


def sorted_ends(ordered: Floats, weights: Floats | None = None) -> Ends:
    """Of ascending values without NaN. It takes a few bisections, however many there are."""
    outer = [*ordered[: END_VALUES + 1].tolist(), *ordered[-END_VALUES - 1 :].tolist()]
    if weights is None and len(set(outer)) == 2 * END_VALUES + 2:  # Measurements seldom repeat.
        return dict.fromkeys([*outer[:END_VALUES], *outer[-END_VALUES:]], 1)
    ends: Ends = {}
    start, stop = 0, len(ordered)
    for step in range(2 * END_VALUES):
        if start >= stop:
            break
        value = ordered[stop - 1 if step % 2 else start]
        first, last = int(ordered.searchsorted(value)), int(ordered.searchsorted(value, "right"))
        ends[float(value)] = last - first if weights is None else float(weights[first:last].sum())
        start, stop = (start, first) if step % 2 else (last, stop)
    return ends


def ends_of(values: Floats) -> Ends:
    ordered = np.sort(values)
    return sorted_ends(ordered[: ordered.searchsorted(np.nan)])


def merged_ends(first: Ends, second: Ends) -> Ends:
    """Exact, since a value at an end of the whole is at that end of each part that holds it."""
    both = first | {value: rows + first.get(value, 0) for value, rows in second.items()}
    values = sorted(both)
    return {value: both[value] for value in (*values[:END_VALUES], *values[-END_VALUES:])}


def likely_codes(ends: Ends) -> list[float]:
    """The repeated values that an empty stretch cuts off from the rest of their column.

    A long tail thins out and seldom repeats, so it has none. A customary code (99, -999, 88)
    needs to occur twice and stand half the rest's range away; any other value, five times and
    three ranges away. Both ends are tried together, since codes at one widen the range.
    """
    if max(ends.values(), default=0) <= 1:
        return []
    values = sorted(ends)
    for below, above in itertools.product(range(MOST_CODES, -1, -1), repeat=2):
        if len(rest := values[below : max(len(values) - above, 0)]) < 2:
            continue
        low = _cut_off([-v for v in values[:below]], [-v for v in rest[::-1]], ends, sign=-1)
        high = _cut_off(values[len(values) - above :], rest, ends, sign=1)
        if bool(low) == bool(below) and bool(high) == bool(above):
            return [*low, *high]
    return []


def _cut_off(outer: list[float], rest: list[float], ends: Ends, sign: int) -> list[float]:
    """The codes among values above the ascending ``rest``. All were multiplied by ``sign``."""
    if not outer:
        return []
    gap, width = min(outer) - rest[-1], rest[-1] - rest[0]
    if gap <= FAR_IF_CUSTOMARY * width and (sign > 0 or rest[-1] > 0):
        return []
    customary = [v for v in outer if _CUSTOMARY.fullmatch(number_text(v)) and ends[sign * v] > 1]
    # On a short scale such as 1 to 5, the gap must also be several steps wide.
    apart = gap > max(FAR_IF_CUSTOMARY, 3 / (len(rest) - 1)) * width
    only_negatives = sign < 0 and rest[-1] <= 0 and customary == outer
    found = set(customary if apart or only_negatives else ())
    if gap > FAR * width and len(rest) >= _LEAST_OTHER_VALUES:
        found.update(v for v in outer if ends[sign * v] >= _LEAST_REPEATS)
    return sorted(sign * v for v in found)
