"""Likelihood ratios against the claim "this happens with probability at most delta"."""

import math
from collections.abc import Sequence

import numpy as np

_ODDS_RATIOS = (1.5, 3, 10, 100, 10_000)


def higher_rates(delta: float) -> list[float]:
    """Alternatives on the scale of ``delta``: a fixed one would overlook a small rate's double."""
    return [with_odds_times(delta, ratio) for ratio in _ODDS_RATIOS]


def with_odds_times(rate: float, ratio: float) -> float:
    return ratio * rate / (1 + (ratio - 1) * rate)


def log_evidence(misses: int, runs: int, delta: float, rates: Sequence[float]) -> float:
    """The logarithm of the average likelihood ratio."""
    ratios = [log_ratio(misses, runs, delta, rate) for rate in rates]
    return float(np.logaddexp.reduce(ratios)) - math.log(len(rates))


def log_ratio(misses: int, runs: int, delta: float, rate: float) -> float:
    passes = (runs - misses) * (math.log1p(-rate) - math.log1p(-delta))
    if not misses:
        return passes
    return passes + misses * math.log(rate / delta) if delta else math.inf
