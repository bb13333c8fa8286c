"""Halfspaces from one-coordinate queries in polynomial time: Long's engine on Goldberg's data."""

import math
from typing import ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats, Seed, probability, whole_number
from oracles.concepts import Halfspace
from oracles.distributions import Gaussian
from oracles.interface import CellQuery, Clean, Oracle, Unmodelled
from sqlearn.geometry.separation import SeparationError, separate
from sqlearn.learners.chow_vector.certificate import certified_error
from sqlearn.learners.chow_vector.estimate import Estimate
from sqlearn.learners.chow_vector.frame import Frame, GaussianModel, Model, NodeModel
from sqlearn.learners.chow_vector.search import Match, fit_halfspace
from sqlearn.learners.fit import Fit, Status
from sqlearn.learners.flip_rates import noise_bound
from sqlearn.losses.cells import coordinate_partitions

MAX_DIMENSION = 500
MAX_CELLS = 8192
PLAIN_CELLS = 32
FINE_CELLS = 2048
MAX_NODE_VALUES = 2**22
MAX_ROUNDS = 4
FINEST = 1e-10
"""Below this tolerance, a closed form's rounding is all that is left."""


@attrs.frozen
class CuttingPlaneLearner:
    """Estimate the Chow vector E[s (x, 1)] from cells, then cut on the mean counterexample.

    Uniform noise only shortens that vector, so an unknown rate is fitted along with the halfspace.

    Guarantee
        If a halfspace gives the true labels and `Fit.guaranteed` is set, the error is at most
        ``epsilon``, even against answers chosen by an adversary within their tolerances. The
        proof is made from the answers received: see `chow_vector.certificate`.

    Cost
        One round of a cell query for each coordinate, and up to three more if the proof needs
        finer answers. Then O(d log(1 / epsilon)) cuts, each O(d^3) plus one sum over the inputs.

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
        model = self._model(oracle)
        obstacle = self._obstacle(oracle, model)
        estimate, match, bound = self._ask_until_proved(oracle, model, provable=not obstacle)
        earned = bound <= self.epsilon
        reason = obstacle or f"the answers' tolerances bound the error by {bound:.3g}"
        note = f"{'PAC guarantee earned' if earned else 'No PAC guarantee'}: {reason}."
        known = isinstance(oracle.noise, Clean)
        return Fit(
            model.frame.halfspace(match.weights),
            estimate.answers[0].undone_rate if known else (1 - _allowed_signal(oracle, match)) / 2,
            earned,
            "converged" if earned else self._status(oracle, estimate, match),
            note + _misfit(oracle, estimate, match, self.epsilon),
        )

    def _ask_until_proved(
        self, oracle: Oracle, model: Model, *, provable: bool
    ) -> tuple[Estimate, Match, float]:
        """Ask more finely while the oracle can, and while that lowers the bound on the error."""
        tolerance, bound = self.tolerance or self._tolerance(oracle, model), 1.0
        for _ in range(MAX_ROUNDS):
            queries = [CellQuery(p.focus, p.edges, tolerance) for p in model.partitions]
            estimate = Estimate(model, oracle.ask(queries, strict=False))
            match = fit_halfspace(estimate, self.epsilon)
            if not provable:
                break
            match = match._replace(weights=_clear_of_atoms(match.weights, model.frame))
            signal = _allowed_signal(oracle, match)
            previous, bound = bound, certified_error(estimate, match.weights, signal, self.epsilon)
            reached = estimate.tolerances.max()
            can_tighten = FINEST < reached <= tolerance and self.tolerance is None
            if bound <= self.epsilon or not can_tighten or 0.9 * previous < bound < 0.5:
                break
            tolerance = reached / 16
        return estimate, match, bound

    def _tolerance(self, oracle: Oracle, model: Model) -> float:
        """Enough for the Gaussian bound even if every cell errs in the worst direction."""
        cells = max(partition.size for partition in model.partitions)
        return self.epsilon * _least_signal(oracle) / (2.5 * cells * model.frame.amplification)

    def _model(self, oracle: Oracle) -> Model:
        inputs = oracle.inputs
        whole_number(inputs.dimension, "The inputs' dimension", most=MAX_DIMENSION)
        frame = Frame(inputs, [p.focus[0] for p in coordinate_partitions(oracle, 2)])
        partitions = coordinate_partitions(oracle, self.cells or self._cells(oracle, frame))
        if isinstance(inputs, Gaussian):
            return GaussianModel(frame, partitions)
        size = min(4 * inputs.dimension / self.epsilon**2, MAX_NODE_VALUES / inputs.dimension)
        least = max(2**12, 8 * max(partition.size for partition in partitions))
        return NodeModel(frame, partitions, inputs.nodes(max(int(size), least), rng=self.rng))

    def _cells(self, oracle: Oracle, frame: Frame) -> int:
        inputs = oracle.inputs
        if isinstance(inputs, Gaussian):
            provable = frame.amplification / (2 * self.epsilon)
        else:
            exact = inputs.support is not None and math.isinf(inputs.effective_size)
            provable = FINE_CELLS if exact else 0
        # Each cell adds its tolerance to the bound, so a budget supports only so many.
        affordable = ((oracle.remaining + oracle.ledger.samples) / inputs.dimension) ** (1 / 3) / 10
        return int(max(min(provable, affordable, FINE_CELLS), PLAIN_CELLS))

    def _obstacle(self, oracle: Oracle, model: Model) -> str:
        """Why no tolerance could earn the guarantee, if that is so."""
        inputs = oracle.inputs
        if isinstance(oracle.noise, Unmodelled):
            return "the noise is unmodelled"
        if math.isfinite(inputs.effective_size):
            return "the inputs are known only from a sample"
        if len(model.partitions) < inputs.dimension:
            return "some coordinates are never shown"
        fine = max(partition.size for partition in model.partitions) * self.epsilon**2 >= 1
        if not (fine or isinstance(inputs, Gaussian) or inputs.support is not None):
            return "the cells are too coarse for a proof on inputs that are not Gaussian or listed"
        return ""

    def _status(self, oracle: Oracle, estimate: Estimate, match: Match) -> Status:
        # On round inputs the error is about 0.4 noise / signal, so this leaves room to spare.
        if math.sqrt(estimate.noise.sum()) > self.epsilon * match.signal:
            return "budget exhausted" if math.isfinite(oracle.remaining) else "precision limit"
        if match.status == "found" or match.status == "volume exhausted":
            return "converged"
        return match.status


def _least_signal(oracle: Oracle) -> float:
    return 1 - 2 * noise_bound(oracle)


def _allowed_signal(oracle: Oracle, match: Match) -> float:
    """The fitted 1 - 2 rate, kept within what the oracle declares."""
    return min(max(match.signal, _least_signal(oracle)), 1)


def _misfit(oracle: Oracle, estimate: Estimate, match: Match, epsilon: float) -> str:
    """A sentence for labels that are far noisier than the oracle declares, if they are."""
    doubt = epsilon + 3 * math.sqrt(estimate.noise.sum())
    if match.signal + doubt >= _least_signal(oracle):
        return ""
    return (
        " No halfspace explains the answers under the declared noise: they look like this one's "
        f"with {(1 - match.signal) / 2:.0%} of labels flipped."
    )


def _clear_of_atoms(weights: Floats, frame: Frame) -> Floats:
    """The same labelling of a finite support, from a boundary that does not graze its points."""
    if frame.inputs.support is None:
        return weights
    z = frame.standardise(frame.inputs.support.points)
    try:
        halfspace = separate(z[:, :-1], z @ weights > 0)
    except SeparationError:  # The labels of points on the boundary were decided by rounding.
        return weights
    return np.append(halfspace.weights, -halfspace.threshold)
