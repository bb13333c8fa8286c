"""Vaidya's method, cutting on the mean counterexample."""

import math
from typing import NamedTuple

import numpy as np

from oracles.arrays import Floats
from oracles.distributions import Gaussian
from oracles.distributions.gaussian import normal_density
from oracles.interface import Oracle
from sqlearn.cells.chow_vector import ChowEstimate
from sqlearn.cells.flips import highest_rate
from sqlearn.cells.scaling import CellMoments
from sqlearn.geometry.chow_cuts import ChowCuts
from sqlearn.geometry.vaidya import Cut, SearchStatus, vaidya
from sqlearn.learners.cutting_plane.certificate import LATITUDES, SCORES
from sqlearn.learners.cutting_plane.moments import CoarseChow

MAX_REFITS = 12
RESOLUTION = 1e-3
"""The search ends when the whitened weights are confined to this share of epsilon."""


class Match(NamedTuple):
    weights: Floats
    signal: float
    """The multiple of the halfspace's own Chow vector that the estimate is: 1 - 2 rate."""
    status: SearchStatus


def least_signal(oracle: Oracle) -> float:
    return 1 - 2 * highest_rate(oracle.noise)


def allowed_signal(oracle: Oracle, match: Match) -> float:
    """The fitted 1 - 2 rate, kept within what the oracle declares."""
    return min(max(match.signal, least_signal(oracle)), 1)


def match_moments(chow: CoarseChow, epsilon: float) -> Match:
    """For moments fine enough to prove with, which need no ridge and no second search."""
    scaling = chow.model.scaling
    no_ridge = np.zeros(len(scaling.variances))
    return _match(chow.model, chow.value, no_ridge, epsilon, scaling.longest(chow.errors) / 10)


def fit_halfspace(estimate: ChowEstimate, epsilon: float) -> Match:
    """Search, and search again for as long as correcting for coarse cells moves the target."""
    model, chow, ridge = estimate.model, estimate.first, estimate.ridge()
    # Another cut gains nothing once the residual is far below the answers' own error.
    noise = math.sqrt((estimate.noise / (1 + ridge) ** 2).sum())
    for _ in range(MAX_REFITS):
        match = _match(model, chow, ridge, epsilon, noise / 50)
        previous, chow = chow, estimate.given(match.weights, match.signal)
        moved = (chow - previous) @ model.scaling.whitening / np.append(1 + ridge, 1)
        if np.linalg.norm(moved) <= max(match.signal * epsilon / 20, noise / 4):
            return match
    return match._replace(status="iteration limit")


def _match(
    model: CellMoments, chow: Floats, ridge: Floats, epsilon: float, negligible: float
) -> Match:
    teacher = _Teacher(model, chow, ridge, epsilon, negligible)
    status = _search(teacher, epsilon)
    weights = teacher.best()
    return Match(weights, float(weights @ chow / (weights @ model.chow(weights))), status)


class _Teacher:
    """Cuts towards the u that minimises sqrt((E|u.z|)^2 + sum(ridge v^2)) / u.chow.

    Here v is u whitened. With no ridge, the minimiser is the halfspace whose Chow vector is a
    multiple of ``chow``. The ridge is the allowance for the answers' error, which a direction
    of little variance would otherwise turn into a large weight.
    """

    def __init__(
        self, model: CellMoments, chow: Floats, ridge: Floats, epsilon: float, negligible: float
    ) -> None:
        self.model, self.negligible = model, negligible
        # Error follows the residual on a Gaussian, and elsewhere may follow its square root.
        gaussian = isinstance(model.scaling.inputs, Gaussian)
        self.goal = epsilon / 500 if gaussian else epsilon**2 / (20 * (len(ridge) + 1))
        shrink = np.append(1 / np.sqrt(1 + ridge), 1)
        self.to_weights = model.scaling.whitening * shrink
        self.penalty = np.append(ridge, 0) * shrink**2
        self.cuts = ChowCuts(chow @ self.to_weights)
        self.points: list[Floats] = []
        self.slopes: list[Floats] = []
        majority = np.eye(len(shrink))[-1] * (1 if chow[-1] > 0 else -1)
        self._visit(majority)

    def __call__(self, point: Floats) -> Cut | None:
        if not point.any():
            return Cut(self.cuts.target)
        cut = self.cuts.cut(point, self._visit(point))
        enough = max(self.goal, min(self.negligible * self.cuts.stretch, 0.01))
        return None if cut.normal @ cut.normal < enough**2 else cut

    def best(self) -> Floats:
        """The weights of least residual.

        On discrete inputs the minimiser has points on its boundary, and this finds their sides.
        """
        residuals = self.cuts.target - np.array(self.slopes) / self.cuts.stretch
        return np.asarray(self.to_weights @ self.points[np.vecdot(residuals, residuals).argmin()])

    def _visit(self, point: Floats) -> Floats:
        """The numerator's gradient, which is the hypothesis's Chow vector but for the ridge."""
        chow = self.model.chow(self.to_weights @ point) @ self.to_weights
        margin, shrinkage = point @ chow, self.penalty * point
        slope: Floats = (margin * chow + shrinkage) / math.sqrt(margin**2 + point @ shrinkage)
        self.cuts.observe(point, slope)
        self.points.append(point)
        self.slopes.append(slope)
        return slope


def _gaussian_minimiser(target: Floats, penalty: Floats) -> Floats:
    """The teacher's point, if the inputs are Gaussian. Its gradient there is the weights times a
    gain, plus the ridge's part. That gain hardly depends on the threshold."""
    gain = 2 / math.pi
    for _ in range(3):
        moments = target[:-1] / (gain * (1 - penalty) + penalty)
        length = math.sqrt(np.square(moments) @ (1 - penalty))
        score = np.interp(math.atan2(target[-1], gain * length), LATITUDES, SCORES).clip(-6, 6)
        density = 2 * normal_density(score)
        gain = density * (density + score * math.erf(score / math.sqrt(2)))
    return np.append(moments / length, score)


def _search(teacher: _Teacher, epsilon: float) -> SearchStatus:
    """First where a Gaussian would have it, and then in the plane of that direction and the
    threshold, which on round inputs is enough."""
    target, log_width = teacher.cuts.target, math.log(RESOLUTION * epsilon)
    dimension = len(target)
    if np.square(target[:-1]).sum() > 1e-200:
        guess = _gaussian_minimiser(target, teacher.penalty[:-1])
        if teacher(guess) is None:
            return "found"
        plane = np.array(
            [np.append(guess[:-1] / np.linalg.norm(guess[:-1]), 0), np.eye(dimension)[-1]]
        )

        def in_plane(point: Floats) -> Cut | None:
            cut = teacher(point @ plane)
            return None if cut is None else Cut(plane @ cut.normal, cut.depth)

        if dimension > 2 and vaidya(in_plane, 2, log_volume=log_width).status == "found":
            return "found"
    return vaidya(teacher, dimension, log_volume=dimension * log_width).status
