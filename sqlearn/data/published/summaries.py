"""What a paper prints of a feature in place of its counts."""

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.data.published.tables import Axis


@attrs.frozen(eq=False)
class PrintedSummary:
    """Arrays have the negatives first, and then the positives."""

    feature: str
    rows: Floats = attrs.field(factory=lambda: np.zeros(2), kw_only=True)
    unknown: Floats = attrs.field(factory=lambda: np.zeros(2), kw_only=True)
    place: str = attrs.field(default="", kw_only=True)


@attrs.frozen(eq=False)
class Means(PrintedSummary):
    means: Floats
    deviations: Floats | None
    rounding: Floats
    """The variance that rounding adds to each mean."""


@attrs.frozen(eq=False)
class Quantiles(PrintedSummary):
    shares: tuple[float, ...]
    values: Floats
    """As ``[outcome, share]``."""
    steps: Floats
    """One unit of each value's last digit."""


@attrs.frozen(eq=False)
class OddsRatios(PrintedSummary):
    """Unadjusted: one for each level or band of ``axis``, or without it, one for a unit."""

    logs: Floats
    variances: Floats
    """Of the logarithms; 0 for the baseline."""
    axis: Axis | None = None
