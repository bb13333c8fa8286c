"""From the trials of one learner under one kind of noise, to its curve and its verdict.

A learner tolerates a rate if it meets the goal with probability at least ``1 - delta``. Exact
binomial tests decide that, and each direction gets half of the chance of being wrong.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import attrs
import numpy as np
import scipy  # Its statistics load on first use, and a worker has none.

from sqlearn.experiments.need import SampleNeed
from sqlearn.experiments.robustness.stopping import StoppingBoundary, StoppingRule
from sqlearn.experiments.rows import Row, grouped
from sqlearn.experiments.scaling import power_law
from sqlearn.fitting.shares import share_interval

WORST_FOUND, ONE_INSTANCE = "worst found", "one instance"


class Terms(TypedDict):
    """What a trial was run and judged under. They are saved with it, and with its finding."""

    samples: int | None
    visible: int | None
    _baseline: bool
    _goal: str
    _epsilon: float
    _delta: float
    _confidence: float
    _exact: bool
    against: NotRequired[str | None]
    """`WORST_FOUND` or `ONE_INSTANCE`; None where the name and the rate fix the noise."""


@attrs.frozen
class RateTrials:
    """The saved trials at one rate. One that raised has missed the goal."""

    rate: float
    rows: Sequence[Row]
    delta: float
    rule: StoppingRule | None
    """If one stopped the trials, the chances below are those that it ever errs."""

    def column(self, name: str) -> list[Any]:
        """Its values in the trials that have one."""
        return [row[name] for row in self.rows if row.get(name) not in (None, "")]

    @property
    def trials(self) -> int:
        return len(self.rows)

    @property
    def successes(self) -> int:
        return sum(self.column("met"))

    @property
    def need(self) -> SampleNeed | None:
        for row in self.rows:
            if need := row.get("samples_needed"):
                return SampleNeed(need, row["_samples_low"], row["_samples_high"] or math.inf)
        return None

    @property
    def chance_if_intolerant(self) -> float:
        if self.rule:
            return self._chance(self.rule.passing, self.successes)
        return float(scipy.stats.binom.sf(self.successes - 1, self.trials, 1 - self.delta))

    @property
    def chance_if_tolerant(self) -> float:
        if self.rule:
            return self._chance(self.rule.failing, self.trials - self.successes)
        return float(scipy.stats.binom.cdf(self.successes, self.trials, 1 - self.delta))

    @property
    def typical_excess(self) -> float:
        """What all but ``delta`` of the trials stay within."""
        return float(np.quantile([row.get("excess", 1) for row in self.rows], 1 - self.delta))

    @property
    def factor(self) -> float:
        return 1 / (1 - 2 * self.rate) ** 2 if self.rate < 0.5 else math.inf

    def _chance(self, boundary: StoppingBoundary, events: int) -> float:
        return boundary.size if boundary.is_crossed(events, self.trials) else 1.0


def by_rate(
    rows: Sequence[Row], delta: float, rule: StoppingRule | None = None
) -> list[RateTrials]:
    groups = sorted(grouped(rows, ["rate"]).items())
    return [RateTrials(rate, group, delta, rule) for (rate,), group in groups]


def curve(points: Sequence[RateTrials], confidence: float) -> list[Row]:
    base = next((point.need.samples / point.factor for point in points if point.need), None)
    return [_curve_point(point, confidence, base) for point in points]


def _curve_point(point: RateTrials, confidence: float, base: float | None) -> Row:
    row: Row = {"rate": point.rate, "trials": point.trials}
    excess = "loss" if point.column("clean_error") else "_excess"
    for name, column in ("error", "error"), (excess, "excess"):
        band = _median(point.column(column), confidence)
        row |= dict(zip([name, f"{name}_low", f"{name}_high"], band, strict=True))
    need = point.need
    low, high = map(float, share_interval(point.successes, point.trials, confidence))
    return row | {
        "success": point.successes / point.trials,
        "_success_low": low,
        "_success_high": high,
        "_factor": point.factor,
        "samples_needed": need and need.samples,
        "_samples_low": need and need.low,
        "_samples_high": need.high if need and math.isfinite(need.high) else None,
        "_samples_predicted": base and base * point.factor,
        "instance": next(iter(point.column("instance")), None),
    }


def _median(values: Sequence[float], confidence: float) -> list[float | None]:
    """With an interval from order statistics, where there are enough of them."""
    if not values:
        return [None] * 3
    ordered, count = sorted(values), len(values)
    below = scipy.special.bdtr(np.arange(count), count, 0.5)
    rank = int(np.searchsorted(below, (1 - confidence) / 2))
    band = [ordered[rank - 1], ordered[-rank]] if rank else [None, None]
    return [float(np.median(values)), *band]


def finding(points: Sequence[RateTrials], epsilon: float, confidence: float, *, exact: bool) -> Row:
    """Unless the goal's measure is ``exact`` it flatters the learner, so nothing can pass."""
    level = (1 - confidence) / 2
    # Passes are tested in order of rate and stop at the first doubt, so they need no correction.
    passed = list(itertools.takewhile(lambda p: exact and p.chance_if_intolerant <= level, points))
    failed = [point for point in points if point.chance_if_tolerant * len(points) <= level]
    ran = not all(row["failure"] for point in points for row in point.rows)
    if failed and ran:
        verdict, doubt = "not tolerant", min(p.chance_if_tolerant for p in failed) * len(points)
    elif len(passed) == len(points):
        verdict, doubt = "tolerant", max(point.chance_if_intolerant for point in points)
    else:
        verdict, doubt = "undecided", None
    low, high = passed[-1].rate if passed else 0.0, failed[0].rate if failed and ran else None
    crossing = _crossing(points[max(len(passed) - 1, 0) :], epsilon) if ran else None
    return {
        "verdict": verdict,
        "confidence": None if doubt is None else 1 - doubt,
        "breakdown": None if verdict == "tolerant" else crossing,
        "breakdown_low": low,
        "breakdown_high": high,
        "sample_exponent": _sample_exponent(points),
        "note": _note(points, verdict, level, exact),
    }


def _crossing(points: Sequence[RateTrials], epsilon: float) -> float | None:
    """The rate at which the typical excess first passes epsilon, by linear interpolation."""
    if points[0].typical_excess > epsilon:
        return points[0].rate
    for before, after in itertools.pairwise(points):
        if after.typical_excess > epsilon:
            excesses = [before.typical_excess, after.typical_excess]
            return float(np.interp(epsilon, excesses, [before.rate, after.rate]))
    return None


def _sample_exponent(points: Sequence[RateTrials]) -> float | None:
    needs = [point.need for point in points if point.need]
    return power_law(needs, [np.log([p.factor for p in points if p.need])])[0].exponent


def _note(points: Sequence[RateTrials], verdict: str, level: float, exact: bool) -> str:
    if failures := [failure for point in points for failure in point.column("failure")]:
        return f"{len(failures)} of {sum(p.trials for p in points)} trials raised: {failures[0]}"
    if verdict == "not tolerant" and points[0].successes < (1 - points[0].delta) * points[0].trials:
        return "It misses the goal even at the lowest rate."
    if verdict != "undecided":
        return ""
    if not exact:
        return "OPT is unknown under this noise, so the goal can only be refuted."
    least = math.ceil(math.log(level) / math.log(1 - points[0].delta))
    if max(point.trials for point in points) >= least:
        return "Too near the limit to tell; run more trials."
    return f"Run more trials; a pass takes at least {least} without a miss."


def lack_of_skill(rows: Sequence[Row]) -> str:
    """A model that has learnt nothing has nothing to lose."""
    gains = [row["_guess_error"] - row["clean_error"] for row in rows if "clean_error" in row]
    is_useless = bool(gains and np.median(gains) <= 1e-12)
    return "Even without noise, it does no better than the commonest label." * is_useless
