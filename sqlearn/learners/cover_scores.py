"""The two ways to score a cover. Each gives every halfspace's least loss and its flip rate."""

import math
from collections.abc import Iterator

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.concepts import Halfspace
from oracles.interface import Clean, Oracle
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.learners.fit import Status
from sqlearn.learners.flip_rates import noise_bound
from sqlearn.losses.cells import CellLoss
from sqlearn.losses.histogram import histogram_losses

_BLOCK = 4096  # Halfspaces scored at once, which bounds the memory.
_AMPLE = 1000  # Examples for each coordinate, in units of 1 / aim^2, far beyond an aim's need.
_HISTOGRAM_ROUND = 50  # Examples that a round of histograms needs, in the same units.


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
    """One round, at the aim or on the whole budget. An ample one keeps half for the caller."""
    partitions = coordinate_partitions(oracle, cells)
    if math.isinf(oracle.remaining):
        loss = CellLoss.ask(oracle, partitions, aim)
    else:
        ample = oracle.remaining * aim**2 > _AMPLE * len(partitions)
        loss = CellLoss.ask(oracle, partitions, None, share=0.5 if ample else 1)
    status: Status = "converged"
    if loss.tolerances.max() > aim:
        status = "budget exhausted" if oracle.remaining == 0 else "precision limit"
    return CellScorer(loss, noise_bound(oracle), status)


class HistogramScorer:
    """Asks new queries for each cover, spreading a budget evenly over ``rounds`` of them."""

    def __init__(self, oracle: Oracle, aim: float, rounds: int) -> None:
        self._oracle, self._aim, self._bound = oracle, aim, noise_bound(oracle)
        needed = _HISTOGRAM_ROUND / aim**2
        self._allowance = min(oracle.remaining / rounds, needed)
        self.status: Status = "budget exhausted" if self._allowance < needed else "converged"

    def __call__(self, weights: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
        oracle, rates = self._oracle, np.unique([0, self._bound / 2, self._bound]).tolist()
        budgeted = 0 < oracle.remaining < math.inf
        share = min(self._allowance / oracle.remaining, 1) if budgeted else None
        hypotheses = list(map(Halfspace, weights, thresholds))
        losses = histogram_losses(oracle, hypotheses, rates, tolerance=self._aim, share=share)
        if not self._bound:
            return losses[0], np.zeros(len(weights))
        # The loss is quadratic in the rate, so three rates give all the others.
        curvature, slope, clean = np.polyfit(rates, losses, 2)
        noise = np.clip(-slope / (2 * np.maximum(curvature, 1e-12)), 0, self._bound)
        return clean + noise * (slope + noise * curvature), noise

    def reported_rate(self, fitted: float) -> float | None:
        """Plain answers do not tell what rate, if any, was corrected for."""
        return None if isinstance(self._oracle.noise, Clean) else fitted
