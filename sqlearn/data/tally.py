"""Counts that add across chunks, files and machines: all that the first pass over rows finds."""

import functools
from collections.abc import Callable, Iterable, Sequence

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, Ints
from oracles.backends.batches import added
from oracles.backends.blocks import Block, Patterns, shared_columns
from oracles.interface import Focus
from sqlearn.data.codes import Ends, merged_ends, sorted_ends
from sqlearn.data.source import Sparse, as_matrix

MOST_WIDE_VIEWS = 256
"""Rows can show very many sets of features. The widest among each chunk's first are declared."""
_ROWS_FOR_VIEWS = 2**10


@attrs.frozen(eq=False)
class CodedChunk:
    """Only the rows with a label show values."""

    columns: list[Sparse]
    y: Ints
    """The position of each row's class, or -1."""
    classes: int
    weights: Floats | None
    gap_words: frozenset[tuple[str, str]]
    done: float
    """The share of the pass that ends with it."""

    def visible(self) -> Bools:
        """As ``[feature, row]``."""
        visible = np.zeros((len(self.columns), len(self.y)), dtype=bool)
        for shows, column in zip(visible, self.columns, strict=True):
            shows[column.rows if len(column.rows) < len(self.y) else slice(None)] = True
        return visible

    @property
    def is_fragments(self) -> bool:
        return sum(len(column.rows) for column in self.columns) <= len(self.y)

    @functools.cached_property
    def block(self) -> Block:
        x, labelled = as_matrix(self.columns, len(self.y)), self.y >= 0
        block = Block(x, self.y.astype(np.int64), self.visible(), self.weights)
        return block if labelled.all() else block[np.flatnonzero(labelled)]


@attrs.frozen(eq=False)
class Tally:
    tables: list[Floats]
    """For each feature, the rows that show it, by cell and class."""
    alone: list[Floats]
    """The same, of the rows that show no other feature."""
    together: Floats
    """How many rows show both of two features."""
    wide_views: frozenset[Focus]
    """Sets of three or more features that rows show."""
    outcomes: Floats
    """By class, how many rows have a label and a value."""
    unlabelled: float
    blank: float
    """How many labelled rows show nothing."""
    ends: list[Ends]
    """Each feature's extreme values, among which a code for missing would show."""
    gap_words: frozenset[tuple[str, str]]
    """Each category's name with each word in it, such as NA, that was read as a gap."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            added([self.tables, other.tables]),
            added([self.alone, other.alone]),
            self.together + other.together,
            _widest(self.wide_views | other.wide_views),
            self.outcomes + other.outcomes,
            self.unlabelled + other.unlabelled,
            self.blank + other.blank,
            list(map(merged_ends, self.ends, other.ends)),
            self.gap_words | other.gap_words,
        )

    @property
    def rows(self) -> float:
        return float(self.outcomes.sum())

    @classmethod
    def of(cls, edges: Sequence[Floats], chunk: CodedChunk) -> "Tally":
        """Each feature is counted at its own ``edges``."""
        columns, y, classes, weights = chunk.columns, chunk.y, chunk.classes, chunk.weights
        visible, pairs = chunk.visible(), list(zip(columns, edges, strict=True))
        members = functools.cache(lambda: _by_class(y, classes))
        counted = (_one_way(c, e, chunk, members) for c, e in pairs)
        tables, ends = map(list, zip(*counted, strict=True))
        together = shared_columns(visible, [(i,) for i in range(len(columns))], weights)
        alone, wide, shown = tables, list[Focus](), np.asarray(visible.any(axis=0))
        if np.count_nonzero(together) > np.count_nonzero(together.diagonal()):
            widths = visible.sum(axis=0, dtype=np.uint16)
            alone = [0 * table for table in tables]
            if (single := widths == 1).any():
                alone = [_one_way(c.where(single[c.rows]), e, chunk, members)[0] for c, e in pairs]
            if len(rows := np.flatnonzero(widths > 2)[:_ROWS_FOR_VIEWS]):
                wide = [view.focus for view in Patterns(visible[:, np.r_[rows, widths.argmax()]])]
        *outcomes, unlabelled, blank = (
            float(np.count_nonzero(chosen) if weights is None else weights[chosen].sum())
            for chosen in (*(shown & (y == k) for k in range(classes)), y < 0, (y >= 0) & ~shown)
        )
        counts, words = np.array(outcomes), chunk.gap_words
        return cls(tables, alone, together, _widest(wide), counts, unlabelled, blank, ends, words)


def _widest(foci: Iterable[Focus]) -> frozenset[Focus]:
    return frozenset(sorted(foci, key=lambda focus: (-len(focus), focus))[:MOST_WIDE_VIEWS])


def _by_class(y: Ints, classes: int) -> list[Ints]:
    return [np.flatnonzero(y == label) for label in range(classes)]


def _one_way(
    column: Sparse, edges: Floats, chunk: CodedChunk, members: Callable[[], list[Ints]]
) -> tuple[Floats, Ends]:
    """For this many edges, sorting the values is far quicker than locating each.

    ``members`` gives the chunk's rows of each class, which all full columns share.
    """
    counts, ends, y = [], Ends(), chunk.y
    full = len(column.rows) == len(y)
    for chosen in members() if full else _by_class(y.take(column.rows), chunk.classes):
        values, sizes = column.values.take(chosen), None
        if chunk.weights is None:
            values.sort()
        else:
            order = values.argsort()
            values, sizes = values[order], chunk.weights[column.rows[chosen][order]]
        below = np.concatenate([[0], values.searchsorted(edges), [len(values)]])
        counts.append(np.diff(below if sizes is None else np.append(0, sizes.cumsum())[below]))
        ends = merged_ends(ends, sorted_ends(values, sizes))
    return np.column_stack(counts).astype(np.float64), ends
