"""The Chow vector E[s z] of the answered labels s in {-1, +1}, from one round of cell queries."""

import functools

import numpy as np

from oracles.arrays import Floats
from oracles.interface import ROUNDING, CellAnswer, Round
from sqlearn.cells.scaling import CellMoments

_MOST_SHARED = 0.99
"""Even on the same rows, each coordinate's cells add some error of their own."""


class ChowEstimate:
    """Each cell's answer stands for its mean, so a round gives the Chow vector up to coarsening."""

    def __init__(self, model: CellMoments, answers: Round[CellAnswer]) -> None:
        self.model, self.answers = model, answers
        negative, positive = np.vstack([answer.value for answer in answers]).T
        self._signed, self._seen = positive - negative, positive + negative
        self._known_balances: dict[bytes, Floats] = {}
        self.tolerances = np.array([answer.tolerance for answer in answers])
        # The variance of each coordinate's moment: from the draw of examples, and from noise
        # added to the cells. Both are the most that any hypothesis's counterexamples can have.
        squared_gains = np.array([1 / (1 - 2 * answer.undone_rate) ** 2 for answer in answers])
        self._drawn = squared_gains / np.array([answer.effective_size for answer in answers])
        cells = np.maximum(np.bincount(model.owner), model.by_coordinate(model.cell_means**2))
        added = np.array([answer.noise_variance for answer in answers])
        self._variances = self._drawn + 4 * squared_gains * cells * added + ROUNDING**2

    @functools.cached_property
    def first(self) -> Floats:
        """The estimate before there is any hypothesis."""
        balance = self._unexplained(np.zeros(len(self._seen)))[-1]
        chow = self._unexplained(np.full(len(self._seen), balance))
        chow[-1] = balance
        return chow

    def given(self, weights: Floats, signal: float) -> Floats:
        """A hypothesis's own Chow vector, plus the mean counterexample that the cells show.

        That removes the bias of coarse cells, and the noise of how many examples each cell got.
        """
        expected = signal * self._balances(weights)
        return signal * self.model.chow(weights) + self._unexplained(expected)

    def least_error(self, weights: Floats, signal: float) -> float:
        """The error that the most telling interval of one coordinate shows, beyond its noise."""
        model = self.model
        surprises = self._signed - self._seen * signal * self._balances(weights)
        by_coordinate = np.split(surprises, np.flatnonzero(np.diff(model.owner)) + 1)
        gaps = [np.ptp(np.cumsum(np.append(0, part))) for part in by_coordinate]
        doubts = 4 * np.sqrt(self._variances + 1 / model.sample_size)
        if not self.answers[0].samples:  # With no examples behind them, errors need not cancel.
            doubts = np.maximum(doubts, [2 * answer.tolerances.sum() for answer in self.answers])
        return float((gaps - doubts).max() / (2 * signal))

    @functools.cached_property
    def noise(self) -> Floats:
        """The variance of the estimate along each whitened axis."""
        scaling = self.model.scaling
        shared = self.answers.correlation_bound * (self.answers.overlap_known * _MOST_SHARED)
        deviations = np.sqrt(self._drawn)  # Added noise is independent, even on the same rows.
        covariance = scaling.correlation * shared * np.outer(deviations, deviations)
        np.fill_diagonal(covariance, scaling.correlation.diagonal() * self._variances)
        axes = scaling.whitening[:-1, :-1]
        squared_signal = min(1, np.pi / 2 * self._prior.sum() + self.first[-1] ** 2)
        from_inputs = squared_signal / self.model.sample_size
        return np.asarray(np.vecdot(axes.T @ covariance, axes.T) + from_inputs)

    def ridge(self) -> Floats:
        """Half of Wiener's shrinkage: the prior undersells directions of little variance."""
        return np.asarray(self.noise / (2 * self._prior + 1e-8 * self.noise))

    @functools.cached_property
    def _prior(self) -> Floats:
        """The square of each whitened moment, if the standardised weights point anywhere."""
        moments, variances = self.first[:-1], self.model.scaling.variances
        return np.asarray(variances * (moments @ moments) / max(variances @ variances, 1))

    def _balances(self, weights: Floats) -> Floats:
        """E[h | cell], for h in {-1, +1}."""
        if (key := weights.tobytes()) not in self._known_balances:
            masses = self.model.cell_masses
            signed = 2 * self.model.positive_cells(weights) - masses
            self._known_balances[key] = np.clip(signed / np.maximum(masses, 1e-14), -1, 1)
        return self._known_balances[key]

    def _unexplained(self, expected: Floats) -> Floats:
        """E[(s - expected) z], with each z_i at its cell's mean."""
        model = self.model
        # Nothing is expected of a cell that the inputs never reach, so it is left out.
        surprise = (self._signed - self._seen * expected) * (model.cell_masses > 0)
        balance = np.average(model.by_coordinate(surprise), weights=1 / self._variances)
        return np.append(model.by_coordinate(surprise * model.cell_means), balance)
