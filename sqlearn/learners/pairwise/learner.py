"""Which of two halfspaces labels the data? Decided from fragments."""

from typing import ClassVar, Literal

import attrs

from oracles.arrays import as_tuple
from oracles.concepts import Halfspace
from oracles.interface import ClassFlipsUpTo, Oracle
from sqlearn.learners.fit import Fit, shortfall_status
from sqlearn.learners.pairwise.evidence import by_likelihood, by_means
from sqlearn.learners.unknown_rate.selection import class_losses

_CLASS_TOLERANCE = 0.01
_METHODS = {"likelihood": by_likelihood, "means": by_means}


@attrs.frozen
class PairwiseLearner:
    """Return the one of two ``candidates`` that labels the data, after one round of queries.

    Guarantee
        If one candidate is the target and the fit is ``guaranteed``, it is the one returned, with
        the oracle's confidence: an answer rules out the other at every flip rate allowed. On a
        budget too small for that, the better-supported candidate is still returned. Under
        `ClassFlipsUpTo`, either method fits both rates to cells, and nothing is claimed.

    Cost
        ``"means"`` asks one query, the mean of a signed margin, with a tolerance of order
        ``epsilon^2 / M`` for candidates that differ by ``epsilon``. ``"likelihood"`` asks one
        cell query for each coordinate and one more, and spends all of a budget. With the flip
        rate known, no rule on those cells has a smaller summed error than their likelihood ratio.

    Source
        Goldberg, "Learning fixed-dimension linear thresholds from fragmented data": section 1.2
        for likelihood; Theorems 4 and 10 and Corollary 11 for means.
    """

    visibility: ClassVar[int] = 1

    candidates: tuple[Halfspace, ...] = attrs.field(converter=as_tuple)
    method: Literal["likelihood", "means"] = attrs.field(default="likelihood", kw_only=True)

    def __attrs_post_init__(self) -> None:
        if len(self.candidates) != 2 or not all(isinstance(c, Halfspace) for c in self.candidates):
            raise ValueError(f"candidates={self.candidates!r} must be a list of two halfspaces.")
        if self.method not in _METHODS:
            raise ValueError(f'method={self.method!r} must be "likelihood" or "means".')

    def learn(self, oracle: Oracle) -> Fit[Halfspace]:
        oracle.require_two_classes(type(self).__name__)
        if (sizes := {c.dimension for c in self.candidates}) != {oracle.dimension}:
            raise ValueError(
                f"The candidates have {sorted(sizes)} weights, but the inputs have "
                f"{oracle.dimension} coordinates; give one weight for each."
            )
        if isinstance(oracle.noise, ClassFlipsUpTo):
            return self._by_class(oracle, oracle.noise.bounds)
        scores, allowed = _METHODS[self.method](oracle, self.candidates)
        best = self.candidates[scores.argmax()]
        if oracle.noise.bound is None:
            return Fit(best, note="No guarantee: nothing is promised about this oracle's noise.")
        if not allowed.any():
            return Fit(best, note="No guarantee: the answers rule out both candidates.")
        if allowed.all():
            status = shortfall_status(oracle)
            return Fit(best, status=status, note="No guarantee: neither candidate is ruled out.")
        winner = self.candidates[allowed.argmax()]
        return Fit(winner, guaranteed=True, note="An answer rules out the other candidate.")

    def _by_class(self, oracle: Oracle, bounds: tuple[float, float]) -> Fit[Halfspace]:
        losses, rates = class_losses(
            oracle, self.candidates, bounds, _CLASS_TOLERANCE, oracle.remaining, whole=False
        )
        best, note = losses.argmin(), "No guarantee: the proof is for uniform flips."
        return Fit(self.candidates[best], float(rates[best].mean()), note=note)
