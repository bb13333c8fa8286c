"""The estimate and 95% interval at each place of a curve."""

import math
from collections.abc import Sequence

import attrs
import numpy as np
from scipy.special import stdtrit

from oracles.arrays import Floats
from sqlearn.experiments.rows import Row, is_number
from sqlearn.fitting.shares import share_interval
from sqlearn.reports.selection import numbers


@attrs.frozen(eq=False)
class Curve:
    places: Floats
    rows: Sequence[Sequence[Row]]
    """Those behind each place."""
    estimates: Floats
    """The values, then the low ends of their intervals, then the high ends."""
    name: str = ""
    setting: tuple[object, ...] = ()


def estimated_curve(places: Floats, groups: Sequence[Sequence[Row]], y: str) -> Curve:
    with np.errstate(invalid="ignore"):
        estimates = np.reshape([_estimate(group, y) for group in groups], (-1, 3)).T
    return Curve(places, groups, estimates)


def _estimate(rows: Sequence[Row], y: str) -> tuple[float, ...]:
    rows = [row for row in rows if is_number(row.get(y))]
    if not rows:
        return (math.nan,) * 3
    if f"{y}_low" in rows[0]:
        return tuple(float(np.median(numbers(rows, y + end))) for end in ("", "_low", "_high"))
    values = numbers(rows, y)
    if all(isinstance(row[y], bool) for row in rows):
        return values.mean(), *map(float, share_interval(values.sum(), len(rows)))
    return values.mean(), *_mean_interval(values)


def _mean_interval(values: Floats) -> tuple[float, float]:
    """Student's, kept on the side of zero that every value is on. NaN for a single value."""
    if len(values) < 2:
        return np.nan, np.nan
    margin = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    low, high = values.mean() - margin, values.mean() + margin
    return (max(low, 0) if values.min() >= 0 else low), high
