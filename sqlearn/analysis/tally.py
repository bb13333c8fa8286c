"""Counts that add across batches, files and machines, for data too large to hold."""

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from oracles.backends import CountTable
from oracles.interface import Partition
from sqlearn.analysis.features import Feature
from sqlearn.analysis.learning import feature_kinds
from sqlearn.analysis.options import Options
from sqlearn.analysis.reference import Reference
from sqlearn.learners.cell_model.layout import cell_edges, table_foci
from sqlearn.losses.error_bound import bound_edges

LEAST_PAIRED = 0.8
"""Of the rows that show two features, this share must show no other for a two-way table. It
counts only those, and if gaps depend on values, a smaller part could be far from a fair sample."""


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
        labelled = ~np.isnan(y)
        shown = np.ascontiguousarray((~np.isnan(x) & labelled[:, None]).T)
        labels, widths = (y == 1).astype(np.int64), shown.sum(axis=0)
        by_label = (y == 0, y == 1)
        one_way = [
            np.column_stack([_histogram(column.compress(visible & of), edges) for of in by_label])
            for column, visible, edges in zip(x.T, shown, self.edges, strict=True)
        ]
        several = shown[:, widths > 1].astype(np.float64)
        together = several @ several.T
        np.fill_diagonal(together, [counts.sum() for counts in one_way])
        rows = np.flatnonzero(widths == 2)
        pairs = np.nonzero(shown[:, rows].T)[1].reshape(-1, 2)
        return Tally(
            tuple(one_way),
            together,
            self._count_pairs(pairs, x[rows[:, None], pairs], labels[rows]),
            rows=int(np.count_nonzero(widths)),
            unlabelled=int(np.count_nonzero(~labelled)),
            blank=int(np.count_nonzero(labelled & (widths == 0))),
        )

    def _count_pairs(
        self, pairs: Ints, values: Floats, labels: Ints
    ) -> dict[tuple[int, ...], Floats]:
        keys = pairs @ [len(self.features), 1]
        order = np.argsort(keys)
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        tables = {}
        for rows in np.split(order, starts)[1:]:
            pair = tuple(pairs[rows[0]].tolist())
            tables[pair] = self.partition(pair).count(values[rows], labels[rows])
        return tables


def _histogram(values: Floats, edges: Floats) -> Floats:
    """NumPy sorts the values, which for this many edges is far quicker than locating each."""
    return np.histogram(values, np.r_[-np.inf, edges, np.inf])[0].astype(np.float64)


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
