"""A sequential test of "the mean of this quantity is at most that bound".

Measured from its least possible value, and in units of the bound, the quantity is some ``z >= 0``.
A gambler who stakes a fixed share of their wealth on ``z - 1`` never goes broke, and if the claim
is true, ever reaches ``1 / false_alarm`` times their stake with probability at most
``false_alarm`` (Ville's inequality). Averaging over shares suits any variance.
"""

import math
from collections.abc import Callable

import attrs
import numpy as np
from scipy.special import logsumexp

from oracles.arrays import Floats
from sqlearn.testing.evidence import POWER, Outcome
from sqlearn.testing.search import Broken

USUAL_RUNS = 200
_SHARES = 0.9 * 0.5 ** np.arange(10)
_BATCH = 50
_PERSISTENCE = 100


@attrs.frozen
class Draw:
    """One value of the quantity, and the bound on its mean."""

    value: float
    bound: float
    slack: float
    """Tolerances and rounding, which count in the claim's favour."""


@attrs.frozen
class MeanTest:
    low: float
    high: float

    def look(self, draw: Callable[[], Draw], false_alarm: float, runs: int) -> Outcome:
        """So many runs, and more while the bets against the claim are winning."""
        return self._test(draw, false_alarm, runs, None)

    def decide(self, draw: Callable[[], Draw], false_alarm: float, runs: int) -> Outcome:
        """Run until the claim is refuted, or a mean that is some share too high is ruled out.

        That takes bets the other way, and so a finite range. If neither happens in the runs
        allowed, the outcome states no `Outcome.detectable`.
        """
        excess = math.sqrt(2 / runs) if math.isfinite(self.high) else None
        return self._test(draw, false_alarm, runs, excess)

    def _test(
        self, draw: Callable[[], Draw], false_alarm: float, runs: int, excess: float | None
    ) -> Outcome:
        against, in_favour = np.zeros((2, len(_SHARES)))
        first, done, total = draw(), 0, 0.0
        unit = max(first.bound - self.low, 1e-100)
        while done < runs * _PERSISTENCE:
            batch = [draw() for _ in range(min(_BATCH, runs))]
            z = self._above_low(batch, first.bound) / unit
            done, total = done + len(batch), total + sum(each.value for each in batch)
            tightness = max(total / done - self.low, 0) / unit
            against += log_wealth(z - 1)
            if first.bound + first.slack < self.low or _mixed(against) >= -math.log(false_alarm):
                seen = f"but over {done} runs the mean was {total / done:.6g}."
                claim = f"It claims a mean of at most {first.bound:.6g}"
                return Outcome(tightness, done, f"{claim}, {seen}")
            if excess is None:
                if done >= runs and _mixed(against) <= 0:
                    break
            else:
                most_lost = max((self.high - self.low) / unit - 1 - excess, 1e-9)
                in_favour += log_wealth((1 + excess - z) / most_lost)
                if _mixed(in_favour) >= -math.log(1 - POWER):
                    return Outcome(tightness, done, detectable=excess)
        return Outcome(tightness, done)

    def _above_low(self, batch: list[Draw], bound: float) -> Floats:
        for each in batch:
            if not self.low - each.slack <= each.value <= self.high + each.slack:
                raise Broken(
                    f"It gave {each.value:.10g}, outside expectation=({self.low:g}, {self.high:g})."
                )
            if each.bound != bound:
                raise Broken(
                    f"Its bound was {bound:.10g}, then {each.bound:.10g}. Only the first side may "
                    "be random; return the difference of the two, and 0."
                )
        return np.maximum([each.value - each.slack - self.low for each in batch], 0)


def log_wealth(gains: Floats) -> Floats:
    """For each share staked, on gains that are never below -1."""
    return np.asarray(np.log1p(np.outer(_SHARES, gains)).sum(axis=1))


def _mixed(log_wealths: Floats) -> float:
    return float(logsumexp(log_wealths)) - math.log(len(log_wealths))
