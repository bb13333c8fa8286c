"""Data frames, of any library, as named arrays."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from sqlearn.data.names import listed
from sqlearn.data.source import Arrays

Selection: TypeAlias = str | int | Iterable[str | int] | None


def _native_columns(table: Any) -> Mapping[Any, Any] | None:
    """The columns of a frame or a mapping, and None for anything else."""
    if isinstance(table, np.ndarray):  # Narwhals takes longer to say so than a small prediction.
        return None
    try:
        frame = nw.from_native(table, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"Two columns have one name. Rename or drop one. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("This frame is lazy. Collect its rows, and pass those.")
    if isinstance(frame, nw.DataFrame):
        return {name: frame.get_column(name) for name in frame.columns}
    # One of SciPy's sparse formats is a mapping too.
    return table if isinstance(table, Mapping) and not hasattr(table, "shape") else None


def is_frame(table: object) -> bool:
    return _native_columns(table) is not None


def frame_columns(frame: Any) -> Arrays:
    """Any data frame that Narwhals knows, or a mapping from names to columns."""
    if not (given := _native_columns(frame)):
        raise ValueError("The table has no columns.")
    if repeated := [name for name, count in Counter(map(str, given)).items() if count > 1]:
        raise ValueError(f"More than one column is called {listed(repeated)}. Rename or drop one.")
    columns = {str(name): np.atleast_1d(plain_column(column)) for name, column in given.items()}
    if len({column.shape for column in columns.values()}) > 1:
        raise ValueError(f"The columns {listed(given)} must all have the same number of rows.")
    return columns


def as_series(column: Any) -> nw.Series[Any] | None:
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(column, arrow.Array):
        column = arrow.chunked_array([column])  # Narwhals knows only Arrow's chunked columns.
    series = nw.from_native(column, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def plain_column(column: Any) -> NDArray[Any]:
    """Numbers stay numbers. Anything else becomes objects, so that NaN never turns into "nan"."""
    if (series := as_series(column)) is None:
        return np.asarray(unmasked(column), dtype=object if isinstance(column, Sequence) else None)
    if not _is_category(series):
        return np.asarray(series.to_numpy())
    # With its nulls, Arrow's conversion gives them a level, and pandas' turns 50 into 50.0.
    values = np.full(len(series), None, dtype=object)
    values[~series.is_null().to_numpy()] = series.drop_nulls().to_numpy()
    return values


def _is_category(series: nw.Series[Any] | None) -> bool:
    return series is not None and isinstance(series.dtype, nw.Categorical | nw.Enum)


def unmasked(array: Any) -> Any:
    """NumPy's conversions drop a mask and expose what was under it."""
    if not isinstance(array, np.ma.MaskedArray):
        return array
    values = array.data if array.dtype.kind in "biuf" else array.data.astype(object)
    return np.where(np.ma.getmaskarray(array), np.nan, values)


def declared_categories(frame: Any) -> list[str]:
    """The columns of a category type, whose levels may be numbers."""
    columns = _native_columns(frame) or {}
    return [str(name) for name, column in columns.items() if _is_category(as_series(column))]


def is_named(table: Any) -> bool:
    """pandas numbers the columns of a frame that has no names."""
    return any(isinstance(name, str) for name in _native_columns(table) or ())


def select_names(selection: Selection, names: Sequence[str]) -> list[str]:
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
