"""Data frames and arrays as named columns. No frame library is imported."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Floats
from sqlearn.analysis.features import LARGEST_VALUE, Feature, code_columns
from sqlearn.analysis.names import listed

Selection: TypeAlias = str | int | Iterable[str | int] | None


def is_frame(table: object) -> bool:
    # One of SciPy's sparse formats is a mapping too.
    return hasattr(table, "columns") or (isinstance(table, Mapping) and not hasattr(table, "shape"))


def frame_columns(frame: Any) -> dict[str, NDArray[Any]]:
    """A pandas, Polars or Arrow table, or a mapping from names to columns."""
    names = _names(frame)
    if not names:
        raise ValueError("The table has no columns.")
    if repeated := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise ValueError(f"More than one column is called {listed(repeated)}. Rename or drop one.")
    columns = {str(name): np.atleast_1d(plain_column(frame[name])) for name in names}
    if len({column.shape for column in columns.values()}) > 1:
        raise ValueError(f"The columns {listed(names)} must all have the same number of rows.")
    return columns


def _names(table: Any) -> list[Any]:
    if not is_frame(table):
        return []
    if isinstance(table, Mapping):
        return list(table)
    return list(table.column_names if hasattr(type(table), "column_names") else table.columns)


def plain_column(column: Any) -> NDArray[Any]:
    """Numbers stay numbers. Anything else becomes objects, so that NaN never turns into "nan"."""
    if hasattr(column, "cat") and getattr(column.dtype, "name", "") == "category":
        # pandas' own conversion turns the level (0, 50] into (0.0, 50.0] if there is a gap.
        return np.array([*column.cat.categories, None], dtype=object).take(
            np.asarray(column.cat.codes)
        )
    return np.asarray(unmasked(column), dtype=object if isinstance(column, Sequence) else None)


def unmasked(array: Any) -> Any:
    """NumPy's conversions drop a mask and expose what was under it."""
    if not isinstance(array, np.ma.MaskedArray):
        return array
    values = array.data if array.dtype.kind in "biuf" else array.data.astype(object)
    return np.where(np.ma.getmaskarray(array), np.nan, values)


def declared_categories(frame: Any) -> list[str]:
    """The columns of pandas' category type, whose levels may be numbers."""
    if not hasattr(frame, "select_dtypes"):
        return []
    return [str(name) for name in frame.select_dtypes("category").columns]


def is_named(table: Any) -> bool:
    """pandas numbers the columns of a frame that has no names."""
    return any(isinstance(name, str) for name in _names(table))


def code_by_position(features: Sequence[Feature], table: Any) -> Floats:
    """By position. An array that needs no coding is not copied."""
    if is_frame(table):
        columns = list(frame_columns(table).values())
    elif (
        table.dtype == np.float64
        and not any(feature.levels for feature in features)
        and not np.fmax.reduce(table, axis=None) > LARGEST_VALUE
        and not np.fmin.reduce(table, axis=None) < -LARGEST_VALUE
    ):
        return np.asarray(table)
    else:
        columns = list(table.T)
    return code_columns(features, {f.name: c for f, c in zip(features, columns, strict=True)})


def select_names(selection: Selection, names: list[str]) -> list[str]:
    """Names for a feature, or a list of them, given by name or by position."""
    if selection is None:
        return []
    several = isinstance(selection, Iterable) and not isinstance(selection, str)
    chosen: list[Any] = [*cast(Iterable[Any], selection)] if several else [selection]
    for item in chosen:
        is_position = isinstance(item, int | np.integer) and not isinstance(item, bool)
        if not (isinstance(item, str) or (is_position and -len(names) <= item < len(names))):
            raise ValueError(
                f"{item!r} is no feature. Give a column's name, or a position from 0 to "
                f"{len(names) - 1}."
            )
    return [item if isinstance(item, str) else names[item] for item in chosen]


def as_records(counts: Any) -> Iterable[Mapping[str, object]]:
    if not is_frame(counts):
        return list(counts)
    columns = frame_columns(counts)
    lines = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, line, strict=True)) for line in lines]
