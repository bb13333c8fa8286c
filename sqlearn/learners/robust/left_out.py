"""Easing the ridge by leave-one-out loss, for two classes with few rows a feature."""

import numpy as np

from oracles.arrays import Floats
from sqlearn.learners.robust import statistics
from sqlearn.learners.robust.choice import Contender
from sqlearn.learners.robust.curvature import WholeCurvature
from sqlearn.learners.robust.descent import Position, settled

_CROWDED = 0.01  # Determined slopes a row. With fewer, the ridge hardly moves the boundary.
_EASING, _EASINGS = 4.0, 6
_LEAST_GAIN = 0.02  # Of the loss.


def cross_validated(choice: Contender) -> Contender:
    """Laplace's approximation to the evidence asks for far too strong a ridge where many features
    nearly separate the classes. So the ridge is eased while that lowers the leave-one-out loss."""
    here = choice.position
    loss, rounds = here.objective, here.objective.rounds
    if loss.sigmoid or here.rule.classes > 2 or here.determined < _CROWDED * rounds.rows:
        return choice
    # At the blank rule, every row's curvature is a quarter.
    moments = 4 * _hessian(loss.at(rounds.blank)) / rounds.rows
    least = _left_out(here, moments)
    for _ in range(_EASINGS):
        here, converged = settled(here.under(here.objective.ridge / _EASING), roughness=3)
        if (found := _left_out(here, moments)) > (1 - _LEAST_GAIN) * least:
            break
        choice, least = Contender(here, converged, choice.assumed), found
    return choice


def _hessian(here: Position) -> Floats:
    assert isinstance(here.curvature, WholeCurvature)
    count = here.rule.weights.size
    return here.curvature.matrix[:count, :count]


def _left_out(here: Position, moments: Floats) -> float:
    """Leaving a row z out moves its margin by its slope times z' H^-1 z, for the Hessian H of the
    other rows. With many features that factor is much the same for every row: its mean is used."""
    rounds, hessian = here.objective.rounds, _hessian(here)
    ridges = here.objective.prior(here.rule)[2][: len(hessian)]
    factor = float(np.trace(np.linalg.solve(hessian + np.diag(ridges), moments)))
    [mean] = rounds.ask([rounds.member(statistics.left_out_loss, here.rule, factor)])
    return float(mean)
