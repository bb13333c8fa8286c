"""The two ways to score a cover. Each gives every halfspace's least loss and its flip rate."""

import functools
import math
from collections.abc import Sequence

import attrs
import numpy as np

from oracles.arrays import Floats, slices
from oracles.interface import ROUNDING, CellAnswer, CellQuery, Oracle, Partition, cell_queries
from sqlearn.cells.flips import highest_rate, parabola_profile
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.learners.fit import Status, shortfall_status
from sqlearn.losses.cells import CellLoss, cell_chances
from sqlearn.losses.histogram import MAX_BINS, histogram_losses

BLOCK = 4096  # Halfspaces scored at once, which bounds the memory.
_HISTOGRAM_BLOCK = 256
_FINER = 16
_BINS = 2  # Within the aim. Rounding is then well below the differences that steer the search.


@attrs.frozen
class CellScorer:
    loss: CellLoss
    bound: float
    status: Status

    def __call__(self, weights: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
        blocks = (
            self.loss.positives(weights[at], thresholds[at]) for at in slices(len(weights), BLOCK)
        )
        losses, noise = np.hstack([self.loss.score(each.value, self.bound) for each in blocks])
        return losses, noise

    def reported_rate(self, fitted: float) -> float:
        return fitted if self.bound else self.loss.answers[0].undone_rate


def ask_cells(oracle: Oracle, cells: int, aim: float) -> CellScorer:
    """One round: at the aim, or on the whole of a budget."""
    loss = CellLoss.ask(oracle, coordinate_partitions(oracle, cells), aim, rounds=1)
    status = shortfall_status(oracle) if loss.tolerances.max() > aim else "converged"
    return CellScorer(loss, highest_rate(oracle.noise), status)


@attrs.define
class HistogramScorer:
    """Asks new queries for each cover."""

    oracle: Oracle
    partitions: Sequence[Partition]
    aim: float
    status: Status = "converged"
    _finer: int = attrs.field(default=1, init=False)

    def __call__(self, weights: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
        bound = highest_rate(self.oracle.noise)
        rates = np.unique([0, bound / 2, bound])
        blocks = slices(len(weights), _HISTOGRAM_BLOCK)
        losses = np.vstack([self._losses(weights[at], thresholds[at], rates) for at in blocks]).T
        if not bound:
            return losses[0], np.zeros(len(weights))
        # The loss is quadratic in the rate, so three rates give all the others.
        curvature, slope, level = np.polyfit(rates, losses, 2)
        return parabola_profile(level, slope, curvature, bound)

    @functools.cached_property
    def _tables(self) -> Sequence[CellAnswer]:
        """A budget is spent at once on cells, since intervals may use spent examples again."""
        if self.oracle.can_refine:
            return ()
        return self.oracle.ask(cell_queries(self.partitions, None), rounds=1, strict=False).answers

    @functools.cached_property
    def _tolerance(self) -> float:
        """Sampling errors cancel between hypotheses. Others need not, but cost no examples."""
        if not self.oracle.can_refine:
            return self.aim / 2
        [probe] = self.oracle.ask([CellQuery(self.partitions[0].focus, [[]], 0.5)], strict=False)
        return self.aim / 2 if probe.samples else self.aim**2

    def _losses(self, weights: Floats, thresholds: Floats, rates: Floats) -> Floats:
        weights, thresholds = np.vstack([weights, 0 * weights[0]]), np.append(thresholds, -1)
        cells = self.oracle.inputs.positive_cells(weights, thresholds, self.partitions, tolerance=1)
        ask = functools.partial(
            histogram_losses,
            self.oracle,
            self.partitions,
            cell_chances(cells.value[:-1], cells.value[-1]),
            rates,
            bins=min(math.ceil(_BINS / self.aim), MAX_BINS),
            tables=self._tables,
        )
        answer = ask(tolerance=self._tolerance / self._finer)
        if answer.tolerance > self.aim and self.oracle.can_refine and self._finer == 1:
            self._finer = _FINER  # A simulation's integration errors add up over the cells.
            answer = ask(tolerance=self._tolerance / self._finer)
        if answer.tolerance > self.aim + ROUNDING:
            self.status = shortfall_status(self.oracle)
        return np.asarray(answer.value)

    def reported_rate(self, fitted: float) -> float | None:
        """Plain answers do not tell what rate, if any, was corrected for."""
        return None if self.oracle.noise.bound == 0 else fitted
