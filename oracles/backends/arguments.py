"""A user's arrays and frames, as the backends for real data take them."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import MAX_CLASSES, Floats, Ints, class_labels, frozen_floats, whole_number
from oracles.distributions import Distribution, Empirical
from oracles.interface import Bound, ClassFlipsUpTo, Noise, UniformUpTo, Unmodelled


def declared_noise(bound: Bound | None, classes: int = 2) -> Noise:
    if bound is None:
        return Unmodelled()
    if np.ndim(bound) == 0:
        return UniformUpTo(cast(float, bound))
    if classes > 2:
        raise ValueError(
            f"bound={bound!r} limits the flip rates of two classes, but there are {classes}. "
            "Give one number for uniform flips, or leave it out."
        )
    return ClassFlipsUpTo(bound)


def as_inputs(reference: Distribution | ArrayLike) -> Distribution:
    """A distribution as it is, or the complete rows of a reference table."""
    if isinstance(reference, Distribution):
        return reference
    rows = as_numbers(reference, "reference")
    gaps = np.isnan(rows)
    complete = rows[~gaps.any(axis=1)] if gaps.any() else rows
    require_complete_rows(len(complete))
    return Empirical(complete)


def require_complete_rows(count: int) -> None:
    if count < 2:
        raise ValueError(
            f"The reference has {count} complete rows. Fragments say nothing of how "
            "features vary together, so pass reference=, a table of unlabelled, complete rows."
        )


def as_numbers(table: ArrayLike, name: str) -> Floats:
    try:
        if hasattr(table, "iloc"):  # NumPy cannot read the NA of a pandas frame.
            table = table.astype(np.float64)  # type: ignore[union-attr]
        rows = np.asarray(np.ma.filled(np.asanyarray(table, dtype=np.float64), np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with NaN for a gap: {error}") from None
    if rows.ndim != 2 or 0 in rows.shape:
        raise ValueError(f"{name} has shape {rows.shape}, but must have rows and columns.")
    if (infinite := np.isinf(rows)).any():
        row, column = np.argwhere(infinite)[0]
        raise ValueError(
            f"{name} holds {rows[row, column]} in row {row}, column {column}. "
            "Replace it with a number, or with NaN if the value is unknown."
        )
    return rows


def in_order_of(names: Iterable[Any], reference: Any) -> Any:
    """A data frame's columns are matched to the features' ``names``, if they have any."""
    names, known = list(names), list(getattr(reference, "columns", ()))
    if not names or not known or names == known:
        return reference
    if missing := [name for name in names if name not in known]:
        raise ValueError(
            f"The reference lacks the columns {missing}. Give both tables the same names, or pass "
            "the reference as an array with its columns in the order of the features."
        )
    return reference[names]


def as_labels(y: ArrayLike | None, rows: int, classes: int | None) -> tuple[Ints, int]:
    """The labels, and how many classes there are: by default two, or as many as appear."""
    if y is None:
        return np.zeros(rows, dtype=np.int64), 1
    if classes is not None:
        classes = whole_number(classes, "classes", least=2, most=MAX_CLASSES)
        return class_labels(y, classes), classes
    labels = class_labels(y, MAX_CLASSES)
    found = max(int(labels.max(initial=0)) + 1, 2)
    if found > 2 and not (seen := np.bincount(labels)).all():
        raise ValueError(
            f"y holds the label {found - 1}, but no {seen.argmin()}; labels count from 0. Recode "
            "them with np.unique(y, return_inverse=True)[1], or pass classes= if one is absent."
        )
    return labels, found


def as_weights(weights: ArrayLike, rows: int) -> Floats:
    counts = frozen_floats(weights, "weights", ndim=1)
    if len(counts) != rows or counts.min() < 0 or counts.sum() < 1:
        raise ValueError(
            f"weights must say how many examples each of the {rows:,} rows stands for: one number "
            "a row, none negative, and at least 1 in all."
        )
    return counts
