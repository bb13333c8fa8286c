"""The estimator's arrays, labels and reference, checked and given column names."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, column_or_1d

from oracles.arrays import Bools
from oracles.distributions import Distribution
from sqlearn.data.choice import (
    among,
    find_identifiers,
    left_out_identifiers,
    unshared,
    without,
)
from sqlearn.data.codes import Declarations, gap_words
from sqlearn.data.features import Feature, holds_text
from sqlearn.data.frames import (
    as_series,
    declared_categories,
    frame_columns,
    is_frame,
    is_named,
    plain_column,
    unmasked,
)
from sqlearn.data.frequencies import frequency_column, named_as_counts
from sqlearn.data.names import as_number, distinct_values, listed, match_columns
from sqlearn.data.precision import as_written
from sqlearn.data.reference import Reference, complete_rows, prepare_reference
from sqlearn.data.screening import gap_word_notes
from sqlearn.fitting.findings import Diagnostic

NamedColumns: TypeAlias = dict[str, NDArray[Any]]
Weight: TypeAlias = str | ArrayLike | None


def checked_table(table: Any, name: str = "X") -> Any:
    """A frame as it is. Anything else becomes an array, of floats unless it holds objects."""
    if is_frame(table):
        return table
    if isinstance(table, str | os.PathLike):
        raise ValueError(f"{name}={table!r} is a path. Read the table, and pass that.")
    values = np.asarray(table, dtype=object) if isinstance(table, Sequence) else unmasked(table)
    array = check_array(values, dtype=None, ensure_all_finite=False, input_name=name)
    return as_written(array) if array.dtype.kind in "biuf" else array


def named_columns(table: Any, names: Sequence[str] = ()) -> NamedColumns:
    """An array's columns take ``names`` if there is one for each, and otherwise x0, x1, ..."""
    if is_frame(table):
        return frame_columns(table)
    if len(names) != table.shape[1]:
        names = [f"x{position}" for position in range(table.shape[1])]
    return dict(zip(names, table.T, strict=True))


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


def reference_columns(source: Any, weight: Weight) -> tuple[NamedColumns, ArrayLike | None]:
    """The reference's columns, and apart from them its weights."""
    columns = named_columns(checked_table(source, "reference"))
    if not isinstance(weight, str):
        return columns, weight
    [position] = match_columns([weight], columns)
    weights = columns.pop(list(columns)[position])
    return columns, weights


def choose_features(
    data: Sequence[str], table: NamedColumns, wanted: Sequence[str]
) -> tuple[list[str], list[Diagnostic]]:
    """The commands' choice: the names that ``table`` has too, but for identifiers."""
    notes = unshared(data, list(table))
    shared = {name: table[name] for name in among(table, data)}
    identifiers = find_identifiers(shared, wanted)
    if not (features := without(shared, identifiers)):
        raise ValueError(f"There is no feature, only the identifiers {listed(shared)}. Add one.")
    notes += left_out_identifiers(identifiers)
    for note in notes:
        if among(note.features, data):  # Nothing prints the diagnostics, as the command does.
            warnings.warn(note.message, stacklevel=3)
    return among(data, features), notes


def refuse_frequency_table(columns: NamedColumns, labels: ArrayLike, wanted: Sequence[str]) -> None:
    if named_as_counts(without(columns, wanted)) and (name := frequency_column(columns, labels)):
        raise ValueError(
            f"X looks like a frequency table, in which {name!r} says how many rows each line "
            "stands for. If so, repeat each line that often, or use 'sqlearn fit --weight'. If "
            "it is a feature, give it a name that does not suggest a count."
        )


def without_strays(column: NDArray[Any], labelled: Bools) -> NDArray[Any]:
    """In a column of numbers, a word in a row that has no label becomes a gap."""
    if labelled.all() or not holds_text(column) or holds_text(column[labelled]):
        return column
    values, rows = distinct_values(column)
    numbers = np.array([as_number(value) is not None for value in values])[rows]
    return np.where(labelled | numbers, column, np.array(None)) if numbers.any() else column


def words_read_as_gaps(features: Sequence[Feature], columns: NamedColumns) -> list[Diagnostic]:
    found = [
        (feature.name, word)
        for feature in features
        if feature.levels
        for word in gap_words(map(feature.codes.cell, set(columns[feature.name].tolist())))
    ]
    notes = list(gap_word_notes(found))
    for note in notes:
        warnings.warn(note.message, stacklevel=3)
    return notes


def reference_for(
    columns: NamedColumns,
    source: Any,
    weight: Weight,
    categorical: list[str],
    codes: Declarations,
    *,
    by_name: bool,
) -> Reference:
    """The reference for the data's ``columns``, in their order and under their names."""
    names = list(columns)
    if source is None or isinstance(source, Distribution):
        if weight is not None:
            raise ValueError("reference_weight weights a table's rows; pass one as reference=.")
        if source is None:
            return complete_rows(columns, categorical=categorical, codes=codes)
        return _formula(source, names, categorical, codes)
    available, weights = reference_columns(source, weight)
    theirs = list(available)
    if by_name and is_named(source):
        theirs = [theirs[position] for position in match_columns(names, theirs)]
    elif len(theirs) != len(names):
        raise ValueError(
            f"X has {len(names)} features, but the reference has {len(theirs)}. Without names "
            "on both, columns are matched by position; give both the same columns, or pass "
            "both as data frames."
        )
    pairs, declared = list(zip(names, theirs, strict=True)), declared_categories(source)
    return prepare_reference(
        {ours: available[their] for ours, their in pairs},
        weights=weights,
        categorical=[*categorical, *(ours for ours, their in pairs if their in declared)],
        codes=codes,
    )


def _formula(
    inputs: Distribution, names: list[str], categorical: list[str], codes: Declarations
) -> Reference:
    if categorical or inputs.dimension != len(names):
        raise ValueError(
            f"This distribution as the reference needs {inputs.dimension} numeric features, but X "
            f"has {len(names)}, of which {len(categorical)} are categorical."
        )
    return Reference(
        tuple(Feature(name, codes=codes.for_column(name)) for name in names), inputs, 0
    )
