"""Grids of cells on a few coordinates."""

import functools
import math
from collections.abc import Iterable, Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, frozen_floats, slices, whole_number

MAX_CELLS = 2_000_000


def as_focus(coordinates: Iterable[int]) -> tuple[int, ...]:
    if not isinstance(coordinates, Iterable) or isinstance(coordinates, str):
        raise ValueError(f"focus={coordinates!r} must be a tuple of coordinates, such as (0,).")
    focus = tuple(whole_number(c, "a coordinate of focus", least=0) for c in coordinates)
    if len(set(focus)) < len(focus):
        raise ValueError(f"focus={focus} repeats a coordinate; name each one once.")
    return focus


class _CheckedEdges(tuple[Floats, ...]):
    """Edges pass from partition to query and back in every round, and need checking only once."""

    @functools.cached_property
    def key(self) -> tuple[bytes, ...]:
        return tuple((row + 0.0).tobytes() for row in self)


def as_edges(edges: Iterable[ArrayLike]) -> _CheckedEdges:
    if isinstance(edges, _CheckedEdges):
        return edges
    name = "each entry of edges (one list for each coordinate, without the infinite ends)"
    arrays = _CheckedEdges(frozen_floats(row, name, ndim=1) for row in edges)
    for row in arrays:
        if (row[1:] <= row[:-1]).any():
            raise ValueError(f"edges {row} must increase strictly; sort them and drop repeats.")
    return arrays


def edges_key(edges: tuple[Floats, ...] | None) -> tuple[bytes, ...] | None:
    return None if edges is None else as_edges(edges).key


def _edges_reached(edges: Floats, values: Floats) -> Ints:
    """With few edges, comparing with each in turn beats a binary search several times over."""
    if len(edges) > 200 or len(values) < max(2000, 40 * len(edges)):
        return np.searchsorted(edges, values, side="right")
    reached = np.zeros(len(values), dtype=np.uint8)
    for rows in slices(len(values), 2**15):
        block, total = values[rows].copy(), reached[rows]
        for edge in edges:
            total += (block >= edge).view(np.uint8)
    return reached.astype(np.int64)


@attrs.frozen(cache_hash=True)
class Partition:
    """Cells ``[low, high)`` on each coordinate of ``focus``; the outer cells are unbounded."""

    focus: tuple[int, ...] = attrs.field(converter=as_focus)
    edges: tuple[Floats, ...] = attrs.field(converter=as_edges, eq=edges_key)

    def __attrs_post_init__(self) -> None:
        if not self.focus or len(self.edges) != len(self.focus):
            raise ValueError(
                f"focus={self.focus} has {len(self.edges)} lists of edges; "
                "give at least one coordinate, and one list for each."
            )
        if self.size > MAX_CELLS:
            raise ValueError(
                f"focus={self.focus} would have {self.size:,} cells, and the limit is "
                f"{MAX_CELLS:,}. Use fewer edges or coordinates."
            )

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(row) + 1 for row in self.edges)

    @functools.cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    def locate(self, x: Floats) -> Ints:
        """The flat index of each row's cell. ``x`` holds the focus columns only."""
        cells = _edges_reached(self.edges[0], x[:, 0])
        for column, row in enumerate(self.edges[1:], start=1):
            cells = cells * (len(row) + 1) + _edges_reached(row, x[:, column])
        return cells

    def count(self, x: Floats, y: Ints, weights: Floats | None = None, classes: int = 2) -> Floats:
        """Rows, or their weight, in each (cell, label)."""
        counts = np.bincount(classes * self.locate(x) + y, weights, classes * self.size)
        return counts.reshape(*self.shape, classes).astype(np.float64)

    def refined(self, others: Sequence["Partition"]) -> "Partition":
        """This partition, also cut at the others' edges on its own coordinates."""
        edges = dict(zip(self.focus, self.edges, strict=True))
        for other in others:
            for coordinate, row in zip(other.focus, other.edges, strict=True):
                if coordinate in edges:
                    own = edges[coordinate]
                    edges[coordinate] = np.union1d(own, row) if len(own) else row
        return Partition(self.focus, edges.values())

    def refines(self, coarse: "Partition") -> bool:
        edges = dict(zip(self.focus, self.edges, strict=True))
        return all(
            coordinate in edges and set(row.tolist()).issubset(edges[coordinate].tolist())
            for coordinate, row in zip(coarse.focus, coarse.edges, strict=True)
        )

    def parents(self, coarse: "Partition") -> Ints:
        """For each cell, the flat index of the cell of ``coarse`` that holds it."""
        if coarse is self or coarse == self:
            return np.arange(self.size)
        if len(self.focus) == 1:
            return np.concatenate([[0], _edges_reached(coarse.edges[0], self.edges[0])])
        lows = np.meshgrid(*(np.append(-np.inf, row) for row in self.edges), indexing="ij")
        corners = np.column_stack([lows[self.focus.index(c)].ravel() for c in coarse.focus])
        return coarse.locate(corners)

    def merge(self, counts: Floats, coarse: "Partition") -> Floats:
        """Add (cell, label) ``counts`` up into the cells of ``coarse``, which this refines."""
        if coarse is self or coarse == self:
            return counts
        parents, by_label = self.parents(coarse), counts.reshape(self.size, -1).T
        merged = np.array([np.bincount(parents, row, coarse.size) for row in by_label], np.float64)
        return np.ascontiguousarray(merged.T).reshape(*coarse.shape, -1)
