"""Arrow's columns as numbers or as text, in the same way for CSV and Parquet.

Arrow imports pandas, where that is installed, as soon as it is given a Python value or asked for
``to_numpy``. That would add half to a short command's time, so neither is done here.
"""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from oracles.arrays import Floats, Ints
from sqlearn.data.names import distinct_values
from sqlearn.data.precision import as_written
from sqlearn.data.source import Sparse, Texts, every_row

_TEXT = pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.null()
_TRIED_CELLS = 100  # A cast fails slowly, cell by cell, so a few go first.


def holds_numbers(kind: pa.DataType) -> bool:
    checks = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean
    return any(check(kind) for check in checks)


def as_numbers(column: pa.Array, decimal: str) -> tuple[Sparse, Texts | None]:
    """With infinity where a cell is no plain finite number; and those cells, if there are any."""
    column = _simplified(column.cast(pa.uint8()) if types.is_boolean(column.type) else column)
    rows = _filled_rows(column)
    if holds_numbers(column.type):
        values = _stored(column)
        values = as_written(values.take(rows) if column.null_count else values)
    else:
        values = _plain_numbers(column.drop_null(), decimal)
    if np.isfinite(values).all():
        return Sparse(rows, values), None
    shown, unusual = Sparse(rows, values).where(~np.isnan(values)), rows[np.isinf(values)]
    positions = pa.Array.from_buffers(pa.int64(), len(unusual), [None, pa.py_buffer(unusual)])
    return shown, as_texts(column.take(positions)) if len(unusual) else None


def as_texts(column: pa.Array) -> Texts:
    if types.is_integer(column.type) and not column.null_count:  # Quicker, for labels of 0 and 1.
        numbers, codes = distinct_values(_stored(column))
        return Texts(list(map(str, numbers)), codes)
    encoded = _simplified(column).dictionary_encode(null_encoding="encode")
    distinct = encoded.dictionary.cast(pa.string()).view(pa.binary()).to_pylist()
    cells = [(cell or b"").decode(errors="backslashreplace").strip() for cell in distinct]
    if types.is_floating(column.type):  # As Python spells them: 1.0, where Arrow has 1.
        cells = [cell and str(float(cell)) for cell in cells]
    return Texts(cells, _stored(encoded.indices))


def _simplified(column: pa.Array) -> pa.Array:
    """Whole numbers, floats and truth values stay. Any other type is spelled out."""
    kind = column.type
    if types.is_dictionary(kind):
        return _simplified(column.dictionary_decode())
    if types.is_float16(kind):
        return column.cast(pa.float32())
    if holds_numbers(kind) and not types.is_decimal(kind):  # A decimal's cast can miss its float.
        return column
    if types.is_temporal(kind):
        zone = "+00" if getattr(kind, "tz", None) else ""  # In UTC, which needs no table of zones.
        spelled = (column.cast(pa.timestamp(kind.unit)) if zone else column).cast(pa.string())
        return pc.replace_substring_regex(spelled, r"^(.+?)(\.0+)?$", rf"\1{zone}")
    if types.is_decimal(kind) or kind in _TEXT:
        return column.cast(options=pc.CastOptions(pa.string(), allow_invalid_utf8=True))
    cells = column.to_pylist()  # Lists, UUIDs and the like.
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _stored(column: pa.Array) -> NDArray[Any]:
    """A view of a column of numbers, with arbitrary values in the place of its nulls."""
    unmasked = [None, column.buffers()[1]]
    return np.from_dlpack(
        pa.Array.from_buffers(column.type, len(column), unmasked, 0, column.offset)
    )


def _filled_rows(column: pa.Array) -> Ints:
    """From the bits that mark them, which takes a fifth of the time of Arrow's own functions."""
    if not column.null_count:
        return every_row(len(column))
    bits = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8), bitorder="little")
    return np.flatnonzero(bits[column.offset :][: len(column)].view(bool))


def _plain_numbers(cells: pa.Array, decimal: str) -> Floats:
    if decimal == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            cells[:_TRIED_CELLS].cast(pa.float64())
            return _stored(cells.cast(pa.float64()))
    cells, mark = pc.ascii_trim_whitespace(cells), f"[{decimal}]"
    plain = pc.match_substring_regex(cells, rf"^[+-]?(\d+{mark}?\d*|{mark}\d+)([eE][+-]?\d+)?$")
    numbers = pc.replace_substring(cells.filter(plain), decimal, ".").cast(pa.float64())
    values = np.full(len(cells), np.inf)
    values[_stored(pc.indices_nonzero(plain))] = _stored(numbers)
    return values
