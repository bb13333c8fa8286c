"""Halfspaces from one-coordinate queries in polynomial time: Long's engine on Goldberg's data."""

import math
from typing import ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats, Seed, probability, whole_number
from oracles.concepts import Halfspace
from oracles.distributions import Gaussian
from oracles.interface import CellQuery, Oracle
from sqlearn.cells.chow_vector import ChowEstimate
from sqlearn.cells.flips import highest_rate
from sqlearn.cells.partitions import MAX_CELLS, coordinate_partitions, visible_coordinates
from sqlearn.cells.scaling import CellMoments, GaussianMoments, NodeMoments, Scaling
from sqlearn.geometry.separation import SeparationError, separate
from sqlearn.learners.cutting_plane.certificate import certified_error
from sqlearn.learners.cutting_plane.search import Match, fit_halfspace
from sqlearn.learners.fit import Fit, Status, shortfall_status

MAX_DIMENSION = 500
PLAIN_CELLS = 32
FINE_CELLS = 2048
MAX_NODE_VALUES = 2**22
MAX_ROUNDS = 5
FINEST = 1e-10
"""Below this tolerance, a closed form's rounding is all that is left."""


@attrs.frozen
class CuttingPlaneLearner:
    """Estimate the Chow vector E[s (x, 1)] from cells, then cut on the mean counterexample.

    For a hypothesis h, E[h z] needs no labels, and half its distance from that vector c is the
    mean counterexample. Uniform noise multiplies c by 1 - 2 rate, so the search minimises
    E|w.z| / w.c: the target is the minimiser, and the minimum gives the rate. Directions in which
    the answers' error outweighs the inputs' spread are shrunk, which keeps collinear tables stable.
    Refitting removes the bias of coarse cells, with no new query.

    Guarantee
        If a halfspace gives the true labels and `Fit.guaranteed` is set, the error is at most
        ``epsilon``, even against answers chosen by an adversary within their tolerances. The
        proof is made from the answers received: see `certificate`.

    Cost
        One round of a cell query for each coordinate, and up to four more if the proof needs
        finer answers. Then O(d log(1 / epsilon)) cuts, each O(d^3) plus one sum over the inputs.
        If no projection of the inputs has density above M and no coordinate has variance above V,
        c is needed to within order epsilon^2 (1 - 2 rate) / M. So tolerance, cells and time are
        polynomial in d, M^2 V, 1 / epsilon and 1 / (1 - 2 rate).

    Source
        The model is Goldberg's, "Learning fixed-dimension linear thresholds from fragmented
        data", whose section 5 asks for polynomial time; the engine is Long's, Lemma 2.
    """

    visibility: ClassVar[int] = 1

    epsilon: float = 0.05
    cells: int | None = attrs.field(default=None, kw_only=True)
    """For each coordinate; by default it follows from ``epsilon`` and the inputs."""
    tolerance: float | None = attrs.field(default=None, kw_only=True)
    """Asked of each cell; by default it follows from ``epsilon``, the inputs and the noise."""
    rng: Seed = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        probability(self.epsilon, "epsilon")
        if self.cells is not None:
            cells = whole_number(self.cells, "cells", least=2, most=MAX_CELLS)
            object.__setattr__(self, "cells", cells)
        if self.tolerance is not None:
            probability(self.tolerance, "tolerance")

    def learn(self, oracle: Oracle) -> Fit[Halfspace]:
        oracle.require_two_classes(type(self).__name__)
        model = self._model(oracle)
        obstacle = self._obstacle(oracle, model)
        estimate, match, bound = self._ask_until_proved(oracle, model, provable=not obstacle)
        earned = bool(bound <= self.epsilon)
        reason = obstacle or f"the answers' tolerances bound the error by {bound:.3g}"
        note = f"{'PAC guarantee earned' if earned else 'No PAC guarantee'}: {reason}."
        known = oracle.noise.bound == 0
        misfit = _misfit(oracle, estimate, match, self.epsilon)
        status = "converged" if earned else self._status(oracle, estimate, match)
        return Fit(
            model.scaling.halfspace(match.weights),
            estimate.answers[0].undone_rate if known else (1 - _allowed_signal(oracle, match)) / 2,
            earned,
            "precision limit" if misfit and status == "converged" else status,
            note + misfit,
        )

    def _ask_until_proved(
        self, oracle: Oracle, model: CellMoments, *, provable: bool
    ) -> tuple[ChowEstimate, Match, float]:
        """Ask more finely while the oracle can, and while that lowers the bound on the error."""
        # For each unit of signal: what cells that err independently allow, and what they allow
        # if all may err in the worst direction, as in a proof or against an adversary.
        typical = self.epsilon / (2 * model.scaling.amplification)
        worst = typical / (1.25 * max(partition.size for partition in model.partitions))
        first = typical if oracle.can_refine else worst
        tolerance, bound, stalled = self.tolerance or first * _least_signal(oracle), 1.0, 1.0
        for _ in range(MAX_ROUNDS):
            queries = [CellQuery(p.focus, p.edges, tolerance) for p in model.partitions]
            estimate = ChowEstimate(model, oracle.ask(queries, strict=False))
            match = fit_halfspace(estimate, self.epsilon)
            signal, reached = _allowed_signal(oracle, match), estimate.tolerances.max()
            needed, sampled = worst * signal, estimate.answers[0].samples > 0
            if provable:
                match = match._replace(weights=_clear_of_atoms(match.weights, model.scaling))
                bound = certified_error(estimate, match.weights, signal, self.epsilon)
                done = bound <= self.epsilon or stalled < bound < 0.5
            else:
                done = sampled or reached <= needed
            if done or self.tolerance or not FINEST < reached <= tolerance:
                break
            if reached > needed:
                goal = min(0.9 * needed, reached / 2)
            else:
                goal, stalled = reached * max((self.epsilon / bound) ** 2 / 2, 1 / 16), 0.9 * bound
            # A sample's answers are tighter than was asked, and by the same factor the next time.
            tolerance = goal * (tolerance / reached if sampled else 1)
        return estimate, match, bound

    def _model(self, oracle: Oracle) -> CellMoments:
        inputs = oracle.inputs
        whole_number(inputs.dimension, "The inputs' dimension", most=MAX_DIMENSION)
        if not np.isfinite(inputs.covariance).all():
            raise ValueError(
                "The inputs have no finite variance, and this learner matches their moments. "
                "Use CoverLearner, which needs only the cells' probabilities."
            )
        scaling = Scaling(inputs, visible_coordinates(oracle))
        partitions = coordinate_partitions(oracle, self.cells or self._cells(oracle, scaling))
        if isinstance(inputs, Gaussian):
            return GaussianMoments(scaling, partitions)
        size = min(4 * inputs.dimension / self.epsilon**2, MAX_NODE_VALUES / inputs.dimension)
        least = max(2**12, 8 * max(partition.size for partition in partitions))
        return NodeMoments(scaling, partitions, inputs.nodes(max(int(size), least), rng=self.rng))

    def _cells(self, oracle: Oracle, scaling: Scaling) -> int:
        inputs = oracle.inputs
        if isinstance(inputs, Gaussian):
            provable = scaling.amplification / (2 * self.epsilon)
        else:
            exact = inputs.support is not None and math.isinf(inputs.effective_size)
            provable = FINE_CELLS if exact else 0
        # Each cell adds its tolerance to the bound, so a budget supports only so many.
        affordable = (oracle.all_examples / inputs.dimension) ** (1 / 3) / 10
        return int(max(min(provable, affordable, FINE_CELLS), PLAIN_CELLS))

    def _obstacle(self, oracle: Oracle, model: CellMoments) -> str:
        """Why no tolerance could earn the guarantee, if that is so."""
        inputs = oracle.inputs
        if oracle.noise.bound is None:
            return "the noise is unmodelled"
        if math.isfinite(inputs.effective_size):
            return "the inputs are known only from a sample"
        if len(model.partitions) < inputs.dimension:
            return "some coordinates are never shown"
        # That proof takes long integrals and seldom succeeds, so it must be asked for.
        fine = (self.cells or 0) * self.epsilon**2 >= 1
        if not (fine or isinstance(inputs, Gaussian) or inputs.support is not None):
            return "the cells are too coarse for a proof on inputs that are not Gaussian or listed"
        return ""

    def _status(self, oracle: Oracle, estimate: ChowEstimate, match: Match) -> Status:
        # On round inputs the error is about 0.4 noise / signal, so this leaves room to spare.
        if math.sqrt(estimate.noise.sum()) > self.epsilon * match.signal:
            return shortfall_status(oracle)
        if match.status == "found" or match.status == "volume exhausted":
            return "converged"
        return match.status


def _least_signal(oracle: Oracle) -> float:
    return 1 - 2 * highest_rate(oracle.noise)


def _allowed_signal(oracle: Oracle, match: Match) -> float:
    """The fitted 1 - 2 rate, kept within what the oracle declares."""
    return min(max(match.signal, _least_signal(oracle)), 1)


def _misfit(oracle: Oracle, estimate: ChowEstimate, match: Match, epsilon: float) -> str:
    """A sentence for answers that contradict the fit under the declared noise, if they do."""
    too_noisy = match.signal + epsilon + 3 * math.sqrt(estimate.noise.sum()) < _least_signal(oracle)
    least_error = estimate.least_error(match.weights, _allowed_signal(oracle, match))
    if not (too_noisy or (least_error > epsilon and oracle.noise.bound is not None)):
        return ""
    return (
        " The answers contradict this halfspace. Either none explains them under the declared "
        "noise, or tails too heavy for matching moments hide it, and CoverLearner may find it."
    )


def _clear_of_atoms(weights: Floats, scaling: Scaling) -> Floats:
    """The same labelling of a finite support, from a boundary that does not graze its points."""
    if scaling.inputs.support is None:
        return weights
    z = scaling.standardise(scaling.inputs.support.points)
    try:
        halfspace = separate(z[:, :-1], z @ weights > 0)
    except SeparationError:  # The labels of points on the boundary were decided by rounding.
        return weights
    return np.append(halfspace.weights, -halfspace.threshold)
