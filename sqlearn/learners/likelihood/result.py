"""What ``LikelihoodLearner`` returns, and the errors that it raises in place of a fit."""

from typing import Literal

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.concepts import Halfspace
from oracles.distributions import Distribution
from sqlearn.cells.gap_offsets import GapOffsets
from sqlearn.cells.score import Estimate, RiskScore
from sqlearn.learners.fit import Fit

FALSE_REFUSAL = 1e-6
"""For each check, when fragments and reference do come from one population."""
SIGMAS = 4.9  # Two-sided, for FALSE_REFUSAL.
POOR_FIT_LEVEL = 1e-3


@attrs.frozen
class TableFit:
    """Observed against fitted label rates for one table. Two-way cells are in row-major order."""

    focus: tuple[int, ...]
    edges: tuple[tuple[float, ...], ...]
    """The inner edges on each axis; the outer cells are unbounded."""
    size: float | None
    """How many rows the table counts; None if its answer is exact."""
    shares: tuple[float, ...]
    """The share of those rows in each cell."""
    observed: tuple[float | None, ...]
    """The share of each cell's rows that are labelled 1; None if it has no rows."""
    fitted: tuple[float | None, ...]
    """The model's value for ``observed``; None where the reference has no rows."""
    offset: float = 0.0
    """This table's own log odds offset; 0 unless the tables' label rates differ beyond chance."""
    masses: tuple[float, ...] = ()
    """The share of the inputs in each cell."""
    source: str = ""
    """Empty unless there are several."""
    intercept: float = 0.0
    """How far this source's log odds are above the mean of the sources'."""
    trend_only: bool = False
    """Whether the cells were rebuilt from a summary, so that only their trend was fitted."""


@attrs.frozen
class GoodnessOfFit:
    """A chi-squared test of the cell counts, allowing for shared rows and the reference's size."""

    statistic: float
    degrees_of_freedom: float
    p_value: float
    tests: int = 1
    """If several tables were tested apart, the statistic is the worst's and p allows for all."""

    @property
    def poor(self) -> bool:
        """Whether no score of this form explains the counts."""
        return self.p_value < POOR_FIT_LEVEL


@attrs.frozen
class BalanceLine:
    """One figure of a feature: in the study, and in the reference as given and as adjusted."""

    coordinate: int
    statistic: Literal["mean", "SD", "share"]
    study: float
    before: float
    after: float
    scale: float
    """The standard deviation in which to measure their differences."""
    cell: tuple[float, float] = (-np.inf, np.inf)
    """The codes that a share counts lie between these."""


@attrs.frozen
class Balance:
    """How a reference was adjusted to the margins that the study shows."""

    differing: tuple[int, ...]
    """The features in which it differed beyond chance."""
    lines: tuple[BalanceLine, ...]
    """For every feature that a fair sample shows."""
    inputs: Distribution = attrs.field(eq=False, repr=False)
    """The adjusted reference, which the fit is about."""


@attrs.frozen
class Disagreement:
    """A chi-squared test that one feature has the same effect in all the sources that show it."""

    coordinate: int
    sources: int
    statistic: float
    degrees_of_freedom: int
    p_value: float


@attrs.frozen(kw_only=True)
class LikelihoodFit(Fit[Halfspace | RiskScore]):
    """``hypothesis`` is ``score`` as a halfspace where it is one."""

    score: RiskScore
    noise: Estimate
    """The flip rate, or the mean of ``flips`` where they differ."""
    flips: tuple[Estimate, Estimate]
    """The flip rates a of true negatives and b of true positives:
    P(label 1 | x) = a + (1 - a - b) sigmoid(score.log_odds(x))."""
    tables: tuple[TableFit, ...]
    goodness: GoodnessOfFit
    auc: float
    """The score's AUC for true labels on the inputs, if the model is right."""
    prevalence: float
    """The share of true positives among the inputs, if the model is right."""
    separated: tuple[int, ...] = ()
    """The features with a level, band or side that lacks a label, and so an open interval."""
    dependent: tuple[tuple[int, ...], ...] = ()
    """Groups of features that determine one another in the inputs."""
    gap_offsets: GapOffsets | None = None
    """For whole rows whose gaps predict the label beyond chance."""
    unlike: tuple[int, ...] | None = None
    """For whole rows, the features that differ from the inputs by more than gaps explain."""
    left_out: tuple[str, ...] = ()
    """The sources that have one label only, and so say nothing of effects within a source."""
    balance: Balance | None = None
    """None if the reference was used as given."""
    disagreements: tuple[Disagreement, ...] = ()

    @property
    def transition_matrix(self) -> Floats:
        """P(observed label | true class), with a row for each true class."""
        a, b = (rate.value for rate in self.flips)
        return np.array([[1 - a, a], [b, 1 - b]])

    @property
    def transition_low(self) -> Floats:
        """The low end of each entry's 95% interval. An entry that was not fitted is its own."""
        return np.asarray(self._transition_ends.min(axis=0))

    @property
    def transition_high(self) -> Floats:
        return np.asarray(self._transition_ends.max(axis=0))

    @property
    def _transition_ends(self) -> Floats:
        ends = [(r.value, r.value) if r.low is None else (r.low, r.high) for r in self.flips]
        return np.array([[[1 - a, a], [b, 1 - b]] for a, b in np.array(ends).T])


class FeatureMismatch(ValueError):
    """A feature's values in the fragments plainly disagree with the reference."""

    def __init__(self, coordinate: int, problem: str) -> None:
        super().__init__(coordinate, problem)
        self.coordinate = coordinate
        self.problem = problem
        """The cause and the remedy, worded to follow the feature's name."""

    def __str__(self) -> str:
        return f"Feature {self.coordinate} {self.problem}"


class ImpossibleCounts(ValueError):
    """No labelling of the reference, by any rule at all, comes near these features' counts."""

    def __init__(self, coordinates: tuple[int, ...], names: str = "") -> None:
        super().__init__(coordinates, names)
        self.coordinates = coordinates
        self.names = names or f"features {', '.join(map(str, coordinates))}"

    def __str__(self) -> str:
        return (
            f"The counts for {self.names} contradict each other: given how the features vary "
            "together in the reference, no labelling of it could give them. Check for a table with "
            "its two labels swapped or its bands reversed, and that the reference describes the "
            "same population."
        )


class OversampledCases(ValueError):
    """The fragments match the reference only if one label was sampled more than the other."""

    def __init__(self, sample_rate: float, implied_rate: float) -> None:
        super().__init__(sample_rate, implied_rate)
        self.sample_rate = sample_rate
        self.implied_rate = implied_rate

    def __str__(self) -> str:
        implied = min(max(self.implied_rate, 0.01), 0.99)
        return (
            f"{self.sample_rate:.0%} of the labelled rows are positive, but their features match "
            f"a reference in which about {implied:.0%} are. One label looks oversampled, so these "
            "rows cannot be fitted as a cohort. For a case-control study, give the population's "
            "share of positives as the prevalence. If instead the reference is a survey that "
            "oversampled some groups, give its weights. If the rows are a cohort and the reference "
            f"is of people at another risk, give the rows' share, {self.sample_rate:.3g}, as "
            "the prevalence: the reference is then adjusted to them."
        )
