"""A linear rule, and any flip rate declared, by maximum likelihood on one round of cell counts."""

from typing import ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats, Seed, flip_rate, probability, sorted_coordinates
from oracles.interface import Clean, Oracle, UniformUpTo
from sqlearn.cells.layout import cell_edges
from sqlearn.cells.score import Kind
from sqlearn.learners.likelihood.checks import (
    check_cohort,
    check_features,
    check_labels,
    check_possible,
    rate_allowances,
)
from sqlearn.learners.likelihood.counts import Counts, ask_counts
from sqlearn.learners.likelihood.fitting import Estimation, Problem
from sqlearn.learners.likelihood.model import CellModel, Space
from sqlearn.learners.likelihood.result import LikelihoodFit
from sqlearn.learners.likelihood.sampling import (
    anchor_rate,
    informative_tables,
    log_odds_offsets,
    with_both_labels,
)
from sqlearn.learners.likelihood.sources import Sources
from sqlearn.learners.likelihood.study import Study, build_study
from sqlearn.learners.likelihood.summary import constant_fit, summarise

DEFAULT_EPSILON = 0.02
HIGHEST_RATE = 0.49
DECLARED_NOISE_LEAN = 5.0
"""Where the oracle declares flips, they are a likelier cause of mixed labels than overlap."""


def _epsilon(value: float | None) -> float | None:
    return None if value is None else probability(value, "epsilon")


def noise_kind(value: str | None) -> str | None:
    if value not in (None, "uniform"):
        raise ValueError(
            f"noise={value!r} is not a kind of noise that can be fitted. Give 'uniform' to fit "
            "one flip rate, or leave it out to take the labels as they are."
        )
    return value


def _noise_rate(value: float | None) -> float | None:
    return None if value is None else flip_rate(value, "noise_rate")


def _prevalence(value: float | None) -> float | None:
    return None if value is None else probability(value, "prevalence")


@attrs.frozen(kw_only=True)
class LikelihoodLearner:
    """Fit P(label 1 | x) = rate + (1 - 2 rate) sigmoid(score(x)) to the label rates of cells.

    The model's rate for a cell is its mean over the inputs in that cell. The known inputs thus
    supply what fragments lack: how the features vary together.

    Guarantee
        None in the PAC sense. If the model holds and fragments identify it, the estimate is
        consistent and loses only what cells lose, and its intervals are valid in large samples.

    Cost
        One round of cell queries, one for each feature or pair shown. With N reference rows and
        d features, a step of the fit takes O(N d^2), and a handful of steps use all the rows.

    Source
        Two-step estimation by the generalised method of moments (Hansen, 1982), with the ridge
        chosen by the evidence (MacKay, 1992).
    """

    visibility: ClassVar[int | None] = 1

    epsilon: float | None = attrs.field(default=None, converter=_epsilon)
    """The error to aim for on an open-ended oracle. A budget or a table is used whole."""
    noise: str | None = attrs.field(default=None, converter=noise_kind)
    """With "uniform", one flip rate is fitted. None takes the labels as they are, unless the oracle
    declares noise: a curved effect looks like flips, and a rate fitted to it inflates weights."""
    noise_rate: float | None = attrs.field(default=None, converter=_noise_rate)
    """Fixes the flip rate, unless the oracle discloses one."""
    categorical: tuple[int, ...] = attrs.field(default=(), converter=sorted_coordinates)
    """Coordinates that hold level codes 0, 1, 2 and so on. Level 0 is the baseline."""
    banded: tuple[int, ...] = attrs.field(default=(), converter=sorted_coordinates)
    """Coordinates that get one weight for each published band, or else each quintile."""
    prevalence: float | None = attrs.field(default=None, converter=_prevalence)
    """The population's share of positives. Giving it declares a case-control study."""
    matched: tuple[int, ...] = attrs.field(default=(), converter=sorted_coordinates)
    """Coordinates on which controls were matched to cases. They get no weight."""
    rng: Seed = None
    """Places the points that stand for a formula. A fit on a reference table does not use it."""

    def __attrs_post_init__(self) -> None:
        if both := set(self.categorical) & set(self.banded):
            raise ValueError(f"Feature {min(both)} is both categorical and banded; choose one.")
        if self.matched and self.prevalence is None:
            raise ValueError("matched describes a case-control study, so give prevalence too.")
        if self.noise and self.noise_rate is None and self.prevalence is not None:
            raise ValueError(
                "A case-control study cannot reveal a flip rate. If you know it, give "
                "--noise-rate RATE (noise_rate= in Python); otherwise leave noise out."
            )
        rate = self.noise_rate or 0
        if self.prevalence is not None and not rate < self.prevalence < 1 - rate:
            raise ValueError(
                f"With noise_rate={rate}, flips alone give each label that share, so "
                f"prevalence={self.prevalence} is impossible. Give the share of observed positives."
            )

    def learn(self, oracle: Oracle) -> LikelihoodFit:
        kinds = self._kinds(oracle.inputs.dimension)
        answered = ask_counts(oracle, kinds, self.epsilon or DEFAULT_EPSILON)
        case_control = self.prevalence is not None
        check_labels(answered, case_control=case_control)
        steps, counts = self._steps(oracle, kinds), informative_tables(answered)

        def laid_out(tables: Counts) -> Study:
            return build_study(oracle.inputs, tables, kinds, steps, self.matched, self.rng)

        study, flips = laid_out(counts), self._flips(oracle, counts)
        if counts.only_label is not None:
            return constant_fit(study, counts, *flips[:2])
        # Each source may have its own mix of people. Together they must match the reference.
        whole = laid_out(answered.pooled()) if answered.several_sources else study
        overall_rate = self.prevalence or anchor_rate(answered.pooled())
        label_rate = (
            overall_rate if counts.several_sources else self.prevalence or anchor_rate(counts)
        )
        if not case_control:
            check_cohort(whole)
        check_features(whole, overall_rate)

        lean = DECLARED_NOISE_LEAN if isinstance(oracle.noise, UniformUpTo) else 0.0
        estimation = _estimate(study, label_rate, flips, lean, case_control=case_control)
        # The fit is itself a labelling, so only counts that are far from it can be impossible.
        gaps = np.abs(study.counts.rates - estimation.solution.prediction.rates)
        if not counts.exact and (gaps > rate_allowances(study)).any():
            check_possible(whole, overall_rate)
        risk = None
        if case_control or answered.several_sources:
            rate = estimation.solution.parameters[-1]
            risk = float(np.clip((overall_rate - rate - flips[2]) / (1 - 2 * rate), 1e-9, 1 - 1e-9))
        fit = summarise(study, counts, estimation, label_rate, risk)
        left_out = set(answered.sources) - set(counts.sources) if any(counts.sources) else ()
        return attrs.evolve(fit, left_out=tuple(sorted(left_out)))

    def _kinds(self, dimension: int) -> list[Kind]:
        if (last := max((*self.categorical, *self.banded, *self.matched), default=0)) >= dimension:
            raise ValueError(f"There is no feature {last}: coordinates are 0 to {dimension - 1}.")
        return [
            "categorical" if c in self.categorical else "banded" if c in self.banded else "linear"
            for c in range(dimension)
        ]

    def _steps(self, oracle: Oracle, kinds: list[Kind]) -> dict[int, Floats]:
        """The edges of each feature that has a weight for each level, band or matched stratum."""
        steps = {}
        for c in {*self.categorical, *self.banded, *self.matched}:
            published = None if kinds[c] == "categorical" else oracle.edges(c)
            steps[c] = cell_edges(oracle.inputs, c, kinds[c]) if published is None else published
        return steps

    def _flips(self, oracle: Oracle, counts: Counts) -> tuple[float, float, float]:
        """The lowest and highest flip rate, and how far that of negatives is above the mean."""
        if counts.disclosed_flips is not None:
            of_negatives, of_positives = counts.disclosed_flips
            rate = (of_negatives + of_positives) / 2
            return rate, rate, of_negatives - rate
        if self.noise_rate is not None:
            return self.noise_rate, self.noise_rate, 0.0
        if self.prevalence is not None or isinstance(oracle.noise, Clean):
            return 0.0, 0.0, 0.0
        if isinstance(oracle.noise, UniformUpTo):
            return 0.0, oracle.noise.bound, 0.0
        return 0.0, HIGHEST_RATE if self.noise else 0.0, 0.0


def _estimate(
    study: Study,
    label_rate: float,
    flips: tuple[float, float, float],
    lean: float,
    *,
    case_control: bool,
) -> Estimation:
    lowest, highest, skew = flips
    lacking = ~study.counts.has_both_labels
    counts = with_both_labels(study.counts, study.averages.masses, label_rate, study.least_noise)
    study = attrs.evolve(study, counts=counts)
    offsets, sources = log_odds_offsets(counts, label_rate), None
    if counts.several_sources:
        offsets *= lacking  # The others' shifts are fitted.
        sources = Sources.of(counts, tilt=case_control).over(study.population)
    space = Space(study.column_covariance, study.sharpest, lowest, highest, lean)
    model = CellModel(study.averages, space, np.exp(offsets)[counts.table_of_cell], skew, sources)
    return Problem(study, model, label_rate).estimate()
