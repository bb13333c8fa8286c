"""Frequency tables, in which a column says how many rows each line stands for."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oracles.arrays import Floats, Ints
from sqlearn.data.choice import Roles, without
from sqlearn.data.names import as_number, distinct_values, is_missing, name_key
from sqlearn.data.source import Chunk, DataSource

_COUNT_NAME = re.compile(
    r"(.*[ _.])?(freq|frequency|counts?|n|size|total|number|weights?|wt)"
    r"|(n|num|count|number)[ _.(].*"
)
MOST_UNNAMED_LINES = 1_000
MAX_COUNT = 1e15
"""Counts stay exact as floats up to here."""
_SMALL_BYTES = 2**16


def frequencies(chunk: Chunk, name: str, label: str) -> Floats:
    """A number for each line, whole in a file. Only a line with no label may leave it out."""
    whole = chunk.place is not None
    counts = np.where(chunk.filled(name) | chunk.filled(label), chunk.values(name), 0.0)
    if (bad := ~((counts >= 0) & (counts <= MAX_COUNT)) | (whole & (counts % 1 > 0))).any():
        row = int(bad.argmax())
        value = "an empty cell" if np.isnan(counts[row]) else f"{counts[row]:g}"
        where = f"{chunk.place(row)}, column {name!r}" if chunk.place else f"Row {row + 1:,}"
        rule = "--weight takes whole numbers" if whole else "Weights are numbers"
        raise ValueError(
            f"{where}: {value} is not a number of rows. {rule} from 0 to {MAX_COUNT:g}"
            f"{', and no survey weights or shares' * whole}."
        )
    return counts


def refuse_frequency_tables(sources: Sequence[DataSource], roles: Roles) -> None:
    """One source of each layout is judged, by its first rows."""
    assert roles.label is not None
    for source in {source.names: source for source in sources if source.named}.values():
        names, path = roles.candidates(source.names), source.path
        if not (named_as_counts(names) or (path and path.stat().st_size <= _SMALL_BYTES)):
            continue
        for chunk in source.chunks(texts=names, label=roles.label):
            labelled = chunk.filled(roles.label)
            columns = {name: chunk.values(name)[labelled] for name in names}
            name = frequency_column(columns, chunk.values(roles.label)[labelled])
            if name and without([name], roles.wanted):
                advice = (
                    f"add --weight {name!r}. If not, name that column with --ignore, --banded or "
                    "--categorical."
                    if path
                    else "repeat each line that often, or use 'sqlearn fit --weight'. If it is a "
                    "feature, give it a name that does not suggest a count."
                )
                raise ValueError(
                    f"{path or 'X'} looks like a frequency table, in which {name!r} says how many "
                    f"rows each line stands for. If so, {advice}"
                )
            break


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
