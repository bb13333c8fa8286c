"""Halfspaces from one-coordinate queries in polynomial time: Long's engine on Goldberg's data."""

import math
from typing import ClassVar, cast

import attrs
import numpy as np

from oracles.arrays import Seed, probability, whole_number
from oracles.concepts import Halfspace
from oracles.distributions import Gaussian
from oracles.interface import ClassFlipsUpTo, Oracle, cell_queries
from sqlearn.cells.chow_vector import ChowEstimate
from sqlearn.cells.formulas import FormulaMoments, parts_of
from sqlearn.cells.partitions import MAX_CELLS, coordinate_partitions, visible_coordinates
from sqlearn.cells.scaling import CellMoments, NodeMoments, Scaling
from sqlearn.learners.cutting_plane.proof import FINE_CELLS, MAX_ROUNDS, BoundedMatch, Proof
from sqlearn.learners.cutting_plane.search import Match, allowed_signal, fit_halfspace, least_signal
from sqlearn.learners.fit import Fit, Status, guarantee_note, shortfall_status
from sqlearn.learners.unknown_rate import UnknownRateLearner

MAX_DIMENSION = 500
PLAIN_CELLS = 32
MAX_NODE_VALUES = 2**22


@attrs.frozen
class CuttingPlaneLearner:
    """Estimate the Chow vector E[s (x, 1)] from cells, then cut on the mean counterexample.

    For a hypothesis h, E[h z] needs no labels, and half its distance from that vector c is the
    mean counterexample. Uniform noise multiplies c by 1 - 2 rate, so the search minimises
    E|w.z| / w.c: the target is the minimiser, and the minimum gives the rate. Directions in which
    the answers' error outweighs the inputs' spread are shrunk, which keeps collinear tables stable.
    Refitting removes the bias of coarse cells, with no new query. The first point tried is the
    minimiser for Gaussian inputs, which therefore seldom need a cut.

    Guarantee
        If a halfspace gives the true labels and `Fit.guaranteed` is set, the error is at most
        ``epsilon``, even against answers chosen by an adversary within their tolerances. The
        proof is made from the answers received: see `certificate`.

    Cost
        One round of a cell query for each coordinate. A proof adds a query for each coordinate's
        moment, and up to four finer rounds. Then O(d log(1 / epsilon)) cuts, each O(d^3) plus a
        closed form or one sum over the inputs.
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
        if isinstance(oracle.noise, ClassFlipsUpTo):  # Its own fit is of one rate.
            # A stated tolerance stops each run from refining toward a proof that cannot count.
            once = attrs.evolve(self, tolerance=self.tolerance or self.epsilon / 50)
            return cast(Fit[Halfspace], UnknownRateLearner(once, guesses=6).learn(oracle))
        model = self._model(oracle)
        proof = Proof(oracle, model, self.epsilon, self.cells)
        obstacle = proof.obstacle()
        estimate, match, bound = self._run(oracle, model, None if obstacle else proof)
        earned = bool(bound <= self.epsilon)
        reason = obstacle or f"the answers' tolerances bound the error by {bound:.3g}"
        note = guarantee_note(earned, reason)
        known = oracle.noise.bound == 0
        misfit = _misfit(oracle, estimate, match, self.epsilon)
        status = "converged" if earned else self._status(oracle, estimate, match)
        return Fit(
            model.scaling.halfspace(match.weights),
            estimate.answers[0].undone_rate if known else (1 - allowed_signal(oracle, match)) / 2,
            earned,
            "precision limit" if misfit and status == "converged" else status,
            note + misfit,
        )

    def _run(self, oracle: Oracle, model: CellMoments, proof: Proof | None) -> BoundedMatch:
        # For each unit of signal: what cells that err independently allow, and what they allow
        # if all may err in the worst direction, as against an adversary.
        typical = self.epsilon / (2 * model.scaling.amplification)
        worst = typical / (1.25 * max(partition.size for partition in model.partitions))
        tolerance = self.tolerance or (typical if oracle.can_refine else worst) * least_signal(
            oracle
        )
        if proof is not None:
            free = oracle.can_refine and not self.tolerance
            return proof.seek(None if free else tolerance, once=bool(self.tolerance))
        for _ in range(MAX_ROUNDS):
            queries = cell_queries(model.partitions, tolerance)
            estimate = ChowEstimate(model, oracle.ask(queries, strict=False))
            match = fit_halfspace(estimate, self.epsilon)
            needed, reached = worst * allowed_signal(oracle, match), estimate.tolerances.max()
            if estimate.answers[0].samples or self.tolerance or not needed < reached <= tolerance:
                break
            tolerance = min(0.9 * needed, reached / 2)
        return BoundedMatch(estimate, match)

    def _model(self, oracle: Oracle) -> CellMoments:
        inputs = oracle.inputs
        whole_number(inputs.dimension, "The inputs' dimension", most=MAX_DIMENSION)
        if not np.isfinite(inputs.covariance).all():
            raise ValueError(
                "The inputs have no finite variance, and this learner matches their moments. "
                "Use CoverLearner, which needs only the cells' probabilities."
            )
        scaling = Scaling(inputs, visible_coordinates(oracle))
        partitions = coordinate_partitions(oracle, self.cells or self._cells(oracle))
        if isinstance(inputs, Gaussian):
            return FormulaMoments(parts_of(scaling), partitions)
        size = min(4 * inputs.dimension / self.epsilon**2, MAX_NODE_VALUES / inputs.dimension)
        least = max(2**12, 8 * max(partition.size for partition in partitions))
        return NodeMoments(scaling, partitions, inputs.nodes(max(int(size), least), rng=self.rng))

    def _cells(self, oracle: Oracle) -> int:
        """A proof on listed points needs a cell for each value."""
        inputs = oracle.inputs
        if inputs.support is None or math.isfinite(inputs.effective_size):
            return PLAIN_CELLS
        affordable = (oracle.all_examples / inputs.dimension) ** (1 / 3) / 10
        return int(max(min(affordable, FINE_CELLS), PLAIN_CELLS))

    def _status(self, oracle: Oracle, estimate: ChowEstimate, match: Match) -> Status:
        # On round inputs the error is about 0.4 noise / signal, so this leaves room to spare.
        if math.sqrt(estimate.noise.sum()) > self.epsilon * match.signal:
            return shortfall_status(oracle)
        if match.status == "found" or match.status == "volume exhausted":
            return "converged"
        return match.status


def _misfit(oracle: Oracle, estimate: ChowEstimate, match: Match, epsilon: float) -> str:
    """A sentence for answers that contradict the fit under the declared noise, if they do."""
    too_noisy = match.signal + epsilon + 3 * math.sqrt(estimate.noise.sum()) < least_signal(oracle)
    least_error = estimate.least_error(match.weights, allowed_signal(oracle, match))
    if not (too_noisy or (least_error > epsilon and oracle.noise.bound is not None)):
        return ""
    return (
        " The answers contradict this halfspace. Either none explains them under the declared "
        "noise, or tails too heavy for matching moments hide it, and CoverLearner may find it."
    )
