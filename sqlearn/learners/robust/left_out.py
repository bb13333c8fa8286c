"""Easing the ridge by leave-one-out loss, for two classes with few rows a feature."""

import numpy as np

from oracles.arrays import Floats
from sqlearn.learners.robust import statistics
from sqlearn.learners.robust.curvature import WholeCurvature
from sqlearn.learners.robust.descent import Position, settled

_CROWDED = 0.01  # Determined slopes a row. With fewer, the ridge hardly moves the boundary.
_EASING, _EASINGS, _PATIENCE = 4.0, 6, 3
MARGIN = 0.02  # Of the loss: a smaller change decides nothing.


def is_crowded(here: Position) -> bool:
    return here.rule.classes == 2 and here.determined > _CROWDED * here.objective.rounds.rows


def eased(here: Position, converged: bool) -> tuple[Position, bool, float]:
    """The minimum under the ridge of least leave-one-out loss, whether it was reached, and that
    loss. Laplace's approximation to the evidence asks for far too strong a ridge where many
    features nearly separate the classes."""
    loss, rounds = here.objective, here.objective.rounds
    # At the blank rule, every row's curvature is a quarter.
    moments = 4 * _hessian(loss.at(rounds.blank)) / rounds.rows
    best, least, idle = (here, converged), _left_out(here, moments), 0
    # The loss may be level for some steps before flip rates emerge.
    patience = 1 if loss.freedom.flipping == "none" else _PATIENCE
    for _ in range(_EASINGS):
        here, converged = settled(here.under(here.objective.ridge / _EASING), roughness=3)
        found, idle = _left_out(here, moments), idle + 1
        if found < (1 - MARGIN) * least:
            best, least, idle = (here, converged), found, 0
        elif found > (1 + MARGIN) * least or idle == patience:
            break
    return *best, least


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
