"""What a fit found, by feature name and in the user's units. Commands print it; reports draw it."""

import math
from typing import Literal, TypeAlias

import attrs

from sqlearn.cells.score import Estimate
from sqlearn.data.labels import Labels
from sqlearn.data.notes import Diagnostic
from sqlearn.learners.likelihood import GoodnessOfFit

TermStatus: TypeAlias = Literal["fitted", "baseline", "unobserved", "constant", "matched"]

LARGEST_EXPONENT = 709.0  # math.exp raises beyond it.


@attrs.frozen
class Coefficient:
    """One weight of the log odds: for a unit of a number, or for a level or band."""

    feature: str
    level: str
    """The level or band, compared with the feature's baseline. Empty for a plain number."""
    weight: Estimate
    status: TermStatus = "fitted"
    spread: float = 1.0
    """A number's standard deviation in the reference, to put weights on one scale; else 1."""

    @property
    def odds_ratio(self) -> Estimate:
        def ratio(weight: float) -> float:
            return math.inf if weight > LARGEST_EXPONENT else math.exp(weight)

        value, low, high = attrs.astuple(self.weight)
        if low is None or high is None:
            return Estimate(ratio(value))
        return Estimate(ratio(value), ratio(low), ratio(high))


@attrs.frozen
class RateTable:
    """Observed against fitted shares of positive labels, in the cells of one or two features."""

    features: tuple[str, ...]
    cells: tuple[str, ...]
    """The name of each cell. Those of a two-way table are in row-major order."""
    rows: tuple[float, ...]
    observed: tuple[float | None, ...]
    """None where the cell has no rows."""
    fitted: tuple[float | None, ...]
    """None where the reference has no rows."""
    source: str = ""
    """Empty unless there are several."""


@attrs.frozen(kw_only=True)
class Findings:
    """Intervals are 95% ones. Only the likelihood learner gives them, and ``goodness``."""

    labels: Labels
    terms: tuple[Coefficient, ...]
    intercept: float
    noise: Estimate
    """The chance that a label was flipped."""
    error_bound: float | None
    """With 95% confidence, the model disagrees with at most this share of observed labels."""
    error_bound_note: str
    """What the bound is about, or why there is none."""
    auc: float
    """On the reference population and for true labels, if the model is right."""
    prevalence: float
    """The population's share of true positives, if the model is right."""
    goodness: GoodnessOfFit | None
    rates: tuple[RateTable, ...]
    diagnostics: tuple[Diagnostic, ...]
    rows: int
    """How many labelled rows were used."""
    reference_rows: int
    reference_size: float
    """The reference's effective size, after weights and gaps."""
