"""A small file as arrays, for scenarios and benchmarks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oracles.arrays import Floats, Ints
from sqlearn.data.files.paths import open_table
from sqlearn.data.labels import Labels, code_labels, find_classes
from sqlearn.data.names import name_key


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
    columns = table.whole(features, [label])
    labels = Labels.of(find_classes(columns[label], positive=positive))
    y = code_labels(labels.classes, columns[label])
    labelled = ~np.isnan(y)
    x = np.column_stack([columns[name] for name in features])
    return list(features), x[labelled], y[labelled].astype(np.int64)
