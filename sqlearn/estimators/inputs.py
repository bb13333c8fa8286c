"""An estimator's arrays, frames, labels and reference, checked and made sources."""

import os
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, column_or_1d

from oracles.arrays import Floats
from oracles.distributions import Distribution
from sqlearn.data.choice import among
from sqlearn.data.codes import Declarations
from sqlearn.data.features import Feature
from sqlearn.data.frames import (
    as_series,
    declared_categories,
    frame_columns,
    is_frame,
    is_named,
    plain_column,
    unmasked,
)
from sqlearn.data.memory import LABEL, ArraySource
from sqlearn.data.names import match_columns


def as_source(table: Any, codes: Declarations, what: str = "X") -> ArraySource:
    """An array's columns are called x0, x1 and so on."""
    if is_frame(table):
        columns, categories = frame_columns(table), declared_categories(table)
        return ArraySource(columns, codes, categories, named=is_named(table))
    if isinstance(table, str | os.PathLike):
        hint = " Or say 'independent', if the features are." * (what == "reference")
        raise ValueError(f"{what}={table!r} is a path. Read the table, and pass that.{hint}")
    values = np.asarray(table, dtype=object) if isinstance(table, Sequence) else unmasked(table)
    array = check_array(values, dtype=None, ensure_all_finite=False, input_name=what)
    columns = {f"x{position}": column for position, column in enumerate(array.T)}
    return ArraySource(columns, codes, named=False, array=array)


def reference_source(
    table: Any, weight: str | ArrayLike | None, codes: Declarations
) -> ArraySource:
    source = as_source(table, codes, "reference")
    columns = dict(source.columns)
    if isinstance(weight, str):
        weight = columns.pop(source.names[match_columns([weight], columns)[0]])
    weights = None if weight is None else np.atleast_1d(plain_column(weight))
    return attrs.evolve(source, columns=columns, weights=weights, array=None)


def refuse_reference_weight(weight: object) -> None:
    """Where the reference is no table."""
    if weight is not None:
        raise ValueError("reference_weight weights a table's rows; pass one as reference=.")


def aligned(
    data: ArraySource, given: Any, weight: str | ArrayLike | None
) -> tuple[ArraySource, ArraySource | Distribution | None]:
    """The data and their reference, whose features get the data's names and order."""
    if given is None or isinstance(given, Distribution):
        refuse_reference_weight(weight)
        return attrs.evolve(data, named=data.named and given is None), given
    reference = reference_source(given, weight, data.codes)
    ours, theirs = list(data.names), list(reference.names)
    if named := data.named and reference.named:
        ours = among(ours, theirs)
        shared = [theirs[position] for position in match_columns(ours, theirs)]
        others = [name for name in theirs if name not in shared]
        ours, theirs = ours + others, shared + others
    elif len(theirs) != len(ours):
        raise ValueError(
            f"X has {len(ours)} features, but the reference has {len(theirs)}. Without names "
            "on both, columns are matched by position; give both the same columns, or pass "
            "both as data frames."
        )
    elif data.array is not None:
        data, ours = _renamed(data, ours, theirs), theirs
    reference = _renamed(reference, theirs, ours)
    return attrs.evolve(data, named=named), attrs.evolve(reference, named=named)


def _renamed(source: ArraySource, old: Sequence[str], new: Sequence[str]) -> ArraySource:
    pairs = list(zip(old, new, strict=True))
    return attrs.evolve(
        source,
        columns={after: source.columns[before] for before, after in pairs},
        categories=[after for before, after in pairs if before in source.categories],
    )


def label_column(y: Any, rows: int) -> NDArray[Any]:
    if y is None:
        raise ValueError(
            "Each row needs a label: this requires y to be passed, but the target y is None."
        )
    values = plain_column(y)
    series = as_series(y)
    whole = (
        series.dtype.is_integer()
        if series is not None
        else getattr(getattr(y, "dtype", None), "kind", "f") in "iu"
    )
    if values.dtype.kind == "f" and whole:
        # Whole numbers with gaps arrive as floats, but should be predicted as they were given.
        values = np.where(np.isnan(values), np.array(None), np.nan_to_num(values).astype(int))
    if values.ndim != 1:
        values = column_or_1d(values, warn=True)
    if len(values) != rows:
        raise ValueError(f"There are {len(values):,} labels for {rows:,} rows; give one a row.")
    return values


def relative_weights(given: ArrayLike, source: ArraySource) -> Floats:
    """Scaled to add up to Kish's effective number of rows, which no scale of theirs can raise."""
    if (weights := np.asarray(plain_column(given))).shape != (source.rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; give one weight for each of the "
            f"{source.rows:,} rows."
        )
    weights = Feature("sample_weight").code(weights)
    if (bad := ~(weights >= 0)).any():
        raise ValueError(
            f"sample_weight holds {weights[bad][0]}. Give each row a number of at least 0."
        )
    weights = weights * next(source.chunks(label=LABEL)).filled(LABEL)
    if not weights.any():
        raise ValueError("Every labelled row's sample_weight is zero. Give some a positive weight.")
    weights /= weights.max()
    return np.asarray(weights * (weights.sum() / (weights @ weights)))
