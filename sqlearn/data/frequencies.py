"""Telling a frequency table, whose lines each stand for many rows, from a table of rows."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oracles.arrays import Ints
from sqlearn.data.names import as_number, distinct_values, is_missing, name_key

_COUNT_NAME = re.compile(
    r"(.*[ _.])?(freq|frequency|counts?|n|size|total|number|weights?|wt)"
    r"|(n|num|count|number)[ _.(].*"
)
MOST_UNNAMED_LINES = 1_000


def named_as_counts(names: Iterable[str]) -> list[str]:
    return [name for name in names if _COUNT_NAME.fullmatch(name_key(name))]


def frequency_column(columns: Mapping[str, NDArray[Any]], labels: ArrayLike) -> str | None:
    """The column of whole numbers without which the rest is a cross-tabulation, if there is one.

    In that, no line repeats, yet most come in pairs that differ only in the label. Real rows
    that are so alike would repeat. A column with another name than those of counts is suspected
    only if every combination of the other columns occurs.
    """
    named, rows = named_as_counts(columns), len(np.asarray(labels))
    suspects = named or (list(columns) if 8 <= rows <= MOST_UNNAMED_LINES else [])
    suspects = [name for name in suspects if _holds_counts(columns[name])]
    if len(columns) < 2 or not suspects:
        return None
    codes = {name: distinct_values(column)[1] for name, column in columns.items()}
    sizes = {name: int(column.max()) + 1 for name, column in codes.items()}
    for name in suspects:
        if not named and 2 * math.prod(sizes.values()) != rows * sizes[name]:
            continue
        cells = _combined(column for other, column in codes.items() if other != name)
        lines = _combined([cells, distinct_values(labels)[1]])
        if lines.max() + 1 == rows and 4 * (cells.max() + 1) <= 3 * rows:
            return name
    return None


def _holds_counts(column: NDArray[Any]) -> bool:
    """Judged from the start of the column."""
    numbers = [as_number(value) for value in column[:200].tolist() if not is_missing(value)]
    counts = [
        number for number in numbers if number is not None and number >= 0 and number % 1 == 0
    ]
    return len(counts) == len(numbers) and max(counts, default=0) > 1


def _combined(columns: Iterable[Ints]) -> Ints:
    """Each row's position among the distinct rows."""
    combined = np.zeros(1, dtype=np.int64)
    for codes in columns:
        combined = np.unique(combined * (codes.max() + 1) + codes, return_inverse=True)[1]
    return combined
