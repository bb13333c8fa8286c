"""The examples that one round spends, and the statistics taken from them."""

import abc
import math
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, Ints
from oracles.interface import Answer, Focus, Partition, Term, UnanswerableQuery
from oracles.interface.concentration import bernstein_deviation, hoeffding_deviation
from oracles.interface.inputs.nodes import rows_at_once


@attrs.frozen(eq=False)
class Counted:
    """Examples in each (cell, label), and what numerical integration may have cost them."""

    counts: Floats
    bias: float = 0.0
    """A limit on the error of any cell's probability."""
    worth: float = math.inf
    """The effective size of those probabilities."""

    def __add__(self, other: "Counted") -> "Counted":
        return Counted(
            self.counts + other.counts, max(self.bias, other.bias), min(self.worth, other.worth)
        )


class Batch(abc.ABC):
    size: int

    @abc.abstractmethod
    def count(self, partitions: Sequence[Partition]) -> list[Counted]:
        """Counts of the same examples, however often this is called."""

    @abc.abstractmethod
    def overlap(self, foci: Sequence[Focus]) -> Floats:
        """How many examples count toward both of two foci."""


@attrs.frozen(eq=False)
class Block:
    """Some rows. ``visible`` has a row for each coordinate and a column for each example."""

    x: Floats
    y: Ints
    visible: Bools

    def __getitem__(self, rows: slice) -> "Block":
        return Block(self.x[rows], self.y[rows], self.visible[:, rows])

    def fragments(self, focus: Focus) -> tuple[Ints, Floats, Ints]:
        """The rows that show ``focus``: their places, their values there, and their labels."""
        rows = np.flatnonzero(showing(self.visible, focus))
        return rows, self.x[rows[:, None], np.array(focus, dtype=int)], self.y[rows]


def showing(visible: Bools, focus: Focus) -> Bools:
    return visible[focus[0]] if len(focus) == 1 else np.asarray(visible[list(focus)].all(axis=0))


def shared_columns(visible: Bools, foci: Sequence[Focus]) -> Floats:
    """How many examples show both of two foci, counted on packed bits."""
    packed = np.array([np.packbits(showing(visible, focus)) for focus in foci])
    packed = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))).view(np.uint64)
    alone = np.bitwise_count(packed).sum(axis=1, dtype=np.float64)
    if alone.sum() == np.bitwise_count(np.bitwise_or.reduce(packed)).sum():
        return np.diag(alone)
    return np.array(
        [np.bitwise_count(row & packed).sum(axis=1) for row in packed], dtype=np.float64
    )


class Rows(Batch):
    """A batch of actual rows, which can answer any query."""

    @abc.abstractmethod
    def blocks(self, foci: Sequence[Focus]) -> Iterator[Block]:
        """Every example that shows one of ``foci``, and perhaps others."""

    def count(self, partitions: Sequence[Partition]) -> list[Counted]:
        totals = [np.zeros((*partition.shape, 2)) for partition in partitions]
        for block in self.blocks([partition.focus for partition in partitions]):
            for partition, total in zip(partitions, totals, strict=True):
                total += partition.count(*block.fragments(partition.focus)[1:])
        return [Counted(total) for total in totals]

    def estimate(self, queries: Sequence[Sequence[Term]], delta: float) -> list[Answer]:
        """For each list of terms, the average of their means, each missing with ``delta``."""
        foci = list(dict.fromkeys(term.focus for terms in queries for term in terms))
        seen = dict(zip(foci, np.diag(self.overlap(foci)), strict=True))
        for focus, rows in seen.items():
            if rows == 0:
                raise no_rows_show(focus, self.size)
        means = [_RunningMean(terms, [seen[term.focus] for term in terms]) for terms in queries]
        for block in self.blocks(foci):
            for mean in means:
                mean.add(block)
        return [mean.answer(self.size, delta) for mean in means]


def no_rows_show(focus: Focus, size: int) -> UnanswerableQuery:
    return UnanswerableQuery(
        f"None of the {size:,} examples available to this round shows focus={focus}. "
        "Spend a larger share, or supply more examples."
    )


class _RunningMean:
    """The average of several terms' means, as a sum of one independent part for each row.

    A row adds to each term that it shows, in inverse proportion to the rows showing that term.
    Which rows show what is independent of their values, so those weights count as fixed.
    """

    def __init__(self, terms: Sequence[Term], rows: Sequence[float]) -> None:
        self.terms = terms
        self.weights = [1 / (len(terms) * count) for count in rows]
        low, high = terms[0].bounds
        self.width, self.origin = high - low, min(max(0.0, low), high)
        self.total = self.squares = np.zeros(())
        self.rows, self.heaviest, self.squared_weight = 0, 0.0, 0.0

    def add(self, block: Block) -> None:
        start = 0
        while start < len(block.y):
            stop = start + rows_at_once(self.total.size if self.rows else None)
            self._add(block[start:stop])
            start = stop

    def _add(self, block: Block) -> None:
        parts, weights = None, np.zeros(len(block.y))
        for term, weight in zip(self.terms, self.weights, strict=True):
            rows, x, y = block.fragments(term.focus)
            if not len(rows):
                continue
            values = term(x, y) - self.origin
            values *= weight
            weights[rows] += weight
            if parts is None and len(rows) == len(block.y):
                parts = values
            else:
                parts = np.zeros((len(block.y), *values.shape[1:])) if parts is None else parts
                parts[rows] += values
        if parts is not None:
            self.total = self.total + np.ones(len(parts)) @ parts
            self.squares = self.squares + np.einsum("r...,r...->...", parts, parts)
            self.rows += int(np.count_nonzero(weights))
            self.heaviest = max(self.heaviest, weights.max())
            self.squared_weight += float(weights @ weights)

    def answer(self, samples: int, delta: float) -> Answer:
        each, effective = delta / (2 * self.total.size), 1 / self.squared_weight
        variance = self.rows * self.squares - self.total**2
        tolerance = min(
            hoeffding_deviation(self.width, effective, each),
            bernstein_deviation(variance, self.width * self.rows * self.heaviest, self.rows, each),
        )
        return Answer(self.total + self.origin, tolerance, samples, effective_size=effective)
