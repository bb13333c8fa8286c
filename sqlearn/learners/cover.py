"""Goldberg's learner: the least quadratic loss over an empirical cover."""

import functools
import math
from typing import ClassVar, Literal

import attrs
import numpy as np

from oracles.arrays import Floats, Seed, probability, whole_number
from oracles.concepts import Halfspace
from oracles.distributions import Nodes
from oracles.interface import ROUNDING, Clean, Oracle, Partition, UniformUpTo, Unmodelled
from sqlearn.geometry import cover_count, dichotomies
from sqlearn.learners.cover_search import MAX_ROUNDS, Best, Score, least, search
from sqlearn.learners.fit import Fit, Status
from sqlearn.learners.flip_rates import noise_bound, some_rate_explains
from sqlearn.losses.cells import DEFAULT_CELLS, CellLoss, coordinate_partitions
from sqlearn.losses.histogram import histogram_losses

MAX_COVER = 2_000_000
MAX_DIMENSION = 10
_AFFORDABLE_COVER = {"cells": 1200, "histogram": 40}
_ENUMERATED_LABELS = {"cells": 2 * 10**7, "histogram": 10**4}  # Hypotheses times support points.
_ATTEMPTS = 4


@attrs.frozen
class CoverLearner:
    """One halfspace for each labelling of some unlabelled points; keep the least loss.

    The paper's number of points is unrunnable, so the learner takes an affordable number and
    redraws them near the best boundary so far. Unless the oracle is `Clean`, it fits the flip
    rate along with the halfspace.

    Guarantee
        Earned only on a small finite support, where the cover holds every halfspace: then the
        answers must rule out all that differ from the result by more than ``epsilon``.
        Elsewhere ``epsilon`` is an aim, and `Fit.guaranteed` is false.

    Cost
        With the shared-cell loss, one round of a cell query for each coordinate. With the
        histogram, a query for each hypothesis. Time is exponential in the dimension.

    Source
        Goldberg, "Learning fixed-dimension linear thresholds from fragmented data", section 3.
    """

    visibility: ClassVar[int] = 1

    epsilon: float = 0.05
    loss: Literal["cells", "histogram"] = attrs.field(default="cells", kw_only=True)
    points: int | None = attrs.field(default=None, kw_only=True)
    """The points behind each cover; by default, an affordable number."""
    refine: bool = attrs.field(default=True, kw_only=True)
    cells: int = attrs.field(default=DEFAULT_CELLS, kw_only=True)
    tolerance: float | None = attrs.field(default=None, kw_only=True)
    """Asked of the oracle; by default it follows from ``epsilon`` and the noise bound."""
    rng: Seed = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        probability(self.epsilon, "epsilon")
        if self.loss not in ("cells", "histogram"):
            raise ValueError(f'loss={self.loss!r} must be "cells" or "histogram".')
        if not isinstance(self.refine, bool):
            raise ValueError(f"refine={self.refine!r} must be true or false.")
        object.__setattr__(self, "cells", whole_number(self.cells, "cells", least=2, most=4096))
        if self.points is not None:
            object.__setattr__(self, "points", whole_number(self.points, "points"))
        if self.tolerance is not None:
            probability(self.tolerance, "tolerance")

    def learn(self, oracle: Oracle) -> Fit[Halfspace]:
        support = self._enumerable_support(oracle)
        if support is not None and self.loss == "cells":
            return self._learn_finite(oracle, support)
        size = self._cover_points(oracle.inputs.dimension) if support is None else 0
        loss = None
        if self.loss == "cells":
            loss = self._ask_cells(oracle, coordinate_partitions(oracle, self.cells), 1)
        bound = noise_bound(oracle)
        score = functools.partial(loss, noise_bound=bound) if loss else self._histograms(oracle)
        if support is not None:
            best, settled = least(score, *dichotomies(support.points)), True
        else:
            rng = np.random.default_rng(self.rng)
            best, settled = search(oracle.inputs, score, size, self.epsilon, self.refine, rng)
        status = self._status(oracle, loss, 1) if settled else "iteration limit"
        note = "No PAC guarantee: the cover and the tolerance have the affordable size."
        return Fit(best.halfspace, _noise_rate(oracle, loss, best), False, status, note)

    def _enumerable_support(self, oracle: Oracle) -> Nodes | None:
        support, dimension = oracle.inputs.support, oracle.inputs.dimension
        if support is None or self.points is not None or len(support.points) > 5000:
            return None
        count = len(np.unique(support.points, axis=0))
        small = cover_count(count, dimension) * len(support.points) <= _ENUMERATED_LABELS[self.loss]
        return support if small else None

    def _cover_points(self, dimension: int) -> int:
        if dimension > MAX_DIMENSION:
            raise ValueError(
                f"A cover grows exponentially with the dimension, and one for {dimension} "
                f"coordinates would not fit in memory and time; the limit is {MAX_DIMENSION}. "
                "Use LikelihoodLearner or CuttingPlaneLearner, which take polynomial time."
            )
        points = self.points or dimension + 4
        while (
            not self.points
            and cover_count(points + 1, dimension) <= _AFFORDABLE_COVER[self.loss]
            and points < 24
        ):
            points += 1
        if cover_count(points, dimension) > MAX_COVER:
            raise ValueError(
                f"points={points} in {dimension} dimensions gives a cover too large for memory: "
                f"the limit is {MAX_COVER:,} halfspaces. Use fewer points; refinement makes up."
            )
        return points

    def _aim(self, oracle: Oracle) -> float:
        signal = 1 - 2 * oracle.noise.bound if isinstance(oracle.noise, UniformUpTo) else 1
        divisor = 2 * oracle.inputs.dimension if self.loss == "cells" else 3
        return self.tolerance or self.epsilon * signal / divisor

    def _ask_cells(self, oracle: Oracle, partitions: list[Partition], finer: float) -> CellLoss:
        aim = self._aim(oracle) / finer
        if math.isinf(oracle.remaining):
            return CellLoss.ask(oracle, partitions, aim)
        # A budget far beyond the aim's need keeps half back for the caller's own queries.
        ample = oracle.remaining * aim**2 > 1000 * len(partitions)
        return CellLoss.ask(oracle, partitions, None, share=0.5 if ample else 1)

    def _histograms(self, oracle: Oracle) -> Score:
        bound, aim = noise_bound(oracle), self._aim(oracle)
        rates = np.unique([0, bound / 2, bound]).tolist()
        allowance = min(oracle.remaining / (MAX_ROUNDS + 1 if self.refine else 1), 50 / aim**2)

        def score(weights: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
            share = min(allowance / oracle.remaining, 1) or None
            hypotheses = list(map(Halfspace, weights, thresholds))
            losses = histogram_losses(oracle, hypotheses, rates, tolerance=aim, share=share)
            if not bound:
                return losses[0], np.zeros(len(weights))
            # The loss is quadratic in the rate, so three rates give all the others.
            curvature, slope, clean = np.polyfit(rates, losses, 2)
            noise = np.clip(-slope / (2 * np.maximum(curvature, 1e-12)), 0, bound)
            return clean + noise * (slope + noise * curvature), noise

        return score

    def _learn_finite(self, oracle: Oracle, support: Nodes) -> Fit[Halfspace]:
        """Ask more finely until the answers leave no rival, or can be no finer."""
        cover, bound = dichotomies(support.points), noise_bound(oracle)
        partitions = coordinate_partitions(oracle, len(support.points))
        provable = math.isinf(oracle.inputs.effective_size) and oracle.noise != Unmodelled()
        for attempt in range(_ATTEMPTS):
            loss = self._ask_cells(oracle, partitions, 8**attempt)
            best = least(functools.partial(loss, noise_bound=bound), *cover)
            doubt = (
                _farthest_rival(loss, support, cover, best.halfspace, bound) if provable else None
            )
            final = math.isfinite(oracle.remaining) or loss.tolerances.max() < 1e-9
            if doubt is None or doubt <= self.epsilon or final:
                break
        earned = doubt is not None and doubt <= self.epsilon
        if not provable:
            note = "No PAC guarantee: the noise is unmodelled, or the inputs are only a sample."
        elif doubt is None:
            note = "No PAC guarantee: no halfspace agrees with the answers."
        else:
            note = (
                f"{'PAC guarantee earned' if earned else 'No PAC guarantee'}: the halfspaces that "
                f"agree with the answers differ from this one by up to {doubt:.3g}."
            )
        status = "converged" if earned else self._status(oracle, loss, 8**attempt)
        return Fit(best.halfspace, _noise_rate(oracle, loss, best), earned, status, note)

    def _status(self, oracle: Oracle, loss: CellLoss | None, finer: float) -> Status:
        if loss is None:
            starved = (
                oracle.remaining + oracle.ledger.samples
                < (MAX_ROUNDS + 1) * 50 / self._aim(oracle) ** 2
            )
            return "budget exhausted" if starved else "converged"
        if loss.tolerances.max() <= self._aim(oracle) / finer:
            return "converged"
        return "budget exhausted" if oracle.remaining == 0 else "precision limit"


def _noise_rate(oracle: Oracle, loss: CellLoss | None, best: Best) -> float | None:
    if not isinstance(oracle.noise, Clean):
        return best.noise_rate
    return loss.answers[0].undone_rate if loss else None


def _farthest_rival(
    loss: CellLoss, support: Nodes, cover: tuple[Floats, Floats], chosen: Halfspace, bound: float
) -> float | None:
    """The most that a halfspace which could be the target differs from ``chosen``, if any could."""
    labels, farthest = chosen.predict(support.points), []
    blocks = math.ceil(len(cover[0]) / 4096)
    for weights, thresholds in zip(*(np.array_split(part, blocks) for part in cover), strict=True):
        positives = loss.positives(weights, thresholds).value
        gaps, pulls = loss.observed[:, 1] - positives, loss.masses.value - 2 * positives
        agrees = some_rate_explains(gaps, pulls, loss.tolerances + 10 * ROUNDING, bound)
        differs = (weights[agrees] @ support.points.T > thresholds[agrees, None]) != labels
        farthest += (differs @ support.weights).tolist()
    return max(farthest, default=None)
