"""The two ways to score a cover. Each gives every halfspace's least loss and its flip rate."""

from collections.abc import Iterator

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.concepts import Halfspace
from oracles.interface import ROUNDING, Oracle
from sqlearn.cells.flips import highest_rate, parabola_profile
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.learners.fit import Status, shortfall_status
from sqlearn.losses.cells import CellLoss
from sqlearn.losses.histogram import histogram_losses

_BLOCK = 4096  # Halfspaces scored at once, which bounds the memory.


def in_blocks(weights: Floats, thresholds: Floats) -> Iterator[tuple[Floats, Floats]]:
    for start in range(0, len(weights), _BLOCK):
        yield weights[start : start + _BLOCK], thresholds[start : start + _BLOCK]


@attrs.frozen
class CellScorer:
    loss: CellLoss
    bound: float
    status: Status

    def __call__(self, weights: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
        rates = (
            self.loss.rates(self.loss.positives(*b).value) for b in in_blocks(weights, thresholds)
        )
        losses, noise = np.hstack([self.loss.score(block, self.bound) for block in rates])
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
    aim: float
    rounds: int
    """The most that are still to come."""
    status: Status = "converged"

    def __call__(self, weights: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
        bound, hypotheses = highest_rate(self.oracle.noise), [*map(Halfspace, weights, thresholds)]
        rates = np.unique([0, bound / 2, bound]).tolist()
        answers = histogram_losses(
            self.oracle, hypotheses, rates, tolerance=self.aim, rounds=self.rounds
        )
        self.rounds -= 1
        if max(answer.tolerance for answer in answers) > self.aim + ROUNDING:
            self.status = shortfall_status(self.oracle)
        losses = np.reshape([answer.value for answer in answers], (len(rates), -1))
        if not bound:
            return losses[0], np.zeros(len(weights))
        # The loss is quadratic in the rate, so three rates give all the others.
        curvature, slope, level = np.polyfit(rates, losses, 2)
        return parabola_profile(level, slope, curvature, bound)

    def reported_rate(self, fitted: float) -> float | None:
        """Plain answers do not tell what rate, if any, was corrected for."""
        return None if self.oracle.noise.bound == 0 else fitted
