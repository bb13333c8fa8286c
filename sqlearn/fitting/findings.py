"""What a fit found, by feature name and in the user's units. Commands print it; reports draw it."""

import math
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.cells.score import Estimate
from sqlearn.data.labels import Label, Labels
from sqlearn.data.notes import Diagnostic
from sqlearn.display import Displayed
from sqlearn.fitting.transitions import Matrix, Transitions
from sqlearn.learners.likelihood import GoodnessOfFit

TermStatus: TypeAlias = Literal["fitted", "baseline", "unobserved", "constant", "matched"]

LARGEST_EXPONENT = 709.0  # math.exp raises beyond it.


@attrs.frozen
class Coefficient:
    """One weight of the log odds: for a unit of a number, or for a level or band."""

    feature: str
    level: str
    """The level, band or knot, compared with the feature's baseline. Empty for a plain number."""
    weight: Estimate
    status: TermStatus = "fitted"
    spread: float = 1.0
    """A number's standard deviation in the reference, to put weights on one scale; else 1."""

    @property
    def step(self) -> float:
        """A round figure near `spread`."""
        mantissa, exponent = f"{self.spread:e}".split("e")
        nearest = min((1, 2, 5, 10), key=lambda step: abs(step - float(mantissa)))
        return float(f"{nearest}e{exponent}")

    @property
    def unit(self) -> float:
        """What a printed odds ratio is for: 1, unless that is too small or too large to read."""
        size = abs(self.weight.value)
        awkward = (size < 0.01 and self.step >= 20) or (size > 5 and self.step <= 0.1)
        return self.step if awkward else 1.0

    @property
    def odds_ratio(self) -> Estimate:
        return self.odds_ratio_per(1)

    def odds_ratio_per(self, unit: float) -> Estimate:
        def ratio(weight: float) -> float:
            return math.inf if unit * weight > LARGEST_EXPONENT else math.exp(unit * weight)

        value, low, high = attrs.astuple(self.weight)
        if low is None or high is None:
            return Estimate(ratio(value))
        return Estimate(ratio(value), ratio(low), ratio(high))


@attrs.frozen
class EffectCurve:
    """A smooth feature's log odds, against those at the knot nearest its median."""

    feature: str
    knots: tuple[float, ...]
    weights: tuple[Estimate, ...]
    """At each knot. The curve is straight between knots."""


@attrs.frozen
class BalanceRow:
    """One figure of a feature: in the study, and in the reference as given and as adjusted."""

    feature: str
    level: str
    statistic: str
    """A number's "mean" or "SD", or the "share" of a level."""
    study: float
    """For a number, estimated from the counts in its cells."""
    before: float
    after: float
    difference_before: float
    """The reference's figure less the study's, in standard deviations."""
    difference_after: float


@attrs.frozen
class SourceTest:
    """A chi-squared test that a feature has the same effect in all the sources that show it."""

    feature: str
    sources: int
    statistic: float
    degrees_of_freedom: int
    p_value: float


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
class Provenance:
    """What was fitted. Counts of rows are empty where tables of counts do not tell them."""

    files: tuple[tuple[str, str], ...] = ()
    """Each input's role, and its path."""
    outcomes: tuple[tuple[Label, float], ...] = ()
    """How many rows have each label."""
    gaps: tuple[tuple[str, float], ...] = ()
    """How many of those rows lack each feature."""


@attrs.frozen(kw_only=True, repr=False)
class Findings(Displayed):
    """Intervals are 95% ones. Only the likelihood learner gives them, and ``goodness``."""

    labels: Labels
    terms: tuple[Coefficient, ...]
    intercept: float
    noise: Estimate
    """The chance that a label was flipped, or the mean of the two classes' chances."""
    transitions: Transitions | None = None
    assumed: str = ""
    """The kind of noise that the likelihood learner was given, if any."""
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
    provenance: Provenance = Provenance()
    curves: tuple[EffectCurve, ...] = ()
    """Of the smooth features. ``terms`` holds a few of their knots."""
    balance: tuple[BalanceRow, ...] = ()
    """Empty if the reference was used as given."""
    source_tests: tuple[SourceTest, ...] = ()

    def to_frame(self, backend: str = "pandas") -> Any:
        """A row for each term, with odds ratios for one unit. Also "polars" or "pyarrow"."""
        terms = self.terms
        columns: dict[str, Any] = {
            name: [getattr(term, name) for term in terms] for name in ("feature", "level", "status")
        }
        for name in ("weight", "odds_ratio"):
            ends = np.array([attrs.astuple(getattr(term, name)) for term in terms], np.float64)
            names = (name, f"{name}_low", f"{name}_high")
            columns |= zip(names, ends.reshape(-1, 3).T, strict=True)
        return _frame(columns, backend)


@attrs.frozen
class Suspect:
    """A row whose label is probably wrong."""

    place: str
    label: Label
    likeliest: Label
    chance: float


@attrs.frozen(kw_only=True, repr=False)
class ClassFindings(Displayed):
    """What the robust learner found in whole rows. Its weights have no intervals."""

    classes: tuple[Label, ...]
    terms: tuple[tuple[str, str], ...]
    """The feature and level of each weight."""
    weights: Matrix
    """For each class its weights, and then its intercept."""
    transitions: Transitions
    assumed: str
    """The kind of noise that the learner was given, or chose."""
    note: str
    diagnostics: tuple[Diagnostic, ...]
    rows: int
    provenance: Provenance
    wrong_labels: float | None = None
    """The mean chance that a label is wrong. Like ``suspects``, it is given only for files."""
    suspects: tuple[Suspect, ...] = ()

    @property
    def contrasts(self) -> Floats:
        """`weights` of each later class, less those of the first: its log odds against that."""
        return np.asarray(np.array(self.weights[1:]) - self.weights[0])

    def to_frame(self, backend: str = "pandas") -> Any:
        """A row for each term and class: its weight in the log odds against the first class."""
        others = self.classes[1:]
        columns = {
            "class": [label for label in others for _ in self.terms],
            "feature": [name for name, _ in self.terms] * len(others),
            "level": [level for _, level in self.terms] * len(others),
            "weight": self.contrasts[:, :-1].ravel(),
        }
        return _frame(columns, backend)


def _frame(columns: dict[str, Any], backend: Any) -> Any:
    import narwhals as nw

    return nw.from_dict(columns, backend=backend).to_native()
