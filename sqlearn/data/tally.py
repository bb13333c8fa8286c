"""Counts that add across batches, files and machines, for data too large to hold."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, Ints
from oracles.backends import CountTable
from oracles.interface import Partition
from sqlearn.cells.layout import cell_edges, table_foci
from sqlearn.data.codes import Ends, merged_ends, sorted_ends
from sqlearn.data.features import Feature
from sqlearn.data.reference import Reference
from sqlearn.fitting.learning import feature_kinds
from sqlearn.fitting.options import Options
from sqlearn.losses.error_bound import bound_edges

_BLOCK_ROWS = 2**13
LEAST_PAIRED = 0.8
"""Of the rows that show two features, this share must show no other for a two-way table. It
counts only those, and if gaps depend on values, a smaller part could be far from a fair sample."""


class Shown(NamedTuple):
    """A column without its gaps: the ascending rows that show a value, and their values."""

    rows: Ints
    values: Floats

    @classmethod
    def of(cls, column: Floats) -> "Shown":
        rows = np.flatnonzero(~np.isnan(column))
        return cls(rows, column[rows])

    def where(self, wanted: Bools) -> "Shown":
        return self if wanted.all() else Shown(self.rows[wanted], self.values[wanted])

    def spread(self, rows: int) -> Floats:
        column = np.full(rows, np.nan)
        column[self.rows] = self.values
        return column


@attrs.frozen(eq=False)
class Tally:
    one_way: tuple[Floats, ...]
    """For each feature, the [cell, label] counts of all the rows that show it."""
    together: Floats = attrs.field(
        default=attrs.Factory(lambda self: np.diag([c.sum() for c in self.one_way]), True)
    )
    """How many rows show both of two features. By default, each row shows one."""
    two_way: dict[tuple[int, ...], Floats] = attrs.field(factory=dict)
    """[cell, cell, label] counts of the rows that show exactly these two features."""
    rows: int = attrs.field(
        default=attrs.Factory(lambda self: int(sum(c.sum() for c in self.one_way)), True)
    )
    """How many rows have a label and a value."""
    unlabelled: int = 0
    blank: int = 0
    """How many labelled rows show nothing."""
    ends: tuple[Ends, ...] = attrs.field(
        default=attrs.Factory(lambda self: tuple({} for _ in self.one_way), True)
    )
    """Each feature's extreme values, among which a code for missing would show."""
    gap_words: frozenset[tuple[str, str]] = frozenset()
    """Each category's name with each word in it, such as NA, that was read as a gap."""

    def __add__(self, other: "Tally") -> "Tally":
        pairs = self.two_way | other.two_way
        for pair in self.two_way.keys() & other.two_way.keys():
            pairs[pair] = self.two_way[pair] + other.two_way[pair]
        return Tally(
            tuple(a + b for a, b in zip(self.one_way, other.one_way, strict=True)),
            self.together + other.together,
            pairs,
            self.rows + other.rows,
            self.unlabelled + other.unlabelled,
            self.blank + other.blank,
            tuple(map(merged_ends, self.ends, other.ends)),
            self.gap_words | other.gap_words,
        )


@attrs.frozen(eq=False)
class CountingPlan:
    """The inner edges of each feature's cells, in one-way and in two-way tables."""

    features: tuple[Feature, ...]
    edges: tuple[Floats, ...]
    joint_edges: tuple[Floats, ...]

    def partition(self, focus: tuple[int, ...]) -> Partition:
        edges = self.edges if len(focus) == 1 else self.joint_edges
        return Partition(focus, [edges[coordinate] for coordinate in focus])

    def count(self, x: Floats, y: Floats) -> Tally:
        """Count coded rows. NaN marks a hidden value or a missing label."""
        return self.count_shown([Shown.of(column) for column in x.T], y)

    def count_shown(
        self, columns: Sequence[Shown], y: Floats, weights: Floats | None = None
    ) -> Tally:
        """``weights`` says how many rows each one stands for."""
        labelled, positive = ~np.isnan(y), y == 1
        if not labelled.all():
            columns = [column.where(labelled[column.rows]) for column in columns]
        widths = np.zeros(len(y), dtype=np.uint16)
        for column in columns:
            widths[column.rows] += 1
        one_way, ends = zip(
            *(_one_way(c, e, positive, weights) for c, e in zip(columns, self.edges, strict=True)),
            strict=True,
        )
        together = _together(columns, widths > 1, weights)
        two_way = self._two_way(columns, widths == 2, positive, weights)
        np.fill_diagonal(together, [counts.sum() for counts in one_way])
        rows, unlabelled, blank = (
            int(np.count_nonzero(chosen) if weights is None else weights[chosen].sum())
            for chosen in (widths > 0, ~labelled, labelled & (widths == 0))
        )
        return Tally(one_way, together, two_way, rows, unlabelled, blank, ends)

    def _two_way(
        self, columns: Sequence[Shown], paired: Bools, positive: Bools, weights: Floats | None
    ) -> dict[tuple[int, ...], Floats]:
        """The tables of the ``paired`` rows, which show exactly two features."""
        if not paired.any():
            return {}
        columns = [column.where(paired[column.rows]) for column in columns]
        order = np.argsort(np.concatenate([c.rows for c in columns]), kind="stable").reshape(-1, 2)
        pairs = np.repeat(np.arange(len(columns)), [len(c.rows) for c in columns])[order]
        located = zip(self.joint_edges, columns, strict=True)
        cells = np.concatenate([e.searchsorted(c.values, side="right") for e, c in located])[order]
        rows, keys = np.flatnonzero(paired), pairs @ [len(columns), 1]
        by_pair = np.argsort(keys)
        tables: dict[tuple[int, ...], Floats] = {}
        for group in np.split(by_pair, np.flatnonzero(np.diff(keys[by_pair])) + 1):
            pair, these = tuple(pairs[group[0]].tolist()), rows[group]
            shape = (*(len(self.joint_edges[i]) + 1 for i in pair), 2)
            flat = np.ravel_multi_index((*cells[group].T, positive[these].astype(np.intp)), shape)
            counts = np.bincount(flat, None if weights is None else weights[these], np.prod(shape))
            tables[pair] = counts.reshape(shape).astype(np.float64)
        return tables


def _together(columns: Sequence[Shown], several: Bools, weights: Floats | None) -> Floats:
    """How many of the rows that show ``several`` features show each two."""
    together = np.zeros((len(columns), len(columns)))
    if not several.any():
        return together
    shown = np.zeros((len(columns), len(several)), dtype=bool)
    for flags, column in zip(shown, columns, strict=True):
        flags[column.rows] = True
    for start in range(0, len(several), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        block = shown[:, rows].compress(several[rows], axis=1).astype(np.float64)
        together += (block if weights is None else block * weights[rows][several[rows]]) @ block.T
    return together


def _one_way(
    column: Shown, edges: Floats, positive: Bools, weights: Floats | None
) -> tuple[Floats, Ends]:
    """For this many edges, sorting the values is far quicker than locating each."""
    counts, ends, labels = [], Ends(), positive[column.rows]
    for chosen in (~labels, labels):
        values, sizes = column.values.compress(chosen), None
        if weights is None:
            values.sort()
        else:
            order = values.argsort()
            values, sizes = values[order], weights[column.rows[chosen][order]]
        below = np.r_[0, values.searchsorted(edges), len(values)]
        counts.append(np.diff(below if sizes is None else np.r_[0, sizes.cumsum()][below]))
        ends = merged_ends(ends, sorted_ends(values, sizes))
    return np.column_stack(counts).astype(np.float64), ends


def plan_counts(reference: Reference, options: Options) -> CountingPlan:
    """The learner's cells, cut finer in one-way tables for the error bound."""
    inputs, kinds = reference.inputs, feature_kinds(reference.features, options)
    edges = [cell_edges(inputs, i, kind) for i, kind in enumerate(kinds)]
    return CountingPlan(
        reference.features,
        tuple(
            np.union1d(edges[i], bound_edges(inputs, i)) if kind == "linear" else edges[i]
            for i, kind in enumerate(kinds)
        ),
        tuple(cell_edges(inputs, i, kind, joint=True) for i, kind in enumerate(kinds)),
    )


def one_way_tables(plan: CountingPlan, tally: Tally) -> tuple[list[CountTable], Floats]:
    """The tables as finely as they were counted, and the rows that they share."""
    seen = np.flatnonzero(np.diag(tally.together)).tolist()
    tables = [CountTable((i,), [plan.edges[i]], tally.one_way[i]) for i in seen]
    return tables, tally.together[np.ix_(seen, seen)]


def learner_tables(
    plan: CountingPlan, tally: Tally, reference: Reference, options: Options
) -> tuple[list[CountTable], Floats]:
    """The tables that the learner fits, and the rows that they share."""
    kinds = feature_kinds(reference.features, options)
    unpaired = np.diag(tally.together).copy()
    pairs = [p for p, c in tally.two_way.items() if c.sum() >= LEAST_PAIRED * tally.together[p]]
    for pair in pairs:
        unpaired[list(pair)] -= tally.two_way[pair].sum()
    foci = table_foci([*((int(i),) for i in np.flatnonzero(unpaired)), *pairs])
    singles = [focus[0] for focus in foci if len(focus) == 1]
    tables = []
    for i in singles:
        coarse = Partition((i,), [cell_edges(reference.inputs, i, kinds[i])])
        counts = plan.partition((i,)).merge(tally.one_way[i], coarse)
        tables.append(CountTable((i,), coarse.edges, counts))
    shared = np.zeros((len(foci), len(foci)))
    shared[: len(singles), : len(singles)] = tally.together[np.ix_(singles, singles)]
    for index, pair in enumerate(foci[len(singles) :], start=len(singles)):
        tables.append(CountTable(pair, plan.partition(pair).edges, tally.two_way[pair]))
        overlapping = [index, *(singles.index(i) for i in pair if i in singles)]
        shared[index, overlapping] = shared[overlapping, index] = tables[-1].rows
    return tables, shared
