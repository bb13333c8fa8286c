"""From the trials of one learner under one kind of noise, to its curve and its verdict.

A learner tolerates a rate if it meets the goal with probability at least ``1 - delta``. Exact
binomial tests decide that, and each direction gets half of the chance of being wrong.
"""

import itertools
import math
from collections.abc import Sequence

import attrs
import numpy as np
from scipy import stats

from sqlearn.experiments.expectations import grouped
from sqlearn.experiments.kinds import Row
from sqlearn.experiments.scaling import against_formula


@attrs.frozen
class Evidence:
    """The trials at one rate. One that raised has missed the goal."""

    rate: float
    rows: Sequence[Row]
    delta: float

    @property
    def successes(self) -> int:
        return sum(bool(row.get("met")) for row in self.rows)

    @property
    def chance_if_intolerant(self) -> float:
        return float(stats.binom.sf(self.successes - 1, len(self.rows), 1 - self.delta))

    @property
    def chance_if_tolerant(self) -> float:
        return float(stats.binom.cdf(self.successes, len(self.rows), 1 - self.delta))

    @property
    def typical_excess(self) -> float:
        """What all but ``delta`` of the trials stay within."""
        return float(np.quantile([row.get("excess", 1) for row in self.rows], 1 - self.delta))

    @property
    def factor(self) -> float:
        return 1 / (1 - 2 * self.rate) ** 2

    def first(self, column: str) -> float | None:
        return next((row[column] for row in self.rows if column in row), None)


def by_rate(rows: Sequence[Row], delta: float) -> list[Evidence]:
    return [
        Evidence(rate, group, delta) for (rate,), group in sorted(grouped(rows, ["rate"]).items())
    ]


def curve(points: Sequence[Evidence], confidence: float) -> list[Row]:
    base = next((need / p.factor for p in points if (need := p.first("samples_needed"))), None)
    return [_curve_point(point, confidence, base) for point in points]


def _curve_point(point: Evidence, confidence: float, base: float | None) -> Row:
    share = stats.binomtest(point.successes, len(point.rows)).proportion_ci(confidence)
    row: Row = {"rate": point.rate}
    for column, name in ("error", "error"), ("excess", "_excess"):
        band = _median([each[column] for each in point.rows if column in each], confidence)
        row |= dict(zip([name, f"{name}_low", f"{name}_high"], band, strict=True))
    return row | {
        "success": point.successes / len(point.rows),
        "_success_low": float(share.low),
        "_success_high": float(share.high),
        "_factor": point.factor,
        **{name: point.first(name) for name in ("samples_needed", "_samples_low", "_samples_high")},
        "_samples_predicted": base and base * point.factor,
    }


def _median(values: list[float], confidence: float) -> list[float | None]:
    """With an interval from order statistics, where there are enough of them."""
    if not values:
        return [None] * 3
    band = stats.quantile_test(values).confidence_interval(confidence)
    return [None if math.isnan(each) else float(each) for each in (np.median(values), *band)]


def finding(points: Sequence[Evidence], epsilon: float, confidence: float, *, exact: bool) -> Row:
    """Unless the goal's measure is ``exact`` it flatters the learner, so nothing can pass."""
    level = (1 - confidence) / 2
    # Passes are tested in order of rate and stop at the first doubt, so they need no correction.
    passed = list(itertools.takewhile(lambda p: exact and p.chance_if_intolerant <= level, points))
    failed = [point for point in points if point.chance_if_tolerant * len(points) <= level]
    ran = any("met" in row for point in points for row in point.rows)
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


def _crossing(points: Sequence[Evidence], epsilon: float) -> float | None:
    """The rate at which the typical excess first passes epsilon, by linear interpolation."""
    if points[0].typical_excess > epsilon:
        return points[0].rate
    for before, after in itertools.pairwise(points):
        if after.typical_excess > epsilon:
            excesses = [before.typical_excess, after.typical_excess]
            return float(np.interp(epsilon, excesses, [before.rate, after.rate]))
    return None


def _sample_exponent(points: Sequence[Evidence]) -> float | None:
    needs = [
        {
            "reached": True,
            "formula": point.factor,
            "need": need,
            "need_low": point.first("_samples_low"),
            "need_high": point.first("_samples_high") or math.inf,
        }
        for point in points
        if (need := point.first("samples_needed"))
    ]
    return against_formula(needs, [])[0]["exponent"] if needs else None


def _note(points: Sequence[Evidence], verdict: str, level: float, exact: bool) -> str:
    rows = [row for point in points for row in point.rows]
    if failures := [row["failure"] for row in rows if row["failure"]]:
        return f"{len(failures)} of {len(rows)} trials raised: {failures[0]}"
    if verdict == "not tolerant" and points[0].successes < (1 - points[0].delta) * len(
        points[0].rows
    ):
        return "It misses the goal even at the lowest rate."
    if verdict != "undecided":
        return ""
    if not exact:
        return "OPT is unknown under this noise, so the goal can only be refuted."
    least = math.ceil(math.log(level) / math.log(1 - points[0].delta))
    return f"Run more trials; a pass takes at least {least} without a miss."
