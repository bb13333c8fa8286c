"""The examples that one round spends, and the statistics taken from them."""

import abc
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.backends.blocks import Block
from oracles.backends.sums import Sums, sum_terms
from oracles.interface import Focus, Partition, Term, UnanswerableQuery


@attrs.frozen(eq=False)
class Counted:
    """Examples in each (cell, label), and what numerical integration may have cost them."""

    counts: Floats
    bias: float = 0.0
    """A limit on the error of any cell's probability."""
    precision: float = math.inf
    """The effective size of those probabilities."""

    def __add__(self, other: "Counted") -> "Counted":
        bias, precision = max(self.bias, other.bias), min(self.precision, other.precision)
        return Counted(self.counts + other.counts, bias, precision)


class Batch(abc.ABC):
    size: int
    classes: int

    @abc.abstractmethod
    def count(self, partitions: Sequence[Partition], *, alone: bool = False) -> list[Counted]:
        """Of the same examples each time; with ``alone``, of those that show one coordinate."""

    def no_counts(self, partitions: Sequence[Partition]) -> list[Counted]:
        return [Counted(np.zeros((*partition.shape, self.classes))) for partition in partitions]

    @abc.abstractmethod
    def overlap(self, foci: Sequence[Focus]) -> Floats:
        """How many examples count toward both of two foci."""


def added(lists: Iterable[list[Any]]) -> list[Any]:
    """The sum of several lists, place by place; empty if there are none."""
    total: list[Any] = []
    for each in lists:
        total = list(map(operator.add, total, each)) if total else each
    return total


class Rows(Batch):
    """A batch of actual rows, which can answer any query."""

    @abc.abstractmethod
    def blocks(self, foci: Sequence[Focus]) -> Iterator[Block]:
        """Every example that shows one of ``foci``, and perhaps others."""

    def total(self, summarise: Callable[[Block], list[Any]], foci: Sequence[Focus]) -> list[Any]:
        """One pass: the blocks' summaries, `added`. Override it to spread the work."""
        return added(map(summarise, self.blocks(foci)))

    def sums(
        self, queries: Sequence[Sequence[Term]], weights: Sequence[Sequence[float]]
    ) -> list[Sums]:
        """Of each list of weighted terms. Override it to sum them where the rows are."""
        foci = list(dict.fromkeys(term.focus for terms in queries for term in terms))
        return self.total(functools.partial(_sum_block, queries, weights), foci)

    def joined(self, later: "Rows") -> "Rows | None":
        """Both batches as one, if that saves a pass."""
        return None

    def count(self, partitions: Sequence[Partition], *, alone: bool = False) -> list[Counted]:
        summarise = functools.partial(count_block, partitions, self.classes, alone=alone)
        return self.total(summarise, [p.focus for p in partitions]) or self.no_counts(partitions)


def count_block(
    partitions: Sequence[Partition], classes: int, block: Block, *, alone: bool = False
) -> list[Counted]:
    if alone:
        block = block[np.flatnonzero(block.visible.sum(axis=0) == 1)]
    pairs = ((partition, block.showing(partition.focus)) for partition in partitions)
    return [Counted(p.count(shown.x, shown.y, shown.weights, classes)) for p, shown in pairs]


def sum_queries(pool: Sequence[Rows], queries: Sequence[Sequence[Term]]) -> list[Sums]:
    """For each list of terms, the sums behind the average of their means."""
    size = sum(batch.size for batch in pool)
    foci = list(dict.fromkeys(term.focus for terms in queries for term in terms))
    seen = dict.fromkeys(foci, 1.0)
    if any(len(terms) > 1 for terms in queries):
        rows = np.array([batch.overlap(foci).diagonal() for batch in pool]).sum(axis=0)
        seen.update(zip(foci, rows.tolist(), strict=True))
    if unseen := [focus for focus in foci if not seen[focus]]:
        raise no_rows_show(unseen[0], size)
    weights = [[seen[terms[0].focus] / seen[term.focus] for term in terms] for terms in queries]
    passes = list(pool[:1])
    for batch in pool[1:]:
        passes[-1:] = [both] if (both := passes[-1].joined(batch)) else [passes[-1], batch]
    totals = added(filter(None, (batch.sums(queries, weights) for batch in passes)))
    for terms, sums in zip(queries, totals or [Sums()] * len(queries), strict=True):
        if not sums.rows:
            raise no_rows_show(terms[0].focus, size)
    return totals


def _sum_block(
    queries: Sequence[Sequence[Term]], weights: Sequence[Sequence[float]], block: Block
) -> list[Sums]:
    return [sum_terms(terms, each, block) for terms, each in zip(queries, weights, strict=True)]


def no_rows_show(focus: Focus, size: int, *, alone: bool = False) -> UnanswerableQuery:
    return UnanswerableQuery(
        f"None of the {size:,} examples available to this round shows focus={focus}"
        f"{' alone' * alone}. Spend a larger share, or supply more examples."
    )
