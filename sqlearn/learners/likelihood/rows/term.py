"""The rows' likelihood as a term of the objective, in as few passes as it allows."""

import math

import attrs
import numpy as np
from scipy.special import chdtrc

from oracles.arrays import Floats
from sqlearn.learners.likelihood.model import Prediction
from sqlearn.learners.likelihood.parameters import Space
from sqlearn.learners.likelihood.rows.family import RowQueries, RowSums, Sum
from sqlearn.learners.likelihood.rows.model import SKETCHES, RowsWithGaps
from sqlearn.learners.likelihood.tables import OFFSET_LEVEL

_LONGEST_MOVE, _LARGEST_ERROR = 0.05, 0.05
"""How far a quadratic may stand in for the rows: in log odds, and in the cubic term it omits."""
_OFFSET_STEPS = 12
_OFFSET_RIDGE = 0.01
_OFFSET_VARIANCES = np.logspace(-3, 1.5, 91)


@attrs.define(eq=False)
class RowTerm:
    """The ``offsets`` start as given, and take their best values along the columns of ``free``."""

    rows: RowQueries
    offsets: Floats
    free: Floats
    shrinkage: float = 0.0
    """The precision of a normal prior on the offset for hiding each feature."""
    _expansions: list[RowSums] = attrs.field(factory=list)
    _reference_variance: Floats | None = attrs.field(default=None, init=False)

    def value(self, at: Prediction) -> float:
        return self.sums(at).deviance

    def quadratic(self, at: Prediction, space: Space) -> tuple[Floats, Floats]:
        sums = self.sums(at)
        jacobian = self._jacobian(sums, at, space)
        return jacobian.T @ sums.information @ jacobian, sums.score @ jacobian

    def excess_variance(self, at: Prediction, space: Space) -> Floats:
        """What the reference's sampling error adds. It changes slowly, so one pass serves."""
        sums, model = self.sums(at), self.rows.model
        if not isinstance(model, RowsWithGaps):
            return np.zeros((len(at.parameters),) * 2)
        if self._reference_variance is None:
            moves = self.rows.total(Sum.SKETCH, sums.parameters)
            self._reference_variance = moves @ moves.T / (SKETCHES * model.size)
        jacobian = self._jacobian(sums, at, space)
        return jacobian.T @ self._reference_variance @ jacobian

    def sums(self, at: Prediction) -> RowSums:
        """From a nearby expansion if there is one, and otherwise from a new pass."""
        wanted = np.r_[at.coefficients, at.flips]
        if not self._expansions:
            self._expand(np.r_[wanted, self.offsets])
        moves = [(near, self._move(near, wanted)) for near in map(self._shrunk, self._expansions)]
        near, move = min(moves, key=lambda pair: self._distance(*pair))
        for _ in range(_OFFSET_STEPS):
            if self._distance(near, move) <= 1:
                break
            near = self._expand(near.parameters + move)
            move = self._move(near, wanted)
        score = near.score - near.information @ move
        deviance = near.deviance - float((near.score + score) @ move)
        return RowSums(near.parameters + move, deviance, score, near.information)

    def with_offsets_needed(self, at: Prediction, directions: Floats) -> "RowTerm | None":
        """The term with these offsets free, if a score test shows that the labels need them.

        Their prior is the one under which the scores are most likely.
        """
        sums, fitted = self.sums(at), len(at.coefficients)
        others = np.column_stack([np.eye(len(sums.score), fitted), self._padded(self.free)])
        offsets, information = self._padded(directions), sums.information
        absorbed = np.linalg.lstsq(others.T @ information @ others, others.T @ information, 1e-11)
        offsets -= others @ absorbed[0] @ offsets
        variances, axes = np.linalg.eigh(offsets.T @ information @ offsets)
        tested = variances > 1  # With less, the statistic is far from chi-squared.
        squares = (sums.score @ offsets @ axes[:, tested]) ** 2 / variances[tested]
        if not tested.any() or chdtrc(tested.sum(), squares.sum()) >= OFFSET_LEVEL:
            return None
        spreads = 1 + np.outer(_OFFSET_VARIANCES, variances[tested])
        variance = _OFFSET_VARIANCES[(np.log(spreads) + squares / spreads).sum(axis=1).argmin()]
        free = np.column_stack([self.free, directions])
        return attrs.evolve(self, free=free, shrinkage=1 / variance)

    def directions(self, space: Space) -> Floats:
        """Columns that span the model's free parameters."""
        first = space.width + 1
        flips = np.pad(space.noise.loadings, ((first, len(self.offsets)), (0, 0)))
        return np.column_stack([np.eye(len(flips), first), flips, self._padded(self.free)])

    def _expand(self, parameters: Floats) -> RowSums:
        self._expansions.append(self.rows.sums(Sum.NEWTON, parameters))
        return self._shrunk(self._expansions[-1])

    def _shrunk(self, sums: RowSums) -> RowSums:
        at = sums.parameters
        ridges = self.shrinkage * (np.arange(len(at)) > len(at) - len(self.offsets))
        deviance, information = sums.deviance + ridges @ at**2, sums.information + np.diag(ridges)
        return RowSums(at, float(deviance), sums.score - ridges * at, information)

    def _padded(self, directions: Floats) -> Floats:
        return np.pad(directions, ((self.rows.model.design.width + 3, 0), (0, 0)))

    def _offset_response(self, sums: RowSums) -> Floats:
        """Takes a score to the step of the free offsets."""
        free = self._padded(self.free)
        precision = free.T @ sums.information @ free + _OFFSET_RIDGE * np.eye(free.shape[1])
        return np.asarray(free @ np.linalg.solve(precision, free.T))

    def _move(self, near: RowSums, wanted: Floats) -> Floats:
        move = np.append(wanted - near.parameters[: len(wanted)], 0 * self.offsets)
        if self.free.size:
            step = self._offset_response(near) @ (near.score - near.information @ move)
            move += step / max(np.abs(step).max(), 1)
        return move

    def _distance(self, near: RowSums, move: Floats) -> float:
        """Up to 1, the quadratic is as good as a pass."""
        offset = self.rows.model.design.width + 3
        square = max(float(move @ near.information @ move), 0)
        log_odds = math.sqrt(square / max(near.information[offset, offset], 1e-300))
        return max(log_odds / _LONGEST_MOVE, (square * log_odds / _LARGEST_ERROR) ** (1 / 3))

    def _jacobian(self, sums: RowSums, at: Prediction, space: Space) -> Floats:
        """Of the model's parameters by those of the ``space``, with the free offsets following."""
        jacobian, first = np.zeros((len(sums.score), len(at.parameters))), len(at.coefficients)
        jacobian[:first] = space.coefficient_jacobian(at.parameters)
        jacobian[first : first + 2, first:] = space.noise.loadings
        return jacobian - self._offset_response(sums) @ sums.information @ jacobian
