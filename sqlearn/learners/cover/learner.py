"""Goldberg's learner: the least quadratic loss over an empirical cover."""

import math
from typing import ClassVar, Literal, TypeAlias, cast

import attrs
import numpy as np

from oracles.arrays import Floats, Seed, probability, slices, whole_number
from oracles.concepts import Halfspace
from oracles.distributions import Nodes
from oracles.interface import ROUNDING, ClassFlipsUpTo, Oracle
from sqlearn.cells.flips import explaining_rates
from sqlearn.cells.partitions import DEFAULT_CELLS, coordinate_partitions
from sqlearn.geometry import cover_count, dichotomies
from sqlearn.learners.cover.scores import BLOCK, CellScorer, HistogramScorer, ask_cells
from sqlearn.learners.cover.search import least, search
from sqlearn.learners.fit import Fit, Status, guarantee_note
from sqlearn.learners.unknown_rate import UnknownRateLearner

Cover: TypeAlias = tuple[Floats, Floats]
"""Weights and thresholds."""

MAX_COVER = 2_000_000
MAX_DIMENSION = 10
_COVER = {"cells": 1200, "histogram": 40}  # The halfspaces in each, where d allows so few.
_ENUMERATED_LABELS = {"cells": 2 * 10**7, "histogram": 10**4}  # Hypotheses times support points.
_ATTEMPTS = 4
_RESOLUTION, _FINEST = 3, 1024  # Cells in each epsilon of a coordinate's mass, and in all.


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
        histogram, which is the paper's, a query for each hypothesis and coordinate. Time is
        exponential in the dimension.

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
        oracle.require_two_classes(type(self).__name__)
        if isinstance(oracle.noise, ClassFlipsUpTo):  # Its own fit is of one rate.
            return cast(Fit[Halfspace], UnknownRateLearner(self, guesses=6).learn(oracle))
        support = oracle.inputs.support
        cover = None if support is None else self._whole_cover(support)
        if support is not None and cover is not None and self.loss == "cells":
            return self._learn_finite(oracle, support, cover)
        size = self._cover_points(oracle.dimension) if cover is None else 0
        scorer: CellScorer | HistogramScorer
        if self.loss == "cells":
            scorer = ask_cells(oracle, self.cells, self._aim(oracle))
        else:
            partitions = coordinate_partitions(oracle, self._resolution(oracle))
            scorer = HistogramScorer(oracle, partitions, self._aim(oracle))
        if cover is None:
            rng = np.random.default_rng(self.rng)
            best, settled = search(oracle.inputs, scorer, size, self.epsilon, self.refine, rng)
        else:
            best, settled = least(scorer, *cover), True
        status: Status = scorer.status if settled else "iteration limit"
        note = "No PAC guarantee: the cover and the tolerance have the affordable size."
        # The member nearest the target errs on about d + 1 in as many points as made the cover.
        needed = math.ceil(2 * (oracle.dimension + 1) / self.epsilon)
        if cover is None and not self.refine and size < needed:
            status = "precision limit" if status == "converged" else status
            note += (
                f" One cover of {size} points is too coarse for epsilon={self.epsilon:g}, which "
                f"takes about {needed:,}; use more points, or refine=True."
            )
        return Fit(best.halfspace, scorer.reported_rate(best.noise_rate), status=status, note=note)

    def _resolution(self, oracle: Oracle) -> int:
        """The cells on which a histogram's intervals end. A reference table must fill each."""
        fine = min(_RESOLUTION / self.epsilon, oracle.inputs.effective_size / 100, _FINEST)
        return max(int(fine), self.cells)

    def _aim(self, oracle: Oracle) -> float:
        signal = 1 - 2 * (oracle.noise.bound or 0)
        divisor = 2 * oracle.dimension if self.loss == "cells" else 3
        return self.tolerance or self.epsilon * signal / divisor

    def _whole_cover(self, support: Nodes) -> Cover | None:
        """A halfspace for every labelling of the support, if they can all be listed."""
        points, most = support.points, _ENUMERATED_LABELS[self.loss]
        if self.points is not None or len(points) ** 2 > most:
            return None
        if cover_count(len(np.unique(points, axis=0)), points.shape[1]) * len(points) > most:
            return None
        try:
            return dichotomies(points)
        except ValueError:  # Too costly, or hidden by an offset. The search needs neither.
            return None

    def _cover_points(self, dimension: int) -> int:
        if dimension > MAX_DIMENSION:
            raise ValueError(
                f"A cover grows exponentially with the dimension, and one for {dimension} "
                f"coordinates would not fit in memory and time; the limit is {MAX_DIMENSION}. "
                "Use LikelihoodLearner or CuttingPlaneLearner, which take polynomial time."
            )
        affordable = (n for n in range(25) if cover_count(n, dimension) <= _COVER[self.loss])
        points = self.points or max(dimension + 4, *affordable)
        if cover_count(points, dimension) > MAX_COVER:
            raise ValueError(
                f"points={points} in {dimension} dimensions gives a cover too large for memory: "
                f"the limit is {MAX_COVER:,} halfspaces. Use fewer points; refinement makes up."
            )
        return points

    def _learn_finite(self, oracle: Oracle, support: Nodes, cover: Cover) -> Fit[Halfspace]:
        """Ask more finely until the answers leave no rival, or can be no finer."""
        doubt = None
        provable = math.isinf(oracle.inputs.effective_size) and oracle.noise.bound is not None
        for attempt in range(_ATTEMPTS):
            scorer = ask_cells(oracle, len(support.points), self._aim(oracle) / 8**attempt)
            best = least(scorer, *cover)
            if provable:
                doubt = _farthest_rival(scorer, support, cover, best.halfspace)
            final = not oracle.can_refine or scorer.loss.tolerances.max() < 1e-9
            if doubt is None or doubt <= self.epsilon or final:
                break
        earned = doubt is not None and bool(doubt <= self.epsilon)
        if not provable:
            reason = "the noise is unmodelled, or the inputs are only a sample"
        elif doubt is None:
            reason = "no halfspace agrees with the answers"
        else:
            reason = f"those that agree with the answers differ from this one by up to {doubt:.3g}"
        return Fit(
            best.halfspace,
            scorer.reported_rate(best.noise_rate),
            guaranteed=earned,
            status="converged" if earned else scorer.status,
            note=guarantee_note(earned, reason),
        )


def _farthest_rival(
    scorer: CellScorer, support: Nodes, cover: Cover, chosen: Halfspace
) -> float | None:
    """The most that a halfspace which could be the target differs from ``chosen``, if any could."""
    loss, labels, farthest = scorer.loss, chosen.predict(support.points), []
    for block in slices(len(cover[0]), BLOCK):
        weights, thresholds = (part[block] for part in cover)
        positives = loss.positives(weights, thresholds).value
        gaps, slopes = loss.observed[:, 1] - positives, loss.masses.value - 2 * positives
        slack = loss.tolerances[:, 1] + 10 * ROUNDING
        agrees = explaining_rates(gaps, slopes, slack, scorer.bound).exists
        differs = (weights[agrees] @ support.points.T > thresholds[agrees, None]) != labels
        farthest += (differs @ support.weights).tolist()
    return max(farthest, default=None)
