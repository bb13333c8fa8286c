"""Rows in memory, and which of their values are visible."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, Ints, slices
from oracles.interface import Focus, Term, View, Views

_TRANSPOSED_ROWS = 2**12  # Transposing this many at a time stays in cache.


class Shown(NamedTuple):
    """The rows of a block that show a focus, with their values there."""

    places: Ints | slice
    x: Floats
    y: Ints
    weights: Floats | None


@attrs.frozen(eq=False)
class Block:
    """Some rows. ``visible`` has a row for each coordinate and a column for each example."""

    x: Floats
    y: Ints
    visible: Bools
    weights: Floats | None = None
    """How many examples each row stands for; one by default."""

    @classmethod
    def with_gaps(cls, x: Floats, y: Ints, weights: Floats | None = None) -> "Block":
        """NaN marks a hidden value."""
        return cls(x, y, visible_values(x), weights)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Ints | slice) -> "Block":
        visible = self.visible[:, rows] if isinstance(rows, slice) else self.visible.take(rows, 1)
        return Block(self.x[rows], self.y[rows], visible, self._weights(rows))

    def showing(self, focus: Focus) -> Shown:
        shows = shows_all(self.visible, focus)
        if shows.strides == (0,):  # As in a simulation: one value, which need be read only once.
            shows = shows[:1]
        if np.count_nonzero(shows) == len(shows):
            whole = focus == tuple(range(len(self.visible)))
            return Shown(slice(None), self.x if whole else self.x[:, focus], self.y, self.weights)
        [rows] = shows.nonzero()
        if len(focus) == 1:  # Twice as fast.
            x = self.x[:, focus[0]][rows, None]
        else:
            x = self.x[rows[:, None], np.array(focus, dtype=int)]
        return Shown(rows, x, self.y[rows], self._weights(rows))

    def seen_by(self, term: Term) -> Shown:
        if not term.gaps:
            return self.showing(term.focus)
        x = self.x if self.visible.all() else np.where(self.visible.T, self.x, np.nan)
        return Shown(slice(None), x, self.y, self.weights)

    def _weights(self, rows: Ints | slice) -> Floats | None:
        return None if self.weights is None else self.weights[rows]


def visible_values(x: Floats) -> Bools:
    """As ``[coordinate, example]``, which values are not NaN."""
    visible = np.empty(x.shape[::-1], dtype=np.bool_)
    for part in slices(len(x), _TRANSPOSED_ROWS):
        visible[:, part] = ~np.isnan(x[part]).T
    return visible


def shows_all(visible: Bools, focus: Focus) -> Bools:
    return visible[focus[0]] if len(focus) == 1 else np.asarray(visible[list(focus)].all(axis=0))


def shared_columns(visible: Bools, foci: Sequence[Focus], weights: Floats | None = None) -> Floats:
    """How many examples show both of two foci. Without weights they are counted on packed bits."""
    if weights is not None:
        shows = np.array([shows_all(visible, focus) for focus in foci])
        return np.asarray((shows * weights) @ shows.T)
    packed = np.zeros((len(foci), -(-visible.shape[1] // 64)), dtype=np.uint64)
    for row, focus in zip(packed.view(np.uint8), foci, strict=True):
        bits = np.packbits(shows_all(visible, focus))
        row[: len(bits)] = bits
    alone = np.bitwise_count(packed).sum(axis=1, dtype=np.float64)
    if alone.sum() == np.bitwise_count(np.bitwise_or.reduce(packed)).sum():
        return np.diag(alone)
    return np.array(
        [np.bitwise_count(row & packed).sum(axis=1) for row in packed], dtype=np.float64
    )


@attrs.frozen(eq=False, repr=False)
class Patterns(Views):
    """The sets of coordinates that rows show. The fields are those of a `Block`."""

    visible: Bools
    weights: Floats | None = None

    def overlap(self, foci: Sequence[Focus]) -> Floats:
        return shared_columns(self.visible, foci, self.weights)

    def __repr__(self) -> str:
        return repr(tuple(self))

    def __iter__(self) -> Iterator[View]:
        return iter(self._listed)

    @functools.cached_property
    def _listed(self) -> list[View]:
        # Rows that show one coordinate, or all, are most rows, and need no sorting.
        shown = self.visible.sum(axis=0, dtype=np.uint16)
        alone, whole = shown == 1, shown == len(self.visible)
        foci: set[Focus] = {(i,) for i, row in enumerate(self.visible) if (row & alone).any()}
        if whole.any():
            foci.add(tuple(range(len(self.visible))))
        rest = self.visible[:, (shown > 1) & ~whole]
        packed = np.ascontiguousarray(np.packbits(rest, axis=0).T)
        _, first = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)
        foci.update(tuple(np.flatnonzero(rest[:, row]).tolist()) for row in first)
        return [View(focus) for focus in sorted(foci)]

    def shows(self, focus: Iterable[int]) -> bool:
        wanted = tuple(focus)
        in_range = all(0 <= coordinate < len(self.visible) for coordinate in wanted)
        return in_range and bool(np.count_nonzero(shows_all(self.visible, wanted)))
