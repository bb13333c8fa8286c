"""Counts that add across chunks, files and machines: all that the first pass over rows finds."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, Ints
from oracles.backends.blocks import Block, Patterns, shared_columns
from oracles.interface import Focus
from sqlearn.data.codes import Ends, merged_ends, sorted_ends
from sqlearn.data.source import Sparse, as_matrix

MOST_WIDE_VIEWS = 256
"""Rows can show very many sets of features. The widest among each chunk's first are declared."""
_ROWS_FOR_VIEWS = 2**10


class CodedChunk(NamedTuple):
    """Only the rows with a label show values."""

    columns: list[Sparse]
    y: Ints
    """The position of each row's class, or -1."""
    classes: int
    weights: Floats | None
    gap_words: frozenset[tuple[str, str]]

    def block(self) -> Block:
        x, labelled = as_matrix(self.columns, len(self.y)), self.y >= 0
        block = Block.with_gaps(x, self.y.astype(np.int64), self.weights)
        return block if labelled.all() else block[np.flatnonzero(labelled)]


@attrs.frozen(eq=False)
class Tally:
    tables: dict[Focus, Floats]
    """Counts by cell and class: of all the rows that show a feature, and of those that show a
    pair and nothing else."""
    together: Floats
    """How many rows show both of two features."""
    wide_views: frozenset[Focus]
    """Sets of three or more features that rows show."""
    rows: float
    """How many rows have a label and a value."""
    unlabelled: float
    blank: float
    """How many labelled rows show nothing."""
    ends: dict[int, Ends]
    """Each feature's extreme values, among which a code for missing would show."""
    gap_words: frozenset[tuple[str, str]]
    """Each category's name with each word in it, such as NA, that was read as a gap."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            _merged(self.tables, other.tables, operator.add),
            self.together + other.together,
            _widest(self.wide_views | other.wide_views),
            self.rows + other.rows,
            self.unlabelled + other.unlabelled,
            self.blank + other.blank,
            _merged(self.ends, other.ends, merged_ends),
            self.gap_words | other.gap_words,
        )

    @classmethod
    def of(cls, edges: Sequence[Floats], joint: Sequence[Floats], chunk: CodedChunk) -> "Tally":
        """Each feature has its ``edges`` in its own table, and its ``joint`` ones in a pair's."""
        columns, y, _, weights, words = chunk
        visible, tables, ends = (
            np.zeros((len(columns), len(y)), dtype=bool),
            dict[Focus, Floats](),
            {},
        )
        for i, column in enumerate(columns):
            visible[i, column.rows if len(column.rows) < len(y) else slice(None)] = True
            tables[(i,)], ends[i] = _one_way(column, edges[i], chunk)
        together = shared_columns(visible, list(tables), weights)
        wide, shown = list[Focus](), np.asarray(visible.any(axis=0))
        if np.count_nonzero(together) > np.count_nonzero(together.diagonal()):
            widths = visible.sum(axis=0, dtype=np.uint16)
            tables |= _two_way(chunk, joint, widths == 2)
            if len(rows := np.flatnonzero(widths > 2)[:_ROWS_FOR_VIEWS]):
                wide = [view.focus for view in Patterns(visible[:, np.r_[rows, widths.argmax()]])]
        used, unlabelled, blank = (
            float(np.count_nonzero(chosen) if weights is None else weights[chosen].sum())
            for chosen in (shown, y < 0, (y >= 0) & ~shown)
        )
        return cls(tables, together, _widest(wide), used, unlabelled, blank, ends, words)


def _merged(
    first: dict[Any, Any], second: dict[Any, Any], add: Callable[[Any, Any], Any]
) -> dict[Any, Any]:
    return first | {k: add(first[k], v) if k in first else v for k, v in second.items()}


def _widest(foci: Iterable[Focus]) -> frozenset[Focus]:
    return frozenset(sorted(foci, key=lambda focus: (-len(focus), focus))[:MOST_WIDE_VIEWS])


def _one_way(column: Sparse, edges: Floats, chunk: CodedChunk) -> tuple[Floats, Ends]:
    """For this many edges, sorting the values is far quicker than locating each."""
    counts, ends, y = [], Ends(), chunk.y
    labels = y if len(column.rows) == len(y) else y.take(column.rows)
    for label in range(chunk.classes):
        values, sizes = column.values.compress(chosen := labels == label), None
        if chunk.weights is None:
            values.sort()
        else:
            order = values.argsort()
            values, sizes = values[order], chunk.weights[column.rows[chosen][order]]
        below = np.concatenate([[0], values.searchsorted(edges), [len(values)]])
        counts.append(np.diff(below if sizes is None else np.append(0, sizes.cumsum())[below]))
        ends = merged_ends(ends, sorted_ends(values, sizes))
    return np.column_stack(counts).astype(np.float64), ends


def _two_way(chunk: CodedChunk, edges: Sequence[Floats], paired: Bools) -> dict[Focus, Floats]:
    """The tables of the ``paired`` rows, which show exactly two features."""
    if not paired.any():
        return {}
    columns = [column.where(paired[column.rows]) for column in chunk.columns]
    order = np.argsort(np.concatenate([c.rows for c in columns]), kind="stable").reshape(-1, 2)
    pairs = np.repeat(np.arange(len(columns)), [len(c.rows) for c in columns])[order]
    located = zip(edges, columns, strict=True)
    cells = np.concatenate([e.searchsorted(c.values, side="right") for e, c in located])[order]
    rows, keys, weights = np.flatnonzero(paired), pairs @ [len(columns), 1], chunk.weights
    by_pair, tables = np.argsort(keys), {}
    for group in np.split(by_pair, np.flatnonzero(np.diff(keys[by_pair])) + 1):
        pair, these = tuple(pairs[group[0]].tolist()), rows[group]
        shape = (*(len(edges[i]) + 1 for i in pair), chunk.classes)
        flat = np.ravel_multi_index((*cells[group].T, chunk.y[these]), shape)
        counts = np.bincount(flat, None if weights is None else weights[these], np.prod(shape))
        tables[pair] = counts.reshape(shape).astype(np.float64)
    return tables
