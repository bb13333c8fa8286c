"""Whole columns in memory, for tables that are small by nature: a reference, or a scenario's."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Floats, Ints
from sqlearn.data.files.paths import open_table
from sqlearn.data.files.table import Table
from sqlearn.data.labels import find_labels
from sqlearn.data.names import name_key

MAX_CELLS_IN_MEMORY = 10**8

Columns = dict[str, NDArray[Any]]


def joined(parts: Iterable[Columns]) -> Columns:
    """One after another; there must be at least one part."""
    kept = list(parts)
    return {name: np.concatenate([part[name] for part in kept]) for name in kept[0]}


def read_columns(table: Table, numbers: Sequence[str], texts: Sequence[str]) -> Columns:
    parts, cells = [], 0
    for batch in table.batches(numbers, texts):
        parts.append(batch.columns())
        cells += sum(map(len, parts[-1].values()))
        if cells > MAX_CELLS_IN_MEMORY:
            raise ValueError(
                f"{table.path} has over {MAX_CELLS_IN_MEMORY:,} cells to hold in memory, which "
                "is the limit. Use a random sample of its rows."
            )
    if not cells:
        raise ValueError(f"{table.path} has a header but no rows.")
    return joined(parts)


def read_arrays(
    path: Path, features: Sequence[str] | None, label: str, *, positive: object = None
) -> tuple[list[str], Floats, Ints]:
    """The names, features and 0/1 labels of the labelled rows. A gap in a feature is NaN.

    ``features=None`` takes every column of numbers but the label.
    """
    table = open_table(Path(path), [label, *(features or ())])
    if features is None:
        others = [name for name in table.names if name_key(name) != name_key(label)]
        text = table.text_columns(others)
        features = [name for name in others if name not in text]
    if not features or name_key(label) in map(name_key, features):
        raise ValueError(f"Choose columns of numbers in {path} other than the label {label!r}.")
    columns = read_columns(table, features, [label])
    y = find_labels(columns[label], positive=positive).code(columns[label])
    labelled = ~np.isnan(y)
    x = np.column_stack([columns[name] for name in features])
    return list(features), x[labelled], y[labelled].astype(np.int64)
