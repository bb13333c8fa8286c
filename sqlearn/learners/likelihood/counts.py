"""One round of cell queries, and the counts that come back."""

import functools
import itertools
import math
from collections.abc import Sequence

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, Ints
from oracles.interface import CellAnswer, CellQuery, Oracle, Partition
from sqlearn.cells.layout import standard_queries
from sqlearn.cells.score import Kind
from sqlearn.learners.likelihood.errors import FeatureMismatch

EXACT_ROWS = 1e10
"""What an exact answer counts as. More would only fit rounding and integration error."""


@attrs.frozen(slots=False, eq=False)
class Counts:
    """Several tables, with their cells side by side."""

    partitions: tuple[Partition, ...]
    negatives: Floats
    positives: Floats
    overlap: Floats
    """The rows that two tables share, over the geometric mean of their sizes; 0 if unknown."""
    exact: bool
    disclosed_flips: tuple[float, float] | None
    """The flip rates of negatives and of positives in these counts, if the oracle knows them."""
    sources: tuple[str, ...]
    """The name of each table's source."""

    @property
    def has_both_labels(self) -> Bools:
        """For each table."""
        return np.asarray((self.by_table(self.negatives) > 0) & (self.by_table(self.positives) > 0))

    @property
    def several_sources(self) -> bool:
        return len(set(self.sources)) > 1

    @functools.cached_property
    def starts(self) -> Ints:
        return np.cumsum([0, *(partition.size for partition in self.partitions)])

    @functools.cached_property
    def slices(self) -> list[slice]:
        return list(itertools.starmap(slice, itertools.pairwise(self.starts.tolist())))

    @functools.cached_property
    def table_of_cell(self) -> Ints:
        return np.repeat(np.arange(len(self.partitions)), np.diff(self.starts))

    @functools.cached_property
    def totals(self) -> Floats:
        return self.negatives + self.positives

    @functools.cached_property
    def rates(self) -> Floats:
        """Each cell's share of positives; 0 if it is empty."""
        return self.positives / np.where(self.totals > 0, self.totals, 1)

    @functools.cached_property
    def sizes(self) -> Floats:
        return self.by_table(self.totals)

    @property
    def pooled_rate(self) -> float:
        return float(self.positives.sum() / self.totals.sum())

    @property
    def only_label(self) -> int | None:
        """The label of every row, if they all have the same one."""
        return None if self.positives.any() and self.negatives.any() else int(self.positives.any())

    @property
    def shares_rows(self) -> bool:
        return bool(np.count_nonzero(self.overlap) > len(self.overlap))

    def by_table(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts[:-1])

    def added(self, groups: Sequence[Sequence[int]]) -> "Counts":
        """One table for each group, whose tables have the same cells."""
        member = np.zeros((len(groups), len(self.partitions)))
        for row, group in zip(member, groups, strict=True):
            row[list(group)] = np.sqrt(self.sizes[list(group)] + 1e-300)
        member /= np.linalg.norm(member, axis=1, keepdims=True)
        overlap = np.minimum(member @ self.overlap @ member.T, 1)
        np.fill_diagonal(overlap, 1)
        negatives, positives = (
            np.concatenate([sum(rows[self.slices[t]] for t in group) for group in groups])
            for rows in (self.negatives, self.positives)
        )
        return attrs.evolve(
            self,
            partitions=tuple(self.partitions[group[0]] for group in groups),
            negatives=negatives,
            positives=positives,
            overlap=overlap,
            sources=tuple(self.sources[group[0]] for group in groups),
        )

    def pooled(self) -> "Counts":
        """As if from one source."""
        if not self.several_sources:
            return self
        groups: dict[Partition, list[int]] = {}
        for table, partition in enumerate(self.partitions):
            groups.setdefault(partition, []).append(table)
        return attrs.evolve(self.added(list(groups.values())), sources=("",) * len(groups))


def ask_counts(oracle: Oracle, kinds: Sequence[Kind], epsilon: float) -> Counts:
    queries = standard_queries(oracle, kinds, _tolerance(oracle, epsilon))
    answers = oracle.ask([_guarded(query, oracle, kinds) for query in queries], strict=False)
    tables = [_table(query, answer) for query, answer in zip(queries, answers, strict=True)]
    exact = all(math.isinf(answer.effective_size) for answer in answers)
    known = answers.overlap_known and not exact
    overlap = answers.correlation_bound if known else np.eye(len(tables))
    np.fill_diagonal(overlap, 1)
    negatives, positives = np.concatenate(tables).T
    undone = answers[0].correction
    flips = None if undone is None else (float(undone[0, 1]), float(undone[1, 0]))
    partitions, sources = zip(*((q.partition, q.source or "") for q in queries), strict=True)
    return Counts(partitions, negatives, positives, overlap, exact, flips, sources)


def _tolerance(oracle: Oracle, epsilon: float) -> float | None:
    """Errors in d tables add up, and noise and correlation magnify them."""
    if math.isfinite(oracle.remaining):
        return None
    return epsilon / (25 * math.sqrt(oracle.inputs.dimension))


def _guarded(query: CellQuery, oracle: Oracle, kinds: Sequence[Kind]) -> CellQuery:
    """With a cell at each end of a reference's levels, to catch rows that have another."""
    guarded = [kinds[c] == "categorical" and oracle.edges(c) is None for c in query.focus]
    if not (any(guarded) and oracle.inputs.support):
        return query
    edges = [
        np.arange(-1, len(row) + 1) + 0.5 if guard else row
        for row, guard in zip(query.edges, guarded, strict=True)
    ]
    return CellQuery(query.focus, edges, query.tolerance, source=query.source)


def _table(query: CellQuery, answer: CellAnswer) -> Floats:
    """Negatives and positives in each cell, without the guards."""
    shares = np.maximum(answer.frequencies, 0)  # Answers within a tolerance may be negative.
    for axis, cells in enumerate(query.partition.shape):
        if shares.shape[axis] > cells:
            if (stray := shares.take([0, -1], axis).sum()) > 0 and answer.samples:
                raise FeatureMismatch(
                    query.focus[axis],
                    f"has a level that the reference lacks in {stray:.2%} of its labelled rows. "
                    f"Code its levels from 0 to {cells - 1} in both.",
                )
            shares = shares.take(range(1, cells + 1), axis)
    return shares.reshape(-1, 2) * _rows(answer)


def _rows(answer: CellAnswer) -> float:
    if math.isfinite(answer.effective_size):
        return min(answer.effective_size, EXACT_ROWS)
    return min(max(answer.tolerance**-2, 1.0), EXACT_ROWS) if answer.tolerance else EXACT_ROWS
