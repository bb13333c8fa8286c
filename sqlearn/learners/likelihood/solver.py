"""Constrained Gauss-Newton, with a ridge whose size the counts choose."""

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.learners.likelihood.losses import Loss
from sqlearn.learners.likelihood.model import CellModel, Prediction, Space
from sqlearn.learners.likelihood.prior import Prior

MAX_ITERATIONS = 60
SETTLED = 0.02
"""A gain in chi-squared that is far below what the counts can resolve."""
_SHORTEST_STEP = 1e-7


@attrs.frozen(eq=False)
class Solution:
    prediction: Prediction
    prior: Prior
    loss: float
    rate_jacobian: Floats
    jacobian: Floats
    """Whitened, as are the residuals."""
    residuals: Floats
    correction: Floats
    """What taking out the reference's noise adds to the pull."""
    converged: bool = True

    @property
    def parameters(self) -> Floats:
        return self.prediction.parameters

    @property
    def objective(self) -> float:
        return self.loss + self.prior.penalty(self.parameters)

    def posterior(self) -> tuple[Floats, Floats]:
        """The precision with the prior, and minus half the objective's gradient."""
        precision, pull = self.prior.terms()
        precision += self.jacobian.T @ self.jacobian
        # This keeps exactly collinear columns solvable when the counts are exact.
        np.fill_diagonal(precision, precision.diagonal() * (1 + 1e-13))
        return precision, pull + self.residuals @ self.jacobian + self.correction


def solve(
    model: CellModel,
    loss: Loss,
    start: Floats | tuple[Prediction, Floats],
    ridge: float,
    settled: float = SETTLED,
    shape: Floats | None = None,
) -> Solution:
    """``start`` holds parameters, or a prediction of this model with its Jacobian.

    Without a ``shape``, the ridge treats every direction alike.
    """
    shape = np.eye(len(model.space.covariance)) if shape is None else shape
    if not isinstance(start, tuple):
        at = model.predict(model.space.nearest(start))
        start = at, model.jacobian(at)
    at, jacobian = start
    value = loss.value(at)
    for _ in range(MAX_ITERATIONS):
        columns = loss.whitened(at.rates, np.column_stack([jacobian, loss.observed - at.rates]))
        prior = Prior(ridge, model.space.lean, at.parameters, shape)
        correction = loss.noise.pull(at) if loss.noise else np.zeros(len(at.parameters))
        here = Solution(at, prior, value, jacobian, columns[:, :-1], columns[:, -1], correction)
        here = attrs.evolve(here, prior=_updated_prior(here, model.space))
        ridge = here.prior.ridge
        precision, pull = here.posterior()
        nearby = model.space.around(at.parameters)
        step = _constrained_step(precision, pull, at.parameters, nearby)
        promised = float(2 * pull @ step - step @ precision @ step)
        enough = settled * max(1, value / len(columns))
        moved = _line_search(attrs.evolve(model, space=nearby), loss, here, step, promised, enough)
        if moved is None:
            return here
        at, value = moved
        jacobian = model.jacobian(at)
    return attrs.evolve(here, converged=False)


def _line_search(
    model: CellModel, loss: Loss, here: Solution, step: Floats, promised: float, enough: float
) -> tuple[Prediction, float] | None:
    """A point that is better by a fair part of what was promised; None once that is negligible."""
    length = 1.0
    while length * promised > enough and length >= _SHORTEST_STEP:
        at = model.predict(model.space.nearest(here.parameters + length * step))
        value = loss.value(at)
        gained = here.objective - value - here.prior.penalty(at.parameters)
        if gained > 0.1 * length * promised:
            return at, value
        length /= 3
    return None


def _updated_prior(here: Solution, space: Space) -> Prior:
    """Judged from where the next step would lead if the rate were held."""
    precision, pull = here.posterior()
    covariance = np.asarray(np.linalg.inv(precision[:-1, :-1]), dtype=np.float64)
    ahead = here.parameters + np.append(covariance @ pull[:-1], 0)
    return here.prior.updated(space.nearest(ahead)[:-2], covariance[:-1, :-1])


def _constrained_step(precision: Floats, pull: Floats, parameters: Floats, space: Space) -> Floats:
    """The Newton step that keeps the rate in range and, to first order, the strength."""
    strength, outward = space.strength(parameters)
    rate, upward = parameters[-1], np.eye(1, len(parameters), len(parameters) - 1)[0]
    normals = np.array([outward + 2 * space.reach * upward, upward, -upward])
    room = np.array(
        [
            (1 - 2 * rate) * space.reach - strength,
            space.highest_rate - rate,
            rate - space.lowest_rate,
        ]
    )
    solved = np.linalg.solve(precision, np.column_stack([normals.T, pull]))
    directions, free = solved[:, :-1], solved[:, -1]
    coupling, excess = normals @ directions, normals @ free - room
    if excess.max() <= 0:
        return np.asarray(free)
    # The solution is the candidate whose multipliers give the highest value of the dual.
    best, multipliers = 0.0, np.zeros(3)
    for active in ([0], [1], [2], [0, 1], [0, 2]) if strength else ([1], [2]):
        candidate = np.zeros(3)
        candidate[active] = _solve_small(coupling[active][:, active], excess[active])
        if candidate.min() >= 0 and candidate @ excess > best:
            best, multipliers = candidate @ excess, candidate
    return np.asarray(free - directions @ multipliers)


def _solve_small(matrix: Floats, vector: Floats) -> Floats:
    return np.asarray(np.linalg.solve(matrix + 1e-13 * np.diag(np.diag(matrix)), vector))
