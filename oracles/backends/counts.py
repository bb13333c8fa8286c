"""Answers from published counts."""

import functools
import math
from collections.abc import Iterable

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, by_value, frozen_floats
from oracles.backends.arguments import as_inputs, declared_noise
from oracles.distributions import Distribution
from oracles.interface import (
    DEFAULT_DELTA,
    Answer,
    AnyQuery,
    Bound,
    CellAnswer,
    CellQuery,
    Focus,
    Oracle,
    Partition,
    Request,
    Round,
    UnanswerableQuery,
    View,
)
from oracles.interface.concentration import gaussian_tail, hoeffding_deviation
from oracles.interface.partition import as_edges, as_focus, edges_key
from oracles.interface.queries import steps_of


def _counts(counts: ArrayLike) -> Floats:
    return frozen_floats(counts, "counts", ndim=None)


@attrs.frozen
class CountTable:
    """The rows of each label in each cell: ``counts`` has shape ``(*cells, classes)``."""

    focus: Focus = attrs.field(converter=as_focus)
    edges: tuple[Floats, ...] = attrs.field(converter=as_edges, eq=edges_key)
    counts: Floats = attrs.field(converter=_counts, eq=by_value, hash=False)
    source: str = attrs.field(default="", kw_only=True)
    """The site or study that these rows come from."""
    added_variance: float = attrs.field(default=0.0, converter=float, kw_only=True)
    """Of Gaussian noise that was added to each count for privacy. Counts may then be negative."""
    trend_only: bool = attrs.field(default=False, kw_only=True)
    """As in `View`."""
    partition: Partition = attrs.field(init=False, repr=False)

    @partition.default
    def _partition(self) -> Partition:
        return Partition(self.focus, self.edges)

    def __attrs_post_init__(self) -> None:
        if self.counts.shape[:-1] != self.partition.shape:
            raise ValueError(
                f"counts has shape {self.counts.shape}, but these edges need "
                f"{(*self.partition.shape, 2)}: a (negatives, positives) pair for each cell, "
                "including the two unbounded ones, or a count for each of more classes."
            )
        if not 0 <= self.added_variance < math.inf:
            raise ValueError(f"added_variance={self.added_variance} must be finite, and 0 or more.")
        if not self.added_variance and (self.counts.min() < 0 or self.rows == 0):
            raise ValueError(f"The counts for focus={self.focus} must not be negative or all zero.")

    @functools.cached_property
    def rows(self) -> float:
        """With noise, the total is kept above that noise's deviation, and so above 0."""
        noise = math.sqrt(self.added_variance * self.counts.size)
        return max(float(self.counts.sum()), noise)


class CountsOracle(Oracle):
    """Answers cell queries whose edges are among those published, as often as asked.

    Tables with the same focus are taken to count different rows, and add. ``shared_rows[i, j]``
    is the number of rows counted in both tables i and j, if known.
    """

    def __init__(
        self,
        tables: Iterable[CountTable],
        *,
        reference: Distribution | ArrayLike,
        shared_rows: ArrayLike | None = None,
        bound: Bound | None = None,
        delta: float = DEFAULT_DELTA,
    ) -> None:
        self.tables, inputs = tuple(tables), as_inputs(reference)
        if not self.tables or max(max(t.focus) for t in self.tables) >= inputs.dimension:
            raise ValueError(
                f"Give at least one table, on coordinates 0 to {inputs.dimension - 1} of the "
                f"reference; these have foci {[table.focus for table in self.tables]}."
            )
        sizes = np.array([table.rows for table in self.tables])
        self._shared = None
        if shared_rows is not None:
            self._shared = frozen_floats(shared_rows, "shared_rows", ndim=2).copy()
            if self._shared.shape != (len(sizes), len(sizes)):
                raise ValueError(f"shared_rows must have {len(sizes)} rows and columns.")
            np.fill_diagonal(self._shared, sizes)
        self._rows = round(sizes.sum() if self._shared is None else _distinct_rows(self._shared))
        classes, *others = {table.counts.shape[-1] for table in self.tables}
        if others:
            raise ValueError(
                f"Some tables count {classes} classes and some {others[0]}. Give each a column "
                "for every class."
            )
        views = [View(t.focus, t.edges, t.source, t.trend_only) for t in self.tables]
        super().__init__(
            inputs, views=views, noise=declared_noise(bound, classes), classes=classes, delta=delta
        )

    @property
    def remaining(self) -> float:
        return self._rows - self.ledger.samples

    def can_answer(self, query: AnyQuery) -> bool:
        query = _as_cells(query)
        return isinstance(query, CellQuery) and bool(self._candidates(query))

    def answer_round(self, request: Request) -> Round[Answer]:
        used = np.zeros((len(request.queries), len(self.tables)))
        answers: list[Answer] = []
        for row, query in zip(used, request.queries, strict=True):
            partition, sources = self._sources(_as_cells(query))
            row[sources] = 1
            cells = self._answer(partition, [self.tables[index] for index in sources])
            if (steps := steps_of(query)) is None:
                answers.append(cells)
            elif cells.added_variance:
                answers.append(steps.from_cells(cells))
            else:  # The cells' tolerance holds for every interval too.
                answers.append(steps.from_cells(cells, steps.intervals * cells.tolerance))
        shared = self._shared
        overlap = None if shared is None else lambda: used @ shared @ used.T
        return Round(answers, int(self.remaining), overlap)

    def _sources(self, query: AnyQuery) -> tuple[Partition, list[int]]:
        """The tables of one focus, since a one-way and a two-way table may count the same rows."""
        if not isinstance(query, CellQuery):
            raise UnanswerableQuery("Counts hold no rows to run a function on; ask a CellQuery.")
        if not (by_focus := self._candidates(query)):
            raise UnanswerableQuery(
                f"No table was counted at the edges asked for on focus={query.focus}. "
                "Choose among the published edges, which oracle.views lists."
            )
        best = min(by_focus, key=lambda f: (len(f), -sum(self.tables[i].rows for i in by_focus[f])))
        return query.partition, by_focus[best]

    def _candidates(self, query: CellQuery) -> dict[Focus, list[int]]:
        by_focus: dict[Focus, list[int]] = {}
        # Counts do not say what else their rows show.
        for index, table in enumerate(() if query.alone else self.tables):
            if query.source in (None, table.source) and table.partition.refines(query.partition):
                by_focus.setdefault(table.focus, []).append(index)
        return by_focus

    def _answer(self, partition: Partition, tables: list[CountTable]) -> CellAnswer:
        counts = np.add.reduce([table.partition.merge(table.counts, partition) for table in tables])
        rows = sum(table.rows for table in tables)
        # One union bound covers all that can be asked: each box of cells, with each label.
        error = sum(table.rows / rows * self._uniform_error(table) for table in tables)
        frequencies = counts / rows
        answer = CellAnswer(
            frequencies, error, self._rows, effective_size=rows, frequencies=frequencies
        )
        noisy = any(table.added_variance for table in tables)
        return self._with_noise(answer, partition, tables) if noisy else answer

    def _with_noise(
        self, answer: CellAnswer, partition: Partition, tables: list[CountTable]
    ) -> CellAnswer:
        """A frequency is off by its count's noise and its share of the total's, over the rows."""
        variances = [np.full(table.counts.shape, table.added_variance) for table in tables]
        merged = [t.partition.merge(v, partition) for t, v in zip(tables, variances, strict=True)]
        tails = [gaussian_tail(self._box_delta(table)) for table in tables]
        doubt = sum(tail * np.sqrt(each) for tail, each in zip(tails, merged, strict=True))
        missing = sum(tail * math.sqrt(v.sum()) for tail, v in zip(tails, variances, strict=True))
        rows, size = answer.effective_size, np.abs(answer.value)
        tolerance = 1 + size
        if (fewest := rows - 2 * missing) > 0:  # Twice, as `CountTable.rows` may be raised.
            drawn = answer.tolerance * math.sqrt((rows + missing) / fewest)
            tolerance = np.minimum(drawn + (doubt + size * 2 * missing) / fewest, tolerance)
        added = float(np.sum(merged, axis=0).mean()) / rows**2
        return attrs.evolve(answer, tolerance=tolerance, added_variance=added)

    def _uniform_error(self, table: CountTable) -> float:
        return float(hoeffding_deviation(1, table.rows, self._box_delta(table)))

    def _box_delta(self, table: CountTable) -> float:
        """Added noise takes as much again on each box, and on the total."""
        boxes = self.classes * math.prod(n * (n + 1) // 2 for n in table.partition.shape)
        return self.delta / (len(self.tables) * boxes * (3 if table.added_variance else 1))


def _as_cells(query: AnyQuery) -> AnyQuery:
    steps = steps_of(query)
    return query if steps is None else CellQuery(steps.partition.focus, steps.partition.edges)


def _distinct_rows(shared: Floats) -> float:
    """A lower bound (de Caen's), which is exact when tables are disjoint or coincide."""
    return float((np.diag(shared) ** 2 / shared.sum(axis=1)).sum())
