"""Sets of points as rows of bits, so that millions of labellings sort and combine as integers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Bools, Floats, Ints

PointSets: TypeAlias = NDArray[np.unsignedinteger[Any]]
"""One set a row; bit j says whether it holds point j."""

_BLOCK = 2**16  # Values compared at once: they stay in the processor's cache.


def padded_width(n_points: int) -> int:
    """Bits in a row: one narrow word where that is enough, since narrow words sort faster."""
    return next((bits for bits in (16, 32) if n_points <= bits), -(-n_points // 64) * 64)


def padded_columns(points: Floats) -> Floats:
    """The points as columns, then zeros up to `padded_width`, which are on no side of anything."""
    columns = np.zeros((points.shape[1], padded_width(len(points))))
    columns[:, : len(points)] = points.T
    return columns


def pack(members: Bools) -> PointSets:
    """Rows of `padded_width` truth values, as sets."""
    word = min(members.shape[1], 64)
    packed = np.packbits(members.reshape(-1), bitorder="little").view(f"<u{word // 8}")
    return packed.reshape(len(members), members.shape[1] // word)


def unpack(sets: PointSets) -> tuple[Ints, Ints]:
    """The row and the point of every member, row by row."""
    row, byte = np.nonzero(sets.view(np.uint8))
    bits = np.unpackbits(sets.view(np.uint8)[row, byte][:, None], axis=1, bitorder="little")
    entry, bit = np.nonzero(bits)
    return row[entry], 8 * byte[entry] + bit


def sizes(sets: PointSets) -> Ints:
    return np.asarray(np.bitwise_count(sets).sum(axis=1, dtype=np.int64))


def sides(normals: Floats, columns: Floats, band: float) -> tuple[PointSets, PointSets]:
    """For each normal, the points more than ``band`` above it, and those more than that below."""
    step = max(1, _BLOCK // columns.shape[1])
    above, below = [], []
    for start in range(0, max(len(normals), 1), step):
        values = normals[start : start + step] @ columns
        above.append(pack(values > band))
        below.append(pack(values < -band))
    return np.concatenate(above), np.concatenate(below)


def runs(rows: NDArray[Any], owner: Ints | None = None) -> tuple[Ints, Bools]:
    """An order that puts equal rows (of one owner) together, and where each run starts in it."""
    keys = [*rows.T] if owner is None else [*rows.T, owner]
    # A stable sort is by radix on 16-bit words; on wider ones the unstable sort is faster.
    order = np.argsort(keys[0]) if len(keys) == 1 and rows.itemsize > 2 else np.lexsort(keys)
    starts = np.zeros(len(rows), dtype=np.bool_)
    starts[:1] = True
    for key in keys:
        ordered = key[order]
        starts[1:] |= ordered[1:] != ordered[:-1]
    return order, starts


def ranges(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Concatenate ``range(start, start + count)``: the range of each value, and the values."""
    source = np.repeat(np.arange(len(counts)), counts)
    return source, np.arange(len(source)) + (starts + counts - np.cumsum(counts))[source]
