"""Frequency tables: files in which a column says how many rows each line stands for."""

from collections.abc import Sequence

import numpy as np

from oracles.arrays import Floats
from sqlearn.data.choice import Roles, without
from sqlearn.data.files.table import Table
from sqlearn.data.frequencies import frequency_column, named_as_counts
from sqlearn.data.published.lines import MAX_COUNT
from sqlearn.data.source import Batch

_SMALL_BYTES = 2**16


def frequencies(batch: Batch, name: str, label: str) -> Floats:
    """A whole number for each line. Only a line with no label may leave it out."""
    counts = batch.numbers(name)
    counts[np.isnan(counts) & ~batch.texts[label].filled()] = 0
    if (bad := ~((counts >= 0) & (counts <= MAX_COUNT) & (counts == np.rint(counts)))).any():
        row = int(bad.argmax())
        value = "an empty cell" if np.isnan(counts[row]) else f"{counts[row]:g}"
        raise ValueError(
            f"{batch.place(row)}, column {name!r}: {value} is not a number of rows. --weight "
            f"takes whole numbers from 0 to {MAX_COUNT:g}, and no survey weights or shares."
        )
    return counts


def refuse_frequency_tables(tables: Sequence[Table], roles: Roles) -> None:
    """One file of each layout is judged, by its first rows."""
    assert roles.label is not None
    for table in {table.names: table for table in tables}.values():
        names = roles.candidates(table.names)
        if not (named_as_counts(names) or table.path.stat().st_size <= _SMALL_BYTES):
            continue
        for batch in table.batches(texts=names, label=roles.label):
            labelled = batch.texts[roles.label].filled()
            columns = {name: values[labelled] for name, values in batch.columns().items()}
            labels = columns.pop(roles.label)
            if (name := frequency_column(columns, labels)) and without([name], roles.wanted):
                raise ValueError(
                    f"{table.path} looks like a frequency table, in which {name!r} says how many "
                    f"rows each line stands for. If so, add --weight {name!r}. If not, name that "
                    "column with --ignore, --banded or --categorical."
                )
            break
