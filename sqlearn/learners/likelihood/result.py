"""What ``LikelihoodLearner`` returns: the score, its uncertainty and its diagnostics."""

import attrs

from oracles.concepts import Halfspace
from sqlearn.cells.score import Estimate, RiskScore
from sqlearn.learners.fit import Fit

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


@attrs.frozen
class GoodnessOfFit:
    """A chi-squared test of the cell counts, allowing for shared rows and the reference's size."""

    statistic: float
    degrees_of_freedom: float
    p_value: float

    @property
    def poor(self) -> bool:
        """Whether no score of this form explains the counts."""
        return self.p_value < POOR_FIT_LEVEL


@attrs.frozen(kw_only=True)
class LikelihoodFit(Fit[Halfspace | RiskScore]):
    """``hypothesis`` is ``score`` as a halfspace where it is one."""

    score: RiskScore
    noise: Estimate
    """The flip rate: P(label 1 | x) = rate + (1 - 2 rate) sigmoid(score.log_odds(x))."""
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
    left_out: tuple[str, ...] = ()
    """The sources that have one label only, and so say nothing of effects within a source."""
